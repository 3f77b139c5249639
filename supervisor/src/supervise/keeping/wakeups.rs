//! One descriptor for the supervisor's loop, readable once a watched process has exited, a thread is
//! done or an alarm is due. A time-out on the loop's own wait would set a timer again for each call.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use execgate_gate::sys::trace::Harmless;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::unistd::Pid;

use crate::supervise::exits::ExitWatch;

#[derive(Default)]
pub struct Wakeups {
    exits: ExitWatch<Pid>,
    /// Made when first needed.
    timer: Option<TimerFd>,
    alarm: Option<Instant>,
    /// Made when first needed.
    bell: Option<Arc<EventFd>>,
}

/// Wakes the loop when it is dropped.
pub struct Bell(Arc<EventFd>);

impl Drop for Bell {
    fn drop(&mut self) {
        self.0.write(1).map(drop).or_log("waking the loop");
    }
}

impl Wakeups {
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.exits.descriptor()
    }

    /// Returns false if the process is gone already.
    pub fn watch(&mut self, pid: Pid) -> bool {
        self.exits.watch(pid, pid)
    }

    /// The watched processes that have exited since the last call.
    pub fn take_exits(&mut self) -> Vec<Pid> {
        self.exits.take().into_iter().map(|exit| exit.key).collect()
    }

    pub fn bell(&mut self) -> io::Result<Bell> {
        let bell = match self.bell.take() {
            Some(bell) => bell,
            None => {
                let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
                self.exits.also_wake_for(bell.as_fd())?;
                Arc::new(bell)
            }
        };
        Ok(Bell(Arc::clone(self.bell.insert(bell))))
    }

    /// Whether a bell has rung since the last call.
    pub fn take_ring(&self) -> bool {
        self.bell.as_ref().is_some_and(|bell| bell.read().is_ok())
    }

    fn set_timer(&mut self, delay: Duration) -> io::Result<()> {
        let timer = match self.timer.take() {
            Some(timer) => timer,
            None => {
                let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
                self.exits.also_wake_for(timer.as_fd())?;
                timer
            }
        };
        let once = Expiration::OneShot(delay.into());
        Ok(self
            .timer
            .insert(timer)
            .set(once, TimerSetTimeFlags::empty())?)
    }

    /// Makes sure of a wake-up no later than `at`.
    pub fn wake_by(&mut self, at: Instant) {
        if self.alarm.is_none_or(|alarm| at < alarm) {
            self.alarm = Some(at);
            // Zero would switch the timer off.
            let delay = at
                .saturating_duration_since(Instant::now())
                .max(Duration::from_nanos(1));
            self.set_timer(delay).or_log("setting an alarm");
        }
    }

    /// Whether the alarm is due. If so, it is off from now on.
    pub fn take_alarm(&mut self) -> bool {
        let is_due = self
            .alarm
            .take_if(|alarm| *alarm <= Instant::now())
            .is_some();
        if let Some(timer) = self.timer.as_ref().filter(|_| is_due) {
            timer.unset().or_log("clearing an alarm");
        }
        is_due
    }
}
