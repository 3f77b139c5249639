//! Questions on an inner execgate's own rules go to that execgate's approver or answerer.
//!
//! The agent may have written the inner policy, so the outermost supervisor never starts a command
//! that this policy names. The inner execgate starts it, inside the tree, and passes the reply out.

use execgate_gate::nesting;
use execgate_gate::sys::trace::Harmless;
use serde::{Deserialize, Serialize};

use super::respondents::{AnswererReply, Respondents};
use super::state::Respondent;
use crate::store::approvals::ShownQuestion;

/// Tells these calls from others on the same channel.
const TAG: &str = "asking ";

/// From the outermost supervisor to an inner one. Only that one learns the ticket.
#[derive(Deserialize, Serialize)]
pub enum Delegated {
    Put(u64, Respondent, Box<ShownQuestion>),
    Withdraw(u64),
}

impl Delegated {
    pub fn carry_out(self, respondents: &mut Respondents) {
        match self {
            Self::Put(ticket, to, question) => respondents.put(ticket, &to, &question),
            Self::Withdraw(ticket) => respondents.withdraw(ticket),
        }
    }
}

/// Passes a reply to the outermost supervisor. If this fails, the question runs out of time.
pub fn send_out(reply: &AnswererReply) {
    if let Ok(text) = serde_json::to_string(reply) {
        nesting::call(format!("{TAG}{text}")).or_log("passing an answer to the supervisor");
    }
}

/// The reply in an inner execgate's call, if that is what the call holds.
pub fn receive(request: &str) -> Option<AnswererReply> {
    let mut reply: AnswererReply = serde_json::from_str(request.strip_prefix(TAG)?).ok()?;
    reply.by = format!("inside the tree: {}", reply.by);
    Some(reply)
}
