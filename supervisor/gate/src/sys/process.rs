//! Creating, waiting for and holding on to processes.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io, ptr};

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{ForkResult, Pid};
use procfs::FromRead;
use procfs::process::Stat;

use super::{check, exit, new_descriptor};

/// Runs `child` in a new process that exits with its result. `parents_own` is dropped there first,
/// and is returned here. Fails if this process keeps a second thread.
pub fn fork<T>(parents_own: T, child: impl FnOnce() -> u8) -> io::Result<(Pid, T)> {
    // The kernel still lists a thread for a moment after it has been joined.
    const PATIENCE: Duration = Duration::from_secs(5);
    let start = Instant::now();
    // The folder has a link for each thread, and two of its own.
    while fs::metadata("/proc/self/task")?.nlink() != 3 {
        if start.elapsed() > PATIENCE {
            return Err(io::Error::other("cannot fork with several threads"));
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok((child, parents_own)),
        ForkResult::Child => {
            drop(parents_own);
            let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(exit::FAILED);
            std::process::exit(status.into())
        }
    }
}

/// Blanks this process's arguments after the first `kept`, so that `pgrep -f` does not find it by
/// the words of a command that it only carries. Call it before there is a second thread.
pub fn blank_arguments(kept: usize) -> io::Result<()> {
    let text = fs::read("/proc/self/stat")?;
    let stat = Stat::from_read(String::from_utf8_lossy(&text).as_bytes());
    let stat = stat.map_err(io::Error::other)?;
    let address = |field: Option<u64>| usize::try_from(field?).ok().filter(|&at| at != 0);
    let (Some(start), Some(end)) = (address(stat.arg_start), address(stat.arg_end)) else {
        return Err(io::ErrorKind::Unsupported.into());
    };
    let start = ptr::with_exposed_provenance_mut::<u8>(start);
    // SAFETY: the kernel put the arguments in this part of the stack, which stays writable.
    // `env::args` gives copies, so nothing refers to it.
    let block = unsafe { std::slice::from_raw_parts_mut(start, end - start.addr()) };
    let words = block.split_mut(|&byte| byte == 0);
    words.skip(kept).for_each(|word| word.fill(0));
    Ok(())
}

/// Starts `command` in a session of its own with no signal blocked, and returns its pid.
pub fn spawn_apart(command: &mut Command) -> io::Result<u32> {
    let detach = || {
        nix::unistd::setsid()?;
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: both calls are async-signal-safe.
    Ok(unsafe { command.pre_exec(detach) }.spawn()?.id())
}

#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// As a shell would report it.
    pub status: u8,
    pub signal: Option<i32>,
    /// The most that it, or any descendant that was waited for, had in memory.
    pub peak_bytes: u64,
    /// With that of those descendants.
    pub processor_time: Duration,
}

/// What happened to a child or a tracee.
#[derive(Clone, Copy, Debug)]
pub enum ChildChange {
    Ended(Exit),
    /// A job-control stop of an untraced child, with its signal.
    Stopped(i32),
    Continued,
    /// A ptrace stop.
    Trapped {
        event: i32,
        signal: i32,
    },
}

/// What another thread has started is left to that thread.
const OF_THIS_THREAD: i32 = libc::WEXITED | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;

/// Whether [`next_change`] would tell of this process.
pub fn is_awaited(pid: Pid) -> bool {
    let flags = WaitPidFlag::from_bits_retain(OF_THIS_THREAD | libc::WNOWAIT);
    waitid(Id::Pid(pid), flags) != Err(Errno::ECHILD)
}

/// The next change, if one is ready. ECHILD means that this thread has no child or tracee.
pub fn next_change() -> io::Result<Option<(Pid, ChildChange)>> {
    let flags = OF_THIS_THREAD | libc::WSTOPPED | libc::WCONTINUED;
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: both are valid when zeroed, and the call fills in the fields that are read. The C
    // library's `waitid` lacks the last argument.
    let (pid, code, status, usage) = unsafe {
        let (found, used) = (info.as_mut_ptr(), usage.as_mut_ptr());
        check(libc::syscall(
            libc::SYS_waitid,
            libc::P_ALL,
            0,
            found,
            flags,
            used,
        ))?;
        let info = info.assume_init();
        (
            info.si_pid(),
            info.si_code,
            info.si_status(),
            usage.assume_init(),
        )
    };
    let time = |time: libc::timeval| {
        Duration::from_micros((time.tv_sec * 1_000_000 + time.tv_usec).unsigned_abs())
    };
    let ended = |status, signal| {
        ChildChange::Ended(Exit {
            status,
            signal,
            peak_bytes: usage.ru_maxrss.unsigned_abs() << 10,
            processor_time: time(usage.ru_utime) + time(usage.ru_stime),
        })
    };
    let change = match code {
        _ if pid == 0 => return Ok(None),
        libc::CLD_EXITED => ended(status.to_le_bytes()[0], None),
        libc::CLD_STOPPED => ChildChange::Stopped(status),
        libc::CLD_CONTINUED => ChildChange::Continued,
        libc::CLD_TRAPPED => ChildChange::Trapped {
            event: status >> 8,
            signal: status & 0xff,
        },
        _ => ended(exit::signalled(status), Some(status)),
    };
    Ok(Some((Pid::from_raw(pid), change)))
}

/// How many descriptors a process may have.
pub fn descriptor_limit(pid: Pid) -> io::Result<u64> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: no limit is set, and the call writes one `rlimit`.
    check(unsafe {
        libc::prlimit(
            pid.as_raw(),
            libc::RLIMIT_NOFILE,
            ptr::null(),
            &raw mut limit,
        )
    })?;
    Ok(limit.rlim_cur)
}

