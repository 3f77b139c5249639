//! The process that is the tree's ancestor and subreaper. It owns the gate and any captured
//! output and none of the caller's stdio, so detaching is only the foreground process leaving.
//!
//! This file is its event loop; `lifecycle` is what it does as the command's life goes on.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use execgate_gate::intercept::LET_GO;
use execgate_gate::launch::MainProcess;
use execgate_gate::sys::inherited::{self, Descriptors};
use execgate_gate::sys::process::{ChildChange, next_change};
use execgate_gate::sys::signal;
use execgate_gate::sys::trace::Harmless;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid, getpgid, getpgrp};

use super::capture::Capture;
use super::ending::Ending;
use super::enforcer::Enforcer;
use super::foreground_link::{CaughtSignal, ForegroundLink, SupervisorMessage};
use super::lifecycle::Progress;
use super::plan::{Io, Plan};
use super::sink::SupervisorSink;
use super::start::{self, Started};
use super::terminal::Terminal;
use crate::config::setup::Setup;
use crate::output::lines;
use crate::store::jobs::typing::Stroke;
use crate::store::jobs::{Control, JobRecord, JobStatus, JobWriter};

/// A busy tree must not keep the loop from its timers.
const MAX_CHANGES_AT_ONCE: usize = 64;

pub struct Supervisor {
    pub enforcer: Enforcer,
    pub sink: SupervisorSink,
    pub io: Io,
    pub callers_session: Pid,
    /// None once the foreground has left.
    pub foreground: Option<ForegroundLink>,
    pub main: MainProcess,
    pub record: JobRecord,
    pub job: Option<JobWriter>,
    pub capture: Option<Capture>,
    pub terminal: Option<Terminal>,
    pub state_dir: PathBuf,
    pub on_finish: Vec<String>,
    pub fails_on_refusal: bool,
    /// The threshold, until the command has been given its overtime.
    pub background_after: Option<Duration>,
    pub detach_at: Option<Instant>,
    pub timeout_at: Option<Instant>,
    pub ending: Option<Ending>,
    pub progress: Progress,
    /// Signals that reached the supervisor, and so probably its whole process group, with who
    /// sent each.
    pub witnessed: HashMap<i32, u32>,
}

#[derive(Clone, Copy)]
enum PollSource {
    Notifications,
    Signals,
    Resumed,
    Events,
    Foreground,
    Steps,
    CommandExits,
    Control,
    Capture,
}

/// Supervises `plan` to its end. All signals are blocked, and arrive through `signals`.
pub fn main(
    setup: Setup,
    plan: Plan,
    foreground: File,
    signals: &SignalFd,
    inherited: &mut Descriptors,
) -> u8 {
    // Soon there is no stderr here, and the foreground would only know that the supervisor died.
    if let Ok(line) = foreground.try_clone() {
        std::panic::set_hook(Box::new(move |panic| {
            if !execgate_gate::decide::is_contained() {
                lines::send(
                    &line,
                    &SupervisorMessage::Failed(format!("the supervisor {panic}")),
                )
                .or_log("reporting a panic");
            }
        }));
    }
    let report = match start::start(setup, plan, &foreground, inherited) {
        Ok(Started::Running(mut supervisor)) => {
            drop(foreground);
            supervisor.run(signals);
            drop(std::mem::take(&mut supervisor.sink.hook_folders));
            if let Some(writer) = &supervisor.job {
                writer.retire(&supervisor.state_dir, &supervisor.record);
            }
            // Exiting frees it all at once, and closes the record's lock last.
            std::mem::forget(supervisor);
            return 0;
        }
        Ok(Started::Refused(record)) => SupervisorMessage::Done(record),
        Err(error) => SupervisorMessage::Failed(format!("{error:#}")),
    };
    lines::send(&foreground, &report).or_log("reporting that nothing ran");
    0
}

impl Supervisor {
    fn run(&mut self, signals: &SignalFd) {
        let (mut listener_is_done, mut has_more_changes) = (false, false);
        while !self.progress.is_finished {
            let untidy = self
                .enforcer
                .gate()
                .and_then(|gate| gate.tidy(&mut self.sink));
            let until = self
                .next_deadline()
                .map(|at| at.saturating_duration_since(Instant::now()));
            let limits = [until, untidy, has_more_changes.then(Duration::default)];
            for (source, flags) in self.wait(
                signals,
                listener_is_done,
                limits.into_iter().flatten().min(),
            ) {
                match source {
                    // With the last process gone, the listener reads as hung up for good.
                    PollSource::Notifications if !flags.contains(PollFlags::POLLIN) => {
                        listener_is_done |= flags.contains(PollFlags::POLLHUP);
                    }
                    PollSource::Signals => {
                        has_more_changes |= self.on_signal(signals) == Some(libc::SIGCHLD)
                    }
                    PollSource::Foreground => has_more_changes |= self.on_foreground(signals),
                    other => self.on_ready(other, signals),
                }
            }
            has_more_changes = has_more_changes && self.reap();
            if !self.progress.is_finished {
                self.advance();
            }
        }
        self.enforcer.leave();
    }

