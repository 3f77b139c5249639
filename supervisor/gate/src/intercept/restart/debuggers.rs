//! Lets go of a thread when a debugger wants it, since a thread can have only one tracer.
//!
//! The thread can be in another supervisor's tree, as a server is that an earlier `exec` has started.
//! The debugger's supervisor then sends that one a signal, and holds the debugger until the thread is free.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::intercept::tracees::Tracees;
use crate::proc::process;
use crate::proc::usage::ProcessUsage;
use crate::sys::seccomp::CallResult;
use crate::sys::{ERESTARTNOINTR, Syscall, ptrace, signal};

/// Asks a supervisor to let go of the thread whose id comes with it. Other programs ignore it.
pub const LET_GO: i32 = libc::SIGURG;
/// Another supervisor may have to keep the thread. After this long, the debugger's call fails.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Debuggers {
    /// When each debugger's wait for another supervisor ends.
    waiting: HashMap<Pid, Instant>,
}

impl Debuggers {
    /// The answer to a `ptrace` call that starts tracing. None means that the target has yet to stop,
    /// so the call has to be tried again.
    pub fn make_way(
        &mut self,
        tracees: &mut Tracees,
        caller: Pid,
        call: &Syscall,
    ) -> Option<CallResult> {
        let result = make_way_in_tree(tracees, caller, call)?;
        let target = Pid::from_raw(call.int(1));
        let is_attaching = call.args[0] != u64::from(libc::PTRACE_TRACEME);
        let now = Instant::now();
        if is_attaching
            && *self.waiting.entry(caller).or_insert(now + PATIENCE) > now
            && namespace_depth(caller) == namespace_depth(Pid::this())
            && ask_other_supervisor(target).is_some()
        {
            return None;
        }
        self.waiting.remove(&caller);
        Some(result)
    }

    /// Whether calls are to be tried again soon. Nothing tells us when another supervisor has let go.
    pub fn are_waiting(&mut self) -> bool {
        // A debugger that has been killed meanwhile never comes again.
        self.waiting.retain(|_, until| until.elapsed() < PATIENCE);
        !self.waiting.is_empty()
    }
}

/// None unless another supervisor is attached to `thread`, and has been asked.
fn ask_other_supervisor(thread: Pid) -> Option<()> {
    let tracer = Pid::from_raw(process::status(thread)?.tracerpid);
    ProcessUsage::of(tracer).filter(|other| other.is_supervisor && tracer != Pid::this())?;
    signal::send_with_value(tracer, LET_GO, thread.as_raw().cast_unsigned()).ok()
}

fn namespace_depth(thread: Pid) -> usize {
    let ids = process::status(thread).and_then(|status| status.nspid);
    ids.map_or(1, |ids| ids.len())
}

fn make_way_in_tree(tracees: &mut Tracees, caller: Pid, call: &Syscall) -> Option<CallResult> {
    if call.args[0] == u64::from(libc::PTRACE_TRACEME) {
        // We can detach only at a stop. To reach one, the caller leaves the call and makes it again.
        let is_ours = tracees.attachment(caller).is_some() && tracees.let_go(caller);
        return Some(if is_ours {
            CallResult::Return(-ERESTARTNOINTR)
        } else {
            CallResult::Proceed
        });
    }
    let depth = namespace_depth(caller);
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
