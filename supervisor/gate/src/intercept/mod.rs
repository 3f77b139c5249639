//! Stops the tree's calls, and lets each go on or fail.
//!
//! A routed call waits in the kernel until the gate answers it. One thread answers all callers, so it
//! never waits itself: slow work goes to a worker or a person, and only that one caller is held.
//! While callers queue up, `helpers.rs` has other threads read and decide.
//!
//! Take `rm notes.txt`, whose `unlinkat` the filter routes:
//!
//! 1. `receive.rs` gets the notification and classifies the call.
//! 2. `pipeline.rs` takes it the rest of the way. **Start there.** It has `file_callers.rs` read the
//!    path, waits for its turn (`turns.rs`), asks the policies, and has the sink keep the file.
//! 3. `enforce.rs` lets the call proceed, or fails it and prints the reason.
//!
//! Those first two files join the parts of a [`Gate`]. Each part keeps its own state.

mod callers;
mod claim;
mod debug_log;
mod describe;
mod enforce;
mod file_callers;
mod held;
mod helpers;
mod inject;
mod pipeline;
mod receive;
mod requests;
mod restart;
mod telling;
mod tracees;
mod turns;
mod unreadable;
mod workers;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::unistd::Pid;

use crate::decide::Sink;
use crate::nesting::Tree;
use crate::proc::privileges::Privileges;
use crate::sys::ptrace::is_attached;
use crate::sys::seccomp::{Listener, Notification};
use callers::Callers;
pub(crate) use callers::Intake;
use file_callers::FileCallers;
use held::HeldCalls;
use helpers::Helpers;
use restart::Debuggers;
pub use restart::LET_GO;
use turns::Turns;
use workers::Workers;

/// There are few, because each can need tens of megabytes to parse the longest shell text.
const DECIDING_THREADS: usize = 2;
/// There are many, because they mostly wait for a disk.
const KEEPING_THREADS: usize = 64;

const RETRY_PAUSE: Duration = Duration::from_millis(5);
const TURN_PAUSE: Duration = Duration::from_micros(100);

/// The supervisor's hold on a tree. Its owner polls the two descriptors and reaps, and calls the
/// matching `on_` method. None of them waits for a caller.
pub struct Gate {
    pub tree: Tree,
    callers: Callers,
    file_callers: FileCallers,
    turns: Turns,
    /// Calls that cannot be served until some tracee has stopped or ended.
    parked: Vec<Notification>,
    debuggers: Debuggers,
    /// The thread that made the last file call, and how many it has made in a row.
    burst: (Pid, usize),
    held: HeldCalls,
    helpers: Option<Helpers>,
    deciding: Workers,
    keeping: Workers,
}

impl Gate {
    /// A gate for the tree that `main` will start. The ptrace back end attaches to it here.
    pub(crate) fn new(
        intake: Intake,
        tree: Tree,
        privileges: Privileges,
        main: Pid,
    ) -> io::Result<Self> {
        Ok(Self {
            tree,
            callers: Callers::new(intake, privileges, main)?,
            file_callers: FileCallers::default(),
            turns: Turns::default(),
            parked: Vec::new(),
            debuggers: Debuggers::default(),
            burst: (main, 0),
            held: HeldCalls::new()?,
            helpers: Helpers::new(),
            deciding: Workers::new(DECIDING_THREADS),
            keeping: Workers::new(KEEPING_THREADS),
        })
    }

    /// Readable when [`Self::on_notification`] is due.
    pub fn notifications(&self) -> Option<BorrowedFd<'_>> {
        self.callers.listener().map(Listener::as_fd)
    }

    /// Sends delayed events, tries again what waits for its turn or for another supervisor, and closes idle folders.
    /// Returns how soon it should be called again.
    pub fn tidy(&mut self, sink: &mut dyn Sink) -> Option<Duration> {
        if self.debuggers.are_waiting() {
            self.retry_parked(sink);
        }
        self.retry_turns(sink);
        (self.tree.flush_events() || self.debuggers.are_waiting())
            .then_some(RETRY_PAUSE)
            .into_iter()
            .chain(self.turns.waiting.first().map(|_| TURN_PAUSE))
            .chain(self.file_callers.release_folders())
            .min()
    }

    /// Another supervisor has sent [`LET_GO`] for this thread.
    pub fn on_let_go_request(&mut self, thread: Pid) {
        if thread.as_raw() > 0 && is_attached(thread) {
            self.callers.tracees.let_go(thread);
        }
    }

    /// Readable when [`Self::on_resumed`] is due.
    pub fn resumed(&self) -> BorrowedFd<'_> {
        self.held.as_fd()
    }
}
