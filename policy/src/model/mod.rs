//! The vocabulary that every other layer speaks, and helpers for paths and text.

mod action;
mod asked;
pub(crate) mod bytes;
pub(crate) mod data;
mod decision;
pub(crate) mod folders;
pub(crate) mod glob;
mod host;
pub(crate) mod mask;
pub(crate) mod matched_rule;
mod memory;
pub(crate) mod name_index;
pub(crate) mod pace;
pub(crate) mod paths;
mod settings;
pub(crate) mod spelling;
pub(crate) mod text;

pub use action::{Action, Executable, FileChange, HarmfulSignal, Victim};
pub use asked::{AskedInvocation, AskingTerms, Foresight};
pub use decision::{CommandDecision, Decision};
pub use host::{Context, Entry, Host, Process, Variables};
pub use matched_rule::{Location, MatchedRule};
pub use memory::MemoryHost;
pub use settings::{
    AlertSettings, ApprovalSettings, AuditSettings, Backend, Confine, GateSettings, JobSettings,
    SecretSettings, Settings, Unattended, UndoSettings, Unkept,
};
