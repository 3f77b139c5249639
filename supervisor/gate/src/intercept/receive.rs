//! Turns notifications and ptrace stops into held calls.
//!
//! Arguments that are read when an exec is asked for can be changed by another thread before the
//! kernel reads them. So the gate attaches to the caller, lets the call proceed, and judges the
//! loaded image at the exec stop, before its first instruction. The ptrace back end differs only
//! in being attached all along.

use std::mem;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::errno::Errno;
use nix::unistd::Pid;
use serde_json::Value;

use super::callers::{CallStop, HeldCall, Loading};
use super::describe::CallSubject;
use super::pipeline::CallStage;

use super::tracees::{Attachment, TraceeState};
use super::{Gate, requests, restart, telling, unreadable};
use crate::decide::Sink;
use crate::nesting::{MARKER, Served};
use crate::proc::image::ExecCall;
use crate::proc::process;
use crate::routes::{self, Routed};
use crate::sys::seccomp::{CallResult, Listener, Notification};
use crate::sys::{Syscall, arch, ptrace};

const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;
/// After so many calls in a row, the supervisor's loop gets a turn.
const MAX_CALLS_AT_ONCE: usize = 32;

/// After so many file calls in a row, a thread is going through a tree. Waiting here for its next call
/// is cheaper than a turn of the loop, whose other work is then at most twice `LINGERING_MILLIS` late.
const CALLS_OF_A_BURST: usize = 16;
const LINGERING_MILLIS: u8 = 4;

impl Gate {
    /// It returns at once if `urgent` becomes readable.
    pub fn on_notification(&mut self, urgent: BorrowedFd, sink: &mut dyn Sink) {
        let lingers_until = Instant::now() + Duration::from_millis(LINGERING_MILLIS.into());
        for _ in 0..MAX_CALLS_AT_ONCE {
            let Some(Ok(notification)) = self.callers.listener().map(Listener::receive) else {
                return;
            };
            let routed = routes::classify(&notification.call);
            let is_file_call = matches!(routed, Some(Routed::File(_)));
            let goes_on = is_file_call && self.burst.0 == notification.thread;
            self.burst = (
                notification.thread,
                if goes_on { self.burst.1 + 1 } else { 0 },
            );
            self.on_notified(notification, routed, sink);
            // The next one often waits already, and taking it saves a turn of the loop.
            let lingers = self.burst.1 >= CALLS_OF_A_BURST && Instant::now() < lingers_until;
            let comes_in_bursts = (is_file_call || routed == Some(Routed::SetHandler))
                && self.turns.waiting.is_empty();
            let has_next = |listener: &Listener| match lingers {
                true => listener.awaits_next(LINGERING_MILLIS, [urgent, self.resumed()]),
                false => listener.has_next(),
            };
            if !comes_in_bursts || !self.callers.listener().is_some_and(has_next) {
                return;
            }
        }
    }

    /// Tries the parked calls again. The owner calls this after each round of reaping.
    pub fn retry_parked(&mut self, sink: &mut dyn Sink) {
        for notification in mem::take(&mut self.parked) {
            if self.callers.is_waiting(HeldCall::new(
                notification.thread,
                CallStop::Notified(notification.id),
            )) {
                self.on_notified(notification, routes::classify(&notification.call), sink);
            }
        }
    }

    fn on_notified(
        &mut self,
        notification: Notification,
        routed: Option<Routed>,
        sink: &mut dyn Sink,
    ) {
        let Notification { id, thread, call } = notification;
        if self
            .on_call(
                HeldCall::new(thread, CallStop::Notified(id)),
                &call,
                routed,
                sink,
            )
            .is_none()
        {
            self.parked.push(notification);
        }
    }

