//! The supervisor's line to the front.
//!
//! The caller's shell sees only the front, so the front stops when the main process does. It
//! stops a moment after it is told to, so a SIGCONT can come too early, and is repeated until the
//! front says that it runs again.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::unistd::{Pid, getppid};
use serde::{Deserialize, Serialize};

use crate::jobs::Record;
use crate::lines::{self, LineReader};
use crate::sys::signal;

const WAKE_INTERVAL: Duration = Duration::from_millis(10);

/// From the supervisor to the front.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The main process was stopped by this signal.
    Stopped(i32),
    /// The front may leave.
    Done(Box<Record>),
    Failed(String),
}

/// From the front to the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    Signal(i32),
    /// The answer to [`Report::Stopped`].
    Resumed,
}

pub struct FrontLine {
    line: LineReader,
    pid: Pid,
    may_be_stopped: bool,
    /// A stop that happened before the front had resumed from the last one.
    unreported_stop: Option<i32>,
    pub wake_at: Option<Instant>,
}

impl FrontLine {
    pub fn new(line: File) -> Self {
        let line = LineReader::new(line);
        Self {
            line,
            pid: getppid(),
            may_be_stopped: false,
            unreported_stop: None,
            wake_at: None,
        }
    }

    pub fn main_stopped(&mut self, signal: i32) {
        self.wake_at = None;
        if std::mem::replace(&mut self.may_be_stopped, true) {
            self.unreported_stop = Some(signal);
        } else {
            let _ = lines::send(self.line.source(), &Report::Stopped(signal));
        }
    }

    /// The main process runs again, or is gone.
    pub fn wake(&mut self) {
        self.unreported_stop = None;
        self.wake_at = self.may_be_stopped.then(|| Instant::now() + WAKE_INTERVAL);
        if self.may_be_stopped {
            let _ = signal::send(self.pid, libc::SIGCONT);
        }
    }

    /// The signals that the front has been sent. None once it is gone.
    pub fn receive(&mut self) -> Option<Vec<i32>> {
        let mut signals = Vec::new();
        for notice in self.line.receive()? {
            match notice {
                Notice::Signal(signal) => signals.push(signal),
                Notice::Resumed => (self.may_be_stopped, self.wake_at) = (false, None),
            }
        }
        if let Some(signal) = self.unreported_stop.take_if(|_| !self.may_be_stopped) {
            self.main_stopped(signal);
        }
        Some(signals)
    }

    /// Sends the last report. With `lingers`, returns only once the front has hung up.
    pub fn finish(mut self, report: &Report, lingers: bool) {
        self.wait_while(|front| front.may_be_stopped);
        let _ = lines::send(self.line.source(), report);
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

impl AsFd for FrontLine {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.line.as_fd()
    }
}
