//! The supervisor's link to the foreground process.
//!
//! The caller's shell sees only the foreground, so the foreground stops when the main process does. It
//! stops a moment after it is told to, so a SIGCONT can come too early, and is repeated until the
//! foreground says that it runs again.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use execgate_gate::sys::signal;
use execgate_gate::sys::trace::Harmless;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::unistd::{Pid, getppid};
use serde::{Deserialize, Serialize};

use crate::output::lines::{self, LineReader};
use crate::store::jobs::JobRecord;

const WAKE_INTERVAL: Duration = Duration::from_millis(10);

/// From the supervisor to the foreground.
#[derive(Serialize, Deserialize)]
pub enum SupervisorMessage {
    /// The command runs as this job, which the foreground has asked to watch.
    Started(String),
    /// The main process was stopped by this signal.
    Stopped(i32),
    /// A line for the caller's stderr.
    Warning(String),
    /// The foreground may leave.
    Done(Box<JobRecord>),
    Failed(String),
}

/// From the foreground to the supervisor.
#[derive(Serialize, Deserialize)]
pub enum ForegroundMessage {
    Signal(CaughtSignal),
    /// The answer to [`SupervisorMessage::Stopped`].
    Resumed,
    /// What the caller waits for has come about.
    Detach,
}

#[derive(Serialize, Deserialize)]
pub struct CaughtSignal {
    pub number: i32,
    pub sender: u32,
    /// The terminal has sent it for a key or a new size, and so to the whole process group.
    pub is_from_terminal: bool,
}

pub struct ForegroundLink {
    line: LineReader,
    pid: Pid,
    may_be_stopped: bool,
    /// A stop that happened before the foreground had resumed from the last one.
    unreported_stop: Option<i32>,
    pub wake_at: Option<Instant>,
    pub wants_to_leave: bool,
}

impl ForegroundLink {
    pub fn new(line: File) -> Self {
        let line = LineReader::new(line);
        Self {
            line,
            pid: getppid(),
            may_be_stopped: false,
            unreported_stop: None,
            wake_at: None,
            wants_to_leave: false,
        }
    }

    pub fn main_stopped(&mut self, signal: i32) {
        self.wake_at = None;
        if std::mem::replace(&mut self.may_be_stopped, true) {
            self.unreported_stop = Some(signal);
        } else {
            lines::send(self.line.source(), &SupervisorMessage::Stopped(signal))
                .or_log("reporting a stop");
        }
    }

    pub fn warn(&self, text: String) {
        lines::send(self.line.source(), &SupervisorMessage::Warning(text))
            .or_log("passing a warning on");
    }

    /// The main process runs again, or is gone.
    pub fn wake(&mut self) {
        self.unreported_stop = None;
        self.wake_at = self.may_be_stopped.then(|| Instant::now() + WAKE_INTERVAL);
        if self.may_be_stopped {
            signal::send(self.pid, libc::SIGCONT).or_log("waking the foreground process");
        }
    }

    /// The signals that the foreground has been sent. None once it is gone.
    pub fn receive(&mut self) -> Option<Vec<CaughtSignal>> {
        let mut signals = Vec::new();
        for notice in self.line.receive()? {
            match notice {
                ForegroundMessage::Signal(signal) => signals.push(signal),
                ForegroundMessage::Detach => self.wants_to_leave = true,
                ForegroundMessage::Resumed => (self.may_be_stopped, self.wake_at) = (false, None),
            }
        }
        if let Some(signal) = self.unreported_stop.take_if(|_| !self.may_be_stopped) {
            self.main_stopped(signal);
        }
        Some(signals)
    }

    /// Sends the last report. With `lingers`, returns only once the foreground has hung up.
    pub fn finish(mut self, report: &SupervisorMessage, lingers: bool) {
        self.wait_while(|foreground| foreground.may_be_stopped);
        lines::send(self.line.source(), report).or_log("reporting the result");
        self.wait_while(|_| lingers);
    }

    fn wait_while(&mut self, condition: impl Fn(&Self) -> bool) {
        while condition(self) {
            self.wake();
            let limit = self.wake_at.map(|_| WAKE_INTERVAL.into());
            let ready = ppoll(
                &mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)],
                limit,
                None,
            );
            if ready == Ok(1) && self.receive().is_none() {
                return;
            }
        }
    }
}

impl AsFd for ForegroundLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.line.as_fd()
    }
}
