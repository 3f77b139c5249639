//! Telling the audit log of an undo. Inside a tree, the outermost supervisor does, since only it
//! can be sure to reach its log.

use anyhow::{Result, bail};
use execgate_gate::nesting;
use execgate_undo::verbs::UndoResult;
use serde::{Deserialize, Serialize};

use super::recorder::Recorder;
use crate::config::setup::{CommonOptions, Setup};
use crate::store::audit::{LoggedVerdict, Notice};

/// So many restored paths are named.
const MAX_PATHS: usize = 100;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct UndoEntry {
    own_step: Option<String>,
    summary: String,
    paths: Vec<String>,
}

impl UndoEntry {
    pub fn write(&self, recorder: &mut Recorder) -> Result<()> {
        let notice = Notice {
            id: self.own_step.as_deref(),
            message: Some(&self.summary),
            argv: &self.paths,
            ..Notice::default()
        };
        recorder.note(LoggedVerdict::Undo, &notice)
    }
}

/// Logs an undo that has restored something.
pub fn log(result: &UndoResult) -> Result<()> {
    if result.dry_run || !result.has_effect() {
        return Ok(());
    }
    let steps: Vec<_> = result.undone.iter().map(|one| one.step.as_str()).collect();
    let entry = UndoEntry {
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
    match nesting::call(serde_json::to_string(&entry)?)? {
        Some(fault) if fault.is_empty() => Ok(()),
        Some(fault) => bail!(fault),
        None => {
            let mut setup = Setup::load(&CommonOptions::default())?;
            if let Some(undone) = result.undone.first() {
                setup.workspace = undone.workspace.clone().into();
            }
            entry.write(&mut Recorder::new(&setup))
        }
    }
}
