//! How much memory and processor time a process has taken so far.

use std::ffi::CStr;
use std::time::Duration;

use nix::unistd::Pid;
use procfs::process::{Stat, StatFlags};

use super::process;
use super::status::StatusLines;

/// The name of a supervisor's process. `pkill execgate` is meant for the foreground process, which
/// passes the signal on, so it must not match.
pub const SUPERVISOR_NAME: &CStr = c"gate-supervisor";
/// `USER_HZ` is 100 on every supported architecture.
const MILLIS_PER_TICK: u64 = 10;

#[derive(Clone, Copy)]
pub struct ProcessUsage {
    pub pid: Pid,
    /// The most that it has had in memory.
    pub peak_bytes: u64,
    /// With that of the children that it has waited for.
    pub processor_time: Duration,
    /// Whether it has been killed or has begun to exit. Freeing much memory takes seconds.
    pub is_ending: bool,
    /// As `wait` will give it, once it is ending.
    pub wait_status: i32,
    pub is_supervisor: bool,
}

impl ProcessUsage {
    /// That of a process and of each of its descendants.
    pub fn of_family(first: Pid) -> Vec<Self> {
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(process::stat(first)));
        while let Some(parent) = pending.pop() {
            found.push(Self::from_stat(&parent));
            let (pid, has_one_thread) = (Pid::from_raw(parent.pid), parent.num_threads == 1);
            let candidates = process::possible_children(pid, has_one_thread);
            let all = candidates.filter_map(process::stat);
            pending.extend(all.filter(|child| child.ppid == parent.pid));
        }
        found
    }

    pub fn of(pid: Pid) -> Option<Self> {
        Some(Self::from_stat(&process::stat(pid)?))
    }

    fn from_stat(stat: &Stat) -> Self {
        let pid = Pid::from_raw(stat.pid);
        let ticks = (stat.utime + stat.stime).saturating_add_signed(stat.cutime + stat.cstime);
        // A process that has exited has no memory left to ask about.
        let peak_kibibytes = (stat.vsize > 0)
            .then(|| StatusLines::of(pid)?.numbers::<u64, 1>("VmHWM"))
            .flatten();
        Self {
            pid,
            peak_bytes: peak_kibibytes.map_or(0, |[peak]| peak << 10),
            processor_time: Duration::from_millis(ticks * MILLIS_PER_TICK),
            is_ending: stat.flags & (StatFlags::PF_EXITING | StatFlags::PF_SIGNALED).bits() != 0
                || stat.signal >> (libc::SIGKILL - 1) & 1 == 1,
            wait_status: stat.exit_code.unwrap_or(0),
            is_supervisor: stat.comm.as_bytes() == SUPERVISOR_NAME.to_bytes(),
        }
    }
}
