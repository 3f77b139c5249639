//! Finding the steps that a person or an agent may mean, among those that it may see.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use execgate_gate::nesting::is_within;
use execgate_gate::proc::rights::Rights;
use serde::{Deserialize, Serialize};

use crate::log::{Log, Progress, Step};
use crate::model::{Actor, Header};

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Selection {
    /// The workspace, or a folder inside it.
    pub folder: String,
    /// The root of the repository around `folder`.
    pub repository: Option<String>,
    /// Whether `folder` was named, so that steps in other workspaces are left out.
    pub is_named: bool,
    pub steps: Vec<String>,
    /// An agent that names no task means its own.
    pub task: Option<String>,
    /// Absolute, with the folders above them resolved. They find their steps in any workspace.
    pub paths: Vec<OsString>,
}

/// Why the policy forbids changing a path, alone or with all below it, if it does.
pub type ProtectionCheck = dyn Fn(&Path, bool) -> Option<String>;

/// An agent that asks from inside a supervised tree.
pub struct Insider {
    pub task: Option<String>,
    pub workspace: PathBuf,
    pub rights: Rights,
    pub protection: Box<ProtectionCheck>,
    /// Whether it may not be handed the versions of this file.
    pub is_secret: Box<dyn Fn(&Path) -> bool>,
}

impl Insider {
    pub(super) fn owns(&self, header: &Header) -> bool {
        // Agents with no task are told apart by their workspaces.
        let has_task = !is_within(self.task.as_deref(), None);
        is_within(header.task.as_deref(), self.task.as_deref())
            && header.rights.user == self.rights.user
            && (has_task || header.workspace == self.workspace.to_string_lossy())
    }
}

impl Selection {
    pub(super) fn has_task_of(&self, header: &Header) -> bool {
        is_within(header.task.as_deref(), self.task.as_deref())
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.paths.iter().map(Into::into).collect()
    }

    /// Oldest first, and without marks.
    pub(super) fn scope<'a>(
        &self,
        log: &'a Log,
        insider: Option<&Insider>,
    ) -> Result<Vec<&'a Step>> {
        let visible = |step: &&Step| {
            step.header.actor != Actor::Mark && insider.is_none_or(|asker| asker.owns(&step.header))
        };
        if !self.steps.is_empty() {
            let named = |id: &String| {
                if let Some((_, why)) = log
                    .too_new
                    .iter()
                    .find(|(newer, _)| newer.to_string() == *id)
                {
                    bail!("{why}");
                }
                let among = if insider.is_some() {
                    " in this task"
                } else {
                    ""
                };
                let step = id.parse().ok().and_then(|id| log.step(id)).filter(visible);
                step.with_context(|| {
                    format!("there is no step {id:?}{among}; `execgate changes` lists the steps")
                })
            };
            let mut steps = self.steps.iter().map(named).collect::<Result<Vec<_>>>()?;
            steps.sort_by_key(|step| step.id);
            steps.dedup_by_key(|step| step.id);
            return Ok(steps);
        }
        let is_of_task = |step: &&Step| self.task.is_none() || self.has_task_of(&step.header);
        let mut steps: Vec<_> = log
            .steps
            .iter()
            .filter(visible)
            .filter(is_of_task)
            .collect();
        if self.is_named || self.task.is_none() && insider.is_none() && self.paths.is_empty() {
            let meant = self.workspaces_among(&steps);
            // Nobody knows whose a step is that has lost its journal.
            steps.retain(|step| {
                meant.contains(Path::new(&step.header.workspace))
                    || step.progress == Progress::Unreadable
            });
        }
        Ok(steps)
    }

    /// The nearest workspace around the folder. A command that was started in another folder of the
    /// repository has that one as its workspace, so unless one was named, those above and below count.
    fn workspaces_among<'a>(&self, steps: &[&'a Step]) -> HashSet<&'a Path> {
        let mut all: HashSet<_> = steps
            .iter()
            .map(|step| Path::new(&step.header.workspace))
            .collect();
        let nearest = Path::new(&self.folder)
            .ancestors()
            .find(|above| all.contains(above));
        let repository = self
            .repository
            .as_deref()
            .map(Path::new)
            .filter(|_| !self.is_named);
        let is_related = |other: &Path| {
            repository.is_some_and(|root| {
                let top = nearest.filter(|at| at.starts_with(root)).unwrap_or(root);
                (top.starts_with(other) || other.starts_with(top))
                    && other.ancestors().find(|at| at.join(".git").exists()) == Some(root)
            })
        };
        all.retain(|&other| Some(other) == nearest || is_related(other));
        all
    }

    /// The marks that were set in this workspace, oldest first.
    pub(super) fn marks<'a>(
        &self,
        log: &'a Log,
        insider: Option<&Insider>,
    ) -> impl DoubleEndedIterator<Item = &'a Step> {
        let folder = Path::new(self.repository.as_ref().unwrap_or(&self.folder));
        let is_meant = move |header: &Header| match (insider, &self.task) {
            (Some(asker), _) => asker.owns(header),
            (None, Some(_)) => self.has_task_of(header),
            (None, None) => {
                folder.starts_with(&header.workspace)
                    || Path::new(&header.workspace).starts_with(folder)
            }
        };
        log.steps
            .iter()
            .filter(move |step| step.header.actor == Actor::Mark && is_meant(&step.header))
    }
}

/// No more than any of the steps had, nor than the asker has.
pub(super) fn common_rights<'a>(
    steps: impl Iterator<Item = &'a Step>,
    insider: Option<&Insider>,
) -> Result<Rights> {
    let mut rights = insider
        .map(|asker| asker.rights.clone())
        .unwrap_or_default();
    let mut first_user = None;
    for Step { header, .. } in steps {
        if *first_user.get_or_insert(&header.rights.user) != &header.rights.user {
            bail!("these steps ran as different users; undo them one by one with --step");
        }
        rights.narrow(&header.rights);
        rights.writable.sort();
        rights.writable.dedup();
    }
    Ok(rights)
}
