//! The tree as a whole: which execgates run inside it, which policies hold for a process, and which
//! agent command it belongs to.
//!
//! Only the outermost execgate has a gate. One that starts inside it registers a scope instead, which
//! covers its own descendants. For example, under `execgate run claude` each shell call goes through
//! the shim, which is an inner execgate. When that shell runs `rm`, the [`Tree`] finds the shim among
//! its ancestors. It applies both policies, and sends a refusal to the shim so that it can reply.

mod commands;
mod guards;
mod harnesses;
mod oom_scores;
mod parts;
mod protocol;
mod relays;
mod requests;
mod scopes;
mod tree;
mod wind_down;

pub(crate) use guards::{SenderCommand, supervises};
pub use parts::{is_part_named, is_within, task_inside, wholes};
pub(crate) use protocol::{MARKER, MAX_MESSAGE};
pub use protocol::{
    PolicyPlaces, Preparing, Registration, ScopeSettings, announce_job_wait, call, check, describe,
    leave, register,
};
pub(crate) use requests::Served;
pub(crate) use tree::Enforcement;
pub use tree::Tree;
