//! Appending to the history, and keeping it within its bounds.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use execgate_gate::proc::files::identity;
use execgate_policy::UndoSettings;
use jiff::Timestamp;
use nix::sys::resource::{Resource, getrlimit};

use super::record::{Happening, HistoryRecord, QuestionNote, VERSION};
use super::{CURRENT, MAX_LINE, closed_files, folder};
use crate::output::text::json_line;
use crate::store::audit::{LoggedVerdict, Notice};
use crate::store::files::create_private_folder;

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

    pub fn add(&self, key: Option<&str>, happening: Happening) {
        self.add_at(Timestamp::now(), key, happening);
    }

    pub fn add_at(&self, time: Timestamp, key: Option<&str>, happening: Happening) {
        let _ = self.append(&HistoryRecord {
            version: VERSION,
            time,
            task: self.task.clone(),
            workspace: self.workspace.clone(),
            key: key.map(str::to_owned),
            happening,
        });
    }

    /// Adds the notice if it is a question or an answer.
    pub fn add_notice(&self, verdict: LoggedVerdict, notice: &Notice) {
        if let Some(note) = QuestionNote::new(verdict, notice) {
            let mut writer = self.clone();
            writer.task = notice.task.map(str::to_owned).or(writer.task);
            writer.add(None, Happening::Question(note));
        }
    }

    fn append(&self, record: &HistoryRecord) -> io::Result<()> {
        let line = json_line(record)?;
        let (mut file, mut state) = self.open()?;
        if let Some(bounds) = self.bounds.filter(|bounds| bounds.is_due(&state)) {
            let _ = self.close_current(&file, &state, bounds);
            (file, state) = self.open()?;
        }
        // A write past this limit would raise a signal that kills.
        let (most, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        if line.len() > MAX_LINE || state.len() + line.len() as u64 > most {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.write_all(line.as_bytes())
    }

    fn open(&self) -> io::Result<(File, Metadata)> {
        let open = || {
            let mut options = File::options();
            options.append(true).create(true).mode(0o600);
            options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
            options.open(self.folder.join(CURRENT))
        };
        let file = open().or_else(|_| create_private_folder(&self.folder).and_then(|()| open()))?;
        let state = file.metadata()?;
        match state.is_file() {
            true => Ok((file, state)),
            false => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    /// Of the writers that find it due at once, one does it and the others go on.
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
                let _ = fs::remove_file(closed);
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
