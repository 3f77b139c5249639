//! Taking steps back: load the log, make a plan, apply it, and say what came of it.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::listing::{ChangedRef, is_gits};
use super::selection::common_rights;
use super::{Insider, MAX_FILES_FOR_INSIDER, Selection, export, text_of, timestamp};
use crate::apply::{LiveDisk, apply};
use crate::capture::Recorder;
use crate::files::PathWalker;
use crate::log::{Budget, Log, Progress, Step, Store};
use crate::model::{Actor, Header, Loss, Nanos, RefValue, StepId};
use crate::plan::{
    Action, Disk, Moment, Objection, Plan, Request, Servers, Target, Verb, Versions, Why, choose,
    plan,
};

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct UndoRequest {
    pub selection: Selection,
    pub to: Option<When>,
    pub is_redo: bool,
    pub is_dry_run: bool,
    pub is_forced: bool,
    pub keeps_new: bool,
    pub skips_conflicts: bool,
    /// Absolute.
    pub into: Option<OsString>,
}

#[derive(Clone, Deserialize, Serialize)]
pub enum When {
    /// A step's id, or a mark.
    Named(String),
    Time(Nanos),
}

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

/// `progress` is told how many operations are done, and of how many.
pub fn undo(
    store: &Store,
    asked: &UndoRequest,
    insider: Option<&Insider>,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<UndoResult> {
    let mut result = store.alone(|| undo_alone(store, asked, insider, None, progress))?;
    if insider.is_some() {
        for paths in [
            &mut result.restored,
            &mut result.removed,
            &mut result.merged,
        ] {
            paths.truncate(MAX_FILES_FOR_INSIDER);
        }
        result.gits = result
            .gits
            .into_iter()
            .take(MAX_FILES_FOR_INSIDER)
            .collect();
        for problems in [
            &mut result.conflicts,
            &mut result.unkept,
            &mut result.failed,
        ] {
            problems.truncate(MAX_FILES_FOR_INSIDER);
        }
    }
    Ok(result)
}

/// Once open steps have been ended, `newest` is the last step that may be meant.
fn undo_alone(
    store: &Store,
    asked: &UndoRequest,
    insider: Option<&Insider>,
    newest: Option<StepId>,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<UndoResult> {
    let own_view = LiveDisk::new(Default::default(), PathWalker::default());
    let log = load_when_settled(store, &own_view)?;
    let mut scope = asked.selection.scope(&log, insider)?;
    scope.retain(|step| newest.is_none_or(|newest| step.id <= newest));
    let request = request_of(asked, &log, &scope, insider)?;

    let is_limited =
        scope.iter().any(|step| step.header.rights.is_limited()) || asked.into.is_some();
    let choice = is_limited
        .then(|| choose(&log, &scope, &request, &Servers::new(&log, &own_view)))
        .unwrap_or_default();
    let rights = common_rights(choice.steps.iter().filter_map(|&id| log.step(id)), insider)?;
    let disk = LiveDisk::new(rights.clone(), PathWalker::insistent());
    if let Some(folder) = &asked.into {
        return export::write_into(
            folder.as_ref(),
            &choice,
            &Versions::new(&log, &disk, 0),
            asked.is_dry_run,
            insider,
        );
    }

    let plan = plan(&log, &scope, &disk, &request)?;
    let steps: Vec<_> = plan
        .choice
        .steps
        .iter()
        .rev()
        .filter_map(|&id| log.step(id))
        .collect();
    refuse_what_is_not_allowed(&log, &plan, asked, insider)?;
    let mut result = describe(&log, &plan, &steps, &disk, (asked, &request), insider);
    result
        .notes
        .extend(newer_nearby(&log, &scope, &plan, asked).filter(|_| insider.is_none()));
    // With nothing to give back, going on to the step before would be a surprise.
    let has_nothing = !result.has_effect()
        && (!result.unkept.is_empty() || plan.taken.is_empty() || asked.keeps_new);
    if let (Some(id), true, false) = (
        plan.choice.next,
        has_nothing,
        result.blocked || steps.is_empty(),
    ) {
        result.notes.push(format!(
            "`execgate undo --step {id}` takes back the step before it"
        ));
    }
    if asked.is_dry_run || result.blocked || has_nothing {
        return Ok(result);
    }

    let open: Vec<_> = steps
        .iter()
        .copied()
        .filter(|step| step.progress == Progress::Open)
        .collect();
    if !open.is_empty() {
        // What the command has destroyed since its journal was read is in no plan yet.
        store.claim(&open)?;
        return undo_alone(
            store,
            asked,
            insider,
            log.steps.last().map(|step| step.id),
            progress,
        );
    }
    let recorder = Recorder::new(
        store.clone(),
        header_of_undo(&steps, asked, rights),
        Budget::UNLIMITED,
    );
    let applied = apply(&plan, &log, recorder, progress);
    result.step = applied.step;
    let failed: HashSet<_> = applied.failed.iter().map(|(path, _)| &**path).collect();
    if !failed.is_empty() {
        set_paths(&mut result, &plan, |path| {
            applied.has_begun && !path.ancestors().any(|it| failed.contains(it))
        });
        result
            .refs
            .retain(|moved| applied.has_begun && !failed.contains(Path::new(&moved.repository)));
    }
    result.failed = applied
        .failed
        .iter()
        .map(|(path, error)| PathProblem::new(path, error))
        .collect();
    Ok(result)
}

/// Just after a server has stopped, its supervisor needs a moment to end its step.
fn load_when_settled(store: &Store, disk: &dyn Disk) -> Result<Log> {
    const PATIENCE: Duration = Duration::from_millis(500);
    let (log, start) = (store.load()?, Instant::now());
    let is_ending = |step: &&Step| {
        step.is_live
            && step
                .outcome()
                .leader
                .as_ref()
                .is_some_and(|it| !disk.is_running(it))
    };
    let ending: Vec<_> = log.steps.iter().filter(is_ending).collect();
    while ending.iter().any(|step| step.is_live_now()) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(2));
    }
    if ending.is_empty() {
        Ok(log)
    } else {
        store.load()
    }
}

