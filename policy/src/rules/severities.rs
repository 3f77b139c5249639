//! A file's `[actions]`: whether each of its rules denies, asks or warns.

use execgate_rule_keys::Severity;

use super::packs::PACKS;
use crate::model::glob;
use crate::model::matched_rule::ids;

#[derive(Debug, Default)]
pub(crate) struct Severities {
    /// Ids and globs of ids.
    entries: Vec<(String, Severity)>,
    /// The default packs' own, which hold where no entry does.
    defaults: Vec<(String, Severity)>,
}

impl Severities {
    pub fn push(&mut self, key: &str, severity: Severity) {
        self.entries.push((key.to_owned(), severity));
    }

    pub fn push_default(&mut self, pack: &str, severity: Severity) {
        self.defaults.push((pack.to_owned(), severity));
    }

    pub fn can_ask(&self) -> bool {
        let mut all = self.entries.iter().chain(&self.defaults);
        all.any(|(_, severity)| *severity == Severity::Ask)
    }

    /// The action of a pack's rule `id`, before any entry is applied.
    pub fn default_of(&self, id: &str) -> Option<Severity> {
        let (pack, _) = id.split_once('.')?;
        let mut defaults = self.defaults.iter();
        defaults.find(|(name, _)| name == pack).map(|it| it.1)
    }

    /// The severity of the rule `id`, which by itself would have `own`.
    pub fn of(&self, id: &str, own: Severity) -> Severity {
        let matching = self
            .entries
            .iter()
            .filter_map(|(key, severity)| Some((specificity(key, id)?, *severity)));
        matching.max().map_or(own, |(_, severity)| severity)
    }
}

/// How closely a key of `[actions]` names the rule `id`, if it does. More is closer.
pub(crate) fn specificity(key: &str, id: &str) -> Option<usize> {
    let is_its_pack = || {
        id.split_once('.').is_some_and(|(pack, _)| pack == key)
            && PACKS.iter().any(|(pack, _)| *pack == key)
    };
    let is_its_list = || key == ids::HIDE && ids::is_of_hide(id);
    // A list entry's id may itself hold wildcards.
    if key == id {
        Some(usize::MAX)
    } else if is_its_pack() || is_its_list() {
        Some(key.len() + ".".len())
    } else {
        glob::matches(key, id).then(|| glob::fixed_length(key))
    }
}
