//! What came of an undo, in words and lists that a person or a program can read.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::listing::{ChangedRef, is_gits};
use super::{Insider, UndoRequest, text_of, timestamp};
use crate::apply::LiveDisk;
use crate::log::{Log, Progress, Step};
use crate::model::{Actor, Change, Loss, RefValue, database};
use crate::plan::{Objection, Plan, Request, Target, Verb, Versions, Why};

#[derive(Default, Deserialize, Serialize)]
pub struct UndoResult {
    /// The undo's own step, if it made one.
    pub step: Option<String>,
    pub dry_run: bool,
    /// Newest first; none if there was nothing to undo.
    pub undone: Vec<UndoneStep>,
    /// From inside a supervised tree the lists may be shorter than their counts.
    pub restored_count: usize,
    pub removed_count: usize,
    pub merged_count: usize,
    /// Each is exactly as it was.
    pub restored: Vec<String>,
    /// What the steps had created.
    pub removed: Vec<String>,
    /// Each has gone back and still holds later edits.
    pub merged: Vec<String>,
    /// Those of these paths that are git's own.
    #[serde(rename = "git")]
    pub gits: BTreeSet<String>,
    pub refs: Vec<ChangedRef>,
    /// Unless they were to be skipped, nothing has changed if there are any.
    pub conflicts: Vec<PathProblem>,
    /// Whether the conflicts stop the undo. A dry run lists the rest all the same.
    pub blocked: bool,
    pub unkept: Vec<PathProblem>,
    pub failed: Vec<PathProblem>,
    pub notes: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct UndoneStep {
    pub step: String,
    pub command: Option<String>,
    pub actor: Actor,
    pub workspace: String,
}

#[derive(Default, Deserialize, Serialize)]
pub struct PathProblem {
    pub path: String,
    pub reason: String,
    /// For a conflict: when the file was changed, and by which step if by any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<UndoneStep>,
    /// Whether `--force` gets past it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forceable: bool,
}

impl PathProblem {
    pub(super) fn new(path: &Path, reason: impl ToString) -> Self {
        let (path, reason) = (text_of(path), reason.to_string());
        Self {
            path,
            reason,
            ..Self::default()
        }
    }
}

impl UndoneStep {
    pub(super) fn of(step: &Step) -> Self {
        Self {
            step: step.id.to_string(),
            command: step.header.command.clone(),
            actor: step.header.actor,
            workspace: step.header.workspace.clone(),
        }
    }
}

impl UndoResult {
    /// Whether anything has changed, or in a dry run would.
    pub fn has_effect(&self) -> bool {
        !self.blocked
            && self.restored_count + self.removed_count + self.merged_count + self.refs.len() > 0
    }
}

pub(super) fn set_paths(result: &mut UndoResult, plan: &Plan, is_done: impl Fn(&Path) -> bool) {
    let done = || plan.work.reported.iter().filter(|one| is_done(&one.path));
    let with = |verb| {
        Vec::from_iter(
            done()
                .filter(|one| one.verb == verb)
                .map(|one| text_of(&one.path)),
        )
    };
    (result.restored, result.removed, result.merged) = (
        with(Verb::Restored),
        with(Verb::Removed),
        with(Verb::Merged),
    );
    (
        result.restored_count,
        result.removed_count,
        result.merged_count,
    ) = (
        result.restored.len(),
        result.removed.len(),
        result.merged.len(),
    );
    result.gits = done()
        .filter(|one| is_gits(&one.path, one.role))
        .map(|one| text_of(&one.path))
        .collect();
}

pub(super) fn describe(
    log: &Log,
    plan: &Plan,
    steps: &[&Step],
    disk: &LiveDisk,
    (asked, request): (&UndoRequest, &Request),
    insider: Option<&Insider>,
) -> UndoResult {
    let versions = Versions::new(log, disk, steps.last().map_or(0, |step| step.id.0));
    let mut result = UndoResult {
        dry_run: asked.is_dry_run,
        undone: steps.iter().map(|step| UndoneStep::of(step)).collect(),
        conflicts: plan
            .conflicts
            .iter()
            .map(|one| problem(one, &versions, insider))
            .collect(),
        blocked: !plan.conflicts.is_empty() && !asked.skips_conflicts,
        notes: plan.notes.clone(),
        ..UndoResult::default()
    };
    if !result.blocked || asked.is_dry_run {
        set_paths(&mut result, plan, |_| true);
        for (repository, update) in plan
            .refs
            .iter()
            .flat_map(|(folder, all)| all.iter().map(move |one| (folder, one)))
        {
            result.refs.push(ChangedRef::new(
                repository,
                &update.name,
                update.from.as_ref(),
                update.to.as_ref(),
            ));
            if let (Some(RefValue::Object(id)), None, Some(branch)) = (
                &update.from,
                &update.to,
                update.name.strip_prefix("refs/heads/"),
            ) {
                result
                    .notes
                    .push(format!("the commits of {branch} are still in git, at {id}"));
            }
        }
    }
    let meets_job = |one: &&Objection| {
        matches!(one.why, Why::Running(_)) && !result.blocked && request.paths.is_empty()
    };
    let whole = BTreeSet::from_iter(
        plan.conflicts
            .iter()
            .filter(meets_job)
            .map(|one| one.pick.step.id),
    );
    result.notes.extend(whole.iter().map(|id| {
        format!("all of step {id} stays, since a job that still runs has changed one of its files")
    }));
    for left in &plan.left {
        let PathProblem { path, reason, .. } = problem(left, &versions, insider);
        match left.why {
            Why::Lost(_) => result.unkept.push(PathProblem::new(path.as_ref(), reason)),
            _ => result
                .notes
                .push(format!("{path} stays where it is, since {reason}")),
        }
    }
    for step in steps {
        let (id, outcome) = (step.id, step.outcome());
        result.notes.extend(
            outcome
                .gaps
                .iter()
                .map(|why| match outcome.items().is_empty() {
                    true => {
                        format!("step {id} may have changed files that cannot be restored: {why}")
                    }
                    false => format!("more may have changed in step {id}: {why}"),
                }),
        );
    }
    let held_open = plan
        .taken
        .iter()
        .filter(|pick| pick.step.is_servers() && !result.blocked);
    let databases = held_open
        .filter_map(|pick| pick.change())
        .filter(|it| it.role.is_database() && it.before.is_some());
    let databases = BTreeSet::from_iter(databases.map(|it| database::main_file(&it.path)));
    result.notes.extend(databases.iter().map(|path| {
        format!(
            "a server had {} open, so what anyone else wrote to it meanwhile goes back too",
            path.display()
        )
    }));
    for step in &plan.choice.passed_over {
        let (id, command) = (step.id, step.header.command.as_deref().unwrap_or_default());
        result.notes.push(match step.outcome().gaps.first().filter(|_| step.progress == Progress::Unreadable) {
            Some(why) => format!("passed over step {id}: {why}"),
            None => format!("passed over what `{command}` changed in the background; `execgate undo --step {id}` takes that back once it has stopped{}", how_to_stop(step).filter(|_| step.is_live).map(|how| format!(" ({how})")).unwrap_or_default()),
        });
    }
    if let Target::Since(moment) = request.target {
        let began_before = |step: &&&Step| !moment.precedes(step, step.id.0);
        result
            .notes
            .extend(steps.iter().filter(began_before).map(|step| {
                format!(
                    "step {} began before that moment, and goes back whole",
                    step.id
                )
            }));
    }
    let untouched = plan.choice.untouched.iter().map(|path| path.display());
    result
        .notes
        .extend(untouched.map(|path| format!("no change to {path} is left to undo")));
    result.notes.extend(
        plan.choice
            .untouched
            .iter()
            .filter_map(|path| moved_folder_above(log, path, insider)),
    );
    result
}

fn moved_folder_above(log: &Log, path: &Path, insider: Option<&Insider>) -> Option<String> {
    let mut changes = log
        .steps
        .iter()
        .rev()
        .filter(|step| insider.is_none_or(|asker| asker.owns(&step.header)))
        .flat_map(|step| log.standing(step).filter_map(|item| step.change(item)));
    let is_above = |change: &&Change| change.paths().any(|folder| path.starts_with(folder));
    let moved = changes.find(|change| change.moves_folder() && is_above(change))?;
    let (from, to) = (moved.path.display(), moved.left_at().display());
    Some(format!(
        "{from} was moved to {to}; name the folder to move it back, and then earlier changes in it can be undone"
    ))
}

fn how_to_stop(step: &Step) -> Option<String> {
    let outcome = step.outcome();
    let job = outcome
        .job
        .as_ref()
        .map(|job| format!("`execgate jobs kill {job}` stops it"));
    job.or_else(|| Some(format!("`kill {}` stops it", outcome.leader.as_ref()?.pid)))
}

fn problem(objection: &Objection, versions: &Versions, insider: Option<&Insider>) -> PathProblem {
    let is_visible = |step: &Step| insider.is_none_or(|asker| asker.owns(&step.header));
    let Objection {
        pick,
        path,
        why,
        now,
    } = objection;
    let (reason, forceable) = match why {
        Why::Changed => ("it has changed since".to_owned(), true),
        Why::Overlaps => ("the same lines have changed since".to_owned(), true),
        Why::Gone => (Loss::Vanished.to_string(), true),
        Why::InTheWay => ("something else has been put there since".to_owned(), true),
        Why::Shared(id) => (
            format!("step {id} wrote to it meanwhile, and would lose that; undo the two together"),
            true,
        ),
        Why::Running(id) if !versions.log.step(*id).is_some_and(is_visible) => (
            "another task has changed it and still runs".to_owned(),
            false,
        ),
        Why::Running(id) => {
            let step = versions.log.step(*id);
            let command = step
                .and_then(|step| step.header.command.as_deref())
                .unwrap_or_default();
            // Only the later steps of a command know that it has become a job.
            let owner = step.map(|step| &step.header.owner);
            let mut own = versions
                .log
                .steps
                .iter()
                .rev()
                .filter(|step| Some(&step.header.owner) == owner);
            let how = own
                .find_map(how_to_stop)
                .unwrap_or("wait for its end".to_owned());
            (
                format!("`{command}` has changed it and still runs; {how}"),
                false,
            )
        }
        Why::Open(process) => (
            format!("{process} has this database open; stop it first"),
            false,
        ),
        Why::RefMoved => ("someone has moved it since".to_owned(), true),
        Why::ObjectsPruned => (
            "git has since pruned commits that it needs".to_owned(),
            false,
        ),
        Why::Lost(loss) => (loss.to_string(), false),
        Why::Superseded => ("git has a newer one".to_owned(), false),
    };
    let mut problem = PathProblem {
        forceable,
        ..PathProblem::new(path, reason)
    };
    if forceable && !matches!(why, Why::RefMoved | Why::Shared(_)) {
        let is_what_is_there = |(_, change): &&(&Step, &Change)| match (
            now,
            change.after.as_ref().filter(|_| change.left_at() == path),
        ) {
            (Some(now), Some(left)) => {
                now.looks_like(&left.status) || now.is_folder() && left.status.is_folder()
            }
            (now, left) => now.is_none() && left.is_none(),
        };
        let by = versions
            .later(path, pick.at())
            .iter()
            .rfind(is_what_is_there);
        problem.time = by
            .map(|(step, change)| step.time_at(change.at))
            .or(now.map(|now| now.modified.max(now.changed)))
            .map(timestamp);
        problem.by = by
            .map(|(step, _)| UndoneStep::of(step))
            .filter(|_| by.is_some_and(|(step, _)| is_visible(step)));
    }
    problem
}

/// A command that is started in another folder of a project has that folder as its workspace.
pub(super) fn newer_nearby(
    log: &Log,
    scope: &[&Step],
    plan: &Plan,
    asked: &UndoRequest,
) -> Option<String> {
    let selection = &asked.selection;
    (selection.steps.is_empty() && selection.task.is_none() && selection.paths.is_empty())
        .then_some(())?;
    let own = Path::new(
        scope
            .first()
            .map_or(&selection.folder, |step| &step.header.workspace),
    );
    let is_newer = |step: &&Step| {
        plan.choice
            .steps
            .last()
            .is_none_or(|&chosen| chosen < step.id)
    };
    let is_nearby =
        |other: &Path| other.is_absolute() && (other.starts_with(own) || own.starts_with(other));
    let step = log.steps.iter().rev().take_while(is_newer).find(|step| {
        matches!(step.header.actor, Actor::Command | Actor::Harness)
            && is_nearby(step.header.workspace.as_ref())
            && scope
                .binary_search_by_key(&step.id, |step| step.id)
                .is_err()
            && !log.is_undone(step)
    })?;
    let (id, workspace) = (step.id, &step.header.workspace);
    Some(format!(
        "the workspace {workspace} has a newer step: `execgate changes --step {id}`"
    ))
}
