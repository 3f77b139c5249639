//! The machine as a judged process sees it, through its own root, folder and descriptors.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use execgate_policy::{Entry, Host, Process, Variables};
use nix::errno::Errno;
use nix::fcntl::readlink;
use nix::unistd::Pid;

use super::files::{self, shebang};
use super::process::{self, Snapshot};
use super::roles::{SharedRoles, StartedHarness};
use super::{ancestors, output};

/// The kernel's limit on symlinks in one path.
pub const MAX_SYMLINKS: usize = 40;

type SecretTest = fn(&dyn Host, &str, &str) -> bool;

/// Answers [`Host::is_secret`]. The program sets it, since the gate knows no secrets.
pub static IS_SECRET: OnceLock<SecretTest> = OnceLock::new();

/// This process's own view, for judging text before anything has started.
pub struct OwnView {
    pub cwd: Option<PathBuf>,
}

impl Host for OwnView {
    fn cwd(&self) -> Option<PathBuf> {
        self.cwd.clone()
    }

    fn var(&self, name: &str) -> Option<String> {
        self.var_os(name).map(lossy)
    }

    fn var_os(&self, name: &str) -> Option<OsString> {
        std::env::var_os(name)
    }

    fn variables(&self) -> Variables {
        let all = std::env::vars_os();
        all.map(|(name, value)| (lossy(name), value)).collect()
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        entry(path)
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        list(folder).map(lossy).collect()
    }

    fn list_names(&self, folder: &Path) -> Vec<OsString> {
        list(folder).collect()
    }

    fn list_kinds(&self, folder: &Path) -> Vec<(OsString, bool)> {
        let kind = |it: fs::DirEntry| {
            (
                it.file_name(),
                it.file_type().map_or(true, |kind| kind.is_dir()),
            )
        };
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(kind)
            .collect()
    }

    fn shebang(&self, file: &Path) -> Option<String> {
        shebang(file)
    }

    fn read_bytes(&self, file: &Path) -> Option<Vec<u8>> {
        files::short_content(file)
    }

    fn is_execgate(&self, file: &Path) -> bool {
        own_path() == Some(file)
    }

    fn is_secret(&self, name: &str, text: &str) -> bool {
        IS_SECRET.get().is_some_and(|ask| ask(self, name, text))
    }

    fn parents(&self) -> Vec<Process> {
        Vec::new()
    }
}

/// The view of a process in the tree, which may have other namespaces than the supervisor.
#[derive(Clone, Copy)]
pub struct ProcessView<'a> {
    pub pid: Pid,
    /// Its environment, NUL-separated.
    pub environment: &'a [u8],
    /// The process that was given to `execgate run`.
    pub agent: Option<Pid>,
    pub roles: Option<&'a SharedRoles>,
    pub limit: Option<&'a TimeLimit>,
    /// A cache of the folders found during this decision. A thousand operands usually lie in a few.
    pub folders: Option<&'a RefCell<HashSet<OsString>>>,
}

/// The time after which the policy is told to give up, and whether it has been.
pub struct TimeLimit {
    deadline: Instant,
    was_reached: Cell<bool>,
}

impl TimeLimit {
    pub fn new(time: Duration) -> Self {
        Self {
            deadline: Instant::now() + time,
            was_reached: Cell::new(false),
        }
    }

    pub fn was_reached(&self) -> bool {
        self.was_reached.get()
    }

    pub fn is_reached(&self) -> bool {
        self.was_reached
            .set(self.was_reached() || Instant::now() > self.deadline);
        self.was_reached()
    }

    /// For work that would have to wait.
    pub fn give_up(&self) {
        self.was_reached.set(true);
    }
}

/// A file that a caller named.
pub struct FoundFile {
    /// Its path in the caller's view, with symlinks resolved.
    pub path: PathBuf,
    /// The path by which the supervisor reaches it.
    pub access: PathBuf,
}

impl ProcessView<'_> {
    /// A view for finding files only.
    pub fn of(pid: Pid) -> Self {
        Self {
            pid,
            environment: &[],
            agent: None,
            roles: None,
            limit: None,
            folders: None,
        }
    }

    pub(super) fn started_harness(&self, process: &Snapshot) -> Option<StartedHarness> {
        self.roles?.lock().harness(process)
    }

    /// Whether the process is a harness that was allowed and is being prepared, or is asking such
    /// a one its version.
    pub fn is_being_prepared(&self, called: &Path) -> bool {
        let is_shim = |pid| is_own_verb("shim", &process::file(pid, "exe"), &process::argv(pid));
        let lineage = process::lineage(self.pid).unwrap_or_default();
        lineage.iter().enumerate().any(|(depth, process)| {
            let is_allowed = match self.started_harness(process) {
                Some(StartedHarness::Agent) => true,
                Some(StartedHarness::InCommand(path)) => path == called,
                Some(StartedHarness::Unprepared) | None => false,
            };
            is_allowed && (depth == 0 || is_shim(process.pid))
        })
    }

    /// The supervisor's way to a path that has no symlink before its last part.
    fn access(&self, path: &Path) -> PathBuf {
        let own = path.strip_prefix("/proc/self");
        match own.or_else(|_| path.strip_prefix("/proc/thread-self")) {
            Ok(rest) => process::file(self.pid, "").join(rest),
            Err(_) => process::file(self.pid, "root").join(path.strip_prefix("/").unwrap_or(path)),
        }
    }

    /// Follows `path` as the kernel would for the caller. A link in `/proc` is opened as it is, because
    /// its text can name a file that has been deleted or covered by a mount.
    pub fn locate(&self, path: &Path) -> Option<FoundFile> {
        self.follow(path).ok()
    }

    /// Like [`Self::locate`], with the reason why it found nothing.
    pub(super) fn follow(&self, path: &Path) -> Result<FoundFile, Errno> {
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let start = if path.is_absolute() {
            "/".into()
        } else {
            self.cwd().unwrap_or_default()
        };
        let mut at = FoundFile {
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
            let target = match readlink(&at.access) {
                Err(Errno::EINVAL) => continue,
                target => PathBuf::from(target?),
            };
            links += 1;
            if links > MAX_SYMLINKS {
                return Err(Errno::ELOOP);
            } else if at.path.starts_with("/proc") && target.is_absolute() {
                at.path = target;
            } else {
                at.path.pop();
                at.access.pop();
                pending.extend(parts(&target));
            }
        }
        at.path = at.path.components().collect();
        Ok(at)
    }
}

