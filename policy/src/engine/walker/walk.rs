//! Visits every command that a script could run.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::asked::AskedSoFar;
use super::control::Enclosure;
use super::folders::FolderChanges;
use super::output_route;
use super::target::EnvironmentNotes;
use crate::engine::judge::Judge;
use crate::engine::masks::MaskTrail;
use crate::engine::strictest::Strictest;
use crate::model::matched_rule::ids;
use crate::model::text::printable;
use crate::model::{CommandDecision, Decision, MatchedRule};
use crate::programs::catalogue::Certainty;
use crate::programs::invocation::Invocation;
use crate::rules::patterns::subject::Stage;
use crate::syntax::ast::{Command, Flow};
use crate::syntax::error::{MAX_BYTES, MAX_DEPTH, ParseError};
use crate::syntax::expand::Expander;
use crate::syntax::position::{Candidates, Position, Reached};
use crate::syntax::scan;
use crate::syntax::state::{State, StateKey, StateValue};
use crate::syntax::words::{Arg, Cwd, Feed, Input};

/// The most bytes that expansions may add to a command.
const EXPANSION_ROOM: usize = 4 << 20;
/// The most bytes of arguments judged for a command, counting each time that one is passed on.
const MAX_WORK: usize = 16 << 20;
/// So much work is done before the clock is first read.
const UNTIMED_WORK: usize = 256;

/// A denial ends the walk. Milder matches are recorded, and it goes on.
pub(crate) type Walked<T> = Result<T, Box<MatchedRule>>;

/// What a command hands to the next in a pipeline.
#[derive(Default)]
pub(super) struct Output {
    pub text: Option<Feed>,
    /// How it reads to a pattern.
    pub stage: Option<Stage>,
}

pub(crate) struct Walker<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) state: State,
    pub(super) depth: usize,
    pub(super) is_remote: bool,
    pub(super) is_guessing: bool,
    pub(super) launchers: Vec<String>,
    /// The first thing that only run time can tell, and where it is.
    pub(super) deferred: Option<(String, Range<usize>)>,
    /// The questions so far, and the first warning.
    pub(super) matches: Vec<Decision>,
    pub(super) asked: AskedSoFar,
    pub(super) environment: EnvironmentNotes,
    /// How often a rule has had no answer for want of a value.
    pub(super) doubts: usize,
    /// How many invocations have been seen, and the number of each program's latest.
    pub(super) clock: usize,
    pub(super) last_run: HashMap<String, usize>,
    /// The names of files that the text has written.
    pub(super) written: HashSet<String>,
    pub(super) calls_followed: usize,
    pub(super) enclosure: Enclosure,
    /// Where `return`, `break` and `continue` have left the shell.
    pub(super) jumps: Reached,
    pub(super) folder_changes: FolderChanges,
    pub(super) masks: MaskTrail,
    room: usize,
    brace_room: usize,
    pub(super) work: usize,
    pub(super) suspicion_work: usize,
    pub(super) is_at_gate: bool,
}

impl<'a> Walker<'a> {
    pub fn new(judge: Judge<'a>) -> Self {
        let mut state = State::default();
        if !judge.context.host.is_cwd_certain() {
            state.position = Position::at(state.position.current.or_any());
        }
        Self {
            judge,
            state,
            depth: 0,
            is_remote: false,
            is_guessing: false,
            launchers: Vec::new(),
            deferred: None,
            matches: Vec::new(),
            asked: AskedSoFar::default(),
            environment: EnvironmentNotes::default(),
            doubts: 0,
            clock: 0,
            last_run: HashMap::new(),
            written: HashSet::new(),
            calls_followed: 0,
            enclosure: Enclosure::default(),
            jumps: None,
            folder_changes: FolderChanges::default(),
            masks: MaskTrail::default(),
            room: EXPANSION_ROOM,
            brace_room: EXPANSION_ROOM / 2,
            work: 0,
            suspicion_work: 0,
            is_at_gate: false,
        }
    }

