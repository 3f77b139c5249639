//! Writes the policy, and tries each rule before it goes in.

use std::collections::{HashMap, HashSet};

use super::RuleFormat;
use super::entry::{Found, HarnessRule, Omission, Permission};
use super::file_pattern::FilePattern;
use super::keys::Keys;
use super::pattern::{CommandPattern, Extent};
use super::translate;
use crate::load::policy::Policy;
use crate::model::Decision;
use crate::rules::files::FileAccess;

pub(super) const NO_PACKS: &str = "version = 1\n[shell]\npacks = []\n";
const MAX_ID_LENGTH: usize = 48;
const MAX_EXCEPTIONS: usize = 500;
/// Follows `> /dev/`, since an entry about devices is not about throwing output away.
const NO_STREAM: &str = r"(?!(?:null|stdout|stderr|tty|fd/\d+)(?:\s|$))";

const EVERY_COMMAND: &str = "it is about every command, which the harness goes on deciding; to run only what you list, see allowlist mode";
const EVERY_FILE: &str = "it asks about every file, which the harness goes on doing";
const ONE_OF_SEVERAL: &str = "it switches off one tool and leaves others that do the same, which the harness goes on deciding";
const WHOLE_TOOL: &str =
    "it also binds the agent's own commands on those files, such as `rm` and `>`";
const UNSPEAKABLE: &str = "no rule could be made that matches what it does";

#[derive(Default)]
pub(super) struct Draft {
    /// How many deny and ask entries it holds.
    pub carried: usize,
    pub omissions: Vec<Omission>,
    pub notes: Vec<Omission>,
    harness: &'static str,
    tables: Vec<String>,
    file_groups: Vec<FileGroup>,
    /// The conditions that are in already.
    written: HashSet<String>,
    ids: HashSet<String>,
    /// The conditions of each rule that overrides another, by its position.
    exceptions: HashMap<usize, Option<Keys>>,
    /// Each entry that asks, with a policy of it alone and its examples.
    questions: Vec<(Omission, Policy, Vec<String>)>,
}

/// File entries that become one rule, so that a command's paths are resolved only once.
struct FileGroup {
    access: FileAccess,
    permission: Permission,
    message: Option<String>,
    globs: Vec<String>,
    spared: Vec<String>,
}

/// The milder rules after the one at `at`, with their positions.
fn overriding<P>(
    format: RuleFormat,
    rules: &[HarnessRule<P>],
    at: usize,
) -> impl Iterator<Item = (usize, &HarnessRule<P>)> {
    let later = rules.iter().enumerate().skip(at + 1);
    later.filter(move |(_, it)| format.later_rules_win() && it.permission < rules[at].permission)
}

fn restricting<P>(rules: &[HarnessRule<P>]) -> impl Iterator<Item = (usize, &HarnessRule<P>)> {
    let all = rules.iter().enumerate();
    all.filter(|(_, rule)| rule.permission != Permission::Allow)
}

impl Draft {
    pub fn of(format: RuleFormat, found: &Found) -> Self {
        let mut draft = Self {
            harness: format.name(),
            ..Self::default()
        };
        for (at, rule) in restricting(&found.rules) {
            let milder = overriding(format, &found.rules, at);
            let milder = milder.filter(|(_, other)| other.pattern.may_overlap(&rule.pattern));
            let added = draft.add(rule, &Vec::from_iter(milder.take(MAX_EXCEPTIONS + 1)));
            draft.count(rule, added);
        }
        for (at, rule) in restricting(&found.file_rules) {
            let milder = overriding(format, &found.file_rules, at).map(|(_, other)| other);
            let added = draft.add_files(rule, milder);
            draft.count(rule, added);
        }
        for group in std::mem::take(&mut draft.file_groups) {
            draft.write_files(group);
        }
        draft
    }

