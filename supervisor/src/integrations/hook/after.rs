//! After a command, tells the agent if it destroyed much, or anything outside the workspace.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use execgate_gate::nesting;
use execgate_policy::{printable, quote};
use execgate_undo::model::ChangeKind;
use execgate_undo::verbs::ChangedFile;
use execgate_undo::verbs::ListRequest;
use execgate_undo::verbs::Selection;
use execgate_undo::verbs::StepSummary;

use super::conversation::task_of;
use super::request::HookRequest;
use crate::config::setup::{self, CommonOptions};
use crate::config::this_program;
use crate::output::text::clip;
use crate::report::changes::{self, describe_counts};
use crate::store::files::create_private_folder;

/// Enough for the command's own step to be among them when others run beside it.
const NEWEST_STEPS: usize = 3;
const MANY_FILES: usize = 10;
const MANY_BYTES: u64 = 10 << 20;
const NAMED_FILES: usize = 5;
const MAX_NAME_BYTES: usize = 200;

/// What the agent has not yet been told of its task's newest steps, if that is anything.
pub fn news(request: &HookRequest, options: &CommonOptions) -> Result<Option<String>> {
    // Under an execgate every step is of the outermost one's task, and it lists no others.
    let is_supervised = nesting::describe()?.is_some();
    let task = task_of(request, options).filter(|_| !is_supervised);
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
        .filter(|step| is_worth_telling(step) && mark_as_told(&state_dir, step))
        .map(describe)
        .collect();
    Ok((!lines.is_empty()).then(|| lines.join("\n")))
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
    let stands = step.command.is_some() && !step.undone && step.undoes.is_empty();
    stands && (is_much || losses(step).any(is_grave))
}

/// False if it has been told already. The mark lies among the tasks' records, and goes with them.
fn mark_as_told(state_dir: &Path, step: &StepSummary) -> bool {
    let folder = state_dir.join("tasks");
    let mark = folder.join(format!("{}.told", step.step));
    let made = create_private_folder(&folder)
        .and_then(|()| OpenOptions::new().write(true).create_new(true).open(mark));
    made.err().map(|error| error.kind()) != Some(ErrorKind::AlreadyExists)
}

fn describe(step: &StepSummary) -> String {
    let (outside, inside): (Vec<_>, Vec<_>) = losses(step).partition(|file| is_outside(step, file));
    let list = |title: &str, files: &[&ChangedFile]| {
        let name = |file: &&ChangedFile| {
            let path = Path::new(&file.path);
            let path = path.strip_prefix(&step.workspace).unwrap_or(path);
            quote(clip(&path.to_string_lossy(), MAX_NAME_BYTES)).into_owned()
        };
        let names: Vec<_> = files.iter().take(NAMED_FILES).map(name).collect();
        match files.len() - names.len() {
            _ if files.is_empty() => String::new(),
            0 => format!(" {title}: {}.", names.join(", ")),
            more => format!(" {title}: {} and {more} more.", names.join(", ")),
        }
    };
    let (program, id) = (this_program::command(), &step.step);
    printable(&format!(
        "execgate: the command `{}` changed existing files: {}.{}{} If you did not mean that, \
         `{program} undo --step {id}` brings back what was kept, and `{program} changes --step \
         {id}` lists it all.",
        clip(step.command.as_deref().unwrap_or_default(), MAX_NAME_BYTES),
        describe_counts(&step.counts),
        list("Outside the workspace", &outside),
        list("In the workspace", &inside),
    ))
}
