//! Judges one invocation against every layer. The static check and the gate both end here.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use execgate_rule_keys::Severity;

use super::hidden;
use super::strictest::Strictest;
use crate::model::matched_rule::ids;
use crate::model::pace::while_in_time;
use crate::model::{Context, Decision, Executable, Host, MatchedRule, Process, paths};
use crate::programs::invocation::Invocation;
use crate::programs::{harness, scripts};
use crate::rules::allowlist::Admission;
use crate::rules::ancestry::Ancestry;
use crate::rules::conditions::Conditions;
use crate::rules::layer::Layer;
use crate::rules::origin;
use crate::rules::patterns::subject::{self, Stage, Subject};
use crate::rules::patterns::{OutOfSteps, Pattern};
use crate::rules::program_file::ProgramFile;
use crate::rules::reason::Reason;
use crate::rules::rule::Rule;
use crate::rules::trial::Trial;
use crate::rules::truth::Truth;
use crate::syntax::words::{Arg, Redirection};

mod pipeline;

pub(crate) struct Judge<'a> {
    layers: &'a [Layer],
    pub context: &'a Context<'a>,
    /// Judge by this rule alone, to try its examples.
    pub only_rule: Option<&'a Rule>,
    ancestry: Ancestry<'a>,
    text_names_temp: bool,
    /// The text that is being walked.
    script: Cow<'a, str>,
}

/// A pattern that matched, with its position in its layer.
struct PatternMatch {
    index: usize,
    severity: Severity,
    refusal: Box<MatchedRule>,
}

impl<'a> Judge<'a> {
    pub fn new(layers: &'a [Layer], context: &'a Context<'a>) -> Self {
        Self {
            layers,
            context,
            only_rule: None,
            text_names_temp: false,
            script: Cow::default(),
            ancestry: Ancestry::new(context.host, None),
        }
    }

    /// A judge of what `exec` would start.
    pub fn inside(exec: &'a Executable<'a>, layers: &'a [Layer], context: &'a Context<'a>) -> Self {
        let words: Vec<_> = exec.argv.iter().map(|it| it.to_string_lossy()).collect();
        Self {
            ancestry: Ancestry::new(context.host, Some(exec)),
            text_names_temp: words.iter().any(|word| names_temp(word)),
            script: words.join("\n").into(),
            ..Self::new(layers, context)
        }
    }

    /// A judge of an exec's own words.
    pub fn of_words(words: &[Arg], layers: &'a [Layer], context: &'a Context<'a>) -> Self {
        Self {
            script: Vec::from_iter(words.iter().map(|word| &*word.text))
                .join("\n")
                .into(),
            ..Self::new(layers, context)
        }
    }

    /// A judge of a submitted command.
    pub fn of_command(command: &'a str, layers: &'a [Layer], context: &'a Context<'a>) -> Self {
        Self {
            ancestry: Ancestry::of_submitted(context.host, command),
            text_names_temp: names_temp(command),
            script: command.into(),
            ..Self::new(layers, context)
        }
    }

    pub fn parents(&self) -> &[Process] {
        self.ancestry.parents()
    }

