//! Where `exec` keeps its job while the state folder is full or read-only: a folder in memory.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use execgate_gate::sys::trace::Harmless;
use nix::unistd::Uid;

use crate::output::files::name_hash;

/// How the id of a job that is kept here starts.
pub const ID_PREFIX: char = 'm';
/// The most output that such a job stores.
pub const MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// None unless it is there and the user's own, since anyone can make a name in its parent.
pub fn folder(state_dir: &Path) -> Option<PathBuf> {
    let folder = path(state_dir);
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && found.uid() == Uid::effective().as_raw()).then_some(folder)
}

pub fn make_folder(state_dir: &Path) -> Option<PathBuf> {
    DirBuilder::new()
        .mode(0o700)
        .create(path(state_dir))
        .or_log("making the spare folder for jobs");
    folder(state_dir)
}

pub fn path(state_dir: &Path) -> PathBuf {
    let hash = name_hash(state_dir.as_os_str().as_bytes(), 8);
    format!("/dev/shm/execgate-{}-{hash}", Uid::effective()).into()
}
