//! Turns a task's records and steps into its story, in one pass over each.

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use execgate_gate::decide::DecidedAt;
use execgate_gate::proc::process::Snapshot;
use execgate_gate::sys::exit;
use execgate_policy::{ShellInput, base_name, is_shell, shell_call};
use execgate_undo::verbs::StepSummary;
use jiff::{SignedDuration, Timestamp};
use nix::unistd::Pid;
use rustix::time::{ClockId, clock_gettime};

use super::knowledge::is_housekeeping;
use super::story::{
    CommandOutcome, StoryAnswer, StoryApproval, StoryCommand, StoryJob, StoryMatch, StoryUndo,
    TaskStory,
};
use crate::output::text::quote_words;
use crate::store::audit::LoggedVerdict;
use crate::store::history::{
    CommandEnd, CommandStart, Happening, HistoryRecord, QuestionNote, RuleMatch,
};

/// A hook and then a shim that see the same text within this time have seen one command.
const SAME_COMMAND: SignedDuration = SignedDuration::from_secs(60);
/// A process that began further than this from a command's start only has the same id.
const SAME_PROCESS: SignedDuration = SignedDuration::from_secs(30);
const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct StoryDraft {
    story: TaskStory,
    commands: Vec<DraftCommand>,
    by_key: HashMap<String, usize>,
    /// The commands that only a hook has seen so far, by their text.
    hooked: HashMap<String, usize>,
    questions: HashMap<String, usize>,
}

struct DraftCommand {
    told: StoryCommand,
    is_agent: bool,
    pid: Option<i32>,
    /// A hook let it pass, and no supervisor saw it run.
    is_only_hooked: bool,
    /// Whether a refusal came before any of it could run.
    was_stopped: bool,
}

impl StoryDraft {
    pub fn last_time(&self) -> Option<Timestamp> {
        self.story.ended
    }

    pub fn first_time(&self) -> Option<Timestamp> {
        self.story.started
    }

    pub fn add(&mut self, record: HistoryRecord) {
        let (time, key) = (record.time, record.key.unwrap_or_default());
        self.story.started.get_or_insert(time);
        self.story.ended = self.story.ended.max(Some(time));
        self.story.workspace.get_or_insert(record.workspace);
        match record.happening {
            Happening::Agent(start) => self.start(time, key, start, true),
            Happening::Start(start) => self.start(time, key, start, false),
            Happening::End(end) => self.end(time, &key, end),
            Happening::Match(matched) => self.add_match(time, key, matched),
            Happening::Question(note) => self.add_question(time, note),
            Happening::Secrets(note) => {
                self.story.secrets.hidden.extend(note.hidden);
                let times = note.landed.keys().map(|path| (path.clone(), time));
                self.story.secret_times.extend(times);
                self.story.secrets.landed.extend(note.landed);
            }
        }
    }

    fn start(&mut self, time: Timestamp, key: String, start: CommandStart, is_agent: bool) {
        let CommandStart { command, pid } = start;
        let is_recent =
            |&at: &usize| time.duration_since(self.commands[at].told.time) < SAME_COMMAND;
        let hooked = pid
            .and_then(|_| self.hooked.remove(&command))
            .filter(is_recent);
        let at = hooked.unwrap_or(self.commands.len());
        if pid.is_none() {
            self.hooked.insert(command.clone(), at);
        }
        if hooked.is_none() {
            self.commands.push(DraftCommand {
                told: StoryCommand::new(command, time, CommandOutcome::Unknown),
                is_agent,
                pid,
                is_only_hooked: false,
                was_stopped: false,
            });
        }
        (self.commands[at].pid, self.commands[at].told.time) = (pid, time);
        self.commands[at].is_only_hooked = pid.is_none();
        self.by_key.insert(key, at);
    }

