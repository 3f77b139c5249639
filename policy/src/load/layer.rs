//! From a policy file's text to the lists and rules that judge.

use std::collections::HashSet;

use execgate_rule_keys::Severity;
use toml::Spanned;

use super::defaults::DEFAULT_PACKS;
use super::error::{Lines, LoadError};
use super::exceptions;
use super::file::{MatchScope, PolicyFile, ShellTable};
use super::packs::chosen_rules;
use crate::model::Unattended;
use crate::model::glob;
use crate::model::matched_rule::ids;
use crate::rules::allowlist::Allowlist;
use crate::rules::callee::Callee;
use crate::rules::index::IndexedRule;
use crate::rules::layer::Layer;
use crate::rules::patterns::Pattern;
use crate::rules::places::NamedPlace;
use crate::rules::project_file::PROJECT_FILE;
use crate::rules::reason::Reason;
use crate::rules::rule::{self, WrittenRule};

const ANOTHER_WAY: &str = "Do the task without it, or ask the user to run it.";
const PROTECTED: &str =
    "The policy protects this path from every change. Leave it as it is, or ask the user.";
const HIDDEN: &str = "The policy hides this file, so it cannot be read, copied or given another name. \
    Do the task without its content, or ask the user.";

impl Layer {
    /// Takes the rules out of `file`, and leaves its settings.
    pub fn new(file: &mut PolicyFile, lines: &Lines) -> Result<Self, LoadError> {
        let shell = &file.shell;
        let off = shell.enabled.as_ref().filter(|enabled| !enabled.get_ref());
        let mut layer = Self {
            disabled: off.map(|key| {
                lines.reason(
                    ids::DISABLED,
                    "The policy disables the shell. Do the task without it.",
                    &key.span(),
                )
            }),
            forbidden: shell.forbidden_patterns.len(),
            searches_text: shell.scope == MatchScope::Text,
            refuses_deferred: shell.refuse_deferred,
            asks_can_pass: file.approvals.unattended == Some(Unattended::Allow)
                && !shell.refuse_deferred,
            ..Self::default()
        };
        layer.add_blocklists(shell, lines)?;
        layer.protected.entries = path_entries(&file.files.protect, "protect", PROTECTED, lines)?;
        layer.hidden.entries = path_entries(&file.files.hide, ids::HIDE, HIDDEN, lines)?;
        layer.allowlist = allowlist(file, lines)?;
        for (key, severity) in &file.actions {
            layer.severities.push(key.get_ref(), *severity);
        }
        if file.has_default_packs() {
            let defaults = &DEFAULT_PACKS;
            for (pack, severity) in defaults
                .always
                .iter()
                .chain(&defaults.where_nothing_is_kept)
            {
                layer.severities.push_default(pack, *severity);
            }
        }
        let mut own_actions = file.rule.iter().filter_map(|rule| rule.get_ref().action);
        layer.can_ask = layer.severities.can_ask() || own_actions.any(|it| it == Severity::Ask);
        layer.add_rules(file, lines)?;
        exceptions::check_project(file, &layer, lines)?;
        Ok(layer)
    }

    fn add_rules(&mut self, file: &mut PolicyFile, lines: &Lines) -> Result<(), LoadError> {
        let [packed, dormant] = chosen_rules(file, lines)?;
        let mut ids: HashSet<_> = (packed.iter().chain(&dormant))
            .map(|(outline, _)| outline.id.clone())
            .collect();
        self.dormant = dormant.into_iter().map(|(outline, _)| outline.id).collect();
        for table in file.rule.drain(..) {
            let outline = table.get_ref().outline();
            let span = table.span();
            let written = WrittenRule::of(table, |span| lines.line(span));
            let rule = written
                .compile(lines.name, false)
                .map_err(|fault| lines.error(span, fault))?;
            if !ids.insert(outline.id.clone()) {
                let message = format!("two rules have the id `{}`; rename this one", outline.id);
                return Err(LoadError::new(&rule.reason.location, &message));
            }
            self.rules.push(outline, IndexedRule::Own(Box::new(rule)));
        }
        for (outline, rule) in packed {
            self.rules.push(outline, IndexedRule::Packed(rule));
        }
        if file.except.is_empty() {
            return Ok(());
        }
        let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
        exceptions::add(self, file, &ids, lines)
    }

