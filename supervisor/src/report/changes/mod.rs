//! Steps and undos, in words.

mod describe;
mod describe_undo;

pub use describe::{Detail, HARNESS, Palette, describe_counts, describe_listing, describe_ref};
pub use describe_undo::{describe_undo, explain_conflicts};
