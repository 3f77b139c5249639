//! What an approver or an answerer says to a question.

use serde::{Deserialize, Serialize};

/// A line from an answerer.
#[derive(Deserialize, Serialize)]
pub struct AnswererReply {
    pub ticket: u64,
    pub response: Response,
    /// Who answered, for the log.
    pub by: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub enum Response {
    /// A person's yes, with a reason, which may be empty.
    Yes(String),
    /// A person's no, with a reason, which may be empty.
    No(String),
    /// No answer came, for this cause. The command is refused, with an id.
    Failed(String),
    /// No person is there, so `unattended` decides.
    Absent,
}
