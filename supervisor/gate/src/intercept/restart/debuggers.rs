//! Lets go of a thread when a debugger in the tree wants it, since a thread can have only one tracer.

use nix::unistd::Pid;

use crate::intercept::tracees::Tracees;
use crate::proc::process;
use crate::sys::seccomp::CallResult;
use crate::sys::{ERESTARTNOINTR, Syscall, ptrace};

/// The answer to a `ptrace` call that starts tracing. None means that the target has yet to stop, so
/// the call has to be tried again.
pub fn make_way_for_tracer(
    tracees: &mut Tracees,
    caller: Pid,
    call: &Syscall,
) -> Option<CallResult> {
    if call.args[0] == u64::from(libc::PTRACE_TRACEME) {
        // We can detach only at a stop. To reach one, the caller leaves the call and makes it again.
        let is_ours = tracees.attachment(caller).is_some() && tracees.let_go(caller);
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
    let pending = targets.filter(|&target| target != caller && tracees.let_go(target));
    (pending.count() == 0).then_some(CallResult::Proceed)
}
