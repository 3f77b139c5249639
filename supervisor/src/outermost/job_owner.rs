//! Which supervised trees with no task may type into a job.
//!
//! All of them reach the same jobs. But what is typed runs under the job's policy, so it has to come
//! from a tree with that policy. Only the outermost supervisor's word counts.

use anyhow::{Result, ensure};

use super::{Request, ask};
use crate::store::jobs::JobRecord;

const BY_POLICY: &str = "policy ";

/// A tree's task or, without one, its policy.
pub fn name(task: Option<&str>, policy_hash: &str) -> String {
    task.map_or_else(
        || format!("{BY_POLICY}{policy_hash}"),
        |task| format!("task {task}"),
    )
}

/// The [`name`] of the tree that this process is in, if it is in one.
pub fn of_this_process() -> Result<Option<String>> {
    ask(&Request::JobOwner)
}

/// Fails if this process is in a supervised tree, and the job has no task and another policy.
pub fn ensure_may_type(id: &str, record: &JobRecord) -> Result<()> {
    let Some(own) = of_this_process()? else {
        return Ok(());
    };
    let owner = record.owner.as_ref();
    ensure!(
        owner.is_none_or(|owner| *owner == own || !owner.starts_with(BY_POLICY)),
        "job {id} belongs to another task or policy, so only a person outside execgate may type into it"
    );
    Ok(())
}
