//! The audit log: one JSON line for each decision.

mod entry;
mod gap;
mod notice;
mod reader;
mod writer;

use std::path::{Path, PathBuf};

pub use entry::{AuditEntry, EntryContext, LoggedVerdict, MAX_LINE};
pub use gap::GapMarker;
pub use notice::Notice;
pub use reader::AuditReader;
pub use writer::AuditWriter;

/// The name of the log after `age` rotations.
pub fn rotated(log: &Path, age: u32) -> PathBuf {
    match age {
        0 => log.to_owned(),
        _ => log.with_added_extension(age.to_string()),
    }
}

#[cfg(test)]
mod tests;
