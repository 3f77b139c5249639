//! Where `exec` keeps its job while the state folder is full or read-only: a folder in memory.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use execgate_gate::sys::trace::Harmless;
use nix::unistd::Uid;

use crate::config::spare::jobs_folder;

/// How the id of a job that is kept here starts.
pub const ID_PREFIX: char = 'm';
/// The most output that such a job stores.
pub const MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// None unless it is there and the user's own, since anyone can make a name in its parent.
pub fn folder(state_dir: &Path) -> Option<PathBuf> {
    let folder = jobs_folder(state_dir);
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && found.uid() == Uid::effective().as_raw()).then_some(folder)
}

pub fn make_folder(state_dir: &Path) -> Option<PathBuf> {
    DirBuilder::new()
        .mode(0o700)
        .create(jobs_folder(state_dir))
        .or_log("making the spare folder for jobs");
    folder(state_dir)
}
