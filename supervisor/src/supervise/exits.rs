//! Learning when processes exit that are not our own children, such as an agent's commands.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use execgate_gate::sys::pidfd::{ExitReport, exit_report};
use execgate_gate::sys::trace::Harmless;
use jiff::Timestamp;
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::unistd::Pid;
use rustix::process::{PidfdFlags, pidfd_open};

/// The serial number of a source that is no process. Those of processes start at 1.
const NO_PROCESS: u64 = 0;

/// Watches any number of processes through one descriptor. The caller knows each by a key.
pub struct ExitWatch<K> {
    /// Made when first needed.
    all: Option<Epoll>,
    watched: BTreeMap<u64, WatchedProcess<K>>,
    serial: u64,
    other_sources: usize,
    wants_statuses: bool,
}

struct WatchedProcess<K> {
    key: K,
    process: OwnedFd,
    exited: Option<Timestamp>,
}

pub struct SeenExit<K> {
    pub key: K,
    pub time: Timestamp,
    pub status: Option<u8>,
}

impl<K> Default for ExitWatch<K> {
    /// Reports each exit at once, without its status.
    fn default() -> Self {
        Self {
            all: None,
            watched: BTreeMap::new(),
            serial: NO_PROCESS,
            other_sources: 0,
            wants_statuses: false,
        }
    }
}

impl<K: PartialEq> ExitWatch<K> {
    /// Reports each exit with its status, which the kernel gives only after the parent's `wait`.
    pub fn with_statuses() -> Self {
        Self {
            wants_statuses: true,
            ..Self::default()
        }
    }

    /// Readable when [`Self::take`] has something to do.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.all.as_ref().map(|all| all.0.as_fd())
    }

    /// Makes the descriptor readable whenever `source` is, too.
    pub fn also_wake_for(&mut self, source: BorrowedFd) -> io::Result<()> {
        self.other_sources += 1;
        self.add(source, NO_PROCESS)
    }

    fn add(&mut self, source: BorrowedFd, serial: u64) -> io::Result<()> {
        let all = match self.all.take() {
            Some(all) => all,
            None => Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
        };
        let readable = EpollEvent::new(EpollFlags::EPOLLIN, serial);
        Ok(self.all.insert(all).add(source, readable)?)
    }

    /// Returns false if the process cannot be watched, as when it is gone already.
    pub fn watch(&mut self, pid: Pid, key: K) -> bool {
        self.try_watch(pid, key)
            .inspect_err(|error| tracing::debug!(%pid, ?error, "failed watching a process"))
            .is_ok()
    }

    fn try_watch(&mut self, pid: Pid, key: K) -> io::Result<()> {
        let pid =
            rustix::process::Pid::from_raw(pid.as_raw()).ok_or(io::ErrorKind::InvalidInput)?;
        let process = pidfd_open(pid, PidfdFlags::empty())?;
        self.serial += 1;
        self.add(process.as_fd(), self.serial)?;
        self.watched.insert(
            self.serial,
            WatchedProcess {
                key,
                process,
                exited: None,
            },
        );
        Ok(())
    }

    pub fn unwatch(&mut self, key: &K) {
        if let Some((&serial, _)) = self.watched.iter().find(|(_, one)| one.key == *key) {
            self.remove(serial);
        }
    }

    fn remove(&mut self, serial: u64) -> Option<K> {
        let WatchedProcess { key, process, .. } = self.watched.remove(&serial)?;
        // Closing is not enough: a child forked meanwhile shares the descriptor.
        self.all
            .as_ref()?
            .delete(process)
            .or_log("ending the watch on a process");
        Some(key)
    }

    /// The exits since the last call, in the order in which the watches began.
    pub fn take(&mut self) -> Vec<SeenExit<K>> {
        let Some(all) = self.all.as_ref().filter(|_| !self.watched.is_empty()) else {
            return Vec::new();
        };
        // There is room for every process, and for the other sources.
        let mut events = vec![EpollEvent::empty(); self.watched.len() + self.other_sources];
        // After a failed wait the descriptor stays readable, so the loop comes back here.
        let count = all.wait(&mut events, PollTimeout::ZERO).unwrap_or(0);
        events.truncate(count);
        events.sort_by_key(EpollEvent::data);
        events
            .iter()
            .filter_map(|event| self.on_exit(event.data()))
            .collect()
    }

    fn on_exit(&mut self, serial: u64) -> Option<SeenExit<K>> {
        let watched = self.watched.get_mut(&serial)?;
        let was_waiting = watched.exited.is_some();
        let time = *watched.exited.get_or_insert_with(Timestamp::now);
        let (all, process) = (self.all.as_ref()?, watched.process.as_fd());
        // With no flags, epoll reports only the hang-up that follows the parent's `wait`.
        let mut hang_up = EpollEvent::new(EpollFlags::empty(), serial);
        let status = match self.wants_statuses.then(|| exit_report(process)) {
            Some(ExitReport::Status(status)) => Some(status),
            Some(ExitReport::NotReaped)
                if !was_waiting && all.modify(process, &mut hang_up).is_ok() =>
            {
                return None;
            }
            Some(ExitReport::NotReaped | ExitReport::Unknown) | None => None,
        };
        let key = self.remove(serial)?;
        Some(SeenExit { key, time, status })
    }
}
