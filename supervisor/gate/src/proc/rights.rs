//! What `--user` and `[confine]` leave to the tree. Work done for it must stay within that.

use std::path::{Path, PathBuf};

use nix::unistd::{getgroups, setfsgid, setfsuid};
use rustix::thread::{Gid, set_thread_groups};
use serde::{Deserialize, Serialize};

use crate::sys::trace::Harmless;

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Rights {
    /// The user, if it is another than the supervisor's.
    pub user: Option<Credentials>,
    /// The writable paths of each `[confine]`.
    pub writable: Vec<Vec<PathBuf>>,
}

impl Rights {
    pub fn is_limited(&self) -> bool {
        self.user.is_some() || !self.writable.is_empty()
    }

    /// Whether confinement lets the tree change this resolved path.
    pub fn may_write(&self, path: &Path) -> bool {
        let covers = |roots: &Vec<PathBuf>| roots.iter().any(|root| path.starts_with(root));
        self.writable.iter().all(covers)
    }

    /// Adds the limits of an inner execgate. The outermost user stays in force, because we have only
    /// the inner execgate's word for the user that it names.
    pub fn narrow(&mut self, inner: &Self) {
        self.user = self.user.take().or_else(|| inner.user.clone());
        self.writable.extend_from_slice(&inner.writable);
    }

    /// Runs `work` with the user's file system ids and groups, on this thread alone.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> T {
        let _restore = self.user.as_ref().map(Credentials::assume);
        work()
    }
}

/// The ids that a thread goes back to.
struct OwnIds(Credentials);

impl Credentials {
    fn assume(&self) -> OwnIds {
        let groups = getgroups().unwrap_or_default();
        let (uid, gid) = self.set();
        let groups = groups.into_iter().map(u32::from).collect();
        OwnIds(Self { uid, gid, groups })
    }

    /// Without the right to change ids nothing happens, and the thread has no more than its own.
    fn set(&self) -> (u32, u32) {
        let groups: Vec<_> = self.groups.iter().map(|&id| Gid::from_raw(id)).collect();
        // The `setgroups` of `nix` would change every thread of the process.
        set_thread_groups(&groups).or_log("setting a thread's groups");
        let gid = setfsgid(self.gid.into());
        (setfsuid(self.uid.into()).into(), gid.into())
    }
}

impl Drop for OwnIds {
    fn drop(&mut self) {
        self.0.set();
    }
}