fn request_of(
    asked: &UndoRequest,
    log: &Log,
    scope: &[&Step],
    insider: Option<&Insider>,
) -> Result<Request> {
    let selection = &asked.selection;
    let target = match &asked.to {
        Some(When::Time(time)) => Target::Since(Moment::Time(*time)),
        Some(When::Named(name)) => {
            let mark = selection
                .marks(log, insider)
                .rfind(|mark| mark.header.command.as_ref() == Some(name));
            let step = name.parse().ok().filter(|&id| log.step(id).is_some());
            let id = step.or(mark.map(|mark| mark.id));
            let id = id.with_context(|| format!("{name:?} is no step, mark, time or age; `execgate changes` lists the steps and marks"))?;
            Target::Since(Moment::Tick(id.0))
        }
        None if !selection.steps.is_empty() => {
            Target::Steps(scope.iter().map(|step| step.id).collect())
        }
        None if asked.is_redo => Target::NewestUndo,
        None if selection.task.is_some() => Target::All,
        None => Target::Newest,
    };
    Ok(Request {
        target,
        paths: selection.paths(),
        // Old versions can be looked at even once they have been undone.
        is_forced: asked.is_forced || asked.into.is_some(),
        keeps_new: asked.keeps_new,
    })
}

fn refuse_what_is_not_allowed(
    log: &Log,
    plan: &Plan,
    asked: &UndoRequest,
    insider: Option<&Insider>,
) -> Result<()> {
    // A step that cannot be read may be the one that is meant, and then an older one is not.
    let is_in_the_way = |id: &StepId| {
        asked.selection.steps.is_empty()
            && plan.choice.steps.first().is_none_or(|oldest| oldest < id)
    };
    if let Some((id, why)) = log.too_new.iter().find(|(id, _)| is_in_the_way(id)) {
        bail!(
            "{why}; name another step with --step, or delete it with `execgate changes prune --step {id}`"
        );
    }
    let mut steps = plan.choice.steps.iter().filter_map(|&id| log.step(id));
    if let Some(step) = steps.find(|step| step.progress == Progress::Unreadable) {
        bail!("step {}: {}", step.id, step.outcome().gaps.join("; "));
    }
    let Some(asker) = insider else {
        return Ok(());
    };
    // A server's steps are added to those that were asked for.
    if let Some(step) = plan
        .choice
        .steps
        .iter()
        .filter_map(|&id| log.step(id))
        .find(|step| step.header.task != asker.task)
    {
        bail!("step {} of another task would have to go back too", step.id);
    }
    let files = plan.work.operations.iter().flat_map(|one| {
        one.paths()
            .map(|path| (path.to_owned(), matches!(one.action, Action::MoveTo(_))))
    });
    let refs = plan
        .refs
        .iter()
        .flat_map(|(folder, updates)| updates.iter().map(|one| (folder.join(&one.name), false)));
    match files
        .chain(refs)
        .find_map(|(path, with_contents)| (asker.protection)(&path, with_contents))
    {
        Some(why) => bail!("{why}"),
        None => Ok(()),
    }
}

fn set_paths(result: &mut UndoResult, plan: &Plan, is_done: impl Fn(&Path) -> bool) {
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

fn describe(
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
    let moved = changes.find(|change| change.moves_folder() && path.starts_with(&change.path))?;
    let (from, to) = (moved.path.display(), moved.left_at().display());
    Some(format!(
        "{from} was moved to {to}; name the folder to move it back"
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
    if forceable && *why != Why::RefMoved {
        let is_what_is_there = |(_, change): &&(&Step, &crate::model::Change)| match (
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
fn newer_nearby(log: &Log, scope: &[&Step], plan: &Plan, asked: &UndoRequest) -> Option<String> {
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

/// `steps` are newest first.
fn header_of_undo(
    steps: &[&Step],
    asked: &UndoRequest,
    rights: execgate_gate::proc::rights::Rights,
) -> Header {
    /// A header is one line, and the items that were taken back are in the records.
    const MAX_NAMED_STEPS: usize = 50_000;
    let is_redo = steps.iter().all(|step| step.header.actor == Actor::Undo) && asked.to.is_none();
    let command = match steps {
        _ if asked.is_redo => "execgate redo".to_owned(),
        [step] => format!("execgate undo --step {}", step.id),
        _ => format!("execgate undo ({} steps)", steps.len()),
    };
    let newest = steps
        .first()
        .map(|step| step.header.clone())
        .unwrap_or_default();
    Header {
        actor: if is_redo { Actor::Redo } else { Actor::Undo },
        command: Some(command),
        command_key: None,
        owner: None,
        rights,
        undoes: steps
            .iter()
            .take(MAX_NAMED_STEPS)
            .map(|step| step.id)
            .collect(),
        ..newest
    }
}
