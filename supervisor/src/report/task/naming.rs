//! Which task a person means by a name. Every verb that is given one asks here.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use execgate_gate::nesting;
use execgate_undo::verbs::Selection;

use crate::config::{setup, this_program, workspace};
use crate::outermost::changes;
use crate::store::history::{HistoryReader, TaskActivity};
use crate::store::jobs::Job;
use crate::store::steps;
use crate::store::tasks::TaskStore;

/// Stands for the newest task.
const LAST: &str = "last";

/// For a verb that reads a task, which therefore has to be known. `workspace` is the option.
pub fn known_task(name: &str, workspace: Option<&Path>) -> Result<String> {
    let task = task_named(name, workspace)?;
    if let Some(enclosing) = nesting::describe()? {
        ensure!(
            enclosing.task.as_ref() == Some(&task),
            "the task {task:?} is unknown here: inside execgate, only its own task can be named"
        );
        return Ok(task);
    }
    ensure!(
        name == LAST || is_recorded(&task)?,
        "nothing is recorded of the task {task:?}: check the id with `{} tasks list`; \
         tasks are forgotten after [undo] keep_days",
        this_program::command()
    );
    Ok(task)
}

/// For a verb that may also begin a task.
pub fn task_named(name: &str, workspace: Option<&Path>) -> Result<String> {
    if name != LAST {
        return Ok(name.to_owned());
    }
    let found = match nesting::describe()? {
        Some(enclosing) => enclosing.task,
        None => {
            let named = workspace.map(Into::into).or_else(workspace::from_variable);
            let tasks = HistoryReader::open(&setup::state_dir()?)?.tasks()?;
            newest(tasks, &changes::select(named.as_deref(), Vec::new(), None))
        }
    };
    found.with_context(|| format!("there is no task for {LAST:?} to stand for"))
}

/// A task of this repository comes first, then one of the nearest workspace around the folder, and
/// then any other.
fn newest(tasks: Vec<TaskActivity>, here: &Selection) -> Option<String> {
    let top = (here.repository.as_ref()).filter(|_| !here.is_named);
    let nearness = |one: &TaskActivity| {
        let is_around = Path::new(&here.folder).starts_with(&one.workspace);
        match top.is_some_and(|top| Path::new(&one.workspace).starts_with(top)) {
            true => Some(usize::MAX),
            false => is_around.then_some(one.workspace.len()),
        }
    };
    let is_allowed = |one: &TaskActivity| !here.is_named || nearness(one).is_some();
    let nearest = tasks.into_iter().filter(is_allowed).max_by_key(nearness);
    nearest.map(|one| one.task)
}

/// Each store is pruned by itself, and one that is damaged must not hide a task from the others.
fn is_recorded(task: &str) -> Result<bool> {
    let state_dir = setup::state_dir()?;
    let is_it = |other: &Option<String>| other.as_deref() == Some(task);
    let in_history = || HistoryReader::open(&state_dir).and_then(|mut all| all.has_task(task));
    let is_of_task = |job: &Job| job.read().is_ok_and(|seen| is_it(&seen.record.task));
    if in_history().unwrap_or(false)
        || !matches!(TaskStore::new(&state_dir).load(task), Ok(None))
        || Job::all(&state_dir).is_ok_and(|jobs| jobs.iter().any(is_of_task))
    {
        return Ok(true);
    }
    let log = steps::store(&state_dir).load()?;
    Ok(log.steps.iter().any(|step| is_it(&step.header.task)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_task_is_looked_for_nearby_first() {
        let last = |folder: &str, repository: Option<&str>, is_named| {
            let places = ["/h/a", "/h/a/sub", "/h/b", "/h/b", "/h", "/other"];
            let tasks = (0..).zip(places).map(|(number, place)| TaskActivity {
                task: format!("{number}"),
                workspace: place.to_owned(),
                active: jiff::Timestamp::UNIX_EPOCH,
                command: None,
            });
            let here = Selection {
                folder: folder.to_owned(),
                repository: repository.map(str::to_owned),
                is_named,
                ..Selection::default()
            };
            newest(tasks.collect(), &here)
        };
        assert_eq!(last("/h/a", Some("/h/a"), false).unwrap(), "1");
        assert_eq!(last("/h/a", Some("/h/a"), true).unwrap(), "0");
        assert_eq!(last("/h/b/deep", None, false).unwrap(), "3");
        assert_eq!(last("/away", None, false).unwrap(), "5");
        assert_eq!(last("/away", None, true), None);
    }
}
