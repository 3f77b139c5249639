//! Finds the task that is meant, and reads all that the stores have of it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};
use execgate_gate::nesting::{self, ScopeSettings, is_within};
use execgate_undo::verbs::{AftermathRequest, ListRequest, Selection};
use jiff::SignedDuration;

use super::assemble::StoryDraft;
use super::story::{StoryJob, StoryMark, TaskStory};
use crate::config::setup;
use crate::outermost::changes;
use crate::recording::command_text::for_people;
use crate::store::history::{Happening, HistoryReader, HistoryRecord, RecordHead};
use crate::store::jobs::{Job, JobStatus};

/// Calls without a task are one story back to a pause as long as this.
const LONG_PAUSE: SignedDuration = SignedDuration::from_hours(8);
/// Only so many of the newest steps get diffs.
pub const MAX_STEPS_WITH_DIFFS: usize = 200;

/// The task that `selection` names, else the caller's own, else the workspace's last one.
pub fn gather(mut selection: Selection) -> Result<(TaskStory, Selection)> {
    let (enclosing, jobs_dir) = (nesting::describe()?, setup::state_dir()?);
    let state_dir = enclosing
        .as_ref()
        .map_or(&jobs_dir, |around| &around.state_dir);
    let mut history = HistoryReader::open(state_dir)?;
    let named_task = selection.task.clone();
    if selection.task.is_none() && !selection.is_named {
        selection.task = enclosing.as_ref().and_then(|around| around.task.clone());
    }
    let mut workspace = None;
    if selection.task.is_none() || selection.is_named {
        let Some((nearest, task)) = last_around(&mut history, &selection, enclosing.as_ref())?
        else {
            ensure!(
                named_task.is_none(),
                "nothing is recorded of the task {:?} in {:?}",
                named_task.unwrap_or_default(),
                selection.folder
            );
            return Ok((TaskStory::default(), selection));
        };
        selection.is_named = named_task.is_some() || task.is_none();
        workspace = selection.is_named.then(|| nearest.clone());
        (selection.folder, selection.task) = (nearest, task);
    }

    let (task, mut draft) = (&selection.task, StoryDraft::default());
    let is_meant = |head: RecordHead| {
        head.task == *task && workspace.as_ref().is_none_or(|own| *own == head.workspace)
    };
    history.read(is_meant, |record: HistoryRecord| {
        let is_after_pause = |last| record.time.duration_since(last) > LONG_PAUSE;
        let is_end = matches!(record.happening, Happening::End(_));
        if task.is_none() && !is_end && draft.last_time().is_some_and(is_after_pause) {
            draft = StoryDraft::default();
        }
        draft.add(record);
    })?;

    let listing = changes::list(&ListRequest {
        selection: selection.clone(),
        ..ListRequest::default()
    })?;
    // A step begins a moment before its command is recorded.
    let since = draft
        .first_time()
        .filter(|_| task.is_none())
        .map(|first| first - LONG_PAUSE / 2);
    let steps = listing.steps.into_iter().rev();
    let steps = steps.filter(|step| {
        is_within(step.task.as_deref(), task.as_deref()) && Some(step.time) >= since
    });
    let jobs = running_jobs(&jobs_dir, &selection)?;
    let mut story = draft.finish(steps.collect(), jobs);
    story.task.clone_from(task);
    let marks = listing.marks.into_iter();
    let marks = marks.filter(|(_, time)| Some(*time) >= since);
    story.marks = marks.map(|(name, time)| StoryMark { name, time }).collect();

    let aftermath = changes::aftermath(&AftermathRequest {
        selection: selection.clone(),
        since,
    })?;
    (story.lost, story.files) = (aftermath.lost, aftermath.files);
    (story.counts, story.commits) = (aftermath.counts, aftermath.commits);
    super::secrets::hide_and_find(&mut story);
    let warnings = listing.warnings.into_iter().chain(aftermath.warnings);
    story.notes = history.faults().chain(warnings).collect();
    Ok((story, selection))
}

/// The nearest workspace around the selection's folder, and the task that last did something there.
fn last_around(
    history: &mut HistoryReader,
    selection: &Selection,
    enclosing: Option<&ScopeSettings>,
) -> Result<Option<(String, Option<String>)>> {
    let is_around = |head: RecordHead| {
        Path::new(&selection.folder).starts_with(&*head.workspace)
            && match (&selection.task, enclosing) {
                (Some(_), _) => head.task == selection.task,
                (None, Some(around)) => head.task == around.task,
                (None, None) => !head.is_part,
            }
    };
    let mut last: Option<(String, Option<String>)> = None;
    history.read(is_around, |record| {
        // An old job's end, or a late answer, does not make its task the last one.
        let is_new = !matches!(
            record.happening,
            Happening::End(_) | Happening::Question(_) | Happening::Secrets(_)
        );
        let is_nearest = |(known, _): &(String, _)| record.workspace.len() >= known.len();
        if is_new && last.as_ref().is_none_or(is_nearest) {
            last = Some((record.workspace, record.task));
        }
    })?;
    Ok(last)
}

fn running_jobs(state_dir: &Path, selection: &Selection) -> Result<Vec<StoryJob>> {
    let mut jobs = Vec::new();
    for job in Job::all(state_dir)? {
        let Ok(seen) = job.read() else { continue };
        let record = seen.record;
        let is_own = is_within(record.task.as_deref(), selection.task.as_deref())
            && (!selection.is_named || Path::new(&record.cwd).starts_with(&selection.folder));
        if is_own && record.status == JobStatus::Background {
            jobs.push(StoryJob {
                job_id: job.id,
                command: for_people(&record.command),
                status: record.status,
                started_at: record.started_at,
                leftovers: record.leftovers,
                waits_for_input: record.prompt.is_some(),
            });
        }
    }
    jobs.sort_by_key(|job| job.started_at);
    Ok(jobs)
}

/// Adds diffs to the newest steps, whose number is bounded because each may be megabytes.
pub fn gather_diffs(story: &mut TaskStory, selection: Selection) -> Result<()> {
    if story.changes.is_empty() {
        return Ok(());
    }
    let listing = changes::list(&ListRequest {
        selection,
        with_diffs: true,
        limit: Some(MAX_STEPS_WITH_DIFFS),
    })?;
    let by_id = listing
        .steps
        .into_iter()
        .map(|step| (step.step, step.files));
    let mut with_diffs: HashMap<_, _> = by_id.collect();
    for step in &mut story.changes {
        if let Some(files) = with_diffs.remove(&step.step) {
            step.files = files;
        }
    }
    super::secrets::withhold_diffs(story);
    Ok(())
}
