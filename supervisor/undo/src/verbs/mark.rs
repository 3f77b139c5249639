//! Naming a moment, to go back to it later. A mark is a step with no changes.

use std::path::Path;

use anyhow::{Context, Result};
use execgate_gate::nesting::is_within;
use serde::{Deserialize, Serialize};

use crate::capture::Recorder;
use crate::log::{Budget, Progress, Store};
use crate::model::{Actor, Header};

#[derive(Clone, Deserialize, Serialize)]
pub enum MarkName {
    Given(String),
    /// `prompt-N`, for the task's next prompt.
    NextPrompt,
}

/// Returns the mark's name. `header` says whose it is.
pub fn mark(store: &Store, name: &MarkName, header: Header) -> Result<String> {
    let log = store.load()?;
    // Open steps have to end here, or they would lie on both sides of the mark. A server's goes back
    // whole in any case.
    let is_nearby = |other: &Path| {
        other.starts_with(&header.workspace) || Path::new(&header.workspace).starts_with(other)
    };
    let open = log.steps.iter().filter(|step| {
        step.progress == Progress::Open
            && !step.is_servers()
            && !step.header.actor.takes_back()
            && step.header.actor != Actor::Mark
    });
    let is_meant = |other: &Header| {
        is_nearby(other.workspace.as_ref())
            && (header.task.is_none() || is_within(other.task.as_deref(), header.task.as_deref()))
    };
    store.claim(&Vec::from_iter(open.filter(|step| is_meant(&step.header))))?;

    let name = match name {
        MarkName::Given(name) => name.clone(),
        MarkName::NextPrompt => {
            let marks = log
                .steps
                .iter()
                .map(|step| &step.header)
                .filter(|other| other.actor == Actor::Mark && other.task == header.task);
            let numbers = marks.filter_map(|mark| {
                mark.command
                    .as_ref()?
                    .strip_prefix("prompt-")?
                    .parse::<u32>()
                    .ok()
            });
            format!("prompt-{}", numbers.max().unwrap_or(0).saturating_add(1))
        }
    };
    let header = Header {
        actor: Actor::Mark,
        command: Some(name.clone()),
        ..header
    };
    let mut recorder = Recorder::new(store.clone(), header, Budget::UNLIMITED);
    recorder.begin();
    recorder
        .end()
        .counts
        .step
        .map(|_| name)
        .context("the store cannot be written")
}
