//! Reads a [`FileCall`] from a system call's arguments.

use std::mem::offset_of;
use std::os::fd::RawFd;
use std::path::Path;

use nix::unistd::Pid;
use rustix::fs::FileType;

use super::file_call::{FileCall, SUBVOLUME_DELETED, Writing};
use super::place::{PathResolver, Place, Unresolved};
use super::subvolumes::{self, SubvolumeCall};
use super::{memory, process};
use crate::routes::{CHANGING_FLAGS, FileSyscall, LastLink, PathOperand, WRITING_FLAGS};
use crate::sys::Syscall;

/// The flags of `openat2` whose meaning we know: all up to `O_TMPFILE`, `O_EMPTYPATH`, and
/// `OPENAT2_REGULAR`.
const KNOWN_OPEN_FLAGS: u64 = ((1 << 23) - 1) | 1 << 26 | 1 << 32;
const NO_FOLLOW: i32 = libc::AT_SYMLINK_NOFOLLOW;

impl FileSyscall {
    /// None if the call can change no file, and reads none that anybody minds.
    pub fn describe(self, call: &Syscall, resolver: &mut PathResolver) -> Option<FileCall> {
        resolver.begin_call();
        match (Arguments { call, resolver }).describe(self) {
            Ok(described) => Some(described),
            Err(Unresolved::NoFile) => None,
            Err(Unresolved::OutOfSight) => self.unseen(call, "a path could not be followed"),
        }
    }

    /// For an `open` that changes nothing: its folder, the address of its path, and its flags.
    pub fn plain_read(self, call: &Syscall) -> Option<(RawFd, u64, i32)> {
        let (start, path, flags) = match self {
            Self::Open(PathOperand::Path(at), flags) => (libc::AT_FDCWD, at, flags),
            Self::Open(PathOperand::At(at), flags) => (call.int(at), at + 1, flags),
            _ => return None,
        };
        let flags = call.int(flags);
        (flags & CHANGING_FLAGS == 0).then_some((start, call.args[path], flags))
    }

    /// What to make of the call when its file cannot be found out.
    pub fn unseen(self, call: &Syscall, why: &'static str) -> Option<FileCall> {
        // These need a descriptor that is open for writing, so they do no more than a `write` does.
        let was_opened = matches!(
            self,
            Self::Truncate(PathOperand::Descriptor) | Self::Allocate
        );
        (!was_opened && self.plain_read(call).is_none()).then_some(FileCall::Unseen(why))
    }

    /// Whether the call may be opening a FIFO, and so wait for its other end.
    pub fn may_open_fifo(self, call: &Syscall, caller: Pid) -> bool {
        let file = match self {
            Self::Open(file, _) => file,
            Self::OpenHow => PathOperand::At(0),
            Self::Creat => PathOperand::Path(0),
            Self::Truncate(_)
            | Self::Allocate
            | Self::Remove(_)
            | Self::Rename(..)
            | Self::Link(..)
            | Self::Make(_)
            | Self::Symlink(_)
            | Self::SetAccess(..)
            | Self::SetAttribute(..)
            | Self::Subvolume
            | Self::SetUpRing
            | Self::OpenByHandle => return false,
        };
        let Ok(resolver) = &mut PathResolver::open(caller, None) else {
            return true;
        };
        match (Arguments { call, resolver }).place(file, 0) {
            Ok(place) => place.file_type() == Some(FileType::Fifo),
            Err(why) => why == Unresolved::OutOfSight,
        }
    }
}

struct Arguments<'a> {
    call: &'a Syscall,
    resolver: &'a mut PathResolver,
}

fn is_symlink(place: &Place) -> bool {
    place.file_type() == Some(FileType::Symlink)
}

fn existing(place: Place) -> Result<Place, Unresolved> {
    place
        .status
        .is_some()
        .then_some(place)
        .ok_or(Unresolved::NoFile)
}

fn vacant(place: Place) -> Result<Place, Unresolved> {
    place
        .status
        .is_none()
        .then_some(place)
        .ok_or(Unresolved::NoFile)
}

fn created(name: Place) -> Result<FileCall, Unresolved> {
    Ok(FileCall::Create {
        name: vacant(name)?,
        link_to: None,
    })
}

fn written(file: Place, how: Writing) -> Result<FileCall, Unresolved> {
    match file.file_type() {
        Some(FileType::RegularFile) => Ok(FileCall::Write { file, how }),
        None | Some(FileType::Directory | FileType::Symlink) => Err(Unresolved::NoFile),
        Some(_) => Ok(FileCall::Open(file)),
    }
}

