//! Starts a wait again that an ignored signal has cut short, such as an `epoll_wait`.

use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::Restarted;
use crate::intercept::tracees::{Attachment, Tracee, TraceeState};
use crate::proc::status::StatusLines;
use crate::sys::trace::Harmless;
use crate::sys::{Interruption, Syscall, arch, ptrace};

/// A wait with a time-out that has been started again. Signals that keep coming must not keep it
/// from ever running out.
#[derive(Clone, Copy)]
pub struct TimedWait {
    call: Syscall,
    deadline: Instant,
}

/// Has a call that has failed with EINTR start again, unless a handler runs first. `signal` is the one
/// that the tracee has stopped for.
pub fn restart(tracee: &mut Tracee, pid: Pid, call: Syscall, signal: Option<i32>) {
    // `close` has done its work even when it fails.
    if call.audit_arch != arch::AUDIT_ARCH_NATIVE
        || libc::c_long::from(call.number) == libc::SYS_close
    {
        return;
    }
    arch::restart(pid, false).or_log("restarting a wait");
    if tracee.attachment == Attachment::Passing {
        // The tracee is about to be detached, so its time-out cannot be watched.
        if matches!(tracee.state, TraceeState::Restarting(Restarted::Wait(_))) {
            tracee.state = TraceeState::Running;
        }
    } else if let Ok(millis @ 1..) = u64::try_from(call.int(3))
        && arch::TIMED_WAITS.contains(&call.number.into())
        && matches!(tracee.state, TraceeState::Running)
        // A handler ends the wait, so following it would only cost another stop.
        && !signal.is_some_and(|signal| StatusLines::of(pid).is_some_and(|it| it.handles(signal)))
    {
        let deadline = Instant::now() + Duration::from_millis(millis);
        tracee.state = TraceeState::Restarting(Restarted::Wait(TimedWait { call, deadline }));
    }
}

impl TimedWait {
    /// On the way into the wait, sets its time-out to the time that is left. On the way out, puts the
    /// program's own value back.
    pub fn on_syscall_stop(self, tracee: &mut Tracee, pid: Pid) {
        let goes_on = match ptrace::position(pid).ok().and_then(|at| at.entering) {
            Some(call) if (call.number, call.args) == (self.call.number, self.call.args) => {
                let left = self.deadline.saturating_duration_since(Instant::now());
                let millis = u64::try_from(left.as_micros().div_ceil(1000)).unwrap_or(0);
                arch::set_fourth_argument(pid, millis).is_ok()
            }
            // This is another call, so a handler has run and the wait has failed as it would bare.
            Some(_) => false,
            None => {
                arch::set_fourth_argument(pid, self.call.args[3]).or_log("restoring a time-out");
                // If the wait was cut short again, this may be the only stop that we get for it.
                match arch::interrupted(pid) {
                    Some((call, Interruption::Always)) => {
                        restart(tracee, pid, call, None);
                        true
                    }
                    Some((_, Interruption::IfHandlerAsks)) | None => false,
                }
            }
        };
        if !goes_on {
            tracee.state = TraceeState::Running;
        }
    }
}
