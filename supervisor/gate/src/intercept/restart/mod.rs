//! Keeps the gate from causing EINTR.
//!
//! Say that dash calls `unlink`, and a child exits before the supervisor has received the call.
//! dash's SIGCHLD handler lacks `SA_RESTART`, so the kernel fails the call with EINTR. Bare, that is
//! without execgate, `unlink` never fails that way. So the gate stays attached to a process that sets
//! such a handler, and starts the call again when the signal is delivered. On aarch64 a tracer cannot ask
//! for that, but a call starts again if no handler runs. So there the signal is kept back until the
//! call has returned.
//!
//! Being traced has side effects of its own, and each has a file here that takes it back:
//!
//! - `waits.rs`: an ignored signal wakes a traced process, and fails its `epoll_wait`.
//! - `short_transfers.rs`: the same signal ends a blocked `write` or `recv` early.
//! - `debuggers.rs`: no debugger can attach to a traced process.

mod debuggers;
mod handlers;
mod short_transfers;
mod transfers;
mod waits;

use nix::unistd::Pid;

use super::callers::{CallStop, Callers};
use super::tracees::{Tracee, TraceeState};
use crate::proc::privileges::{Privileges, with_file_ids};
use crate::proc::status::StatusLines;
use crate::routes::{self, Routed};
use crate::sys::trace::Harmless;
use crate::sys::{Interruption, Syscall, arch};
pub use debuggers::{Debuggers, LET_GO};
pub use handlers::can_interrupt;

/// A call that a tracee is repeating for us, and that has to be followed to its end.
pub enum Restarted {
    Wait(waits::TimedWait),
    Transfer(Box<short_transfers::UnfinishedTransfer>),
}

/// At a stop on the way back from a call, takes back an interruption that the gate has caused.
pub fn on_return(callers: &mut Callers, pid: Pid, stop: CallStop) {
    let (is_notified, privileges) = (callers.listener().is_some(), callers.privileges);
    let tracee = callers.tracees.stopped(pid);
    if let TraceeState::Telling(_) = tracee.state {
        return tracee.block_signals(pid, u64::MAX);
    }
    if let Some(signal) = stop.signal()
        && is_notified
        && arch::wound_back(pid).is_some_and(|call| never_waits(privileges, pid, &call))
        && StatusLines::of(pid).is_some_and(|status| status.handles(signal))
    {
        return tracee.block_signals(pid, 1 << (signal - 1));
    }
    tracee.unblock_signals(pid);
    short_transfers::abandon(tracee, pid);
    if let Some(signal) = stop.signal() {
        short_transfers::finish(tracee, pid, signal);
    }
    match arch::interrupted(pid) {
        Some((call, Interruption::IfHandlerAsks))
            if is_notified && never_waits(privileges, pid, &call) =>
        {
            arch::restart(pid, true).or_log("restarting a routed call");
        }
        Some((call, Interruption::Always)) => waits::restart(tracee, pid, call, stop.signal()),
        Some((_, Interruption::IfHandlerAsks)) | None => {}
    }
}

/// At the stops before and after a [`Restarted`] call.
pub fn on_syscall_stop(tracee: &mut Tracee, pid: Pid) {
    if let TraceeState::Restarting(restarted) = &tracee.state {
        match restarted {
            Restarted::Wait(wait) => wait.on_syscall_stop(tracee, pid),
            Restarted::Transfer(transfer) => transfer.on_syscall_stop(tracee, pid),
        }
    }
}

/// Whether `call` is a routed one that could not have been interrupted bare.
fn never_waits(privileges: Privileges, pid: Pid, call: &Syscall) -> bool {
    routes::classify(call).is_some_and(|routed| match routed {
        Routed::File(change) => !with_file_ids(privileges.foreign_ids(pid), || {
            change.may_open_fifo(call, pid)
        }),
        Routed::Exec { .. }
        | Routed::Signal(_)
        | Routed::ChangeRoot
        | Routed::Unmount
        | Routed::Undumpable
        | Routed::ChangeIds
        | Routed::SetHandler
        | Routed::Trace => true,
    })
}
