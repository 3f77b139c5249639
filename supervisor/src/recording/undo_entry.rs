//! Telling the audit log of an undo. Inside a tree, the outermost supervisor does, since only it
//! can be sure to reach its log.

use anyhow::Result;
use execgate_undo::verbs::UndoResult;

use super::recorder::Recorder;
use crate::config::setup::{CommonOptions, Setup};
use crate::outermost::{self, Request, UndoEntry};
use crate::store::audit::{LoggedVerdict, Notice};

/// An entry names at most this many of the restored paths.
const MAX_PATHS: usize = 100;

pub fn write(entry: &UndoEntry, recorder: &mut Recorder) -> Result<()> {
    let notice = Notice {
        id: entry.own_step.as_deref(),
        message: Some(&entry.summary),
        argv: &entry.paths,
        ..Notice::default()
    };
    recorder.note(LoggedVerdict::Undo, &notice)
}

/// Logs an undo that has restored something.
pub fn log(result: &UndoResult) -> Result<()> {
    if result.dry_run || !result.has_effect() {
        return Ok(());
    }
    let steps: Vec<_> = result.undone.iter().map(|one| one.step.as_str()).collect();
    let entry = || UndoEntry {
        own_step: result.step.clone(),
        summary: format!(
            "Restored {} path(s) of {}.",
            result.restored_count + result.merged_count + result.removed_count + result.refs.len(),
            steps.join(", ")
        ),
        paths: [&result.restored, &result.merged, &result.removed]
            .into_iter()
            .flatten()
            .take(MAX_PATHS)
            .cloned()
            .collect(),
    };
    if outermost::ask::<()>(&Request::LogUndo(entry()))?.is_some() {
        return Ok(());
    }
    let mut setup = Setup::load(&CommonOptions::default())?;
    if let Some(undone) = result.undone.first() {
        setup.workspace = undone.workspace.clone().into();
    }
    write(&entry(), &mut Recorder::new(&setup))
}
