//! The gate: one exec from its notification to its verdict.
//!
//! Arguments that are read when the call is made can be changed by another thread before the
//! kernel reads them. So the gate attaches to the caller, lets the call proceed, and judges the
//! loaded image at the exec stop, before its first instruction. The ptrace back end differs only
//! in being attached all along. Nothing here waits for a caller.

mod calls;
pub mod filter;
mod hidden;
mod inject;
mod load;
mod memory;
mod predict;
mod reach;
mod tracees;

use std::os::fd::{AsFd, BorrowedFd};
use std::{io, mem, thread};

use nix::unistd::Pid;

use crate::mailbox::Mailbox;
use crate::process;
use crate::referee::{Finding, Referee, Ruling};
use crate::sys::seccomp::{Answer, Listener, Notification};
use crate::sys::{arch, ptrace};
use filter::Routed;
pub use inject::Redirect;
pub use load::Load;
pub use memory::Memory;
pub use reach::{Owner, Reach, as_owner};
use tracees::{Hold, Stage, Tracees};

/// An exec with more arguments than this is judged on a thread of its own.
const MAX_INLINE_ARGUMENT_BYTES: usize = 16 << 10;
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

/// How execs reach the gate.
pub enum Intake {
    Notify {
        listener: Listener,
        /// Whether a received call can only be interrupted by a fatal signal.
        killable: bool,
    },
    Ptrace,
}

pub struct Gate {
    intake: Intake,
    reach: Reach,
    tracees: Tracees,
    /// Calls that wait for another thread of their process to finish its exec.
    parked: Vec<Notification>,
    verdicts: Mailbox<(Pid, u64, Finding)>,
    tickets: u64,
}

impl Gate {
    /// A gate for the tree that `main` will start. The ptrace back end attaches to it here.
    pub fn new(intake: Intake, reach: Reach, main: Pid) -> io::Result<Self> {
        let mut tracees = Tracees::default();
        if matches!(intake, Intake::Ptrace) {
            tracees.seize(main, Hold::Family)?;
        }
        let verdicts = Mailbox::new()?;
        Ok(Self {
            intake,
            reach,
            tracees,
            parked: Vec::new(),
            verdicts,
            tickets: 0,
        })
    }

    fn listener(&self) -> Option<&Listener> {
        match &self.intake {
            Intake::Notify { listener, .. } => Some(listener),
            Intake::Ptrace => None,
        }
    }