    fn end(&mut self, time: Timestamp, key: &str, end: CommandEnd) {
        if let Some(&at) = self.by_key.get(key) {
            let told = &mut self.commands[at].told;
            let seconds = time.duration_since(told.time).as_secs_f64().max(0.0);
            told.seconds = end.status.is_over().then(|| (seconds * 1e3).round() / 1e3);
            (told.outcome, told.exit_code) = (end.status.into(), end.exit_code);
            told.usage = end.usage;
        }
    }

    fn add_match(&mut self, time: Timestamp, key: String, matched: RuleMatch) {
        let is_before_start = match &matched.callers {
            Some(callers) => !callers.iter().any(|argv| shell_text(argv).is_some()),
            None => matched.layer == DecidedAt::Static,
        };
        let at = self.by_key.get(&key).copied().unwrap_or_else(|| {
            // What an agent starts with no shell has no record of a start, and all has one key.
            let outermost = matched.callers.iter().flatten().next();
            let words = || quote_words(outermost.unwrap_or(&matched.argv));
            let command = matched.command.clone().unwrap_or_else(words);
            if matched.command.is_some() {
                self.by_key.insert(key, self.commands.len());
            }
            self.commands.push(DraftCommand {
                told: StoryCommand::new(command, time, CommandOutcome::Unknown),
                is_agent: false,
                pid: None,
                is_only_hooked: false,
                was_stopped: false,
            });
            self.commands.len() - 1
        });
        let draft = &mut self.commands[at];
        let chain = chain(&draft.told.command, &matched.callers.unwrap_or_default());
        draft.was_stopped |= matched.is_refusal && is_before_start && chain.is_empty();
        let (list, places) = match matched.is_refusal {
            true => (&mut self.story.refusals, &mut draft.told.refusals),
            false => (&mut self.story.warnings, &mut draft.told.warnings),
        };
        // A warning is given by each layer that sees the invocation.
        let is_same = |&at: &usize| list[at].rule == matched.rule && list[at].argv == matched.argv;
        if !matched.is_refusal && places.last().is_some_and(is_same) {
            return;
        }
        places.push(list.len());
        list.push(StoryMatch {
            time,
            rule: matched.rule,
            message: matched.message,
            layer: matched.layer,
            argv: matched.argv,
            command: draft.told.command.clone(),
            chain,
        });
    }

    fn add_question(&mut self, time: Timestamp, note: QuestionNote) {
        let (approvals, is_ask) = (
            &mut self.story.approvals,
            note.verdict == LoggedVerdict::Ask,
        );
        let known = note.id.as_ref().and_then(|id| self.questions.get(id));
        let is_same = |&at: &usize| !is_ask || approvals[at].answer == StoryAnswer::Unanswered;
        let at = known.copied().filter(is_same).unwrap_or_else(|| {
            approvals.push(StoryApproval {
                id: note.id.clone(),
                time,
                rule: note.rule,
                message: note.message.clone().filter(|_| is_ask),
                argv: note.argv,
                cwd: note.cwd,
                variables: note.variables,
                answer: StoryAnswer::Unanswered,
                by: None,
                reason: None,
                answered: None,
            });
            approvals.len() - 1
        });
        self.questions.extend(note.id.map(|id| (id, at)));
        let approval = &mut approvals[at];
        let answer = match note.verdict {
            LoggedVerdict::Ask => return approval.by = note.by,
            LoggedVerdict::Approve => StoryAnswer::Approved,
            LoggedVerdict::Reject if note.by.as_deref() == Some("nobody") => {
                StoryAnswer::Unanswered
            }
            LoggedVerdict::Reject => StoryAnswer::Denied,
            LoggedVerdict::Allow
            | LoggedVerdict::Warn
            | LoggedVerdict::Deny
            | LoggedVerdict::Reset
            | LoggedVerdict::Undo => return,
        };
        // The use of an approval is noted too, and is no new answer.
        if answer != approval.answer || answer == StoryAnswer::Unanswered {
            let is_answered = answer != StoryAnswer::Unanswered;
            (approval.answer, approval.reason) = (answer, note.message);
            approval.by = note.by.filter(|_| is_answered);
            approval.answered = is_answered.then_some(time);
        }
    }

