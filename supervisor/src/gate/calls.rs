//! Calls that are answered as they are made: a `kill`, an inner execgate's request, and whatever
//! a filter hands to the tracer.

use nix::errno::Errno;
use nix::unistd::Pid;

use super::filter::{self, Routed};
use super::{Gate, as_owner, inject};
use crate::referee::{Referee, Ruling};
use crate::sys::seccomp::Answer;
use crate::sys::{Syscall, arch, ptrace};

impl Gate {
    /// The ptrace back end's counterpart of a notification.
    pub(super) fn on_traced_call(&mut self, pid: Pid, referee: &mut Referee) {
        let Ok(Some(call)) = ptrace::position(pid).map(|at| at.entering) else {
            return;
        };
        let answer = match filter::classify(&call) {
            Routed::Execve | Routed::Execveat => {
                self.tracees.begin_exec(pid, pid, call);
                Some(Answer::Proceed)
            }
            Routed::Request => Some(self.answer_request(pid, &call, referee)),
            Routed::Kill => self.answer_kill(pid, &call, referee),
            // The program's own filter asked for a tracer, and without us there would be none.
            Routed::Other => Some(Answer::Fail(Errno::ENOSYS)),
        };
        if answer.is_some_and(|answer| set_result(pid, answer)) {
            self.tracees.release(pid, 0);
        }
    }

    /// How a ruling ends a call that has loaded nothing. None leaves the caller waiting.
    pub(super) fn answer_for(&self, thread: Pid, ruling: Ruling, refused: Errno) -> Option<Answer> {
        match ruling {
            Ruling::Allow { .. } | Ruling::Redirect(_) => Some(Answer::Proceed),
            Ruling::Refuse(line) => {
                as_owner(self.reach.stranger(thread), || inject::tell(thread, &line));
                Some(Answer::Fail(refused))
            }
            Ruling::Halt => None,
        }
    }

    pub(super) fn answer_kill(
        &self,
        thread: Pid,
        call: &Syscall,
        referee: &mut Referee,
    ) -> Option<Answer> {
        let owner = self.reach.stranger(thread);
        let ruling = referee.rule_on_signal(thread, owner, call.int(0), call.int(1));
        self.answer_for(thread, ruling, Errno::EPERM)
    }

    pub(super) fn answer_request(
        &mut self,
        thread: Pid,
        call: &Syscall,
        referee: &mut Referee,
    ) -> Answer {
        let answer = referee.serve_request(thread, self.reach.stranger(thread), call);
        if referee.traces_signals_of(thread) {
            self.tracees.follow(thread);
        }
        answer
    }
}

/// Gives a stopped tracee's call its answer. Returns whether the tracee may go on.
pub(super) fn set_result(pid: Pid, answer: Answer) -> bool {
    match answer {
        Answer::Proceed => true,
        Answer::Return(value) => arch::set_result(pid, value).is_ok(),
        Answer::Fail(errno) => arch::set_result(pid, -i64::from(errno as i32)).is_ok(),
    }
}
