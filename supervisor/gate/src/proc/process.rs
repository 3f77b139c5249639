//! What `/proc` says about processes.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::sys::statfs::{DEVPTS_SUPER_MAGIC, FsType, fstatfs};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{Pid, getpgid};
use procfs::FromRead;
use procfs::process::{Stat, StatFlags, Status};

use super::status::StatusLines;
use crate::sys::Syscall;
use crate::sys::maps::may_write_through_memory;
use crate::sys::process::{Handle, is_awaited};
use crate::sys::trace::Harmless;

/// Stops a walk over pids that were reused while it ran from going round in a circle.
const MAX_ANCESTORS: usize = 4096;
const MAX_WALKS: usize = 4;

pub fn file(pid: Pid, name: &str) -> PathBuf {
    PathBuf::from(format!("/proc/{pid}/{name}"))
}

/// A file of `/proc/PID`. Those have no size, which `fs::read` answers with many small reads.
pub fn read(pid: Pid, name: &str) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(2048);
    File::open(file(pid, name))?
        .take(u64::MAX)
        .read_to_end(&mut content)?;
    Ok(content)
}

pub(super) fn stat(pid: Pid) -> Option<Stat> {
    // A process chooses its own name, which need not be UTF-8.
    let text = read(pid, "stat").ok()?;
    Stat::from_read(String::from_utf8_lossy(&text).as_bytes()).ok()
}

/// Now, as [`Snapshot::started`] counts time.
pub fn ticks_since_boot() -> u64 {
    /// `USER_HZ` is 100 on every supported architecture.
    const MILLIS_PER_TICK: u128 = 10;
    let since_boot = clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from);
    u64::try_from(since_boot.unwrap_or_default().as_millis() / MILLIS_PER_TICK).unwrap_or(u64::MAX)
}

/// Whether a process is a fork that has started no program of its own.
pub fn is_plain_fork(pid: Pid) -> bool {
    stat(pid).is_some_and(|stat| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
}

/// The letter for a thread's state, such as `R` for one that runs or could.
pub fn state(thread: Pid) -> Option<u8> {
    let line = read(thread, "stat").ok()?;
    line.get(line.iter().rposition(|&byte| byte == b')')? + 2)
        .copied()
}

/// The number of the system call that a thread sleeps in, or -1 for none.
pub fn current_call(thread: Pid) -> Option<i32> {
    first_number(thread, "syscall")
}

/// Whether a thread sleeps in this very call. None if it runs, or cannot be read.
pub fn is_in_call(thread: Pid, call: &Syscall) -> Option<bool> {
    let [first, second, third, ..] = call.args;
    let start = format!("{} {first:#x} {second:#x} {third:#x} ", call.number);
    let line = read(thread, "syscall")
        .ok()
        .filter(|line| !line.starts_with(b"running"))?;
    Some(line.starts_with(start.as_bytes()))
}

/// A thread's processor time since it was first asked for. The clock would count the time in which a
/// busy or throttled machine has not let the thread run.
#[derive(Default)]
pub struct RunTime(OnceCell<u64>);

impl RunTime {
    /// It lags by up to a tick of the scheduler.
    pub fn exceeds(&self, thread: Pid, time: Duration) -> bool {
        let since_first =
            |now: u64| Duration::from_nanos(now.saturating_sub(*self.0.get_or_init(|| now)));
        first_number(thread, "schedstat").is_some_and(|now| since_first(now) > time)
    }
}

fn first_number<T: std::str::FromStr>(thread: Pid, name: &str) -> Option<T> {
    let line = String::from_utf8(read(thread, name).ok()?).ok()?;
    line.split(' ').next()?.parse().ok()
}

/// The text of `/proc/PID/maps`, or none of it if the process surely can write no file through a mapping.
pub fn maps_if_writing(pid: Pid) -> Vec<u8> {
    match File::open(file(pid, "maps")) {
        Ok(maps) if may_write_through_memory(&maps) => read(pid, "maps").unwrap_or_default(),
        Ok(_) | Err(_) => Vec::new(),
    }
}

/// One process at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub has_terminal: bool,
    pub is_zombie: bool,
    pub is_stopped: bool,
    /// Clock ticks from boot to its start. With the pid, this names it for good.
    pub started: u64,
}

