//! Listing and undoing changes, from inside or outside a supervised tree.
//!
//! Inside a supervised tree the store is out of reach, so the outermost supervisor does the work.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use execgate_undo::capture::Ended;
use execgate_undo::log::Store;
use execgate_undo::model::{ChangeCounts, Header};
use execgate_undo::verbs::{
    self, Aftermath, AftermathRequest, Insider, ListRequest, Listing, MarkName, Selection,
    ShowRequest, UndoRequest, UndoResult,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::{paths, setup, this_program, workspace};
use crate::outermost::{self, Request, StepRequest};
use crate::output::text::size;
use crate::secrets::Secrets;
use crate::store::steps;

/// After deleting this much, an agent is told that the space is not free yet.
const LARGE_DELETION_BYTES: u64 = 64 << 20;

/// What ended steps have changed, as a reply tells it.
#[derive(Default, Deserialize, Serialize)]
pub struct Changed {
    pub counts: Option<ChangeCounts>,
    /// What could not be kept or seen.
    pub warnings: Vec<String>,
    /// The space that deleted files still take.
    pub held: u64,
    /// The files that have yet to be searched for secrets.
    pub written: BTreeSet<PathBuf>,
}

impl Changed {
    pub fn merge(&mut self, later: &Self) {
        later
            .counts
            .iter()
            .for_each(|counts| self.counts.get_or_insert_default().merge(counts));
        self.warnings.extend(later.warnings.iter().cloned());
        self.held += later.held;
        let room = Ended::MAX_WRITTEN.saturating_sub(self.written.len());
        let named = later.written.iter().filter(|path| path.to_str().is_some());
        self.written.extend(named.take(room).cloned());
    }

    /// Explains why a large deletion freed no space, since that may be what the agent was asked to do.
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

fn ask<T: DeserializeOwned>(request: StepRequest) -> Result<Option<T>> {
    outermost::ask(&Request::Steps(request))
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
    match ask(StepRequest::List(request.clone()))? {
        Some(listing) => Ok(listing),
        None => {
            let selection = &request.selection;
            let workspace = selection
                .repository
                .as_ref()
                .filter(|_| !selection.is_named);
            let workspace = Path::new(workspace.unwrap_or(&selection.folder));
            let secrets = request.with_diffs.then(|| Secrets::of_workspace(workspace));
            list_masked(
                &own_store()?,
                request,
                None,
                &secrets.unwrap_or_else(Secrets::current),
            )
        }
    }
}

/// What a secret file once held is masked in every diff, like what it holds now.
pub fn list_masked(
    store: &Store,
    request: &ListRequest,
    insider: Option<&Insider>,
    secrets: &Secrets,
) -> Result<Listing> {
    let may_diff = |names: &[PathBuf], texts: [&str; 2]| {
        for name in names.iter().filter(|name| secrets.is_secret_file(name)) {
            texts
                .iter()
                .for_each(|text| secrets.learn_version(name, text));
        }
        !names.iter().any(|name| secrets.is_hidden_file(name))
    };
    let mut listing = verbs::list(store, request, insider, &may_diff)?;
    let files = listing.steps.iter_mut().flat_map(|step| &mut step.files);
    secrets.mask_texts(files.filter_map(|file| file.diff.as_mut()));
    Ok(listing)
}

pub fn aftermath(request: &AftermathRequest) -> Result<Aftermath> {
    match ask(StepRequest::Aftermath(request.clone()))? {
        Some(aftermath) => Ok(aftermath),
        None => verbs::aftermath(&own_store()?, request, None),
    }
}

/// `progress` is told how many changes are done, and of how many.
pub fn undo(request: &UndoRequest, progress: &mut dyn FnMut(usize, usize)) -> Result<UndoResult> {
    match ask(StepRequest::Undo(request.clone()))? {
        Some(result) => Ok(result),
        None => verbs::undo(&own_store()?, request, None, progress),
    }
}

pub fn show(request: &ShowRequest, out: &mut dyn Write) -> Result<()> {
    match ask::<Vec<u8>>(StepRequest::Show(request.clone()))? {
        Some(content) => Ok(out.write_all(&content)?),
        None => verbs::show(&own_store()?, request, None, out),
    }
}

/// Names this moment for the workspace and task of `selection`, and returns the name.
pub fn mark(name: MarkName, selection: Selection) -> Result<String> {
    if let Some(name) = ask(StepRequest::Mark(name.clone()))? {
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