    /// What only run time can tell, if anything, and where it is.
    pub fn deferred(&self) -> Option<&(String, Range<usize>)> {
        self.deferred.as_ref()
    }

    /// The decision on everything that was walked, given how the walk ended.
    pub fn finish(self, walked: Walked<()>) -> CommandDecision {
        if let Err(refusal) = walked {
            return CommandDecision {
                decision: Decision::Deny(refusal),
                ..CommandDecision::default()
            };
        }
        // An invocation is seen again when a variable's value is tried.
        let mut seen = HashSet::new();
        let asks = self.matches.iter().filter_map(|decision| match decision {
            Decision::Ask(refusal) => Some(&**refusal),
            Decision::Allow | Decision::Warn(_) | Decision::Deny(_) => None,
        });
        let mut decided = CommandDecision {
            asks: asks
                .filter(|ask| seen.insert((&ask.argv, &ask.span)))
                .cloned()
                .collect(),
            decision: self
                .matches
                .into_iter()
                .fold(Decision::Allow, Decision::strictest),
            deferred: self.deferred.map(|(what, _)| what),
        };
        if let Decision::Ask(rule) = &mut decided.decision {
            rule.asked = self.asked.finish();
        }
        decided
    }

    /// Takes in a decision on one part of the text.
    pub fn record(&mut self, decision: Decision) -> Walked<()> {
        self.record_of(None, decision)
    }

    fn record_of(&mut self, invocation: Option<&Invocation>, decision: Decision) -> Walked<()> {
        if let Decision::Ask(rule) = &decision {
            self.note_asked(rule, invocation);
        }
        match decision {
            Decision::Allow => {}
            Decision::Warn(_) if !self.matches.is_empty() => {}
            Decision::Warn(_) | Decision::Ask(_) => self.matches.push(decision),
            Decision::Deny(refusal) => return Err(refusal),
        }
        Ok(())
    }

    /// Points a denial, and the matches from the `first` on, at `span`.
    pub(super) fn point_at<T>(
        &mut self,
        span: &Range<usize>,
        first: usize,
        mut walked: Walked<T>,
    ) -> Walked<T> {
        let milder = self.matches[first..]
            .iter_mut()
            .filter_map(Decision::rule_mut);
        for refusal in milder.chain(walked.as_mut().err().map(Box::as_mut)) {
            refusal.span = Some(span.clone());
        }
        walked
    }

    /// Applies `match = "text"`.
    pub fn search_text(&mut self, text: &str) -> Walked<()> {
        self.record(self.judge.search_text(text))
    }

    /// Judges a command that the agent submitted, which has to parse.
    pub fn submitted(&mut self, text: &str) -> Walked<()> {
        self.asked.scripts.push(text.into());
        let command = scan::parse(text, 0).map_err(|error| match error {
            ParseError::Limit(what) => limit(&what),
            ParseError::Syntax(what, at) => {
                let at = text.floor_char_boundary(at);
                let line = text[..at.min(text.trim_end().len())].matches('\n').count() + 1;
                let message = format!(
                    "Syntax error on line {line}: {what}. Correct it and run the command again."
                );
                let span = Some(at..text.ceil_char_boundary(at + 1));
                Box::new(MatchedRule {
                    span,
                    ..MatchedRule::new(ids::SYNTAX, &message, &[])
                })
            }
        })?;
        self.command(&command, &Input::default()).map(drop)
    }

