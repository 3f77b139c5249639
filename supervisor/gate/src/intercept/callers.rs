//! The gate's hold on the threads that wait for it, and the ways of letting each go on.
//!
//! A caller waits either in the filter, for the answer to its notification, or at a ptrace stop.

use std::io;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::inject;
use super::telling::{self, Telling};
use super::tracees::{Attachment, TraceeState, Tracees};
use crate::proc::image::ExecCall;
use crate::proc::privileges::{FileIds, Privileges, with_file_ids};
use crate::proc::process;
use crate::proc::stderr::ForeignStderr;
use crate::sys::seccomp::{CallResult, Listener};
use crate::sys::trace::Harmless;
use crate::sys::{ERESTARTNOINTR, arch, ptrace};

/// How calls reach the gate.
pub(crate) enum Intake {
    Notify {
        listener: Listener,
        /// Whether a received call can only be interrupted by a fatal signal.
        killable: bool,
    },
    Ptrace,
}

/// A caller that waits for an answer while the rest of the tree goes on.
#[derive(Clone, Copy)]
pub struct HeldCall {
    pub thread: Pid,
    pub stop: CallStop,
    /// For an inner execgate's request, the address and size of its room for the reply.
    pub reply_buffer: Option<(u64, u64)>,
}

impl HeldCall {
    pub fn new(thread: Pid, stop: CallStop) -> Self {
        Self {
            thread,
            stop,
            reply_buffer: None,
        }
    }
}

/// Where a caller waits.
#[derive(Clone, Copy)]
pub enum CallStop {
    /// In the filter, with this notification's id.
    Notified(u64),
    /// At a tracer's stop before the call.
    Entering,
    /// Before the first instruction of the program that it has loaded.
    Loaded,
    /// On its way back from a call, such as an exec that failed. It then takes this signal, unless 0.
    Returning(i32),
    /// On its way back from a call, in a job-control stop.
    Suspended,
}

impl CallStop {
    /// The signal that the caller takes when it goes on.
    pub fn signal(self) -> Option<i32> {
        match self {
            Self::Returning(signal @ 1..) => Some(signal),
            _ => None,
        }
    }
}

/// What came of letting an exec load its program.
pub enum Loading {
    /// The caller will stop again, at its exec stop or with an error.
    Watched,
    /// The caller has another tracer, and still waits for an answer.
    Unwatched,
    /// Attaching could deadlock at the moment, so the call has to be tried again.
    Later,
}

pub struct Callers {
    intake: Intake,
    pub privileges: Privileges,
    pub tracees: Tracees,
}

impl Callers {
    /// The ptrace back end attaches to the tree's first process here.
    pub fn new(intake: Intake, privileges: Privileges, main: Pid) -> io::Result<Self> {
        let mut tracees = Tracees::default();
        if matches!(intake, Intake::Ptrace) {
            tracees.seize(main, Attachment::Family)?;
            ptrace::try_position(main)?;
        }
        Ok(Self {
            intake,
            privileges,
            tracees,
        })
    }

    pub fn listener(&self) -> Option<&Listener> {
        match &self.intake {
            Intake::Notify { listener, .. } => Some(listener),
            Intake::Ptrace => None,
        }
    }

    pub fn is_waiting(&self, call: HeldCall) -> bool {
        if let (CallStop::Notified(id), Some(listener)) = (call.stop, self.listener()) {
            return listener.is_waiting(id);
        }
        // A stopped tracee stops answering only when it has been killed.
        ptrace::position(call.thread).is_ok()
    }

