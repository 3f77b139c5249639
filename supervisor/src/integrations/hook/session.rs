//! What every event says of its conversation, and the task and workspace that follow from that.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use execgate_gate::nesting;
use serde_json::Value;

use super::harness::Harness;
use super::input::{first_text, text};
use crate::config::paths::resolve;
use crate::config::setup::{CommonOptions, Setup};
use crate::config::workspace;

/// Each harness's word for the same thing.
const CONVERSATION: [&str; 3] = ["conversation_id", "session_id", "sessionId"];

pub struct HookSession {
    /// The task that is named after the conversation.
    own_task: Option<String>,
    /// Where the conversation is.
    pub folder: Option<PathBuf>,
    /// The projects that the harness has open, if it says.
    pub roots: Vec<PathBuf>,
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl HookSession {
    pub fn read(harness: &Harness, input: &Value) -> Self {
        let roots = input["workspace_roots"].as_array().into_iter().flatten();
        let roots: Vec<_> = roots.filter_map(text).map(PathBuf::from).collect();
        let folder = text(&input["cwd"]).map(PathBuf::from);
        Self {
            own_task: first_text(input, &CONVERSATION).map(|id| format!("{}-{id}", harness.name)),
            folder: folder.or_else(|| roots.first().cloned()),
            roots,
        }
    }

    /// The task that the event belongs to, unless an enclosing execgate gives it.
    pub fn task(&self, options: &CommonOptions) -> Option<String> {
        (options.task.clone())
            .or_else(|| variable("EXECGATE_TASK"))
            .or_else(|| self.own_task.clone())
    }

    /// `options`, with the task and the workspace of a command that starts in `cwd`.
    pub fn complete(&self, options: CommonOptions, cwd: Option<&Path>) -> CommonOptions {
        CommonOptions {
            task: self.task(&options),
            workspace: options.workspace.or_else(|| self.workspace(cwd)),
            ..options
        }
    }

    /// The completed options, and their set-up. A hook that `run` has added takes the run's policy.
    pub fn load(
        &self,
        options: CommonOptions,
        cwd: Option<&Path>,
        is_added: bool,
    ) -> Result<(CommonOptions, Setup)> {
        let mut options = self.complete(options, cwd);
        if is_added && let Some(run) = nesting::describe()? {
            (options.pinned, options.workspace) = (Some(run.policy), Some(run.workspace));
        }
        let setup = Setup::load(&options)?;
        Ok((options, setup))
    }

    /// Of several projects that the harness has open, the one around `cwd` comes first.
    fn workspace(&self, cwd: Option<&Path>) -> Option<PathBuf> {
        let cwd = cwd.map(resolve).unwrap_or_default();
        let roots = self.roots.iter().map(|root| resolve(root));
        let around = roots.clone().filter(|root| cwd.starts_with(root));
        let nearest = around.max_by_key(|root| root.as_os_str().len());
        workspace::for_harness(nearest.into_iter().chain(roots), self.folder.as_deref())
    }
}
