//! `execgate jobs list`.

use std::path::Path;

use anyhow::Result;
use execgate_policy::printable;

use crate::config::setup::{self, CommonOptions};
use crate::output::printer;
use crate::output::text::{clip, json_line};
use crate::output::time::clock;
use crate::report::task::known_task;
use crate::store::jobs::{Job, JobRecord, JobStatus};

const SHOWN_COMMAND_BYTES: usize = 100;

pub fn main(options: &CommonOptions) -> Result<()> {
    let resolve = |name| known_task(name, options.workspace.as_deref());
    let task = options.task.as_deref().map(resolve).transpose()?;
    list(&setup::state_dir()?, task.as_deref(), options.json)
}

pub fn summary(record: &JobRecord) -> String {
    let state = match record.exit_code {
        _ if record.prompt.is_some() => "waiting for input".to_owned(),
        Some(code) if record.status.is_over() => format!("{} (exit {code})", record.status.name()),
        _ => record.status.name(),
    };
    let leftovers = if record.leftovers { ", leftovers" } else { "" };
    let started = clock(record.started_at.unwrap_or_default());
    let command = printable(clip(&record.command, SHOWN_COMMAND_BYTES));
    let id = record.job_id.as_deref().unwrap_or_default();
    format!("{id}  {:<22}  {started}  {command}\n", state + leftovers)
}

/// Every job, oldest first. A record that cannot be read is reported, and hides no other.
pub fn read_all(state_dir: &Path) -> Result<Vec<(Job, JobRecord)>> {
    let mut jobs = Vec::new();
    for job in Job::all(state_dir)? {
        let seen = job.read().or_else(|error| {
            if job.exists() {
                printer::warn(&format!("{error:#}"));
            }
            job.read_or_salvage()
        });
        jobs.extend(seen.ok().map(|seen| (job, seen.record)));
    }
    jobs.sort_by_key(|(_, record)| record.started_at);
    Ok(jobs)
}

fn list(state_dir: &Path, task: Option<&str>, as_json: bool) -> Result<()> {
    let records = read_all(state_dir)?.into_iter().map(|(_, record)| record);
    let is_wanted = |record: &JobRecord| {
        record.status != JobStatus::Running
            && task.is_none_or(|task| record.task.as_deref() == Some(task))
    };
    let records: Vec<_> = records.filter(is_wanted).map(JobRecord::redacted).collect();
    let text = match as_json {
        true => json_line(&records)?,
        false => records.iter().map(summary).collect(),
    };
    printer::print(&text)
}
