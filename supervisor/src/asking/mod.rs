//! Puts questions to people. Only the outermost supervisor, or a hook outside any tree, decides.
//!
//! - A supervisor's sink hands each question to its [`Asker`].
//! - A hook uses [`outside`].
//! - A program that starts supervisors and can reach a person, as the MCP server can, gives each
//!   a socket in [`AskingOptions::answerer`]. It reads an [`AnswererRequest`] from each line, and
//!   writes an [`AnswererReply`] as one. Inside another tree it is only asked about the rules that
//!   the enclosing policy lacks.

mod asker;
mod delegation;
mod need;
pub mod outside;
mod permits;
mod respondents;
mod waiting;

use std::os::unix::net::UnixStream;

pub use asker::Asker;
pub use respondents::{AnswererReply, AnswererRequest, Response};

/// What a verb adds to the policy's `[approvals]`.
#[derive(Default)]
pub struct AskingOptions {
    /// Then the built-in policy refuses what nobody answers, since a person is near.
    pub is_run_on_terminal: bool,
    pub answerer: Option<UnixStream>,
    /// The token from [`outside::record_prompt`].
    pub prompted: Option<String>,
}
