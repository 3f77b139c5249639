//! The tools' arguments and results. The comments here are what the model reads.

use std::path::PathBuf;

use execgate_undo::verbs::{StepSummary, UndoResult};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunCommand {
    /// The shell command.
    pub command: String,
    /// The folder to run in; a relative one starts at the workspace, which is the default.
    pub cwd: Option<PathBuf>,
    /// Seconds after which the command is killed, also if it has become a job.
    #[serde(alias = "timeout_seconds")]
    pub timeout: Option<f64>,
    /// Seconds after which this call returns and the command goes on as a job.
    #[serde(
        alias = "background_after_seconds",
        alias = "background_threshold_seconds"
    )]
    pub background_after: Option<f64>,
    /// Give the command a terminal. When it asks for input it becomes a job; answer with send_to_job.
    #[serde(default)]
    pub tty: bool,
    /// Commands with the same session name share `cd` and `export`.
    pub session: Option<String>,
    /// Return as a job once a line matches this regex.
    pub until: Option<String>,
    /// Return as a job once it listens on this port.
    pub until_port: Option<u16>,
    pub stdin: Option<String>,
    /// Put stderr into stdout, in order.
    #[serde(default)]
    pub merge_output: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckCommand {
    /// The shell command.
    pub command: String,
    /// The folder that it would run in.
    pub cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListJobs {
    /// Also list the jobs that belong to no task.
    #[serde(default)]
    pub all: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobStatusCall {
    /// From run_command.
    pub job_id: String,
    /// A reply's cursor, for only the output after it.
    pub since: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitForJob {
    /// From run_command.
    pub job_id: String,
    /// Seconds after which to stop waiting. The job goes on.
    #[serde(alias = "timeout_seconds")]
    pub timeout: Option<f64>,
    /// A reply's cursor, for only the output after it.
    pub since: Option<String>,
    /// A regex for a line.
    pub until: Option<String>,
    pub until_port: Option<u16>,
    #[serde(default)]
    pub until_output: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendToJob {
    /// From run_command.
    pub job_id: String,
    /// What to type before Enter.
    #[serde(default)]
    pub text: String,
    /// Or keys: enter, tab, up, down, ctrl-c, ...
    #[serde(default)]
    pub keys: Vec<String>,
    pub since: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KillJob {
    /// From run_command.
    #[serde(default)]
    pub job_id: String,
    /// Or every job of this task.
    #[serde(default)]
    pub all: bool,
    /// Seconds between SIGTERM and SIGKILL (5).
    pub grace: Option<f64>,
    /// Only send this signal, such as HUP.
    pub signal: Option<String>,
    pub since: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobOutput {
    /// From run_command.
    pub job_id: String,
    /// Read stderr, not stdout.
    #[serde(default)]
    pub stderr: bool,
    /// The byte to start at: the last page's next_offset.
    #[serde(default)]
    pub offset: u64,
    /// Or a reply's cursor, for both streams after it.
    pub since: Option<String>,
    /// Only so many last lines.
    pub tail: Option<u64>,
    /// At most so many bytes.
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListChanges {
    /// Only this step: the one in a reply's `changes`.
    pub step: Option<String>,
    /// Only the steps that changed these files or folders.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Add each text file's diff.
    #[serde(default)]
    pub diff: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The step to take back, from list_changes or a reply's `changes`.
    pub step: Option<String>,
    /// Several steps.
    #[serde(default)]
    pub steps: Vec<String>,
    /// Every step since a step, a mark, a time (02:00) or an age (90m).
    pub to: Option<String>,
    /// Only these files or folders. A relative one starts at the workspace.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Leave created files.
    #[serde(default)]
    pub keep_new: bool,
    /// Only write the old versions into this folder.
    pub into: Option<String>,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// Overwrite later changes. They are kept in turn.
    #[serde(default)]
    pub force: bool,
    /// Take back all that has no conflict.
    #[serde(default)]
    pub skip_conflicts: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redo {
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub skip_conflicts: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub path: String,
    pub step: Option<String>,
    /// The last page's next_offset.
    #[serde(default)]
    pub offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    pub name: String,
}

#[derive(Serialize)]
pub struct StepList {
    pub steps: Vec<StepSummary>,
    /// Whether files or diffs were left out.
    pub truncated: bool,
}

#[derive(Serialize)]
pub struct UndoOutcome {
    pub message: String,
    #[serde(flatten)]
    pub result: UndoResult,
    /// Whether a list was cut short.
    pub truncated: bool,
}

#[derive(Serialize)]
pub struct Marked {
    pub mark: String,
}

#[derive(Serialize)]
pub struct JobList {
    pub jobs: Vec<Value>,
}

pub const PAGE_BYTES: usize = 32 << 10;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
pub struct Page {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_error: Option<String>,
    /// Where the next page starts.
    pub next_offset: u64,
    /// Whether more has been written already.
    pub more: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct CheckResult {
    /// allow, deny, ask (a person has to approve it first), or defer: only running it can tell, and it is checked then.
    pub verdict: &'static str,
    pub rule: Option<String>,
    pub message: Option<String>,
}
