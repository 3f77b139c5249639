//! Keeps what a command destroys, and takes it back.
//!
//! Layers: model files git log

#![forbid(unsafe_code)]

pub mod files;
pub mod git;
pub mod log;
pub mod model;
