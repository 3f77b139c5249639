//! Reads the signal handlers that the tree sets.
//!
//! A filter cannot look into memory, so `rt_sigaction` is routed even where it only restores the
//! default. Shells do that in each fork. These are three in four of a build's routed calls.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

use crate::proc::privileges::{Privileges, with_file_ids};
use crate::proc::{memory, process};
use crate::sys::Syscall;

/// A thread that sets handlers, with its memory. It usually sets several in a row.
pub struct HandlerSetter {
    pub thread: Pid,
    memory: Option<File>,
}

impl HandlerSetter {
    pub fn open(privileges: Privileges, thread: Pid) -> Self {
        let open = || File::open(process::file(thread, "mem")).ok();
        // A process's ids are costly to find out, and few have other ids than ours.
        let memory = open().or_else(|| with_file_ids(privileges.foreign_ids(thread), open));
        Self { thread, memory }
    }

    /// Whether the handler that this `rt_sigaction` sets could fail a call with EINTR. If the
    /// handler cannot be read, it is taken to.
    pub fn can_interrupt(&self, call: &Syscall) -> bool {
        let (mut action, size) = ([0; 16], call.pointer_size());
        let read = |memory: &File| memory.read_exact_at(&mut action[..2 * size], call.args[1]);
        let is_read = matches!(self.memory.as_ref().map(read), Some(Ok(())));
        let [handler, flags] = [0, size].map(|at| memory::word(&action[at..at + size]));
        !is_read || handler > libc::SIG_IGN as u64 && flags & libc::SA_RESTART as u64 == 0
    }
}
