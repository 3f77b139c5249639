//! Which system calls reach the supervisor, and which of them a given one is.
//!
//! `build.rs` has the rules, and writes [`program`] and [`numbers`].

use execgate_policy::WatchedSignals;

use crate::outer;
use crate::sys::Syscall;
use crate::sys::arch::{self, Convention};

include!(concat!(env!("OUT_DIR"), "/filter.rs"));

/// What a filter is for.
pub enum Purpose {
    Notify(Routes),
    Ptrace(WatchedSignals),
    /// A subtree whose policy watches more signals than the outer filter routes.
    TracedSignals(WatchedSignals),
}

/// The calls other than exec that must reach the supervisor.
#[derive(Clone, Copy)]
pub struct Routes {
    pub signals: WatchedSignals,
    /// Becoming non-dumpable, after which a supervisor without `CAP_SYS_PTRACE` cannot attach.
    pub dumpable: bool,
    /// Changing user or group, which has the same effect.
    pub ids: bool,
}

/// The numbers of system calls in one calling convention.
pub struct Numbers {
    pub execve: i32,
    pub execveat: i32,
    pub kill: i32,
    pub write: i32,
    pub exit_group: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Routed {
    Execve,
    Execveat,
    /// A request from an execgate inside this one.
    Request,
    Kill,
    /// Whatever else the filter routes puts the caller out of the supervisor's reach.
    Other,
}

pub fn classify(call: &Syscall) -> Routed {
    let numbers = numbers(arch::convention(call.audit_arch, call.number));
    let is_marked = call.int(0) == outer::MARKER && call.args[1] == 0;
    match call.number {
        number if number == numbers.execve => Routed::Execve,
        number if number == numbers.execveat && is_marked => Routed::Request,
        number if number == numbers.execveat => Routed::Execveat,
        number if number == numbers.kill => Routed::Kill,
        _ => Routed::Other,
    }
}
