//! All the lists and rules of one file.

use std::collections::HashMap;

use execgate_rule_keys::Severity;

use super::allowlist::Allowlist;
use super::conditions::Conditions;
use super::exception::Exception;
use super::index::{IndexedRule, RuleIndex};
use super::packs::{PACKS, read_pack};
use super::patterns::Patterns;
use super::protected::ProtectedPaths;
use super::reason::Reason;
use super::severities::Severities;
use crate::model::matched_rule::ids;

/// One policy file, ready to judge.
#[derive(Debug, Default)]
pub(crate) struct Layer {
    /// Set by `enabled = false`.
    pub disabled: Option<Reason>,
    /// `forbidden_patterns` in file order, then `blocklist_patterns` and `blocklist_globs`.
    pub patterns: Patterns<Reason>,
    /// How many of those are `forbidden_patterns`.
    pub forbidden: usize,
    /// By name in lower case.
    pub blocked: HashMap<String, Reason>,
    pub rules: RuleIndex,
    /// The ids of the packs' rules that join those where nothing is kept.
    pub dormant: Vec<String>,
    pub exceptions: Vec<Exception>,
    pub allowlist: Option<Allowlist>,
    pub protected: ProtectedPaths,
    pub hidden: ProtectedPaths,
    pub severities: Severities,
    /// Whether it gives anything the action `ask`.
    pub can_ask: bool,
    /// Its questions pass unattended, so one that may come at run time is no reason to defer.
    pub asks_can_pass: bool,
    /// Whether commands run with no gate, so that only their text can be judged.
    pub is_ungated: bool,
    pub searches_text: bool,
    pub refuses_deferred: bool,
}

impl Layer {
    pub fn wake_dormant_rules(&mut self) {
        let ids = std::mem::take(&mut self.dormant);
        let packs = PACKS
            .iter()
            .filter(|(pack, _)| ids.iter().any(|id| id.starts_with(pack)));
        for (outline, rule) in packs.flat_map(read_pack) {
            if ids.contains(&outline.id) {
                self.rules.push(outline, IndexedRule::Packed(rule));
            }
        }
    }

    /// The conditions of the `[[except]]` tables that name a rule.
    pub fn exceptions_to(&self, reason: &Reason) -> impl Iterator<Item = &Conditions> {
        let naming = self.exceptions.iter().filter(|it| it.names(&reason.id));
        naming.map(|exception| &exception.conditions)
    }

    /// All that `[actions]` can name, sorted.
    pub fn ids(&self) -> Vec<&str> {
        let rules = self.rules.all.iter().map(|listed| &listed.rule().reason);
        let patterns = self.patterns.entries.iter().map(|(_, reason)| reason);
        let protected = self.protected.reasons().chain(self.hidden.reasons());
        let reasons = rules
            .chain(patterns)
            .chain(protected)
            .chain(self.blocked.values());
        let mut known: Vec<&str> = reasons.map(|reason| reason.id.as_str()).collect();
        known.extend(self.dormant.iter().map(String::as_str));
        known.extend(self.allowlist.as_ref().map(|_| ids::ALLOWLIST));
        known.extend(self.refuses_deferred.then_some(ids::DEFERRED));
        known.sort_unstable();
        known
    }

    /// What a match of one of its own rules or list entries leads to.
    pub fn severity(&self, reason: &Reason) -> Severity {
        // A file's own rule can have an id that starts like a pack's.
        let is_packed = reason.location.file.starts_with("pack ");
        let default = self.severities.default_of(&reason.id).filter(|_| is_packed);
        self.severities
            .of(&reason.id, default.unwrap_or(reason.severity))
    }
}
