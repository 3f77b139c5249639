//! The `execgate` program. Its interface is the command line.
//!
//! Layers: output config store report asking session integrations cli
#![forbid(unsafe_code)]

mod asking;
mod cli;
mod config;
mod integrations;
mod output;
mod report;
mod session;
mod store;

pub use cli::main;
#[doc(hidden)]
pub use integrations::hook::hook_replies;
#[doc(hidden)]
pub use store::approvals::reread_approval;
