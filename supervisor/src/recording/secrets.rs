//! Notes which secrets were masked, and explains masks to the agent once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::history::history_writer;
use crate::config::setup::Setup;
use crate::outermost::{self, Request};
use crate::output::files::name_hash;
use crate::store::history::{Happening, HistoryWriter, SecretsNote};
use crate::store::tasks::mark_as_told;

#[derive(Clone)]
pub struct SecretsRecorder {
    /// None inside a supervised tree.
    history: Option<HistoryWriter>,
    state_dir: PathBuf,
    /// Who has been told: the task or, without one, whoever works in the workspace.
    listener: String,
}

/// True once for each listener.
pub fn is_first_mask(state_dir: &Path, listener: &str) -> bool {
    let mark = format!("masks-{}", name_hash(listener.as_bytes(), 16));
    mark_as_told(state_dir, &mark)
}

impl SecretsRecorder {
    pub fn new(setup: &Setup) -> Self {
        let workspace = || setup.workspace.to_string_lossy().into_owned();
        Self {
            history: history_writer(setup),
            state_dir: setup.state_dir.clone(),
            listener: setup.task.clone().unwrap_or_else(workspace),
        }
    }

    /// Has the report list these secrets.
    pub fn record(&self, note: SecretsNote) {
        match &self.history {
            _ if note.hidden.is_empty() && note.landed.is_empty() => {}
            Some(writer) => writer.add(None, Happening::Secrets(note)),
            None => outermost::tell(&Request::Secrets(note)),
        }
    }

    /// Records the names in masks. Returns a line for the agent if it has not seen a mask before.
    pub fn on_masks(&self, names: &BTreeSet<String>) -> Option<String> {
        let name = names.first()?;
        self.record(SecretsNote {
            hidden: names.clone(),
            ..SecretsNote::default()
        });
        // In a harness's sandbox the state folder is read-only.
        let is_first = outermost::try_ask(&Request::FirstMask(self.listener.clone()))
            .unwrap_or_else(|| is_first_mask(&self.state_dir, &self.listener));
        // Gemini CLI would refuse `./.env` once that has been in a command's output.
        is_first.then(|| {
            format!(
                "execgate: [hidden:{name}] stands for a secret, whose real value programs still get. \
                 Use it by name, as in \"${name}\" after `set -a; . \"$PWD/.env\"`, or let the \
                 program read its own file. Never write a mask into a file or a command."
            )
        })
    }
}
