//! Which jobs a call means: those that its caller reaches, narrowed by `--task` and `--workspace`.
//!
//! A person outside execgate reaches every job. A supervised caller reaches those within its task.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use execgate_gate::nesting::{self, is_within};

use super::policies::PolicyComparison;
use crate::config::paths::resolve;
use crate::config::setup::{self, CommonOptions};
use crate::output::printer::warn;
use crate::report::task::{known_task, task_named};
use crate::store::jobs::{Job, JobRecord};
use crate::store::tasks::MCP_PREFIX;

struct Reach {
    /// None for every task. Jobs with no task are within the empty name.
    task: Option<String>,
    workspace: Option<PathBuf>,
}

impl Reach {
    fn of(options: &CommonOptions) -> Result<Self> {
        let workspace = options.workspace.as_deref();
        let task = match &options.task {
            Some(name) => Some(task_named(name, workspace)?),
            None => nesting::describe()?.map(|around| around.task.unwrap_or_default()),
        };
        let workspace = workspace.map(resolve);
        Ok(Self { task, workspace })
    }

    fn has_task_of(&self, record: &JobRecord) -> bool {
        self.task.is_none() || is_within(record.task.as_deref(), self.task.as_deref())
    }

    fn has_place_of(&self, record: &JobRecord) -> bool {
        let mut places = record.workspace.iter().chain([&record.cwd]);
        (self.workspace.as_ref()).is_none_or(|own| places.any(|it| Path::new(it).starts_with(own)))
    }
}

/// Every verb that is given an id gets its job here.
pub fn find(id: &str, options: &CommonOptions) -> Result<Job> {
    let (job, reach) = (Job::find(&setup::state_dir()?, id)?, Reach::of(options)?);
    if reach.task.is_some() || reach.workspace.is_some() || options.policy.is_some() {
        let record = job.read_or_salvage()?.record;
        ensure!(
            reach.has_task_of(&record) || record.task.is_none() && is_unnamed_client(options)?,
            "job {id} belongs to another task"
        );
        ensure!(
            reach.has_place_of(&record),
            "job {id} belongs to another workspace"
        );
        let is_compared = options.policy.is_some() && record.goes_on();
        if is_compared && PolicyComparison::new(options).differs(&record) {
            warn(&format!("job {id} runs under an older or another policy"));
        }
    }
    Ok(job)
}

/// An MCP client that nobody gave a task is an agent with none, though the server makes one up.
fn is_unnamed_client(options: &CommonOptions) -> Result<bool> {
    let is_made_up = (options.task.as_ref()).is_some_and(|task| task.starts_with(MCP_PREFIX));
    Ok(is_made_up && nesting::describe()?.is_none_or(|around| around.task.is_none()))
}

/// Every verb that is given no id gets its jobs here, oldest first. A task's parts are included.
pub fn find_all(options: &CommonOptions) -> Result<Vec<(Job, JobRecord)>> {
    let (mut jobs, mut reach) = (read_all()?, Reach::of(options)?);
    let has_jobs = jobs.iter().any(|(_, record)| reach.has_task_of(record));
    if let Some(name) = options.task.as_ref().filter(|_| !has_jobs) {
        match known_task(name, options.workspace.as_deref()) {
            // A program may ask about its task before that has begun.
            Err(unknown) if options.json && nesting::describe()?.is_none() => {
                warn(&format!("{unknown:#}"));
            }
            known => reach.task = Some(known?),
        }
    }
    jobs.retain(|(_, record)| reach.has_task_of(record) && reach.has_place_of(record));
    Ok(jobs)
}

#[derive(clap::Args)]
pub struct Own {
    /// The MCP server asks for its client, whose task is `--task`
    #[arg(long, hide = true)]
    own: bool,
}

impl Own {
    /// Like [`find_all`]. But an agent's own task need not have begun, and is never taken for the
    /// short name of another task's part.
    pub fn find_all(
        &self,
        options: &CommonOptions,
        with_taskless: bool,
    ) -> Result<Vec<(Job, JobRecord)>> {
        if !self.own {
            return find_all(options);
        }
        let (reach, mut jobs) = (Reach::of(options)?, read_all()?);
        let takes_taskless = with_taskless && is_unnamed_client(options)?;
        jobs.retain(|(_, it)| reach.has_task_of(it) || takes_taskless && it.task.is_none());
        Ok(jobs)
    }
}

/// A record that cannot be read is reported, and hides no other.
fn read_all() -> Result<Vec<(Job, JobRecord)>> {
    let mut jobs = Vec::new();
    for job in Job::all(&setup::state_dir()?)? {
        let seen = job.read().or_else(|error| {
            if job.exists() {
                warn(&format!("{error:#}"));
            }
            job.read_or_salvage()
        });
        jobs.extend(seen.ok().map(|seen| (job, seen.record)));
    }
    jobs.sort_by_key(|(_, record)| record.started_at);
    Ok(jobs)
}
