//! Turns a `[[rule]]` as written into one that can be tested.

use std::ops::Range;

use execgate_rule_keys::{OneOrMore, RuleKeys};
use serde::Deserialize;
use toml::Spanned;

use super::callee::Callee;
use super::conditions::Conditions;
use super::files::FileSet;
use super::patterns::Pattern;
use super::places::NamedPlace;
use super::printing::only_prints;
use super::reason::Reason;
use super::statements;
use super::trial::Trial;
use super::truth::Truth;
use crate::model::Location;

#[derive(Debug)]
pub(crate) struct Rule {
    pub reason: Reason,
    pub conditions: Conditions,
    /// With this it is about whole pipelines, and not about invocations.
    pub pipeline: Option<Pattern>,
    /// What is not worth a question.
    pub ask_unless: Vec<Conditions>,
    /// It is a pack's, and so passes a call that only prints.
    pub is_builtin: bool,
    /// Commands with their lines.
    pub refuses: Vec<(String, usize)>,
    pub permits: Vec<(String, usize)>,
}

impl Rule {
    /// Whether `ask_unless` holds. A file or port of another host is not local, so there it never does.
    pub fn needs_no_question(&self, trial: Trial) -> bool {
        let trial = Trial {
            is_exception: true,
            ..trial
        };
        let mut tables = self.ask_unless.iter();
        !trial.invocation.is_remote && tables.any(|table| table.test(trial) == Truth::Yes)
    }

    pub fn test<'a>(
        &'a self,
        trial: Trial,
        mut exceptions: impl Iterator<Item = &'a Conditions>,
    ) -> Truth {
        let truth = self.conditions.test_unless(trial, &mut exceptions);
        if truth == Truth::No || !self.is_builtin || !only_prints(trial.invocation) {
            return truth;
        }
        // The shell opens what it is redirected to all the same.
        let mut bare = trial.invocation.renamed("", &[]);
        bare.redirections = trial.invocation.redirections;
        self.conditions.test(Trial {
            invocation: &bare,
            name: "",
            ..trial
        })
    }
}

/// A rule's keys, with its examples set apart and the lines of both.
#[derive(Deserialize)]
pub(crate) struct WrittenRule {
    line: usize,
    refuses: Vec<(String, usize)>,
    permits: Vec<(String, usize)>,
    keys: RuleKeys,
}

impl WrittenRule {
    pub fn of(table: Spanned<RuleKeys>, line_of: impl Fn(&Range<usize>) -> usize) -> Self {
        let line = line_of(&table.span());
        let mut keys = table.into_inner();
        let with_lines = |examples: &mut Vec<Spanned<String>>| {
            let placed = |text: Spanned<String>| (text.get_ref().clone(), line_of(&text.span()));
            examples.drain(..).map(placed).collect()
        };
        Self {
            line,
            refuses: with_lines(&mut keys.refuses),
            permits: with_lines(&mut keys.permits),
            keys,
        }
    }

    /// The rule, or what is wrong with it.
    pub fn compile(mut self, file: &str, is_builtin: bool) -> Result<Rule, String> {
        let location = Location {
            file: file.to_owned(),
            line: self.line,
        };
        let required = |value: Option<String>, repair: &str| {
            value
                .filter(|value| !value.trim().is_empty())
                .ok_or_else(|| repair.to_owned())
        };
        let id = required(
            self.keys.id.take(),
            "this rule has no `id`; add one, such as id = \"no-force-push\"",
        )?;
        let message = required(
            self.keys.message.take(),
            "this rule has no `message`; add one that says what to do instead",
        )?;
        let severity = self.keys.action.take().unwrap_or_default();
        let compile =
            |keys| conditions(keys, is_builtin).map_err(|fault| format!("in rule `{id}`, {fault}"));
        let ask_unless = self.keys.ask_unless.drain(..).map(compile);
        let ask_unless = ask_unless.collect::<Result<_, _>>()?;
        let pipeline = self.keys.pipeline.take().map(|text| checked_regex(&text));
        let pipeline = pipeline.transpose();
        let pipeline = pipeline.map_err(|fault| format!("in rule `{id}`, {fault}"))?;
        let conditions = compile(self.keys)?;
        if pipeline.is_some() && (conditions.by_agent.is_none() || conditions.count() > 1) {
            return Err(format!(
                "in rule `{id}`, `pipeline` goes with `by_agent` and no other condition"
            ));
        }
        Ok(Rule {
            reason: Reason {
                id,
                message,
                location,
                severity,
            },
            conditions,
            pipeline,
            ask_unless,
            is_builtin,
            refuses: self.refuses,
            permits: self.permits,
        })
    }
}

