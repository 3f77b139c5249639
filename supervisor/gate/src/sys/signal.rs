//! Signals by number: the real-time ones have no name in `nix`.

use std::io;
use std::mem::MaybeUninit;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::check;
use super::trace::Harmless;

/// Blocks every signal and returns a descriptor that delivers them instead.
pub fn capture_all() -> io::Result<SignalFd> {
    // An inherited SIG_IGN would make the kernel discard exit statuses.
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    SigSet::all().thread_block()?;
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    Ok(SignalFd::with_flags(&SigSet::all(), flags)?)
}

/// Sends `signal` to a process, or to a group when `target` is negative.
pub fn send(target: Pid, signal: i32) -> io::Result<()> {
    // SAFETY: `kill` takes no pointer.
    check(unsafe { libc::kill(target.as_raw(), signal) }).map(drop)
}

/// Sends `signal` to a process, with a number for it to read.
pub fn send_with_value(target: Pid, signal: i32, value: u32) -> io::Result<()> {
    let sival_ptr = std::ptr::without_provenance_mut(value as usize);
    // SAFETY: the value is passed on as it is, and is never used as a pointer.
    check(unsafe { libc::sigqueue(target.as_raw(), signal, libc::sigval { sival_ptr }) }).map(drop)
}

/// Lets `signal` do to this process what it does by default: end it, or stop it until it is
/// continued.
pub fn take_default_action(signal: i32) {
    let mut only = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        libc::sigemptyset(only.as_mut_ptr());
        libc::sigaddset(only.as_mut_ptr(), signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, only.as_ptr(), std::ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, only.as_ptr(), std::ptr::null_mut());
    }
}

/// Lets the signals that ask a program to end act again, so that printing can be interrupted.
pub fn restore_interrupts() {
    let interrupts = [
        Signal::SIGINT,
        Signal::SIGTERM,
        Signal::SIGHUP,
        Signal::SIGQUIT,
    ];
    let pending = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK);
    // Signals that came while the command was ending were meant for it, so they are discarded.
    pending.into_iter().flatten().for_each(drop);
    SigSet::from_iter(interrupts)
        .thread_unblock()
        .or_log("unblocking interrupts");
}
