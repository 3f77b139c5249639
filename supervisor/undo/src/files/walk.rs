//! Reaching a path of any length without following a symlink.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, chmod, openat, openat2, readlinkat};
use rustix::io::Errno;

use super::{status_at, status_of};
use crate::model::{Content, Kind, Status, Version, paths};

const PINNED: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Remembers the last folder, since paths come folder by folder.
#[derive(Default)]
pub struct PathWalker {
    last: Option<(PathBuf, OwnedFd)>,
    opens_folders: bool,
}

impl PathWalker {
    /// A walker that gets into folders which their owner has closed, as by `chmod -R a-w`.
    pub fn insistent() -> Self {
        Self {
            last: None,
            opens_folders: true,
        }
    }

    /// To be called when a folder has been moved or removed.
    pub fn forget(&mut self) {
        self.last = None;
    }

    /// Whether the folder of the last path was there.
    pub fn has_folder(&self) -> bool {
        self.last.is_some()
    }

    /// Does `work` with the folder that holds `path`, and the name in it.
    pub fn at<T>(
        &mut self,
        path: &Path,
        mut work: impl FnMut(BorrowedFd, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let (parent, name) = paths::split(path).unwrap_or((path, ".".as_ref()));
        let name = Path::new(name);
        let last = match self.last.take() {
            Some(last) if last.0.as_os_str() == parent.as_os_str() => last,
            last => (parent.to_owned(), self.descend(last, parent)?),
        };
        let done = self.within(last.1.as_fd(), || work(last.1.as_fd(), name));
        self.last = Some(last);
        done
    }

    fn within<T>(
        &self,
        folder: BorrowedFd,
        mut work: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        match self.opens_folders {
            true => as_owner(folder, work),
            false => work(),
        }
    }

    fn descend(&self, last: Option<(PathBuf, OwnedFd)>, folder: &Path) -> io::Result<OwnedFd> {
        let flags = PINNED | OFlags::DIRECTORY;
        match openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::NOENT) => return Err(Errno::NOENT.into()),
            Ok(pinned) => return Ok(pinned),
            // The path may be too long, a folder closed, or the kernel older than 5.6.
            Err(_) => {}
        }
        let nearer = last.and_then(|(path, fd)| Some((folder.strip_prefix(path).ok()?, fd)));
        let (rest, mut current) = match nearer {
            Some(nearer) => nearer,
            None => (folder, openat(CWD, "/", flags, Mode::empty())?),
        };
        for name in paths::names(rest) {
            let open = || Ok(openat(&current, name, flags, Mode::empty())?);
            current = self.within(current.as_fd(), open)?;
        }
        Ok(current)
    }

    /// What is at `path`. None if nothing is, or if the way there leads through a symlink.
    pub fn status(&mut self, path: &Path) -> io::Result<Option<Status>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.at(path, |folder, name| status_at(folder, name)) {
            Err(error) if [NotFound, NotADirectory].contains(&error.kind()) => Ok(None),
            found => found,
        }
    }

    /// Like [`Self::status`], with a symlink's target.
    pub fn version(&mut self, path: &Path) -> io::Result<Option<Version>> {
        let mut found = self.status(path)?.map(Version::of);
        if let Some(link) = found
            .as_mut()
            .filter(|one| one.status.kind() == Kind::Symlink)
        {
            link.content = self.at(path, target_of)?;
        }
        Ok(found)
    }

    pub fn open(&mut self, path: &Path) -> io::Result<File> {
        self.at(path, |folder, name| open_to_read(folder, name))
    }

    pub fn pin(&mut self, path: &Path) -> io::Result<OwnedFd> {
        self.at(path, |folder, name| pin(folder, name))
    }

    pub fn names_in(&mut self, folder: &Path) -> io::Result<Vec<OsString>> {
        let pinned = self.pin(folder)?;
        let entries = self.within(pinned.as_fd(), || fs::read_dir(name_of(&pinned)))?;
        entries.map(|entry| Ok(entry?.file_name())).collect()
    }
}

/// Does `work`. If that is not permitted and `file` is ours, we allow ourselves everything on it
/// for one more try.
pub fn as_owner<T>(file: BorrowedFd, mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let refusal = match work() {
        Err(error) if error.raw_os_error() == Some(Errno::ACCESS.raw_os_error()) => error,
        done => return done,
    };
    let mode = Mode::from_raw_mode(status_of(file)?.permissions());
    if mode.contains(Mode::RWXU) || chmod(name_of(file), mode | Mode::RWXU).is_err() {
        return Err(refusal);
    }
    let done = work();
    chmod(name_of(file), mode)?;
    done
}

pub fn target_of(folder: BorrowedFd, symlink: &Path) -> io::Result<Content> {
    let target = readlinkat(folder, symlink, [])?;
    Ok(Content::Target(OsStr::from_bytes(target.as_bytes()).into()))
}

/// A descriptor that holds on to a file, and gives no access to it.
pub fn pin(folder: impl AsFd, name: &Path) -> io::Result<OwnedFd> {
    Ok(openat(folder, name, PINNED, Mode::empty())?)
}

/// Never waits, be there a FIFO or a lease.
pub fn open_to_read(folder: impl AsFd, name: &Path) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}

/// Makes a file that only its owner can use.
pub fn create(folder: impl AsFd, name: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}

/// A name for an open file, for the calls that take no descriptor.
pub fn name_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Every path below `top` with its inode, each folder before what is in it.
pub fn files_below(top: &Path) -> impl Iterator<Item = (PathBuf, u64)> + use<> {
    let mut folders = Vec::from_iter(fs::read_dir(top));
    std::iter::from_fn(move || {
        loop {
            let Some(Ok(entry)) = folders.last_mut()?.next() else {
                folders.pop();
                continue;
            };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.extend(fs::read_dir(entry.path()));
            }
            return Some((entry.path(), entry.ino()));
        }
    })
}
