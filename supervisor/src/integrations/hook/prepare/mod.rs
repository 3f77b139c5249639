//! Prepares a known harness for one `execgate run`, and edits none of the user's files.
//!
//! `codex resume` becomes `codex --no-daemon -c hooks=... resume`. The first option keeps Codex from
//! a server outside the gate. The second adds the hooks that follow a tool and mark a prompt.
//! No hook is added before a command, since the gate checks those. One is added before the file
//! tools, since the gate sees neither reads nor what is written, unless nothing depends on those.

mod arguments;
mod delivery;
mod in_tree;
mod system_file;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, slice};

use anyhow::{Context, Result};
use arguments::{Arguments, find_harness};
use delivery::Delivery;
use execgate_policy::Policy;
pub use in_tree::become_harness;
use serde::Deserialize;

use super::harness::Harness;
use super::install::{self, HookCalls};
use super::session::variable;
use super::version::{self, Version};
use crate::config::clients::has_background_calls;
use crate::config::setup::Setup;
use crate::config::this_program;
use crate::outermost::hook_folders::{HookFolders, HookPlace, OPEN_FOLDER};
use crate::outermost::{self, Request};
use crate::store::tasks::fresh_run_task;

/// Differs from run to run, for the hooks to see.
pub const RUN_VARIABLE: &str = "EXECGATE_PREPARED_RUN";
pub const ADDED_FLAG: &str = "--added";
/// Names the harness whose file tools an added hook checks.
const FILE_TOOLS_VARIABLE: &str = "EXECGATE_PREPARED_FILE_TOOLS";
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

/// Who prepares the harness.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    /// The `run` that it was given to.
    Run,
    /// Its own process, before that becomes the harness.
    InTree,
}

pub struct Prepared {
    site: Site,
    /// The words that start the harness.
    start: Vec<OsString>,
    arguments: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    pub warnings: Vec<String>,
    folders: HookFolders,
    checks_file_tools: bool,
    /// Whether commands can detach, so that the shim has to be told of background calls.
    notes_calls: bool,
}

/// `argv` starts a harness. None if that has no recipe or is idle. `gate` is for [`version::of`].
pub fn prepare(
    argv: &[OsString],
    site: Site,
    policy: &Policy,
    has_threshold: bool,
    gate: impl FnOnce() -> Result<Command>,
) -> Option<Prepared> {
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
        site,
        folders: HookFolders::default(),
        checks_file_tools: policy.has_file_rules() || !policy.settings().secrets.is_off,
        notes_calls: has_threshold && has_background_calls(&harness.name),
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
    let has_hooks = site == Site::InTree && recipe.hooks_by.is_inherited(&given);
    if !has_hooks
        && let Err(error) = prepared.add_hooks(harness, recipe, &given)
        && !has_installed_hook(harness)
    {
        let files = match prepared.checks_file_tools {
            true => "its file tools can read any file and show its secrets, ",
            false => "",
        };
        prepared.warnings.push(format!(
            "{title} is guarded, but {files}its prompts are not marked and it is not told what a \
             command destroyed: {error:#}. `execgate hook install {}` mends that.",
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

/// Whether the hook that `run` has added is called too, and would say what an installed one would.
pub fn is_left_to_added(harness: &Harness, setup: &Setup) -> bool {
    let run = setup.enclosing.as_ref();
    variable(FILE_TOOLS_VARIABLE).as_ref() == Some(&harness.name)
        && run.is_some_and(|run| run.policy == setup.policy.sources())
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
        let call = |flags: &[&str]| {
            let words = [&[&program, "hook", &harness.name], flags, &[ADDED_FLAG]].concat();
            Vec::from_iter(words.into_iter().map(String::from))
        };
        let calls = HookCalls {
            before: (self.checks_file_tools || self.notes_calls).then(|| call(&[])),
            after: call(&["--after"]),
            prompt: call(&["--prompt"]),
            is_rewriting: false,
            is_added: !self.notes_calls,
        };
        let hooks_in = |settings: &str| install::edited(harness, settings, Some(&calls));
        recipe.hooks_by.deliver(recipe, given, hooks_in, self)?;
        // The prompts of a harness that another has started are not the user's.
        if self.site == Site::Run || env::var_os(RUN_VARIABLE).is_none() {
            self.set(RUN_VARIABLE, run);
        }
        if self.checks_file_tools {
            self.set(FILE_TOOLS_VARIABLE, &harness.name);
        }
        Ok(())
    }

    /// Makes the run's folder in the temp folder.
    fn write_plugin(&mut self, recipe: &Recipe, hooks: &str) -> Result<PathBuf> {
        let folder = self.make_folder(HookPlace::Temp)?;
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

    fn make_folder(&mut self, place: HookPlace) -> Result<PathBuf> {
        match self.site {
            Site::Run => self.folders.make(place, None),
            Site::InTree => {
                outermost::ask(&Request::HookFolder(place))?.context("the supervisor is gone")
            }
        }
    }
}
