//! The files that processes can write to with no call that is routed.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use execgate_gate::proc::process::{self, Snapshot};
use execgate_undo::capture::{OpenFile, OpenFiles};
use nix::unistd::Pid;
use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

/// A process that has each file open for writing, or mapped so, by device and inode.
#[derive(Default)]
pub struct Writers {
    pub of_file: HashMap<(u64, u64), Vec<Snapshot>>,
    paths: OpenFiles,

    /// False if a process began meanwhile, and may have taken a descriptor along unseen.
    is_complete: bool,
}

impl Writers {
    pub fn of_tree() -> Self {
        let (all, mut of_file) = (process::descendants(&[]), HashMap::<_, Vec<_>>::new());
        let mut paths = OpenFiles::new();
        for &one in &all {
            let open = writable(one.pid)
                .map(|(link, number, _)| (number, fs::read_link(&link).unwrap_or_default(), link));
            let mapped = mapped(one.pid)
                .into_iter()
                .map(|(number, path)| (number, path.clone(), path));
            for (number, path, link) in open.chain(mapped) {
                of_file.entry(number).or_default().push(one);
                // Parents come first, and mostly hold a file longest.
                paths.entry(number).or_insert(OpenFile { path, link });
            }
        }
        let is_known = |one: &Snapshot| all.iter().any(|known| known.pid == one.pid);
        let is_complete = all.is_empty() || process::descendants(&[]).iter().all(is_known);
        Self {
            of_file,
            paths,
            is_complete,
        }
    }

    pub fn files(&self) -> OpenFiles {
        self.paths.clone()
    }

    /// For a look that cannot be put off. None if processes keep beginning during it.
    pub fn all_files_of_tree() -> Option<OpenFiles> {
        const TRIES: usize = 16;
        (0..TRIES).find_map(|_| Self::of_tree().all_files())
    }

    /// None if there may be more.
    pub fn all_files(&self) -> Option<OpenFiles> {
        self.is_complete.then(|| self.files())
    }
}

/// Whether the same descriptors still have all of `files` open, under the same names. Asking them is
/// quicker than a search of the tree.
pub fn all_remain(files: &OpenFiles) -> bool {
    files.iter().all(|(number, OpenFile { path, link })| {
        written_through(link) == Some(*number) && fs::read_link(link).is_ok_and(|now| now == *path)
    })
}

/// The number of the named file that a descriptor has open for writing.
fn written_through(link: &Path) -> Option<(u64, u64)> {
    // The link's own mode tells how the file was opened.
    link.symlink_metadata()
        .ok()
        .filter(|link| link.mode() & libc::S_IWUSR != 0)?;
    let file = statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::BASIC_STATS).ok()?;
    let number = (
        makedev(file.stx_dev_major, file.stx_dev_minor),
        file.stx_ino,
    );
    let is_regular = u32::from(file.stx_mode) & libc::S_IFMT == libc::S_IFREG;
    (is_regular && file.stx_nlink > 0).then_some(number)
}

/// Each named file that is open for writing: its link in `/proc`, its number, and its `fdinfo`.
fn writable(pid: Pid) -> impl Iterator<Item = (PathBuf, (u64, u64), impl Fn() -> Option<String>)> {
    process::descriptors(pid)
        .filter_map(|(link, info)| written_through(&link).map(|number| (link, number, info)))
}

/// A linker maps its output and closes the descriptor.
fn mapped(pid: Pid) -> Vec<((u64, u64), PathBuf)> {
    let maps = process::maps_if_writing(pid);
    let shared = memchr::memmem::find_iter(&maps, b" rw-s ");
    let path = |at: usize| {
        let line = maps[at..].split(|&byte| byte == b'\n').next()?;
        Some(execgate_undo::model::paths::from_bytes(
            &line[memchr::memchr(b'/', line)?..],
        ))
    };
    let numbered = |path: &Path| {
        let file = path.symlink_metadata().ok()?;
        Some(((file.dev(), file.ino()), path.to_owned()))
    };
    shared.filter_map(path).filter_map(numbered).collect()
}

/// The files that a new command was handed open, at a place where a write would destroy.
pub fn inherited(pid: Pid) -> impl Iterator<Item = PathBuf> {
    writable(pid).filter_map(|(link, _, info)| {
        let info = info()?;
        let field = |name| {
            info.lines()
                .find_map(|line| Some(line.strip_prefix(name)?.trim()))
        };
        let flags = i32::from_str_radix(field("flags:")?, 8).ok()?;
        let is_at_end = field("pos:")?.parse::<u64>().ok()? >= link.metadata().ok()?.len();
        (flags & (libc::O_APPEND | libc::O_CLOEXEC) == 0 && !is_at_end)
            .then(|| fs::read_link(&link).ok())?
    })
}