    /// The first of `names` whose mask stands for a secret.
    pub fn first_secret<'n>(&self, names: impl Iterator<Item = &'n str>) -> Option<String> {
        let mut names = while_in_time(BTreeSet::from_iter(names), self.context.host);
        let found = names.find(|name| self.context.host.is_secret(name, &self.script));
        found.map(Into::into)
    }

    pub fn is_agents_own(&self, invocation: &Invocation) -> bool {
        origin::is_agents_own(invocation, &self.ancestry)
    }

    /// Judges an invocation in shell text.
    pub(super) fn judge(&self, invocation: &Invocation) -> Strictest {
        let mut strictest = self.blocklists(invocation);
        if !strictest.is_final()
            && self.has_allowlist()
            && !invocation.args.is_empty()
            && !invocation.forks_itself
        {
            self.allowlists(
                invocation,
                &ProgramFile::look_up(invocation),
                &mut strictest,
            );
        }
        strictest
    }

    /// Applies every blocklist form and rule, under each of the program's names.
    pub(super) fn blocklists(&self, invocation: &Invocation) -> Strictest {
        let mut strictest = Strictest::default();
        let undashed = Invocation::undashed(invocation.args)
            .filter(|_| invocation.args[0].file_name() == invocation.name());
        let aliases = invocation.names[1..]
            .iter()
            .chain(&invocation.program.family);
        let others = aliases.map(|name| invocation.renamed(name, invocation.args));
        let others: Vec<_> = others
            .chain(
                undashed
                    .iter()
                    .map(|args| invocation.renamed(&args[0].text, args)),
            )
            .chain(scripts::init_script(invocation))
            .collect();
        for layer in self.layers {
            for invocation in [invocation].into_iter().chain(&others) {
                if !strictest.is_final() {
                    self.blocklist(layer, invocation, &mut strictest);
                }
            }
        }
        strictest
    }

    fn blocklist(&self, layer: &Layer, invocation: &Invocation, strictest: &mut Strictest) {
        let does_nothing = invocation.does_nothing();
        let name = if does_nothing {
            String::new()
        } else {
            invocation.name().to_lowercase()
        };
        let mut by_pattern = None;
        let applies_lists = self.only_rule.is_none() && !invocation.forks_itself;
        if applies_lists && !layer.patterns.is_empty() && !name.is_empty() {
            let readings = 1 + usize::from(
                invocation
                    .args
                    .iter()
                    .skip(1)
                    .any(|arg| arg.written.is_some()),
            );
            let subjects: Vec<_> = [false, true][..readings]
                .iter()
                .map(|&as_written| Subject::new(subject::pieces(invocation, as_written), false))
                .collect();
            by_pattern = strictest_pattern(layer, &subjects, self.context.host);
            if let Some(found) = &mut by_pattern {
                found.refusal.argv = invocation.shown();
            }
            strictest.is_unsure |=
                layer.patterns.words.contains(&name) && !invocation.args.iter().all(Arg::is_known);
        }
        // `forbidden_patterns` and rules have messages of their own, so they speak first.
        if let Some(found) = by_pattern.take_if(|found| found.index < layer.forbidden) {
            strictest.add(found.severity, || found.refusal);
        }
        if let Some(reason) = layer.blocked.get(&name).filter(|_| applies_lists) {
            let trial = self.trial(&name, invocation);
            match Conditions::default().test_unless(trial, &mut layer.exceptions_to(reason)) {
                Truth::Yes => strictest.add(layer.severity(reason), || reason.refuse(invocation)),
                Truth::Maybe => strictest.is_unsure = true,
                Truth::No => {}
            }
        }
        let rules = layer.rules.candidates(&name, invocation);
        self.apply_rules(layer, rules, (&name, invocation), invocation, strictest);
        for at in scripts::positions(invocation) {
            let args = &invocation.args[at..];
            let name = scripts::tool_name(&args[0].text);
            let mut tool = invocation.renamed(name, args);
            tool.is_alias = invocation.is_alias;
            let rules = layer.rules.for_script(name);
            self.apply_rules(layer, rules, (name, &tool), invocation, strictest);
        }
        if strictest.is_final() {
            return;
        }
        if let Some(found) = by_pattern {
            strictest.add(found.severity, || found.refusal);
        }
        // A hook has no gate to see the change itself. Asking and warning are left to that.
        if applies_lists && invocation.input.is_some() {
            let mut reasons = layer.protected.written_by(invocation).into_iter();
            if let Some(reason) = reasons.find(|reason| layer.severity(reason) == Severity::Deny) {
                strictest.add(Severity::Deny, || reason.refuse(invocation));
            }
            hidden::judge_text(layer, self.trial(&name, invocation), strictest);
        }
    }

    fn trial<'t>(&'t self, name: &'t str, invocation: &'t Invocation<'t>) -> Trial<'t> {
        Trial {
            may_be_in_temp: self.text_names_temp,
            script: &self.script,
            ..Trial::new(invocation, &self.ancestry, name)
        }
    }

    /// Tests `rules` on an invocation under `name`. A match is reported as one by `shown`.
    fn apply_rules<'r>(
        &self,
        layer: &Layer,
        rules: impl Iterator<Item = &'r Rule>,
        (name, invocation): (&str, &Invocation),
        shown: &Invocation,
        strictest: &mut Strictest,
    ) {
        let trial = self.trial(name, invocation);
        let rules = while_in_time(rules, self.context.host);
        for rule in rules.filter(|rule| self.only_rule.is_none_or(|only| std::ptr::eq(only, *rule)))
        {
            if strictest.is_final() {
                return;
            }
            if self.is_left_to_gate(layer, rule, invocation) {
                continue;
            }
            let severity = || layer.severity(&rule.reason);
            // Examples are about the conditions, whatever the action.
            let asks = || self.only_rule.is_none() && severity() == Severity::Ask;
            // A pack's examples know nothing of this file's exceptions.
            let has_exceptions = self.only_rule.is_none() || !rule.is_builtin;
            let exceptions = layer.exceptions_to(&rule.reason).filter(|_| has_exceptions);
            match rule.test(trial, exceptions) {
                Truth::No => {}
                Truth::Yes | Truth::Maybe if asks() && rule.needs_no_question(trial) => {}
                Truth::Yes => strictest.add(severity(), || rule.reason.refuse(shown)),
                Truth::Maybe => strictest.is_unsure |= !(layer.asks_can_pass && asks()),
            }
        }
    }

    /// A gate judges each signal by whom it hits, which `pkill`'s words can only suggest.
    fn is_left_to_gate(&self, layer: &Layer, rule: &Rule, invocation: &Invocation) -> bool {
        rule.is_builtin
            && rule.reason.id == ids::SIGNAL
            && self.only_rule.is_none()
            && (invocation.is_remote || !layer.is_ungated)
    }

    /// Whether a blocklist entry or a rule names this program.
    pub fn mentions(&self, program: &str) -> bool {
        let name = program.to_lowercase();
        // A pattern that looks behind has to see the words before the name too.
        let could_start_there = |(pattern, _): &(Pattern, Reason)| !pattern.written.contains("(?<");
        self.layers.iter().any(|layer| {
            layer.blocked.contains_key(&name)
                || (layer.patterns.words.contains(&name)
                    && layer.patterns.entries.iter().any(could_start_there))
                || layer.rules.naming(&name).next().is_some()
        })
    }

    /// Which of an interpreter's arguments have been judged as a tool's script.
    pub fn judged_scripts(&self, invocation: &Invocation) -> Vec<usize> {
        let mut positions = scripts::positions(invocation);
        positions.retain(|&at| {
            let tool = scripts::tool_name(&invocation.args[at].text);
            (self.layers.iter()).any(|layer| layer.rules.for_script(tool).next().is_some())
        });
        positions
    }

    /// Whether some question could stop a command that nobody attends.
    pub fn has_binding_asks(&self) -> bool {
        let mut layers = self.layers.iter();
        layers.any(|layer| layer.can_ask && !layer.asks_can_pass)
    }

    pub fn has_allowlist(&self) -> bool {
        self.only_rule.is_none() && self.layers.iter().any(|layer| layer.allowlist.is_some())
    }

    pub(super) fn allowlists(
        &self,
        invocation: &Invocation,
        file: &ProgramFile,
        strictest: &mut Strictest,
    ) {
        for layer in self.layers {
            let Some(allowlist) = &layer.allowlist else {
                continue;
            };
            match allowlist.judge(invocation, file, &self.ancestry) {
                Admission::Allowed => {}
                Admission::Unsure => strictest.is_unsure = true,
                Admission::Unlisted(refusal) => strictest
                    .add(layer.severities.of(ids::ALLOWLIST, Severity::Deny), || {
                        refusal
                    }),
            }
        }
    }

    /// Applies patterns to a whole pipeline with its redirections.
    pub fn judge_pipeline(&self, stages: &[Stage], launchers: &[String]) -> Decision {
        let mut strictest = Strictest::default();
        if self.wants_stages() {
            let subjects = Stage::subjects(stages);
            for found in self
                .layers
                .iter()
                .filter(|_| self.only_rule.is_none())
                .filter_map(|layer| strictest_pattern(layer, &subjects, self.context.host))
            {
                strictest.add(found.severity, || found.refusal);
            }
            self.apply_pipeline_rules(&subjects, launchers, &mut strictest);
        }
        strictest.decision
    }

    pub fn wants_stages(&self) -> bool {
        let mut layers = self.layers.iter();
        layers
            .any(|layer| !layer.patterns.is_empty() || layer.rules.on_pipelines().next().is_some())
    }

    /// A pipeline's stage with its redirections added, if any pattern will read it.
    pub fn stage(&self, stage: Option<Stage>, redirections: &[Redirection]) -> Option<Stage> {
        self.wants_stages()
            .then(|| stage.unwrap_or_default().redirected(redirections))
    }

    pub fn code_sources(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.layers
            .iter()
            .flat_map(|layer| &layer.rules.code_sources)
            .map(String::as_str)
    }

    /// The plain search of `match = "text"`, which excuses nothing.
    pub fn search_text(&self, text: &str) -> Decision {
        let mut strictest = Strictest::default();
        let layers = self.layers.iter();
        for layer in layers.filter(|layer| layer.searches_text && self.only_rule.is_none()) {
            let by_pattern = layer
                .patterns
                .candidates(text)
                .into_iter()
                .filter_map(|index| {
                    let (pattern, reason) = &layer.patterns.entries[index];
                    Some((
                        reason,
                        pattern
                            .search(text, 0, self.context.host)
                            .unwrap_or(Some(0..text.len()))?,
                    ))
                });
            let lower = text.to_ascii_lowercase();
            let by_name = layer.blocked.iter().filter_map(|(name, reason)| {
                lower.find(name).map(|at| (reason, at..at + name.len()))
            });
            let mut by_name: Vec<_> = by_name.collect();
            by_name.sort_by_key(|(_, span)| (span.start, span.end));
            for (reason, span) in by_pattern.chain(by_name) {
                strictest.add(layer.severity(reason), || {
                    Box::new(MatchedRule {
                        span: Some(span.clone()),
                        ..reason.refusal(&[text[span].to_owned()])
                    })
                });
                if strictest.is_final() {
                    break;
                }
            }
        }
        // A harness's own scripts are full of words that nobody chose.
        if strictest.decision != Decision::Allow && harness::is_own_work(self.parents()) {
            return Decision::Allow;
        }
        strictest.decision
    }
}

