//! The history of agents' own commands: JSON lines in the state folder's `history`.
//!
//! All writers append to one file. When that is full or of an earlier day it is renamed, and only
//! then are old files looked at and deleted.

mod reader;
mod record;
mod secrets_note;
mod tasks;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use reader::{HistoryReader, RecordHead};
pub use record::{
    CommandEnd, CommandStart, Happening, HistoryRecord, QuestionNote, RuleMatch, Usage,
};
pub use secrets_note::SecretsNote;
pub use tasks::TaskActivity;
pub use writer::HistoryWriter;

const CURRENT: &str = "current.jsonl";
/// Above any record whose fields are cut to their bounds.
const MAX_LINE: usize = 256 << 10;

fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("history")
}

/// The files that are no longer written to, oldest first. Their names are numbers of one width.
fn closed_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let names =
        fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let is_closed = |name: &String| {
        (name.strip_suffix(".jsonl")).is_some_and(|number| number.parse::<u128>().is_ok())
    };
    let mut files: Vec<_> = names
        .filter(is_closed)
        .map(|name| folder.join(name))
        .collect();
    files.sort();
    Ok(files)
}
