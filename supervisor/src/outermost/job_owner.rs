//! Which supervised trees may type into a job.
//!
//! What is typed runs under the job's policy and counts against its task, so one agent must not
//! reach the job of another, or of a person. Any command can start an inner execgate under another
//! task's name, so only the outermost supervisor's word counts.

use anyhow::{Result, ensure};

use super::{Request, ask};
use crate::store::jobs::JobRecord;

/// A tree's task or, without one, its policy.
pub fn name(task: Option<&str>, policy_hash: &str) -> String {
    task.map_or_else(|| format!("policy {policy_hash}"), of_task)
}

fn of_task(task: &str) -> String {
    format!("task {task}")
}

/// The [`name`] of the tree that this process is in, if it is in one.
pub fn of_this_process() -> Result<Option<String>> {
    ask(&Request::JobOwner)
}

/// Fails if this process is in a supervised tree, and the job belongs to a different one.
pub fn ensure_may_type(id: &str, record: &JobRecord) -> Result<()> {
    let Some(own) = of_this_process()? else {
        return Ok(());
    };
    // The first release's records have no owner.
    let owner = (record.owner.clone()).or_else(|| record.task.as_deref().map(of_task));
    ensure!(
        owner.is_none_or(|owner| owner == own),
        "job {id} belongs to another task, so only a person outside execgate may type into it"
    );
    Ok(())
}