    /// Handles a routed call. None means that it has to be tried again later, which only happens
    /// to one whose caller is not traced as a [`Attachment::Family`].
    fn on_call(
        &mut self,
        call: HeldCall,
        syscall: &Syscall,
        routed: Option<Routed>,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        let is_notified = matches!(call.stop, CallStop::Notified(_));
        tracing::debug!(pid = %call.thread, call = routes::name(syscall), "received");
        self.turns.leave(call.thread);
        let stage = match routed {
            Some(Routed::Exec { at_folder: true })
                if syscall.int(0) == MARKER && syscall.args[1] == 0 =>
            {
                self.on_request(call, syscall, sink);
                return Some(());
            }
            Some(Routed::Exec { at_folder }) => {
                let exec = ExecCall {
                    call: *syscall,
                    at_folder,
                };
                match self.callers.let_load(call, exec) {
                    Loading::Watched => return Some(()),
                    Loading::Later => return None,
                    Loading::Unwatched => {
                        // No exec stop will say when its memory and its role change.
                        self.file_callers.forget(call.thread);
                        self.file_callers.forget(process::of_thread(call.thread));
                    }
                }
                CallStage::Received(CallSubject::Exec(exec))
            }
            Some(Routed::Signal(how)) => CallStage::Received(CallSubject::Signal(how, *syscall)),
            Some(Routed::File(read))
                if self
                    .file_callers
                    .is_harmless_read(call.thread, read, syscall) =>
            {
                self.callers.answer(call, CallResult::Proceed);

                return Some(());
            }
            Some(Routed::File(change)) => CallStage::Received(CallSubject::File(change, *syscall)),
            Some(Routed::ChangeRoot) => {
                self.file_callers.forget_all();
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::Unmount) => {
                self.file_callers.forget_all();
                self.tree.close_programs();
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::Undumpable) if !self.callers.privileges.loses_undumpable() => {
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::Undumpable | Routed::ChangeIds) => {
                self.file_callers
                    .on_losing_sight(process::of_thread(call.thread));
                self.callers.attach(call, Attachment::Family)?;
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::SetHandler) if is_notified => {
                if restart::can_interrupt(self.callers.privileges, call.thread, syscall) {
                    self.callers.attach(call, Attachment::Signals)?;
                }
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::Trace) if is_notified => CallStage::Answered(self.debuggers.make_way(
                &mut self.callers.tracees,
                call.thread,
                syscall,
            )?),
            // A filter of the program's own has asked for a tracer. Without execgate there would be
            // none, and the kernel would fail the call like this.
            Some(Routed::SetHandler | Routed::Trace) | None => {
                CallStage::Answered(CallResult::Fail(Errno::ENOSYS))
            }
        };
        self.advance(call, stage, sink);
        Some(())
    }

    fn on_request(&mut self, mut call: HeldCall, syscall: &Syscall, sink: &mut dyn Sink) {
        let [_, _, address, length, capacity, _] = syscall.args;
        call.reply_buffer = Some((address, capacity));
        let ids = self.callers.privileges.foreign_ids(call.thread);
        let Some(text) = requests::read(&self.callers, call, address, length) else {
            return self.callers.answer(call, requests::UNREADABLE);
        };
        let request = serde_json::from_slice(&text).context("it is of another version");
        let stage =
            match request.and_then(|request| self.tree.serve(call.thread, ids, request, sink)) {
                Err(error) => CallStage::Replied(Err(format!("{error:#}"))),
                Ok(Served::Reply(reply)) => CallStage::Replied(Ok(reply)),
                Ok(Served::Registered(traces_signals)) => {
                    self.file_callers.forget(call.thread);
                    self.tree.spare_inner_execgate(call.thread);
                    if traces_signals {
                        self.callers.tracees.follow(call.thread, Attachment::Family);
                    }
                    CallStage::Replied(Ok(traces_signals.into()))
                }
                Ok(Served::Check(command)) => CallStage::Received(CallSubject::Command(command)),
                Ok(Served::Call(request)) => {
                    let resume = self.held.hold(call, |reply: Option<String>| {
                        CallStage::Replied(
                            reply
                                .map(Value::from)
                                .ok_or_else(|| "it has no answer".to_owned()),
                        )
                    });
                    let author = self.tree.author(call.thread, None, sink);
                    return sink.serve(request, &author, resume);
                }
            };
        self.advance(call, stage, sink);
    }

