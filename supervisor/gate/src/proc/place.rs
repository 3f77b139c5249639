//! Finds the file that a path in a system call means, as the kernel would for the caller.
//!
//! The caller has its own current folder and descriptors, and may have its own root and mounts, so
//! every path is followed from `/proc/PID`. For `unlink("src/a.c")` we open `/proc/PID/cwd` and then
//! `src`, ask the kernel for that folder's full path, and look at `a.c` in it. The result is a
//! [`Place`]. To "pin" a file is to open it with `O_PATH`, which holds on to it without reading it.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::iter::repeat_with;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use execgate_policy::lies_in;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat};
use nix::sys::stat::Mode;
use nix::unistd::Pid;
use rustix::fs::{AtFlags, FileType, Statx, StatxAttributes, StatxFlags, statx};

use super::view::{MAX_SYMLINKS, ProcessView};
use super::{mounts, process};

const MAX_NAME_BYTES: usize = 255;
const MAX_TRIES: usize = 64;
/// A folder's path is cached only this long, because a process outside the tree can move it unseen.
const REMEMBERED: Duration = Duration::from_millis(2);

/// A name in a folder, and what it holds now.
pub struct Place {
    /// Absolute, with every symlink before the last part resolved.
    pub path: PathBuf,
    /// As `lstat` gives it, with the birth time. None if nothing is there.
    pub status: Option<Statx>,
    /// False if only the caller's mount namespace has this file, and `path` means another to us.
    pub is_shared: bool,
    /// Whether it lies on a tmpfs, proc, sysfs or devtmpfs that only the caller's mount namespace
    /// has, so that it goes with the sandbox.
    pub is_volatile: bool,
    /// Whether the caller has it open already.
    pub(crate) is_descriptor: bool,
    /// Whether it is opened in a way that lets its present content be read.
    pub(crate) is_read: bool,
    /// Whether it is about to become a symlink, which gives every path below it a new meaning.
    pub(crate) becomes_symlink: bool,
    /// Whether it is made or deleted as a subvolume, together with all that is below it.
    pub(crate) is_subvolume: bool,
    folder: Option<Arc<OwnedFd>>,
}

impl Place {
    /// The folder and the name to give to an `*at` call. That call must not follow a symlink at the name.
    pub fn at(&self) -> (BorrowedFd<'_>, &Path) {
        match self.folder.as_ref().zip(self.path.file_name()) {
            Some((folder, name)) => (folder.as_fd(), name.as_ref()),
            None => (AT_FDCWD, &self.path),
        }
    }

    /// Whether it was reached through a descriptor, after its name was deleted. It has another name.
    pub fn has_lost_name(&self) -> bool {
        !self.is_shared && self.path.as_os_str().as_bytes().ends_with(b" (deleted)")
    }

    pub(crate) fn is_as_found(&self) -> bool {
        let outline = |it: &Statx| {
            let changed = (it.stx_ctime.tv_sec, it.stx_ctime.tv_nsec);
            (id_of(it), changed, it.stx_size, it.stx_mode, it.stx_nlink)
        };
        let (folder, name) = self.at();
        let now = status(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
        now.as_ref().map(outline) == self.status.as_ref().map(outline)
    }

    pub fn file_type(&self) -> Option<FileType> {
        Some(FileType::from_raw_mode(
            self.status.as_ref()?.stx_mode.into(),
        ))
    }
}

/// Why a call's file is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// The call will fail by itself, or is about something without a name, such as a pipe.
    NoFile,
    /// The call may well succeed, on a file that we cannot name.
    OutOfSight,
}

/// What resolving one thread's paths takes. It is kept from call to call.
pub struct PathResolver {
    pub pid: Pid,
    pub memory: Arc<File>,
    /// Whether some policy over the thread hides files.
    pub minds_reads: bool,
    /// The paths that the current call changes files by, as it wrote them.
    pub written: Vec<PathBuf>,
    /// `/proc/PID`, which stops answering when the thread ends, whoever gets its id.
    proc: OwnedFd,
    sight: Sight,
    /// The last file system that was found in the caller's mounts alone, and whether it is volatile.
    private_device: Option<((u32, u32), bool)>,
    last: Option<LastFolder>,
    /// No folder is remembered before this, since one may be moving.
    pub remembers_from: Option<Instant>,
}

