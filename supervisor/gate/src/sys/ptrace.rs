//! The ptrace requests that `nix` lacks, or limits to named signals.

use std::io;
use std::mem::MaybeUninit;

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use super::trace::Harmless;
use super::{Syscall, check};

/// How a stopped tracee goes on.
#[derive(Clone, Copy, Debug)]
pub enum Resume {
    Run,
    /// Run until the next entry to or exit from a system call.
    ToSyscall,
    /// Stay in the job-control stop until SIGCONT.
    Listen,
    Detach,
}

/// Restarts a stopped tracee, delivering `signal` unless it is 0. One that died needs nothing.
pub fn resume(pid: Pid, how: Resume, signal: i32) {
    let request = match how {
        Resume::Run => libc::PTRACE_CONT,
        Resume::ToSyscall => libc::PTRACE_SYSCALL,
        Resume::Listen => libc::PTRACE_LISTEN,
        Resume::Detach => libc::PTRACE_DETACH,
    };
    // SAFETY: these requests take no pointer.
    let resumed =
        unsafe { libc::ptrace(request, pid.as_raw(), 0usize, libc::c_long::from(signal)) };
    check(resumed).or_log("resuming a tracee");
}

/// Whether this process traces `thread`, stopped or not. Unlike `/proc`, this needs no descriptor.
pub fn is_attached(thread: Pid) -> bool {
    // `__WCLONE` leaves out our ordinary children, and a tracee can be waited for in spite of it.
    let only_look = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(thread), only_look | WaitPidFlag::__WCLONE) != Err(Errno::ECHILD)
}

/// Where a tracee has stopped.
#[derive(Clone, Copy, Debug)]
pub struct CodePosition {
    pub audit_arch: u32,
    pub instruction: u64,
    pub stack: u64,
    /// The system call that it is about to make, at a seccomp or entry stop.
    pub entering: Option<Syscall>,
}

pub fn position(pid: Pid) -> io::Result<CodePosition> {
    let mut info = MaybeUninit::<libc::ptrace_syscall_info>::zeroed();
    let (request, size) = (libc::PTRACE_GET_SYSCALL_INFO, size_of_val(&info));
    // SAFETY: the kernel writes at most `size` bytes, and every bit pattern is valid. The `entry`
    // and `seccomp` members of the union begin with the same two fields.
    let (info, call) = unsafe {
        check(libc::ptrace(request, pid.as_raw(), size, info.as_mut_ptr()))?;
        let info = info.assume_init();
        (info, info.u.entry)
    };
    let entering = [
        libc::PTRACE_SYSCALL_INFO_ENTRY,
        libc::PTRACE_SYSCALL_INFO_SECCOMP,
    ];
    Ok(CodePosition {
        audit_arch: info.arch,
        instruction: info.instruction_pointer,
        stack: info.stack_pointer,
        entering: entering.contains(&info.op).then(|| Syscall {
            audit_arch: info.arch,
            number: i32::try_from(call.nr).unwrap_or(-1),
            args: call.args,
        }),
    })
}

/// Stops a running tracee for a moment, to see that [`position`] works. It does not under gVisor.
pub fn try_position(pid: Pid) -> io::Result<()> {
    nix::sys::ptrace::interrupt(pid)?;
    // The stop is left for the supervisor's loop, which lets the tracee go on.
    let stop = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(pid), stop).or_log("waiting for a tracee to stop");
    match position(pid) {
        Err(error) if error.raw_os_error() == Some(libc::EIO) => Err(io::Error::other(
            "this kernel lacks PTRACE_GET_SYSCALL_INFO, as gVisor does",
        )),
        Ok(_) | Err(_) => Ok(()),
    }
}

/// Writes into a stopped tracee, read-only code included, padding to a whole word.
pub fn poke(pid: Pid, address: u64, bytes: &[u8]) -> io::Result<()> {
    for (at, chunk) in (address..).step_by(8).zip(bytes.chunks(8)) {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        let word = u64::from_ne_bytes(word);
        // SAFETY: the address is in the tracee, and the word is passed by value.
        check(unsafe { libc::ptrace(libc::PTRACE_POKETEXT, pid.as_raw(), at, word) })?;
    }
    Ok(())
}

/// The signals that a stopped tracee blocks, with signal 1 in the lowest bit.
pub fn signal_mask(pid: Pid) -> io::Result<u64> {
    let (request, mut mask) = (libc::PTRACE_GETSIGMASK, 0u64);
    // SAFETY: the kernel writes the given number of bytes to `mask`.
    check(unsafe { libc::ptrace(request, pid.as_raw(), size_of::<u64>(), &raw mut mask) })?;
    Ok(mask)
}

pub fn set_signal_mask(pid: Pid, mask: u64) -> io::Result<()> {
    let request = libc::PTRACE_SETSIGMASK;
    // SAFETY: the kernel reads the given number of bytes from `mask`.
    check(unsafe { libc::ptrace(request, pid.as_raw(), size_of::<u64>(), &mask) }).map(drop)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use nix::sys::ptrace::{Options, seize};

    use super::*;

    #[test]
    fn a_child_counts_as_attached_only_while_it_is_traced() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_raw(child.id().cast_signed());
        assert!(!is_attached(pid));
        seize(pid, Options::empty()).unwrap();
        assert!(is_attached(pid));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!is_attached(pid));
    }
}
