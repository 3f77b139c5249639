//! Asking git about the workspace's repository, from inside or outside a supervised tree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use execgate_gate::nesting;
use execgate_gate::proc::rights::Rights;
use execgate_undo::git::{committed_values, ignored_paths};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Secrets;
use crate::config::workspace::repository_root;

#[derive(Deserialize, Serialize)]
pub struct GitQuery {
    root: PathBuf,
    question: GitQuestion,
}

#[derive(Deserialize, Serialize)]
pub enum GitQuestion {
    /// Which of these values are in the last commit?
    Committed(Vec<String>),
    /// Which of these paths are ignored?
    Ignored(Vec<String>),
}

impl GitQuery {
    pub fn answer(&self, rights: &Rights) -> Option<BTreeSet<String>> {
        match &self.question {
            GitQuestion::Committed(values) => {
                committed_values(&self.root.join(".git"), values, "*.env*", rights)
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
            false => query.answer(&Rights::default()),
        }
    }
}
