//! Structured rules, indexed so that an invocation meets only those that could match it.

use std::collections::BTreeSet;

use execgate_rule_keys::{Outline, Trigger};

use super::files::FileAccess;
use super::packs::{self, PackedRule};
use super::rule::Rule;
use super::statements;
use crate::model::name_index::NameIndex;
use crate::programs::invocation::Invocation;

/// A rule in a policy.
#[derive(Debug)]
pub(crate) enum IndexedRule {
    Own(Box<Rule>),
    Packed(PackedRule),
}

impl IndexedRule {
    pub fn rule(&self) -> &Rule {
        match self {
            Self::Own(rule) => rule,
            Self::Packed(packed) => packed.rule(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct RuleIndex {
    pub all: Vec<IndexedRule>,
    by_program: NameIndex<usize>,
    /// Where in `all` the packs' rules are, by their numbers.
    packed: Vec<Option<usize>>,
    on_writing: Vec<usize>,
    on_text_only: Vec<usize>,
    on_anything: Vec<usize>,
    on_pipelines: Vec<usize>,
    /// Those that hold for a harness's file tools too.
    on_files: Vec<usize>,
    /// The programs that some `code_from` names.
    pub code_sources: BTreeSet<String>,
}

impl RuleIndex {
    pub fn push(&mut self, outline: Outline, rule: IndexedRule) {
        let index = self.all.len();
        if let IndexedRule::Own(own) = &rule {
            if own.pipeline.is_some() {
                self.on_pipelines.push(index);
                return self.all.push(rule);
            }
            let has_files = |access| own.conditions.files_alone(access).is_some();
            if has_files(FileAccess::Read) || has_files(FileAccess::Edit) {
                self.on_files.push(index);
            }
        }
        for trigger in outline.triggers {
            match trigger {
                Trigger::Program(name) => self.by_program.insert(&name, index),
                Trigger::DatabaseClient => {
                    statements::clients().for_each(|name| self.by_program.insert(name, index));
                }
                Trigger::Writing => self.on_writing.push(index),
                Trigger::TextOnly => self.on_text_only.push(index),
                Trigger::Anything => self.on_anything.push(index),
            }
        }
        self.code_sources.extend(outline.code_sources);
        if let IndexedRule::Packed(PackedRule { number, .. }) = rule {
            self.packed.resize(self.packed.len().max(number + 1), None);
            self.packed[number] = Some(index);
        }
        self.all.push(rule);
    }

    pub fn on_pipelines(&self) -> impl Iterator<Item = &Rule> {
        (self.on_pipelines.iter()).map(|&index| self.all[index].rule())
    }

    pub fn on_files(&self) -> impl Iterator<Item = &Rule> {
        self.on_files.iter().map(|&index| self.all[index].rule())
    }

    /// Where in `all` the rules are that name this program.
    pub fn naming(&self, name: &str) -> impl Iterator<Item = usize> {
        let packed = packs::rules_on(name).filter_map(|number| *self.packed.get(number)?);
        self.by_program.get(name).copied().chain(packed)
    }

    /// Whether any rule could match an exec of this program, whatever its arguments.
    pub fn concern(&self, name: &str, can_write: bool) -> bool {
        !self.on_anything.is_empty()
            || (can_write && !self.on_writing.is_empty())
            || self.naming(name).next().is_some()
    }

    /// The rules for a tool of this name that an interpreter runs.
    pub fn for_script(&self, name: &str) -> impl Iterator<Item = &Rule> {
        self.naming(name)
            .filter_map(|index| match &self.all[index] {
                IndexedRule::Packed(packed) if packed.holds_for_scripts() => Some(packed.rule()),
                IndexedRule::Packed(_) | IndexedRule::Own(_) => None,
            })
    }

    /// The rules that could match, in order. `name` is in lower case.
    pub fn candidates(&self, name: &str, invocation: &Invocation) -> impl Iterator<Item = &Rule> {
        let mut found = Vec::from_iter(self.naming(name));
        found.extend(&self.on_anything);
        if invocation.program.can_write() || invocation.redirected().next().is_some() {
            found.extend(&self.on_writing);
        }
        if invocation.forks_itself || !invocation.code_from.is_empty() {
            found.extend(&self.on_text_only);
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|index| self.all[index].rule())
    }
}
