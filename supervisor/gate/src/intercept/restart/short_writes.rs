//! Finishes a write that an ignored signal has cut short.
//!
//! Bare, such a signal never wakes a process. Traced, a write that waits for a pipe, socket or
//! terminal returns with what it has done so far, and a program that does not loop loses the rest.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

use super::Restarted;
use crate::intercept::tracees::{Attachment, Tracee, TraceeState};
use crate::proc::{memory, process};
use crate::sys::trace::Harmless;
use crate::sys::{Syscall, arch, ptrace};

const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
/// A write raises these itself when it cannot go on, so repeating it would only raise them again.
const RAISED_BY_WRITING: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
const MAX_VECTORS: u64 = 1024;

/// A call that the tracee is making again for us, one buffer at a time.
#[derive(Clone, Copy)]
pub struct UnfinishedWrite {
    returned: arch::Returned,
    done: u64,
    /// The length of the buffer that is being written.
    asked: u64,
}

/// The next call that `call` needs, once `done` of its bytes are written: its number, address and length.
fn rest(pid: Pid, call: &Syscall, mut done: u64) -> Option<(libc::c_long, u64, u64)> {
    let [_, address, count, ..] = call.args;
    match call.number.into() {
        number @ (libc::SYS_write | libc::SYS_sendto) => {
            (done < count).then(|| (number, address + done, count - done))
        }
        libc::SYS_writev => {
            let mut vectors = vec![0; usize::try_from(count.min(MAX_VECTORS) * 16).ok()?];
            File::open(process::file(pid, "mem"))
                .ok()?
                .read_exact_at(&mut vectors, address)
                .ok()?;
            vectors.chunks(16).find_map(|vector| {
                let (start, length) = (memory::word(&vector[..8]), memory::word(&vector[8..]));
                let left = (done < length)
                    .then(|| (libc::SYS_write, start.wrapping_add(done), length - done));
                done = done.saturating_sub(length);
                left
            })
        }
        _ => None,
    }
}

fn is_ignored(pid: Pid, signal: i32) -> bool {
    let has = |set: u64| (1..=64).contains(&signal) && set >> (signal - 1) & 1 == 1;
    process::status(pid).is_some_and(|status| {
        has(status.sigign) || IGNORED_BY_DEFAULT.contains(&signal) && !has(status.sigcgt)
    })
}

/// For a stop that has come before the write could be repeated: puts the tracee back where it was.
pub fn abandon(tracee: &mut Tracee, pid: Pid) {
    if let TraceeState::Restarting(Restarted::Write(write)) = &tracee.state {
        write.returned.end(pid, write.done).or_log("ending a write");
        tracee.state = TraceeState::Running;
    }
}

/// At the stop for `signal`. If that has cut a write short, has the tracee write the rest.
pub fn finish(tracee: &mut Tracee, pid: Pid, signal: i32) {
    if !RAISED_BY_WRITING.contains(&signal)
        && tracee.attachment != Attachment::Passing
        && let Some((returned, done)) = arch::Returned::with_count(pid)
        && rest(pid, &returned.call(), done).is_some()
        && is_ignored(pid, signal)
    {
        tracee.state = go_on(pid, returned, done);
    }
}

impl UnfinishedWrite {
    /// On the way out of the repeated write, adds up what was written and starts on the next buffer.
    pub fn on_syscall_stop(self, tracee: &mut Tracee, pid: Pid) {
        if !ptrace::position(pid).is_ok_and(|at| at.entering.is_none()) {
            return;
        }
        let written = arch::result(pid).map_or(0, |result| u64::try_from(result).unwrap_or(0));
        let done = self.done + written;
        self.returned.end(pid, done).or_log("ending a write");
        // If a signal has cut the write short again, that signal's stop comes next and deals with it.
        tracee.state = match written == self.asked {
            true => go_on(pid, self.returned, done),
            false => TraceeState::Running,
        };
    }
}

fn go_on(pid: Pid, returned: arch::Returned, done: u64) -> TraceeState {
    if let Some((number, address, asked)) = rest(pid, &returned.call(), done)
        && returned.call_again(pid, number, [address, asked]).is_ok()
    {
        let write = UnfinishedWrite {
            returned,
            done,
            asked,
        };
        return TraceeState::Restarting(Restarted::Write(write.into()));
    }
    TraceeState::Running
}