    /// Judges shell text that is an argument of something.
    pub(super) fn nested(&mut self, script: &Arg, input: &Input) -> Walked<Output> {
        self.charge(script.text.len())?;
        if script.text.len() > MAX_BYTES {
            return Err(limit(&format!(
                "has a script of more than {MAX_BYTES} bytes"
            )));
        }
        let (was_deferred, first) = (self.deferred.is_some(), self.matches.len());
        let enclosing_scripts = self.asked.scripts.len();
        if self.asked.carrier.is_none() {
            self.asked.scripts.push(script.text.as_str().into());
        }
        let walked = match scan::parse(&script.text, self.depth) {
            Ok(command) => self.deeper(|walker| walker.command(&command, input)),
            Err(ParseError::Limit(what)) => Err(limit(&what)),
            Err(ParseError::Syntax(..)) => {
                self.defer("shell text that does not parse", script);
                Ok(Output::default())
            }
        };
        self.asked.scripts.truncate(enclosing_scripts);
        if !script.is_known() {
            self.defer("the shell text", script);
        }
        // Positions in the inner text mean nothing outside it.
        if let Some((_, span)) = self.deferred.as_mut().filter(|_| !was_deferred) {
            *span = script.span.clone();
        }
        self.point_at(&script.span, first, walked)
    }

    pub(super) fn defer(&mut self, what: &str, arg: &Arg) {
        self.deferred.get_or_insert_with(|| {
            let shown = arg.shown();
            let shown = printable(&shown[..shown.floor_char_boundary(80)]);
            (
                format!("{what} `{shown}` is only known at run time"),
                arg.span.clone(),
            )
        });
    }

    pub(super) fn charge(&mut self, bytes: usize) -> Walked<()> {
        self.work += bytes;
        if self.work > MAX_WORK {
            Err(limit("passes too much text through launchers and shells"))
        } else if self.work > UNTIMED_WORK && self.judge.context.host.is_out_of_time() {
            Err(out_of_time())
        } else {
            Ok(())
        }
    }

