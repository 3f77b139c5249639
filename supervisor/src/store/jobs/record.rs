//! What is stored about a job.

use std::path::PathBuf;

use execgate_gate::decide::{DecidedAt, abridged};
use execgate_gate::sys::exit;
use execgate_policy::MatchedRule;
use execgate_undo::model::ChangeCounts;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::policy_stamp::PolicyStamp;
use crate::secrets::redact;

pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum JobStatus {
    /// Its caller still waits for it.
    #[default]
    Running,
    Background,
    Completed,
    /// Nothing ran.
    Blocked,
    Timeout,
    Killed,
    /// Its task was ended for retrying a blocked command.
    Terminated,
    /// Its supervisor died, or the machine restarted.
    Lost,
}

impl JobStatus {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Running | Self::Background)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A refusal as a reply reports it.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize, JsonSchema)]
pub struct Denial {
    /// Which check refused.
    #[schemars(with = "String")]
    pub layer: DecidedAt,
    /// The rule's id.
    pub rule: String,
    /// What to do instead.
    pub message: String,
    /// The refused invocation.
    pub argv: Vec<String>,
    /// The id that the user can give to `execgate approve`, after which the same command passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
}

impl Denial {
    /// `refusal`, made by `layer`.
    pub fn new(layer: DecidedAt, refusal: &MatchedRule) -> Self {
        Self {
            layer,
            rule: refusal.rule.clone(),
            message: refusal.message.clone(),
            argv: abridged(&refusal.argv),
            approval: refusal.approval.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct JobRecord {
    pub version: u32,
    /// None for a call that has left nothing on disk.
    pub job_id: Option<String>,
    pub status: JobStatus,
    pub exit_code: Option<u8>,
    /// The signal that ended the main process.
    pub signal: Option<i32>,
    pub command: String,
    pub cwd: String,
    pub task: Option<String>,
    pub workspace: Option<String>,
    /// The policy that it started under.
    pub policy: Option<PolicyStamp>,
    /// Which supervised trees may type into it: see `outermost::job_owner`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Whether the main process has left others running.
    pub leftovers: bool,
    /// The highest exit status among those, once they have all ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leftovers_exit_code: Option<u8>,
    /// How many times `jobs kill --signal` has been carried out.
    pub signals: u64,
    pub tty: bool,
    /// What it asks, while the command waits for input.
    pub prompt: Option<String>,
    /// Whether it only takes keys beside its work, as a test watcher does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_prompt_optional: bool,
    /// What its terminal showed when this was stored: see `Job::present_screen`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen_asked_at: Option<std::time::Duration>,
    /// How many times input has been sent.
    pub inputs: u64,
    pub denials: Vec<Denial>,
    pub denials_omitted: u64,
    /// What it deleted, modified or moved, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangeCounts>,
    /// Why it was blocked, ended or lost.
    pub message: Option<String>,
    /// Why some output is not in the log.
    pub output_error: Option<String>,
    /// Why some entries are not in the audit log, if no caller was there to be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_error: Option<String>,
    /// What a mask is, if this output has the first that the agent sees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub about_masks: Option<String>,
    /// The most of each stream that a reply holds.
    pub reply_bytes: u64,
    /// What ended jobs' logs may take before this one's go. Without it they stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_budget: Option<u64>,
    pub supervisor_pid: i32,
    pub pid: i32,
    /// With `boot_id`, `pid_namespace` and `pid`, this names the main process for good.
    pub start_ticks: u64,
    /// The ids and start times of the processes that the main one left running.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<(i32, u64)>,
    pub boot_id: String,
    pub pid_namespace: PathBuf,
}

impl JobRecord {
    /// The result of a call that execgate could not carry out.
    pub fn failed(status: JobStatus, message: String) -> Self {
        Self {
            version: VERSION,
            status,
            exit_code: Some(exit::FAILED),
            message: Some(message),
            ..Self::default()
        }
    }

    /// The record as others than the command's caller are shown it.
    pub fn redacted(mut self) -> Self {
        self.command = redact::text(&self.command);
        if matches!(self.status, JobStatus::Blocked | JobStatus::Terminated) {
            self.message = self.message.as_deref().map(redact::text);
        }
        for denial in &mut self.denials {
            denial.argv = redact::words(&denial.argv);
        }
        self
    }

    /// Whether any of its processes may still print.
    pub fn goes_on(&self) -> bool {
        !self.status.is_over() || self.leftovers
    }

    /// The status that a call which reports this record exits with.
    pub fn exit_status(&self) -> u8 {
        match self.status {
            JobStatus::Running | JobStatus::Background => exit::BACKGROUND,
            JobStatus::Completed
            | JobStatus::Blocked
            | JobStatus::Timeout
            | JobStatus::Killed
            | JobStatus::Terminated
            | JobStatus::Lost => self.exit_code.unwrap_or(exit::FAILED),
        }
    }

    pub fn finish(&mut self, status: JobStatus, main_status: Option<u8>) {
        self.status = status;
        self.exit_code = match status {
            JobStatus::Blocked => Some(exit::BLOCKED),
            JobStatus::Timeout => Some(exit::TIMEOUT),
            JobStatus::Terminated => Some(exit::TERMINATED),
            JobStatus::Killed => main_status.or(Some(exit::signalled(libc::SIGKILL))),
            JobStatus::Running | JobStatus::Background | JobStatus::Completed | JobStatus::Lost => {
                main_status
            }
        };
        self.ended_at = Some(Timestamp::now());
        self.prompt = None;
    }
}

pub fn boot_id() -> String {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.unwrap_or_default().trim().to_owned()
}

pub fn pid_namespace() -> PathBuf {
    std::fs::read_link("/proc/self/ns/pid").unwrap_or_default()
}
