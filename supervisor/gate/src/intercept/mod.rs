//! Stops the tree's calls, and lets each go on or fail. `pipeline` shows the whole way of one.

mod describe;
mod enforce;
mod file_callers;
mod inject;
mod pipeline;
mod receive;
mod requests;
mod restart;
mod short_writes;
mod tracees;
mod unreadable;
mod workers;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::unistd::Pid;

use crate::nesting::Tree;
use crate::proc::privileges::Privileges;
use crate::sys::channel::PollChannel;
use crate::sys::seccomp::{Listener, Notification};
use file_callers::FileCallers;
use pipeline::{CallStage, HeldCall};
use tracees::{Attachment, Tracees};
use workers::Workers;

/// Each can need some tens of megabytes for the longest shell text.
const DECIDING_THREADS: usize = 2;
/// These mostly wait for a disk.
const KEEPING_THREADS: usize = 64;

const RETRY_EVENTS: Duration = Duration::from_millis(5);

/// How calls reach the gate.
pub(crate) enum Intake {
    Notify {
        listener: Listener,
        /// Whether a received call can only be interrupted by a fatal signal.
        killable: bool,
    },
    Ptrace,
}

/// The supervisor's hold on a tree. Its owner polls the two descriptors and reaps, and calls the
/// matching `on_` method. None of them waits for a caller.
pub struct Gate {
    pub tree: Tree,
    intake: Intake,
    privileges: Privileges,
    tracees: Tracees,
    file_callers: FileCallers,
    /// Calls that cannot be served until some tracee has stopped or ended.
    parked: Vec<Notification>,
    /// Calls that wait for a worker or a person, by ticket.
    held: HashMap<u64, HeldCall>,
    last_ticket: u64,
    resumed: PollChannel<(u64, CallStage)>,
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
        let mut tracees = Tracees::default();
        if matches!(intake, Intake::Ptrace) {
            tracees.seize(main, Attachment::Family)?;
        }
        Ok(Self {
            tree,
            intake,
            privileges,
            tracees,
            file_callers: FileCallers::default(),
            parked: Vec::new(),
            held: HashMap::new(),
            last_ticket: 0,
            resumed: PollChannel::new()?,
            deciding: Workers::new(DECIDING_THREADS),
            keeping: Workers::new(KEEPING_THREADS),
        })
    }

    fn listener(&self) -> Option<&Listener> {
        match &self.intake {
            Intake::Notify { listener, .. } => Some(listener),
            Intake::Ptrace => None,
        }
    }

    /// Readable when [`Self::on_notification`] is due.
    pub fn notifications(&self) -> Option<BorrowedFd<'_>> {
        self.listener().map(Listener::as_fd)
    }

    /// Does what waits for a pause. Returns the time after which it is due again.
    pub fn tidy(&mut self) -> Option<Duration> {
        let retry = self.tree.flush_events().then_some(RETRY_EVENTS);
        retry
            .into_iter()
            .chain(self.file_callers.release_folders())
            .min()
    }

    /// Readable when [`Self::on_resumed`] is due.
    pub fn resumed(&self) -> BorrowedFd<'_> {
        self.resumed.as_fd()
    }
}
