//! Questions on an inner execgate's own rules go to that execgate's approver or answerer.
//!
//! The agent may have written the inner policy, so the outermost supervisor never starts a command
//! that this policy names. The inner execgate starts it, inside the tree, and passes the reply out.

use serde::{Deserialize, Serialize};

use super::respondents::Respondents;
use super::state::Respondent;
use crate::store::approvals::ShownQuestion;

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