    /// `steps` are oldest first.
    pub fn finish(mut self, steps: Vec<StepSummary>, jobs: Vec<StoryJob>) -> TaskStory {
        let mut story = mem::take(&mut self.story);
        story.jobs = jobs;
        for (place, step) in steps.iter().enumerate() {
            let mut keys = step.part_key.iter().chain(&step.command_key);
            if let Some(&at) = keys.find_map(|key| self.by_key.get(key)) {
                self.commands[at].told.steps.push(place);
                self.commands[at].told.step = Some(step.step.clone());
            }
            if !step.undoes.is_empty() {
                story.undos.push(StoryUndo {
                    step: step.step.clone(),
                    time: step.time,
                    undoes: step.undoes.clone(),
                });
            }
            story
                .workspace
                .get_or_insert_with(|| step.workspace.clone());
        }
        story.changes = steps;
        for draft in self.commands {
            let is_unwatched = draft.is_only_hooked && draft.told.refusals.is_empty();
            story.unwatched_commands += usize::from(is_unwatched);
            let (is_agent, told) = (draft.is_agent, draft.settle(!story.jobs.is_empty()));
            let is_quiet = told.steps.is_empty() && told.refusals.is_empty();
            match is_agent {
                true => story.agents.push(told),
                false if is_quiet && is_housekeeping(&told.command) => {
                    story.harness_commands.push(told);
                }
                false => story.commands.push(told),
            }
        }
        story
    }
}

impl DraftCommand {
    fn settle(self, has_jobs: bool) -> StoryCommand {
        let mut told = self.told;
        let fits_refusal = told.exit_code.is_none_or(|code| code == exit::BLOCKED);
        told.outcome = match told.outcome {
            CommandOutcome::Completed | CommandOutcome::Unknown
                if self.was_stopped && fits_refusal =>
            {
                CommandOutcome::Refused
            }
            // The first process of a command that became a job may have been only its stand-in.
            CommandOutcome::Running if has_jobs => CommandOutcome::Running,
            CommandOutcome::Unknown | CommandOutcome::Running => {
                match self.pid.is_some_and(|pid| runs_since(pid, told.time)) {
                    true => CommandOutcome::Running,
                    false => CommandOutcome::Unknown,
                }
            }
            settled => settled,
        };
        told
    }
}

fn runs_since(pid: i32, time: Timestamp) -> bool {
    let began = || {
        let process = Snapshot::of(Pid::from_raw(pid)).filter(|process| !process.is_zombie)?;
        let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
        let after_boot = Duration::from_secs_f64(TICK.as_secs_f64() * process.started as f64);
        Timestamp::now()
            .checked_sub(uptime.saturating_sub(after_boot))
            .ok()
    };
    began().is_some_and(|began| began.duration_since(time).abs() < SAME_PROCESS)
}

/// The text of a `sh -c`.
fn shell_text(argv: &[String]) -> Option<&str> {
    is_shell(base_name(argv.first()?)).then_some(())?;
    match shell_call(argv).input {
        ShellInput::Command(at) => argv.get(at).map(String::as_str),
        _ => None,
    }
}

/// The callers, less the harness's helpers and the shells that only carry `command`.
fn chain(command: &str, callers: &[Vec<String>]) -> Vec<String> {
    let own_shell = callers.iter().position(|argv| shell_text(argv).is_some());
    let below = callers[own_shell.map_or(0, |at| at + 1)..].iter();
    // The gate leaves out a word as long as a wrapper.
    let is_carrier = |text: &str| text == command || text == "...";
    let links = below.skip_while(|argv| shell_text(argv).is_some_and(is_carrier));
    links.map(|argv| quote_words(argv)).collect()
}
