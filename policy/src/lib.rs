//! Loads an execgate policy and judges shell text and execs against it.
//!
//! This crate only decides. It starts no process, and it sees the machine through a [`Host`].
//! [`Policy::decide_command`] reads a command before it runs, and [`Policy::decide`] takes an
//! [`Action`], such as a program that is about to start. Both end in the same matcher and give a
//! [`Decision`].
//!
//! ```
//! use std::path::Path;
//! use execgate_policy::{Context, Decision, MemoryHost, Policy};
//!
//! let text = r#"
//! version = 1
//! [shell]
//! blocked_commands = ["shutdown"]
//! "#;
//! let policy = Policy::parse(text, "policy.toml")?;
//! let workspace = Path::new("/home/user/project");
//! let host = MemoryHost::new(workspace);
//! let context = Context { workspace, home: workspace.parent(), protected: &[], host: &host };
//!
//! let decide = |command| policy.decide_command(command, &context);
//!
//! assert_eq!(decide("grep -r shutdown src").decision, Decision::Allow);
//! assert!(decide("$TOOL now").deferred.is_some());
//! let Decision::Deny(refusal) = decide("make && sudo shut'down' now").decision else {
//!     panic!("not refused");
//! };
//! assert_eq!(refusal.argv, ["shutdown", "now"]);
//! # Ok::<(), execgate_policy::LoadError>(())
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Layers: model syntax programs rules engine load import
mod model;

mod syntax;

mod programs;

mod rules;

mod engine;

mod load;

#[cfg(feature = "import")]
mod import;

pub use engine::hidden::{Exposure, HiddenFiles};
pub use engine::signal::{Aim, Listed};
#[cfg(feature = "import")]
pub use import::{Imported, Omission, RuleFiles, RuleFormat};
pub use load::error::LoadError;
pub use load::lint::Finding;
pub use load::policy::{Policy, WatchedSignals};
pub use load::source::Source;
pub use load::summary::RuleSummary;
pub use model::mask::{MASK_START, masks_in};
pub use model::paths::{TEMP_FOLDERS, base_name, lies_in};
pub use model::text::{is_control, printable, quote};
pub use model::{
    Action, AlertSettings, AskedInvocation, AskingTerms, AuditSettings, Backend, CommandDecision,
    Confine, Context, Decision, Entry, Executable, FileChange, Foresight, GateSettings, Host,
    JobSettings, MatchedRule, MemoryHost, Process, SecretSettings, Settings, Unattended,
    UndoSettings, Unkept, Variables,
};
pub use model::{HarmfulSignal, Victim};
pub use programs::catalogue::{execs_in_place, is_shell};
pub use programs::harness::{is_harness, names_harness};
pub use programs::relays::prints_input;
pub use rules::files::FileAccess;
pub use rules::origin::{is_read_by_model, starts_shells_for_itself};
pub use rules::path_globs::PathGlobs;
pub use rules::project_file::PROJECT_FILE;
pub use rules::targets::{is_shown_variable, target_variables};
pub use syntax::call::{ShellCall, ShellInput, shell_call};
pub use syntax::split::split_words;
