//! The controlling terminal.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::check;

/// Makes `terminal` the controlling terminal of this session leader.
pub fn make_controlling(terminal: impl AsFd) -> io::Result<()> {
    // SAFETY: TIOCSCTTY takes an integer.
    check(unsafe { libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCSCTTY, 0) }).map(drop)
}

/// Gives this leader's session `new` as its terminal, in place of `old`. Signals must be blocked.
pub fn exchange_controlling(old: impl AsFd, new: impl AsFd) -> io::Result<()> {
    // SAFETY: TIOCNOTTY takes no argument.
    check(unsafe { libc::ioctl(old.as_fd().as_raw_fd(), libc::TIOCNOTTY) })?;
    // That has sent us what a hang-up does.
    let sent = SignalFd::with_flags(&(Signal::SIGHUP | Signal::SIGCONT), SfdFlags::SFD_NONBLOCK)?;
    sent.for_each(drop);
    make_controlling(new)
}
