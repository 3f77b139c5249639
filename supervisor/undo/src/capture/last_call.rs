//! A call is recorded before it happens, and nobody tells us when it has. This is the guess, and it
//! errs towards "not yet": a name that is settled too early would lose its old version.

use std::sync::Arc;
use std::time::{Duration, Instant};

use execgate_gate::proc::process::{self, RunTime};
use nix::unistd::Pid;

use super::SlowCopy;
use crate::files::PathWalker;
use crate::log::draft::Draft;
use crate::log::journal::SlotId;
use crate::model::Status;

/// A thread that has been running for so long since its call is past it.
const LONGEST_CALL: Duration = Duration::from_secs(3);

/// The calls that can destroy content.
const FILE_CALLS: &[libc::c_long] = &[
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_truncate,
    libc::SYS_ftruncate,
    libc::SYS_unlinkat,
    libc::SYS_renameat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_renameat,
];

/// The newest call of one thread.
pub struct LastCall {
    pub slots: Vec<SlotId>,
    /// One of its names, with what was there.
    pub found: Option<(SlotId, Option<Status>)>,
    /// What the thread waits for before its call goes on.
    pub copies: Vec<Arc<SlowCopy>>,
    made: Instant,
    used: RunTime,
}

impl Default for LastCall {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            found: None,
            copies: Vec::new(),
            made: Instant::now(),
            used: RunTime::default(),
        }
    }
}

impl LastCall {
    /// The same call, for another step's slots.
    pub fn covering(self, slots: Vec<SlotId>) -> Self {
        Self {
            slots,
            found: None,
            ..self
        }
    }

    fn is_held(&self) -> bool {
        let is_recent = |finished: Instant| finished.elapsed() < LONGEST_CALL;
        self.copies
            .iter()
            .any(|copy| copy.finished().is_none_or(is_recent))
    }

    /// Whether the disk shows nothing of it yet.
    fn is_without_effect(&self, draft: &Draft) -> bool {
        let outline =
            |found: Option<Status>| found.map(|it| (it.inode, it.size, it.modified, it.access()));
        self.found.is_none_or(|(slot, found)| {
            let now = draft
                .path_now(slot)
                .and_then(|path| PathWalker::default().status(&path).ok());
            now.is_some_and(|now| outline(now) == outline(found))
        })
    }

    /// A thread that sleeps is past its call, unless it waits for its copy, or for the file: an
    /// `open` can sleep for long, as for a lease or on a network's file system.
    pub fn may_be_running(&self, thread: i32, draft: &Draft) -> bool {
        let thread = Pid::from_raw(thread);
        let is_in_file_call = || match process::current_call(thread) {
            Some(number) => FILE_CALLS.contains(&number.into()),
            // It has just woken, and may be about to make the call.
            None => process::read(thread, "syscall").is_ok(),
        };
        match process::state(thread) {
            None | Some(b'Z' | b'X') => false,
            Some(b'R' | b'D') if self.made.elapsed() < LONGEST_CALL => true,
            Some(b'R') => self.is_without_effect(draft) && !self.used.exceeds(thread, LONGEST_CALL),
            Some(_) => self.is_without_effect(draft) && (self.is_held() || is_in_file_call()),
        }
    }

    pub fn is_awaited(&self, thread: i32, draft: &Draft) -> bool {
        self.is_without_effect(draft) && self.may_be_running(thread, draft)
    }
}
