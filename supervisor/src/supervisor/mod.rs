//! The process that is the tree's ancestor and subreaper. It owns the gate and any captured
//! output and none of the caller's stdio, so detaching is only the front leaving.
//!
//! This file is its event loop; `course` is what it does as the command's life goes on.

mod capture;
mod course;
mod ending;
mod enforcer;
mod front_line;
mod launch;
mod log;
mod plan;
mod prompt;
mod start;

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid, getpgid, getpgrp};

use crate::gate::Reach;
use crate::jobs::{Control, Keeper, Record, Status};
use crate::lines;
use crate::setup::Setup;
use crate::sys::inherited::{self, Descriptors};
use crate::sys::process::{Change, next_change};
use crate::sys::signal;
use capture::Capture;
use course::Progress;
use ending::Ending;
use enforcer::Enforcer;
use front_line::FrontLine;
pub use front_line::{Notice, Report};
use launch::Main;
pub use plan::{DEFAULT_BACKGROUND_AFTER, Io, Plan};
use prompt::Prompter;
use start::Start;

/// A busy tree must not keep the loop from its timers.
const MAX_CHANGES_AT_ONCE: usize = 64;
/// The front's copy of a signal follows the supervisor's within this time.
const SAME_SIGNAL: Duration = Duration::from_millis(500);
const RETRY_EVENTS: Duration = Duration::from_millis(5);

struct Supervisor {
    enforcer: Enforcer,
    io: Io,
    callers_session: Pid,
    /// None once the front has left.
    front: Option<FrontLine>,
    main: Main,
    record: Record,
    keeper: Option<Keeper>,
    capture: Option<Capture>,
    prompter: Option<(Prompter, Reach)>,
    state_dir: PathBuf,
    on_finish: Vec<String>,
    background_after: Option<Duration>,
    detach_at: Option<Instant>,
    timeout_at: Option<Instant>,
    ending: Option<Ending>,
    progress: Progress,
    /// Signals that reached the supervisor, and so probably its whole process group.
    witnessed: HashMap<i32, Instant>,
}

#[derive(Clone, Copy)]
enum Source {
    Notifications,
    Signals,
    Verdicts,
    Events,
    Front,
    Control,
    Capture,
}

/// Supervises `plan` to its end. All signals are blocked, and arrive through `signals`.
pub fn main(
    setup: Setup,
    plan: Plan,
    front: File,
    signals: &SignalFd,
    inherited: &mut Descriptors,
) -> u8 {
    // Soon there is no stderr here, and the front would only know that the supervisor died.
    if let Ok(line) = front.try_clone() {
        std::panic::set_hook(Box::new(move |panic| {
            if !crate::referee::is_judging() {
                let _ = lines::send(&line, &Report::Failed(format!("the supervisor {panic}")));
            }
        }));
    }
    let report = match start::start(setup, plan, &front, inherited) {
        Ok(Start::Running(mut supervisor)) => {
            drop(front);
            supervisor.run(signals);
            // Exiting frees it all at once, and closes the record's lock last.
            std::mem::forget(supervisor);
            return 0;
        }
        Ok(Start::Refused(record)) => Report::Done(record),
        Err(error) => Report::Failed(format!("{error:#}")),
    };
    let _ = lines::send(&front, &report);
    0
}

impl Supervisor {
    fn run(&mut self, signals: &SignalFd) {
        let (mut listener_is_done, mut has_more_changes) = (false, false);
        while !self.progress.is_finished {
            let has_backlog = self
                .enforcer
                .gate()
                .is_some_and(|(_, referee)| referee.flush_events());
            let until = self
                .next_deadline()
                .map(|at| at.saturating_duration_since(Instant::now()));
            let limits = [
                until,
                has_backlog.then_some(RETRY_EVENTS),
                has_more_changes.then(Duration::default),
            ];
            for (source, flags) in self.wait(
                signals,
                listener_is_done,
                limits.into_iter().flatten().min(),
            ) {
                match source {
                    // With the last process gone, the listener reads as hung up for good.
                    Source::Notifications if !flags.contains(PollFlags::POLLIN) => {
                        listener_is_done |= flags.contains(PollFlags::POLLHUP);
                    }
                    Source::Signals => {
                        has_more_changes |= self.on_signal(signals) == Some(libc::SIGCHLD)
                    }
                    Source::Front => has_more_changes |= self.on_front(signals),
                    other => self.on_ready(other),
                }
            }
            has_more_changes = has_more_changes && self.reap();
            self.advance();
        }
        self.enforcer.leave();
    }

