//! The part of execgate that has to be trusted. It starts a process tree behind a seccomp filter,
//! asks the policy about each call that the filter routes, and enforces the answer. What happened
//! goes to a [`decide::Sink`]: this crate knows no flag, log file or job.
//!
//! `intercept/pipeline.rs` shows the whole way of a call. This crate is internal to the `execgate`
//! program, and its items change with it.
//!
//! Layers: sys routes proc identity decide nesting signals intercept launch

pub mod decide;
mod identity;
pub mod intercept;
pub mod launch;
pub mod nesting;
pub mod proc;
mod routes;
mod signals;
#[allow(unsafe_code)]
pub mod sys;
