//! How far the supervisor can see into the tree.
//!
//! Without `CAP_SYS_PTRACE`, which even root lacks in a default container, it can neither attach
//! to nor read a process that has changed user or made itself non-dumpable. So it attaches before
//! such a change, and reads `/proc` under the process's own file system ids.

use caps::{CapSet, Capability};
use nix::unistd::{Gid, Pid, Uid, setfsgid, setfsuid};

use super::status::StatusLines;

#[derive(Clone, Copy)]
pub struct Privileges {
    traces_anyone: bool,
    changes_ids: bool,
}

impl Privileges {
    pub fn own() -> Self {
        let held = caps::read(None, CapSet::Effective).unwrap_or_default();
        Self {
            traces_anyone: held.contains(&Capability::CAP_SYS_PTRACE),
            changes_ids: held.contains(&Capability::CAP_SETUID)
                || held.contains(&Capability::CAP_SETGID),
        }
    }

    /// Whether a process is out of sight once it has changed user or group.
    pub fn loses_other_users(self) -> bool {
        !self.traces_anyone && self.changes_ids
    }

    /// Whether a process is out of sight once it has made itself non-dumpable.
    pub fn loses_undumpable(self) -> bool {
        !self.traces_anyone
    }

    /// The ids of a process that could not be attached to again once it is let go.
    pub fn foreign_ids(self, pid: Pid) -> Option<FileIds> {
        let status = self.loses_other_users().then(|| StatusLines::of(pid))??;
        let (users, groups): ([u32; 3], [u32; 3]) =
            status.numbers("Uid").zip(status.numbers("Gid"))?;
        let same =
            users == [Uid::effective().as_raw(); 3] && groups == [Gid::effective().as_raw(); 3];
        (!same).then_some(FileIds(users[1].into(), groups[1].into()))
    }
}

#[derive(Clone, Copy)]
pub struct FileIds(Uid, Gid);

/// Runs `look` with this thread's file system ids set to the owner's. Unlike a change of the real
/// id, that does not let the owner signal the supervisor.
pub fn with_file_ids<T>(owner: Option<FileIds>, look: impl FnOnce() -> T) -> T {
    let Some(FileIds(user, group)) = owner else {
        return look();
    };
    let _before = FormerFileIds(setfsgid(group), setfsuid(user));
    look()
}

/// Puts the ids back after a panic too, which a worker survives.
struct FormerFileIds(Gid, Uid);

impl Drop for FormerFileIds {
    fn drop(&mut self) {
        setfsuid(self.1);
        setfsgid(self.0);
    }
}

/// Runs `look` with the supervisor's own ids, inside [`with_file_ids`] or not.
pub fn with_own_ids<T>(look: impl FnOnce() -> T) -> T {
    with_file_ids(Some(FileIds(Uid::effective(), Gid::effective())), look)
}