#[derive(Clone)]
struct Folder {
    pinned: Arc<OwnedFd>,
    path: Arc<Path>,
    is_shared: bool,
    is_volatile: bool,
}

struct LastFolder {
    /// The path to the folder, relative to `/proc/PID`.
    way: PathBuf,
    id: FileId,
    until: Instant,
    /// Whether `way` has led there during this call.
    is_confirmed: bool,
    folder: Folder,
    /// The last name that was looked up in it.
    name: OsString,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sight {
    /// The caller has our root and our mounts.
    Shared,
    Foreign,
    /// It is not dumpable, so its folders are closed to us.
    AbsolutePathsOnly,
}

pub type FileId = (u32, u32, u64);

pub fn id_of(file: &Statx) -> FileId {
    (file.stx_dev_major, file.stx_dev_minor, file.stx_ino)
}

/// That of what is at one of our own paths.
pub fn id_at_own(path: &Path) -> Option<FileId> {
    id_at(AT_FDCWD, path, AtFlags::SYMLINK_NOFOLLOW)
}

fn status(folder: impl AsFd, name: &Path, flags: AtFlags) -> Result<Statx, Errno> {
    // Asking a network file system afresh would cost a round trip that the bare call does not make.
    let flags = flags | AtFlags::STATX_DONT_SYNC | AtFlags::NO_AUTOMOUNT;
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
    statx(folder, name, flags, wanted).map_err(|error| Errno::from_raw(error.raw_os_error()))
}

fn id_at(folder: impl AsFd, name: impl AsRef<Path>, flags: AtFlags) -> Option<FileId> {
    Some(id_of(&status(folder, name.as_ref(), flags).ok()?))
}

fn is_mount_point(folder: impl AsFd, name: &OsStr) -> bool {
    status(folder, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW)
        .is_ok_and(|file| file.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

fn pin(folder: impl AsFd, name: impl AsRef<Path>, flags: OFlag) -> Result<OwnedFd, Errno> {
    let flags = flags | OFlag::O_PATH | OFlag::O_CLOEXEC;
    openat(folder, name.as_ref(), flags, Mode::empty())
}

fn pin_in_root(root: &OwnedFd, path: &Path) -> Result<OwnedFd, Errno> {
    let path = Path::new(".").join(path);
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_IN_ROOT);
    // The kernel gives up on a `..` if anything on the machine was renamed meanwhile.
    let tries = repeat_with(|| openat2(root, &path, how));
    let mut settled = tries
        .take(MAX_TRIES)
        .filter(|tried| !matches!(tried, Err(Errno::EAGAIN)));
    settled.next().unwrap_or(Err(Errno::EAGAIN))
}

/// A process's root folder, and what tells its mounts from those of another namespace.
fn mount_view(proc: impl AsFd) -> Option<(FileId, u64)> {
    let root = statx(
        &proc,
        "root",
        AtFlags::STATX_DONT_SYNC,
        StatxFlags::INO | StatxFlags::MNT_ID,
    )
    .ok()?;
    // Each mount belongs to one namespace. Before Linux 5.8 its id is not given.
    let mounts = match root.stx_mask & StatxFlags::MNT_ID.bits() {
        0 => id_at(&proc, "ns/mnt", AtFlags::empty())?.2,
        _ => root.stx_mnt_id,
    };
    Some((id_of(&root), mounts))
}

/// The kernel's name for a pinned file.
fn path_of(file: &OwnedFd) -> Result<PathBuf, Unresolved> {
    static DESCRIPTORS: LazyLock<Option<OwnedFd>> =
        LazyLock::new(|| pin(AT_FDCWD, "/proc/self/fd", OFlag::O_DIRECTORY).ok());
    let folder = DESCRIPTORS.as_ref().ok_or(Unresolved::OutOfSight)?;
    let link = readlinkat(folder, file.as_raw_fd().to_string().as_str());
    let path = PathBuf::from(link.map_err(|_| Unresolved::OutOfSight)?);
    path.is_absolute().then_some(path).ok_or(Unresolved::NoFile)
}

/// Like `Path::join`, with one allocation.
fn joined(folder: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.len());
    path.extend([folder.as_os_str(), name]);
    path
}

/// A path's folder and last part. None if it ends in `.` or `..`, which `Path` would hide.
fn split(path: &Path) -> Option<(&Path, &OsStr)> {
    let bytes = path.as_os_str().as_bytes();
    let bytes = &bytes[..=bytes.iter().rposition(|&byte| byte != b'/')?];
    let start = bytes.iter().rposition(|&byte| byte == b'/');
    let (folder, name) = bytes.split_at(start.map_or(0, |slash| slash + 1));
    let folder = Path::new(OsStr::from_bytes(folder));
    (name != b"." && name != b"..").then(|| (folder, OsStr::from_bytes(name)))
}

impl PathResolver {
    /// `retained` is the memory of the thread's process, opened before it became non-dumpable.
    pub fn open(pid: Pid, retained: Option<Arc<File>>) -> io::Result<Self> {
        static OWN_VIEW: LazyLock<Option<(FileId, u64)>> =
            LazyLock::new(|| mount_view(pin(AT_FDCWD, "/proc/self", OFlag::O_DIRECTORY).ok()?));
        let proc = pin(AT_FDCWD, process::file(pid, ""), OFlag::O_DIRECTORY)?;
        let memory =
            openat(&proc, "mem", OFlag::O_CLOEXEC, Mode::empty()).map(|it| Arc::new(it.into()));
        Ok(Self {
            pid,
            memory: memory.or_else(|error| retained.ok_or(error))?,
            sight: match mount_view(&proc) {
                None => Sight::AbsolutePathsOnly,
                view if view == *OWN_VIEW => Sight::Shared,
                Some(_) => Sight::Foreign,
            },
            minds_reads: false,
            written: Vec::new(),
            proc,
            private_device: None,
            last: None,
            remembers_from: None,
        })
    }

