//! The words that all other modules share. Nothing here touches the disk.
//!
//! The order of variants and fields in these types is part of the journal's format.

mod change;
mod counts;
pub mod database;
pub mod paths;
mod step;
mod version;

pub use change::{Change, ChangeKind, RefChange, RefValue, Role, refs_digest};
pub use counts::{ChangeCounts, ChangedFolders};
pub use step::{Actor, Header, Outcome, Process, StepId, TICK, Tick};
pub use version::{Content, Digest, FILE_CLOCK_LAG, Kind, Loss, Nanos, SECOND, Status, Version};