impl Snapshot {
    pub fn of(pid: Pid) -> Option<Self> {
        let stat = stat(pid)?;
        Some(Self {
            pid,
            parent: Pid::from_raw(stat.ppid),
            group: Pid::from_raw(stat.pgrp),
            session: Pid::from_raw(stat.session),
            has_terminal: stat.tty_nr != 0,
            is_zombie: stat.state == 'Z',
            is_stopped: matches!(stat.state, 'T' | 't'),
            started: stat.starttime,
        })
    }

    /// Signals this very process, and never a later one with its pid.
    pub fn signal(&self, signal: i32) {
        let Ok(handle) = Handle::open(self.pid) else {
            return;
        };
        if self.now().is_some() {
            handle.signal(signal).or_log("signalling a process");
        }
    }

    fn now(&self) -> Option<Self> {
        Self::of(self.pid).filter(|now| now.started == self.started)
    }

    /// Whether a thread of it is alive: a zombie leader can still have running threads.
    pub fn is_running(&self) -> bool {
        self.now()
            .is_some_and(|now| !now.is_zombie || threads(self.pid).nth(1).is_some())
    }
}

pub fn status(pid: Pid) -> Option<Status> {
    let text = read(pid, "status").ok()?;
    Status::from_read(String::from_utf8_lossy(&text).as_bytes()).ok()
}

/// Whether a thread has our user and groups, and no capability even in a namespace of its own.
pub fn has_only_our_rights(thread: Pid) -> bool {
    let ids = |status: Status| (status.fuid, status.fgid, status.groups);
    let theirs = status(thread).filter(|status| status.capeff == 0);
    theirs.is_some() && theirs.map(ids) == status(Pid::this()).map(ids)
}

/// The process that a thread belongs to.
pub fn of_thread(thread: Pid) -> Pid {
    if crate::sys::process::is_leader(thread) {
        return thread;
    }
    let id = StatusLines::of(thread).and_then(|status| status.numbers("Tgid"));
    id.map_or(thread, |[id]| Pid::from_raw(id))
}

/// The strings of a NUL-separated block, such as `cmdline` or `environ`.
pub fn strings(block: &[u8]) -> impl Iterator<Item = String> {
    let words = block.split_inclusive(|&byte| byte == 0);
    words.map(|word| String::from_utf8_lossy(word.strip_suffix(&[0]).unwrap_or(word)).into_owned())
}

/// The path of the program that a process runs.
pub fn image(pid: Pid) -> Option<PathBuf> {
    fs::read_link(file(pid, "exe")).ok()
}

pub fn runs_shell(pid: Pid) -> bool {
    image(pid).is_some_and(|image| {
        execgate_policy::is_shell(&image.file_name().unwrap_or_default().to_string_lossy())
    })
}

/// The name by which `pkill` knows a process.
pub fn name(pid: Pid) -> String {
    let name = read(pid, "comm").unwrap_or_default();
    String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into_owned()
}

/// Whether a process runs a known agent program.
pub fn is_harness(pid: Pid) -> bool {
    image(pid).is_some_and(|image| execgate_policy::is_harness(&image, &argv(pid)))
}

pub fn argv(pid: Pid) -> Vec<String> {
    let mut block = read(pid, "cmdline").unwrap_or_default();
    // Arguments that a process has blanked are not thousands of empty ones.
    if block.ends_with(&[0; 3]) {
        block.truncate(block.iter().rposition(|&it| it != 0).map_or(0, |at| at + 1));
    }
    strings(&block).collect()
}

/// What tells one open pipe, terminal or file from another.
pub type Stream = (u64, u64);

/// None for a descriptor that is closed or leads to `/dev/null`.
pub fn stream(pid: Pid, fd: RawFd) -> Option<Stream> {
    let open = fs::metadata(file(pid, &format!("fd/{fd}"))).ok()?;
    (open.rdev() != libc::makedev(1, 3)).then(|| (open.dev(), open.ino()))
}

