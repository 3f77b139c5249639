//! Looking at files, copying them and comparing them.

pub mod content;
mod status;
pub mod wal;
mod walk;

pub use status::{now, status_at, status_from, status_of};
pub use walk::{PathWalker, as_owner, create, files_below, name_of, open_to_read, pin, target_of};
