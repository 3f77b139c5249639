//! What follows from events: log entries, retry counts, alerts, replies and summaries.

mod alerts;
pub mod changes;
pub mod command_text;
pub mod hook_call;
pub mod learn;
pub mod ocsf;
pub mod recorder;
mod replay;
pub mod reply;
pub mod summary;
pub mod task;
pub mod undo_entry;
