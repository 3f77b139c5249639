//! One line of the history. `docs/report.md` describes the fields.

use std::collections::BTreeMap;
use std::time::Duration;

use execgate_gate::decide::{DecidedAt, Incident, Relative, abridged};
use execgate_policy::{Decision, is_harness};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::output::text::clip;
use crate::secrets::redact;
use crate::store::audit::{LoggedVerdict, Notice};
use crate::store::jobs::JobStatus;

/// The format's version.
pub const VERSION: u32 = 1;
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Deserialize, Serialize)]
pub struct HistoryRecord {
    pub version: u32,
    pub time: Timestamp,
    pub task: Option<String>,
    /// Whether an inner execgate has told this of its part. The whole task has records of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_part: bool,
    pub workspace: String,
    /// The command that it is about.
    pub key: Option<String>,
    #[serde(flatten)]
    pub happening: Happening,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Happening {
    /// The program that was given to `run`.
    Agent(CommandStart),
    Start(CommandStart),
    /// A later one for the same key replaces it.
    End(CommandEnd),
    Match(RuleMatch),
    Question(QuestionNote),
    Secrets(super::SecretsNote),
}

#[derive(Deserialize, Serialize)]
pub struct CommandStart {
    pub command: String,
    /// Its first process. None from a hook, which will not see the end either.
    pub pid: Option<i32>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct CommandEnd {
    pub status: JobStatus,
    pub exit_code: Option<u8>,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What a command has taken of the machine. The figures are None where it was not measured.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Usage {
    /// The most that one of its processes had in memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<f64>,
    /// Whether the kernel ended one of its processes for memory.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub out_of_memory: bool,
}

impl Usage {
    /// Takes in one more measurement. None of them is too high, so the highest counts.
    pub fn include(&mut self, peak_bytes: u64, processor_time: Duration) {
        let seconds = (processor_time.as_secs_f64() * 1e3).round() / 1e3;
        self.peak_bytes = self.peak_bytes.max(Some(peak_bytes));
        self.cpu_seconds = Some(self.cpu_seconds.map_or(seconds, |old| old.max(seconds)));
    }
}

/// A refusal, or a rule that only warned.
#[derive(Deserialize, Serialize)]
pub struct RuleMatch {
    pub is_refusal: bool,
    pub layer: DecidedAt,
    pub rule: String,
    pub message: String,
    pub argv: Vec<String>,
    /// The submitted text, where that is what was checked.
    pub command: Option<String>,
    /// For an exec, the programs from below the agent down to the caller.
    pub callers: Option<Vec<Vec<String>>>,
}

/// A question to a person, or its answer.
#[derive(Deserialize, Serialize)]
pub struct QuestionNote {
    pub verdict: LoggedVerdict,
    pub id: Option<String>,
    pub by: Option<String>,
    pub rule: Option<String>,
    pub message: Option<String>,
    pub argv: Vec<String>,
    pub cwd: Option<String>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
}

fn short(text: &str) -> String {
    clip(&redact::text(text), MAX_MESSAGE_BYTES).to_owned()
}

impl RuleMatch {
    /// None if no rule matched. `shown` makes submitted text fit to be stored.
    pub fn new(incident: &Incident, shown: impl Fn(&str) -> String) -> Option<Self> {
        let (rule, is_refusal) = match &incident.decision {
            Decision::Allow => return None,
            Decision::Warn(rule) => (rule, false),
            Decision::Ask(rule) | Decision::Deny(rule) => (rule, true),
        };
        let is_below_agent =
            |one: &&Relative| !one.is_agent && !is_harness(one.program.as_ref(), &one.argv);
        let callers = incident.origin.exec.as_ref().map(|exec| {
            let below = exec.ancestors.iter().take_while(is_below_agent);
            let nearest_first: Vec<_> = below.map(|one| redact::words(&one.argv)).collect();
            nearest_first.into_iter().rev().collect()
        });
        Some(Self {
            is_refusal,
            layer: incident.layer,
            rule: rule.rule.clone(),
            message: short(&rule.message),
            argv: abridged(&redact::words(&rule.argv)),
            command: incident.origin.command.as_deref().map(shown),
            callers,
        })
    }
}

impl QuestionNote {
    /// None if the notice is about something else.
    pub fn new(verdict: LoggedVerdict, notice: &Notice) -> Option<Self> {
        use LoggedVerdict::{Approve, Ask, Reject};
        [Ask, Approve, Reject].contains(&verdict).then(|| Self {
            verdict,
            id: notice.id.map(short),
            by: notice.by.map(short),
            rule: notice.rule.map(str::to_owned),
            message: notice.message.map(short),
            argv: abridged(&redact::words(notice.argv)),
            cwd: notice.cwd.map(str::to_owned),
            variables: notice.variables.clone(),
        })
    }
}
