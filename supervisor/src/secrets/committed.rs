//! A value that the project's own files hold is no secret, and masking it would hide those files.
//!
//! The last commit decides, so that neither `git add .env` nor `cp .env .env.example` gives a key
//! away. Without a commit, templates such as `.env.example` do. Git is asked only once a value has
//! turned up in some text.

use std::collections::BTreeSet;
use std::path::PathBuf;

use execgate_gate::nesting;
use execgate_gate::proc::rights::Rights;
use execgate_undo::git::committed_values;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::known::Secret;
use super::{Secrets, files, lossy};
use crate::config::workspace::repository_root;

#[derive(Deserialize, Serialize)]
pub struct CommittedQuery {
    git_folder: PathBuf,
    values: Vec<String>,
}

impl CommittedQuery {
    pub fn answer(&self, rights: &Rights) -> Option<BTreeSet<String>> {
        committed_values(&self.git_folder, &self.values, "*.env*", rights)
    }

    /// Inside a tree the policy would judge git as if the agent had started it.
    fn ask_outermost(&self) -> Option<BTreeSet<String>> {
        let request = json!({ "Steps": { "Committed": serde_json::to_value(self).ok()? } });
        let reply = nesting::call(request.to_string()).ok()??;
        serde_json::from_str::<Result<_, String>>(&reply)
            .ok()?
            .ok()?
    }
}

impl Secrets {
    pub(super) fn is_committed(&self, secret: &Secret) -> bool {
        if secret.is_committed.get().is_none() {
            let open = self.known().unchecked();
            let texts = self.committed_texts(open.iter().map(|it| it.value.clone()).collect());
            for one in open {
                one.is_committed
                    .get_or_init(|| texts.iter().any(|text| text.contains(&one.value)));
            }
        }
        secret.is_committed.get() == Some(&true)
    }

    /// Texts in which each committed one of `values` occurs.
    fn committed_texts(&self, values: Vec<String>) -> BTreeSet<String> {
        let scope = &self.0.scope;
        let root = scope.workspace.as_deref().and_then(repository_root);
        let committed = root.filter(|_| !values.is_empty()).and_then(|root| {
            let query = CommittedQuery {
                git_folder: root.join(".git"),
                values,
            };
            match scope.is_inside_tree {
                true => query.ask_outermost(),
                false => query.answer(&Rights::default()),
            }
        });
        committed.unwrap_or_else(|| {
            let templates = self.known().templates();
            templates
                .iter()
                .filter_map(|path| Some(lossy(&files::read(path).ok()?)))
                .collect()
        })
    }
}
