//! The built-in sets of rules, from `data/packs/`.

use std::sync::OnceLock;

use execgate_rule_keys::Outline;

use super::rule::{Rule, WrittenRule};
use crate::model::data;

pub(crate) const PACKS: [(&str, &str); 11] = [
    ("core", data::digest!("core")),
    ("workspace", data::digest!("workspace")),
    ("privilege", data::digest!("privilege")),
    ("interactive", data::digest!("interactive")),
    ("pipe-to-shell", data::digest!("pipe-to-shell")),
    ("cloud", data::digest!("cloud")),
    ("database", data::digest!("database")),
    ("remote", data::digest!("remote")),
    ("host", data::digest!("host")),
    ("secrets", data::digest!("secrets")),
    ("discard", data::digest!("discard")),
];

/// Programs' names with the numbers of the rules on them, sorted. Building it would slow each start.
static RULES_BY_PROGRAM: &[(&str, usize)] =
    include!(concat!(env!("OUT_DIR"), "/rules_by_program.rs"));

/// The numbers of the rules, in any pack, that name this program outright.
pub(crate) fn rules_on(name: &str) -> impl Iterator<Item = usize> {
    let first = RULES_BY_PROGRAM.partition_point(|(program, _)| *program < name);
    let named = RULES_BY_PROGRAM[first..]
        .iter()
        .take_while(move |(program, _)| *program == name);
    named.map(|&(_, number)| number)
}

/// The packs about what undo cannot bring back.
pub(crate) const IRREVERSIBLE: [&str; 3] = ["cloud", "database", "remote"];

/// A pack's rule. Most commands meet few of them, so each is compiled when it is first met.
#[derive(Debug)]
pub(crate) struct PackedRule {
    pub number: usize,
    pack: &'static str,
    written: &'static str,
    compiled: OnceLock<Box<Rule>>,
}

impl PackedRule {
    /// Whether it also holds for a tool that an interpreter runs. In the other packs a name is a
    /// system program's, and `python reboot` is not that.
    pub fn holds_for_scripts(&self) -> bool {
        IRREVERSIBLE.contains(&self.pack) || self.pack == "secrets"
    }

    /// Its keys as they are written.
    pub fn keys(&self) -> Option<toml::Table> {
        let mut written: toml::Table = data::read(self.written);
        written.remove("keys")?.try_into().ok()
    }

    pub fn rule(&self) -> &Rule {
        self.compiled.get_or_init(|| {
            let written: WrittenRule = data::read(self.written);
            let rule = written.compile(&format!("pack {}", self.pack), true);
            Box::new(rule.expect("packs are tested"))
        })
    }
}

pub(crate) type Outlined = (Outline, PackedRule);

pub(crate) fn read_pack(
    &(pack, digest): &(&'static str, &'static str),
) -> impl Iterator<Item = Outlined> {
    let pairs = digest.lines().filter_map(|line| line.split_once('\t'));
    pairs.map(move |(outline, written)| {
        let ((number, outline), compiled) = (data::read(outline), OnceLock::new());
        (
            outline,
            PackedRule {
                number,
                pack,
                written,
                compiled,
            },
        )
    })
}
