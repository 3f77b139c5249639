//! Whether a model reads what a shell prints. An agent starts a shell to show its output to the
//! model. A script, a build tool or git starts one to use the output, which must then be exact.

use super::KNOWN;
use super::typed::is_carrier;
use crate::model::{Process, paths};
use crate::programs::catalogue::{self, Role};
use crate::programs::harness;

/// `parents` are the shell's ancestors, nearest first.
pub fn is_read_by_model(shell: &Process, parents: &[Process]) -> bool {
    if parents.first().is_some_and(harness::is_daemon) {
        return true;
    }
    let is_harness = |process: &Process| harness::is_harness(&process.path, &process.argv);
    let is_top = |process: &Process| process.is_agent || is_harness(process);
    let Some(top) = parents.iter().position(is_top) else {
        return false;
    };
    let (below, top) = (&parents[..top], &parents[top]);
    match below {
        _ if is_harness(top) => below.iter().all(is_carrier) && !harness::is_for_itself(top, shell),
        // `npx` starts the agent itself with a shell.
        [agent @ .., _shell] if !agent.is_empty() && is_any_of(top, &KNOWN.agent_starters) => {
            !agent.iter().any(starts_shells_for_itself)
        }
        _ => !below.iter().chain([top]).any(starts_shells_for_itself),
    }
}

/// Whether it is a shell, a build tool or a program that fetches credentials.
pub fn starts_shells_for_itself(process: &Process) -> bool {
    let name = paths::name_of(&process.path);
    let is_tool = KNOWN.helper_users.has(name) || is_any_of(process, &KNOWN.build_tools);
    catalogue::is_shell(name) || is_tool && !harness::is_daemon(process)
}

/// A tool may be a script, and may have replaced its arguments with a title such as `npm test`.
fn is_any_of(process: &Process, tools: &[String]) -> bool {
    let words = process.argv.iter().take(3).flat_map(|word| word.split(' '));
    let words = Vec::from_iter(
        words
            .filter(|word| *word != "-m")
            .take(3)
            .map(paths::base_name),
    );
    let is_interpreter = catalogue::find(paths::name_of(&process.path)).role == Role::Interpreter;
    tools.iter().any(|tool| {
        let tool = Vec::from_iter(tool.split(' '));
        let mut starts = (0..words.len()).take(1 + usize::from(is_interpreter));
        starts.any(|at| words[at..].starts_with(&tool))
    })
}