    /// Whether the thread that this was opened for still exists, and has not exec'd.
    pub fn is_current(&self) -> bool {
        // Memory that is gone reads as empty, and an unmapped address as an error.
        id_at(&self.proc, "stat", AtFlags::empty()).is_some()
            && !matches!(self.memory.read_at(&mut [0], 0), Ok(0))
    }

    /// The file that the caller has open as `fd`.
    pub fn descriptor(&mut self, fd: RawFd) -> Result<Place, Unresolved> {
        let place = match self.just_opened(fd) {
            Some(place) => place,
            None => self.opened(&self.pin_descriptor(fd)?)?,
        };
        Ok(Place {
            is_descriptor: true,
            ..place
        })
    }

    /// `tar` and `cp` give a file its mode and owner right after they have opened it by name.
    fn just_opened(&self, fd: RawFd) -> Option<Place> {
        let last = self
            .last
            .as_ref()
            .filter(|last| Instant::now() < last.until)?;
        let place = self.named(last.folder.clone(), &last.name).ok()?;
        let file = place.status.as_ref().filter(|file| file.stx_nlink == 1)?;
        (id_at(&self.proc, format!("fd/{fd}"), AtFlags::empty()) == Some(id_of(file)))
            .then_some(place)
    }

    fn pin_descriptor(&self, fd: RawFd) -> Result<OwnedFd, Unresolved> {
        let link = match fd {
            libc::AT_FDCWD => "cwd".to_owned(),
            _ => format!("fd/{fd}"),
        };
        pin(&self.proc, link, OFlag::empty()).map_err(|error| self.failure(error))
    }

    /// What `path` means, from the caller's folder `start`. With `follows`, a symlink at its end
    /// counts as what it leads to.
    pub fn path(&mut self, start: RawFd, path: &Path, follows: bool) -> Result<Place, Unresolved> {
        if let Some((folder, name)) = split(path).filter(|_| self.sight != Sight::Foreign)
            && let Some(folder) = self.folder(start, folder)?
        {
            self.last
                .iter_mut()
                .for_each(|last| name.clone_into(&mut last.name));
            let place = self.named(folder, name)?;
            if !follows || place.file_type() != Some(FileType::Symlink) {
                return Ok(place);
            }
        }
        match start {
            libc::AT_FDCWD => self.walk(path.to_owned(), follows),
            fd => self.walk(
                Path::new(&format!("/proc/self/fd/{fd}")).join(path),
                follows,
            ),
        }
    }

