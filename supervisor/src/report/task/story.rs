//! A task's story, as `report --json` prints it. Every list of events is oldest first.

use std::collections::{BTreeMap, BTreeSet};

use execgate_gate::decide::DecidedAt;
use execgate_undo::model::ChangeCounts;
use execgate_undo::verbs::{Commit, Lost, NetChange, StepSummary};
use jiff::Timestamp;
use serde::Serialize;

use crate::store::history::{SecretsNote, Usage};
use crate::store::jobs::JobStatus;

#[derive(Default, Serialize)]
pub struct TaskStory {
    /// `json.rs` writes these, in the order of their importance.
    #[serde(skip)]
    pub lost: Vec<Lost>,
    pub task: Option<String>,
    pub workspace: Option<String>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// The programs that were given to `run`.
    pub agents: Vec<StoryCommand>,
    pub commands: Vec<StoryCommand>,
    /// What the harness ran for itself.
    pub harness_commands: Vec<StoryCommand>,
    pub refusals: Vec<StoryMatch>,
    /// What rules that only warn would have refused.
    pub warnings: Vec<StoryMatch>,
    pub approvals: Vec<StoryApproval>,
    /// Those that are still running.
    pub jobs: Vec<StoryJob>,
    pub changes: Vec<StepSummary>,
    pub undos: Vec<StoryUndo>,
    pub marks: Vec<StoryMark>,
    /// The net effect of the steps: each file once, and none of git's own.
    pub files: Vec<NetChange>,
    pub counts: ChangeCounts,
    pub commits: Vec<Commit>,
    pub secrets: SecretsNote,
    /// When a secret was last noticed in each file.
    #[serde(skip)]
    pub secret_times: BTreeMap<String, Timestamp>,
    /// The files that were given a secret which is not found in them now. Its value may be unknown.
    #[serde(skip)]
    pub with_unknown_secrets: BTreeSet<String>,
    /// How many commands only a hook has seen, so that their changes to files are unknown.
    pub unwatched_commands: usize,
    /// What could not be read.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct StoryCommand {
    pub command: String,
    pub time: Timestamp,
    pub seconds: Option<f64>,
    pub exit_code: Option<u8>,
    pub outcome: CommandOutcome,
    #[serde(flatten)]
    pub usage: Usage,
    /// The last of its steps.
    pub step: Option<String>,
    /// Its places in the story's `changes`, `refusals` and `warnings`.
    #[serde(skip)]
    pub steps: Vec<usize>,
    #[serde(skip)]
    pub refusals: Vec<usize>,
    #[serde(skip)]
    pub warnings: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CommandOutcome {
    Completed,
    /// None of it ran.
    Refused,
    Running,
    Timeout,
    Killed,
    /// Its task was ended.
    Terminated,
    /// Only a hook saw it, or its supervisor died.
    Unknown,
}

impl From<JobStatus> for CommandOutcome {
    fn from(status: JobStatus) -> Self {
        match status {
            JobStatus::Running | JobStatus::Background => Self::Running,
            JobStatus::Completed => Self::Completed,
            JobStatus::Blocked => Self::Refused,
            JobStatus::Timeout => Self::Timeout,
            JobStatus::Killed => Self::Killed,
            JobStatus::Terminated => Self::Terminated,
            JobStatus::Lost => Self::Unknown,
        }
    }
}

#[derive(Serialize)]
pub struct StoryMatch {
    pub time: Timestamp,
    pub rule: String,
    pub message: String,
    pub layer: DecidedAt,
    pub argv: Vec<String>,
    /// The agent's command.
    pub command: String,
    /// The programs between that command and `argv`, outermost first.
    pub chain: Vec<String>,
}

#[derive(Serialize)]
pub struct StoryApproval {
    pub id: Option<String>,
    pub time: Timestamp,
    pub rule: Option<String>,
    pub message: Option<String>,
    pub argv: Vec<String>,
    pub cwd: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub answer: StoryAnswer,
    pub by: Option<String>,
    pub reason: Option<String>,
    pub answered: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StoryAnswer {
    Approved,
    Denied,
    Unanswered,
}

impl StoryApproval {
    /// Whether a rule asked for a person, and it ran because none was there.
    pub fn ran_unasked(&self) -> bool {
        self.answer == StoryAnswer::Approved && self.by.as_deref() == Some("unattended")
    }
}

#[derive(Serialize)]
pub struct StoryJob {
    pub job_id: String,
    pub command: String,
    pub status: JobStatus,
    pub started_at: Option<Timestamp>,
    /// Whether the command itself has ended, and left other processes running.
    pub leftovers: bool,
    pub waits_for_input: bool,
}

#[derive(Serialize)]
pub struct StoryUndo {
    pub step: String,
    pub time: Timestamp,
    pub undoes: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub struct StoryMark {
    pub name: String,
    pub time: Timestamp,
}

/// One line of the timeline.
#[derive(Clone, Copy)]
pub enum TimelineItem<'a> {
    Command(&'a StoryCommand),
    /// A step that is no listed command's: the harness's own edits, or an undo.
    Step(&'a StepSummary),
}

impl TimelineItem<'_> {
    pub fn time(self) -> Timestamp {
        match self {
            Self::Command(command) => command.time,
            Self::Step(step) => step.time,
        }
    }
}

impl StoryCommand {
    pub fn new(command: String, time: Timestamp, outcome: CommandOutcome) -> Self {
        Self {
            command,
            time,
            seconds: None,
            exit_code: None,
            outcome,
            usage: Usage::default(),
            step: None,
            steps: Vec::new(),
            refusals: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Whether it ran and did not succeed.
    pub fn has_failed(&self) -> bool {
        let has_bad_status = self.exit_code.is_some_and(|code| code != 0);
        self.outcome != CommandOutcome::Refused && has_bad_status || self.usage.out_of_memory
    }
}

impl TaskStory {
    pub fn timeline(&self) -> Vec<TimelineItem<'_>> {
        let mut is_of_command = vec![false; self.changes.len()];
        for &at in self.commands.iter().flat_map(|command| &command.steps) {
            is_of_command[at] = true;
        }
        let others = self.changes.iter().zip(is_of_command).filter(|(_, is)| !is);
        let mut items: Vec<_> = self.commands.iter().map(TimelineItem::Command).collect();
        items.extend(others.map(|(step, _)| TimelineItem::Step(step)));
        items.sort_by_key(|item| item.time());
        items
    }

    pub fn steps_of<'a>(&'a self, item: TimelineItem<'a>) -> Vec<&'a StepSummary> {
        match item {
            TimelineItem::Command(one) => one.steps.iter().map(|&at| &self.changes[at]).collect(),
            TimelineItem::Step(step) => vec![step],
        }
    }

    /// The newest mark before `item`, which is usually the prompt that it answers.
    pub fn mark_before(&self, item: TimelineItem) -> Option<&StoryMark> {
        let earlier = self.marks.partition_point(|mark| mark.time <= item.time());
        self.marks[..earlier].last()
    }

    pub fn step(&self, id: &str) -> Option<&StepSummary> {
        let at = self.changes.binary_search_by_key(&id, |step| &step.step);
        at.ok().map(|at| &self.changes[at])
    }

    /// The commits of one step.
    pub fn commits_of(&self, step: &StepSummary) -> &[Commit] {
        let start = self.commits.partition_point(|one| one.step < step.step);
        let end = self.commits.partition_point(|one| one.step <= step.step);
        &self.commits[start..end]
    }

    /// What paths are shown relative to.
    pub fn folder(&self) -> &str {
        self.workspace.as_deref().unwrap_or_default()
    }
}
