//! Finishes a write or a read that an ignored signal has cut short.
//!
//! Bare, such a signal never wakes a process. Traced, a write that waits for a pipe, socket or
//! terminal returns with what it has done so far, and a program that does not loop loses the rest.
//! `transfers.rs` knows the calls that this can happen to.

use nix::unistd::Pid;

use super::Restarted;
use super::transfers::rest;
use crate::intercept::tracees::{Attachment, Tracee, TraceeState};
use crate::proc::status::StatusLines;
use crate::sys::trace::Harmless;
use crate::sys::{arch, ptrace};

const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
/// A write raises these itself when it cannot go on, so repeating it would only raise them again.
const RAISED_BY_WRITING: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// A call that the tracee is making again for us, one buffer at a time.
#[derive(Clone, Copy)]
pub struct UnfinishedTransfer {
    returned: arch::Returned,
    done: u64,
    /// The length of the buffer that is being moved.
    asked: u64,
}

fn is_ignored(pid: Pid, signal: i32) -> bool {
    StatusLines::of(pid).is_some_and(|status| {
        status.ignores(signal) || IGNORED_BY_DEFAULT.contains(&signal) && !status.handles(signal)
    })
}

/// For a stop that has come before the call could be repeated: puts the tracee back where it was.
pub fn abandon(tracee: &mut Tracee, pid: Pid) {
    if let TraceeState::Restarting(Restarted::Transfer(transfer)) = &tracee.state {
        transfer
            .returned
            .end(pid, transfer.done)
            .or_log("ending a transfer");
        tracee.state = TraceeState::Running;
    }
}

/// At the stop for `signal`. If that has cut a transfer short, has the tracee move the rest.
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

impl UnfinishedTransfer {
    /// On the way out of the repeated call, adds up what was moved and starts on the next buffer.
    pub fn on_syscall_stop(self, tracee: &mut Tracee, pid: Pid) {
        if !ptrace::position(pid).is_ok_and(|at| at.entering.is_none()) {
            return;
        }
        let moved = arch::result(pid).map_or(0, |result| u64::try_from(result).unwrap_or(0));
        let done = self.done + moved;
        self.returned.end(pid, done).or_log("ending a transfer");
        // If a signal has cut the call short again, that signal's stop comes next and deals with it.
        tracee.state = match moved == self.asked {
            true => go_on(pid, self.returned, done),
            false => TraceeState::Running,
        };
    }
}

fn go_on(pid: Pid, returned: arch::Returned, done: u64) -> TraceeState {
    if let Some(next) = rest(pid, &returned.call(), done)
        && returned.call_again(pid, next.number, next.args).is_ok()
    {
        let transfer = UnfinishedTransfer {
            returned,
            done,
            asked: next.length,
        };
        return TraceeState::Restarting(Restarted::Transfer(transfer.into()));
    }
    TraceeState::Running
}
