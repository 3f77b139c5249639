//! Lists of paths that one process leaves for the next in the same workspace.

use std::fs::DirBuilder;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Shared;

/// Workspaces share so many files, so that none has to be deleted.
const FILES: u64 = 256;

pub fn file(shared: &Shared, folder: &str, workspace: &Path) -> Option<PathBuf> {
    let mut hasher = DefaultHasher::new();
    workspace.hash(&mut hasher);
    let name = format!("{folder}/{}.json", hasher.finish() % FILES);
    Some(shared.scope.state_dir.as_ref()?.join(name))
}

pub fn write(file: &Path, list: &(impl Serialize + ?Sized)) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec(list)?)?;
    Ok(draft.persist(file).map(drop)?)
}
