//! A command that collects one job must not become another.
//!
//! Take `exec --background-after 2 -c 'execgate jobs wait ID'`. The wait returns by itself at two
//! seconds, and the supervisor gives the command a moment more to finish.

use std::env;
use std::time::{Duration, Instant};

use execgate_gate::nesting;
use jiff::Timestamp;

use crate::config::setup;
use crate::store::jobs::{JOB_VARIABLE, Job, JobStatus};

/// How long after its threshold a command detaches, if it has waited for a job.
pub(super) fn overtime(threshold: Duration) -> Duration {
    threshold.clamp(Duration::from_secs(1), Duration::from_secs(3))
}

/// Called by a verb that is about to wait for a job. Returns when it has to stop: after `limit`,
/// or when the caller of the command around it has to be answered.
pub fn wait_deadline(limit: Option<Duration>) -> Option<Instant> {
    nesting::announce_job_wait();
    let shortest = limit.into_iter().chain(time_to_threshold()).min()?;
    Instant::now().checked_add(shortest)
}

/// None if no caller waits for the command that this process is a part of.
fn time_to_threshold() -> Option<Duration> {
    let threshold = nesting::describe().ok()??.background_after?;
    let own = Job::find(&setup::state_dir().ok()?, &env::var(JOB_VARIABLE).ok()?).ok()?;
    let record = own.read().ok()?.record;
    let age = Timestamp::now().duration_since(record.started_at?);
    let left = threshold.saturating_sub(age.try_into().unwrap_or_default());
    (record.status == JobStatus::Running).then_some(left)
}
