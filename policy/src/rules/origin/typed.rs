//! Whether a command is the agent's own: one that a harness's rules would have judged.
//!
//! ```text
//! claude ── bash -c "source … && eval 'npm run clean' …" ── npm ── sh -c "rm -r dist" ── rm
//!           the wrapper's: source, eval                     own    npm's, and so is all below
//! ```
//!
//! It is the agent's own if only shells and launchers stand between it and the agent.

use std::sync::LazyLock;

use serde::Deserialize;

use super::code::{self, RunningCode};
use super::runs_what_it_is_given;
use crate::model::{Context, Process, data, glob, paths};
use crate::programs::catalogue::{self, Role, WordSet};
use crate::programs::harness;
use crate::programs::invocation::Invocation;
use crate::rules::ancestry::Ancestry;
use crate::syntax::call::{ShellInput, read_call};

/// `data/wrappers.toml`, which explains each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownWrappers {
    carriers: WordSet,
    hook_variables: WordSet,
    wrapper: Vec<Wrapper>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wrapper {
    marks: Vec<String>,
    runs_with: String,
    around: WordSet,
    lines: Vec<String>,
}

static KNOWN: LazyLock<KnownWrappers> = LazyLock::new(|| data::read(data::digest!("wrappers")));

pub(crate) fn is_agents_own(invocation: &Invocation, ancestry: &Ancestry) -> bool {
    let (line, context) = (ancestry.with_submitted(), invocation.context);
    if invocation.input.is_some() {
        let wrapper = line.first().and_then(wrapper_of);
        return !wrapper.is_some_and(|wrapper| wrapper.runs(invocation))
            && reaches_agent(&line, context);
    }
    // The gate also starts the shell that is given the command, and each script's interpreter.
    // Where the agent names one of those, the text shows it.
    !invocation.is_alias
        && invocation.program.role != Role::Shell
        && is_told(invocation.name(), &line, context)
}

/// Whether `caller`, which is opening a file of this name, is a shell doing so for the agent.
pub(crate) fn is_agents_redirection(name: &str, caller: &Process, context: &Context) -> bool {
    script_of(caller).is_some() && is_told(name, &context.host.parents(), context)
}

/// Whether the nearest of `line` is acting on the agent's words when it uses `name`.
fn is_told(name: &str, line: &[Process], context: &Context) -> bool {
    let is_in_words = |parent: &Process| {
        let mut given = parent.argv.iter().flat_map(|text| words(text));
        given.any(|word| paths::base_name(word) == name)
    };
    let is_its_choice = |parent: &Process| match script_of(parent) {
        Some(script) => has_outside_code(parent, script) && !is_in_words(parent),
        None => is_launcher(parent, line.get(1), context) && !is_in_words(parent),
    };
    !line.first().is_some_and(is_its_choice) && reaches_agent(line, context)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\"'`;&|(){}<>=\\".contains(c))
}

/// Whether a shell also runs start-up files or a sourced one, other than its wrapper's.
fn has_outside_code(shell: &Process, script: &str) -> bool {
    let is_login = |word: &String| matches!(&**word, "-l" | "-lc" | "-lic" | "-ilc" | "--login");
    let sourced = words(script).filter(|word| matches!(*word, "source" | "."));
    shell.argv.iter().any(is_login) || sourced.count() > usize::from(wrapper_of(shell).is_some())
}

/// Whether a command that the nearest of `line` starts comes straight from the agent.
fn reaches_agent(line: &[Process], context: &Context) -> bool {
    let mut shell = None;
    for (at, process) in line.iter().enumerate() {
        let above = &line[at + 1..];
        if wrapper_of(process).is_some() {
            // The script that starts a sandbox holds the wrapper's text too.
            return !harness::is_own_work(line);
        }
        if harness::is_harness(&process.path, &process.argv) {
            let is_hook = || {
                let mut variables = KNOWN.hook_variables.iter();
                script_of(&line[at - 1]).is_some()
                    && variables.any(|name| context.host.var(name).is_some())
            };
            return shell.is_some() && !harness::is_own_work(line) && !is_hook();
        }
        let is_typed_into = || {
            input_of(process) == Some(ShellInput::Stdin)
                && above.iter().all(|it| script_of(it).is_none())
        };
        if script_of(process).is_some() || is_typed_into() {
            shell = Some(process);
        } else if !is_launcher(process, above.first(), context) {
            return is_unknown_agent(&line[at..], shell, context);
        }
    }
    true
}

/// Whether the first of `line`, which started `shell` or else the command itself, is the agent
/// that was given to `run`. Anything that a command has started is not.
fn is_unknown_agent(line: &[Process], shell: Option<&Process>, context: &Context) -> bool {
    let Some(root) = line.iter().rposition(|process| process.is_agent) else {
        return false;
    };
    let is_runner = |at: usize| {
        let code = code::running_in(&line[at], line.get(at + 1), context);
        matches!(code, RunningCode::Installed(name) if runs_what_it_is_given(&name))
    };
    let is_harness = |process: &Process| harness::is_harness(&process.path, &process.argv);
    let commands = line.iter().filter_map(script_of).count();
    // `npx` starts the agent itself with a shell.
    let is_outermost = commands <= usize::from(is_runner(root));
    // `make` and `npm` give their recipes to plain `sh`.
    let is_recipe = |shell: &Process| paths::base_name(&shell.argv[0]) == "sh" && is_runner(0);
    is_outermost
        && match shell {
            Some(shell) => !is_recipe(shell) && (line[0].is_agent || !line.iter().any(is_harness)),
            None => line[0].is_agent && !is_runner(0),
        }
}

pub(super) fn is_carrier(process: &Process) -> bool {
    KNOWN.carriers.has(paths::name_of(&process.path))
}

fn is_launcher(process: &Process, next: Option<&Process>, context: &Context) -> bool {
    // A script that has replaced itself chose what it became.
    is_carrier(process)
        || (matches!(
            code::running_in(process, next, context),
            RunningCode::Launcher
        ) && context.host.shebang(&process.path).is_none())
}

fn input_of(process: &Process) -> Option<ShellInput> {
    let is_shell = !process.argv.is_empty() && catalogue::is_shell(paths::name_of(&process.path));
    is_shell.then(|| read_call(&process.argv).input)
}

/// The text of a shell's `-c`.
fn script_of(process: &Process) -> Option<&str> {
    match input_of(process)? {
        ShellInput::Command(at) => Some(&process.argv[at]),
        ShellInput::File(_) | ShellInput::Stdin | ShellInput::Nothing => None,
    }
}

fn wrapper_of(process: &Process) -> Option<&'static Wrapper> {
    let script = script_of(process)?;
    let mut wrappers = KNOWN.wrapper.iter();
    wrappers.find(|wrapper| wrapper.marks.iter().all(|mark| script.contains(mark)))
}

impl Wrapper {
    /// Whether an invocation in its text is its own.
    fn runs(&self, invocation: &Invocation) -> bool {
        let words = Vec::from_iter(invocation.args.iter().map(|arg| arg.shown()));
        let line = words.join(" ");
        let is_around = !invocation.launchers.contains(&self.runs_with)
            && words.first().is_some_and(|name| self.around.has(name));
        is_around || self.lines.iter().any(|own| glob::matches(own, &line))
    }
}
