//! Which task a person means by a name. Every verb that is given one asks here.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use execgate_gate::nesting::{self, ScopeSettings, is_part_named, is_within, task_inside};
use execgate_undo::verbs::{ListRequest, Selection};

use crate::config::task::LAST;
use crate::config::{setup, this_program, workspace};
use crate::outermost::changes;
use crate::store::history::{HistoryReader, TaskActivity};
use crate::store::jobs::Job;
use crate::store::steps;
use crate::store::tasks::TaskStore;

/// For a verb that reads a task, which therefore has to be known. `workspace` is the option.
/// A person may call a part by the name that it was begun with, if no other task has that.
pub fn known_task(name: &str, workspace: Option<&Path>) -> Result<String> {
    let (task, state_dir) = (task_named(name, workspace)?, setup::state_dir()?);
    if let Some(enclosing) = nesting::describe()? {
        ensure!(
            enclosing.task.as_ref() == Some(&task) || is_known_part(&task, &state_dir, &enclosing)?,
            "the task {name:?} is unknown here: inside execgate, only its own task and the parts \
             of that can be named"
        );
        return Ok(task);
    }
    if name == LAST || is_in_history(&task, &state_dir) {
        return Ok(task);
    }
    let mut known = tasks_of_records(&state_dir, &task);
    if !known.contains(&task) {
        let log = steps::store(&state_dir).load()?;
        known.extend(log.steps.into_iter().filter_map(|step| step.header.task));
    }
    if known.iter().any(|it| is_within(Some(it), Some(&task))) {
        return Ok(task);
    }
    let history = HistoryReader::open(&state_dir).and_then(|mut all| all.tasks());
    known.extend(history.into_iter().flatten().map(|one| one.task));
    known.retain(|other| is_part_named(other, &task));
    match (known.pop_first(), known.pop_last()) {
        (Some(part), None) => Ok(part),
        (Some(one), Some(other)) => {
            bail!("several tasks have a part {task:?}: name one in full, as {one:?} or {other:?}")
        }
        (None, _) => bail!(
            "nothing is recorded of the task {task:?}: check the id with `{} tasks list`; \
             tasks are forgotten after [undo] keep_days",
            this_program::command()
        ),
    }
}

/// For a verb that may also begin a task. Inside a tree, the result is within the tree's task.
pub fn task_named(name: &str, workspace: Option<&Path>) -> Result<String> {
    let found = match (nesting::describe()?, name) {
        (Some(enclosing), LAST) => enclosing.task,
        (Some(enclosing), _) => Some(task_inside(enclosing.task.as_deref(), name)),
        (None, LAST) => {
            let named = workspace.map(Into::into).or_else(workspace::from_variable);
            let mut tasks = HistoryReader::open(&setup::state_dir()?)?.tasks()?;
            tasks.retain(|one| !one.is_part);
            newest(tasks, &changes::select(named.as_deref(), Vec::new(), None))
        }
        (None, _) => Some(name.to_owned()),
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

// Each store is pruned by itself, and one that is damaged must not hide a task from the others.
fn is_in_history(task: &str, state_dir: &Path) -> bool {
    let found = HistoryReader::open(state_dir).and_then(|mut all| all.has_task(task));
    found.unwrap_or(false)
}

/// The tasks that have retry counts or jobs. `asked` is among them even if its record is damaged.
fn tasks_of_records(state_dir: &Path, asked: &str) -> BTreeSet<String> {
    let store = TaskStore::new(state_dir);
    let counted = store.list().into_iter().flatten().flatten();
    let jobs = Job::all(state_dir).into_iter().flatten();
    let mut tasks = BTreeSet::from_iter(counted.map(|record| record.task));
    tasks.extend(jobs.filter_map(|job| job.read().ok()?.record.task));
    tasks.extend((!matches!(store.load(asked), Ok(None))).then(|| asked.to_owned()));
    tasks
}

fn is_known_part(task: &str, state_dir: &Path, enclosing: &ScopeSettings) -> Result<bool> {
    if is_in_history(task, &enclosing.state_dir) || tasks_of_records(state_dir, task).contains(task)
    {
        return Ok(true);
    }
    let listing = changes::list(&ListRequest {
        selection: changes::select(None, Vec::new(), Some(task.to_owned())),
        with_diffs: false,
        limit: Some(1),
    })?;
    Ok(!listing.steps.is_empty())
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
                is_part: false,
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