    /// What is at `path`, in one system call and without following a symlink at its end. None if that
    /// cannot tell.
    pub fn glance(&self, start: RawFd, path: &CStr) -> Option<Result<Statx, Unresolved>> {
        let bytes = path.to_bytes();
        // `/proc/self` and the links to it would lead to the supervisor's files.
        if self.sight != Sight::Shared || bytes.starts_with(b"/proc") || bytes.starts_with(b"/dev")
        {
            return None;
        }
        let mut room = [0; 320];
        let mut way = io::Cursor::new(&mut room[..]);
        match start {
            _ if bytes.starts_with(b"/") => Ok(()),
            libc::AT_FDCWD => way.write_all(b"cwd/"),
            fd => write!(way, "fd/{fd}/"),
        }
        .and_then(|()| way.write_all(path.to_bytes_with_nul()))
        .ok()?;
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_DONT_SYNC | AtFlags::NO_AUTOMOUNT;
        let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::CTIME;
        match statx(
            &self.proc,
            CStr::from_bytes_until_nul(&room).ok()?,
            flags,
            wanted,
        ) {
            Err(rustix::io::Errno::NOENT) => Some(Err(Unresolved::NoFile)),
            found => found.ok().map(Ok),
        }
    }

    /// What an absolute `path` means to us, for a caller whose own view is closed to us.
    pub fn in_own_view(&mut self, path: &Path) -> Result<Place, Unresolved> {
        let file = path
            .is_absolute()
            .then(|| pin(AT_FDCWD, path, OFlag::empty()).ok());
        self.opened(&file.flatten().ok_or(Unresolved::NoFile)?)
    }

    /// Like [`Self::path`], where the folder `root` stands for `/`, as with `RESOLVE_IN_ROOT`.
    pub fn path_in_root(
        &mut self,
        root: RawFd,
        path: &Path,
        follows: bool,
    ) -> Result<Place, Unresolved> {
        let root = self.pin_descriptor(root)?;
        self.find(path.to_owned(), follows, |path| pin_in_root(&root, path))
    }

    /// Goes part by part, since the kernel would read an absolute symlink from our root.
    fn walk(&mut self, path: PathBuf, follows: bool) -> Result<Place, Unresolved> {
        if self.sight == Sight::AbsolutePathsOnly {
            return Err(Unresolved::OutOfSight);
        }
        let view = ProcessView::of(self.pid);
        self.find(path, follows, |path| {
            pin(AT_FDCWD, view.follow(path)?.access, OFlag::empty())
        })
    }

