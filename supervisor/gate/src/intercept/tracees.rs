//! The threads that the supervisor is attached to, and why.

use std::collections::HashMap;

use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use super::restart::Restarted;
use super::telling::Telling;
use crate::proc::image::ExecCall;
use crate::proc::process;
use crate::sys::arch;
use crate::sys::ptrace::{Resume, is_attached, resume, set_signal_mask, signal_mask};
use crate::sys::trace::Harmless;

/// How long the supervisor stays attached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attachment {
    /// Until the thread stops with nothing left to watch, as at the end of its exec.
    Passing,
    /// Until it execs. The same goes for its threads and forks, which inherit its signal handlers.
    Signals,
    /// For good, and to everything that it starts.
    Family,
}

impl Attachment {
    fn options(self) -> Options {
        let always = Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACESYSGOOD;
        // A child of `vfork` does next to nothing before it execs.
        let heirs = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACECLONE;
        match self {
            Self::Passing => always,
            Self::Signals => always | heirs,
            Self::Family => {
                always | heirs | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACESECCOMP
            }
        }
    }
}

pub enum TraceeState {
    Running,
    /// In this call, which ends at an exec stop or with an error.
    Execing(ExecCall),
    /// It cannot be read, and runs until its first system call; see `unreadable.rs`.
    Unreadable {
        stack: u64,
    },
    /// In the `prctl` that has taken that first call's place.
    Revealing {
        stack: u64,
        own_call: Box<arch::Interposed>,
    },
    /// In a call that `restart` has made it repeat.
    Restarting(Restarted),
    /// It is printing why its call is refused; see `telling.rs`.
    Telling(Box<Telling>),
}

pub struct Tracee {
    pub attachment: Attachment,
    /// The attachment whose options are set, if known. They can only be changed at a stop.
    applied: Option<Attachment>,
    pub state: TraceeState,
    /// The signals that it blocks itself, while we have it block more.
    own_signal_mask: Option<u64>,
}

impl Tracee {
    /// Keeps `signals` pending until [`Self::unblock_signals`]. One that it has stopped for is put back.
    pub fn block_signals(&mut self, pid: Pid, signals: u64) {
        let blocked = signal_mask(pid).and_then(|mask| {
            self.own_signal_mask.get_or_insert(mask);
            set_signal_mask(pid, mask | signals)
        });
        blocked.or_log("keeping signals back");
    }

    pub fn unblock_signals(&mut self, pid: Pid) {
        if let Some(mask) = self.own_signal_mask.take() {
            set_signal_mask(pid, mask).or_log("restoring a signal mask");
        }
    }

    pub fn has_blocked_signals(&self) -> bool {
        self.own_signal_mask.is_some()
    }
}

#[derive(Default)]
pub struct Tracees {
    all: HashMap<Pid, Tracee>,
    /// The process of each thread that is attached for an exec and is not its process's first.
    execing_threads: HashMap<Pid, Pid>,
    /// Whether there has been an [`Attachment::Family`], and an [`Attachment::Signals`].
    has_had_family: bool,
    has_had_signals: bool,
}

impl Tracees {
    /// How a running thread is attached. The kernel is asked too: a thread whose exec fails after it
    /// has taken over its process's id vanishes unreported, and its own id is used again.
    pub fn attachment(&mut self, thread: Pid) -> Option<Attachment> {
        let attachment = self.all.get(&thread)?.attachment;
        let is_ours = is_attached(thread);
        if !is_ours {
            self.forget(thread);
        }
        is_ours.then_some(attachment)
    }

    /// The record of a tracee. One that has none yet was started by another tracee, and inherits that
    /// one's attachment.
    pub fn stopped(&mut self, thread: Pid) -> &mut Tracee {
        if !self.all.contains_key(&thread) {
            let attachment = self.inherited(thread);
            // If only one kind of attachment has been used, the kernel has copied the right options.
            let is_certain = self.has_had_family != self.has_had_signals;
            self.insert(thread, attachment, is_certain);
        }
        self.all
            .get_mut(&thread)
            .expect("it has just been inserted")
    }

    fn inherited(&self, thread: Pid) -> Attachment {
        let starter = || {
            let status = process::status(thread)?;
            let id = if status.tgid == status.pid {
                status.ppid
            } else {
                status.tgid
            };
            Some(self.all.get(&Pid::from_raw(id))?.attachment)
        };
        match (self.has_had_family, self.has_had_signals) {
            (false, _) => Attachment::Signals,
            (true, true) if starter() == Some(Attachment::Signals) => Attachment::Signals,
            (true, _) => Attachment::Family,
        }
    }

    fn insert(&mut self, thread: Pid, attachment: Attachment, is_applied: bool) {
        let tracee = Tracee {
            attachment,
            applied: is_applied.then_some(attachment),
            state: TraceeState::Running,
            own_signal_mask: None,
        };
        self.all.insert(thread, tracee);
    }

