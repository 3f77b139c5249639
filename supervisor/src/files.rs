//! File operations that cannot hang, for files that the agent may be able to tamper with.

use std::fs::{DirBuilder, File, Metadata, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

/// Creates `folder` and its missing ancestors, private to the user.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// What tells one file from another, whatever their names.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The index of a marker that `content` holds. Reads no further than that takes.
pub fn find_marker(mut content: impl Read, markers: &[impl AsRef<[u8]>]) -> Option<usize> {
    const CHUNK: usize = 64 << 10;
    // So much is kept, to find a marker that spans two chunks.
    let overlap = markers.iter().map(|marker| marker.as_ref().len()).max()?;
    let mut window = Vec::with_capacity(CHUNK + overlap);
    while content
        .by_ref()
        .take(CHUNK as u64)
        .read_to_end(&mut window)
        .ok()?
        > 0
    {
        let is_there = |marker: &[u8]| memchr::memmem::find(&window, marker).is_some();
        if let Some(index) = markers.iter().map(AsRef::as_ref).position(is_there) {
            return Some(index);
        }
        window.drain(..window.len().saturating_sub(overlap));
    }
    None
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

    /// Runs `work` with `file` locked, or without the lock if it cannot be had:
    /// whoever holds it for ever must not be able to stop the work.
    pub fn with_lock<T>(&mut self, file: &File, work: impl FnOnce() -> T) -> T {
        let _ = self.retry(|| file.try_lock().map_err(TryLockError::into));
        let result = work();
        // Closing is not enough: a child forked meanwhile shares the lock.
        let _ = file.unlock();
        result
    }
}
