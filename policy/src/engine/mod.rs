//! Applies every layer's rules to an action, and takes the strictest decision.
//!
//! `command`, `exec`, `file_change` and `signal` are the ways in. The `walker` finds the invocations
//! in shell text, and the `judge` decides on each, whether it came from text or an exec.

pub(crate) mod command;
pub(crate) mod exec;
pub(crate) mod file_change;
pub(crate) mod hidden;
pub(crate) mod judge;
mod masks;
pub(crate) mod signal;
mod strictest;
pub(crate) mod walker;