    /// `pinned` opens what a path leads to, following every symlink.
    fn find(
        &mut self,
        mut path: PathBuf,
        follows: bool,
        pinned: impl Fn(&Path) -> Result<OwnedFd, Errno>,
    ) -> Result<Place, Unresolved> {
        // A name that is too long fails the caller's call too. It is ruled out here, so that a later
        // ENAMETOOLONG can only mean that our own, longer path was at fault.
        if path.iter().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Unresolved::NoFile);
        }
        if follows || split(&path).is_none() {
            match pinned(&path) {
                Ok(file) => return self.opened(&file),
                Err(Errno::ENOENT) => {}
                Err(error) => return Err(self.failure(error)),
            }
        }
        // Opening a symlink that leads nowhere creates its target.
        for _ in 0..MAX_SYMLINKS {
            let (folder, name) = split(&path).ok_or(Unresolved::NoFile)?;
            let pinned = pinned(folder).map_err(|error| self.failure(error))?;
            match readlinkat(&pinned, name) {
                Ok(target) if follows => path = folder.join(target),
                // A sandbox can have a file of ours mounted in a folder of its own.
                _ if self.sight == Sight::Foreign && is_mount_point(&pinned, name) => {
                    let file = pin(&pinned, name, OFlag::O_NOFOLLOW);
                    return self.opened(&file.map_err(|error| self.failure(error))?);
                }
                _ => {
                    return self
                        .own_folder(pinned)
                        .and_then(|folder| self.named(folder, name));
                }
            }
        }
        Err(Unresolved::NoFile)
    }

    /// The quick way to the caller's folder `path`. None means that [`Self::walk`] is needed. Programs
    /// usually change several files in one folder, so the last folder is remembered.
    fn folder(&mut self, start: RawFd, path: &Path) -> Result<Option<Folder>, Unresolved> {
        let mut way = Vec::with_capacity(path.as_os_str().len() + 16);
        match start {
            _ if path.is_absolute() && self.sight == Sight::AbsolutePathsOnly => way.push(b'/'),
            _ if path.is_absolute() => way.extend(b"root/"),
            libc::AT_FDCWD => way.extend(b"cwd/"),
            fd => way.extend(format!("fd/{fd}/").bytes()),
        }
        let base = way.len();
        way.extend(path.as_os_str().as_bytes());
        let way = PathBuf::from(OsString::from_vec(way));
        let now = Instant::now();
        if let Some(last) = self
            .last
            .as_mut()
            .filter(|last| now < last.until && last.way.as_os_str() == way.as_os_str())
            && (last.is_confirmed || id_at(&self.proc, &way, AtFlags::empty()) == Some(last.id))
        {
            last.is_confirmed = true;
            return Ok(Some(last.folder.clone()));
        }
        let base = OsStr::from_bytes(&way.as_os_str().as_bytes()[..base]);
        let mut pinned = pin(&self.proc, base, OFlag::O_DIRECTORY).map_err(|e| self.failure(e))?;
        let rest = path.strip_prefix("/").unwrap_or(path);
        if !rest.as_os_str().is_empty() {
            // Through `/proc/self`, a path would lead to the supervisor's folders.
            let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            let open =
                |resolve| openat2(&pinned, rest, OpenHow::new().flags(flags).resolve(resolve));
            // A folder that we cannot find is missing for the caller too, provided that no symlink is
            // on the way and the caller has our mounts.
            let is_missing = || {
                matches!(
                    open(ResolveFlag::RESOLVE_NO_SYMLINKS),
                    Err(Errno::ENOENT | Errno::ENOTDIR)
                ) && (self.sight == Sight::Shared || mounts::are_ours(self.pid))
            };
            pinned = match open(ResolveFlag::RESOLVE_NO_MAGICLINKS) {
                Ok(pinned) => pinned,
                Err(_) if is_missing() => return Err(Unresolved::NoFile),
                Err(_) => return Ok(None),
            };
        }
        let folder = self.own_folder(pinned)?;
        if folder.path.as_os_str().as_bytes().starts_with(b"/proc/") {
            return Ok(None);
        }
        let id = (Some(now) >= self.remembers_from)
            .then(|| id_at(&folder.pinned, "", AtFlags::EMPTY_PATH));
        self.last = id.flatten().map(|id| LastFolder {
            way,
            id,
            until: now + REMEMBERED,
            is_confirmed: true,
            folder: folder.clone(),
            name: OsString::new(),
        });
        Ok(Some(folder))
    }

    /// Has the cached folder checked again, since the caller may have changed folder or descriptors.
    pub fn begin_call(&mut self) {
        self.written.clear();
        if let Some(last) = &mut self.last {
            last.is_confirmed = false;
        }
    }

    /// A remembered folder would keep its file system from being unmounted, and its path from changing.
    pub fn forget_folder(&mut self) {
        self.last = None;
    }

    fn own_folder(&mut self, mut pinned: OwnedFd) -> Result<Folder, Unresolved> {
        let (mut path, mut is_shared) = (path_of(&pinned)?, true);
        if self.sight == Sight::Foreign {
            // Undo keeps a file by a hard link, which cannot cross mounts. So we reach the folder
            // through our own mount of it.
            let id = id_at(&pinned, "", AtFlags::EMPTY_PATH);
            let own = id.and_then(|id| self.own_path(&pinned, id, &path));
            match own.and_then(|own| Some((pin(AT_FDCWD, &own, OFlag::O_DIRECTORY).ok()?, own))) {
                Some(own) => (pinned, path) = own,
                None => is_shared = false,
            }
        }
        Ok(Folder {
            is_volatile: !is_shared && self.is_volatile(&pinned),
            pinned: pinned.into(),
            path: path.into(),
            is_shared,
        })
    }

    fn named(&self, folder: Folder, name: &OsStr) -> Result<Place, Unresolved> {
        let Folder {
            pinned: folder,
            path,
            is_shared,
            is_volatile,
        } = folder;
        let status = match status(&folder, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
            // No file can be created in /proc. We get here through a descriptor's link to a pipe.
            Err(Errno::ENOENT) if lies_in(&path, "/proc".as_ref()) => {
                return Err(Unresolved::NoFile);
            }
            Err(Errno::ENAMETOOLONG) => return Err(Unresolved::NoFile),
            Err(Errno::ENOENT) => None,
            status => Some(status.map_err(|error| self.failure(error))?),
        };
        Ok(Place {
            path: joined(&path, name),
            status,
            is_shared,
            is_volatile,
            is_descriptor: false,
            is_read: false,
            becomes_symlink: false,
            is_subvolume: false,
            folder: Some(folder),
        })
    }

    fn opened(&mut self, file: &OwnedFd) -> Result<Place, Unresolved> {
        let theirs = path_of(file)?;
        let status = status(file, "".as_ref(), AtFlags::EMPTY_PATH).map_err(|e| self.failure(e))?;
        if status.stx_nlink == 0 {
            return Err(Unresolved::NoFile);
        }
        let own = self.own_path(file, id_of(&status), &theirs);
        Ok(Place {
            is_shared: own.is_some(),
            is_volatile: own.is_none() && self.is_volatile(file),
            path: own.unwrap_or(theirs),
            status: Some(status),
            is_descriptor: false,
            is_read: false,
            becomes_symlink: false,
            is_subvolume: false,
            folder: None,
        })
    }

    /// Our path to a file that the kernel calls `theirs`.
    fn own_path(&mut self, file: &OwnedFd, id: FileId, theirs: &Path) -> Option<PathBuf> {
        let is_it = |path: &Path| id_at(AT_FDCWD, path, AtFlags::SYMLINK_NOFOLLOW) == Some(id);
        if is_it(theirs) {
            return Some(theirs.to_owned());
        }
        let device = (id.0, id.1);
        if self
            .private_device
            .is_some_and(|(known, _)| known == device)
        {
            return None;
        }
        let candidates = mounts::own_paths(self.pid, theirs);
        let is_on_device = |path: &PathBuf| {
            let mut ids = path
                .ancestors()
                .filter_map(|up| id_at(AT_FDCWD, up, AtFlags::empty()));
            ids.next().is_some_and(|up| (up.0, up.1) == device)
        };
        if !candidates.iter().any(is_on_device) {
            self.private_device = Some((device, mounts::is_volatile(file, device)));
        }
        fs::canonicalize(candidates.into_iter().find(|path| is_it(path))?).ok()
    }

    /// Whether the file goes away with the caller's sandbox. This uses what [`Self::own_path`] has
    /// noted, so that must just have failed for the same file.
    fn is_volatile(&self, file: &OwnedFd) -> bool {
        id_at(file, "", AtFlags::EMPTY_PATH)
            .is_some_and(|id| self.private_device == Some(((id.0, id.1), true)))
    }

    /// What an error of ours means. The caller will meet it too, unless it may have more rights.
    fn failure(&self, error: Errno) -> Unresolved {
        match error {
            Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::EXDEV | Errno::ENOSYS => {
                Unresolved::NoFile
            }
            Errno::EACCES if self.sight == Sight::Shared => Unresolved::NoFile,
            Errno::EACCES
                if self.sight == Sight::Foreign && process::has_only_our_rights(self.pid) =>
            {
                Unresolved::NoFile
            }
            _ => Unresolved::OutOfSight,
        }
    }
}
