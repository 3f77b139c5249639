//! The parts of a policy that tell the supervisor how to run things.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

/// Everything in a policy that is not a rule.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// False: a submitted command is split into words and run with no shell.
    pub use_shell: bool,
    /// Variables added to the command's environment.
    pub env: BTreeMap<String, String>,
    /// `background_threshold_seconds`, where the policy writes it.
    pub background_threshold: Option<Duration>,
    /// The retry that ends a task; 0 for never.
    pub max_retries: u32,
    /// `[gate]`.
    pub gate: GateSettings,
    /// `[confine]`, once for each policy file that has it.
    pub confine: Vec<Confine>,
    /// `[jobs]`.
    pub jobs: JobSettings,
    /// `[alerts]`.
    pub alerts: AlertSettings,
    /// `[audit]`.
    pub audit: AuditSettings,
    /// `[undo]`.
    pub undo: UndoSettings,
    /// `[approvals]`.
    pub approvals: ApprovalSettings,
    /// `[secrets]`.
    pub secrets: SecretSettings,
}

/// The `[secrets]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecretSettings {
    /// `mask = false`.
    pub is_off: bool,
    /// Globs for more files that hold secrets.
    pub files: Vec<String>,
    /// More names whose values are secret.
    pub variables: Vec<String>,
    /// Names whose values may be shown.
    pub not_secret: Vec<String>,
    /// The globs of `[files] hide`, which no kept version may get around.
    pub hidden_files: Vec<String>,
}

/// How execs reach the supervisor.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// User-notify where it is free, else ptrace.
    #[default]
    Auto,
    /// Seccomp user-notify.
    Notify,
    /// Trace every process.
    Ptrace,
}

/// The `[gate]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GateSettings {
    /// The back end to use.
    pub backend: Backend,
    /// Refuse execs under a debugger, which cannot be confirmed after loading.
    pub refuse_unverified: bool,
    /// Leave `no_new_privs` off so that setuid programs work. Needs `CAP_SYS_ADMIN`.
    pub keep_setuid: bool,
    /// Leave the tree `CAP_SYS_PTRACE`, with which it can take over the supervisor.
    pub keep_ptrace_capability: bool,
    /// Leave commands the agent's `oom_score_adj`, so that the kernel does not end them first.
    pub keep_oom_score: bool,
}

/// The `[confine]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Confine {
    /// Limit writes to the workspace, the temp folders and `writable`.
    pub limit_writes: bool,
    /// More paths that may be written. `~` is the home folder; relative paths start at the workspace.
    pub writable: Vec<PathBuf>,
    /// The same, for paths that need not exist.
    pub writable_if_present: Vec<PathBuf>,
    /// Whether package managers' caches may be written.
    pub package_caches: bool,
    /// The capabilities that the tree keeps, such as `CAP_CHOWN`. All others are dropped.
    pub keep_caps: Vec<String>,
}

impl Default for Confine {
    fn default() -> Self {
        Self {
            limit_writes: true,
            writable: Vec::new(),
            writable_if_present: Vec::new(),
            package_caches: false,
            keep_caps: Vec::new(),
        }
    }
}

/// The `[jobs]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobSettings {
    /// A program and its arguments, run with a finished job's result on stdin.
    pub on_finish: Vec<String>,
    /// The most output that one job stores on disk.
    pub max_output_bytes: u64,
    /// The most that the logs of ended jobs take in all.
    pub max_log_bytes: u64,
    /// The most of each stream that a reply holds.
    pub reply_bytes: u64,
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            on_finish: Vec::new(),
            max_output_bytes: 1 << 30,
            max_log_bytes: 2 << 30,
            reply_bytes: 64 << 10,
        }
    }
}

/// The `[alerts]` table: programs with their arguments, run with the event on stdin.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    /// Run on a refusal.
    pub on_refusal: Vec<String>,
    /// Run when a task is ended for retrying.
    pub on_task_end: Vec<String>,
}

/// The `[audit]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditSettings {
    /// The log; `audit.jsonl` in the state folder when absent.
    pub file: Option<PathBuf>,
    /// Log allowed execs as well as refusals.
    pub allowed: bool,
    /// The size at which the log is rotated.
    pub max_bytes: u64,
    /// How many rotated files are kept.
    pub keep: u32,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self {
            file: None,
            allowed: false,
            max_bytes: 32 << 20,
            keep: 4,
        }
    }
}

/// The `[undo]` table.
#[derive(Clone, Debug)]
pub struct UndoSettings {
    /// Keep what commands destroy.
    pub enabled: bool,
    /// The size of the store past which kept versions are dropped, if the user's policy sets one.
    pub max_bytes: Option<u64>,
    /// The largest file that is copied, if the user's policy sets a limit.
    pub max_copy_bytes: Option<u64>,
    /// Without `max_bytes`, copies may take this or a tenth of the disk, whichever is more.
    pub least_copy_budget: u64,
    /// The age at which a step goes.
    pub keep_days: u64,
    /// More paths that are not kept, for [`crate::PathGlobs`].
    pub skip: Vec<String>,
    /// What becomes of a change that cannot be kept.
    pub unkept: Unkept,
}

impl Default for UndoSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_bytes: None,
            max_copy_bytes: None,
            least_copy_budget: 5 << 30,
            keep_days: 7,
            skip: Vec::new(),
            unkept: Unkept::Proceed,
        }
    }
}

/// What becomes of a change that cannot be kept. Mildest first.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Unkept {
    /// It goes ahead, and is reported as not kept.
    Proceed,
    /// It fails.
    Refuse,
}

/// The `[approvals]` table. Its `unattended` belongs to each file, and is in [`crate::AskingTerms`].
#[derive(Clone, Debug)]
pub struct ApprovalSettings {
    /// A program and its arguments, run with the request on stdin. Exit 0 approves.
    pub command: Vec<String>,
    /// How long a question waits before it is refused.
    pub timeout: Duration,
}

impl Default for ApprovalSettings {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            timeout: Duration::from_mins(2),
        }
    }
}

/// What becomes of a question that nobody can answer.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Unattended {
    /// The command is refused.
    #[default]
    Refuse,
    /// The command runs, and is logged.
    Allow,
}
