//! What execgate notes when something happens: audit entries, the history, retry counts and alerts.
//!
//! When a command is refused, for example, [`recorder`] counts the try, writes the audit entry and
//! starts the operator's alert. The formats of the files are in [`crate::store`].

mod alerts;
pub mod command_text;
pub mod history;
pub mod recorder;
mod retries;
pub mod secrets;
pub mod undo_entry;
