//! What an invocation means: its flags, the files that it touches and the commands that it starts.

mod args;
pub(crate) mod catalogue;
pub(crate) mod find;
pub(crate) mod harness;
pub(crate) mod invocation;
pub(crate) mod launch;
pub(crate) mod parsed;
pub(crate) mod relays;
mod removal;
pub(crate) mod scripts;
pub(crate) mod targets;