    fn count<P>(&mut self, rule: &HarnessRule<P>, added: Result<(), String>) {
        match added {
            Ok(()) => self.carried += 1,
            Err(reason) => self.omissions.push(rule.omitted(&reason)),
        }
    }

    fn add(
        &mut self,
        rule: &HarnessRule,
        overriding: &[(usize, &HarnessRule)],
    ) -> Result<(), String> {
        let mut permission = rule.permission;
        for (_, other) in overriding {
            if other.pattern == CommandPattern::Everything && other.permission == Permission::Ask {
                permission = Permission::Ask;
            } else if other.pattern == CommandPattern::Everything || other.pattern == rule.pattern {
                return Err(format!("`{}` always overrides it", other.written));
            }
        }
        match rule.pattern.extent() {
            _ if rule.pattern == CommandPattern::Everything => Err(EVERY_COMMAND.to_owned()),
            _ if overriding.len() > MAX_EXCEPTIONS => {
                Err(format!("more than {MAX_EXCEPTIONS} rules override it"))
            }
            Extent::SeveralCommands => {
                Err("it spans several commands, and each is judged by itself".to_owned())
            }
            Extent::Pipeline => self.add_pipeline(rule, permission, overriding),
            Extent::Invocation => self.add_rule(rule, permission, overriding),
        }
    }

    fn add_rule(
        &mut self,
        rule: &HarnessRule,
        permission: Permission,
        overriding: &[(usize, &HarnessRule)],
    ) -> Result<(), String> {
        let example = rule.pattern.example();
        let mut forms = translate::restrictions(&rule.pattern);
        let conditions = forms.find(|keys| matches_example(keys, example.as_deref()));
        let conditions = conditions.ok_or(UNSPEAKABLE)?;
        let exceptions = overriding.iter().filter_map(|(at, other)| {
            let exception = || {
                let example = other.pattern.example();
                let keys = translate::exception(&other.pattern)
                    .filter(|keys| matches_example(keys, example.as_deref()));
                let reason =
                    "no exception could be made of it, so the rules that it overrides hold";
                self.notes
                    .extend(keys.is_none().then(|| other.omitted(reason)));
                keys
            };
            self.exceptions.entry(*at).or_insert_with(exception).clone()
        });
        let conditions = conditions.tables("unless", exceptions);
        let trial = alone(&conditions).ok_or(UNSPEAKABLE)?;
        if !self.written.insert(conditions.under(action(permission))) {
            return Ok(());
        }

        let mut holding = |examples: &[String], should_match: bool| {
            let holds = |example: &String| refuses(&trial, example) == should_match;
            let (kept, failed): (Vec<_>, Vec<_>) = examples.iter().cloned().partition(holds);
            for example in failed {
                let reason = match should_match {
                    true => "the imported rule does not match this example",
                    false => "the imported rule goes by meaning, so it matches this example too",
                };
                self.notes.push(Omission {
                    entry: example,
                    ..rule.omitted(reason)
                });
            }
            kept
        };
        let (mut refused, permitted) = (holding(&rule.matches, true), holding(&rule.misses, false));
        if refused.is_empty() {
            refused.extend(example.filter(|example| refuses(&trial, example)));
        }
        let conditions = conditions
            .list("refuses", &refused)
            .list("permits", &permitted);
        self.write(
            &rule.written,
            permission,
            &message(rule, permission),
            conditions,
        );
        if permission == Permission::Ask {
            self.questions.push((rule.omitted(""), trial, refused));
        }
        Ok(())
    }

