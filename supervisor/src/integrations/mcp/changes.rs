//! `list_changes` and `undo`. They run under a supervisor of the caller's task, so that they can do
//! just what the agent's own `execgate changes` and `execgate undo` could.

use anyhow::Result;
use execgate_undo::verbs::StepSummary;
use execgate_undo::verbs::UndoResult;

use super::caller::Caller;
use super::child;
use super::schema::{ListChanges, StepList, Undo, UndoOutcome};
use crate::report::changes::describe_undo;

// A result goes into the model's context. The counts in it are of everything.
const MAX_STEPS: usize = 10;
const MAX_FILES: usize = 200;
const MAX_DIFF_BYTES: usize = 32 << 10;

pub async fn list(caller: &Caller<'_>, request: ListChanges) -> Result<StepList> {
    let mut words = vec!["changes".to_owned(), "--json".to_owned()];
    words.push(format!("--limit={MAX_STEPS}"));
    words.extend(request.step.map(|step| format!("--step={step}")));
    words.extend(request.diff.then(|| "--diff".to_owned()));
    let mut steps: Vec<StepSummary> = child::ask_as_agent(caller, &words).await?;

    let (share, mut room, mut truncated) = (MAX_FILES / steps.len().max(1), MAX_DIFF_BYTES, false);
    for step in &mut steps {
        truncated |= step.files.len() > share;
        step.files.truncate(share);
        for file in &mut step.files {
            truncated |= file.diff.take_if(|diff| diff.len() > room).is_some();
            room -= file.diff.as_ref().map_or(0, String::len);
        }
    }
    Ok(StepList { steps, truncated })
}

pub async fn undo(caller: &Caller<'_>, request: Undo) -> Result<UndoOutcome> {
    let mut words = vec!["undo".to_owned(), "--json".to_owned()];
    words.extend(request.step.map(|step| format!("--step={step}")));
    words.extend(request.dry_run.then(|| "--dry-run".to_owned()));
    words.extend(request.force.then(|| "--force".to_owned()));
    words.push("--".to_owned());
    words.extend(request.paths);
    let mut result: UndoResult = child::ask_as_agent(caller, &words).await?;

    result.restored.truncate(MAX_FILES);
    let message = describe_undo(&result, &Default::default())
        .trim_end()
        .to_owned();
    for problems in [
        &mut result.conflicts,
        &mut result.unkept,
        &mut result.failed,
    ] {
        problems.truncate(MAX_FILES);
    }
    Ok(UndoOutcome { message, result })
}
