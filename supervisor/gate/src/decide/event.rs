//! What happens in a tree, as the log, the replies and inner execgates learn of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use execgate_policy::{Decision, Process};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::identity::{IdentifiedProgram, KEPT_ARGUMENT_BYTES};
use crate::proc::view::lossy;

/// Rules look at an ancestor's program and subcommand, so its first words are enough.
const MAX_ANCESTORS: usize = 24;
const MAX_ANCESTOR_WORDS: usize = 6;
const MAX_ABRIDGED_BYTES: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    /// A rule matched, or an allowed action is to be logged.
    Decided(Box<Incident>),
    CommandStarted(Arc<AgentCommand>),
    /// The process with this id and start time is collecting a job.
    WaitsForJob(i32, u64),
    /// The enclosing supervisor's task has been ended, with this line.
    TaskEnded(String),
    /// From the outermost supervisor's sink, on a question about this execgate's own rules.
    Asking(String),
}

/// A decision, with what it was about.
#[derive(Clone, Serialize, Deserialize)]
pub struct Incident {
    pub decision: Decision,
    pub layer: DecidedAt,
    /// The invocation: the one that the rule matched, or else the exec's own.
    pub argv: Vec<String>,
    pub origin: Origin,
    /// The key of the agent command that it belongs to.
    pub command: String,
    /// Whether nothing has run yet.
    pub is_first: bool,
    /// The enclosing supervisor's line for a refusal, where that one counts the retries.
    pub line: Option<String>,
}

/// Which check decided.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DecidedAt {
    /// The check of shell text.
    Static,
    /// The gate, at an exec or a signal.
    Exec,
    /// The gate, at a change to a file.
    File,
}

/// One running of a command that an agent gave.
#[derive(Debug, Serialize, Deserialize)]
pub struct AgentCommand {
    pub key: String,
    /// As the shell got it, with any wrapper and secret.
    pub text: String,
    /// Its first process. An inner execgate has no use for it, and is not told.
    #[serde(skip, default = "Pid::this")]
    pub pid: Pid,
    /// By the coarse clock, from which files take their times.
    pub started: SystemTime,
}

impl AgentCommand {
    pub(crate) fn new(key: String, text: String, pid: Pid) -> Arc<Self> {
        let now = clock_gettime(ClockId::CLOCK_REALTIME_COARSE).map(Duration::from);
        Arc::new(Self {
            key,
            text,
            pid,
            started: now.map_or_else(|_| SystemTime::now(), |now| UNIX_EPOCH + now),
        })
    }
}

/// A key for one running of a command that no other has, in this process or another.
pub fn fresh_command_key() -> String {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{}-{serial}-{now}", std::process::id())
}

/// Where an action came from.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Origin {
    pub pid: Option<u32>,
    pub parent: Option<u32>,
    pub cwd: Option<String>,
    /// The file that the process executed.
    pub program: Option<String>,
    /// Whether an exec was confirmed after loading.
    pub verified: bool,
    /// The submitted command.
    pub command: Option<String>,
    pub exec: Option<ExecFacts>,
}

impl Origin {
    /// A command submitted to this process, to run in `cwd` or else the current folder.
    pub fn of_command(command: &str, cwd: Option<&Path>) -> Self {
        let cwd = cwd
            .map(PathBuf::from)
            .or_else(|| std::env::current_dir().ok());
        Self {
            pid: Some(std::process::id()),
            parent: Some(std::os::unix::process::parent_id()),
            cwd: cwd.map(lossy),
            command: Some(command.to_owned()),
            ..Self::default()
        }
    }
}

/// What else the gate knew about an exec, so that it can be judged again. The audit log stores it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ExecFacts {
    pub called: String,
    pub names: Vec<String>,
    /// The exec's own arguments, where the incident's are a command found inside them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argv: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_agent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interpreter: Option<Relative>,
    pub ancestors: Vec<Relative>,
}

/// An exec's ancestor or interpreter.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Relative {
    pub program: String,
    pub argv: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_agent: bool,
}

impl ExecFacts {
    /// Those of the last of `programs`, which the one before it runs.
    pub(crate) fn new(
        programs: &[IdentifiedProgram],
        is_agent: bool,
        parents: &[Process],
    ) -> Option<Self> {
        let (program, before) = programs.split_last()?;
        let ancestors = parents.iter().take(MAX_ANCESTORS);
        Some(Self {
            called: lossy(&program.called),
            names: program.names.iter().map(lossy).collect(),
            argv: Some(program.words()),
            is_agent,
            interpreter: before
                .last()
                .map(|by| Relative::new(&by.path, &by.words(), is_agent)),
            ancestors: ancestors
                .map(|parent| Relative::new(&parent.path, &parent.argv, parent.is_agent))
                .collect(),
        })
    }
}

impl Relative {
    /// A word this long may have been cut short when its process was noted.
    pub const MAX_WORD_BYTES: usize = KEPT_ARGUMENT_BYTES - 4;

    fn new(program: &Path, argv: &[String], is_agent: bool) -> Self {
        // A long word is left out whole. If it were cut, a secret in it might no longer be recognised.
        let short = |word: &String| match word.len() {
            ..=Self::MAX_WORD_BYTES => word.clone(),
            _ => "...".to_owned(),
        };
        Self {
            program: lossy(program),
            argv: argv.iter().take(MAX_ANCESTOR_WORDS).map(short).collect(),
            is_agent,
        }
    }
}

/// As much of `argv` as a reply or a pipe has room for.
pub fn abridged(argv: &[String]) -> Vec<String> {
    let mut room = MAX_ABRIDGED_BYTES;
    let fit = |word: &String| {
        let word = (room > 0).then(|| &word[..word.floor_char_boundary(room)])?;
        room = room.saturating_sub(word.len() + 4);
        Some(word.to_owned())
    };
    argv.iter().map_while(fit).collect()
}