    pub fn notifications(&self) -> Option<BorrowedFd<'_>> {
        self.listener().map(Listener::as_fd)
    }

    pub fn verdicts(&self) -> BorrowedFd<'_> {
        self.verdicts.as_fd()
    }

    pub fn on_notification(&mut self, referee: &mut Referee) {
        if let Some(Ok(notification)) = self.listener().map(Listener::receive) {
            self.serve(notification, referee);
        }
    }

    pub fn retry_parked(&mut self, referee: &mut Referee) {
        for notification in mem::take(&mut self.parked) {
            if self
                .listener()
                .is_some_and(|listener| listener.is_waiting(notification.id))
            {
                self.serve(notification, referee);
            }
        }
    }

    fn serve(&mut self, notification: Notification, referee: &mut Referee) {
        let Notification { id, thread, call } = notification;
        let routed = filter::classify(&call);
        let process = process::of_thread(thread);
        let hold = self.tracees.hold(thread);
        let answer = match routed {
            Routed::Execve | Routed::Execveat => {
                if hold.is_none() && self.tracees.has_execing_thread(process) {
                    return self.parked.push(notification);
                }
                if hold.is_some() || self.tracees.seize(thread, Hold::Exec).is_ok() {
                    self.tracees.begin_exec(thread, process, call);
                    return self.let_load(notification);
                }
                self.judge_unverified(notification, referee)
            }
            Routed::Other if hold == Some(Hold::Family) => Some(Answer::Proceed),
            Routed::Other if self.tracees.is_execing(process) => {
                return self.parked.push(notification);
            }
            Routed::Other => {
                self.tracees.follow(process);
                Some(Answer::Proceed)
            }
            Routed::Request => Some(self.answer_request(thread, &call, referee)),
            Routed::Kill => self.answer_kill(thread, &call, referee),
        };
        if let Some((listener, answer)) = self.listener().zip(answer) {
            listener.answer(id, answer);
        }
    }

    /// Lets an attached caller's exec proceed. The interrupt makes it stop even if the exec fails.
    fn let_load(&self, notification: Notification) {
        let Intake::Notify { listener, killable } = &self.intake else {
            return;
        };
        let interrupt = || nix::sys::ptrace::interrupt(notification.thread);
        // Interrupting first pins the stop to this call, but without `killable` cancels the call.
        if *killable {
            let _ = interrupt();
        }
        listener.answer(notification.id, Answer::Proceed);
        if !*killable {
            let _ = interrupt();
        }
    }

    /// Handles a ptrace stop. Returns the signal if it is a job-control stop.
    pub fn on_trap(
        &mut self,
        pid: Pid,
        event: i32,
        signal: i32,
        referee: &mut Referee,
    ) -> Option<i32> {
        match (event, signal) {
            (libc::PTRACE_EVENT_EXEC, _) => {
                self.tracees.finish_exec(pid);
                let stack = ptrace::position(pid).map_or(0, |at| at.stack);
                self.on_loaded(pid, stack, true, referee);
            }
            (libc::PTRACE_EVENT_SECCOMP, _) => self.on_traced_call(pid, referee),
            (0, SYSCALL_STOP) => self.on_syscall_stop(pid, referee),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => self.on_return(pid, 0, referee),
            (libc::PTRACE_EVENT_STOP, _) => {
                if self.check_failed_exec(pid, referee) {
                    self.tracees.leave_stopped(pid);
                }
                return Some(signal);
            }
            (0, _) => self.on_return(pid, signal, referee),
            _ => self.tracees.release(pid, 0),
        }
        None
    }

    /// The tracee is on its way back to its own code, with `signal` to deliver unless 0.
    fn on_return(&mut self, pid: Pid, signal: i32, referee: &mut Referee) {
        if self.listener().is_some() {
            let _ = arch::restart_interrupted_exec(pid);
        }
        if self.check_failed_exec(pid, referee) {
            self.tracees.release(pid, signal);
        }
    }

    /// Judges the image that `pid` has loaded. `fresh` means that it is at the exec stop.
    fn on_loaded(&mut self, pid: Pid, stack: u64, fresh: bool, referee: &mut Referee) {
        let case = referee.case(pid, self.reach.stranger(pid));
        let finding = match as_owner(case.owner, || Load::confirmed(pid, stack)) {
            Ok(load) if load.argument_bytes() <= MAX_INLINE_ARGUMENT_BYTES => case.examine(&load),
            Ok(load) => {
                self.tickets += 1;
                let (ticket, verdicts) = (self.tickets, self.verdicts.address());
                self.tracees.stopped(pid).stage = Stage::Judging(ticket);
                let judge = move || verdicts.send((pid, ticket, case.examine(&load)));
                match thread::Builder::new().spawn(judge) {
                    Ok(_) => return,
                    Err(error) => Finding::unreadable(pid, &error),
                }
            }
            // A stopped tracee stops answering only when it has been killed.
            Err(_) if ptrace::position(pid).is_err() => return,
            Err(error) if fresh && error.kind() == io::ErrorKind::PermissionDenied => {
                self.tracees.stopped(pid).stage = Stage::Hidden { stack };
                return self.tracees.release(pid, 0);
            }
            Err(error) => Finding::unreadable(pid, &error),
        };
        self.enforce(pid, finding, referee);
    }

    pub fn on_verdicts(&mut self, referee: &mut Referee) {
        for (pid, ticket, finding) in self.verdicts.take_all() {
            if self.tracees.is_judging(pid, ticket) {
                self.enforce(pid, finding, referee);
            }
        }
    }

    fn enforce(&mut self, pid: Pid, finding: Finding, referee: &mut Referee) {
        if finding.is_refusal() && ptrace::position(pid).is_err() {
            return;
        }
        let follow = self.listener().is_none() || finding.needs_following;
        let mut hold = if follow { Hold::Family } else { Hold::Exec };
        match referee.rule(pid, finding) {
            Ruling::Allow { interruptible } if interruptible && !follow => hold = Hold::Signals,
            Ruling::Allow { .. } => {}
            Ruling::Refuse(line) => inject::refuse(pid, &line),
            Ruling::Redirect(to) => drop(inject::redirect(pid, &to)),
            Ruling::Halt => return,
        }
        let tracee = self.tracees.stopped(pid);
        (tracee.hold, tracee.stage) = (hold, Stage::Running);
        self.tracees.release(pid, 0);
    }

    pub fn on_ended(&mut self, pid: Pid) {
        self.tracees.on_ended(pid);
    }
}
