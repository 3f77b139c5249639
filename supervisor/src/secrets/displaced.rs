//! Where the old content of secret files has gone: to another name, or into the store of undo.
//!
//! Each command has a process of its own, and no value is stored. Without this list, a key would be
//! unknown to the next command after `mv .env aside` or `git stash`.

use std::cell::LazyCell;
use std::io;
use std::path::{Path, PathBuf};

use execgate_undo::model::paths::{lies_in, rebased};
use serde::{Deserialize, Serialize};

use super::files::{self, Stamp};
use super::{Secrets, Shared, saved};

/// Each start reads them all.
const MAX_FILES: usize = 32;
const FOLDER: &str = "displaced-secrets";

#[derive(Deserialize, Serialize)]
pub struct Displaced {
    workspace: PathBuf,
    /// Its name as a secret file, which tells its syntax.
    pub was: PathBuf,
    pub now: PathBuf,
}

fn read(list: &Path) -> Vec<Displaced> {
    let text = files::read(list).unwrap_or_default();
    serde_json::from_slice(&text).unwrap_or_default()
}

/// Those of the workspace, or none if the list still has the stamp `seen`.
pub fn news(shared: &Shared, seen: &mut Option<Stamp>) -> Option<Vec<Displaced>> {
    let workspace = shared.scope.workspace.as_ref()?;
    let list = saved::file(shared, FOLDER, workspace)?;
    let stamp = Stamp::of(&list.metadata().ok()?);
    if std::mem::replace(seen, stamp.settled()) == Some(stamp) {
        return None;
    }
    let mut all = read(&list);
    all.retain(|one| one.workspace == *workspace);
    Some(all)
}

impl Secrets {
    /// Takes in a step's files and moved folders, each with its old name and where its old content is now.
    pub fn note_displaced<'a>(
        &self,
        workspace: &Path,
        files: impl Iterator<Item = (&'a Path, impl FnOnce() -> PathBuf)>,
    ) -> io::Result<()> {
        let Some(list) = saved::file(&self.0, FOLDER, workspace).filter(|_| self.is_on()) else {
            return Ok(());
        };
        let earlier = LazyCell::new(|| read(&list));
        let mut new = Vec::new();
        for (path, now) in files {
            let inside = earlier.iter().filter(|one| lies_in(&one.now, path));
            let mut moved = Vec::from_iter(inside.map(|one| (&*one.was, &*one.now)));
            moved.extend((moved.is_empty() && self.is_secret_file(path)).then_some((path, path)));
            let place = LazyCell::new(now);
            new.extend(moved.into_iter().map(|(was, before)| Displaced {
                workspace: workspace.to_owned(),
                was: was.to_owned(),
                now: rebased(before, path, &place),
            }));
        }
        new.retain(|one| {
            [&one.workspace, &one.was, &one.now]
                .iter()
                .all(|it| it.to_str().is_some())
        });
        if new.is_empty() {
            return Ok(());
        }
        // Steps end side by side, in this process and in others.
        saved::with_lock(&list, || {
            let mut all = read(&list);
            all.append(&mut new);
            all.retain(|one| one.now.is_file());
            saved::write(&list, &all.split_off(all.len().saturating_sub(MAX_FILES)))
        })
    }
}
