//! One descriptor for the supervisor's loop, which is readable once a watched process has exited.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::unistd::Pid;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{PidfdFlags, pidfd_open};

#[derive(Default)]
pub struct Exits {
    /// Made by the first watch.
    all: Option<OwnedFd>,
    watched: Vec<(Pid, OwnedFd)>,
}

impl Exits {
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.all.as_ref().map(AsFd::as_fd)
    }

    /// Returns false if the process is gone already.
    pub fn watch(&mut self, pid: Pid) -> bool {
        if self.all.is_none() {
            self.all = epoll::create(CreateFlags::CLOEXEC).ok();
        }
        let add = || {
            let exit = pidfd_open(
                rustix::process::Pid::from_raw(pid.as_raw())?,
                PidfdFlags::empty(),
            )
            .ok()?;
            epoll::add(
                self.all.as_ref()?,
                &exit,
                EventData::new_u64(0),
                EventFlags::IN,
            )
            .ok()?;
            Some((pid, exit))
        };
        add().map(|watch| self.watched.push(watch)).is_some()
    }

    /// The watched processes that have exited since the last call.
    pub fn take(&mut self) -> Vec<Pid> {
        let is_readable = |descriptor: &OwnedFd| {
            let mut asked = [PollFd::new(descriptor, PollFlags::IN)];
            poll(&mut asked, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
        };
        let Some(all) = self.all.as_ref().filter(|all| is_readable(all)) else {
            return Vec::new();
        };
        let exited = self.watched.extract_if(.., |(_, exit)| is_readable(exit));
        let unwatch = |(pid, exit)| {
            // Closing is not enough: a child forked meanwhile shares the descriptor.
            let _ = epoll::delete(all, exit);
            pid
        };
        exited.map(unwatch).collect()
    }
}
