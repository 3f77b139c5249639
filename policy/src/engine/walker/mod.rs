//! Finds every invocation that shell text could run. `walk` has the walker, and each other file
//! teaches it one part of the shell.

mod asked;
mod builtins;
mod control;
mod embedded;
mod folders;
mod functions;
mod git_variables;
mod invoke;
mod output_route;
mod suspicion;
mod target;
pub(crate) mod walk;
