//! The tools that list and take back changes. They run under a supervisor of the caller's task, so
//! that they can do just what the agent's own `execgate changes`, `undo` and their kin could.

use anyhow::{Result, ensure};
use execgate_undo::verbs::{Selection, UndoRequest, UndoResult, When};

use super::caller::Caller;
use super::child::{printed, reply, run_as_agent};
use super::cutting::{self, MAX_STEPS};
use super::schema::{
    ListChanges, Mark, Marked, PAGE_BYTES, Page, Redo, Show, StepList, Undo, UndoOutcome,
};
use super::wording::name_tools;
use crate::output::text::whole_end;
use crate::report::changes::describe_undo;

pub async fn list(caller: &Caller<'_>, request: ListChanges) -> Result<StepList> {
    let mut words = vec!["changes".to_owned(), "--json".to_owned()];
    words.push(format!("--limit={MAX_STEPS}"));
    words.extend(request.step.map(|step| format!("--step={step}")));
    words.extend(request.diff.then(|| "--diff".to_owned()));
    words.push("--".to_owned());
    words.extend(request.paths);
    let mut steps: Vec<_> = reply(&run_as_agent(caller, &words).await?)?;
    let truncated = cutting::cut_steps(&mut steps);
    Ok(StepList { steps, truncated })
}

pub async fn undo(caller: &Caller<'_>, undo: Undo) -> Result<UndoOutcome> {
    let request = UndoRequest {
        selection: Selection {
            steps: undo.step.into_iter().chain(undo.steps).collect(),
            paths: undo.paths.into_iter().map(Into::into).collect(),
            ..Selection::default()
        },
        // The verb tells a time from a name.
        to: undo.to.map(When::Named),
        into: undo.into.map(Into::into),
        is_redo: false,
        is_dry_run: undo.dry_run,
        is_forced: undo.force,
        keeps_new: undo.keep_new,
        skips_conflicts: undo.skip_conflicts,
    };
    carry_out(caller, &request).await
}

pub async fn redo(caller: &Caller<'_>, redo: Redo) -> Result<UndoOutcome> {
    let request = UndoRequest {
        is_redo: true,
        is_dry_run: redo.dry_run,
        is_forced: redo.force,
        skips_conflicts: redo.skip_conflicts,
        ..UndoRequest::default()
    };
    carry_out(caller, &request).await
}

async fn carry_out(caller: &Caller<'_>, request: &UndoRequest) -> Result<UndoOutcome> {
    let mut result: UndoResult = reply(&run_as_agent(caller, &command_line(request)).await?)?;
    let mut truncated = cutting::cut_for_message(&mut result);
    let message = name_tools(describe_undo(&result, request).trim_end());
    truncated |= cutting::cut_lists(&mut result);
    Ok(UndoOutcome {
        message,
        result,
        truncated,
    })
}

fn command_line(request: &UndoRequest) -> Vec<String> {
    let verb = if request.is_redo { "redo" } else { "undo" };
    let mut words = vec![verb.to_owned(), "--json".to_owned()];
    let switches = [
        (request.is_dry_run, "--dry-run"),
        (request.is_forced, "--force"),
        (request.keeps_new, "--keep-new"),
        (request.skips_conflicts, "--skip-conflicts"),
    ];
    let given = switches.into_iter().filter(|(is_on, _)| *is_on);
    words.extend(given.map(|(_, switch)| switch.to_owned()));
    if let Some(When::Named(when)) = &request.to {
        words.push(format!("--to={when}"));
    }
    words.extend((request.into.iter()).map(|folder| format!("--into={}", folder.display())));
    let Selection { steps, paths, .. } = &request.selection;
    words.extend(steps.iter().map(|step| format!("--step={step}")));
    words.push("--".to_owned());
    words.extend(paths.iter().map(|path| path.display().to_string()));
    words
}

pub async fn show(caller: &Caller<'_>, Show { path, step, offset }: Show) -> Result<Page> {
    let mut words = vec!["show".to_owned()];
    words.extend(step.map(|step| format!("--step={step}")));
    words.extend(["--".to_owned(), path]);
    let output = run_as_agent(caller, &words).await?;
    let content = crate::secrets::Secrets::current().mask(printed(&output)?).0;
    ensure!(
        !content.contains(&0),
        "it is not text; `undo` with `into` writes it to a folder"
    );
    let rest = content.get(offset..).unwrap_or_default();
    let more = rest.len() > PAGE_BYTES;
    let page = match more {
        true => whole_end(&rest[..PAGE_BYTES]),
        false => rest,
    };
    Ok(Page {
        text: String::from_utf8_lossy(page).into_owned(),
        next_offset: (offset + page.len()) as u64,
        more,
        ..Page::default()
    })
}

pub async fn mark(caller: &Caller<'_>, Mark { name }: Mark) -> Result<Marked> {
    let words = ["mark", "--", &name].map(String::from);
    printed(&run_as_agent(caller, &words).await?)?;
    Ok(Marked { mark: name })
}
