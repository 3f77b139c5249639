//! Appending to the audit log, which any number of processes may do at once.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use execgate_gate::proc::files::identity;
use execgate_policy::AuditSettings;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::entry::{AuditEntry, MAX_LINE};
use super::rotated;
use crate::output::files::Patience;
use crate::store::log_file;

/// The audit log, opened when it is first needed.
pub struct AuditWriter {
    path: PathBuf,
    max_bytes: u64,
    keep: u32,
    sink: Option<Destination>,
    /// Whether `path` has had its symlinks resolved. One that appears later is not the operator's.
    resolved: bool,
    /// Entries that could not be written since the last that could.
    lost: u64,
    /// Whether the last write stopped inside a line.
    torn: bool,
    patience: Patience,
}

enum Destination {
    /// A regular file, with its identity.
    Rotating(File, (u64, u64)),
    /// A pipe, socket or terminal, or whatever stdout or stderr is.
    Stream(File),
}

impl AuditWriter {
    /// The log at `path`.
    pub fn new(path: &Path, settings: &AuditSettings) -> Self {
        Self {
            path: path.to_owned(),
            max_bytes: settings.max_bytes,
            keep: settings.keep,
            sink: None,
            resolved: false,
            lost: 0,
            torn: false,
            patience: Patience::default(),
        }
    }

    /// Where the log is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the log now.
    pub fn open(&mut self) -> io::Result<()> {
        self.sink = Some(self.take_sink()?);
        Ok(())
    }

    /// Adds one line, in one write so that it cannot mix with another process's.
    pub fn append(&mut self, entry: &mut AuditEntry) -> io::Result<()> {
        entry.lost_before = self.lost;
        let result = self.try_append(entry);
        self.lost = if result.is_ok() { 0 } else { self.lost + 1 };
        result
    }

    fn try_append(&mut self, entry: &mut AuditEntry) -> io::Result<()> {
        let mut sink = self.take_sink()?;
        let limit = match sink {
            Destination::Rotating(..) => MAX_LINE,
            // The kernel keeps no larger write to a pipe in one piece.
            Destination::Stream(_) => libc::PIPE_BUF,
        };
        let mut line = entry.line(limit - 1)?;
        if self.torn {
            line.insert(0, '\n');
        }
        // Others may be rotating too, so look again, but not for ever.
        for _ in 0..4 {
            let Destination::Rotating(file, id) = &sink else {
                break;
            };
            match size_if_current(&self.path, *id) {
                Some(size) if size == 0 || size + line.len() as u64 <= self.max_bytes => break,
                Some(_) => {
                    (self.patience).with_lock(file, || rotate(&self.path, *id, self.keep))?
                }
                None => {}
            }
            sink = self.take_sink()?;
        }
        let result = self.write(&sink, line.as_bytes());
        self.sink = Some(sink);
        result
    }

    fn write(&mut self, sink: &Destination, mut rest: &[u8]) -> io::Result<()> {
        let (Destination::Rotating(file, _) | Destination::Stream(file)) = sink;
        let mut file: &File = file;
        let mut attempt = || {
            while !rest.is_empty() {
                if matches!(sink, Destination::Stream(_)) && !has_room(file) {
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                match file.write(rest)? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    written => rest = &rest[written..],
                }
                self.torn = !rest.is_empty();
            }
            Ok(())
        };
        match sink {
            Destination::Rotating(..) => attempt(),
            Destination::Stream(_) => self.patience.retry(attempt),
        }
    }

    fn take_sink(&mut self) -> io::Result<Destination> {
        if let Some(sink) = self.sink.take() {
            return Ok(sink);
        }
        if let Some(stream) = standard_stream(&self.path)? {
            return Ok(Destination::Stream(stream));
        }
        let flags = if self.resolved { libc::O_NOFOLLOW } else { 0 };
        let file = log_file::open(&self.path, flags)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(Destination::Stream(file));
        }
        if !self.resolved
            && let Ok(path) = fs::canonicalize(&self.path)
        {
            (self.path, self.resolved) = (path, true);
        }
        Ok(Destination::Rotating(file, identity(&metadata)))
    }
}

/// Our own stdout or stderr, if `path` names it.
///
/// A pipe or terminal is opened again by name, since only a descriptor of our own can be made
/// non-blocking. Otherwise the inherited descriptor is used: opening by name fails for a socket
/// (systemd) or another user's pipe (a container), and a file would lose the shared offset.
fn standard_stream(path: &Path) -> io::Result<Option<File>> {
    let inherited = File::from(match path.to_str() {
        Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => {
            io::stdout().as_fd().try_clone_to_owned()?
        }
        Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => {
            io::stderr().as_fd().try_clone_to_owned()?
        }
        _ => return Ok(None),
    });
    let may_block = inherited.metadata()?.file_type().is_fifo() || inherited.is_terminal();
    let reopened = may_block.then(|| log_file::open(path, 0).ok()).flatten();
    Ok(Some(reopened.unwrap_or(inherited)))
}

fn has_room(stream: &File) -> bool {
    let mut watched = [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)];
    poll(&mut watched, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

/// The size of the file at `path`, unless it is no longer the one that is open.
fn size_if_current(path: &Path, open: (u64, u64)) -> Option<u64> {
    let metadata = fs::metadata(path).ok()?;
    (identity(&metadata) == open).then_some(metadata.len())
}

/// Moves each file up by one. The current file, whose lock is held, goes last.
fn rotate(path: &Path, open: (u64, u64), keep: u32) -> io::Result<()> {
    if size_if_current(path, open).is_none() {
        return Ok(());
    }
    if keep == 0 {
        return fs::remove_file(path);
    }
    let first_free = (1..keep).find(|&age| !rotated(path, age).exists());
    (0..first_free.unwrap_or(keep))
        .rev()
        .try_for_each(|age| fs::rename(rotated(path, age), rotated(path, age + 1)))
}
