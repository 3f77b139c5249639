//! One supervised run. The caller's process stays in the foreground and stands in for the command;
//! its child, the supervisor, is the tree's ancestor and holds the gate.

mod capture;
mod collecting;
mod ending;
mod enforcer;
mod exits;
pub mod foreground;
mod foreground_link;
mod history;
mod keeping;
mod leftovers;
mod lifecycle;
pub mod masks;
mod meters;
mod outcome;
mod output_log;
mod plan;
pub mod relay;
mod sink;
mod start;
mod supervisor;
mod terminal;
mod watcher;

pub use collecting::wait_deadline;
pub use plan::{DEFAULT_BACKGROUND_AFTER, Io, Plan};