    fn wait(
        &self,
        signals: &SignalFd,
        listener_is_done: bool,
        limit: Option<Duration>,
    ) -> Vec<(Source, PollFlags)> {
        let (gate, events) = match &self.enforcer {
            Enforcer::Own { gate, .. } => (gate.as_deref(), None),
            Enforcer::Outer { events, .. } => (None, events.as_ref()),
        };
        let sources: [(Source, Option<BorrowedFd>); 7] = [
            (
                Source::Notifications,
                gate.and_then(|gate| gate.notifications())
                    .filter(|_| !listener_is_done),
            ),
            (Source::Signals, Some(signals.as_fd())),
            (Source::Verdicts, gate.map(|gate| gate.verdicts())),
            (Source::Events, events.map(AsFd::as_fd)),
            (Source::Front, self.front.as_ref().map(AsFd::as_fd)),
            (
                Source::Control,
                self.keeper.as_ref().map(|keeper| keeper.control.as_fd()),
            ),
            (
                Source::Capture,
                self.capture.as_ref().map(|capture| capture.notes.as_fd()),
            ),
        ];
        let open = || {
            sources
                .iter()
                .filter_map(|(source, fd)| Some((*source, (*fd)?)))
        };
        let mut fds: Vec<_> = open()
            .map(|(_, fd)| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let _ = ppoll(&mut fds, limit.map(Into::into), None);
        let ready = open()
            .zip(&fds)
            .filter_map(|((source, _), fd)| Some((source, fd.revents()?)));
        ready.filter(|(_, flags)| !flags.is_empty()).collect()
    }

    fn on_ready(&mut self, source: Source) {
        match (source, self.enforcer.gate()) {
            (Source::Notifications, Some((gate, referee))) => gate.on_notification(referee),
            (Source::Verdicts, Some((gate, referee))) => gate.on_verdicts(referee),
            (Source::Events, _) => self.enforcer.read_events(),
            (Source::Capture, _) => self.on_capture(),
            (Source::Control, _) => {
                let requests = self
                    .keeper
                    .as_mut()
                    .and_then(|keeper| keeper.control.receive());
                requests
                    .into_iter()
                    .flatten()
                    .for_each(|request| self.on_control(request));
            }
            _ => {}
        }
    }

    /// Handles what children and tracees have done. Returns whether there may be more.
    fn reap(&mut self) -> bool {
        let has_more = (0..MAX_CHANGES_AT_ONCE).all(|_| match next_change() {
            Ok(change) => change
                .map(|(pid, change)| self.on_change(pid, change))
                .is_some(),
            Err(_) => {
                self.progress.is_childless = true;
                false
            }
        });
        if let Some((gate, referee)) = self.enforcer.gate() {
            gate.retry_parked(referee);
        }
        has_more
    }

    fn on_change(&mut self, pid: Pid, change: Change) {
        let is_main = pid == self.main.pid && self.progress.main_status.is_none();
        let stopped_by = match (change, self.enforcer.gate()) {
            (Change::Trapped { event, signal }, Some((gate, referee))) => {
                gate.on_trap(pid, event, signal, referee)
            }
            (Change::Ended(exit), gate) => {
                if let Some((gate, _)) = gate {
                    gate.on_ended(pid);
                }
                self.enforcer
                    .books()
                    .errands
                    .retain(|&errand| errand != pid);
                self.progress.on_exit(is_main.then_some(exit.status));
                if is_main {
                    self.record.signal = exit.signal;
                }
                None
            }
            (Change::Stopped(signal), _) => Some(signal),
            (Change::Continued | Change::Trapped { .. }, _) => None,
        };
        let front = self
            .front
            .as_mut()
            .filter(|_| is_main && self.io == Io::Inherit);
        match (front, stopped_by, change) {
            (Some(front), Some(signal), _) => front.main_stopped(signal),
            (Some(front), _, Change::Continued | Change::Ended(_)) => front.wake(),
            _ => {}
        }
    }

    fn on_signal(&mut self, signals: &SignalFd) -> Option<i32> {
        let signal = signals.read_signal().ok()??.ssi_signo.cast_signed();
        if self.io == Io::Inherit && self.front.is_some() {
            if signal != libc::SIGCHLD {
                self.witnessed.insert(signal, Instant::now());
            }
        } else if signal == libc::SIGTERM {
            self.end(Status::Killed, Some(libc::SIGTERM));
        }
        Some(signal)
    }

    /// Returns whether a child's signal was taken on the way.
    fn on_front(&mut self, signals: &SignalFd) -> bool {
        let Some(forwarded) = self.front.as_mut().and_then(FrontLine::receive) else {
            self.on_front_killed();
            return false;
        };
        let own: Vec<_> = std::iter::from_fn(|| self.on_signal(signals))
            .take(64)
            .collect();
        forwarded
            .into_iter()
            .for_each(|signal| self.forward(signal));
        own.contains(&libc::SIGCHLD)
    }

    fn forward(&mut self, signal: i32) {
        let main = self.main.pid;
        let is_cancel =
            [libc::SIGTERM, libc::SIGHUP].contains(&signal) && !inherited::is_ignored(signal);
        if self.io != Io::Inherit && is_cancel {
            return self.end(Status::Killed, Some(signal));
        }

        if self.progress.main_status.is_some() {
            return;
        }
        // What the terminal or `killpg` sent has reached the main process already.
        let witnessed = self
            .witnessed
            .remove(&signal)
            .is_some_and(|at| at.elapsed() < SAME_SIGNAL);
        let _ = match self.io {
            Io::Inherit if witnessed && getpgid(Some(main)) == Ok(getpgrp()) => Ok(()),
            Io::Inherit => signal::send(main, signal),
            _ => signal::send(Pid::from_raw(-main.as_raw()), signal),
        };
    }

    fn on_front_killed(&mut self) {
        self.front = None;
        match self.io {
            Io::Inherit if self.progress.main_status.is_some() => {}
            // Bare, that signal would have hit the program itself.
            Io::Inherit => drop(signal::send(self.main.pid, libc::SIGKILL)),
            _ => self.end(Status::Killed, Some(libc::SIGTERM)),
        }
    }

    fn on_control(&mut self, request: Control) {
        match request {
            Control::Kill => self.end(Status::Killed, Some(libc::SIGTERM)),
            Control::Terminate(line) => {
                self.enforcer.books().ended.get_or_insert(line);
            }
            Control::Input(text) => {
                let terminal = self
                    .capture
                    .as_ref()
                    .and_then(|capture| capture.terminal.as_ref());
                if let Some(((prompter, _), terminal)) = self.prompter.as_mut().zip(terminal) {
                    prompter.type_in(terminal, &text);
                }
                self.record.inputs += 1;
                self.record.prompt = None;
                self.save();
            }
        }
    }
}