    fn add_pipeline(
        &mut self,
        rule: &HarnessRule,
        permission: Permission,
        overriding: &[(usize, &HarnessRule)],
    ) -> Result<(), String> {
        let regex = rule.pattern.to_regex().ok_or(UNSPEAKABLE)?;
        let regex = match &rule.pattern {
            // A stage can start a command of its own, and a pipe always has spaces around it.
            CommandPattern::Words(_) => (regex.replacen('^', r"(?:^|\s)", 1))
                .replace(r" \|", r"\|")
                .replace(r"\| ", r"\|")
                .replace(r"\|", r" \| "),
            // One of its choices may have no pipe.
            CommandPattern::Regex(_) | CommandPattern::Everything | CommandPattern::Unreadable => {
                self.add_rule(rule, permission, overriding)?;
                regex
            }
        };
        let regex = regex.replace("/dev/.*", &format!("/dev/{NO_STREAM}.*"));
        let conditions = Keys::default().text("pipeline", &regex);
        let example = rule.pattern.example();
        if !matches_example(&conditions, example.as_deref()) {
            return Err(UNSPEAKABLE.to_owned());
        }
        if self.written.insert(conditions.under(action(permission))) {
            let conditions = conditions.list("refuses", example.as_slice());
            self.write(
                &rule.written,
                permission,
                &message(rule, permission),
                conditions,
            );
        }
        Ok(())
    }

    fn add_files<'a>(
        &mut self,
        rule: &HarnessRule<FilePattern>,
        overriding: impl Iterator<Item = &'a HarnessRule<FilePattern>>,
    ) -> Result<(), String> {
        let (mut pattern, mut permission) = (rule.pattern.clone(), rule.permission);
        for other in overriding.filter(|it| it.pattern.accesses == rule.pattern.accesses) {
            match other.permission {
                _ if other.pattern.globs.is_empty() && pattern.is_everything() => {
                    return Err(format!("no exception could be made of `{}`", other.written));
                }
                _ if !other.pattern.is_everything() => pattern.spare(&other.pattern),
                // To allow `glob` for every file does not allow `read_file`.
                _ if other.pattern.is_one_of_several => {}
                Permission::Ask => permission = Permission::Ask,
                Permission::Allow | Permission::Deny => {
                    return Err(format!("`{}` always overrides it", other.written));
                }
            }
        }
        if pattern.is_everything() {
            // Every harness has tools that search and list, beside the one that reads.
            if pattern.is_one_of_several || pattern.accesses == [FileAccess::Read] {
                return Err(ONE_OF_SEVERAL.to_owned());
            } else if permission != Permission::Deny {
                return Err(EVERY_FILE.to_owned());
            }
            pattern.narrow_to_workspace();
            self.notes.push(rule.omitted(WHOLE_TOOL));
        }
        if !pattern.is_sound() {
            return Err(UNSPEAKABLE.to_owned());
        }
        for &access in &pattern.accesses {
            let is_alike = |it: &&mut FileGroup| {
                (it.access, it.permission) == (access, permission)
                    && (&it.message, &it.spared) == (&rule.message, &pattern.spared)
            };
            match self.file_groups.iter_mut().find(is_alike) {
                Some(group) => group.globs.extend_from_slice(&pattern.globs),
                None => self.file_groups.push(FileGroup {
                    access,
                    permission,
                    message: rule.message.clone(),
                    globs: pattern.globs.clone(),
                    spared: pattern.spared.clone(),
                }),
            }
        }
        Ok(())
    }

    fn write_files(&mut self, group: FileGroup) {
        let (key, doing) = match group.access {
            FileAccess::Read => ("reads", "reading"),
            FileAccess::Edit => ("edits", "changing"),
        };
        let own = group.message.filter(|text| !text.trim().is_empty());
        let message = own.unwrap_or_else(|| match group.permission {
            Permission::Allow | Permission::Ask => {
                format!("A person has to approve {doing} this file.")
            }
            Permission::Deny => format!(
                "The policy forbids {doing} this file. Do the task without it, or ask the user."
            ),
        });
        let mut seen = HashSet::new();
        let spared = group.spared.iter().map(|glob| format!("!{glob}"));
        let paths = group.globs.into_iter().chain(spared);
        let paths = Vec::from_iter(paths.filter(|path| seen.insert(path.clone())));
        self.write(
            key,
            group.permission,
            &message,
            Keys::default().long_list(key, &paths),
        );
    }

    fn write(&mut self, name: &str, permission: Permission, message: &str, conditions: Keys) {
        let table = Keys::default()
            .text("id", &self.new_id(name))
            .text("action", action(permission))
            .text("message", message)
            .and(by_agent())
            .and(conditions);
        self.tables.push(table.under("rule"));
    }

    /// Notes each entry that asks about a command which a default pack refuses outright.
    pub fn note_overruled_questions(&mut self) {
        let defaults = Policy::builtin();
        let denying = defaults
            .rules()
            .into_iter()
            .filter(|it| it.action == "deny");
        let refused = Vec::from_iter(denying.flat_map(|rule| rule.refuses));
        for (entry, trial, examples) in std::mem::take(&mut self.questions) {
            let asked = examples
                .iter()
                .chain(&refused)
                .filter(|it| refuses(&trial, it));
            let mut notes = asked.filter_map(|command| match defaults.try_example(command) {
                Decision::Deny(by) => Some(format!(
                    "`{0}` refuses `{command}` without asking; to be asked, put `\"{0}\" = \"ask\"` under `[actions]` in your policy",
                    by.rule
                )),
                Decision::Allow | Decision::Warn(_) | Decision::Ask(_) => None,
            });
            self.notes
                .extend(notes.next().map(|reason| Omission { reason, ..entry }));
        }
    }

    fn new_id(&mut self, written: &str) -> String {
        let written = written
            .to_lowercase()
            .replace(r"\s", " ")
            .replace(r"\b", " ");
        let words = written.trim_start_matches("bash(");
        let words = words.split(|c: char| !c.is_ascii_alphanumeric());
        let mut name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        name.truncate(MAX_ID_LENGTH);
        let name = Some(name.trim_end_matches('-')).filter(|name| !name.is_empty());
        let mut id = format!("{}.{}", self.harness, name.unwrap_or("rule"));
        let (stem, mut number) = (id.clone(), 1);
        while !self.ids.insert(id.clone()) {
            number += 1;
            id = format!("{stem}-{number}");
        }
        id
    }

    pub fn text(&self, head: &str) -> String {
        let tables = self.tables.iter().flat_map(|table| ["\n", table]);
        [head].into_iter().chain(tables).collect()
    }
}

