//! A policy that is in force for a tree or a part of it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use execgate_policy::{Context, Host, Policy};

use super::hidden::HiddenIndex;
use super::question::InnerAsker;
use crate::identity::ProgramIndex;
use crate::proc::rights::Rights;

/// A policy and the places that it speaks of.
pub struct ActivePolicy {
    pub policy: Policy,
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    pub protected: Vec<PathBuf>,
    /// How the protected paths start that an execgate in the tree writes to: its jobs and logs.
    pub shared: Vec<PathBuf>,
    pub search_path: Vec<PathBuf>,
    pub rights: Rights,
    /// None for the outermost execgate's.
    pub inner: Option<InnerAsker>,
    pub(crate) index: OnceLock<Mutex<ProgramIndex>>,
    pub(crate) hidden: Mutex<Option<Arc<HiddenIndex>>>,
}

impl ActivePolicy {
    /// The first use must come before anything in the tree runs.
    pub(crate) fn index(&self) -> MutexGuard<'_, ProgramIndex> {
        let build = || Mutex::new(ProgramIndex::new(&self.search_path));
        let index = self.index.get_or_init(build);
        index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn context<'a>(&'a self, view: &'a dyn Host) -> Context<'a> {
        Context {
            workspace: &self.workspace,
            home: self.home.as_deref(),
            protected: &self.protected,
            host: view,
        }
    }
}
