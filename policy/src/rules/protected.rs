//! A list of `[files]`: the paths that no program may change, or those that none may read.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::path_globs::PathGlobs;
use super::places::NamedPlace;
use super::printing::only_prints;
use super::reason::Reason;
use crate::model::{Context, FileChange};
use crate::programs::invocation::Invocation;
use crate::programs::targets;

/// How long what the entries' symlinks lead to is believed.
const LINKS_HOLD_FOR: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct ProtectedPaths {
    pub entries: Vec<(NamedPlace, Reason)>,
    /// Every unlink is matched against these, so they are not worked out each time.
    resolved: Mutex<Option<Arc<ResolvedEntries>>>,
}

#[derive(Debug)]
struct ResolvedEntries {
    workspace: PathBuf,
    home: Option<PathBuf>,
    at: Instant,
    globs: Vec<PathGlobs>,
}

impl ProtectedPaths {
    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        self.entries.iter().map(|(_, reason)| reason)
    }

    /// The entries that forbid a change.
    pub fn forbidding(&self, change: &FileChange, context: &Context) -> Vec<&Reason> {
        if self.entries.is_empty() {
            return Vec::new();
        }
        let resolved = self.resolved(context);
        let forbids = |globs: &PathGlobs| {
            globs.covers(change.path)
                || (change.with_contents && globs.reaches_into(change.path, context.host))
        };
        let entries = self.entries.iter().zip(&resolved.globs);
        entries
            .filter_map(|((_, reason), globs)| forbids(globs).then_some(reason))
            .collect()
    }

    /// The entries that name a file which is in `folder` now.
    pub fn with_files_in(&self, folder: &Path, context: &Context) -> Vec<&Reason> {
        let resolved = self.resolved(context);
        let entries = self.reasons().zip(&resolved.globs);
        let reaching =
            entries.filter(|(_, globs)| globs.files_in(folder, context.host).next().is_some());
        reaching.map(|(reason, _)| reason).collect()
    }

    /// The entries that an invocation's operands or redirections would change.
    pub fn written_by(&self, invocation: &Invocation) -> Vec<&Reason> {
        if self.entries.is_empty() || invocation.is_remote || only_prints(invocation) {
            return Vec::new();
        }
        let context = invocation.context;
        let redirected = targets::resolve(
            invocation.redirected(),
            &invocation.cwd,
            true,
            false,
            context,
        );
        let written = invocation
            .written_targets()
            .known
            .iter()
            .chain(&redirected.known);
        written
            .flat_map(|target| self.forbidding(&FileChange::new(&target.path, false), context))
            .collect()
    }

    fn resolved(&self, context: &Context) -> Arc<ResolvedEntries> {
        let lock = || self.resolved.lock().unwrap_or_else(PoisonError::into_inner);
        let still_holds = |known: &Arc<ResolvedEntries>| {
            known.workspace == context.workspace
                && known.home.as_deref() == context.home
                && known.at.elapsed() < LINKS_HOLD_FOR
        };
        if let Some(known) = lock().clone().filter(still_holds) {
            return known;
        }
        let places = self.entries.iter().map(|(place, _)| place);
        let fresh = Arc::new(ResolvedEntries {
            workspace: context.workspace.to_owned(),
            home: context.home.map(Path::to_owned),
            globs: places
                .map(|place| {
                    PathGlobs::through_links(place, super::path_globs::SHORT_SEARCH, context).globs
                })
                .collect(),
            at: Instant::now(),
        });
        *lock() = Some(Arc::clone(&fresh));
        fresh
    }
}
