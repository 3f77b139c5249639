//! The store's own clock, which orders changes and tells their age.
//!
//! It is the time since the boot plus an offset that all supervisors share. Setting the wall clock
//! does not move it.

use std::sync::LazyLock;

use rustix::time::{ClockId, clock_gettime};

use crate::files::now;
use crate::model::{SECOND, TICK, Tick};

pub const TICKS_PER_SECOND: Tick = (SECOND / TICK).unsigned_abs();
/// Only the wall clock knows how long the machine was off, and a wrong one must not expire steps.
const LONGEST_PAUSE: Tick = 24 * 60 * 60 * TICKS_PER_SECOND;

/// The year 2900. A later tick comes from a damaged file, and would not fit in an id.
pub(super) const MAX_TICK: Tick = 930 * 365 * LONGEST_PAUSE;

#[derive(Clone, Copy)]
pub struct Clock {
    pub(super) offset: i64,
}

pub fn boot_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| {
        let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        id.unwrap_or_default().trim().to_owned()
    });
    &ID
}

fn since_boot() -> i64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec * (SECOND / TICK) + time.tv_nsec / TICK
}

impl Clock {
    /// A clock for a new boot, in a store whose newest tick is `last`.
    pub(super) fn after(last: Option<Tick>) -> Self {
        let wall = (now() / TICK).unsigned_abs();
        let start = last.map_or(wall, |last| {
            wall.clamp(last.min(MAX_TICK) + 1, last.min(MAX_TICK) + LONGEST_PAUSE)
        });
        let offset = start.cast_signed() - since_boot();
        Self { offset }
    }

    pub fn now(self) -> Tick {
        self.offset
            .saturating_add(since_boot())
            .max(0)
            .unsigned_abs()
    }
}
