//! Checks undo against a reference model.
//!
//! A seed becomes a dozen [`Action`]s: an agent's steps, a person's edits, jobs, undos and prunes.
//! Each is given to the [`Model`] and to a [`System`], and then the two have to agree. If they do
//! not, the actions are shrunk and printed as a script.
//!
//! | Test | System |
//! |---|---|
//! | `tests/program.rs` | The real program, on a real disk |
//! | `tests/planner.rs` | The planner alone, on a tree in memory |
//!
//! `EXECGATE_TEST_SEEDS=FROM..TO` chooses the seeds. The model is written from `docs/undo.md`, and
//! shares no code with the program.

pub mod action;
pub mod call;
mod check;
pub mod effect;
mod generate;
pub mod model;
mod oracle;
mod seeds;
pub mod text;
pub mod tree;

pub use action::Action;
pub use check::{Checked, Reply, System};
pub use model::Model;
pub use seeds::check_seeds;
