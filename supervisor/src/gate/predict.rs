//! Execs that never reach an exec stop of ours, and so are judged by the arguments of the call.

use nix::errno::Errno;
use nix::unistd::Pid;

use super::calls::set_result;
use super::{Gate, Load, Memory, as_owner};
use crate::referee::{Finding, Referee};
use crate::sys::seccomp::{Answer, Notification};
use crate::sys::{Syscall, arch};

impl Gate {
    /// Shells run a file that the kernel rejects with ENOEXEC as a script, some without another
    /// exec, so such a file is judged here. Returns whether the tracee may go on.
    pub(super) fn check_failed_exec(&mut self, pid: Pid, referee: &mut Referee) -> bool {
        let call = self.tracees.end_exec(pid);
        let call = call.filter(|_| arch::result(pid).is_ok_and(|result| result == -libc::ENOEXEC));
        let Some(Ok(finding)) = call.map(|call| self.predict(pid, &call, referee)) else {
            return true;
        };
        let answer = self.answer_for(pid, referee.rule(pid, finding), Errno::EACCES);
        answer.is_some_and(|answer| set_result(pid, answer))
    }

    /// A caller that has a debugger cannot have a second tracer, so its call is judged as made.
    pub(super) fn judge_unverified(
        &self,
        notification: Notification,
        referee: &mut Referee,
    ) -> Option<Answer> {
        let finding = self.predict(notification.thread, &notification.call, referee);
        if !self.listener()?.is_waiting(notification.id) {
            return None;
        }
        match finding {
            Ok(finding) => {
                let ruling = referee.rule(notification.thread, finding);
                self.answer_for(notification.thread, ruling, Errno::EACCES)
            }
            Err(errno) => Some(Answer::Fail(errno)),
        }
    }

    fn predict(
        &self,
        thread: Pid,
        call: &Syscall,
        referee: &mut Referee,
    ) -> Result<Finding, Errno> {
        let case = referee.case(thread, self.reach.stranger(thread));
        let load = as_owner(case.owner, || match Memory::open(thread) {
            Ok(mut memory) => Load::predicted(thread, &mut memory, call).map(Ok),
            Err(error) => Ok(Err(error)),
        })?;
        Ok(load.map_or_else(
            |error| Finding::unreadable(thread, &error),
            |load| case.examine(&load),
        ))
    }
}
