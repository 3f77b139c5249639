//! Decides on a change to a file. Every unlink comes here, so allowing one allocates nothing.

use std::path::{Path, PathBuf};

use super::hidden;
use super::strictest::Strictest;
use crate::model::matched_rule::ids;
use crate::model::{Context, Decision, FileChange, MatchedRule, paths};
use crate::programs::harness;
use crate::rules::files::{self, FileAccess};
use crate::rules::layer::Layer;
use crate::rules::{origin, project_file};

const OWN_FILES: &str =
    "execgate's policy, state and log are the user's to change. Say what you need and ask.";

pub(crate) fn decide(layers: &[Layer], change: &FileChange, context: &Context) -> Decision {
    let of_path = |refusal| {
        Box::new(MatchedRule {
            argv: vec![change.path.to_string_lossy().into_owned()],
            ..refusal
        })
    };
    let touches_own_files = context.protected.iter().any(|own| {
        paths::lies_in(change.path, own)
            || (change.with_contents && paths::lies_in(own, change.path))
    });
    if touches_own_files || project_file::is_guarded(change.path, context) {
        return Decision::Deny(of_path(MatchedRule::new(ids::OWN_FILES, OWN_FILES, &[])));
    }
    let mut strictest = Strictest::default();
    for layer in layers {
        for reason in layer.protected.forbidding(change, context) {
            strictest.add(layer.severity(reason), || of_path(reason.refusal(&[])));
        }
    }
    strictest
        .decision
        .strictest(decide_agents_edit(layers, change.path, context))
}

/// Applies `edits` to a harness's file tools, and to redirections that the text left open. It only
/// refuses: a question belongs with the command or the tool's call, which a person can read.
fn decide_agents_edit(layers: &[Layer], path: &Path, context: &Context) -> Decision {
    let has_rules = |layer: &Layer| layer.rules.on_files().next().is_some();
    let caller = layers.iter().any(has_rules).then(|| context.host.caller());
    let Some(caller) = caller.flatten() else {
        return Decision::Allow;
    };
    let is_agents = harness::is_harness(&caller.path, &caller.argv)
        || origin::is_agents_redirection(paths::name_of(path), &caller, context);
    match is_agents.then(|| decide_paths(layers, FileAccess::Edit, &[path.into()], context)) {
        Some(refused @ Decision::Deny(_)) if !files::is_harness_file(path, context) => refused,
        Some(_) | None => Decision::Allow,
    }
}

/// Decides on a call of a harness's file tool. `path` is absolute.
pub(crate) fn decide_tool(
    layers: &[Layer],
    access: FileAccess,
    (path, is_searched): (&Path, bool),
    context: &Context,
) -> Decision {
    let both =
        [false, true].map(|follows| paths::resolve(context.host, "/".as_ref(), path, follows));
    let of_hidden = hidden::decide_tool(layers, &both, is_searched, context);
    decide_paths(layers, access, &both, context).strictest(of_hidden)
}

/// `names` are those of one file.
fn decide_paths(
    layers: &[Layer],
    access: FileAccess,
    names: &[PathBuf],
    context: &Context,
) -> Decision {
    let mut strictest = Strictest::default();
    for layer in layers {
        for rule in layer.rules.on_files() {
            let files = rule.conditions.files_alone(access);
            if files.is_some_and(|files| files.count(names, context) > 0) {
                let shown = [names[0].to_string_lossy().into_owned()];
                let refusal = || Box::new(rule.reason.refusal(&shown));
                strictest.add(layer.severity(&rule.reason), refusal);
            }
        }
    }
    strictest.decision
}
