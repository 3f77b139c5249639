//! Which processes a call would signal, and what the signal would do to each.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use nix::unistd::{Pid, getpgid};

use crate::proc::process::{self, Snapshot};
use crate::proc::status::StatusLines;
use crate::routes::{self, SignalSyscall};
use crate::sys::Syscall;

/// A handler for one of these most likely tidies up and then exits or stops. A handler for any other
/// signal makes it a mere message, as SIGUSR1 is to a server that reopens its log.
const HEEDED: [i32; 9] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGABRT,
    libc::SIGSEGV,
    libc::SIGTERM,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
];
const PIDFD_SIGNAL_PROCESS_GROUP: i32 = 4;
/// A fork that is older than half a second has the handlers that it means to have.
const STARTING_TICKS: u64 = 50;
const NEWEST_FORKS: usize = 16;
const CAP_KILL: u64 = 1 << 5;

#[derive(Clone, Copy)]
pub enum Target {
    /// A process, or any of its threads.
    Process(i32),
    Group(i32),
    OwnGroup,
    Everyone,
}

impl Target {
    pub fn as_in_kill(self) -> i32 {
        match self {
            Self::Process(id) => id,
            Self::Group(id) => -id,
            Self::OwnGroup => 0,
            Self::Everyone => -1,
        }
    }
}

pub struct SentSignal {
    /// The calling thread's process.
    pub sender: Pid,
    pub number: i32,
    pub target: Target,
    /// Whether the target's number is one of our pid namespace, whichever the sender is in.
    is_our_number: bool,
}

impl SentSignal {
    /// None for a call that names no process, which the kernel will reject.
    pub fn read(thread: Pid, how: SignalSyscall, call: &Syscall) -> Option<Self> {
        let (target, number, is_our_number) = match how {
            SignalSyscall::Kill => {
                let target = match call.int(0) {
                    0 => Target::OwnGroup,
                    -1 => Target::Everyone,
                    id @ 1.. => Target::Process(id),
                    id => Target::Group(id.checked_neg()?),
                };
                (target, call.int(1), false)
            }
            SignalSyscall::ToId(at) => {
                let id = Some(call.int(at)).filter(|&id| id > 0)?;
                (Target::Process(id), call.int(at + 1), false)
            }
            SignalSyscall::ToDescriptor => {
                let (id, is_our_number) = behind_descriptor(thread, call.int(0))?;
                let target = match call.int(3) & PIDFD_SIGNAL_PROCESS_GROUP {
                    0 => Target::Process(id),
                    _ => Target::Group(id),
                };
                (target, call.int(1), is_our_number)
            }
        };
        Some(Self {
            sender: process::of_thread(thread),
            number,
            target,
            is_our_number,
        })
    }

    /// The processes that it may reach. Those that are surely the sender's own may be left out.
    pub fn reached(&self) -> Vec<Snapshot> {
        if !routes::can_end_or_stop(self.number) || matches!(self.target, Target::OwnGroup) {
            return Vec::new();
        }
        let depth = match self.is_our_number || is_in_our_namespace(self.sender) {
            true => 0,
            false => ids(self.sender).len().saturating_sub(1),
        };
        let reached = match self.target {
            _ if depth > 0 => self.reached_in_namespace(depth),
            Target::Process(id) if id == self.sender.as_raw() => Vec::new(),
            Target::Process(id) => {
                Vec::from_iter(Snapshot::of(process::of_thread(Pid::from_raw(id))))
            }
            Target::Group(id) => self.group(Pid::from_raw(id)),
            Target::Everyone => process::all().filter(|it| it.pid.as_raw() > 1).collect(),
            Target::OwnGroup => Vec::new(),
        };
        let is_own_group = matches!(self.target, Target::Group(_))
            && (reached.first()).is_some_and(|it| getpgid(Some(self.sender)) == Ok(it.group));
        if is_own_group { Vec::new() } else { reached }
    }

    fn group(&self, id: Pid) -> Vec<Snapshot> {
        // Job control is frequent, and a search for a group's members looks at every process.
        match Snapshot::of(id).is_some_and(|leader| leader.parent == self.sender) {
            true => Vec::new(),
            false => process::in_group(id).collect(),
        }
    }

    /// For a sender whose pid namespace lies `depth` below ours.
    fn reached_in_namespace(&self, depth: usize) -> Vec<Snapshot> {
        let namespace = namespace_of(self.sender);
        let lineage = process::lineage(self.sender).unwrap_or_default();
        let is_first = |it: &Snapshot| matches!(ids(it.pid).get(depth..), Some([1]));
        // A sandbox that the tree has made holds only the tree's processes, and of those only the
        // sender's ancestors can be the harness or an execgate.
        let candidates = match lineage.iter().any(is_first) {
            true => lineage,
            false => process::all().collect(),
        };
        let is_target = |it: &Snapshot| {
            let status = process::status(it.pid)?;
            let id = *status.nstgid?.get(depth)?;
            Some(match self.target {
                Target::Process(wanted) => id == wanted,
                Target::Group(wanted) => status.nspgid?.get(depth) == Some(&wanted),
                Target::Everyone => id > 1,
                Target::OwnGroup => false,
            })
        };
        // Other namespaces at that depth have the same numbers.
        let is_inside = |it: &Snapshot| {
            let mut above = process::up_from(*it);
            let at_depth = above.find(|above| ids(above.pid).len() == depth + 1);
            at_depth.is_some_and(|above| namespace_of(above.pid) == namespace)
        };
        let found = candidates.into_iter();
        (found.filter(|it| is_target(it) == Some(true) && is_inside(it))).collect()
    }

