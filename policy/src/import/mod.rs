//! Makes a policy from the rules that a harness keeps in its own files.
//!
//! Each harness's module reads its files into [`entry::HarnessRule`]s, and `compose` turns those
//! into the policy's text.

mod claude;
mod codex;
mod compose;
mod entry;
mod file_pattern;
mod gemini;
mod json;
mod json_regex;
mod keys;
mod opencode;
mod pattern;
mod regex_words;
mod sandbox;
mod starlark;
mod translate;

use std::path::{Path, PathBuf};

use crate::load::error::LoadError;
use crate::load::policy::Policy;
use crate::load::source::Source;
use crate::model::glob;
use compose::Draft;
use entry::Found;
pub use entry::Omission;

/// The format of one harness's rule files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleFormat {
    /// `permissions` in Claude Code's `settings.json`.
    Claude,
    /// `prefix_rule` in Codex's `*.rules`.
    Codex,
    /// `[[rule]]` in Gemini CLI's policy files.
    Gemini,
    /// `permission` in `opencode.json`.
    Opencode,
}

/// A harness's rule files.
#[derive(Clone, Debug, Default)]
pub struct RuleFiles {
    /// Where the harness lets one rule override another, a later group overrides an earlier one.
    pub groups: Vec<Vec<Source>>,
    /// The folder of the user's own settings, where their paths can start.
    pub user_folder: Option<PathBuf>,
}

/// A policy that was made from a harness's rules.
#[derive(Clone, Debug)]
pub struct Imported {
    /// The policy's TOML.
    pub policy: String,
    /// How many of the harness's deny and ask entries it holds.
    pub carried: usize,
    /// How many entries allow something. Those that override another have become exceptions.
    pub allows: usize,
    /// The other entries, which it leaves out, in the order of the files.
    pub omissions: Vec<Omission>,
    /// Entries that it holds, and that will not act quite as they read.
    pub notes: Vec<Omission>,
}

impl RuleFormat {
    /// Every format.
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];

    /// The harness's name, with which the ids of its rules start.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    /// Makes one policy, which adds to the default packs.
    pub fn import(self, files: &RuleFiles) -> Result<Imported, LoadError> {
        let mut found = self.read(files)?;
        found.check_sound()?;
        let mut draft = Draft::of(self, &found);
        draft.note_overruled_questions();
        let (files_table, hidden) = sandbox::table(&mut found);
        found.omissions.append(&mut draft.omissions);
        found.notes.append(&mut draft.notes);
        let names = Vec::from_iter(files.groups.iter().flatten().map(|file| &file.name));
        for list in [&mut found.omissions, &mut found.notes] {
            list.sort_by_cached_key(|Omission { location, .. }| {
                let file = names.iter().position(|name| **name == location.file);
                (file, location.line)
            });
        }
        let name = self.name();
        Ok(Imported {
            policy: draft.text(&format!(
                "# Made by `execgate import {name}`. These rules hold on top of the default packs.\nversion = 1\n{files_table}"
            )),
            carried: draft.carried + hidden,
            allows: found.allows(),
            omissions: found.omissions,
            notes: found.notes,
        })
    }

    /// The rules that the harness itself would apply to `command`, and no pack. Translating a rule
    /// is slow, so those about other programs are left out.
    pub fn rules_for(self, files: &RuleFiles, command: &str) -> Result<Policy, LoadError> {
        let mut found = self.read(files)?;
        let text = command.to_lowercase().replace(['\'', '"', '\\'], "");
        found.rules.retain(|rule| rule.pattern.may_be_in(&text));
        // Only Claude Code holds commands to file rules, and only to those that name a path.
        (found.file_rules).retain(|rule| self == Self::Claude && !rule.pattern.is_everything());
        let text = Draft::of(self, &found).text(compose::NO_PACKS);
        Policy::parse(&text, &format!("the rules of {}", self.name()))
    }

    fn later_rules_win(self) -> bool {
        match self {
            Self::Claude | Self::Codex => false,
            Self::Gemini | Self::Opencode => true,
        }
    }

    fn read(self, files: &RuleFiles) -> Result<Found, LoadError> {
        let mut found = Found::default();
        for group in &files.groups {
            let starts = (found.rules.len(), found.file_rules.len());
            for Source { name, text } in group {
                // To the parsers, a comment that ends in a lone CR runs on over the rules after it.
                let text = text.replace("\r\n", "\n").replace('\r', "\n");
                let source = &Source {
                    name: name.clone(),
                    // A rule pasted from a web page would name a program with spaces in it.
                    text: text.replace('\u{a0}', " "),
                };
                match self {
                    Self::Claude => claude::read(source, &files.anchor_of(name), &mut found)?,
                    Self::Codex => codex::read(source, &mut found)?,
                    Self::Gemini => gemini::read(source, &mut found)?,
                    Self::Opencode => opencode::read(source, &mut found)?,
                }
                found.check_size()?;
            }
            if self == Self::Gemini {
                gemini::rank(&mut found.rules[starts.0..]);
                gemini::rank(&mut found.file_rules[starts.1..]);
            }
        }
        Ok(found)
    }
}

impl RuleFiles {
    /// The folder that a file's paths start at, as a rule names it.
    fn anchor_of(&self, file: &str) -> String {
        match &self.user_folder {
            Some(folder) if Path::new(file).parent() == Some(folder) => {
                glob::escape(&folder.to_string_lossy())
            }
            Some(_) | None => "$WORKSPACE".to_owned(),
        }
    }
}