pub(crate) fn conditions(written: RuleKeys, is_builtin: bool) -> Result<Conditions, String> {
    if written.id.is_some()
        || written.message.is_some()
        || written.action.is_some()
        || !written.refuses.is_empty()
        || !written.permits.is_empty()
    {
        return Err(
            "an inner table has `id`, `message`, `action` or examples; move them above it"
                .to_owned(),
        );
    }
    if !written.ask_unless.is_empty() {
        return Err("an inner table has `ask_unless`; move it above it".to_owned());
    }
    if written.pipeline.is_some() {
        return Err("an inner table has `pipeline`; move it above it".to_owned());
    }
    if let Some(name) = written
        .program
        .0
        .iter()
        .find(|name| name.is_empty() || name.contains(['/', ' ']))
    {
        return Err(format!(
            "`{name}` is not a plain name; give the name alone, and further words as `subcommand`"
        ));
    }
    if let Some(flag) = written.flags.0.iter().find(|flag| !flag.starts_with('-')) {
        return Err(format!(
            "the flag `{flag}` has no dash; write `-{flag}` or `--{flag}`, or put it in `operands`"
        ));
    }
    let places = |words: OneOrMore| {
        words
            .0
            .iter()
            .map(|place| NamedPlace::parse(place))
            .collect::<Result<Vec<_>, _>>()
    };
    let inner = |tables: Vec<RuleKeys>| {
        tables
            .into_iter()
            .map(|table| conditions(table, is_builtin))
            .collect::<Result<Vec<_>, _>>()
    };
    let regex = |text: String| {
        if is_builtin {
            Ok(Pattern::unchecked(&text))
        } else {
            checked_regex(&text)
        }
    };
    let made = Conditions {
        program: written
            .program
            .0
            .iter()
            .map(|name| name.to_lowercase())
            .collect(),
        subcommand: written.subcommand.0,
        flags: written.flags.0,
        operands: written.operands.0,
        max_operands: written.max_operands,
        paths: places(written.paths)?,
        trees: places(written.trees)?,
        reads: FileSet::parse(written.reads.0)?,
        edits: FileSet::parse(written.edits.0)?,
        writes: places(written.writes)?,
        moves: places(written.moves)?,
        mirrors: places(written.mirrors)?,
        statement: Vec::from_iter(
            written
                .statement
                .0
                .iter()
                .map(|start| statements::start_glob(start)),
        ),
        every_row: written.every_row,
        by_tool: written.by_tool,
        by_agent: written.by_agent,
        in_temp_clone: written.in_temp_clone,
        names_files: written.names_files,
        under: written.under.0,
        redirects: places(written.redirects)?,
        text: written.text.map(regex).transpose()?.map(Box::new),
        in_script: written.in_script.map(regex).transpose()?.map(Box::new),
        parent: callees(&written.parent)?,
        code_from: written.code_from.0,
        shows_output: written.shows_output,
        has_input: written.has_input,
        unfiltered: written.unfiltered,
        forks_itself: written.forks_itself,
        any: inner(written.any)?,
        all: inner(written.all)?,
        unless: inner(written.unless)?,
    };
    if made.count() == 0 {
        return Err(
            "a table has no conditions and so matches everything; add one, such as `program`"
                .to_owned(),
        );
    }
    Ok(made)
}

pub(crate) fn callees(words: &OneOrMore) -> Result<Vec<Callee>, String> {
    words.0.iter().map(|callee| Callee::parse(callee)).collect()
}

pub(crate) fn checked_regex(written: &str) -> Result<Pattern, String> {
    if written.contains('\u{8}') {
        return Err(format!(
            "`{written}` holds a backspace, which is what \"\\b\" means in double quotes; use 'single quotes'"
        ));
    }
    Pattern::regex(written).map_err(|fault| {
        format!("`{written}` is not a regular expression ({fault}); put a backslash before a character that is meant literally")
    })
}
