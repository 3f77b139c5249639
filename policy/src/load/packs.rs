//! The built-in sets of rules, from `data/packs/`.

use std::sync::OnceLock;

use super::error::{Lines, LoadError, unknown};
use super::file::Shell;
use super::keys::Outline;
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

/// A pack's rule. Most commands meet few of them, so each is compiled when it is first met.
#[derive(Debug)]
pub(crate) struct PackedRule {
    pack: &'static str,
    written: &'static str,
    compiled: OnceLock<Box<Rule>>,
}

impl PackedRule {
    pub fn rule(&self) -> &Rule {
        self.compiled.get_or_init(|| {
            let written: Written = data::read(self.written);
            let rule = written.compile(&format!("pack {}", self.pack), true);
            Box::new(rule.expect("packs are tested"))
        })
    }
}

type Outlined = (Outline, PackedRule);

/// The rules of the chosen packs, less those that are switched off.
pub(super) fn rules(shell: &Shell, lines: &Lines) -> Result<Vec<Outlined>, LoadError> {
    let names = PACKS.map(|(name, _)| name);
    let chosen = shell.packs.as_deref().unwrap_or_default();
    for entry in chosen {
        if !names.contains(&entry.get_ref().as_str()) {
            return Err(lines.error(entry.span(), unknown("pack", entry.get_ref(), &names)));
        }
    }
    let is_chosen = |(name, _): &&(&str, _)| chosen.iter().any(|entry| entry.get_ref() == name);
    let mut rules: Vec<_> = PACKS.iter().filter(is_chosen).flat_map(read).collect();
    for entry in &shell.disabled_rules {
        let (id, before) = (entry.get_ref(), rules.len());
        rules.retain(|(outline, _)| outline.id != *id);
        if rules.len() == before {
            let all: Vec<_> = PACKS.iter().flat_map(read).collect();
            let ids: Vec<&str> = all.iter().map(|(outline, _)| outline.id.as_str()).collect();
            if !ids.contains(&id.as_str()) {
                return Err(lines.error(entry.span(), unknown("rule of a pack", id, &ids)));
            }
        }
    }
    Ok(rules)
}

fn read(&(pack, digest): &(&'static str, &'static str)) -> impl Iterator<Item = Outlined> {
    let pairs = digest.lines().filter_map(|line| line.split_once('\t'));
    pairs.map(move |(outline, written)| {
        let compiled = OnceLock::new();
        (
            data::read(outline),
            PackedRule {
                pack,
                written,
                compiled,
            },
        )
    })
}
