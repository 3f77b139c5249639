//! The built-in sets of rules, from `data/packs/`.

use super::error::{Lines, LoadError, unknown};
use super::file::Shell;
use super::rule::Written;
use crate::data::{self, digest};
use crate::rules::Rule;

const PACKS: [(&str, &str); 7] = [
    ("core", digest!("core")),
    ("workspace", digest!("workspace")),
    ("privilege", digest!("privilege")),
    ("interactive", digest!("interactive")),
    ("pipe-to-shell", digest!("pipe-to-shell")),
    ("cloud", digest!("cloud")),
    ("database", digest!("database")),
];

/// The rules of the chosen packs, less those that are switched off.
pub(super) fn rules(shell: &Shell, lines: &Lines) -> Result<Vec<Rule>, LoadError> {
    let names = PACKS.map(|(name, _)| name);
    let chosen = shell.packs.as_deref().unwrap_or_default();
    for entry in chosen {
        if !names.contains(&entry.get_ref().as_str()) {
            return Err(lines.error(entry.span(), unknown("pack", entry.get_ref(), &names)));
        }
    }
    let is_chosen = |(name, _): &&(&str, _)| chosen.iter().any(|entry| entry.get_ref() == name);
    let mut rules: Vec<Rule> = PACKS.iter().filter(is_chosen).flat_map(read).collect();
    for entry in &shell.disabled_rules {
        let (id, before) = (entry.get_ref(), rules.len());
        rules.retain(|rule| rule.reason.id != *id);
        if rules.len() == before {
            let all: Vec<Rule> = PACKS.iter().flat_map(read).collect();
            let ids: Vec<&str> = all.iter().map(|rule| rule.reason.id.as_str()).collect();
            if !ids.contains(&id.as_str()) {
                return Err(lines.error(entry.span(), unknown("rule of a pack", id, &ids)));
            }
        }
    }
    Ok(rules)
}

fn read((name, digest): &(&str, &str)) -> Vec<Rule> {
    let file = format!("pack {name}");
    let compile = |line| data::read::<Written>(line).compile(&file, true);
    let rules: Result<_, _> = digest.lines().map(compile).collect();
    rules.expect("packs are tested")
}
