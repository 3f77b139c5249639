//! A call is recorded before it happens, and nobody tells us when it has. This is the guess, and it
//! errs towards "not yet": a name that is settled too early would lose its old version.

use std::sync::Arc;
use std::time::{Duration, Instant};

use execgate_gate::proc::process;
use nix::unistd::Pid;

use super::SlowCopy;
use crate::files::PathWalker;
use crate::log::draft::Draft;
use crate::log::journal::SlotId;
use crate::model::Status;

/// A call that has been let go, and has had no effect for so long, has failed.
const LONGEST_CALL: Duration = Duration::from_secs(1);

/// The newest call of one thread.
pub struct LastCall {
    pub slots: Vec<SlotId>,
    /// One of its names, with what was there.
    pub found: Option<(SlotId, Option<Status>)>,
    /// What the thread waits for before its call goes on.
    pub copies: Vec<Arc<SlowCopy>>,
    made: Instant,
}

impl Default for LastCall {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            found: None,
            copies: Vec::new(),
            made: Instant::now(),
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

    /// A call on a file is over once its thread sleeps, is stopped by its tracer, or is gone.
    pub fn may_be_running(&self, thread: i32) -> bool {
        let is_awake = || {
            let line = process::read(Pid::from_raw(thread), "stat").unwrap_or_default();
            let state = line
                .iter()
                .rposition(|&byte| byte == b')')
                .and_then(|at| line.get(at + 2));
            matches!(state, Some(b'R' | b'D'))
        };
        self.is_held() || self.made.elapsed() < LONGEST_CALL && is_awake()
    }

    /// Whether it may be running, and the disk shows nothing of it yet.
    pub fn is_awaited(&self, thread: i32, draft: &Draft) -> bool {
        let outline =
            |found: Option<Status>| found.map(|it| (it.inode, it.size, it.modified, it.access()));
        let is_as_found = |(slot, found): (SlotId, Option<Status>)| {
            let now = draft
                .path_now(slot)
                .and_then(|path| PathWalker::default().status(&path).ok());
            now.is_some_and(|now| outline(now) == outline(found))
        };
        self.found.is_none_or(is_as_found) && self.may_be_running(thread)
    }
}
