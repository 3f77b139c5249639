//! Names a policy, so that it can later be told whether its files have changed.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use execgate_gate::proc::files::open_regular;
use execgate_policy::{Policy, Source};
use serde::{Deserialize, Serialize};

use super::paths::path_var;
use super::policy_files::{self, MAX_POLICY_BYTES};

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct PolicyStamp {
    /// As in the audit log.
    hash: String,
    files: Vec<String>,
}

impl PolicyStamp {
    pub fn of(policy: &Policy) -> Self {
        Self {
            hash: policy.hash().to_owned(),
            files: Vec::from_iter(policy.sources().iter().map(|file| file.name.clone())),
        }
    }

    /// Whether the same call would get another policy now: one of the files has changed or gone, or
    /// a new one applies. `chosen` takes the place of the call's own file.
    pub fn is_outdated(&self, chosen: Option<&Path>, workspace: &Path) -> bool {
        let own = self.files.first().map(Path::new);
        let own = own.filter(|file| file.is_absolute());
        // A policy from a pipe cannot be read again.
        let is_stream = |file: &Path| {
            file.starts_with("/proc") || fs::metadata(file).is_ok_and(|it| !it.is_file())
        };
        if own.is_some_and(is_stream) {
            return false;
        }
        let is_current = || {
            let default = path_var("EXECGATE_POLICY");
            let file = chosen.or(own).or(default.as_deref());
            let now = policy_files::load(file, workspace, None)?;
            // An inner execgate also has the project files of the enclosing one's workspace.
            let again = self.files.iter().map(|name| read(name));
            let again = Policy::from_sources(&again.collect::<Result<Vec<_>>>()?)?;
            let is_known = |file: &Source| self.files.contains(&file.name);
            anyhow::Ok(again.hash() == self.hash && now.sources().iter().all(is_known))
        };
        !is_current().unwrap_or(false)
    }
}

fn read(name: &str) -> Result<Source> {
    if !Path::new(name).is_absolute() {
        let builtin = Policy::builtin().sources().first().cloned();
        return builtin.context("no built-in policy");
    }
    let file = open_regular(name.as_ref())?;
    policy_files::read_text(file, name.to_owned(), "policy", MAX_POLICY_BYTES)
}
