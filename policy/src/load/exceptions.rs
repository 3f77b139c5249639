//! The keys that relax a file's rules, and the check that they reach for no other file's.

use execgate_rule_keys::{OneOrMore, RuleKeys, Severity};
use toml::Spanned;

use super::error::{Lines, LoadError};
use super::file::{FileRole, PolicyFile};
use crate::model::spelling::nearest;
use crate::rules::exception::Exception;
use crate::rules::layer::Layer;
use crate::rules::rule;
use crate::rules::severities::specificity;

const OWN_ONLY: &str = "no file loosens another file's rules";

/// Moves the `[[except]]` tables to the layer, whose rules have the ids `rules`.
pub(super) fn add(
    layer: &mut Layer,
    file: &mut PolicyFile,
    rules: &[&str],
    lines: &Lines,
) -> Result<(), LoadError> {
    let listed = layer.blocked.values().chain(layer.hidden.reasons());
    let listed = listed.map(|reason| reason.id.as_str());
    let mut known: Vec<&str> = rules.iter().copied().chain(listed).collect();
    known.sort_unstable();
    for (table, names) in file.except.drain(..).zip(file.excepted.drain(..)) {
        let (span, outline) = (table.span(), table.get_ref().outline());
        let exception = exception(table, names, &known, lines);
        let exception =
            exception.map_err(|fault| lines.error(span, format!("`[[except]]` {fault}")))?;
        layer.exceptions.push(exception);
        layer.rules.code_sources.extend(outline.code_sources);
    }
    Ok(())
}

fn exception(
    table: Spanned<RuleKeys>,
    OneOrMore(rules): OneOrMore,
    known: &[&str],
    lines: &Lines,
) -> Result<Exception, String> {
    if rules.is_empty() {
        return Err("has no `rule`; add one, such as rule = \"core.git-clean\"".to_owned());
    }
    if let Some(name) = rules.iter().find(|name| !names_any(name, known)) {
        let repair =
            nearest(name, known).map_or(OWN_ONLY.to_owned(), |id| format!("did you mean `{id}`?"));
        return Err(format!(
            "names `{name}`, which is no rule, pack or blocked command of this file; {repair}"
        ));
    }
    let location = lines.location(&table.span());
    let conditions = rule::conditions(table.into_inner(), false);
    Ok(Exception {
        rules,
        conditions: conditions.map_err(|fault| format!("is faulty: {fault}"))?,
        location,
    })
}

fn names_any(key: &str, ids: &[&str]) -> bool {
    ids.iter().any(|id| specificity(key, id).is_some())
}

/// In a project's file, a key that would loosen another file's rule is an error, not merely idle.
pub(super) fn check_project(
    file: &PolicyFile,
    layer: &Layer,
    lines: &Lines,
) -> Result<(), LoadError> {
    if file.role != FileRole::Project {
        return Ok(());
    }
    let foreign = |table: &str, entry: &Spanned<String>| {
        let message = format!("`{table}` names `{entry}`, which is not this file's; {OWN_ONLY}");
        Err(lines.error(entry.span(), message))
    };
    for (key, severity) in &file.actions {
        if *severity != Severity::Deny && !names_any(key.get_ref(), &layer.ids()) {
            return foreign("[actions]", key);
        }
    }
    for id in &file.shell.disabled_rules {
        let mut packs = file.shell.packs.iter().flatten();
        if !packs.any(|pack| names_any(pack.get_ref(), &[id.get_ref()])) {
            return foreign("disabled_rules", id);
        }
    }
    Ok(())
}
