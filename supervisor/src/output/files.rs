//! Writing and locking the files of the state folder. None of it can hang on a file that the agent has tampered with.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use execgate_gate::sys::trace::Harmless;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Creates `folder` and its missing ancestors, private to the user.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// So many bytes of the hash of `text`, for a file's name.
pub fn name_hash(text: &[u8], bytes: usize) -> String {
    let digest = Sha256::digest(text);
    digest[..bytes].iter().map(|b| format!("{b:02x}")).collect()
}

/// Reads a JSON record, unless its `version` is past `newest`.
pub fn parse_versioned<T: DeserializeOwned>(bytes: &[u8], newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_slice(bytes).context("damaged")?;
    ensure!(
        version <= newest,
        "version {version} is newer than this execgate reads ({newest}); upgrade execgate"
    );
    serde_json::from_slice(bytes).context("damaged")
}

/// Replaces the file at `path` in one step.
pub fn replace_json(path: &Path, record: &impl Serialize) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(&serde_json::to_vec(record)?)?;
    draft.persist(path)?;
    Ok(())
}

/// Whether the file's writer still holds its lock.
pub fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// A bounded wait. Once one has run out, later ones take no time until one succeeds,
/// so that a stuck peer costs one pause and not one for each exec.
#[derive(Default)]
pub struct Patience {
    exhausted: bool,
}

impl Patience {
    const LIMIT: Duration = Duration::from_secs(2);
    const PAUSE: Duration = Duration::from_millis(1);

    /// Repeats `attempt` while it fails with `WouldBlock`.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let start = Instant::now();
        loop {
            match attempt() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if self.exhausted || start.elapsed() > Self::LIMIT {
                        self.exhausted = true;
                        return Err(error);
                    }
                    std::thread::sleep(Self::PAUSE);
                }
                result => {
                    self.exhausted = false;
                    return result;
                }
            }
        }
    }

    /// Runs `work` with `file` locked. If the lock cannot be had in time, `work` does not run.
    pub fn only_with_lock<T>(&mut self, file: &File, work: impl FnOnce() -> T) -> io::Result<T> {
        self.retry(|| file.try_lock().map_err(TryLockError::into))?;
        let result = work();
        // Closing is not enough: a child forked meanwhile shares the lock.
        file.unlock().or_log("unlocking a file");
        Ok(result)
    }

    /// Runs `work` with `file` locked, or without the lock if it cannot be had:
    /// whoever holds it for ever must not be able to stop the work.
    pub fn with_lock<T>(&mut self, file: &File, work: impl FnOnce() -> T) -> T {
        self.retry(|| file.try_lock().map_err(TryLockError::into))
            .or_log("locking a file");
        let result = work();
        // Closing is not enough: a child forked meanwhile shares the lock.
        file.unlock().or_log("unlocking a file");
        result
    }
}
