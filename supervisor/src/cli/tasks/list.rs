//! `execgate tasks list`: what all the stores have of each task.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Error, Result};
use execgate_gate::nesting::{is_within, wholes};
use execgate_policy::{printable, quote};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{CLEAR, describe, status, to_json};
use crate::output::text::{clip, plural, size};
use crate::output::time::clock_and_age;
use crate::store::history::{HistoryReader, TaskActivity};
use crate::store::jobs::Job;
use crate::store::steps;
use crate::store::tasks::{TaskRecord, TaskStore};

const SHOWN_COMMAND_BYTES: usize = 60;

/// Its jobs and its room take in those of its parts.
pub struct ListedTask {
    record: TaskRecord,
    activity: Option<TaskActivity>,
    running_jobs: Vec<String>,
    log_bytes: u64,
    kept_bytes: u64,
}

#[derive(Default)]
struct Tasks(BTreeMap<String, ListedTask>);

impl Tasks {
    fn get(&mut self, task: &str) -> &mut ListedTask {
        self.0.entry(task.to_owned()).or_insert_with(|| ListedTask {
            record: TaskRecord::new(task),
            activity: None,
            running_jobs: Vec::new(),
            log_bytes: 0,
            kept_bytes: 0,
        })
    }

    /// Changes `task`, and each known task that it is a part of.
    fn add(&mut self, task: &str, change: impl Fn(&mut ListedTask)) {
        self.get(task);
        for whole in wholes(task) {
            self.0.get_mut(whole).map(&change);
        }
    }
}

/// The tasks within `own`, or all, oldest first; and then why any records could not be read.
pub fn gather(state_dir: &Path, own: Option<&str>) -> Result<(Vec<ListedTask>, Vec<Error>)> {
    let (mut tasks, mut faults) = (Tasks::default(), Vec::new());
    for record in TaskStore::new(state_dir).list()? {
        match record {
            Ok(record) => record.clone_into(&mut tasks.get(&record.task).record),
            Err(fault) => faults.push(fault),
        }
    }
    let history = HistoryReader::open(state_dir).and_then(|mut history| history.tasks());
    for activity in history.map_err(|it| faults.push(it)).into_iter().flatten() {
        let task = tasks.get(&activity.task);
        task.activity = Some(activity);
    }
    let kept = steps::store(state_dir).held_by_task();
    for (task, bytes) in kept.map_err(|it| faults.push(it)).into_iter().flatten() {
        tasks.add(&task, |listed| listed.kept_bytes += bytes);
    }
    for job in Job::all(state_dir)? {
        // `jobs list` reports a damaged record.
        let Ok(seen) = job.read() else { continue };
        let (is_running, bytes) = (!seen.record.status.is_over(), job.log_bytes());
        if let Some(task) = &seen.record.task {
            tasks.add(task, |listed| {
                (listed.running_jobs).extend(is_running.then(|| job.id.clone()));
                listed.log_bytes += bytes;
            });
        }
    }
    tasks
        .0
        .retain(|task, _| own.is_none() || is_within(Some(task), own));
    let mut tasks = Vec::from_iter(tasks.0.into_values());
    tasks.sort_by_key(ListedTask::time);
    Ok((tasks, faults))
}

pub fn describe_all(tasks: &[ListedTask]) -> String {
    match tasks {
        [] => "no tasks are recorded\n".to_owned(),
        _ => tasks.iter().map(ListedTask::describe).collect(),
    }
}

impl ListedTask {
    fn time(&self) -> Timestamp {
        let activity = self.activity.as_ref();
        activity.map_or(self.record.updated, |one| one.active)
    }

    pub fn to_json(&self) -> Value {
        let (mut value, activity) = (to_json(&self.record), self.activity.as_ref());
        value["workspace"] = json!(activity.map(|one| &one.workspace));
        value["active"] = json!(activity.map(|one| one.active));
        value["command"] = json!(activity.and_then(|one| one.command.as_ref()));
        value["running_jobs"] = json!(self.running_jobs);
        value["log_bytes"] = json!(self.log_bytes);
        value["kept_bytes"] = json!(self.kept_bytes);
        value
    }

    fn describe(&self) -> String {
        // In a list of runs, "clear" would read as "nothing was lost".
        let shown = Some(status(&self.record)).filter(|&status| status != CLEAR);
        let mut text = describe(&self.record, shown);
        if let Some(one) = &self.activity {
            let command = one.command.as_deref().unwrap_or_default();
            let command = clip(command, SHOWN_COMMAND_BYTES);
            let (time, place) = (clock_and_age(one.active), quote(&one.workspace));
            let line = printable(&format!("{time} in {place}: {command}"));
            text += &format!("  {line}\n");
        }
        if !self.running_jobs.is_empty() {
            let count = plural(self.running_jobs.len(), "running job");
            text += &format!("  {count}: {}\n", self.running_jobs.join(" "));
        }
        if self.log_bytes > 0 || self.kept_bytes > 0 {
            let (logs, kept) = (size(self.log_bytes), size(self.kept_bytes));
            text += &format!("  {logs} of logs, {kept} of kept versions\n");
        }
        text
    }
}
