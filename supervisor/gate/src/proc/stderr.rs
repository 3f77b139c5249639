//! Writes a line to another process's stderr, without waiting for its reader.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};
use nix::unistd::Pid;

use super::process;
use crate::sys::process::Handle;

const MAX_WRITE_TIME: Duration = Duration::from_millis(250);

/// While this is open, the stream's reader does not see its end.
pub enum ForeignStderr {
    /// A pipe or a terminal, opened anew so that it never blocks.
    Reopened(File),
    /// The process's own descriptor, which containers often withhold.
    Shared(File),
}

/// `line` with its end, cut so that one write takes all of it or nothing.
pub fn whole_line(line: &str) -> String {
    let end = line.floor_char_boundary(libc::PIPE_BUF - 1);
    format!("{}\n", &line[..end])
}

impl ForeignStderr {
    pub fn of(thread: Pid) -> io::Result<Self> {
        if let Ok(stream) = process::reopen_stream(thread, 2) {
            return Ok(Self::Reopened(stream));
        }
        let stream = File::from(Handle::open(process::of_thread(thread))?.descriptor(2)?);
        // A file in /proc or /sys would act with the supervisor's rights.
        match fstatfs(&stream)?.filesystem_type() {
            PROC_SUPER_MAGIC | SYSFS_MAGIC => Err(io::ErrorKind::InvalidInput.into()),
            _ => Ok(Self::Shared(stream)),
        }
    }

    pub fn tell(self, line: &str) -> io::Result<()> {
        let text = whole_line(line);
        let mut stream = match self {
            Self::Reopened(mut stream) => return stream.write_all(text.as_bytes()),
            Self::Shared(stream) => stream,
        };
        let mut room = [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)];
        if poll(&mut room, PollTimeout::ZERO) != Ok(1) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // The descriptor blocks, and a terminal can have less room than `poll` suggests.
        let (done, written) = mpsc::channel();
        thread::Builder::new().spawn(move || done.send(stream.write_all(text.as_bytes())))?;
        written.recv_timeout(MAX_WRITE_TIME).unwrap_or(Ok(()))
    }
}