    /// Handles a ptrace stop. Returns the signal if it is a job-control stop.
    pub fn on_trap(
        &mut self,
        pid: Pid,
        event: i32,
        signal: i32,
        sink: &mut dyn Sink,
    ) -> Option<i32> {
        match (event, signal) {
            (libc::PTRACE_EVENT_EXEC, _) => {
                self.forget_calls(pid);
                self.callers.tracees.finish_exec(pid);
                self.callers.tracees.stopped(pid).unblock_signals(pid);
                let stack = ptrace::position(pid).map_or(0, |at| at.stack);
                self.on_loaded(pid, stack, true, sink);
            }
            (libc::PTRACE_EVENT_SECCOMP, _) => {
                let syscall = ptrace::position(pid).ok()?.entering?;
                self.on_call(
                    HeldCall::new(pid, CallStop::Entering),
                    &syscall,
                    routes::classify(&syscall),
                    sink,
                );
            }
            (0, SYSCALL_STOP) => match self.callers.tracees.stopped(pid).state {
                TraceeState::Unreadable { .. } | TraceeState::Revealing { .. } => {
                    match unreadable::reveal(self.callers.tracees.stopped(pid), pid) {
                        Some(stack) => self.on_loaded(pid, stack, false, sink),
                        None => self.callers.tracees.release(pid, 0),
                    }
                }
                TraceeState::Restarting(_) => {
                    restart::on_syscall_stop(self.callers.tracees.stopped(pid), pid);
                    self.callers.tracees.release(pid, 0);
                }
                TraceeState::Telling(_) => {
                    telling::on_syscall_stop(self.callers.tracees.stopped(pid), pid);
                    self.callers.tracees.release(pid, 0);
                }
                // A signal is kept back until this call has returned.
                TraceeState::Running
                    if ptrace::position(pid).is_ok_and(|at| at.entering.is_some()) =>
                {
                    self.callers.tracees.release(pid, 0)
                }
                TraceeState::Running | TraceeState::Execing(_) => {
                    self.on_return(pid, CallStop::Returning(0), sink)
                }
            },
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => {
                self.on_return(pid, CallStop::Returning(0), sink)
            }
            (libc::PTRACE_EVENT_STOP, _) => {
                self.on_return(pid, CallStop::Suspended, sink);
                return Some(signal);
            }
            (0, _) => self.on_return(pid, CallStop::Returning(signal), sink),
            _ => self.callers.tracees.release(pid, 0),
        }
        None
    }

    fn on_loaded(&mut self, pid: Pid, stack: u64, is_fresh: bool, sink: &mut dyn Sink) {
        let subject = CallSubject::Image { stack, is_fresh };
        self.advance(
            HeldCall::new(pid, CallStop::Loaded),
            CallStage::Received(subject),
            sink,
        );
    }

    /// The tracee is on its way back to its own code.
    fn on_return(&mut self, pid: Pid, stop: CallStop, sink: &mut dyn Sink) {
        let exec = self.callers.tracees.end_exec(pid);
        let stage =
            match exec.filter(|_| arch::result(pid).is_ok_and(|result| result == -libc::ENOEXEC)) {
                Some(exec) => {
                    self.callers.tracees.stopped(pid).unblock_signals(pid);
                    CallStage::Received(CallSubject::FailedExec(exec))
                }
                None => {
                    restart::on_return(&mut self.callers, pid, stop);
                    CallStage::Answered(CallResult::Proceed)
                }
            };
        self.advance(HeldCall::new(pid, stop), stage, sink);
    }

    pub fn on_ended(&mut self, pid: Pid) {
        self.forget_calls(pid);
        self.callers.tracees.on_ended(pid);
    }

    fn forget_calls(&mut self, pid: Pid) {
        self.held.forget(pid);
        self.turns.leave(pid);
        self.file_callers.forget(pid);
    }
}
