//! What execgate's caller set up for it, which the supervised program must inherit unchanged.

use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::{io, ptr};

use nix::sys::signal::SigSet;

use super::check;

/// The signals whose disposition the Rust runtime or execgate changes.
const CHANGED: [i32; 2] = [libc::SIGPIPE, libc::SIGCHLD];

struct AtStart {
    mask: SigSet,
    ignored: [bool; 2],
    closed: [bool; 3],
}

static AT_START: OnceLock<AtStart> = OnceLock::new();

// Before `main`, the Rust runtime ignores SIGPIPE and opens /dev/null on closed standard streams.
#[used]
#[unsafe(link_section = ".init_array")]
static RECORD: extern "C" fn() = record;

extern "C" fn record() {
    super::share_one_heap();
    AT_START.get_or_init(|| AtStart {
        mask: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        ignored: CHANGED.map(is_ignored),
        closed: [0, 1, 2].map(|fd| descriptor_flags(fd).is_err()),
    });
}

pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `action`, which is valid when zeroed.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn descriptor_flags(fd: RawFd) -> io::Result<i32> {
    // SAFETY: F_GETFD takes no pointer and changes nothing.
    check(unsafe { libc::fcntl(fd, libc::F_GETFD) })
}

/// Replaces this process with `command`, under the signal state that execgate was started with.
/// `own_stdio` also closes again the standard streams that were closed then.
pub fn exec(command: &mut Command, own_stdio: bool) -> io::Error {
    let restore = move || {
        let Some(start) = AT_START.get() else {
            return Ok(());
        };
        // Both have their default by now. To set one is a routed call, so that is left out where it can be.
        for (signal, _) in CHANGED
            .into_iter()
            .zip(start.ignored)
            .filter(|&(_, ignored)| ignored)
        {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        for (fd, closed) in (0..).zip(start.closed) {
            if closed && own_stdio {
                // SAFETY: F_SETFD takes no pointer, and the descriptor stays open until the exec.
                unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
            }
        }
        Ok(start.mask.thread_set_mask()?)
    };
    // SAFETY: `exec` does not fork, so the closure runs in an ordinary process.
    unsafe { command.pre_exec(restore) }.exec()
}

/// Leaves `file` open as descriptor `number`, as if the caller had.
pub fn add(file: &File, number: RawFd) -> io::Result<()> {
    // SAFETY: F_DUPFD takes no pointer, and closes no descriptor.
    let copy = check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, number) })?;
    match copy == number {
        true => Ok(()),
        false => Err(io::ErrorKind::ResourceBusy.into()),
    }
}

/// The descriptors that the caller left open.
pub struct Descriptors(Vec<RawFd>);

impl Descriptors {
    pub fn list() -> io::Result<Self> {
        let mut open: Vec<RawFd> = fs::read_dir("/proc/self/fd")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect();
        // Ours are all close-on-exec; an inherited one cannot be.
        open.retain(|&fd| descriptor_flags(fd).is_ok_and(|flags| flags & libc::FD_CLOEXEC == 0));
        Ok(Self(open))
    }

    /// Lets go of all but `keep`, so that the other end of a pipe sees it close when the
    /// supervised program closes it.
    pub fn release(&mut self, keep: &[RawFd]) -> io::Result<()> {
        self.release_if(|fd| !keep.contains(&fd))
    }

    /// Closes other descriptors that lead to our stdout or stderr. A job that held one would keep
    /// the caller waiting for the end of the reply.
    pub fn release_copies_of_output(&mut self) -> io::Result<()> {
        let pipe = |fd: RawFd| {
            let target = fs::read_link(format!("/proc/self/fd/{fd}")).ok();
            target.filter(|target| target.is_relative())
        };
        let is_output = |target| [pipe(1), pipe(2)].contains(&Some(target));
        self.release_if(|fd| fd > 2 && pipe(fd).is_some_and(is_output))
    }

    fn release_if(&mut self, is_released: impl Fn(RawFd) -> bool) -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        for fd in self.0.extract_if(.., |fd| is_released(*fd)) {
            // SAFETY: no Rust value owns an inherited descriptor, each is closed only once, and
            // the standard streams stay open.
            unsafe {
                match fd {
                    0..=2 => libc::dup2(null.as_raw_fd(), fd),
                    _ => libc::close(fd),
                }
            };
        }
        Ok(())
    }
}
