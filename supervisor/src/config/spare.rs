//! Where jobs and steps go while the state folder is full or read-only: folders in memory.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use execgate_undo::log::Store;
use nix::unistd::Uid;

use super::paths::STEPS_FOLDER;
use crate::output::files::name_hash;

pub fn jobs_folder(state_dir: &Path) -> PathBuf {
    let hash = name_hash(state_dir.as_os_str().as_bytes(), 8);
    format!("/dev/shm/execgate-{}-{hash}", Uid::effective()).into()
}

pub fn steps_folder(state_dir: &Path) -> PathBuf {
    jobs_folder(state_dir).with_extension("steps")
}

/// The steps in the state folder, and those in memory.
pub fn all_steps(state_dir: &Path) -> Store {
    Store::new(state_dir.join(STEPS_FOLDER), Some(steps_folder(state_dir)))
}
