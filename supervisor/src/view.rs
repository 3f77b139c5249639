//! The machine as a judged process sees it, through its own root, folder and descriptors.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use execgate_policy::{Entry, Host, Process};
use nix::unistd::Pid;

use crate::referee::{Marks, lock};
use crate::{files, process};

/// The kernel's limits on symlinks in one path, and on the length of a `#!` line.
pub const MAX_SYMLINKS: usize = 40;
const MAX_SHEBANG: u64 = 256;

/// This process's own view, for judging text before anything has started.
pub struct Local {
    pub cwd: Option<PathBuf>,
}

impl Host for Local {
    fn cwd(&self) -> Option<PathBuf> {
        self.cwd.clone()
    }

    fn var(&self, name: &str) -> Option<String> {
        Some(std::env::var_os(name)?.to_string_lossy().into_owned())
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        entry(path)
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        list(folder)
    }

    fn shebang(&self, file: &Path) -> Option<String> {
        shebang(file)
    }

    fn parents(&self) -> Vec<Process> {
        Vec::new()
    }
}

/// The view of a process in the tree, which may have other namespaces than the supervisor.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub pid: Pid,
    /// Its environment, NUL-separated.
    pub environment: &'a [u8],
    /// The process that was given to `execgate run`.
    pub agent: Option<Pid>,
    pub marks: Option<&'a Mutex<Marks>>,
}

/// A file that a caller named.
pub struct Located {
    /// Its path in the caller's view, with symlinks resolved.
    pub path: PathBuf,
    /// The path by which the supervisor reaches it.
    pub access: PathBuf,
}

impl Caller<'_> {
    /// A view for finding files only.
    pub fn of(pid: Pid) -> Self {
        Self {
            pid,
            environment: &[],
            agent: None,
            marks: None,
        }
    }

    /// The supervisor's way to a path that has no symlink before its last part.
    fn access(&self, path: &Path) -> PathBuf {
        let own = path.strip_prefix("/proc/self");
        match own.or_else(|_| path.strip_prefix("/proc/thread-self")) {
            Ok(rest) => process::file(self.pid, "").join(rest),
            Err(_) => process::file(self.pid, "root").join(path.strip_prefix("/").unwrap_or(path)),
        }
    }

    /// Follows `path` as the kernel would for the caller. The links in `/proc` are gone through
    /// and not by their text, which can name a file that is deleted or covered by a mount.
    pub fn locate(&self, path: &Path) -> Option<Located> {
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let start = if path.is_absolute() {
            "/".into()
        } else {
            self.cwd().unwrap_or_default()
        };
        let mut at = Located {
            path: start,
            access: process::file(self.pid, "cwd"),
        };
        let (mut pending, mut links) = (parts(path), 0);
        while let Some(part) = pending.pop() {
            if part == "." {
                continue;
            } else if part == ".." {
                at.access.extend(at.path.pop().then_some(part));
                continue;
            }
            at.path.push(&part);
            at.access.push(&part);
            if ["/", "/proc/self", "/proc/thread-self"]
                .iter()
                .any(|start| at.path == Path::new(start))
            {
                at.access = self.access(&at.path);
                continue;
            }
            let Entry::Symlink(target) = entry(&at.access)? else {
                continue;
            };
            links += 1;
            if links > MAX_SYMLINKS {
                return None;
            } else if at.path.starts_with("/proc") && target.is_absolute() {
                at.path = target;
            } else {
                at.path.pop();
                at.access.pop();
                pending.extend(parts(&target));
            }
        }
        at.path = at.path.components().collect();
        Some(at)
    }
}

impl Host for Caller<'_> {
    fn cwd(&self) -> Option<PathBuf> {
        let cwd = fs::read_link(process::file(self.pid, "cwd")).ok()?;
        let root = fs::read_link(process::file(self.pid, "root")).ok()?;
        Some(Path::new("/").join(cwd.strip_prefix(root).unwrap_or(&cwd)))
    }

    fn var(&self, name: &str) -> Option<String> {
        let mut entries = self.environment.split(|&byte| byte == 0);
        let value = entries.find_map(|e| e.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        if path.parent().is_none() {
            return Some(Entry::Folder);
        }
        entry(&self.access(path))
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        list(&self.access(folder))
    }

    fn shebang(&self, file: &Path) -> Option<String> {
        shebang(&self.locate(file)?.access)
    }

    fn parents(&self) -> Vec<Process> {
        let mut parents = Vec::new();
        for (depth, ancestor) in process::lineage(self.pid).iter().flatten().enumerate() {
            let is_agent = self.agent == Some(ancestor.pid);
            let now = (depth > 0).then(|| Process {
                path: fs::read_link(process::file(ancestor.pid, "exe")).unwrap_or_default(),
                argv: process::argv(ancestor.pid),
                is_agent,
            });
            // A shell that has exec'd its last command in place still counts as its parent.
            let before = self
                .marks
                .and_then(|marks| lock(marks).shell(ancestor).cloned());
            let before = before.filter(|shell| now.as_ref().is_none_or(|now| now != shell));
            let is_shim =
                |now: &Process| is_own_verb("shim", &process::file(ancestor.pid, "exe"), &now.argv);
            let image = self
                .marks
                .and_then(|marks| lock(marks).image(ancestor).cloned());
            let image = image.filter(|image| now.as_ref().is_none_or(|now| now.path != image.path));
            parents.extend(now.filter(|now| !is_shim(now)));
            parents.extend(image);
            parents.extend(before.map(|shell| Process { is_agent, ..shell }));
        }
        parents
    }
}

/// Whether this is execgate itself, running `verb`.
pub fn is_own_verb(verb: &str, image: &Path, argv: &[impl AsRef<OsStr>]) -> bool {
    let inode = |path: &Path| fs::metadata(path).map(|file| files::identity(&file)).ok();
    argv.get(1).is_some_and(|word| word.as_ref() == verb)
        && inode(image).is_some_and(|image| Some(image) == inode(Path::new("/proc/self/exe")))
}

fn entry(path: &Path) -> Option<Entry> {
    let metadata = fs::symlink_metadata(path).ok()?;
    Some(match metadata.file_type() {
        kind if kind.is_file() => Entry::File {
            executable: metadata.permissions().mode() & 0o111 != 0,
        },
        kind if kind.is_dir() => Entry::Folder,
        kind if kind.is_symlink() => Entry::Symlink(fs::read_link(path).ok()?),
        kind if kind.is_block_device() => Entry::BlockDevice,
        _ => Entry::Other,
    })
}

fn list(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect()
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Opens a regular file and nothing else: opening a pipe or a device can block or act.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    open_without_waiting(path)
}

/// Opens a file that has just been seen to be regular, and may since have been swapped.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
}

pub fn shebang(file: &Path) -> Option<String> {
    let mut head = Vec::new();
    open_regular(file)
        .ok()?
        .take(MAX_SHEBANG)
        .read_to_end(&mut head)
        .ok()?;
    let line = head
        .strip_prefix(b"#!")?
        .split(|&byte| byte == b'\n')
        .next()?;
    Some(String::from_utf8_lossy(line).trim().to_owned())
}
