//! Telling people and programs what happened: replies, lists of changes, summaries and task reports.

pub mod changes;
mod excerpt;
pub mod hook_call;
pub mod landed;
pub mod ocsf;
mod replay;
pub mod reply;
pub mod summary;
pub mod task;
