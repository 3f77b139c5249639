//! Lists of paths that one process leaves for the next in the same workspace.

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use execgate_gate::sys::trace::Harmless;
use serde::Serialize;

use super::Shared;

/// Workspaces share so many files, so that none has to be deleted.
const FILES: u64 = 256;
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub fn file(shared: &Shared, folder: &str, workspace: &Path) -> Option<PathBuf> {
    let mut hasher = DefaultHasher::new();
    workspace.hash(&mut hasher);
    let name = format!("{folder}/{}.json", hasher.finish() % FILES);
    Some(shared.scope.state_dir.as_ref()?.join(name))
}

fn folder_for(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().unwrap_or(file);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    Ok(folder)
}

/// Whoever holds it for too long is passed over: a lost entry is better than a hang.
pub fn lock(file: &Path) -> io::Result<File> {
    let folder = File::open(folder_for(file)?)?;
    execgate_undo::log::lock(&folder, LOCK_PATIENCE).or_log("locking a saved list");
    Ok(folder)
}

pub fn write(file: &Path, list: &(impl Serialize + ?Sized)) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder_for(file)?)?;
    draft.write_all(&serde_json::to_vec(list)?)?;
    Ok(draft.persist(file).map(drop)?)
}
