//! Which system calls reach the supervisor, and what each of them is.
//!
//! `table.rs` names the calls. During the build, `build.rs` has libseccomp look up their numbers and
//! compile the filters. The kernel runs a filter on each call of the tree, and [`classify`] finds
//! the row of a call that the filter has sent here.
//!
//! For example, the row for `openat` tests its flags. An open for writing is sent here, and is
//! classified as a [`FileSyscall::Open`]. One for reading stays in the kernel, unless files are hidden.

mod table;

use libc::sock_filter;

use crate::sys::{Convention, Syscall};
use table::{ArgumentTest, ROUTES, Route};
pub use table::{
    CHANGING_FLAGS, FileSyscall, LastLink, PathOperand, Routed, SignalSyscall, WRITING_FLAGS,
    subvolume,
};

// This defines `notify_filter`, `ptrace_filter`, `TRACED_KILLS` and `TRACED_READS`, `row_of` for finding
// a call in the table, and the numbers of the calls that the gate has a tracee make.
include!(concat!(env!("OUT_DIR"), "/routes.rs"));

/// The calls that are too frequent to route for a tree that does not need them.
#[derive(Clone, Copy, Debug)]
pub struct Extras {
    /// Without this, a `kill` is routed only if it is for all processes, or can end or stop one.
    pub every_kill: bool,
    /// `setuid` and its kin, which `make` calls for each program that it starts.
    pub id_changes: bool,
    /// Opening a file for reading.
    pub reads: bool,
}

/// One system call's number in each convention of this machine.
#[derive(Clone, Copy)]
pub struct Numbers(&'static [(Convention, i32)]);

impl Numbers {
    pub fn of(self, convention: Convention) -> Option<i32> {
        Some(self.0.iter().find(|(its, _)| *its == convention)?.1)
    }
}

const fn instruction(code: u16, jt: u8, jf: u8, k: u32) -> sock_filter {
    sock_filter { code, jt, jf, k }
}

fn route(call: &Syscall) -> Option<&'static Route> {
    let convention = Convention::of(call.audit_arch, call.number)?;
    Some(&ROUTES[row_of(convention, call.number)?])
}

/// The name of a call that is in the table.
pub fn name(call: &Syscall) -> Option<&'static str> {
    Some(route(call)?.name)
}

/// None for a call that no filter of ours routes.
pub fn classify(call: &Syscall) -> Option<Routed> {
    let route = route(call)?;
    let is_routed = route.tests.iter().all(|&test| holds(test, call))
        || route.reading.is_some_and(|test| holds(test, call));
    is_routed.then_some(route.routed)
}

pub fn can_end_or_stop(signal: i32) -> bool {
    table::is_in_set(signal, table::HARMFUL_SIGNALS)
}

fn holds(test: ArgumentTest, call: &Syscall) -> bool {
    match test {
        ArgumentTest::OneOf(at, mask, values) => {
            values.contains(&(call.int(at.into()) & mask.cast_signed()))
        }
        ArgumentTest::AnyBit(at, bits) => call.int(at.into()) & bits != 0,
        ArgumentTest::SignalIn(at, set) => table::is_in_set(call.int(at.into()), set),
        ArgumentTest::OpensContent(at) => {
            call.int(at.into()) & (libc::O_PATH | libc::O_DIRECTORY) == 0
        }
        ArgumentTest::NotNull(at) if call.pointer_size() == 4 => call.int(at.into()) != 0,
        ArgumentTest::NotNull(at) => call.args[usize::from(at)] != 0,
    }
}

#[cfg(test)]
mod tests;