    pub(super) fn deeper<T>(&mut self, visit: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        if self.depth >= MAX_DEPTH {
            return Err(limit(&format!("is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let walked = visit(self);
        self.depth -= 1;
        walked
    }

    pub(super) fn scoped<T>(
        &mut self,
        flow: Flow,
        visit: impl FnOnce(&mut Self) -> Walked<T>,
    ) -> Walked<T> {
        let mark = self.state.mark();
        let notes = self.environment.len();
        let walked = visit(self);
        self.state.leave(&mark, flow);
        self.environment.leave(notes, flow);
        walked
    }

    /// Visits code that runs at some later time, when nothing that is known now need hold.
    pub(super) fn later(
        &mut self,
        visit: impl FnOnce(&mut Self) -> Walked<Output>,
    ) -> Walked<Output> {
        self.scoped(Flow::Subshell, |walker| {
            walker.state.forget_variables();
            walker.state.set(StateKey::Arguments, StateValue::Unknown);
            walker
                .state
                .set(StateKey::ExitsOnError, StateValue::Unknown);
            walker.lose_folder();
            visit(walker).map(|_| Output::default())
        })
    }

    pub(super) fn lose_folder(&mut self) {
        self.state.position = Position::at(Candidates::only(Cwd::Unknown));
    }

    pub(super) fn expander(&mut self, guess: bool) -> Expander<'_> {
        Expander {
            state: &self.state,
            context: self.judge.context,
            guess,
            room: &mut self.room,
            brace_room: &mut self.brace_room,
        }
    }

    /// An allowlist only refuses a command that is certain to start as it is written.
    fn strictest(&mut self, invocation: &Invocation) -> Strictest {
        let certainty = self.enclosure.certainty;
        if certainty == Certainty::Certain {
            return self.judge.judge(invocation);
        }
        if certainty == Certainty::Likely
            && self.judge.has_allowlist()
            && let Some(program) = invocation.args.first()
            && let strictest = self.judge.judge(invocation)
            && (strictest.is_unsure || strictest.decision != Decision::Allow)
        {
            self.defer("the file and parent of", program);
        }
        self.judge.blocklists(invocation)
    }

    /// Acts on the judge's answers for each folder that the invocation could run in.
    pub(super) fn consult_judge(&mut self, invocation: &Invocation) -> Walked<()> {
        let folders = self.state.position.current.clone();
        let (mut is_unsure, mut is_free_somewhere, mut doubtful) = (false, false, None);
        for candidate in folders.all() {
            let strictest = match candidate.cwd == invocation.cwd {
                true => self.strictest(invocation),
                false => self.strictest(&invocation.moved(&candidate.cwd)),
            };
            is_unsure |= strictest.is_unsure;
            match strictest.decision {
                Decision::Allow => is_free_somewhere = true,
                decision if candidate.is_likely => self.record_of(Some(invocation), decision)?,
                Decision::Warn(_) if is_free_somewhere => {}
                decision => doubtful = doubtful.or(Some(decision)),
            }
        }
        match doubtful {
            Some(decision) if !is_free_somewhere => self.record_of(Some(invocation), decision)?,
            doubtful => is_unsure |= doubtful.is_some(),
        }
        if is_unsure {
            self.doubts += 1;
            let targets = invocation
                .redirections
                .iter()
                .map(|redirection| &redirection.target);
            let mut words = invocation.args.iter().chain(targets);
            let is_placed = matches!(folders.all(), [only] if only.cwd != Cwd::Unknown);
            let is_open = |arg: &&Arg| !arg.is_known() || arg.found.is_some();
            let glob = || words.clone().find(|arg| is_placed && arg.is_glob);
            match words.clone().find(is_open).or_else(glob) {
                Some(unknown) => self.defer("the value of", unknown),
                None => self.defer(
                    "the working folder of",
                    words.next().unwrap_or(&Arg::default()),
                ),
            }
        }
        Ok(())
    }

    pub(super) fn command(&mut self, command: &Command, input: &Input) -> Walked<Output> {
        self.charge(1)?;
        match command {
            Command::List(items) => self.list(items, input),
            Command::Negated(command) => self.negated(command, input),
            Command::Pipeline(stages) => self.pipeline(stages, input),
            _ => {
                let output = self.stage(command, input)?;
                self.record(
                    self.judge
                        .judge_pipeline(output.stage.as_slice(), &self.launchers),
                )?;
                Ok(Output {
                    stage: output.stage.map(Stage::without_redirections),
                    ..output
                })
            }
        }
    }

    fn stage(&mut self, command: &Command, input: &Input) -> Walked<Output> {
        let route = output_route::redirected(command, self.enclosure.output);
        self.routed(route, |walker| match command {
            Command::Simple(words, redirects) => walker.simple(words, redirects, input),
            Command::Compound(compound) => walker.deeper(|walker| walker.compound(compound, input)),
            Command::Function(name, body) => walker.function(name, body),
            Command::List(_) | Command::Pipeline(_) | Command::Negated(_) => {
                walker.command(command, input)
            }
        })
    }

    fn pipeline(&mut self, commands: &[Command], input: &Input) -> Walked<Output> {
        let since = Some(input.since.unwrap_or(self.clock));
        let mut input = input.clone();
        let mut stages = Vec::new();
        let routes = output_route::of_stages(commands, self.enclosure.output);
        for (command, route) in commands.iter().zip(routes) {
            let output = self.routed(route, |walker| {
                walker.scoped(Flow::Subshell, |walker| walker.stage(command, &input))
            })?;
            stages.push(output.stage.unwrap_or_default());
            input = Input {
                text: output.text,
                since,
                is_here_doc: false,
            };
        }
        self.record(self.judge.judge_pipeline(&stages, &self.launchers))?;
        Ok(Output {
            text: input.text,
            stage: stages.pop().map(Stage::without_redirections),
        })
    }
}

pub(crate) fn out_of_time() -> Box<MatchedRule> {
    limit("took too long to judge")
}

pub(crate) fn limit(what: &str) -> Box<MatchedRule> {
    let message = format!("The command {what}. Split it, or put the long part in a file.");
    Box::new(MatchedRule::new(ids::LIMIT, &message, &[]))
}
