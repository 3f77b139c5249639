//! Turns notifications and ptrace stops into held calls.
//!
//! Arguments that are read when an exec is asked for can be changed by another thread before the
//! kernel reads them. So the gate attaches to the caller, lets the call proceed, and judges the
//! loaded image at the exec stop, before its first instruction. The ptrace back end differs only
//! in being attached all along.

use std::mem;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::describe::CallSubject;
use super::pipeline::{CallStage, CallStop, HeldCall};
use super::tracees::{Attachment, TraceeState};
use super::{Gate, Intake};
use crate::decide::Sink;
use crate::nesting::MARKER;
use crate::proc::image::ExecCall;
use crate::proc::process;
use crate::routes::{self, Routed};
use crate::sys::seccomp::{CallResult, Listener, Notification};
use crate::sys::{Syscall, arch, ptrace};

const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;
/// Then the supervisor's loop gets a turn.
const MAX_FILE_CALLS_AT_ONCE: usize = 32;

fn held(thread: Pid, stop: CallStop) -> HeldCall {
    HeldCall {
        thread,
        stop,
        reply_buffer: None,
    }
}

impl Gate {
    pub fn on_notification(&mut self, sink: &mut dyn Sink) {
        for _ in 0..MAX_FILE_CALLS_AT_ONCE {
            let Some(Ok(notification)) = self.listener().map(Listener::receive) else {
                return;
            };
            let is_on_file = matches!(routes::classify(&notification.call), Some(Routed::File(_)));
            self.on_notified(notification, sink);
            // Its caller has often run meanwhile, and already waits with the next.
            if !is_on_file || !self.listener().is_some_and(Listener::has_next) {
                return;
            }
        }
    }

    /// Due after each round of reaping.
    pub fn retry_parked(&mut self, sink: &mut dyn Sink) {
        for notification in mem::take(&mut self.parked) {
            if self.is_waiting(held(
                notification.thread,
                CallStop::Notified(notification.id),
            )) {
                self.on_notified(notification, sink);
            }
        }
    }

    fn on_notified(&mut self, notification: Notification, sink: &mut dyn Sink) {
        let Notification { id, thread, call } = notification;
        if self
            .on_call(held(thread, CallStop::Notified(id)), &call, sink)
            .is_none()
        {
            self.parked.push(notification);
        }
    }