    /// The process of the tree, if any, that this asks to end and that has a handler for it.
    ///
    /// A second such signal often follows at once, as from `timeout`. By then the handler is passing
    /// the first one on, and its `kill` would fail with EINTR unless the gate is attached.
    pub fn handler_in(&self, reached: &[Snapshot]) -> Option<Pid> {
        let ([process], libc::SIGTERM | libc::SIGINT) = (reached, self.number) else {
            return None;
        };
        let is_in_tree =
            || process.parent == self.sender || process::lineage(process.pid).is_some();
        (self.has_handler(process.pid) && !process.is_stopped && is_in_tree())
            .then_some(process.pid)
    }

    /// Whether a shell sends it to a fork of its own that is yet to put the shell's handlers away.
    ///
    /// The handler would only note the signal, and the fork's exec would forget that. Bare, a fork is
    /// past this within microseconds. Here it waits for the gate at each handler.
    pub fn comes_too_early(&self) -> bool {
        let is_meant = |fork: &Snapshot| match self.target {
            Target::Process(id) => ids(fork.pid).last() == Some(&id),
            Target::Group(_) | Target::OwnGroup | Target::Everyone => true,
        };
        let is_starting = |fork: Snapshot| {
            let is_busy = || match process::state(fork.pid) {
                Some(b'S') => {
                    process::current_call(fork.pid).map(Into::into) == Some(libc::SYS_rt_sigaction)
                }
                state => matches!(state, Some(b'R' | b'D' | b't')),
            };
            fork.started + STARTING_TICKS > process::ticks_since_boot()
                && process::is_plain_fork(fork.pid)
                && is_meant(&fork)
                && is_busy()
                && self.has_handler(fork.pid)
        };
        matches!(self.number, libc::SIGTERM | libc::SIGINT | libc::SIGHUP)
            && process::runs_shell(self.sender)
            && process::children(self.sender)
                .take(NEWEST_FORKS)
                .any(is_starting)
    }

    fn has_handler(&self, pid: Pid) -> bool {
        StatusLines::of(pid).is_some_and(|status| status.handles(self.number))
    }

    /// Whether the kernel would deliver it to `victim`, and `victim` would end or stop.
    pub fn harms(&self, victim: &Snapshot) -> bool {
        let (Some(sender), Some(status)) =
            (process::status(self.sender), process::status(victim.pid))
        else {
            return false;
        };
        let is_same_user = |id| id == status.ruid || id == status.suid;
        let is_permitted =
            sender.capeff & CAP_KILL != 0 || is_same_user(sender.ruid) || is_same_user(sender.euid);
        let is_in = |set: u64| set >> (self.number - 1) & 1 == 1;
        let is_message = is_in(status.sigcgt) && !HEEDED.contains(&self.number);
        is_permitted && !is_in(status.sigign) && !is_message && victim.is_running()
    }
}

/// The process of a pidfd or of an open folder in `/proc`, and whether we number it so.
fn behind_descriptor(thread: Pid, fd: i32) -> Option<(i32, bool)> {
    let info = fs::read_to_string(process::file(thread, &format!("fdinfo/{fd}"))).ok()?;
    let found = match info.lines().find_map(|line| line.strip_prefix("Pid:")) {
        Some(id) => (id.trim().parse().ok()?, true),
        None => {
            let folder = fs::read_link(process::file(thread, &format!("fd/{fd}"))).ok()?;
            (folder.file_name()?.to_str()?.parse().ok()?, false)
        }
    };
    (found.0 > 0).then_some(found)
}

/// A process's id in each pid namespace, from ours down to its own.
fn ids(pid: Pid) -> Vec<i32> {
    let ids = process::status(pid).and_then(|status| status.nstgid);
    ids.unwrap_or_default()
}

fn namespace_of(pid: Pid) -> Option<PathBuf> {
    fs::read_link(process::file(pid, "ns/pid")).ok()
}

/// This is quicker than [`ids`], and false where it cannot tell.
fn is_in_our_namespace(pid: Pid) -> bool {
    static OURS: LazyLock<Option<PathBuf>> = LazyLock::new(|| namespace_of(Pid::this()));
    OURS.is_some() && namespace_of(pid) == *OURS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing is sent here.
    fn reached(target: i32, signal: i32) -> Vec<Pid> {
        let word = |value: i32| u64::from(value.cast_unsigned());
        let call = Syscall {
            audit_arch: 0,
            number: 0,
            args: [word(target), word(signal), 0, 0, 0, 0],
        };
        let sent = SentSignal::read(Pid::this(), SignalSyscall::Kill, &call);
        let reached = sent.map_or(Vec::new(), |sent| sent.reached());
        reached.iter().map(|it| it.pid).collect()
    }

    #[test]
    fn minus_one_reaches_everyone_but_init() {
        let everyone = reached(-1, libc::SIGKILL);
        assert!(everyone.contains(&Pid::this()) && !everyone.contains(&Pid::from_raw(1)));
    }

    #[test]
    fn harmless_signals_the_own_group_and_nonsense_reach_nobody() {
        let own_group = -getpgid(None).unwrap().as_raw();
        for (target, signal) in [
            (-1, 0),
            (-1, libc::SIGCONT),
            (-1, 65),
            (-1, -9),
            (0, libc::SIGKILL),
            (own_group, libc::SIGKILL),
            (i32::MIN, libc::SIGKILL),
        ] {
            assert_eq!(reached(target, signal), [], "{target} {signal}");
        }
    }
}
