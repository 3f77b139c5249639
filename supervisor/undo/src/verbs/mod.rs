//! What a person or an agent can ask of the store, with the results as they are printed in JSON.

mod committed;
mod export;
mod listing;
mod lost;
mod mark;
mod names;
mod result;
mod selection;
mod undo;

use std::path::Path;

use jiff::Timestamp;

pub use committed::committed_values;
pub use export::{ShowRequest, show};
pub use listing::{ChangedFile, ChangedRef, ListRequest, Listing, StepSummary, list};
pub use lost::{Aftermath, AftermathRequest, Commit, Lost, LostKind, NetChange, aftermath};
pub use mark::{MarkName, mark};
pub use names::FileNames;
pub use result::{PathProblem, UndoResult, UndoneStep};
pub use selection::{Insider, Selection};
pub use undo::{UndoRequest, When, undo};

use crate::model::Nanos;

/// An agent's reply has to fit in a message.
const MAX_FILES_FOR_INSIDER: usize = 20_000;

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn timestamp(time: Nanos) -> Timestamp {
    Timestamp::from_nanosecond(time.into()).unwrap_or_default()
}
