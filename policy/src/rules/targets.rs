//! The variables that choose what a command acts on, from `data/targets.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Host, Variables, data, glob};
use crate::programs::catalogue::WordSet;

pub(crate) static TARGETS: LazyLock<TargetData> =
    LazyLock::new(|| data::read(data::digest!("targets")));

/// `data/targets.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TargetData {
    pub loaders: WordSet,
    pub cleaners: WordSet,
    pub starters: WordSet,
    pub neutral_files: WordSet,
    local_rules: WordSet,
    group: Vec<VariableGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VariableGroup {
    shown: WordSet,
    hidden: WordSet,
    rules: WordSet,
}

pub(crate) fn fits(globs: &WordSet, name: &str) -> bool {
    globs.iter().any(|pattern| match pattern.contains('*') {
        true => glob::matches(pattern, name),
        false => pattern == name,
    })
}

/// Whether the variable `name` could choose the target of a command that `rule` asks about.
pub(crate) fn chooses_target(name: &str, rule: &str) -> bool {
    let is_local = fits(&TARGETS.local_rules, rule);
    let applies = |group: &&VariableGroup| match group.rules.is_empty() {
        true => !is_local,
        false => fits(&group.rules, rule),
    };
    let mut groups = TARGETS.group.iter().filter(applies);
    groups.any(|group| fits(&group.shown, name) || fits(&group.hidden, name))
}

/// Those of `host`'s variables that could choose the target of a command that `rule` asks about.
pub fn target_variables(host: &dyn Host, rule: &str) -> Variables {
    let mut variables = host.variables();
    variables.retain(|name, _| chooses_target(name, rule));
    variables
}

/// Whether a question may show this variable's value. Any other could be a credential.
pub fn is_shown_variable(name: &str) -> bool {
    TARGETS.group.iter().any(|group| fits(&group.shown, name))
}