impl Arguments<'_> {
    fn describe(&mut self, syscall: FileSyscall) -> Result<FileCall, Unresolved> {
        let flags = |index: Option<usize>| index.map_or(0, |index| self.call.int(index));
        Ok(match syscall {
            FileSyscall::Open(file, at) => self.open(file, self.call.int(at), false)?,
            FileSyscall::OpenHow => self.open_how()?,
            FileSyscall::Creat => self.open(PathOperand::Path(0), CHANGING_FLAGS, false)?,
            FileSyscall::Truncate(file) => written(self.place(file, 0)?, Writing::Truncates)?,
            FileSyscall::Allocate => self.allocate()?,
            FileSyscall::Remove(file) => FileCall::Remove(existing(self.place(file, NO_FOLLOW)?)?),
            FileSyscall::Rename(from, to, at) => {
                let flags = flags(at).cast_unsigned();
                let (from, mut to) = (self.place(from, NO_FOLLOW)?, self.place(to, NO_FOLLOW)?);
                to.becomes_symlink = is_symlink(&from);
                let replaces = flags & libc::RENAME_NOREPLACE == 0;
                FileCall::Move {
                    from: existing(from)?,
                    to: if replaces { to } else { vacant(to)? }.into(),
                    exchanges: flags & libc::RENAME_EXCHANGE != 0,
                    leaves_whiteout: flags & libc::RENAME_WHITEOUT != 0,
                }
            }
            FileSyscall::Link(from, to, at) => {
                let flags = flags(at);
                let follows = flags & libc::AT_SYMLINK_FOLLOW != 0;
                let mut to = vacant(self.place(to, NO_FOLLOW)?)?;
                let from = self.place(from, if follows { flags } else { flags | NO_FOLLOW });
                to.becomes_symlink = from.as_ref().is_ok_and(is_symlink);
                FileCall::Create {
                    name: to,
                    link_to: from.and_then(existing).ok().map(Box::new),
                }
            }
            FileSyscall::Symlink(file) => {
                let mut link = self.place(file, NO_FOLLOW)?;
                link.becomes_symlink = true;
                created(link)?
            }
            FileSyscall::Make(file) => created(self.place(file, NO_FOLLOW)?)?,
            FileSyscall::SetAttribute(_, _, name) if !self.names_access_list(name) => {
                return Err(Unresolved::NoFile);
            }
            FileSyscall::SetAccess(file, link) | FileSyscall::SetAttribute(file, link, _) => {
                let flags = match link {
                    LastLink::Followed => 0,
                    LastLink::NotFollowed => NO_FOLLOW,
                    LastLink::ByFlags(at) => self.call.int(at),
                };
                FileCall::ChangeAccess(existing(self.place(file, flags)?)?)
            }
            FileSyscall::Subvolume => self.subvolume()?,
            FileSyscall::SetUpRing
                if !self.resolver.minds_reads && self.is_libuv_control_ring() =>
            {
                return Err(Unresolved::NoFile);
            }
            FileSyscall::SetUpRing => FileCall::Unseen("a program used io_uring"),
            FileSyscall::OpenByHandle => FileCall::Unseen("a file was opened by its handle"),
        })
    }

    /// Every event loop of libuv, and so every start of Node, makes an epoll and then a ring of this
    /// size that only ever carries `epoll_ctl`. Its ring for files has 64 entries.
    fn is_libuv_control_ring(&self) -> bool {
        self.call.int(0) == 256 && process::has_empty_epoll(self.resolver.pid)
    }

    /// Access lists, which also set the mode, are the attributes under `system.`, such as
    /// `system.posix_acl_access` and `system.nfs4_acl`.
    fn names_access_list(&self, argument: usize) -> bool {
        let name = memory::read_path(&self.resolver.memory, self.call.args[argument]);
        name.is_some_and(|name| name.as_os_str().as_encoded_bytes().starts_with(b"system."))
    }

    fn subvolume(&mut self) -> Result<FileCall, Unresolved> {
        let call = subvolumes::read(self.call, &self.resolver.memory).ok_or(Unresolved::NoFile)?;
        let mut place = |start, path: &Path| {
            let mut place = self.resolver.path(start, path, false)?;
            place.is_subvolume = true;
            Ok(place)
        };
        match call {
            SubvolumeCall::Create(start, path) => created(place(start, &path)?),
            SubvolumeCall::Delete(start, path) => {
                Ok(FileCall::Remove(existing(place(start, &path)?)?))
            }
            SubvolumeCall::DeleteById => Ok(SUBVOLUME_DELETED),
        }
    }

    fn allocate(&mut self) -> Result<FileCall, Unresolved> {
        const CUTTING: i32 = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_COLLAPSE_RANGE;
        let how = match self.call.int(1) & CUTTING {
            0 => Writing::Allocates(self.call.allocated_length()),
            _ => Writing::Truncates,
        };
        written(self.place(PathOperand::Descriptor, 0)?, how)
    }

    fn open_how(&mut self) -> Result<FileCall, Unresolved> {
        let field = |offset: usize| {
            let address = self.call.args[2].wrapping_add(offset as u64);
            memory::read_word(&self.resolver.memory, address).ok_or(Unresolved::NoFile)
        };
        let all_flags = field(offset_of!(libc::open_how, flags))?;
        let is_rooted = field(offset_of!(libc::open_how, resolve))? & libc::RESOLVE_IN_ROOT != 0;
        let [a, b, c, d, ..] = all_flags.to_le_bytes();
        let mut flags = i32::from_le_bytes([a, b, c, d]);
        // A flag that we do not know may come from a later kernel, and could do anything to the file.
        if all_flags & !KNOWN_OPEN_FLAGS != 0 {
            flags = flags & !(libc::O_PATH | libc::O_DIRECTORY) | libc::O_RDWR;
        }
        self.open(PathOperand::At(0), flags, is_rooted)
    }

    /// With `is_rooted`, the folder stands for `/`.
    fn open(
        &mut self,
        file: PathOperand,
        flags: i32,
        is_rooted: bool,
    ) -> Result<FileCall, Unresolved> {
        let has = |wanted: i32| flags & wanted == wanted;
        // Before Linux 6.4, `O_DIRECTORY` did not keep `O_CREAT` from making a file.
        let only_finds = has(libc::O_PATH) || has(libc::O_DIRECTORY) && !has(libc::O_CREAT);
        let is_read = self.resolver.minds_reads
            && flags & libc::O_ACCMODE != libc::O_WRONLY
            && !has(libc::O_TRUNC);
        let changes = flags & CHANGING_FLAGS != 0;
        if !changes && !is_read || only_finds {
            return Err(Unresolved::NoFile);
        }
        let (start, path) = self.path(file)?;
        if path.as_os_str() == "/dev/null" && !is_rooted {
            return Err(Unresolved::NoFile);
        }
        let is_exclusive = has(libc::O_CREAT | libc::O_EXCL);
        let follows = !is_exclusive && !has(libc::O_NOFOLLOW);
        let file = match is_rooted {
            true => self.resolver.path_in_root(start, &path, follows),
            false => self.resolver.path(start, &path, follows),
        };
        // A symlink can lead to a name where nothing is yet.
        let vacant = file
            .iter()
            .filter(|it| it.status.is_none() && !has(libc::O_CREAT));
        let paths = vacant.map(|it| it.path.clone()).chain([path.to_path_buf()]);
        self.resolver.written.extend(paths.filter(|_| changes));
        let mut file = match file {
            Err(Unresolved::OutOfSight) if !changes => self
                .resolver
                .in_own_view(&path)
                .or(Err(Unresolved::NoFile))?,
            file => file?,
        };
        file.is_read = is_read && !is_exclusive && file.file_type() == Some(FileType::RegularFile);
        match file.status {
            None if has(libc::O_CREAT) => created(file),
            _ if file.is_read && flags & WRITING_FLAGS == 0 => Ok(FileCall::Read(file)),
            _ if is_exclusive || flags & WRITING_FLAGS == 0 => Err(Unresolved::NoFile),
            _ if has(libc::O_TRUNC) => written(file, Writing::Truncates),
            // A descriptor that can read too can be mapped, and written anywhere.
            _ if has(libc::O_APPEND) && !has(libc::O_RDWR) => written(file, Writing::Appends),
            _ => written(file, Writing::MayWrite),
        }
    }

    /// `flags` are the `AT_` ones.
    fn place(&mut self, file: PathOperand, flags: i32) -> Result<Place, Unresolved> {
        if let PathOperand::At(index) = file
            && flags & libc::AT_EMPTY_PATH != 0
            && self.call.args[index + 1] == 0
        {
            // The newer calls take a null path for an empty one.
            return self.resolver.descriptor(self.call.int(index));
        }
        match self.path(file)? {
            (_, path)
                if path.as_os_str().is_empty()
                    && file != PathOperand::Descriptor
                    && flags & libc::AT_EMPTY_PATH == 0 =>
            {
                Err(Unresolved::NoFile)
            }
            (fd, path) if path.as_os_str().is_empty() => self.resolver.descriptor(fd),
            (start, path) => {
                let place =
                    self.resolver
                        .path(start, &path, flags & libc::AT_SYMLINK_NOFOLLOW == 0);
                self.resolver.written.push(path.into());
                place
            }
        }
    }

    fn path(&self, file: PathOperand) -> Result<(RawFd, Box<Path>), Unresolved> {
        let (start, index) = match file {
            PathOperand::Path(index) => (libc::AT_FDCWD, index),
            PathOperand::At(index) => (self.call.int(index), index + 1),
            PathOperand::Descriptor => return Ok((self.call.int(0), Path::new("").into())),
        };
        let path = memory::read_path(&self.resolver.memory, self.call.args[index]);
        Ok((start, path.ok_or(Unresolved::NoFile)?.into()))
    }
}
