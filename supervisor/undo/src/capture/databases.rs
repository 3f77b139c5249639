//! The files of a SQLite database are kept as they were at one moment, even while a server works on it.
//!
//! Copies from either side of a commit do not fit together. With a `-wal`, the same goes for moving its pages
//! into the main file, and for starting it again. None of that happens while someone reads, so we take a
//! reader's locks: <https://sqlite.org/lockingv3.html>, <https://sqlite.org/walformat.html#locks>.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use execgate_gate::proc::file_call::Writing;
use execgate_gate::proc::rights::Rights;
use nix::fcntl::{FcntlArg, fcntl};

use super::saving::LARGE_BYTES;
use super::{Intent, Kept, Recorder, Target};
use crate::files::PathWalker;
use crate::log::Space;
use crate::log::journal::SlotId;
use crate::model::{Content, Role, database};

/// One of the bytes of the main file that each reader locks.
const SHARED: i64 = 0x4000_0002;
/// The rest are bytes of the `-shm`. Each connection locks this one.
const IN_USE: i64 = 128;
/// That of a reader who needs the main file as it is, and that of one who needs the `-wal`.
const READERS: [i64; 2] = [123, 127];
/// A commit or checkpoint that is under way is waited for this long.
const PATIENCE: Duration = Duration::from_millis(200);

pub struct ReadLock {
    main: File,
    /// The `-shm`, if some process has the database open with one.
    index: Option<File>,
}

fn lock_of(kind: libc::c_int, byte: i64) -> libc::flock {
    libc::flock {
        l_type: kind.try_into().unwrap_or_default(),
        l_whence: 0,
        l_start: byte,
        l_len: 1,
        l_pid: 0,
    }
}

impl ReadLock {
    fn open([main, _, index, _]: &[PathBuf; 4], rights: &Rights) -> Option<Self> {
        let open = |path: &Path| rights.act(|| PathWalker::default().open(path)).ok();
        let is_in_use = |index: &File| {
            let mut holder = lock_of(libc::F_WRLCK, IN_USE);
            fcntl(index, FcntlArg::F_OFD_GETLK(&mut holder)).is_ok()
                && i32::from(holder.l_type) != libc::F_UNLCK
        };
        let (main, index) = (open(main)?, open(index).filter(is_in_use));
        Some(Self { main, index })
    }

    fn take(self) -> Option<Arc<Self>> {
        let start = Instant::now();
        let readers = self
            .index
            .iter()
            .flat_map(|index| READERS.map(|byte| (index, byte)));
        for (file, byte) in [(&self.main, SHARED)].into_iter().chain(readers) {
            while fcntl(file, FcntlArg::F_OFD_SETLK(&lock_of(libc::F_RDLCK, byte))).is_err() {
                (start.elapsed() < PATIENCE).then_some(())?;
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Some(Arc::new(self))
    }
}

/// Closing is not enough: a child that another thread has just forked shares the locks until it execs.
impl Drop for ReadLock {
    fn drop(&mut self) {
        let all = libc::flock {
            l_len: 0,
            ..lock_of(libc::F_UNLCK, 0)
        };
        for file in self.index.iter().chain([&self.main]) {
            let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&all));
        }
    }
}

impl Recorder {
    /// Keeps `target`, and with it those files of its database that the step has not touched.
    pub(super) fn keep_database(&mut self, target: &Target, intent: Intent, kept: &mut Kept) {
        let paths = database::members(target.path);
        let known = self.draft.find_touched(target.path);
        let has_content = |slot: SlotId| {
            self.draft[slot]
                .before
                .as_ref()
                .is_none_or(|old| old.content != Content::NotStored)
        };
        let lock = (!known.is_some_and(has_content))
            .then(|| ReadLock::open(&paths, &self.header.rights))
            .flatten();
        let [main, _, _, journal] = &paths;
        let is_in_use = lock
            .as_ref()
            .is_some_and(|it| it.index.is_some() || journal.exists());
        let is_deletion = intent == Intent::Replace;
        let is_worth_it = |lock: &ReadLock| match is_deletion {
            true => is_in_use && self.has_room_for(&paths),
            // Without a `-wal` the lock holds writers up, which must not last.
            false => {
                lock.index.is_some()
                    || Target::at(main)
                        .status
                        .is_some_and(|it| it.size <= LARGE_BYTES)
            }
        };
        self.database_lock = lock.filter(is_worth_it).and_then(ReadLock::take);
        // A link follows what the server goes on writing, so it fits only with other links.
        let for_others = match is_in_use && is_deletion && self.database_lock.is_none() {
            true => Intent::Replace,
            false => Intent::Write(Writing::MayWrite),
        };
        let status = match self.database_lock {
            Some(_) => Target::at(target.path).status,
            None => target.status,
        };
        self.keep_as(
            &Target { status, ..*target },
            known,
            intent,
            Role::Database,
            kept,
        );
        for path in paths.iter().filter(|path| *path != target.path) {
            let (known, member) = (self.draft.find_touched(path), Target::at(path));
            if known.is_none() && member.status.is_some_and(|found| found.is_file()) {
                let slot = self.touch(&member, None, Role::Database);
                self.keep_content(slot, &member, for_others, kept);
            }
            kept.slow
                .extend(known.and_then(|slot| self.slow.get(&slot)).cloned());
        }
        self.database_lock = None;
    }

    fn has_room_for(&self, paths: &[PathBuf]) -> bool {
        let found = paths.iter().filter_map(|it| Target::at(it).status);
        let (bytes, disk) = (
            found.map(|it| it.size).sum::<u64>(),
            Space::at(self.store.folder()),
        );
        let left = (self.budget.max_bytes).map(|most| most.saturating_sub(self.copied_bytes));
        let room = disk.free.saturating_sub(disk.floor());
        let limits = [
            Some(LARGE_BYTES),
            Some(room),
            left,
            self.budget.max_copy_bytes,
        ];
        limits.into_iter().flatten().all(|most| bytes <= most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_descriptor_does_not_keep_the_lock() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (main, writer) = (file.reopen().unwrap(), file.reopen().unwrap());
        let _inherited = main.try_clone().unwrap();
        let can_write = || {
            fcntl(
                &writer,
                FcntlArg::F_OFD_SETLK(&lock_of(libc::F_WRLCK, SHARED)),
            )
            .is_ok()
        };
        let lock = ReadLock { main, index: None }.take();
        assert!(!can_write());
        drop(lock);
        assert!(can_write());
    }
}
