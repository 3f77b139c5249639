//! Asking git about the workspace's repository, from inside or outside a supervised tree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use execgate_gate::nesting;
use execgate_gate::proc::rights::Rights;
use execgate_undo::git::ignored_paths;
use execgate_undo::log::Store;
use execgate_undo::verbs::committed_values;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Secrets;
use crate::config::spare;
use crate::config::workspace::repository_root;

#[derive(Deserialize, Serialize)]
pub struct GitQuery {
    root: PathBuf,
    question: GitQuestion,
}

#[derive(Deserialize, Serialize)]
pub enum GitQuestion {
    /// Which of these values has a person committed?
    Committed(Vec<String>),
    /// Which of these paths are ignored?
    Ignored(Vec<String>),
}

impl GitQuery {
    pub fn answer(&self, steps: Option<&Store>, rights: &Rights) -> Option<BTreeSet<String>> {
        match &self.question {
            GitQuestion::Committed(values) => {
                committed_values(steps, &self.root.join(".git"), values, "*.env*", rights)
            }
            GitQuestion::Ignored(paths) => Some(ignored_paths(&self.root, paths, rights)),
        }
    }

    /// Inside a tree the policy would judge git as if the agent had started it.
    fn ask_outermost(&self) -> Option<BTreeSet<String>> {
        let request = json!({ "Steps": { "Git": serde_json::to_value(self).ok()? } });
        let reply = nesting::call(request.to_string()).ok()??;
        serde_json::from_str::<Result<_, String>>(&reply)
            .ok()?
            .ok()?
    }
}

impl Secrets {
    /// None if the workspace is in no repository, or that has no answer.
    pub(super) fn ask_git(&self, question: GitQuestion) -> Option<BTreeSet<String>> {
        let root = repository_root(self.workspace()?)?;
        let query = GitQuery { root, question };
        match self.0.scope.is_inside_tree {
            true => query.ask_outermost(),
            false => {
                let steps = self.0.scope.state_dir.as_deref().map(spare::all_steps);
                query.answer(steps.as_ref(), &Rights::default())
            }
        }
    }
}
