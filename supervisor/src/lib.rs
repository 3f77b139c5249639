//! The `execgate` program. Its interface is the command line.
//!
//! Layers: output config secrets store outermost recording report learn asking supervise integrations cli
#![forbid(unsafe_code)]

mod asking;
mod cli;
mod config;
mod integrations;
mod learn;
mod outermost;
mod output;
mod recording;
mod report;
mod secrets;
mod store;
mod supervise;

pub use cli::main;
#[doc(hidden)]
pub use integrations::hook::hook_replies;
#[doc(hidden)]
pub use secrets::mask_own_secrets;
#[doc(hidden)]
pub use store::approvals::reread_approval;