    fn add_blocklists(&mut self, shell: &ShellTable, lines: &Lines) -> Result<(), LoadError> {
        let reason =
            |key: &str, entry: &Spanned<String>, message: &str| match entry.get_ref().trim() {
                "" => Err(lines.error(
                    entry.span(),
                    format!("`{key}` has an empty entry; remove it"),
                )),
                _ => Ok(lines.reason(format!("{key}:{}", entry.get_ref()), message, &entry.span())),
            };
        let matches = format!("The policy blocks commands that match this pattern. {ANOTHER_WAY}");
        let mut forbidden: Vec<_> = shell.forbidden_patterns.iter().collect();
        forbidden.sort_by_key(|(pattern, _)| pattern.span().start);
        for (entry, message) in forbidden {
            let message = if message.trim().is_empty() {
                &matches
            } else {
                message
            };
            self.patterns.push(
                regex(entry, lines)?,
                reason("forbidden_patterns", entry, message)?,
            );
        }
        for entry in shell.blocklist_patterns.iter().flatten() {
            self.patterns.push(
                regex(entry, lines)?,
                reason("blocklist_patterns", entry, &matches)?,
            );
        }
        for entry in &shell.blocklist_globs {
            self.patterns.push(
                Pattern::glob(entry.get_ref()),
                reason("blocklist_globs", entry, &matches)?,
            );
        }
        let blocks = format!("The policy blocks this program. {ANOTHER_WAY}");
        for entry in &shell.blocked_commands {
            let name = entry.get_ref().trim().to_lowercase();
            let repair = if name.contains(',') {
                "put each name in quotes of its own"
            } else if name.contains(|c: char| c.is_whitespace() || c == '*') {
                "move it to `blocklist_globs`"
            } else if name.contains('/') {
                "leave out the folder"
            } else {
                self.blocked
                    .entry(name)
                    .or_insert(reason("blocked_commands", entry, &blocks)?);
                continue;
            };
            return Err(lines.error(
                entry.span(),
                format!("`{}` is not a program's name; {repair}", entry.get_ref()),
            ));
        }
        Ok(())
    }
}

fn path_entries(
    entries: &[Spanned<String>],
    key: &str,
    message: &str,
    lines: &Lines,
) -> Result<Vec<(NamedPlace, Reason)>, LoadError> {
    let read = |entry: &Spanned<String>| {
        let path = from_project_folder(entry.get_ref().trim(), lines.name);
        let place =
            NamedPlace::parse_files(&path).map_err(|fault| lines.error(entry.span(), fault))?;
        Ok((
            place,
            lines.reason(format!("{key}:{entry}"), message, &entry.span()),
        ))
    };
    entries.iter().map(read).collect()
}

fn regex(entry: &Spanned<String>, lines: &Lines) -> Result<Pattern, LoadError> {
    rule::checked_regex(entry.get_ref()).map_err(|fault| lines.error(entry.span(), fault))
}

/// Entries are checked in either mode, so that changing the mode holds no surprise.
fn allowlist(file: &PolicyFile, lines: &Lines) -> Result<Option<Allowlist>, LoadError> {
    let mode = file.shell.allowlist_mode();
    let mut allowlist = Allowlist::new(lines.location(&mode.map_or(0..0, Spanned::span)));
    for entry in file.shell.allowlist_patterns.iter().flatten() {
        allowlist.patterns.push(regex(entry, lines)?, ());
    }
    for entry in &file.shell.allowed_commands {
        let program =
            Callee::parse(entry.get_ref()).map_err(|fault| lines.error(entry.span(), fault))?;
        allowlist.entries.push(vec![program], Vec::new());
    }
    for table in &file.allow {
        let callees =
            |words| rule::callees(words).map_err(|fault| lines.error(table.span(), fault));
        allowlist.entries.push(
            callees(&table.get_ref().program)?,
            callees(&table.get_ref().parent)?,
        );
    }
    Ok(mode.map(|_| allowlist))
}

/// A project's file cannot know in which of its folders the agent starts, so its paths start at it.
fn from_project_folder(path: &str, file: &str) -> String {
    let folder = file
        .strip_suffix(PROJECT_FILE)
        .filter(|folder| folder.starts_with('/') && folder.ends_with('/'));
    let is_relative = !path.is_empty() && !path.starts_with(['/', '~', '$']);
    glob::escape(folder.filter(|_| is_relative).unwrap_or_default()) + path
}