    /// Handles a routed call. None means that it has to be tried again later, which only happens
    /// to one whose caller is not traced as a [`Attachment::Family`].
    fn on_call(&mut self, call: HeldCall, syscall: &Syscall, sink: &mut dyn Sink) -> Option<()> {
        let is_notified = matches!(call.stop, CallStop::Notified(_));
        let stage = match routes::classify(syscall) {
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
                if self.let_load(call, exec)? {
                    return Some(());
                }
                CallStage::Received(CallSubject::Exec(exec))
            }
            Some(Routed::Kill) => CallStage::Received(CallSubject::Signal {
                target: syscall.int(0),
                signal: syscall.int(1),
            }),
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
            Some(Routed::Undumpable) if !self.privileges.loses_undumpable() => {
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::Undumpable | Routed::ChangeIds) => {
                self.file_callers
                    .on_losing_sight(process::of_thread(call.thread));
                self.attach(call, Attachment::Family)?;
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::SetHandler) if is_notified => {
                if self.can_interrupt(call.thread, syscall) {
                    self.attach(call, Attachment::Signals)?;
                }
                CallStage::Answered(CallResult::Proceed)
            }
            Some(Routed::Trace) if is_notified => {
                CallStage::Answered(self.make_way_for_tracer(call.thread, syscall)?)
            }
            // The program's own filter asked for a tracer, and without us there would be none.
            Some(Routed::SetHandler | Routed::Trace) | None => {
                CallStage::Answered(CallResult::Fail(Errno::ENOSYS))
            }
        };
        self.advance(call, stage, sink);
        Some(())
    }

    /// Stays attached to the caller's process from now on.
    fn attach(&mut self, call: HeldCall, attachment: Attachment) -> Option<()> {
        if matches!(call.stop, CallStop::Notified(_))
            && self.tracees.attachment(call.thread) < Some(attachment)
        {
            let process = process::of_thread(call.thread);
            if self.tracees.is_execing(process) {
                return None;
            }
            self.tracees.follow(process, attachment);
        }
        Some(())
    }

    /// Lets an exec go on to its exec stop. False if its caller has another tracer.
    fn let_load(&mut self, call: HeldCall, exec: ExecCall) -> Option<bool> {
        let thread = call.thread;
        let (CallStop::Notified(id), Intake::Notify { listener, killable }) =
            (call.stop, &self.intake)
        else {
            self.tracees.begin_exec(thread, thread, exec);
            self.answer(call, CallResult::Proceed);
            return Some(true);
        };
        let process = process::of_thread(thread);
        if self.tracees.attachment(thread).is_none() {
            if self.tracees.has_execing_thread(process) {
                return None;
            }
            if self.tracees.seize(thread, Attachment::Passing).is_err() {
                // No exec stop will say when its memory and its role change.
                self.file_callers.forget(thread);
                self.file_callers.forget(process);
                return Some(false);
            }
        }
        self.tracees.begin_exec(thread, process, exec);
        // The interrupt makes the caller stop even if the exec fails. Coming first, it pins the stop
        // to this call, but without `killable` it cancels the call.
        let interrupt = || nix::sys::ptrace::interrupt(thread);
        if *killable {
            let _ = interrupt();
        }
        listener.answer(id, CallResult::Proceed);
        if !*killable {
            let _ = interrupt();
        }
        Some(true)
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
                self.tracees.finish_exec(pid);
                let stack = ptrace::position(pid).map_or(0, |at| at.stack);
                self.on_loaded(pid, stack, true, sink);
            }
            (libc::PTRACE_EVENT_SECCOMP, _) => {
                let syscall = ptrace::position(pid).ok()?.entering?;
                self.on_call(held(pid, CallStop::Entering), &syscall, sink);
            }
            (0, SYSCALL_STOP) => match self.tracees.stopped(pid).state {
                TraceeState::Unreadable { .. } | TraceeState::Revealing { .. } => {
                    self.reveal(pid, sink)
                }
                TraceeState::Writing(_) => self.on_writing(pid),
                TraceeState::Rewaiting(wait) => self.on_rewaiting(pid, wait),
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
            _ => self.tracees.release(pid, 0),
        }
        None
    }

    pub(super) fn on_loaded(&mut self, pid: Pid, stack: u64, is_fresh: bool, sink: &mut dyn Sink) {
        let subject = CallSubject::Image { stack, is_fresh };
        self.advance(
            held(pid, CallStop::Loaded),
            CallStage::Received(subject),
            sink,
        );
    }

    /// The tracee is on its way back to its own code.
    fn on_return(&mut self, pid: Pid, stop: CallStop, sink: &mut dyn Sink) {
        let exec = self.tracees.end_exec(pid);
        let stage =
            match exec.filter(|_| arch::result(pid).is_ok_and(|result| result == -libc::ENOEXEC)) {
                Some(exec) => CallStage::Received(CallSubject::FailedExec(exec)),
                None => {
                    self.finish_short_write(
                        pid,
                        if let CallStop::Returning(signal) = stop {
                            signal
                        } else {
                            0
                        },
                    );
                    self.undo_interruption(pid);
                    CallStage::Answered(CallResult::Proceed)
                }
            };
        self.advance(held(pid, stop), stage, sink);
    }

    pub fn on_ended(&mut self, pid: Pid) {
        self.forget_calls(pid);
        self.tracees.on_ended(pid);
    }

    fn forget_calls(&mut self, pid: Pid) {
        self.held.retain(|_, call| call.thread != pid);
        self.file_callers.forget(pid);
    }
}
