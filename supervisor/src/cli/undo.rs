//! `execgate undo` and `execgate redo`: take back what commands did, or what an undo did.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use execgate_gate::sys::exit;
use execgate_gate::sys::trace::Harmless;
use execgate_undo::model::Nanos;
use execgate_undo::verbs::{UndoRequest, When};
use jiff::ZonedDateTime;

use super::changes::{StepOptions, WorkspaceOption};
use crate::config::paths::resolve;
use crate::outermost::changes;
use crate::output::printer::{print, warn};
use crate::output::text::json_line;
use crate::output::time::parse_moment;
use crate::recording::undo_entry;
use crate::report::changes::{describe_undo, explain_conflicts};

/// There was a conflict, or nothing to undo.
const UNCHANGED: u8 = 1;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(clap::Args)]
pub struct UndoArgs {
    #[command(flatten)]
    steps: StepOptions,
    /// Take back every step since then: a step, a mark, a time such as 02:00, or an age such as 90m
    #[arg(long, value_name = "WHEN", conflicts_with = "step")]
    to: Option<String>,
    /// Leave the files that were created
    #[arg(long)]
    keep_new: bool,
    /// Write the old versions into this folder, and change nothing else
    #[arg(long, value_name = "DIR", conflicts_with_all = ["force", "keep_new", "skip_conflicts"])]
    into: Option<PathBuf>,
    #[command(flatten)]
    manner: Manner,
    /// Take back only these files or folders, each from the newest step that changed it
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct RedoArgs {
    #[command(flatten)]
    workspace: WorkspaceOption,
    #[command(flatten)]
    manner: Manner,
}

// The options that `undo` and `redo` share. As a doc comment, this would be their help.
#[derive(clap::Args)]
struct Manner {
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Put the exact old bytes over later changes, which are kept in turn
    #[arg(long)]
    force: bool,
    /// Take back all that has no conflict
    #[arg(long)]
    skip_conflicts: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: UndoArgs) -> Result<u8> {
    let when = |text: String| match parse_moment(&text, &ZonedDateTime::now()) {
        Some(time) => When::Time(
            Nanos::try_from(time.as_nanosecond()).unwrap_or(if time.as_second() < 0 {
                0
            } else {
                Nanos::MAX
            }),
        ),
        None => When::Named(text),
    };
    let request = UndoRequest {
        selection: args.steps.selection(&args.paths)?,
        to: args.to.map(when),
        keeps_new: args.keep_new,
        into: args.into.map(|folder| resolve(&folder).into()),
        ..UndoRequest::default()
    };
    carry_out(request, &args.manner)
}

pub fn redo(args: RedoArgs) -> Result<u8> {
    let request = UndoRequest {
        selection: args.workspace.selection(),
        is_redo: true,
        ..UndoRequest::default()
    };
    carry_out(request, &args.manner)
}

fn carry_out(request: UndoRequest, manner: &Manner) -> Result<u8> {
    let request = UndoRequest {
        is_dry_run: manner.dry_run,
        is_forced: manner.force,
        skips_conflicts: manner.skip_conflicts,
        ..request
    };
    let (is_watched, mut last, mut has_shown) = (io::stderr().is_terminal(), Instant::now(), false);
    let result = changes::undo(&request, &mut |done, total| {
        if is_watched && last.elapsed() > PROGRESS_INTERVAL {
            write!(io::stderr(), "{CLEAR_LINE}restoring {done} of {total}")
                .or_log("showing progress");
            (last, has_shown) = (Instant::now(), true);
        }
    });
    if has_shown {
        write!(io::stderr(), "{CLEAR_LINE}").or_log("clearing the progress line");
    }
    let mut result = result?;
    explain_conflicts(&mut result);
    if let Some(Err(error)) = request.into.is_none().then(|| undo_entry::log(&result)) {
        warn(&format!("the undo was not logged: {error:#}"));
    }
    match manner.json {
        true => print(&json_line(&result)?)?,
        false => print(&describe_undo(&result, &request))?,
    }
    Ok(match result.has_effect() {
        _ if !result.failed.is_empty() => exit::FAILED,
        false => UNCHANGED,
        true => 0,
    })
}