/// Opens a process's pipe or its user's terminal for writing without waiting. Anything else is an
/// error: the process could hold, under any name, a file that only the supervisor may write.
pub fn reopen_stream(pid: Pid, fd: RawFd) -> io::Result<File> {
    const PIPEFS: FsType = FsType(0x5049_5045);
    let theirs = file(pid, &format!("fd/{fd}"));
    let pinned = File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(theirs)?;
    let (system, metadata) = (fstatfs(&pinned)?.filesystem_type(), pinned.metadata()?);
    let is_own = || status(pid).is_some_and(|status| status.ruid == metadata.uid());
    if system != PIPEFS && !(system == DEVPTS_SUPER_MAGIC && is_own()) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let link = format!("/proc/self/fd/{}", pinned.as_raw_fd());
    File::options()
        .write(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(link)
}

/// The process of `thread` and its ancestors below this process, nearest first. None if the
/// process is gone, or its ancestors keep exiting during the walk.
pub fn lineage(thread: Pid) -> Option<Vec<Snapshot>> {
    let (pid, top) = (of_thread(thread), Pid::this());
    let parent = |child: &Snapshot| {
        let parent = (child.parent != top).then(|| Snapshot::of(child.parent))?;
        parent.filter(|parent| parent.started <= child.started)
    };
    let walk = |_| {
        let all = std::iter::successors(Snapshot::of(pid), parent);
        let all: Vec<_> = all.take(MAX_ANCESTORS).collect();
        match all.last() {
            Some(last) if last.parent == top => Some(Some(all)),
            Some(last) if last.pid.as_raw() != 1 => None,
            // It is gone, or the walk has come to the machine's first process. Another would too.
            Some(_) | None => Some(None),
        }
    };
    (0..MAX_WALKS).find_map(walk).flatten()
}

/// A process and all its ancestors, nearest first. One that exits meanwhile ends the list early.
pub fn up_from(process: Snapshot) -> impl Iterator<Item = Snapshot> {
    std::iter::successors(Some(process), |child| Snapshot::of(child.parent)).take(MAX_ANCESTORS)
}

/// Like [`lineage`], but quicker for a sibling of a process in `earlier`, which is another lineage.
pub fn lineage_beside(thread: Pid, earlier: &[Snapshot]) -> Option<Vec<Snapshot>> {
    let from_earlier = || {
        let own = Snapshot::of(of_thread(thread))?;
        let ancestors = &earlier[earlier.iter().position(|known| known.pid == own.parent)?..];
        // A process gets another parent only when its own exits.
        let exists = |ancestor: &Snapshot| kill(ancestor.pid, None) != Err(Errno::ESRCH);
        let holds =
            ancestors[0].now()?.parent == ancestors[0].parent && ancestors.iter().all(exists);
        holds.then(|| [&[own], ancestors].concat())
    };
    from_earlier().or_else(|| lineage(thread))
}

fn numbered(folder: PathBuf) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| {
        Some(Pid::from_raw(
            entry.ok()?.file_name().to_str()?.parse().ok()?,
        ))
    })
}

/// A process's open descriptors: the link of each, and a way to read its `fdinfo`.
pub fn descriptors(pid: Pid) -> impl Iterator<Item = (PathBuf, impl Fn() -> Option<String>)> {
    let links = fs::read_dir(file(pid, "fd")).into_iter().flatten();
    links.flatten().map(move |link| {
        let number = link.file_name();
        let info = move || fs::read_to_string(file(pid, "fdinfo").join(&number)).ok();
        (link.path(), info)
    })
}

pub fn has_empty_epoll(pid: Pid) -> bool {
    descriptors(pid).any(|(link, info)| {
        fs::read_link(link).is_ok_and(|kind| kind.as_os_str() == "anon_inode:[eventpoll]")
            && info().is_some_and(|info| !info.contains("tfd:"))
    })
}

/// Whether a process has only its first thread. This is quicker than listing them.
pub fn is_single_threaded(pid: Pid) -> bool {
    // The folder has a link for each thread, and two of its own.
    fs::metadata(file(pid, "task")).is_ok_and(|folder| folder.nlink() == 3)
}

