//! Keeps the gate from causing EINTR.
//!
//! A signal whose handler lacks `SA_RESTART` fails a routed call until the supervisor has received
//! it, although `unlink` or `execve` never fail that way bare. So the gate stays attached to a
//! process that sets such a handler, and restarts the call when the signal is delivered. Being
//! traced has two effects of its own, which are taken back here too: ignored signals wake the
//! process, and no debugger can attach to it. `short_writes.rs` has the rest of the first.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::Gate;
use super::tracees::{Attachment, TraceeState};
use crate::proc::privileges::with_file_ids;
use crate::proc::{memory, process};
use crate::routes::{self, Routed};
use crate::sys::seccomp::CallResult;
use crate::sys::{ERESTARTNOINTR, Interruption, Syscall, arch, ptrace};

/// A wait with a time-out that has been started again. Signals that keep coming must not keep it
/// from ever running out.
#[derive(Clone, Copy)]
pub struct TimedWait {
    call: Syscall,
    deadline: Instant,
}

impl Gate {
    /// Whether the handler that this `rt_sigaction` sets would fail a call. One that cannot be
    /// read might.
    pub(super) fn can_interrupt(&self, thread: Pid, call: &Syscall) -> bool {
        let mut action = [0; 16];
        let size = call.pointer_size();
        let read = || {
            File::open(process::file(thread, "mem"))?
                .read_exact_at(&mut action[..2 * size], call.args[1])
        };
        let is_read = with_file_ids(self.privileges.foreign_ids(thread), read).is_ok();
        let (handler, flags) = (
            memory::word(&action[..size]),
            memory::word(&action[size..2 * size]),
        );
        !is_read || handler > libc::SIG_IGN as u64 && flags & libc::SA_RESTART as u64 == 0
    }

    /// At a stop on the way back from a call, takes back an interruption that is the gate's doing.
    pub(super) fn undo_interruption(&mut self, pid: Pid) {
        let Some((call, how)) = arch::interrupted(pid) else {
            return;
        };
        let is_native = call.audit_arch == arch::AUDIT_ARCH_NATIVE;
        match how {
            Interruption::IfHandlerAsks
                if self.listener().is_some() && self.never_waits(pid, &call) =>
            {
                let _ = arch::restart(pid, true);
            }
            // `close` has done its work even when it fails.
            Interruption::Always
                if is_native && libc::c_long::from(call.number) != libc::SYS_close =>
            {
                let _ = arch::restart(pid, false);
                self.watch_time_out(pid, call);
            }
            Interruption::IfHandlerAsks | Interruption::Always => {}
        }
    }

    /// Whether `call` is a routed one that could not have been interrupted bare.
    fn never_waits(&self, pid: Pid, call: &Syscall) -> bool {
        match routes::classify(call) {
            Some(Routed::File(change)) => !with_file_ids(self.privileges.foreign_ids(pid), || {
                change.may_open_fifo(call, pid)
            }),
            routed => routed.is_some(),
        }
    }

    fn watch_time_out(&mut self, pid: Pid, call: Syscall) {
        let tracee = self.tracees.stopped(pid);
        if tracee.attachment == Attachment::Passing {
            // It is about to be let go.
            if matches!(tracee.state, TraceeState::Rewaiting(_)) {
                tracee.state = TraceeState::Running;
            }
        } else if let Ok(millis @ 1..) = u64::try_from(call.int(3))
            && arch::TIMED_WAITS.contains(&call.number.into())
            && matches!(tracee.state, TraceeState::Running)
        {
            let deadline = Instant::now() + Duration::from_millis(millis);
            tracee.state = TraceeState::Rewaiting(TimedWait { call, deadline });
        }
    }

    /// At the stops around a restarted wait, lends it the time that is left as its time-out.
    pub(super) fn on_rewaiting(&mut self, pid: Pid, wait: TimedWait) {
        let goes_on = match ptrace::position(pid).ok().and_then(|at| at.entering) {
            Some(call) if (call.number, call.args) == (wait.call.number, wait.call.args) => {
                let left = wait.deadline.saturating_duration_since(Instant::now());
                let millis = u64::try_from(left.as_micros().div_ceil(1000)).unwrap_or(0);
                arch::set_fourth_argument(pid, millis).is_ok()
            }
            // A handler ran, so the wait has failed as it would bare.
            Some(_) => false,
            None => {
                let _ = arch::set_fourth_argument(pid, wait.call.args[3]);
                // A stop for the interruption need not follow: this one has stood in for it.
                let is_cut_short = arch::result(pid).is_ok_and(|result| result == -libc::EINTR);
                if is_cut_short {
                    self.undo_interruption(pid);
                }
                is_cut_short
            }
        };
        let tracee = self.tracees.stopped(pid);
        if !goes_on {
            tracee.state = TraceeState::Running;
        }
        self.tracees.release(pid, 0);
    }

    /// Lets go of a thread that the tree is about to trace. None: it has yet to stop for that.
    pub(super) fn make_way_for_tracer(
        &mut self,
        caller: Pid,
        call: &Syscall,
    ) -> Option<CallResult> {
        if call.args[0] == u64::from(libc::PTRACE_TRACEME) {
            // It can only be let go at a stop, which it reaches by leaving the call and making it again.
            let is_ours = self.tracees.attachment(caller).is_some() && self.tracees.let_go(caller);
            return Some(if is_ours {
                CallResult::Return(-ERESTARTNOINTR)
            } else {
                CallResult::Proceed
            });
        }
        let depth = process::status(caller)
            .and_then(|status| status.nspid)
            .map_or(1, |ids| ids.len());
        let is_target = |thread: &Pid| {
            process::status(*thread).is_some_and(|status| {
                let id = status
                    .nspid
                    .map_or(Some(status.pid), |ids| ids.get(depth - 1).copied());
                // A thread that has ended never stops.
                id == Some(call.int(1))
                    && !status.state.starts_with('Z')
                    && ptrace::is_attached(*thread)
            })
        };
        // In another pid namespace, the target goes by another id than ours.
        let candidates: Vec<_> = match depth {
            1 => vec![Pid::from_raw(call.int(1))],
            _ => process::descendants(&[])
                .iter()
                .flat_map(|process| process::threads(process.pid))
                .collect(),
        };
        let targets = candidates.into_iter().filter(is_target);
        let pending = targets.filter(|&target| target != caller && self.tracees.let_go(target));
        (pending.count() == 0).then_some(CallResult::Proceed)
    }
}
