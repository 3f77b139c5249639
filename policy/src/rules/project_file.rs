//! A project's own policy file, which nothing in the tree may make, change or remove.
//!
//! It is not among [`Context::protected`], whose folders are protected too: every workspace has a
//! place for it, and `chmod -R u+w .` has to go on working.

use std::path::Path;

use crate::model::{Context, Process, paths};
use crate::programs::invocation::Invocation;
use crate::syntax::words::Arg;

/// The name of the policy file at the root of a workspace or its repository.
pub const PROJECT_FILE: &str = ".execgate.toml";
const CHECKOUTS: &str = include_str!("../../data/checkouts.txt");

/// Whether the caller has to leave `path` alone.
pub(crate) fn is_guarded(path: &Path, context: &Context) -> bool {
    let is_root = |folder| context.workspace.starts_with(folder);
    let is_named = path
        .as_os_str()
        .as_encoded_bytes()
        .ends_with(PROJECT_FILE.as_bytes());
    is_named
        && path.ends_with(PROJECT_FILE)
        && path.parent().is_some_and(is_root)
        && !is_checkout(context)
}

/// Whether the caller is a git that checks out a commit, which a refusal would leave half done.
fn is_checkout(context: &Context) -> bool {
    let is_git = |process: &Process| {
        paths::name_of(&process.path) == "git" && paths::is_trusted(&process.path, context)
    };
    let Some(caller) = context.host.caller() else {
        return false;
    };
    let lineage = [caller].into_iter().chain(context.host.parents());
    lineage.take_while(is_git).any(|git| {
        let args = Arg::all_plain(&git.argv);
        let invocation = Invocation::named("git", &args, context);
        let subcommand = invocation.parsed().operands.first();
        let lines = CHECKOUTS.lines().filter(|line| !line.starts_with('#'));
        let mut known = lines.flat_map(str::split_whitespace);
        subcommand.is_some_and(|operand| known.any(|name| name == args[operand.at].text))
            && !git.argv.iter().any(|word| word.ends_with(PROJECT_FILE))
    })
}
