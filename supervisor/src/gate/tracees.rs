//! The threads that the supervisor is attached to, and why.

use std::collections::HashMap;

use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::process;
use crate::sys::ptrace::{Resume, resume};
use crate::sys::{Syscall, arch};

/// How long the supervisor stays attached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// Until the exec that it has asked for is decided.
    Exec,
    /// Until its next exec, so that a signal cannot make that fail with EINTR.
    Signals,
    /// To it and to everything that it starts.
    Family,
}

impl Hold {
    fn options(self) -> Options {
        let always = Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACESYSGOOD;
        let family = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACESECCOMP;
        if self == Self::Family {
            always | family
        } else {
            always
        }
    }
}

pub enum Stage {
    Running,
    /// In this exec call, which ends at an exec stop or with an error.
    Execing(Syscall),
    /// Loaded but unreadable, until its first system call; see `hidden.rs`.
    Hidden {
        stack: u64,
    },
    /// In the call that has replaced that one.
    Revealing {
        stack: u64,
        own_call: Box<arch::Interposed>,
    },
    /// Stopped until a worker thread returns the verdict with this number.
    Judging(u64),
}

pub struct Tracee {
    pub hold: Hold,
    /// The hold whose options are set; they can only be changed at a stop.
    applied: Hold,
    pub stage: Stage,
}

#[derive(Default)]
pub struct Tracees {
    all: HashMap<Pid, Tracee>,
    /// The process of each thread that is attached for an exec and is not its process's first.
    execing_threads: HashMap<Pid, Pid>,
}

impl Tracees {
    /// How a running thread is held. The kernel is asked too, because a thread whose exec fails
    /// after it has taken over its process's id vanishes unreported, and its own id is used again.
    pub fn hold(&mut self, thread: Pid) -> Option<Hold> {
        let hold = self.all.get(&thread)?.hold;
        let is_ours = process::status(thread).is_some_and(|s| s.tracerpid == Pid::this().as_raw());
        if !is_ours {
            self.forget(thread);
        }
        is_ours.then_some(hold)
    }

    /// The record of a stopped tracee. An unknown one was started by a followed family.
    pub fn stopped(&mut self, thread: Pid) -> &mut Tracee {
        self.all.entry(thread).or_insert(Tracee {
            hold: Hold::Family,
            applied: Hold::Family,
            stage: Stage::Running,
        })
    }

    pub fn is_judging(&self, pid: Pid, ticket: u64) -> bool {
        matches!(self.all.get(&pid), Some(Tracee { stage: Stage::Judging(own), .. }) if *own == ticket)
    }

    pub fn seize(&mut self, thread: Pid, hold: Hold) -> nix::Result<()> {
        ptrace::seize(thread, hold.options())?;
        self.all.insert(
            thread,
            Tracee {
                hold,
                applied: hold,
                stage: Stage::Running,
            },
        );
        Ok(())
    }

    /// Whether attaching to a thread of `process` could deadlock now. It waits for a lock that an
    /// exec holds while that exec waits for the supervisor to reap the process's other threads.
    pub fn has_execing_thread(&self, process: Pid) -> bool {
        self.execing_threads.values().any(|&owner| owner == process)
    }

    pub fn is_execing(&self, process: Pid) -> bool {
        let leader = self.all.get(&process).map(|leader| &leader.stage);
        matches!(leader, Some(Stage::Execing(_))) || self.has_execing_thread(process)
    }

    pub fn begin_exec(&mut self, thread: Pid, process: Pid, call: Syscall) {
        self.stopped(thread).stage = Stage::Execing(call);
        if thread != process {
            self.execing_threads.insert(thread, process);
        }
    }

    /// Ends a thread's exec call, and returns it.
    pub fn end_exec(&mut self, thread: Pid) -> Option<Syscall> {
        let tracee = self.stopped(thread);
        let Stage::Execing(call) = tracee.stage else {
            return None;
        };
        tracee.stage = Stage::Running;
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

    /// Attaches to every thread of a process and to all that they start.
    pub fn follow(&mut self, process: Pid) {
        // Until a pass finds nothing new: a thread that is not yet attached can start another.
        while process::threads(process)
            .filter(|&thread| self.follow_thread(thread))
            .count()
            > 0
        {}
    }

    fn follow_thread(&mut self, thread: Pid) -> bool {
        self.hold(thread);
        match self.all.get_mut(&thread) {
            Some(tracee) if tracee.hold == Hold::Family => false,
            Some(tracee) => {
                tracee.hold = Hold::Family;
                ptrace::interrupt(thread).is_ok()
            }
            None => self.seize(thread, Hold::Family).is_ok(),
        }
    }

    /// Lets a stopped tracee go on as its stage and hold require, delivering `signal` unless 0.
    pub fn release(&mut self, thread: Pid, signal: i32) {
        let tracee = self.stopped(thread);
        let how = match (&tracee.stage, tracee.hold) {
            (Stage::Running, Hold::Exec) => Resume::Detach,
            (Stage::Running, _) => Resume::Run,
            _ => Resume::ToSyscall,
        };
        self.go_on(thread, how, signal);
    }

    /// Leaves a tracee in its job-control stop.
    pub fn leave_stopped(&mut self, thread: Pid) {
        let tracee = self.stopped(thread);
        let done = matches!((&tracee.stage, tracee.hold), (Stage::Running, Hold::Exec));
        self.go_on(
            thread,
            if done { Resume::Detach } else { Resume::Listen },
            0,
        );
    }

    fn go_on(&mut self, thread: Pid, how: Resume, signal: i32) {
        let tracee = self.stopped(thread);
        if matches!(how, Resume::Detach) {
            self.forget(thread);
        } else if tracee.applied.options() != tracee.hold.options() {
            tracee.applied = tracee.hold;
            let _ = ptrace::setoptions(thread, tracee.hold.options());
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
