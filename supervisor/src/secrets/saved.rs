//! Lists of paths that one process leaves for the next in the same workspace.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Shared;
use crate::output::files::{Patience, create_private_folder, replace_json};

/// Workspaces share so many files, so that none has to be deleted.
const FILES: u64 = 256;

pub fn file(shared: &Shared, folder: &str, workspace: &Path) -> Option<PathBuf> {
    let mut hasher = DefaultHasher::new();
    workspace.hash(&mut hasher);
    let name = format!("{folder}/{}.json", hasher.finish() % FILES);
    Some(shared.scope.state_dir.as_ref()?.join(name))
}

fn folder_for(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().unwrap_or(file);
    create_private_folder(folder).map(|()| folder)
}

pub fn with_lock(file: &Path, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    Patience::default().with_lock(&File::open(folder_for(file)?)?, work)
}

pub fn write(file: &Path, list: &impl Serialize) -> io::Result<()> {
    folder_for(file)?;
    replace_json(file, list)
}
