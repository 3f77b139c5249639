//! Taking steps back: load the log, make a plan, apply it, and say what came of it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use execgate_gate::nesting::{is_within, wholes};
use serde::{Deserialize, Serialize};

use super::result::{PathProblem, UndoResult, describe, newer_nearby, set_paths};
use super::selection::common_rights;
use super::{Insider, MAX_FILES_FOR_INSIDER, Selection, export};
use crate::apply::{LiveDisk, apply};
use crate::capture::Recorder;
use crate::files::PathWalker;
use crate::log::{Budget, Log, Progress, Step, Store};
use crate::model::{Actor, Header, Nanos, StepId};
use crate::plan::{Action, Disk, Moment, Plan, Request, Servers, Target, Versions, choose, plan};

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
    let choice = match is_limited {
        true => choose(&log, &scope, &request, &Servers::new(&log, &own_view)),
        false => Default::default(),
    };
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

    let mut plan = plan(&log, &scope, &disk, &request)?;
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
    let applied = apply(&mut plan, &log, recorder, progress);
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
        .find(|step| !is_within(step.header.task.as_deref(), asker.task.as_deref()))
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
    // One part must not be able to redo another's steps along with its own.
    let has_all =
        |task: &&str| (steps.iter()).all(|step| is_within(step.header.task.as_deref(), Some(task)));
    let task = match newest.task.iter().flat_map(|it| wholes(it)).find(has_all) {
        Some("") => None,
        Some(whole) => Some(whole.to_owned()),
        None => newest.task.clone(),
    };
    Header {
        task,
        actor: if is_redo { Actor::Redo } else { Actor::Undo },
        command: Some(command),
        command_key: None,
        part_key: None,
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