impl Host for ProcessView<'_> {
    fn cwd(&self) -> Option<PathBuf> {
        let cwd = fs::read_link(process::file(self.pid, "cwd")).ok()?;
        let root = fs::read_link(process::file(self.pid, "root")).ok()?;
        Some(Path::new("/").join(cwd.strip_prefix(root).unwrap_or(&cwd)))
    }

    fn var(&self, name: &str) -> Option<String> {
        self.var_os(name).map(lossy)
    }

    fn var_os(&self, name: &str) -> Option<OsString> {
        let mut entries = self.environment.split(|&byte| byte == 0);
        let value = entries.find_map(|e| e.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        Some(OsStr::from_bytes(value).to_owned())
    }

    fn variables(&self) -> Variables {
        let variable = |entry: &[u8]| {
            let sign = entry.iter().position(|&byte| byte == b'=')?;
            let [name, value] = [&entry[..sign], &entry[sign + 1..]].map(OsStr::from_bytes);
            Some((lossy(name), value.to_owned()))
        };
        // Of two entries with one name, `getenv` gives the first.
        let entries = self.environment.rsplit(|&byte| byte == 0);
        entries.filter_map(variable).collect()
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        let is_known = |folders: &RefCell<HashSet<_>>| folders.borrow().contains(path.as_os_str());
        if path.parent().is_none() || self.folders.is_some_and(is_known) {
            return Some(Entry::Folder);
        }
        let found = entry(&self.access(path));
        if let (Some(Entry::Folder), Some(folders)) = (&found, self.folders) {
            folders.borrow_mut().insert(path.into());
        }
        found
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        list(&self.access(folder)).map(lossy).collect()
    }

    fn list_names(&self, folder: &Path) -> Vec<OsString> {
        list(&self.access(folder)).collect()
    }

    fn shebang(&self, file: &Path) -> Option<String> {
        shebang(&self.locate(file)?.access)
    }

    fn read_bytes(&self, file: &Path) -> Option<Vec<u8>> {
        files::short_content(&self.locate(file)?.access)
    }

    /// This is the supervisor's value, since a command can set its own to anything.
    fn temp_folder(&self) -> Option<PathBuf> {
        std::env::var_os("TMPDIR").map(PathBuf::from)
    }

    fn is_execgate(&self, file: &Path) -> bool {
        own_path() == Some(file)
    }

    fn is_out_of_time(&self) -> bool {
        self.limit.is_some_and(TimeLimit::is_reached)
    }

    /// The answer may take a search of the last commit.
    fn is_secret(&self, name: &str, text: &str) -> bool {
        self.limit.inspect(|limit| limit.give_up());
        self.limit.is_none() && IS_SECRET.get().is_some_and(|ask| ask(self, name, text))
    }

    fn caller(&self) -> Option<Process> {
        Some(Process {
            path: process::image(self.pid).unwrap_or_default(),
            argv: process::argv(self.pid),
            is_agent: self.agent == Some(self.pid),
        })
    }

    fn output_origin(&self) -> Option<Vec<Process>> {
        output::origin(self)
    }

    fn parents(&self) -> Vec<Process> {
        ancestors::of(self)
    }
}

/// Where this program was when it started. An upgrade puts its successor there.
pub fn own_path() -> Option<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    PATH.as_deref()
}

/// Whether `image` is this very program, or the one that has replaced it.
pub fn is_own_program(image: &Path) -> bool {
    let inode = |path: &Path| fs::metadata(path).map(|file| files::identity(&file)).ok();
    let mut own = [Path::new("/proc/self/exe")].into_iter().chain(own_path());
    inode(image).is_some_and(|image| own.any(|own| inode(own) == Some(image)))
}

/// The identity of the program that `pid` runs, if that is this one or has its name.
pub fn execgate_file(pid: Pid) -> Option<(u64, u64)> {
    let image = process::file(pid, "exe");
    let name = process::image(pid)?.file_name().map(lossy)?;
    let is_execgate =
        ["execgate", "execgate (deleted)"].contains(&name.as_str()) || is_own_program(&image);
    fs::metadata(image)
        .ok()
        .filter(|_| is_execgate)
        .map(|file| files::identity(&file))
}

/// Whether this is execgate itself, running `verb`.
pub fn is_own_verb(verb: &str, image: &Path, argv: &[impl AsRef<OsStr>]) -> bool {
    argv.get(1).is_some_and(|word| word.as_ref() == verb) && is_own_program(image)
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

fn list(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name())
}

/// For a message, a log or a name: bytes that are not UTF-8 become U+FFFD.
pub fn lossy(text: impl AsRef<OsStr>) -> String {
    text.as_ref().to_string_lossy().into_owned()
}