    fn wait(
        &self,
        signals: &SignalFd,
        listener_is_done: bool,
        limit: Option<Duration>,
    ) -> Vec<(PollSource, PollFlags)> {
        let (gate, events) = match &self.enforcer {
            Enforcer::Own(gate) => (Some(gate), None),
            Enforcer::Enclosing(events) => (None, events.as_ref()),
        };
        let sources: [(PollSource, Option<BorrowedFd>); 9] = [
            (
                PollSource::Notifications,
                gate.and_then(|gate| gate.notifications())
                    .filter(|_| !listener_is_done),
            ),
            (PollSource::Signals, Some(signals.as_fd())),
            (PollSource::Resumed, gate.map(|gate| gate.resumed())),
            (PollSource::Steps, self.sink.steps.descriptor()),
            (PollSource::CommandExits, self.sink.history.descriptor()),
            (PollSource::Events, events.map(AsFd::as_fd)),
            (
                PollSource::Foreground,
                self.foreground.as_ref().map(AsFd::as_fd),
            ),
            (
                PollSource::Control,
                self.job.as_ref().map(|job| job.control.as_fd()),
            ),
            (
                PollSource::Capture,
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
        ppoll(&mut fds, limit.map(Into::into), None).or_log("waiting for events");
        let ready = open()
            .zip(&fds)
            .filter_map(|((source, _), fd)| Some((source, fd.revents()?)));
        ready.filter(|(_, flags)| !flags.is_empty()).collect()
    }

    fn on_ready(&mut self, source: PollSource, signals: &SignalFd) {
        match (source, self.enforcer.gate()) {
            (PollSource::Notifications, Some(gate)) => {
                gate.on_notification(signals.as_fd(), &mut self.sink)
            }
            (PollSource::Resumed, Some(gate)) => gate.on_resumed(&mut self.sink),
            (PollSource::Events, _) => self.enforcer.read_events(&mut self.sink),
            (PollSource::Steps, _) => self.sink.steps.on_ready(),
            (PollSource::CommandExits, _) => self.sink.history.on_ready(),
            (PollSource::Capture, _) => self.on_capture(),
            (PollSource::Control, _) => {
                let requests = self.job.as_mut().and_then(|job| job.control.receive());
                requests
                    .into_iter()
                    .flatten()
                    .for_each(|request| self.on_control(request));
            }
            (PollSource::Notifications | PollSource::Resumed, None)
            | (PollSource::Signals | PollSource::Foreground, _) => {}
        }
    }

    /// Handles what children and tracees have done. Returns whether there may be more.
    pub(super) fn reap(&mut self) -> bool {
        let has_more = (0..MAX_CHANGES_AT_ONCE).all(|_| match next_change() {
            Ok(change) => change
                .map(|(pid, change)| self.on_change(pid, change))
                .is_some(),
            Err(_) => {
                self.progress.is_childless = true;
                false
            }
        });
        if let Some(gate) = self.enforcer.gate() {
            gate.retry_parked(&mut self.sink);
        }
        has_more
    }

    fn on_change(&mut self, pid: Pid, change: ChildChange) {
        let is_main = pid == self.main.pid && self.progress.main_status.is_none();
        let stopped_by = match (change, self.enforcer.gate()) {
            (ChildChange::Trapped { event, signal }, Some(gate)) => {
                gate.on_trap(pid, event, signal, &mut self.sink)
            }
            (ChildChange::Ended(exit), gate) => {
                if let Some(gate) = gate {
                    gate.on_ended(pid);
                }
                self.sink.asker.on_child_ended(pid, exit);
                self.sink.callbacks.retain(|&callback| callback != pid);
                self.progress.on_exit(exit.status, is_main);
                (self.progress.leftovers).on_exit(pid, exit.status, &self.sink.callbacks);
                if is_main {
                    self.record.signal = exit.signal;
                    self.sink.history.meters.on_main_exit(exit);
                }
                None
            }
            (ChildChange::Stopped(signal), _) => Some(signal),
            (ChildChange::Continued | ChildChange::Trapped { .. }, _) => None,
        };
        if is_main && self.io == Io::Terminal && stopped_by == Some(libc::SIGTSTP) {
            // After Ctrl-Z there is no shell in which to type `fg`.
            signal::send(Pid::from_raw(-pid.as_raw()), libc::SIGCONT).or_log("resuming a command");
        }
        let foreground = self
            .foreground
            .as_mut()
            .filter(|_| is_main && self.io == Io::Inherit);
        match (foreground, stopped_by, change) {
            (Some(foreground), Some(signal), _) => foreground.main_stopped(signal),
            (Some(foreground), _, ChildChange::Continued | ChildChange::Ended(_)) => {
                foreground.wake()
            }
            _ => {}
        }
    }

    fn on_signal(&mut self, signals: &SignalFd) -> Option<i32> {
        let caught = signals.read_signal().ok()??;
        let signal = caught.ssi_signo.cast_signed();
        if let (LET_GO, libc::SI_QUEUE, Some(gate)) =
            (signal, caught.ssi_code, self.enforcer.gate())
        {
            gate.on_let_go_request(Pid::from_raw(caught.ssi_int));
        } else if let (libc::SIGTERM, libc::SI_QUEUE, Enforcer::Enclosing(_)) =
            (signal, caught.ssi_code, &self.enforcer)
        {
            // The enclosing supervisor is ending this tree too, and has sent its grace.
            let grace = Duration::from_secs(caught.ssi_int.cast_unsigned().into());
            self.end_within(grace, JobStatus::Killed, None);
        } else if self.io == Io::Inherit && self.foreground.is_some() {
            if signal != libc::SIGCHLD {
                self.witnessed.insert(signal, caught.ssi_pid);
            }
        } else if signal == libc::SIGTERM {
            self.end(JobStatus::Killed, Some(libc::SIGTERM));
        }
        Some(signal)
    }

    /// Returns whether a child's signal was taken on the way.
    fn on_foreground(&mut self, signals: &SignalFd) -> bool {
        let Some(forwarded) = self.foreground.as_mut().and_then(ForegroundLink::receive) else {
            self.on_foreground_killed();
            return false;
        };
        if self.foreground.as_ref().is_some_and(|it| it.wants_to_leave) {
            (self.detach_at, self.background_after) = (Some(Instant::now()), None);
        }
        let own: Vec<_> = std::iter::from_fn(|| self.on_signal(signals))
            .take(64)
            .collect();
        forwarded.iter().for_each(|signal| self.forward(signal));
        own.contains(&libc::SIGCHLD)
    }

    fn forward(&mut self, caught: &CaughtSignal) {
        let (main, signal) = (self.main.pid, caught.number);
        let is_cancel =
            [libc::SIGTERM, libc::SIGHUP].contains(&signal) && !inherited::is_ignored(signal);
        if self.io != Io::Inherit && is_cancel {
            self.progress.is_cancelled = true;
            return self.end(JobStatus::Killed, Some(signal));
        }

        if self.progress.main_status.is_some() || is_cancel && self.ending.is_some() {
            return;
        }
        // What the terminal or `killpg` sent has reached the main process already.
        let witnessed = self.witnessed.remove(&signal) == Some(caught.sender);
        let is_for_group = witnessed || caught.is_from_terminal;
        let sent = match self.io {
            Io::Inherit if is_for_group && getpgid(Some(main)) == Ok(getpgrp()) => Ok(()),
            Io::Inherit => signal::send(main, signal),
            Io::Capture | Io::Terminal | Io::Relay => {
                signal::send(Pid::from_raw(-main.as_raw()), signal)
            }
        };
        sent.or_log("passing a signal on");
    }

    fn on_foreground_killed(&mut self) {
        self.foreground = None;
        match self.io {
            Io::Inherit if self.progress.main_status.is_some() => {}
            // Bare, that signal would have hit the program itself.
            Io::Inherit => signal::send(self.main.pid, libc::SIGKILL).or_log("killing the program"),
            Io::Capture | Io::Terminal | Io::Relay => {
                self.end(JobStatus::Killed, Some(libc::SIGTERM))
            }
        }
    }

    fn on_control(&mut self, request: Control) {
        match request {
            Control::Kill => self.end(JobStatus::Killed, Some(libc::SIGTERM)),
            Control::EndWithin(grace) => {
                self.end_within(grace, JobStatus::Killed, Some(libc::SIGTERM))
            }
            Control::Signal(signal) => self.signal_tree(signal),
            Control::Terminate(line) => {
                self.sink.ended.get_or_insert(line);
            }
            Control::Input(text) => self.type_in(Stroke::of_text(&text)),
            Control::Keys(keys) => self.type_in(keys),
            Control::Show(at) => {
                self.record.screen_asked_at = self.record.screen_asked_at.max(Some(at));
                self.save();
            }
        }
    }

    fn type_in(&mut self, strokes: Vec<Stroke>) {
        if let Some(terminal) = &mut self.terminal {
            terminal.type_in(strokes);
        }
        self.record.inputs += 1;
        self.record.prompt = None;
        self.save();
    }
}
