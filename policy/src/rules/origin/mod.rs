//! Whose decision a command is: the agent's, or an installed tool's in the course of its work.
//!
//! The nearest ancestor that runs code of its own decides. Shells and launchers only pass on.

mod code;
mod handed;
mod reader;
mod shown;
mod typed;

use std::sync::LazyLock;

use serde::Deserialize;

use super::callee::Callee;
use crate::model::{Context, Process, data, glob, paths};
use crate::programs::catalogue::{self, CommandForm, WordSet};
use crate::programs::harness;
use crate::programs::invocation::Invocation;
use crate::syntax::words::Arg;
use code::RunningCode;
pub use reader::{is_read_by_model, starts_shells_for_itself};
pub(super) use shown::shows_output;
pub(crate) use typed::{is_agents_own, is_agents_redirection};

/// `data/tools.toml`, which explains each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownTools {
    package_folders: WordSet,
    environment_marks: WordSet,
    runners: WordSet,
    builders: Vec<String>,
    aliasers: WordSet,
    helper_users: WordSet,
    build_tools: Vec<String>,
    agent_starters: Vec<String>,
    manifests: WordSet,
}

static KNOWN: LazyLock<KnownTools> = LazyLock::new(|| data::read(data::digest!("tools")));

pub(super) fn is_tools_work(invocation: &Invocation, parents: &[Process]) -> bool {
    let context = invocation.context;
    let mut shell = None;
    for (at, process) in parents.iter().enumerate() {
        let above = &parents[at + 1..];
        // One that is exiting has no image left, and the script that it was comes next.
        if process.path.as_os_str().is_empty() {
            match above.first() {
                Some(script) if context.host.shebang(&script.path).is_some() => continue,
                Some(_) | None => return false,
            }
        }
        if harness::is_harness(&process.path, &process.argv) {
            return false;
        }
        match code::running_in(process, above.first(), context) {
            RunningCode::Agents => return false,
            RunningCode::ShellText => shell = Some(process),
            RunningCode::Launcher => {}
            RunningCode::Installed(name) if KNOWN.aliasers.has(&name) => {
                if shell.is_some() {
                    return false;
                }
            }
            RunningCode::Installed(name) => {
                return !runs_what_it_is_given(&name)
                    && !above
                        .first()
                        .is_some_and(|parent| is_builder(parent, context))
                    && !shell.is_some_and(|shell| may_be_an_agent(&parents[at..], shell, context))
                    && !handed::is_handed_to(process, &name, invocation);
            }
        }
    }
    false
}

fn runs_what_it_is_given(name: &str) -> bool {
    // A launcher such as `parallel` can be a script, and can read its commands from a file.
    let runs = &catalogue::find(name).runs;
    runs.form != CommandForm::Nothing
        || runs.reads_input
        || KNOWN
            .runners
            .iter()
            .any(|runner| glob::matches(runner, name))
}

fn is_builder(process: &Process, context: &Context) -> bool {
    let (name, args) = (paths::name_of(&process.path), Arg::all_plain(&process.argv));
    let invocation = Invocation::named(name, &args, context);
    let mut builders = KNOWN
        .builders
        .iter()
        .filter_map(|entry| Callee::parse(entry).ok());
    builders.any(|builder| builder.matches(&invocation, &[name], &[]))
}

/// An agent that execgate does not know is an installed program that starts shells, too. Under
/// `run`, a tool's shell is told from an agent's by being a plain `sh` inside another's command.
fn may_be_an_agent(line: &[Process], shell: &Process, context: &Context) -> bool {
    let is_harness = |parent: &Process| harness::is_harness(&parent.path, &parent.argv);
    let agent = line.iter().rposition(|parent| parent.is_agent);
    let Some(agent) = agent.filter(|_| !line.iter().any(is_harness)) else {
        return false;
    };
    let code_at = |at: usize| code::running_in(&line[at], line.get(at + 1), context);
    let commands = (1..line.len()).filter(|&at| matches!(code_at(at), RunningCode::ShellText));
    // `npx` starts the agent itself with a shell.
    let is_runner =
        matches!(code_at(agent), RunningCode::Installed(name) if runs_what_it_is_given(&name));
    let is_plain_sh = shell
        .argv
        .first()
        .is_some_and(|name| paths::base_name(name) == "sh");
    !is_plain_sh || commands.count() <= usize::from(is_runner)
}