/// A harness judges only what its agent types, and not what that goes on to start.
fn by_agent() -> Keys {
    Keys::default().toml("by_agent", true.to_string())
}

fn action(permission: Permission) -> &'static str {
    match permission {
        Permission::Allow | Permission::Ask => "ask",
        Permission::Deny => "deny",
    }
}

fn message(rule: &HarnessRule, permission: Permission) -> String {
    let own = rule.message.clone().filter(|text| !text.trim().is_empty());
    let written = &rule.written;
    own.unwrap_or_else(|| match permission {
        Permission::Allow | Permission::Ask => format!("`{written}` needs a person's approval."),
        Permission::Deny => format!(
            "The policy forbids `{written}`. Do the task without it, or ask the user to run it."
        ),
    })
}

/// A policy of one rule.
fn alone(conditions: &Keys) -> Option<Policy> {
    let named = Keys::default().text("id", "trial").text("message", "trial");
    let table = named.and(by_agent()).and(conditions.clone()).under("rule");
    Policy::parse(&format!("{NO_PACKS}{table}"), "trial").ok()
}

fn refuses(trial: &Policy, command: &str) -> bool {
    let decision = trial.try_example(command);
    decision.rule().is_some_and(|found| found.rule == "trial")
}

/// Whether the conditions load, and match the example if there is one.
fn matches_example(conditions: &Keys, example: Option<&str>) -> bool {
    alone(conditions).is_some_and(|trial| example.is_none_or(|command| refuses(&trial, command)))
}