    /// Called before the options of `attachment` are set on any tracee.
    fn note(&mut self, attachment: Attachment) {
        self.has_had_family |= attachment == Attachment::Family;
        self.has_had_signals |= attachment == Attachment::Signals;
    }

    pub fn seize(&mut self, thread: Pid, attachment: Attachment) -> nix::Result<()> {
        self.note(attachment);
        ptrace::seize(thread, attachment.options())?;
        self.insert(thread, attachment, true);
        Ok(())
    }

    /// Whether attaching to a thread of `process` could deadlock now. It waits for a lock that an
    /// exec holds while that exec waits for the supervisor to reap the process's other threads.
    pub fn is_execing(&self, process: Pid) -> bool {
        let leader = self.all.get(&process).map(|leader| &leader.state);
        matches!(leader, Some(TraceeState::Execing(_)))
            || self.execing_threads.values().any(|&owner| owner == process)
    }

    pub fn begin_exec(&mut self, thread: Pid, process: Pid, call: ExecCall) {
        self.stopped(thread).state = TraceeState::Execing(call);
        if thread != process {
            self.execing_threads.insert(thread, process);
        }
    }

    /// Ends a thread's exec call, and returns it.
    pub fn end_exec(&mut self, thread: Pid) -> Option<ExecCall> {
        let tracee = self.stopped(thread);
        let TraceeState::Execing(call) = tracee.state else {
            return None;
        };
        tracee.state = TraceeState::Running;
        self.execing_threads.remove(&thread);
        Some(call)
    }

    /// At an exec stop: the thread that made the call has taken over the process's id.
    pub fn finish_exec(&mut self, pid: Pid) {
        let former = ptrace::getevent(pid)
            .ok()
            .and_then(|id| i32::try_from(id).ok());
        let former = former.map_or(pid, Pid::from_raw);
        self.end_exec(former);
        if let Some(tracee) = self.all.remove(&former) {
            self.all.insert(pid, tracee);
        }
    }

    /// Attaches to every thread of a process.
    pub fn follow(&mut self, process: Pid, attachment: Attachment) {
        if process::is_single_threaded(process) {
            self.follow_thread(process, attachment);
            return;
        }
        // Until a pass finds nothing new: a thread that is not yet attached can start another.
        while process::threads(process)
            .filter(|&thread| self.follow_thread(thread, attachment))
            .count()
            > 0
        {}
    }

    fn follow_thread(&mut self, thread: Pid, attachment: Attachment) -> bool {
        match self.attachment(thread) {
            None => self.seize(thread, attachment).is_ok(),
            Some(before) if before >= attachment => false,
            Some(_) => {
                self.stopped(thread).attachment = attachment;
                ptrace::interrupt(thread).is_ok()
            }
        }
    }

    /// Asks a running tracee to stop, so that it can be detached. Returns whether it will. One that is
    /// attached as a family is kept, since its execs could not be checked otherwise.
    pub fn let_go(&mut self, thread: Pid) -> bool {
        let tracee = self.stopped(thread);
        if tracee.attachment == Attachment::Family {
            return false;
        }
        tracee.attachment = Attachment::Passing;
        ptrace::interrupt(thread).is_ok()
    }

    /// Lets a stopped tracee go on as its state and attachment require, delivering `signal` unless 0.
    pub fn release(&mut self, thread: Pid, signal: i32) {
        let tracee = self.stopped(thread);
        let how = match tracee.state {
            TraceeState::Running if !tracee.has_blocked_signals() => Resume::Run,
            TraceeState::Running
            | TraceeState::Execing(_)
            | TraceeState::Unreadable { .. }
            | TraceeState::Revealing { .. }
            | TraceeState::Restarting(_)
            | TraceeState::Telling(_) => Resume::ToSyscall,
        };
        self.go_on(thread, how, signal);
    }

    /// Leaves a tracee in its job-control stop.
    pub fn leave_stopped(&mut self, thread: Pid) {
        self.go_on(thread, Resume::Listen, 0);
    }

    fn go_on(&mut self, thread: Pid, how: Resume, signal: i32) {
        let tracee = self.stopped(thread);
        let attachment = tracee.attachment;
        let is_idle = matches!(tracee.state, TraceeState::Running) && !tracee.has_blocked_signals();
        if is_idle && attachment == Attachment::Passing {
            self.forget(thread);
            return resume(thread, Resume::Detach, signal);
        }
        if tracee.applied.replace(attachment) != Some(attachment) {
            self.note(attachment);
            ptrace::setoptions(thread, attachment.options()).or_log("setting ptrace options");
        }
        resume(thread, how, signal);
    }

    fn forget(&mut self, thread: Pid) {
        self.all.remove(&thread);
        self.execing_threads.remove(&thread);
    }

    pub fn on_ended(&mut self, pid: Pid) {
        self.forget(pid);
        self.execing_threads.retain(|_, process| *process != pid);
    }
}
