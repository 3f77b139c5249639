//! From options, variables and files to what a verb works with.

pub mod bash;
pub mod callback;
pub mod clients;
pub mod confine;
pub mod data;
pub mod findings;
pub mod paths;
pub mod policy_files;
pub mod policy_stamp;
pub mod rule_files;
pub mod secret_scope;
pub mod setup;
pub mod spare;
pub mod task;
pub mod this_program;
pub mod workspace;
mod writable;
