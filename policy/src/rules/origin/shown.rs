//! Whether what a command prints reaches the agent.
//!
//! The text says where it sends the output within one shell. Whether that shell's own stdout is the
//! agent's depends on who gave it the stream: an agent did so to read it, and git to get a password.

use super::typed::is_carrier;
use super::{KNOWN, runs_what_it_is_given};
use crate::model::{Process, paths};
use crate::programs::invocation::{Invocation, OutputRoute};
use crate::programs::{catalogue, harness};

pub(crate) fn shows_output(invocation: &Invocation) -> bool {
    matches!(
        invocation.output,
        OutputRoute::Inherited | OutputRoute::Echoed
    ) && (invocation.context.host.output_origin()).is_some_and(|line| is_read_by_agent(&line))
}

fn is_read_by_agent(line: &[Process]) -> bool {
    let is_shell = |process: &Process| catalogue::is_shell(paths::name_of(&process.path));
    // A shell that the gate has sent through the shim is followed by the shell that it became.
    let only_passes_on = |at: usize| {
        is_carrier(&line[at])
            || is_shell(&line[at]) && !line[at].is_agent && is_carrier(&line[at - 1])
    };
    let Some(at) = (1..line.len()).find(|&at| !only_passes_on(at)) else {
        return true;
    };
    let (reader, started) = (&line[at], &line[at - 1]);
    let name = paths::name_of(&reader.path);
    let may_be_agent = match harness::is_harness(&reader.path, &reader.argv) {
        true => !harness::is_helper_shell(reader, started),
        false => {
            reader.is_agent
                && !is_shell(reader)
                && !runs_what_it_is_given(name)
                && !KNOWN.helper_users.has(name)
        }
    };
    may_be_agent && (is_shell(started) || is_carrier(started))
}
