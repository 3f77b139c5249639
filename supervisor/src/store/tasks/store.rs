//! Task records on disk: one JSON file each in the state folder's `tasks`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use execgate_gate::nesting::is_within;
use execgate_gate::proc::files::open_regular;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::{printable, quote};

use super::record::{TaskRecord, VERSION};
use crate::output::files::{
    Patience, create_private_folder, name_hash, parse_versioned, replace_json,
};
use crate::output::text::clip;

/// Well above what the bounds on a record allow.
const MAX_BYTES: u64 = 4 << 20;

/// The folder of task records.
pub struct TaskStore {
    folder: PathBuf,
}

impl TaskStore {
    /// The records under `state_dir`.
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.join("tasks"),
        }
    }

    /// A task id may hold anything, so the name is a hash with a hint for people.
    fn path(&self, task: &str) -> PathBuf {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let hint: String = task.chars().take(40).map(plain).collect();
        let hash = name_hash(task.as_bytes(), 12);
        self.folder.join(format!("{hint}-{hash}.json"))
    }

    /// A task's record, if it has one.
    pub fn load(&self, task: &str) -> Result<Option<TaskRecord>> {
        read(&self.path(task)).with_context(|| {
            let id = printable(&quote(clip(task, 200)));
            format!("cannot read the record of task {id} (`execgate tasks reset {id}` replaces it)")
        })
    }

    /// Replaces a task's record in one step.
    pub fn save(&self, task: &str, record: &TaskRecord) -> Result<()> {
        let path = self.path(task);
        create_private_folder(&self.folder)
            .and_then(|()| replace_json(&path, record))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Runs `work` while no other caller changes a record.
    pub fn exclusively<T>(&self, patience: &mut Patience, work: impl FnOnce() -> T) -> T {
        match self.open_folder() {
            Ok(folder) => patience.with_lock(&folder, work),
            // Then saving fails too, and says why.
            Err(_) => work(),
        }
    }

    fn open_folder(&self) -> io::Result<File> {
        create_private_folder(&self.folder)?;
        OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_DIRECTORY)
            .open(&self.folder)
    }

    /// Clears a task's counts, replacing a damaged record too. Returns whether it had a record.
    ///
    /// The record stays, since a running supervisor does not take a missing one for a reset.
    pub fn reset(&self, task: &str) -> Result<bool> {
        self.exclusively(&mut Patience::default(), || {
            let found = self.load(task);
            let existed = !matches!(found, Ok(None));
            let mut record = found
                .ok()
                .flatten()
                .unwrap_or_else(|| TaskRecord::new(task));
            record.clear();
            // A rename replaces anything but a folder.
            if self.path(task).is_dir() {
                fs::remove_dir(self.path(task)).or_log("removing a folder in a record's place");
            }
            self.save(task, &record).map(|()| existed)
        })
    }

    /// Resets a task and each of its parts, whose retries were its own too.
    pub fn reset_with_parts(&self, task: &str) -> Result<bool> {
        let mut existed = self.reset(task)?;
        for part in self.list()?.into_iter().flatten() {
            if part.task != task && is_within(Some(&part.task), Some(task)) {
                existed |= self.reset(&part.task)?;
            }
        }
        Ok(existed)
    }

    /// Every record, or why it cannot be read.
    pub fn list(&self) -> Result<Vec<Result<TaskRecord>>> {
        let files = self.files()?.into_iter();
        let records = files.filter(|path| path.extension().is_some_and(|end| end == "json"));
        Ok(records.filter_map(|path| read(&path).transpose()).collect())
    }

    /// Deletes the records that have not changed for `age`, and returns how many. Given `whole`,
    /// it deletes only those of that task and its parts.
    pub fn prune(&self, age: Duration, whole: Option<&str>) -> Result<usize> {
        self.exclusively(&mut Patience::default(), || {
            let mut removed = 0;
            for path in self.files()? {
                let changed = fs::symlink_metadata(&path).and_then(|file| file.modified());
                let is_meant = whole.is_none()
                    || matches!(read(&path), Ok(Some(record)) if is_within(Some(&record.task), whole));
                if is_meant && changed.is_ok_and(|time| time.elapsed().unwrap_or_default() >= age) {
                    fs::remove_file(&path)
                        .with_context(|| format!("cannot delete {}", path.display()))?;
                    removed += 1;
                }
            }
            Ok(removed)
        })
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let paths = fs::read_dir(&self.folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        match paths {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            paths => paths.with_context(|| format!("cannot list {}", self.folder.display())),
        }
    }
}

fn read(path: &Path) -> Result<Option<TaskRecord>> {
    // A state folder that is out of reach holds no record of ours.
    if fs::symlink_metadata(path).is_err() {
        return Ok(None);
    }
    let parse = || {
        let mut bytes = Vec::new();
        match open_regular(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?.take(MAX_BYTES).read_to_end(&mut bytes)?,
        };
        parse_versioned(&bytes, VERSION).map(Some)
    };
    parse().with_context(|| path.display().to_string())
}
