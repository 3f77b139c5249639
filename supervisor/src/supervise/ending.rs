//! Ends a whole tree: a request first, then force, until nothing is left. As the subreaper, the
//! supervisor is still the ancestor of whatever has daemonised.

use std::time::{Duration, Instant};

use execgate_gate::proc::process::{self, Snapshot};
use execgate_gate::sys::signal;
use execgate_gate::sys::trace::Harmless;
use nix::unistd::{Pid, getpgrp};

use crate::store::jobs::JobStatus;

/// The time between the request and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// Inner supervisors get this much longer, to record how their own trees ended.
const INNER_GRACE: Duration = Duration::from_secs(2);
const ROUND: Duration = Duration::from_millis(20);
/// A process that survives SIGKILL for this long is stuck in the kernel or not ours to kill.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Ending {
    pub status: JobStatus,
    forced_from: Instant,
    /// Groups in it may hold strangers.
    callers_session: Pid,
    pub next_round: Instant,
}

impl Ending {
    /// Starts with `request`, or with force if there is none.
    pub fn begin(
        status: JobStatus,
        request: Option<i32>,
        callbacks: &[Pid],
        callers_session: Pid,
    ) -> Self {
        let mut forced_from = Instant::now();
        if let Some(signal) = request {
            forced_from += GRACE;
            for process in process::descendants(callbacks) {
                process.signal(signal);
                process.signal(libc::SIGCONT);
            }
        }
        Self {
            status,
            forced_from,
            callers_session,
            next_round: forced_from,
        }
    }

    /// Kills what is there now. Returns false once there is no point in waiting for it.
    pub fn force(&mut self, callbacks: &[Pid], inner_supervisors: &[Pid]) -> bool {
        let elapsed = self.forced_from.elapsed();
        let is_spared = |p: &Snapshot| elapsed < INNER_GRACE && inner_supervisors.contains(&p.pid);
        // A process that keeps forking and exiting is gone before a whole scan ends, so children
        // are killed as they are found, with their groups. Until they are reaped, no id is reused.
        let is_target = |p: &Snapshot| !callbacks.contains(&p.pid) && !is_spared(p);
        for child in process::children(Pid::this()).filter(is_target) {
            signal::send(child.pid, libc::SIGKILL).or_log("killing a process");
            let is_trees_own = child.group == child.pid || child.session != self.callers_session;
            // An inner `run` shares its group with its supervisor, which may be spared.
            if is_trees_own
                && child.group.as_raw() > 1
                && child.group != getpgrp()
                && (inner_supervisors.is_empty() || elapsed >= INNER_GRACE)
            {
                signal::send(Pid::from_raw(-child.group.as_raw()), libc::SIGKILL)
                    .or_log("killing a process group");
            }
        }
        for process in process::descendants(callbacks)
            .iter()
            .filter(|process| !is_spared(process))
        {
            process.signal(libc::SIGKILL);
        }
        let is_patient = elapsed < PATIENCE;
        self.next_round = Instant::now() + if is_patient { ROUND } else { PATIENCE };
        is_patient
    }
}
