//! After a command, tells the agent if it destroyed much, anything outside the workspace, or
//! anything that cannot be brought back, and if it left a secret in a file.

use std::path::Path;

use anyhow::Result;
use execgate_gate::nesting;
use execgate_policy::{printable, quote};
use execgate_undo::model::{Actor, ChangeCounts, ChangeKind};
use execgate_undo::verbs::{ChangedFile, ListRequest, Selection, StepSummary};

use super::request::HookRequest;
use crate::config::setup::{self, CommonOptions, Setup};
use crate::config::this_program;
use crate::outermost::changes;
use crate::outermost::{self, Request};
use crate::output::text::clip;
use crate::report::changes::describe_counts;
use crate::report::landed;
use crate::store::tasks::mark_as_told;

/// Enough for the command's own step to be among them when servers and others run beside it.
const NEWEST_STEPS: usize = 5;
const MANY_FILES: usize = 10;
const MANY_BYTES: u64 = 10 << 20;
const NAMED_FILES: usize = 5;
const MAX_NAME_BYTES: usize = 200;

/// What the agent has not yet been told of its task's newest steps, if that is anything.
pub fn news(request: &HookRequest, options: &CommonOptions) -> Result<Option<String>> {
    // Under an execgate every step is of the outermost one's task, and it lists no others.
    let is_supervised = nesting::describe()?.is_some();
    let task = request.session.task(options).filter(|_| !is_supervised);
    let listing = changes::list(&ListRequest {
        selection: Selection {
            task,
            is_named: false,
            ..changes::select(request.cwd.as_deref(), Vec::new(), None)
        },
        with_diffs: false,
        limit: Some(NEWEST_STEPS),
    })?;
    let state_dir = setup::state_dir()?;
    let steps = listing.steps.iter().rev();
    let lines: Vec<_> = steps
        .filter(|step| is_worth_telling(step) && mark_as_told(&state_dir, &step.step))
        .map(describe)
        .chain(outermost::try_ask(&Request::MemoryNews).flatten())
        .chain(landed_secrets(options))
        .collect();
    Ok((!lines.is_empty()).then(|| lines.join("\n")))
}

fn landed_secrets(options: &CommonOptions) -> Option<String> {
    let written: Vec<_> = outermost::try_ask(&Request::WrittenFiles)?;
    // The policy says what is secret.
    written.first().and_then(|_| Setup::load(options).ok())?;
    landed::news(&written, drop).map(|news| printable(&format!("execgate: {news}")))
}

/// What is gone or overwritten. Git replaces its own files all the time, so they count only if
/// the whole repository goes.
fn losses(step: &StepSummary) -> impl Iterator<Item = &ChangedFile> {
    let is_gits = |file: &ChangedFile| file.git && !file.is_repository_gone();
    let files = step.files.iter();
    files.filter(move |file| {
        matches!(file.change, ChangeKind::Deleted | ChangeKind::Modified) && !is_gits(file)
    })
}

fn is_outside(step: &StepSummary, file: &ChangedFile) -> bool {
    !Path::new(&file.path).starts_with(&step.workspace)
}

fn is_worth_telling(step: &StepSummary) -> bool {
    let is_grave =
        |file: &ChangedFile| is_outside(step, file) || !file.kept || file.is_repository_gone();
    let is_much = losses(step).filter(|file| !file.folder).count() >= MANY_FILES
        || losses(step)
            .map(|file| file.bytes)
            .fold(0, u64::saturating_add)
            >= MANY_BYTES;
    let stands = step.actor == Actor::Command && !step.undone;
    stands && (is_much || !step.complete || losses(step).any(is_grave))
}

fn describe(step: &StepSummary) -> String {
    let command = clip(step.command.as_deref().unwrap_or_default(), MAX_NAME_BYTES);
    let existing = ChangeCounts {
        created: 0,
        ..step.counts.clone()
    };
    let mut text = format!("execgate: the command `{command}` ");
    text += &match existing.total() {
        0 => "may have changed existing files.".to_owned(),
        _ => format!("changed existing files: {}.", describe_counts(&existing)),
    };
    let (kept, unkept): (Vec<_>, Vec<_>) = losses(step).partition(|file| file.kept);
    let (outside, inside): (Vec<_>, Vec<_>) = kept.iter().partition(|file| is_outside(step, file));
    text += &list("Not kept", &unkept, step);
    text += &list("Outside the workspace", &outside, step);
    text += &list("In the workspace", &inside, step);
    if let Some(why) = step.notes.first().filter(|_| !step.complete) {
        text += &format!(" Not all of its changes could be seen: {why}.");
    }

    let (program, id) = (this_program::command(), &step.step);
    let advice = match existing.total() > existing.unkept {
        true => format!(
            "If you did not mean that, `{program} undo --step {id}` takes the command back, as far as it was kept."
        ),
        false => "If you did not mean that, tell the user: it cannot be undone.".to_owned(),
    };
    printable(&format!(
        "{text} {advice} `{program} changes --step {id}` lists the files."
    ))
}

/// A sentence that names the first of `files`, or nothing if there are none.
fn list(title: &str, files: &[&ChangedFile], step: &StepSummary) -> String {
    let name = |file: &&ChangedFile| {
        let path = Path::new(&file.path);
        let path = path.strip_prefix(&step.workspace).unwrap_or(path);
        let why = file.reason.as_ref().map(|why| format!(" ({why})"));
        quote(clip(&path.to_string_lossy(), MAX_NAME_BYTES)).into_owned() + &why.unwrap_or_default()
    };
    let names: Vec<_> = files.iter().take(NAMED_FILES).map(name).collect();
    match files.len() - names.len() {
        _ if files.is_empty() => String::new(),
        0 => format!(" {title}: {}.", names.join(", ")),
        more => format!(" {title}: {} and {more} more.", names.join(", ")),
    }
}
