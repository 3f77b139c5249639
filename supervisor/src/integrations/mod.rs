//! The ways in for harnesses that execgate does not start.

pub mod call_notes;
pub mod hook;
pub mod mcp;
