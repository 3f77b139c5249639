//! Gemini CLI's policy files. The highest priority decides, and among equals the first rule.

use std::collections::BTreeMap;

use execgate_rule_keys::OneOrMore;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::entry::{Found, HarnessRule, OTHER_TOOL, Permission};
use super::file_pattern::FilePattern;
use super::json_regex;
use super::pattern::{CommandPattern, Wildcards};
use crate::load::error::{Lines, LoadError};
use crate::load::source::Source;
use crate::model::Location;
use crate::rules::files::FileAccess;

const SHELL_TOOLS: [&str; 3] = ["run_shell_command", "ShellTool", "*"];
const READING_TOOLS: [&str; 6] = [
    "read_file",
    "read_many_files",
    "grep_search",
    "search_file_content",
    "list_directory",
    "glob",
];
const EDITING_TOOLS: [&str; 2] = ["write_file", "replace"];
const NARROWING_KEYS: [&str; 4] = ["mcpName", "subagent", "toolAnnotations", "interactive"];

#[derive(Deserialize)]
struct GeminiFile {
    #[serde(default)]
    rule: Vec<Spanned<toml::Table>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GeminiRule {
    tool_name: Option<OneOrMore>,
    command_prefix: Option<OneOrMore>,
    command_regex: Option<String>,
    args_pattern: Option<String>,
    decision: String,
    #[serde(default)]
    priority: i64,
    #[serde(default)]
    modes: Vec<String>,
    #[serde(alias = "deny_message")]
    deny_message: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

pub(super) fn read(source: &Source, found: &mut Found) -> Result<(), LoadError> {
    let (text, lines) = (source.body(), Lines::of(source));
    let fault = |error| lines.toml_error(&error, text);
    let keys: BTreeMap<Spanned<String>, IgnoredAny> = toml::from_str(text).map_err(fault)?;
    for key in keys.keys().filter(|key| key.get_ref() != "rule") {
        let reason = "only `[[rule]]` tables are rules";
        found.omit(lines.location(&key.span()), key.get_ref(), reason);
    }
    for table in toml::from_str::<GeminiFile>(text).map_err(fault)?.rule {
        let location = lines.location(&table.span());
        let rule = GeminiRule::deserialize(table.into_inner());
        let rule = rule.map_err(|error| error.to_string().trim().replace('\n', " "));
        if let Err(fault) = rule.and_then(|rule| rule.add(&location, found)) {
            found.omit_faulty(location, "[[rule]]", &fault);
        }
    }
    Ok(())
}

/// Puts the rules of one tier in the order in which a later one overrides an earlier one.
pub(super) fn rank<Pattern>(rules: &mut [HarnessRule<Pattern>]) {
    rules.reverse();
    rules.sort_by_key(|rule| rule.priority);
}

impl GeminiRule {
    fn add(&self, location: &Location, found: &mut Found) -> Result<(), String> {
        let permission = Permission::named(&self.decision)?;
        let tools = self.tool_name.as_ref().map_or(&[][..], |names| &names.0);
        let is_among =
            |all: &[&str], tool: &str| all.iter().any(|it| it.eq_ignore_ascii_case(tool));
        let has = |all: &[&str]| tools.iter().any(|tool| is_among(all, tool));
        let known = [&SHELL_TOOLS[..], &READING_TOOLS, &EDITING_TOOLS].concat();
        for tool in tools.iter().filter(|tool| !is_among(&known, tool)) {
            found.pass_over(location.clone(), tool, permission, OTHER_TOOL);
        }
        if tools.is_empty() || has(&SHELL_TOOLS) {
            for (written, pattern) in self.patterns() {
                let rule = self.rule(location, written, pattern, permission);
                let rule = self.unless_narrowed(rule, found);
                found.rules.extend(rule);
            }
        }
        let regex = self.args_pattern.as_deref().unwrap_or(".*");
        let globs = json_regex::paths(regex).unwrap_or_default();
        let is_for_all = has(&["*"]) && self.args_pattern.is_some() && !globs.is_empty();
        // With the tools that it takes to do without an access altogether.
        let accesses = [
            (&READING_TOOLS[..], &READING_TOOLS[..1], FileAccess::Read),
            (&EDITING_TOOLS, &EDITING_TOOLS, FileAccess::Edit),
        ];
        for (names, chief, access) in accesses {
            let Some(name) = names.iter().find(|name| is_for_all || has(&[name])) else {
                continue;
            };
            let pattern = FilePattern {
                is_one_of_several: !is_for_all && !chief.iter().all(|name| has(&[name])),
                ..FilePattern::wildcards(access, &globs)
            };
            let rule = self.rule(location, &format!("{name}: {regex}"), pattern, permission);
            // Its author meant some files, whatever Gemini CLI makes of the key.
            let mut unknown = self.others.keys().filter(|key| key.ends_with("Pattern"));
            if let Some(key) = unknown.next() {
                let reason = format!("`{key}` is no key of Gemini CLI's; write `argsPattern`");
                found.pass_over(rule.location, &rule.written, permission, &reason);
                continue;
            }
            let rule = self.unless_narrowed(rule, found);
            found.file_rules.extend(rule);
        }
        Ok(())
    }

    fn rule<P>(
        &self,
        at: &Location,
        written: &str,
        pattern: P,
        permission: Permission,
    ) -> HarnessRule<P> {
        HarnessRule {
            priority: self.priority,
            message: self.deny_message.clone(),
            ..HarnessRule::new(at.clone(), written, pattern, permission)
        }
    }

    /// Leaves out a rule that holds only at times that execgate cannot tell from others.
    fn unless_narrowed<P>(
        &self,
        rule: HarnessRule<P>,
        found: &mut Found,
    ) -> Option<HarnessRule<P>> {
        let key = (NARROWING_KEYS.into_iter()).find(|key| self.others.contains_key(*key));
        // What guards an unattended run is wanted here too.
        let counts = |mode: &String| {
            mode == "default" || (mode == "yolo" && rule.permission != Permission::Allow)
        };
        let in_other_modes = !self.modes.is_empty() && !self.modes.iter().any(counts);
        let Some(key) = key.or(in_other_modes.then_some("modes")) else {
            return Some(rule);
        };
        let reason = format!("it depends on `{key}`, which execgate does not see");
        found.pass_over(rule.location, &rule.written, rule.permission, &reason);
        None
    }

    fn patterns(&self) -> Vec<(&str, CommandPattern)> {
        if let Some(prefixes) = &self.command_prefix {
            let open = |prefix: &str| match prefix.trim() {
                "" => CommandPattern::Everything,
                _ => CommandPattern::glob(prefix, Wildcards::None).opened(),
            };
            return Vec::from_iter(prefixes.0.iter().map(|prefix| (&**prefix, open(prefix))));
        }
        let (written, patterns) = match (&self.command_regex, &self.args_pattern) {
            (Some(regex), _) => (regex, from_command_start(regex)),
            (None, Some(regex)) => match json_regex::after_key(regex, "command") {
                Some(rest) => (regex, from_command_start(rest)),
                None if regex.contains("\":") => (regex, vec![CommandPattern::Unreadable]),
                None => match regex.strip_prefix('"') {
                    Some(rest) => (regex, from_command_start(rest)),
                    None => (regex, from_command_start(&format!(".*(?:{regex})"))),
                },
            },
            (None, None) => return vec![(SHELL_TOOLS[0], CommandPattern::Everything)],
        };
        Vec::from_iter(patterns.into_iter().map(|pattern| (&**written, pattern)))
    }
}

fn from_command_start(regex: &str) -> Vec<CommandPattern> {
    CommandPattern::regex(&json_regex::for_value(regex))
}
