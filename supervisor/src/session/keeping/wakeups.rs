//! One descriptor for the supervisor's loop, readable once a watched process has exited or an alarm
//! is due. A time-out on the loop's own wait would set a timer again for each call.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use execgate_gate::sys::trace::Harmless;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::unistd::Pid;
use rustix::process::{PidfdFlags, pidfd_open};

#[derive(Default)]
pub struct Wakeups {
    /// Made when first needed.
    sources: Option<(Epoll, TimerFd)>,
    watched: Vec<(Pid, OwnedFd)>,
    alarm: Option<Instant>,
}

fn readable() -> EpollEvent {
    EpollEvent::new(EpollFlags::EPOLLIN, 0)
}

fn is_readable(descriptor: BorrowedFd) -> bool {
    poll(
        &mut [PollFd::new(descriptor, PollFlags::POLLIN)],
        PollTimeout::ZERO,
    )
    .is_ok_and(|ready| ready > 0)
}

impl Wakeups {
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.sources.as_ref().map(|(all, _)| all.0.as_fd())
    }

    fn sources(&mut self) -> Option<&(Epoll, TimerFd)> {
        let make = || {
            let all = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
            let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
            all.add(&timer, readable()).map(|()| (all, timer))
        };
        self.sources = self.sources.take().or_else(|| make().ok());
        self.sources.as_ref()
    }

    /// Returns false if the process is gone already.
    pub fn watch(&mut self, pid: Pid) -> bool {
        let mut add = || {
            let exit = pidfd_open(
                rustix::process::Pid::from_raw(pid.as_raw())?,
                PidfdFlags::empty(),
            )
            .ok()?;
            self.sources()?.0.add(&exit, readable()).ok()?;
            Some((pid, exit))
        };
        add().map(|watch| self.watched.push(watch)).is_some()
    }

    /// The watched processes that have exited since the last call.
    pub fn take_exits(&mut self) -> Vec<Pid> {
        let may_have_any =
            |(all, _): &&(Epoll, _)| !self.watched.is_empty() && is_readable(all.0.as_fd());
        let Some((all, _)) = self.sources.as_ref().filter(may_have_any) else {
            return Vec::new();
        };
        let unwatch = |(pid, exit)| {
            // Closing is not enough: a child forked meanwhile shares the descriptor.
            all.delete(exit).or_log("ending the watch on a process");
            pid
        };
        self.watched
            .extract_if(.., |(_, exit)| is_readable(exit.as_fd()))
            .map(unwatch)
            .collect()
    }

    /// Makes sure of a wake-up no later than `at`.
    pub fn wake_by(&mut self, at: Instant) {
        if self.alarm.is_none_or(|alarm| at < alarm) {
            self.alarm = Some(at);
            // Zero would switch the timer off.
            let delay = at
                .saturating_duration_since(Instant::now())
                .max(Duration::from_nanos(1));
            if let Some((_, timer)) = self.sources() {
                timer
                    .set(
                        Expiration::OneShot(delay.into()),
                        TimerSetTimeFlags::empty(),
                    )
                    .or_log("setting an alarm");
            }
        }
    }

    /// Whether the alarm is due. If so, it is off from now on.
    pub fn take_alarm(&mut self) -> bool {
        let is_due = self
            .alarm
            .take_if(|alarm| *alarm <= Instant::now())
            .is_some();
        if let Some((_, timer)) = self.sources.as_ref().filter(|_| is_due) {
            timer.unset().or_log("clearing an alarm");
        }
        is_due
    }
}
