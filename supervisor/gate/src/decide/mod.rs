//! Puts an action to the policies in force, and names what the rest of execgate is told of it.
//!
//! A `Decider` holds the policies that apply to one process. It takes a `DescribedAction` and gives
//! a `Judgement` with the strictest decision. For example, if the outer policy allows `git push` and
//! the policy of an inner execgate asks about it, the judgement is to ask. Deciding enforces nothing
//! and records nothing. The program around the gate learns of the result through its [`Sink`].

mod active;
mod decider;
mod event;
mod files;
mod hidden;
mod question;
pub mod shells;
mod sink;

pub use active::ActivePolicy;
pub(crate) use decider::{Decider, DescribedAction, Harm, Judgement, contained};
pub use decider::{UNREADABLE_RULE, is_contained};
pub use event::{
    AgentCommand, DecidedAt, Event, ExecFacts, Incident, Origin, Relative, abridged,
    fresh_command_key,
};
pub use files::CONFINE_RULE;
pub use question::{Answer, InnerAsker, Question, ScopedInvocation};
pub use sink::{Author, Keeping, Responder, Sink, UNKEPT_RULE};
