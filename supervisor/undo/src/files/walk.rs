//! Reaching a path of any length without following a symlink.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, openat, readlinkat};

use super::status_at;
use crate::model::{Content, Kind, Status, Version, paths};

const PINNED: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Remembers the last folder, since paths come folder by folder.
#[derive(Default)]
pub struct PathWalker {
    last: Option<(PathBuf, OwnedFd)>,
}

impl PathWalker {
    /// To be called when a folder has been moved or removed.
    pub fn forget(&mut self) {
        self.last = None;
    }

    /// The folder that holds `path`, and the name in it.
    pub fn reach<'p>(&mut self, path: &'p Path) -> io::Result<(BorrowedFd<'_>, &'p Path)> {
        let (parent, name) = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => (parent, Path::new(name)),
            _ => (path, Path::new(".")),
        };
        let last = match self.last.take() {
            Some(last) if last.0.as_os_str() == parent.as_os_str() => last,
            last => (parent.to_owned(), descend(last, parent)?),
        };
        Ok((self.last.insert(last).1.as_fd(), name))
    }

    /// What is at `path`. None if nothing is, or if the way there leads through a symlink.
    pub fn status(&mut self, path: &Path) -> io::Result<Option<Status>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.reach(path) {
            Err(error) if [NotFound, NotADirectory].contains(&error.kind()) => Ok(None),
            reached => reached.and_then(|(folder, name)| status_at(folder, name)),
        }
    }

    /// Like [`Self::status`], with a symlink's target.
    pub fn version(&mut self, path: &Path) -> io::Result<Option<Version>> {
        let mut found = self.status(path)?.map(Version::of);
        if let Some(link) = found.as_mut().filter(|one| one.status.kind() == Kind::Symlink) {
            let (folder, name) = self.reach(path)?;
            let target = readlinkat(folder, name, [])?;
            link.content = Content::Target(OsStr::from_bytes(target.as_bytes()).into());
        }
        Ok(found)
    }

    pub fn open(&mut self, path: &Path) -> io::Result<File> {
        let (folder, name) = self.reach(path)?;
        open_to_read(folder, name)
    }

    /// A descriptor that holds on to what is at `path`, and gives no access to it.
    pub fn pin(&mut self, path: &Path) -> io::Result<OwnedFd> {
        let (folder, name) = self.reach(path)?;
        Ok(openat(folder, name, PINNED, Mode::empty())?)
    }

    pub fn names_in(&mut self, folder: &Path) -> io::Result<Vec<OsString>> {
        let pinned = self.pin(folder)?;
        let entries = fs::read_dir(name_of(&pinned))?;
        entries.map(|entry| Ok(entry?.file_name())).collect()
    }
}

fn descend(last: Option<(PathBuf, OwnedFd)>, folder: &Path) -> io::Result<OwnedFd> {
    let flags = PINNED | OFlags::DIRECTORY;
    let nearer = last.and_then(|(path, fd)| Some((folder.strip_prefix(path).ok()?, fd)));
    let (rest, mut current) = match nearer {
        Some(nearer) => nearer,
        None => (folder, openat(CWD, "/", flags, Mode::empty())?),
    };
    for name in paths::names(rest) {
        current = openat(&current, name, flags, Mode::empty())?;
    }
    Ok(current)
}

/// Never waits, be there a FIFO or a lease.
pub fn open_to_read(folder: impl AsFd, name: &Path) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}

/// A name for an open file, for the calls that take no descriptor.
pub fn name_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}
