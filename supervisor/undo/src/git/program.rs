//! Finds a git that the agent has not planted.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const SYSTEM_GIT: &str = "/usr/bin/git";

/// The first trusted git on `PATH`, since that is most likely the one that wrote the repository.
pub static GIT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folders = env::var_os("PATH").unwrap_or_default();
    first_trusted(env::split_paths(&folders))
});

pub fn first_trusted(folders: impl Iterator<Item = PathBuf>) -> PathBuf {
    folders
        .filter(|folder| folder.is_absolute())
        .filter_map(|folder| folder.join("git").canonicalize().ok())
        // The name is checked again, since anyone can make a link named `git` to root's `python3`.
        .find(|file| file.ends_with("git") && file.is_file() && file.ancestors().all(is_roots))
        .unwrap_or_else(|| SYSTEM_GIT.into())
}

/// Whether only root can change this file or folder, and everyone can run or enter it.
fn is_roots(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|status| status.uid() == 0 && status.mode() & 0o023 == 0o001)
}
