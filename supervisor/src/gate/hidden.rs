//! A process that was loaded from a file which its user may not read cannot be inspected either.
//! Its first system call is replaced by one that makes it dumpable, and it is judged there.

use std::mem;

use nix::unistd::Pid;

use super::Gate;
use super::tracees::Stage;
use crate::referee::Referee;
use crate::sys::{arch, ptrace};

impl Gate {
    pub(super) fn on_syscall_stop(&mut self, pid: Pid, referee: &mut Referee) {
        let tracee = self.tracees.stopped(pid);
        match mem::replace(&mut tracee.stage, Stage::Running) {
            Stage::Hidden { stack } => {
                let call = ptrace::position(pid).ok().and_then(|at| at.entering);
                let reveal = [libc::PR_SET_DUMPABLE.unsigned_abs().into(), 1];
                tracee.stage = match call.map(|call| call.audit_arch == arch::AUDIT_ARCH_NATIVE) {
                    None => Stage::Hidden { stack },
                    Some(true) => match arch::Interposed::begin(pid, libc::SYS_prctl, reveal) {
                        Ok(own_call) => Stage::Revealing {
                            stack,
                            own_call: own_call.into(),
                        },
                        Err(_) => return self.on_loaded(pid, stack, false, referee),
                    },
                    Some(false) => return self.on_loaded(pid, stack, false, referee),
                };
                self.tracees.release(pid, 0);
            }
            Stage::Revealing { stack, own_call } => {
                let _ = own_call.end(pid);
                self.on_loaded(pid, stack, false, referee);
            }
            other => {
                tracee.stage = other;
                self.on_return(pid, 0, referee);
            }
        }
    }
}
