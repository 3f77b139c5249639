//! Makes a process readable that the kernel hides from us.
//!
//! When a user runs a file that they may not read, such as one with mode 0111, the kernel makes the
//! process non-dumpable, and we cannot read its arguments. So we let it run up to its first system
//! call, put `prctl(PR_SET_DUMPABLE, 1)` in that call's place, and judge the process there.

use std::mem;

use nix::unistd::Pid;

use super::tracees::{Tracee, TraceeState};
use crate::sys::trace::Harmless;
use crate::sys::{arch, ptrace};

/// Takes such a process one step further, at a stop before or after a system call. Once it is time
/// to judge the process, returns the stack pointer that it was loaded with.
pub fn reveal(tracee: &mut Tracee, pid: Pid) -> Option<u64> {
    tracee.state = match mem::replace(&mut tracee.state, TraceeState::Running) {
        TraceeState::Unreadable { stack } => {
            match ptrace::position(pid).ok().and_then(|at| at.entering) {
                None => TraceeState::Unreadable { stack },
                Some(call) if call.audit_arch != arch::AUDIT_ARCH_NATIVE => return Some(stack),
                Some(_) => {
                    let reveal = [libc::PR_SET_DUMPABLE.unsigned_abs().into(), 1, 0, 0, 0, 0];
                    let Ok(own_call) = arch::Interposed::begin(pid, libc::SYS_prctl, reveal) else {
                        return Some(stack);
                    };
                    TraceeState::Revealing {
                        stack,
                        own_call: own_call.into(),
                    }
                }
            }
        }
        TraceeState::Revealing { stack, own_call } => {
            own_call
                .end(pid)
                .or_log("giving a process its own call back");
            return Some(stack);
        }
        state @ (TraceeState::Running
        | TraceeState::Execing(_)
        | TraceeState::Restarting(_)
        | TraceeState::Telling(_)) => state,
    };
    None
}
