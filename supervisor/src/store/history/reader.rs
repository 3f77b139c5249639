//! Reading the history, oldest record first, in memory that does not grow with it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use execgate_gate::proc::files::{identity, open_regular};
use serde::Deserialize;

use super::record::{HistoryRecord, VERSION};
use super::{CURRENT, MAX_LINE, closed_files, folder};
use crate::store::log_file;

/// The fields that are read first, to decide whether the rest of a record is needed.
#[derive(Deserialize)]
pub struct RecordHead<'a> {
    version: u32,
    pub task: Option<String>,
    #[serde(default)]
    pub is_part: bool,
    #[serde(borrow)]
    pub workspace: Cow<'a, str>,
}

pub struct HistoryReader {
    files: Vec<File>,
    damaged: u64,
    newer: u64,
}

impl HistoryReader {
    pub fn open(state_dir: &Path) -> Result<Self> {
        let folder = folder(state_dir);
        let files = open_all(&folder);
        Ok(Self {
            files: files.with_context(|| format!("cannot read {}", folder.display()))?,
            damaged: 0,
            newer: 0,
        })
    }

    /// Gives `take` each record whose head `is_wanted`.
    pub fn read(
        &mut self,
        mut is_wanted: impl FnMut(RecordHead) -> bool,
        mut take: impl FnMut(HistoryRecord),
    ) -> Result<()> {
        (self.damaged, self.newer) = (0, 0);
        let mut line = Vec::new();
        for mut file in &self.files {
            file.rewind()?;
            let mut lines = BufReader::new(file);
            loop {
                line.clear();
                let read = log_file::read_line(&mut lines, &mut line, 2 * MAX_LINE);
                if read.context("cannot read the history")? == 0 {
                    break;
                }
                let mut record = &line[..];
                let head = serde_json::from_slice::<RecordHead>(record).or_else(|_| {
                    self.damaged += 1;
                    record = log_file::last_record(&line);
                    serde_json::from_slice(record)
                });
                let Ok(head) = head else { continue };
                if head.version > VERSION {
                    self.newer += 1;
                } else if is_wanted(head) {
                    match serde_json::from_slice(record) {
                        Ok(record) => take(record),
                        Err(_) => self.damaged += 1,
                    }
                }
            }
        }
        Ok(())
    }

    /// What the last reading had to leave out.
    pub fn faults(&self) -> impl Iterator<Item = String> {
        let counts = [
            (self.damaged, "are damaged or were cut short"),
            (self.newer, "need a newer execgate"),
        ];
        let found = counts.into_iter().filter(|(count, _)| *count > 0);
        found.map(|(count, what)| format!("{count} line(s) of the history {what}"))
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The current file is opened first, so that its being renamed meanwhile loses nothing.
fn open_all(folder: &Path) -> io::Result<Vec<File>> {
    let current = unless_absent(open_regular(&folder.join(CURRENT)))?;
    let current_state = current.as_ref().map(File::metadata).transpose()?;
    let mut files = Vec::new();
    for path in unless_absent(closed_files(folder))?.unwrap_or_default() {
        if let Some(file) = unless_absent(open_regular(&path))? {
            if Some(identity(&file.metadata()?)) == current_state.as_ref().map(identity) {
                break;
            }
            files.push(file);
        }
    }
    files.extend(current);
    Ok(files)
}
