//! Apply: carries out a plan as an ordinary step, through the same recorder as an agent's calls.
//!
//! All that the plan destroys is stored and synced first. If any of it cannot be, or is no longer
//! as the plan found it, nothing is changed.

mod editor;
mod live_disk;

use std::num::NonZero;
use std::path::PathBuf;
use std::{io, thread};

use execgate_gate::proc::file_call::Writing;
use execgate_gate::sys::trace::Harmless;
use rustix::fs::{Advice, CWD, fadvise};

pub use editor::Editor;
pub use live_disk::LiveDisk;

use crate::capture::{Intent, Recorder};
use crate::files::open_to_read;
use crate::git;
use crate::log::Log;
use crate::model::{Loss, RefChange, StepId, paths};
use crate::plan::{Action, Fate, Operation, Plan, Source};

/// So many operations.
const READ_AHEAD: usize = 1000;

#[derive(Default)]
pub struct Applied {
    /// The undo's own step, if the store could be written.
    pub step: Option<String>,
    pub failed: Vec<(PathBuf, io::Error)>,
    /// False if it failed before the first operation.
    pub has_begun: bool,
}

/// `progress` is told how many operations are done, and of how many.
pub fn apply(
    plan: &mut Plan,
    log: &Log,
    mut recorder: Recorder,
    progress: &mut dyn FnMut(usize, usize),
) -> Applied {
    // Without a journal it can still bring back what has nothing in its place.
    recorder.begin();
    let rights = recorder.header.rights.clone();
    let mut editor = Editor::new(rights.clone(), Some(recorder));
    let mut failed = prepare(plan, &mut editor);
    let (has_begun, mut refs) = (failed.is_empty(), Vec::new());
    // Ending the step takes memory of its own, so these go first.
    let operations = std::mem::take(&mut plan.work.operations);
    if has_begun {
        failed = carry_out(&operations, &mut editor, progress);
    }
    drop(operations);
    for (repository, updates) in plan.refs.iter().filter(|_| has_begun) {
        match git::write_refs(repository, &rights, updates) {
            Err(error) => failed.push((repository.clone(), error)),
            Ok(()) => refs.extend(updates.iter().map(|update| RefChange {
                at: 0,
                repository: repository.clone(),
                name: update.name.clone(),
                before: update.from.clone(),
                after: update.to.clone(),
            })),
        }
    }

    let taken = Vec::from_iter(&plan.taken);
    let by_step = taken.chunk_by(|one, other| one.step.id == other.step.id);
    let took_back = by_step.map(|own| (own[0].step.id, own.iter().map(|pick| pick.item).collect()));
    let took_back: Option<Vec<(StepId, _)>> = failed.is_empty().then(|| took_back.collect());
    let ended = editor
        .recorder
        .take()
        .map(|recorder| recorder.end_with(refs, took_back, &|_, _| {}));
    // Only now, so that an undo that breaks off still finds them.
    for (step, file) in editor.linked_back.iter().filter(|_| failed.is_empty()) {
        let done = log
            .step(*step)
            .zip(file.file_name())
            .map(|(step, name)| step.give_up(name.as_ref(), Loss::LinkedBack));
        // The file is back either way, and the note may only lack the room.
        drop(done);
    }
    let step = ended.and_then(|ended| ended.counts.step);
    Applied {
        step,
        failed,
        has_begun,
    }
}

fn prepare(plan: &Plan, editor: &mut Editor) -> Vec<(PathBuf, io::Error)> {
    let paths = plan.work.operations.iter().flat_map(Operation::paths);
    let mut failed =
        Vec::from_iter(paths.filter_map(|path| Some((path.into(), editor.may_write(path).err()?))));
    let doomed = || {
        plan.work
            .affected
            .iter()
            .filter(|one| one.fate != Fate::Touched)
    };
    for one in Vec::from_iter(doomed().filter(|_| failed.is_empty())) {
        let intent = match one.fate {
            Fate::Rewritten => Intent::Write(Writing::Truncates),
            Fate::Removed | Fate::Touched => Intent::Replace,
        };
        failed.extend(
            editor
                .keep(&one.path, intent, Some(&one.status))
                .err()
                .map(|error| (one.path.clone(), error)),
        );
    }
    if let Some(first) = doomed().find(|one| failed.is_empty() && !one.status.is_folder()) {
        let synced = editor.recorder.as_mut().map_or(Ok(()), Recorder::sync);
        failed.extend(synced.err().map(|error| (first.path.clone(), error)));
    }
    failed
}

/// Small files that were deleted long ago would otherwise be fetched from the disk one at a time.
fn read_ahead<'a>(operations: impl Iterator<Item = &'a Operation>) {
    let stored = |one: &Operation| match &one.action {
        Action::Put {
            source: Source::Stored { file, .. },
            ..
        } => Some(file.to_path_buf()),
        _ => None,
    };
    let files = Vec::from_iter(operations.filter_map(stored));
    let ask = |file: &PathBuf| {
        Ok(fadvise(
            open_to_read(CWD, file)?,
            0,
            NonZero::new(64 << 10),
            Advice::WillNeed,
        )?)
    };
    let all = move || files.iter().try_for_each::<_, io::Result<()>>(ask);
    thread::Builder::new().spawn(all).or_log("reading ahead");
}

/// Goes on after a failure, except with what was to happen at or below the same path.
pub fn carry_out(
    operations: &[Operation],
    editor: &mut Editor,
    progress: &mut dyn FnMut(usize, usize),
) -> Vec<(PathBuf, io::Error)> {
    let (mut failed, mut spoilt) = (Vec::new(), std::collections::HashSet::new());
    for (done, operation) in operations.iter().enumerate() {
        if done % READ_AHEAD == 0 && operations.len() > READ_AHEAD {
            read_ahead(operations.iter().skip(done + READ_AHEAD).take(READ_AHEAD));
        }
        let is_spoilt = !spoilt.is_empty()
            && operation
                .paths()
                .any(|path| path.ancestors().any(|it| spoilt.contains(it)));
        let error = if is_spoilt {
            None
        } else {
            editor.perform(operation).err()
        };
        if is_spoilt || error.is_some() {
            spoilt.extend(operation.paths());
        }
        // A folder that cannot go because of a failure in it has nothing new to say.
        let is_news = |error: &io::Error| {
            error.kind() != io::ErrorKind::DirectoryNotEmpty
                || operation.action != Action::Remove
                || !failed
                    .iter()
                    .any(|(path, _): &(PathBuf, _)| paths::lies_in(path, &operation.path))
        };
        failed.extend(
            error
                .filter(is_news)
                .map(|error| (operation.path.clone(), error)),
        );
        progress(done + 1, operations.len());
    }
    failed
}