    /// Stays attached to the caller's process from now on. None means "try again later".
    pub fn attach(&mut self, call: HeldCall, attachment: Attachment) -> Option<()> {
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

    /// Lets an exec go on to its exec stop.
    pub fn let_load(&mut self, call: HeldCall, exec: ExecCall) -> Loading {
        let thread = call.thread;
        let (CallStop::Notified(id), Intake::Notify { listener, killable }) =
            (call.stop, &self.intake)
        else {
            self.tracees.begin_exec(thread, thread, exec);
            self.answer(call, CallResult::Proceed);
            return Loading::Watched;
        };
        let process = process::of_thread(thread);
        if self.tracees.attachment(thread).is_none() {
            if self.tracees.is_execing(process) {
                return Loading::Later;
            }
            if let Err(error) = self.tracees.seize(thread, Attachment::Passing) {
                tracing::debug!(pid = %thread, ?error, "cannot attach for an exec");
                return Loading::Unwatched;
            }
        }
        self.tracees.begin_exec(thread, process, exec);
        // The interrupt makes the caller stop even if the exec fails. Sent before the answer, it is
        // sure to stop this very call. But without `killable` it would then cancel the call.
        let interrupt = || nix::sys::ptrace::interrupt(thread).or_log("interrupting an exec");
        if *killable {
            interrupt();
        }
        listener.answer(id, CallResult::Proceed);
        if !*killable {
            interrupt();
        }
        Loading::Watched
    }

    /// Starts the program that `thread` has loaded, or the code that was put in its place.
    pub fn start_loaded(&mut self, thread: Pid, needs_following: bool) {
        let attachment = match self.listener().is_none() || needs_following {
            true => Attachment::Family,
            false => Attachment::Passing,
        };
        let tracee = self.tracees.stopped(thread);
        (tracee.attachment, tracee.state) = (attachment, TraceeState::Running);
        self.tracees.release(thread, 0);
    }

    /// Fails a call with `errno`, and puts `line` on the caller's stderr. `ids` are the caller's.
    pub fn refuse(&mut self, call: HeldCall, errno: Errno, line: &str, ids: Option<FileIds>) {
        let thread = call.thread;
        let told = with_file_ids(ids, || ForeignStderr::of(thread).map(|to| to.tell(line)));
        match told {
            Ok(told) => told.or_log("telling a process why it was refused"),
            Err(_) => {
                let telling = with_file_ids(ids, || Telling::new(thread, line, errno));
                if telling.is_some_and(|telling| self.have_it_tell(call, telling)) {
                    return;
                }
            }
        }
        self.answer(call, CallResult::Fail(errno));
    }

    /// Returns false if the caller still waits for its answer.
    fn have_it_tell(&mut self, call: HeldCall, telling: Telling) -> bool {
        let (thread, state) = (call.thread, TraceeState::Telling(telling.into()));
        match call.stop {
            CallStop::Entering => {
                let tracee = self.tracees.stopped(thread);
                tracee.state = state;
                telling::on_syscall_stop(tracee, thread);
                self.tracees.release(thread, 0);
            }
            CallStop::Notified(_) => {
                let is_attached = self.tracees.attachment(thread).is_some()
                    || !self.tracees.is_execing(process::of_thread(thread))
                        && self.tracees.seize(thread, Attachment::Passing).is_ok();
                if !is_attached {
                    return false;
                }
                // The caller leaves its call, stops, and is then followed into the same call again.
                // Before Linux 5.19 a signal can have taken it elsewhere already.
                if self.is_waiting(call) {
                    self.tracees.stopped(thread).state = state;
                }
                nix::sys::ptrace::interrupt(thread).or_log("interrupting a refused call");
                self.answer(call, CallResult::Return(-ERESTARTNOINTR));
            }
            CallStop::Loaded | CallStop::Returning(_) | CallStop::Suspended => return false,
        }
        true
    }

    /// Ends a call with `result`. A caller whose result cannot be set is left waiting.
    pub fn answer(&mut self, call: HeldCall, result: CallResult) {
        let thread = call.thread;
        let is_set = || match result {
            CallResult::Proceed => true,
            CallResult::Return(value) => arch::set_result(thread, value).is_ok(),
            CallResult::Fail(errno) => arch::set_result(thread, -i64::from(errno as i32)).is_ok(),
        };
        match call.stop {
            CallStop::Notified(id) => self
                .listener()
                .into_iter()
                .for_each(|listener| listener.answer(id, result)),
            CallStop::Loaded => {
                inject::refuse(
                    thread,
                    "execgate: blocked a program that could not be checked",
                );
                self.start_loaded(thread, false);
            }
            CallStop::Entering if is_set() => self.tracees.release(thread, 0),
            CallStop::Returning(signal) if is_set() => self.tracees.release(thread, signal),
            CallStop::Suspended if is_set() => self.tracees.leave_stopped(thread),
            CallStop::Entering | CallStop::Returning(_) | CallStop::Suspended => {}
        }
    }
}
