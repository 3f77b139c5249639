//! What a verb asks the supervisor to run, and how.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use execgate_gate::launch::Session;
use execgate_gate::launch::confine::Account;
use execgate_gate::nesting::Preparing;
use execgate_policy::Backend;

use crate::asking::AskingOptions;
use crate::store::jobs::Until;

/// A command detaches after this long unless the policy or an option says otherwise.
pub const DEFAULT_BACKGROUND_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Io {
    /// The caller's own streams, terminal and process group. It cannot detach.
    Inherit,
    /// No input; output goes to the job's logs.
    Capture,
    /// A terminal of its own, whose output goes to the job's log.
    Terminal,
    /// The caller's input; output goes to the logs and, until it detaches, to the caller.
    Relay,
}

impl Io {
    pub fn session(self) -> Session {
        match self {
            Self::Inherit => Session::Callers,
            Self::Capture | Self::Relay => Session::Own,
            Self::Terminal => Session::Foreground,
        }
    }
}

pub struct Plan {
    pub command: Command,
    /// What `jobs list` shows.
    pub description: String,
    pub io: Io,
    /// Whether a captured command reads the caller's stdin.
    pub takes_stdin: bool,
    /// Whether stderr goes the way of stdout, which keeps their order.
    pub merges_output: bool,
    /// Whether what is relayed is masked. The logs always are.
    pub masks_relay: bool,
    /// Shell text that must pass the static check first.
    pub submitted: Option<String>,
    /// Whether that check waits for the first exec, whose folder and variables are not ours.
    pub is_judged_at_exec: bool,
    /// Whether this is one agent command rather than an agent.
    pub is_command: bool,
    /// Whether it is one of execgate's own verbs, which is no part of a task's history.
    pub is_verb: bool,
    /// When the command detaches or, for an agent, when its commands do.
    pub background_after: Option<Duration>,
    /// A reason to detach sooner.
    pub until: Option<Until>,
    pub timeout: Option<Duration>,
    /// Whether an exit status of 0 becomes 126 if anything was refused.
    pub fails_on_refusal: bool,
    pub backend: Option<Backend>,
    pub account: Option<Account>,
    pub asking: AskingOptions,
    /// None unless it is a `run`.
    pub preparing: Option<Preparing>,
}

impl Plan {
    /// A plan to run `program` as an agent. `argv` includes `argv[0]`.
    pub fn new(program: &OsString, argv: &[OsString]) -> Self {
        use std::os::unix::process::CommandExt;
        let mut command = Command::new(program);
        if let Some((name, arguments)) = argv.split_first() {
            command.arg0(name).args(arguments);
        }
        let words: Vec<_> = argv
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        Self {
            command,
            description: crate::output::text::quote_words(&words),
            io: Io::Inherit,
            takes_stdin: false,
            merges_output: false,
            masks_relay: true,
            submitted: None,
            is_judged_at_exec: false,
            is_command: false,
            is_verb: false,
            background_after: None,
            until: None,
            timeout: None,
            fails_on_refusal: false,
            backend: None,
            account: None,
            asking: AskingOptions::default(),
            preparing: None,
        }
    }
}
