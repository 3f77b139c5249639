//! Listing and undoing changes, from anywhere, and telling people of the result.
//!
//! Inside a supervised tree the store is out of reach, so the outermost supervisor does the work.

mod describe;
mod describe_undo;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use execgate_gate::nesting;
use execgate_undo::log::Store;
use execgate_undo::model::{ChangeCounts, Header};
use execgate_undo::verbs::{
    self, Aftermath, AftermathRequest, ListRequest, Listing, MarkName, Selection, ShowRequest,
    UndoRequest, UndoResult,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::{paths, setup, this_program, workspace};
use crate::store::steps;
pub use describe::{
    Detail, HARNESS, Palette, describe_counts, describe_listing, describe_ref, size,
};
pub use describe_undo::{describe_undo, explain_conflicts};

/// After deleting so much, an agent is told that the space is not free yet.
const LARGE_DELETION_BYTES: u64 = 64 << 20;

/// What an execgate inside the tree asks. The reply is a `Result<_, String>` in JSON.
#[derive(Deserialize, Serialize)]
pub enum StepRequest {
    List(ListRequest),
    Aftermath(AftermathRequest),
    Undo(UndoRequest),
    Show(ShowRequest),
    Mark(MarkName),
    /// The asker is about to run this command.
    Begin(String),
    /// Its command goes on as this job.
    Detach(Option<String>),
    /// Its command has ended, and what that left running is this job. The reply is a [`Changed`].
    End {
        job: Option<String>,
        is_tree_gone: bool,
    },
}

/// What ended steps have changed, as a reply tells it.
#[derive(Default, Deserialize, Serialize)]
pub struct Changed {
    pub counts: Option<ChangeCounts>,
    /// What could not be kept or seen.
    pub warnings: Vec<String>,
    /// The space that deleted files still take.
    pub held: u64,
}

impl Changed {
    pub fn merge(&mut self, later: &Self) {
        later
            .counts
            .iter()
            .for_each(|counts| self.counts.get_or_insert_default().merge(counts));
        self.warnings.extend(later.warnings.iter().cloned());
        self.held += later.held;
    }

    /// The agent may have been asked to free space.
    pub fn held_notice(&self) -> Option<String> {
        let step = self
            .counts
            .as_ref()?
            .step
            .as_ref()
            .filter(|_| self.held >= LARGE_DELETION_BYTES)?;
        Some(format!(
            "the deleted files still take {} on disk, so that they can be undone. They go when the disk runs short; \
             to free the space now, the user can run `{} changes prune --step {step}`.",
            size(self.held),
            this_program::command(),
        ))
    }
}

fn ask<T: DeserializeOwned>(request: &StepRequest) -> Result<Option<T>> {
    let Some(reply) = nesting::call(serde_json::to_string(request)?)? else {
        return Ok(None);
    };
    let reply: Result<T, String> =
        serde_json::from_str(&reply).context("the enclosing execgate is of another version")?;
    reply.map(Some).map_err(|why| anyhow!(why))
}

/// For news of the asker's own command. If the enclosing execgate is gone, nothing is kept anyway.
pub fn tell<T: DeserializeOwned>(request: &StepRequest) -> Option<T> {
    ask(request).ok()?
}

fn own_store() -> Result<Store> {
    Ok(steps::store(&setup::state_dir()?))
}

/// The steps of `workspace`, or else of the workspace that the current folder lies in.
pub fn select(workspace: Option<&Path>, steps: Vec<String>, task: Option<String>) -> Selection {
    // The shell still knows the name of a folder that was deleted.
    let current = || {
        env::current_dir()
            .ok()
            .or_else(|| Some(env::var_os("PWD")?.into()))
    };
    let folder = workspace.map(Into::into).or_else(current);
    let folder = paths::resolve(
        &folder
            .or_else(|| fs::read_link("/proc/self/cwd").ok())
            .unwrap_or_default(),
    );
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    Selection {
        repository: workspace::repository_root(&folder).map(text),
        folder: text(folder),
        is_named: workspace.is_some(),
        steps,
        task,
        paths: Vec::new(),
    }
}

pub fn list(request: &ListRequest) -> Result<Listing> {
    match ask(&StepRequest::List(request.clone()))? {
        Some(listing) => Ok(listing),
        None => verbs::list(&own_store()?, request, None),
    }
}

pub fn aftermath(request: &AftermathRequest) -> Result<Aftermath> {
    match ask(&StepRequest::Aftermath(request.clone()))? {
        Some(aftermath) => Ok(aftermath),
        None => verbs::aftermath(&own_store()?, request, None),
    }
}

/// `progress` is told how many changes are done, and of how many.
pub fn undo(request: &UndoRequest, progress: &mut dyn FnMut(usize, usize)) -> Result<UndoResult> {
    let mut result = match ask(&StepRequest::Undo(request.clone()))? {
        Some(result) => result,
        None => verbs::undo(&own_store()?, request, None, progress)?,
    };
    explain_conflicts(&mut result);
    Ok(result)
}

pub fn show(request: &ShowRequest, out: &mut dyn Write) -> Result<()> {
    match ask::<Vec<u8>>(&StepRequest::Show(request.clone()))? {
        Some(content) => Ok(out.write_all(&content)?),
        None => verbs::show(&own_store()?, request, None, out),
    }
}

/// Names this moment for the workspace and task of `selection`, and returns the name.
pub fn mark(name: MarkName, selection: Selection) -> Result<String> {
    if let Some(name) = ask(&StepRequest::Mark(name.clone()))? {
        return Ok(name);
    }
    let repository = selection.repository.filter(|_| !selection.is_named);
    let header = Header {
        workspace: repository.unwrap_or(selection.folder),
        task: selection.task,
        ..Header::default()
    };
    verbs::mark(&own_store()?, &name, header)
}