pub fn threads(pid: Pid) -> impl Iterator<Item = Pid> {
    numbered(file(pid, "task"))
}

/// Every process, the newest likely first, so that short-lived ones are seen.
pub fn all() -> impl Iterator<Item = Snapshot> {
    let pids: Vec<_> = numbered("/proc".into()).collect();
    pids.into_iter().rev().filter_map(Snapshot::of)
}

pub fn in_group(group: Pid) -> impl Iterator<Item = Snapshot> {
    let members = numbered("/proc".into()).filter(move |&pid| getpgid(Some(pid)) == Ok(group));
    members.filter_map(Snapshot::of)
}

/// Whether the kernel has `CONFIG_PROC_CHILDREN`. Without it, finding a job's processes takes a
/// look at every process on the machine.
static LISTS_CHILDREN: LazyLock<bool> =
    LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

/// The children of a process, the newest likely first.
pub fn children(parent: Pid) -> impl Iterator<Item = Snapshot> {
    let candidates = possible_children(parent, is_single_threaded(parent));
    let found = candidates.filter_map(Snapshot::of);
    found.filter(move |process| process.parent == parent)
}

/// Ids among which are those of all its children.
pub(super) fn possible_children(parent: Pid, has_one_thread: bool) -> impl Iterator<Item = Pid> {
    let listed = |thread| {
        let list = read(parent, &format!("task/{thread}/children")).unwrap_or_default();
        let list = String::from_utf8_lossy(&list);
        let pids = list.split_whitespace().filter_map(|pid| pid.parse().ok());
        pids.map(Pid::from_raw).collect::<Vec<_>>()
    };
    let pids: Vec<_> = match *LISTS_CHILDREN {
        true if has_one_thread => listed(parent),
        true => threads(parent).flat_map(listed).collect(),
        false => numbered("/proc".into()).collect(),
    };
    pids.into_iter().rev()
}

/// The children at the top of the tree. It goes by the calling thread, which has to be the first: that
/// one is given the orphans, and what other threads start, such as git for undo, is not of the tree.
pub fn tree_tops(except: &[Pid]) -> impl Iterator<Item = Snapshot> {
    let own = Pid::this();
    let candidates = possible_children(own, true).filter(|pid| !except.contains(pid));
    let found = candidates
        .filter(|&pid| is_awaited(pid))
        .filter_map(Snapshot::of);
    found.filter(move |process| process.parent == own)
}

/// The [`tree_tops`] and all below them, parents first.
pub fn descendants(except: &[Pid]) -> Vec<Snapshot> {
    let tops = Vec::from_iter(tree_tops(except));
    match *LISTS_CHILDREN {
        true => with_offspring(tops, children),
        false => families(|one| tops.iter().any(|top| top.pid == one.pid)),
    }
}

/// The processes that `is_root` picks and all their descendants, parents before children.
pub fn families(is_root: impl Fn(&Snapshot) -> bool) -> Vec<Snapshot> {
    let (roots, others): (Vec<_>, Vec<_>) = all().partition(is_root);
    let mut children: HashMap<Pid, Vec<Snapshot>> = HashMap::new();
    for process in others {
        children.entry(process.parent).or_default().push(process);
    }
    with_offspring(roots, |parent| children.remove(&parent).unwrap_or_default())
}

fn with_offspring<I: IntoIterator<Item = Snapshot>>(
    mut found: Vec<Snapshot>,
    mut children_of: impl FnMut(Pid) -> I,
) -> Vec<Snapshot> {
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children_of(parent.pid));
        next += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn a_pipe_is_reopened_and_a_file_is_not() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut reopened = reopen_stream(Pid::this(), writer.as_raw_fd()).unwrap();
        reopened.write_all(b"x").unwrap();
        let mut read = [0];
        reader.read_exact(&mut read).unwrap();
        assert_eq!(&read, b"x");

        let file = tempfile::NamedTempFile::new().unwrap();
        let error = reopen_stream(Pid::this(), file.as_raw_fd()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
    }
}