/// Whether `thread` is the first thread of its process.
pub fn is_leader(thread: Pid) -> bool {
    let id = thread.as_raw();
    // SAFETY: signal 0 only looks the thread up.
    let found = check(unsafe { libc::syscall(libc::SYS_tgkill, id, id, 0) });
    !found.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

/// A process that cannot be mistaken for a later one with the same pid.
pub struct Handle(OwnedFd);

impl Handle {
    pub fn open(pid: Pid) -> io::Result<Self> {
        // SAFETY: `pidfd_open` takes no pointer and returns a new descriptor.
        unsafe { new_descriptor(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0)) }.map(Self)
    }

    pub fn signal(&self, signal: i32) -> io::Result<()> {
        let (fd, no_info) = (self.0.as_raw_fd(), ptr::null::<libc::siginfo_t>());
        // SAFETY: the only pointer is null, which the call accepts.
        check(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal, no_info, 0) })?;
        Ok(())
    }

    /// A copy of one of the process's descriptors.
    pub fn descriptor(&self, fd: RawFd) -> io::Result<OwnedFd> {
        // SAFETY: `pidfd_getfd` takes no pointer and returns a new descriptor.
        unsafe {
            new_descriptor(libc::syscall(
                libc::SYS_pidfd_getfd,
                self.0.as_raw_fd(),
                fd,
                0,
            ))
        }
    }
}

/// An `execveat` that names no program, so it can only fail unless a supervisor answers it.
/// `buffer` starts with a request of `length` bytes; the result is the length of the reply there.
pub fn call_supervisor(marker: i32, buffer: &mut [u8], length: usize) -> io::Result<usize> {
    let (no_path, address, capacity) = (ptr::null::<u8>(), buffer.as_mut_ptr(), buffer.len());
    // SAFETY: the kernel rejects the null path; a supervisor writes only within the buffer.
    let result = unsafe {
        libc::syscall(
            libc::SYS_execveat,
            marker,
            no_path,
            address,
            length,
            capacity,
        )
    };
    usize::try_from(check(result)?).map_err(io::Error::other)
}

/// The kernel's Landlock ABI version.
pub fn landlock_version() -> io::Result<i32> {
    const VERSION_ONLY: u32 = 1;
    let call = libc::SYS_landlock_create_ruleset;
    // SAFETY: with this flag the call takes no attributes and creates nothing.
    let version = check(unsafe { libc::syscall(call, ptr::null::<u8>(), 0usize, VERSION_ONLY) })?;
    i32::try_from(version).map_err(io::Error::other)
}
