//! What is kept in the state folder. Each format has a version.

pub mod approvals;
pub mod audit;
pub mod debug_log;
pub mod history;
pub mod jobs;
mod log_file;
pub mod sessions;
pub mod steps;
pub mod tasks;
