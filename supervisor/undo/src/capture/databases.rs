//! The files of a SQLite database are kept as they were at one moment, even while a server works on it.
//!
//! A server moves pages from the `-wal` into the main file, and then starts the `-wal` again. Copies from
//! either side of that do not fit together. It does neither while someone reads, so we take a reader's
//! locks: <https://sqlite.org/walformat.html#locks>.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use execgate_gate::proc::file_call::Writing;
use execgate_gate::proc::rights::Rights;
use nix::fcntl::{FcntlArg, fcntl};

use super::saving::LARGE_BYTES;
use super::{Intent, Kept, Recorder, Target};
use crate::files::PathWalker;
use crate::log::Space;
use crate::model::{Role, database};

/// Each connection locks this byte of the main file, and the last one to close waits for that.
const CONNECTED: i64 = 0x4000_0002;
/// The rest are bytes of the `-shm`. Each connection locks this one too.
const IN_USE: i64 = 128;
/// That of a reader who needs the main file as it is, and that of one who needs the `-wal`.
const READERS: [i64; 2] = [123, 127];
/// A checkpoint that is under way is waited for this long.
const PATIENCE: Duration = Duration::from_millis(200);

/// The locks last as long as these descriptors.
pub struct ReadLock {
    main: File,
    index: File,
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
    /// None unless some process has the database open with a `-wal`.
    fn open(member: &Path, rights: &Rights) -> Option<Self> {
        let [main, _, index, _] = database::members(member);
        let open = |path: &Path| rights.act(|| PathWalker::default().open(path)).ok();
        let (index, mut holder) = (open(&index)?, lock_of(libc::F_WRLCK, IN_USE));
        fcntl(&index, FcntlArg::F_OFD_GETLK(&mut holder)).ok()?;
        let main = open(&main).filter(|_| i32::from(holder.l_type) != libc::F_UNLCK)?;
        Some(Self { main, index })
    }

    fn take(self) -> Option<Arc<Self>> {
        let start = Instant::now();
        let readers = READERS.map(|byte| (&self.index, byte));
        for (file, byte) in [(&self.main, CONNECTED)].into_iter().chain(readers) {
            while fcntl(file, FcntlArg::F_OFD_SETLK(&lock_of(libc::F_RDLCK, byte))).is_err() {
                (start.elapsed() < PATIENCE).then_some(())?;
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Some(Arc::new(self))
    }
}

impl Recorder {
    /// Keeps `target`, and with it those files of its database that the step has not touched.
    pub(super) fn keep_database(&mut self, target: &Target, intent: Intent, kept: &mut Kept) {
        let paths = database::members(target.path);
        let known = self.draft.find_touched(target.path);
        let in_use = known
            .is_none()
            .then(|| ReadLock::open(target.path, &self.header.rights));
        let (is_in_use, is_deletion) = (matches!(in_use, Some(Some(_))), intent == Intent::Replace);
        let in_use = in_use
            .flatten()
            .filter(|_| !is_deletion || self.has_room_for(&paths));
        self.database_lock = in_use.and_then(ReadLock::take);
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

    fn has_room_for(&self, paths: &[impl AsRef<Path>]) -> bool {
        let found = paths.iter().filter_map(|it| Target::at(it.as_ref()).status);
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