/// Whether shell text names a temp folder, other than to redirect its output there.
fn names_temp(text: &str) -> bool {
    let words = paths::TEMP_FOLDERS.into_iter().chain(["mktemp", "TMPDIR"]);
    let present = words.filter(|word| text.contains(word));
    let mut found = present.flat_map(|word| text.match_indices(word));
    found.any(|(at, _)| !text[..at].trim_end().ends_with('>'))
}

/// The first of the strictest of a layer's patterns that match any of `subjects`.
fn strictest_pattern(layer: &Layer, subjects: &[Subject], host: &dyn Host) -> Option<PatternMatch> {
    let mut best: Option<PatternMatch> = None;
    for subject in subjects.iter().filter(|_| !layer.patterns.is_empty()) {
        for index in while_in_time(layer.patterns.candidates(&subject.text), host) {
            let (pattern, reason) = &layer.patterns.entries[index];
            let severity = layer.severity(reason);
            let is_beaten = |best: &PatternMatch| {
                (best.severity, Reverse(best.index)) >= (severity, Reverse(index))
            };
            if best.as_ref().is_some_and(is_beaten) {
                continue;
            }
            let (severity, refusal) = match pattern.find(subject, host) {
                Ok(None) => continue,
                Ok(Some(found)) => {
                    let span = Some(subject.span(&found)).filter(|span| !span.is_empty());
                    let program = subject.program(&found).to_owned();
                    (
                        severity,
                        MatchedRule {
                            span,
                            program,
                            ..reason.refusal(&subject.words())
                        },
                    )
                }
                Err(OutOfSteps) => (Severity::Deny, out_of_steps(pattern, reason, subject)),
            };
            best = Some(PatternMatch {
                index,
                severity,
                refusal: Box::new(refusal),
            });
        }
    }
    best
}

fn out_of_steps(pattern: &Pattern, reason: &Reason, subject: &Subject) -> MatchedRule {
    let message = format!(
        "The pattern `{}` took too many steps on this command. Shorten the command.",
        pattern.written
    );
    MatchedRule {
        location: Some(reason.location.clone()),
        ..MatchedRule::new(ids::LIMIT, &message, &subject.words())
    }
}
