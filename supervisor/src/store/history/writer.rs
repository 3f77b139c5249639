//! Appending to the history, and keeping it within its bounds.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use execgate_gate::nesting::wholes;
use execgate_gate::proc::files::identity;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::UndoSettings;
use jiff::Timestamp;

use super::record::{Happening, HistoryRecord, QuestionNote, VERSION};
use super::{CURRENT, MAX_LINE, closed_files, folder};
use crate::output::text::json_line;
use crate::store::audit::{LoggedVerdict, Notice};
use crate::store::log_file;

const MIN_BYTES: u64 = 1 << 20;
const MAX_BYTES: u64 = 64 << 20;
/// One file holds this part of the whole, and so much is dropped at a time.
const FILE_SHARE: u64 = 16;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// No call waits, and none fails: the agent's work matters more than its history.
#[derive(Clone)]
pub struct HistoryWriter {
    folder: PathBuf,
    task: Option<String>,
    is_part: bool,
    workspace: String,
    /// None for a writer that does not know the policy, and so deletes nothing.
    bounds: Option<HistoryBounds>,
}

#[derive(Clone, Copy)]
struct HistoryBounds {
    bytes: u64,
    age: Duration,
}

impl HistoryWriter {
    pub fn new(state_dir: &Path, task: Option<String>, workspace: &Path) -> Self {
        Self {
            folder: folder(state_dir),
            task,
            is_part: false,
            workspace: workspace.to_string_lossy().into_owned(),
            bounds: None,
        }
    }

    pub fn bounded_by(mut self, settings: &UndoSettings) -> Self {
        self.bounds = Some(HistoryBounds {
            bytes: settings
                .max_bytes
                .unwrap_or(MAX_BYTES)
                .clamp(MIN_BYTES, MAX_BYTES),
            age: Duration::from_secs(settings.keep_days.saturating_mul(DAY.as_secs())),
        });
        self
    }

    /// A writer for a part of this one's task.
    pub fn of_part(&self, task: String, workspace: String) -> Self {
        Self {
            task: Some(task),
            is_part: true,
            workspace,
            ..self.clone()
        }
    }

    pub fn add(&self, key: Option<&str>, happening: Happening) {
        self.add_at(Timestamp::now(), key, happening);
    }

    pub fn add_at(&self, time: Timestamp, key: Option<&str>, happening: Happening) {
        self.append(&HistoryRecord {
            version: VERSION,
            time,
            task: self.task.clone(),
            is_part: self.is_part,
            workspace: self.workspace.clone(),
            key: key.map(str::to_owned),
            happening,
        })
        .or_log("adding to the history");
    }

    /// Adds the notice if it is a question or an answer: for its task, and for each part that it is in.
    pub fn add_notice(&self, verdict: LoggedVerdict, notice: &Notice) {
        let mut whole = self.clone();
        whole.task = notice.task.map(str::to_owned).or(whole.task);
        let task = whole.task.clone().unwrap_or_default();
        let parts = notice.part.into_iter().flat_map(wholes);
        let parts = parts.take_while(|part| *part != task);
        let parts = parts.map(|part| self.of_part(part.to_owned(), self.workspace.clone()));
        for writer in parts.chain([whole]) {
            if let Some(note) = QuestionNote::new(verdict, notice) {
                writer.add(None, Happening::Question(note));
            }
        }
    }

    fn append(&self, record: &HistoryRecord) -> io::Result<()> {
        let line = json_line(record)?;
        let current = self.folder.join(CURRENT);
        let mut file = log_file::open_plain(&current)?;
        let state = file.metadata()?;
        if let Some(bounds) = self.bounds.filter(|bounds| bounds.is_due(&state)) {
            self.close_current(&file, &state, bounds)
                .or_log("starting a new history file");
            file = log_file::open_plain(&current)?;
        }
        if line.len() > MAX_LINE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        log_file::append(&file, &line)
    }

    /// Renames the current file and deletes old ones. If several writers try at once, the one that
    /// gets the lock does it.
    fn close_current(
        &self,
        file: &File,
        state: &Metadata,
        bounds: HistoryBounds,
    ) -> io::Result<()> {
        file.try_lock()?;
        let current = self.folder.join(CURRENT);
        if identity(&fs::metadata(&current)?) != identity(state) {
            return Ok(());
        }
        let name = format!("{:020}.jsonl", Timestamp::now().as_nanosecond());
        fs::rename(current, self.folder.join(name))?;

        let mut bytes = bounds.bytes / FILE_SHARE;
        for closed in closed_files(&self.folder)?.iter().rev() {
            let state = fs::symlink_metadata(closed)?;
            bytes += state.len();
            let is_old = state
                .modified()?
                .elapsed()
                .is_ok_and(|age| age > bounds.age);
            if is_old || bytes > bounds.bytes {
                fs::remove_file(closed).or_log("deleting an old history file");
            }
        }
        Ok(())
    }
}

impl HistoryBounds {
    fn is_due(self, current: &Metadata) -> bool {
        let day = |seconds: i64| seconds / DAY.as_secs().cast_signed();
        current.len() >= self.bytes / FILE_SHARE
            || day(current.mtime()) < day(Timestamp::now().as_second())
    }
}
