//! Reads the signal handlers that the tree sets.
//!
//! A filter cannot look into memory, so `rt_sigaction` is routed even where it only restores the
//! default. Shells do that in each fork. These are three in four of a build's routed calls.

use nix::unistd::Pid;

use crate::proc::memory;
use crate::proc::privileges::{Privileges, with_file_ids};
use crate::sys::Syscall;

/// Whether the handler that this `rt_sigaction` sets could fail a call with EINTR. If the handler
/// cannot be read, it is taken to.
pub fn can_interrupt(privileges: Privileges, thread: Pid, call: &Syscall) -> bool {
    let (mut action, size) = ([0; 16], call.pointer_size());
    // Opening `/proc/PID/mem` would take five times as long.
    let mut read = || memory::read(thread, call.args[1], &mut action[..2 * size]).is_ok();
    // A process's ids are costly to find out, and few have other ids than ours.
    let is_read = read() || with_file_ids(privileges.foreign_ids(thread), read);
    let [handler, flags] = [0, size].map(|at| memory::word(&action[at..at + size]));
    !is_read || handler > libc::SIG_IGN as u64 && flags & libc::SA_RESTART as u64 == 0
}
