//! Keeps what a command destroys, and takes it back. `docs/undo.md` states the model.
//!
//! ```text
//! rm notes       capture   links notes into the store, journals that, and lets the call go on
//!                log       the step ends as one change: (notes, kept, absent)
//! execgate undo  plan      finds notes absent, as the step left it: "put notes from the store"
//!                apply     copies it back, as a step of its own: (notes, absent, present)
//! ```
//!
//! `verbs/undo.rs` shows the whole way of an undo, and `plan/mod.rs` how a plan is made. This crate
//! is internal to the `execgate` program, and its items change with it.
//!
//! Layers: model files git log plan capture apply verbs

#![forbid(unsafe_code)]

mod apply;
pub mod capture;
pub mod files;
pub mod git;
pub mod log;
pub mod model;
pub mod plan;
pub mod verbs;
