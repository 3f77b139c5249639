//! Makes a policy from the rules that a harness keeps in its own files.
//!
//! Each harness's module reads its files into [`entry::HarnessRule`]s, and `compose` turns those
//! into the policy's text.

mod claude;
mod codex;
mod compose;
mod entry;
mod gemini;
mod json;
mod keys;
mod opencode;
mod pattern;
mod regex_words;
mod starlark;
mod translate;

use crate::load::error::LoadError;
use crate::load::source::Source;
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
    /// `permission.bash` in `opencode.json`.
    Opencode,
}

/// A policy that was made from a harness's rules.
#[derive(Clone, Debug)]
pub struct Imported {
    /// The policy's TOML.
    pub policy: String,
    /// How many of the harness's deny and ask rules it holds.
    pub carried: usize,
    /// What it leaves out, in the order of the files.
    pub omissions: Vec<Omission>,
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

    /// Makes one policy from groups of files. Where the harness lets one rule override another, a
    /// later group overrides an earlier one.
    pub fn import(self, groups: &[Vec<Source>]) -> Result<Imported, LoadError> {
        let mut found = Found::default();
        for group in groups {
            let start = found.rules.len();
            for Source { name, text } in group {
                // To the parsers, a comment that ends in a lone CR runs on over the rules after it.
                let text = text.replace("\r\n", "\n").replace('\r', "\n");
                let source = &Source {
                    name: name.clone(),
                    // A rule pasted from a web page would name a program with spaces in it.
                    text: text.replace('\u{a0}', " "),
                };
                match self {
                    Self::Claude => claude::read(source, &mut found)?,
                    Self::Codex => codex::read(source, &mut found)?,
                    Self::Gemini => gemini::read(source, &mut found)?,
                    Self::Opencode => opencode::read(source, &mut found)?,
                }
                found.check_size()?;
            }
            if self == Self::Gemini {
                gemini::rank(&mut found.rules[start..]);
            }
        }
        found.check_sound()?;
        let later_rules_win = match self {
            Self::Claude | Self::Codex => false,
            Self::Gemini | Self::Opencode => true,
        };
        let (policy, carried) = compose::policy(self.name(), later_rules_win, &mut found);
        let mut omissions = found.omissions;
        let files: Vec<_> = groups.iter().flatten().map(|file| &file.name).collect();
        omissions.sort_by_cached_key(|Omission { location, .. }| {
            let file = files.iter().position(|name| **name == location.file);
            (file, location.line)
        });
        Ok(Imported {
            policy,
            carried,
            omissions,
        })
    }
}
