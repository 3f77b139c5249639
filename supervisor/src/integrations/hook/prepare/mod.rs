//! Prepares a known harness for one `execgate run`, and edits none of the user's files.
//!
//! `codex resume` becomes `codex --no-daemon -c hooks=... resume`. The first option keeps Codex from
//! a server outside the gate. The second adds the hooks that follow a command and mark a prompt.
//! No hook is added before a command, since the gate checks those.

mod arguments;
mod delivery;
mod system_file;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, path, slice};

use anyhow::{Context, Result};
use arguments::{Arguments, find_harness};
use delivery::Delivery;
use serde::Deserialize;
use tempfile::TempDir;

use super::harness::Harness;
use super::install::{self, HookCalls};
use super::version::{self, Version};
use crate::config::this_program;
use crate::store::tasks::fresh_run_task;

/// Differs from run to run, for the hooks to see.
pub const RUN_VARIABLE: &str = "EXECGATE_PREPARED_RUN";
pub const ADDED_FLAG: &str = "--added";
/// The harness may be started as another user.
const OPEN_FOLDER: u32 = 0o755;
const OPEN_FILE: u32 = 0o644;

/// `data/hooks.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    valued: Vec<String>,
    idle: Vec<String>,
    outside: Vec<String>,
    own_server: Option<OwnServer>,
    #[serde(default)]
    variables: BTreeMap<String, String>,
    #[serde(default)]
    hooks_file: String,
    #[serde(default)]
    files: BTreeMap<String, String>,
    hooks_by: Delivery,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnServer {
    option: String,
    #[serde(default)]
    since: u32,
    unless: Vec<String>,
}

pub struct Prepared {
    /// The words that start the harness.
    start: Vec<OsString>,
    arguments: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    pub warnings: Vec<String>,
    /// Holds the hooks, and goes when this does.
    folder: Option<TempDir>,
}

/// None unless `argv` starts a known harness as an agent. `gate` is for [`version::of`].
pub fn prepare(argv: &[OsString], gate: impl FnOnce() -> Result<Command>) -> Option<Prepared> {
    let (harness, at) = find_harness(argv)?;
    let (recipe, title) = (harness.run.as_ref()?, &harness.title);
    let (start, arguments) = argv.split_at(at);
    let given = Arguments::read(arguments, &recipe.valued);
    let is_missing = version::file_of(start[0].as_ref()).is_none();
    if is_missing || given.any_of(&recipe.idle).is_some() {
        return None;
    }
    let mut prepared = Prepared {
        start: start.to_vec(),
        arguments: arguments.to_vec(),
        variables: Vec::new(),
        warnings: Vec::new(),
        folder: None,
    };
    if let Some(word) = given.any_of(&recipe.outside) {
        prepared.warnings.push(format!(
            "with `{word}`, {title} can run its commands elsewhere, outside the gate. This run \
             then checks none of them and keeps nothing. Leave it out, or use execgate where they run."
        ));
        return Some(prepared);
    }
    let version = version::of(harness, start, gate);
    prepared
        .warnings
        .extend(version::doubt(harness, version.as_ref()));
    if let Err(error) = prepared.add_hooks(harness, recipe, &given)
        && !has_installed_hook(harness)
    {
        prepared.warnings.push(format!(
            "{title} is guarded, but its prompts are not marked and it is not told what a command \
             destroyed: {error:#}. `execgate hook install {}` adds both.",
            harness.name
        ));
    }
    let own_server = recipe.own_server.as_ref();
    if let Some(own) = own_server.filter(|own| own.is_needed(&given, version.as_ref())) {
        prepared.arguments.insert(0, own.option.clone().into());
    }
    for (name, value) in &recipe.variables {
        prepared.set(name, value);
    }
    Some(prepared)
}

fn has_installed_hook(harness: &Harness) -> bool {
    [false, true].into_iter().any(|is_for_project| {
        let file = install::file(harness, is_for_project);
        file.is_ok_and(|file| install::gaps(harness, &file).is_some_and(|gaps| gaps.is_empty()))
    })
}

impl OwnServer {
    /// An unknown version gets the option: one that lacks it then fails, and does not run unguarded.
    fn is_needed(&self, given: &Arguments, version: Option<&Version>) -> bool {
        version.is_none_or(|version| version.major >= self.since)
            && given.any_of(&self.unless).is_none()
            && given.any_of(slice::from_ref(&self.option)).is_none()
    }
}

impl Prepared {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.start[0]);
        command.args(&self.start[1..]).args(&self.arguments);
        command.envs(self.variables.iter().cloned());
        command
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    fn add_hooks(&mut self, harness: &Harness, recipe: &Recipe, given: &Arguments) -> Result<()> {
        let (program, run) = (this_program::path()?, fresh_run_task()?);
        let call = |flag| [&program, "hook", &harness.name, flag, ADDED_FLAG].map(String::from);
        let calls = HookCalls {
            before: None,
            after: call("--after").into(),
            prompt: call("--prompt").into(),
            is_rewriting: false,
        };
        let hooks_in = |settings: &str| install::edited(harness, settings, Some(&calls));
        recipe.hooks_by.deliver(recipe, given, hooks_in, self)?;
        self.set(RUN_VARIABLE, run);
        Ok(())
    }

    /// Makes the run's folder in the temp folder.
    fn write_plugin(&mut self, recipe: &Recipe, hooks: &str) -> Result<PathBuf> {
        let folder = self.make_folder(&path::absolute(env::temp_dir())?)?;
        let files = recipe.files.iter().map(|(name, text)| (name, &**text));
        for (name, text) in files.chain([(&recipe.hooks_file, hooks)]) {
            let file = folder.join(name);
            let parent = file.with_file_name("");
            fs::create_dir_all(&parent)
                .and_then(|()| fs::set_permissions(parent, Permissions::from_mode(OPEN_FOLDER)))
                .and_then(|()| fs::write(&file, text))
                .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(OPEN_FILE)))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(folder)
    }

    fn make_folder(&mut self, parent: &Path) -> Result<PathBuf> {
        let folder = TempDir::with_prefix_in("execgate-hooks-", parent)?;
        fs::set_permissions(&folder, Permissions::from_mode(OPEN_FOLDER))?;
        Ok(self.folder.insert(folder).path().to_owned())
    }
}
