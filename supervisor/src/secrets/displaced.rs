//! Where secrets have gone: with their file to another name or into the store of undo, or from a
//! command's variables into its session.
//!
//! Each command has a process of its own, and no value is stored. Without this list, a key would be
//! unknown to the next command after `mv .env aside` or `git stash`.

use std::cell::LazyCell;
use std::io;
use std::path::{Path, PathBuf};

use execgate_undo::files::files_below;
use execgate_undo::model::paths::{lies_in, rebased};
use execgate_undo::model::{Change, Role};
use serde::{Deserialize, Serialize};

use super::files::{self, Stamp};
use super::syntax::Entry;
use super::{Secrets, Shared, saved};

/// Each start reads them all.
const MAX_FILES: usize = 32;
/// Of the folders that one step has moved, so many names are looked at.
const MAX_WALKED_NAMES: usize = 50_000;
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
    /// Takes in a step's changes. `store` is its folder.
    pub fn note_displaced(
        &self,
        workspace: &Path,
        changes: &[Change],
        store: &Path,
    ) -> io::Result<()> {
        let Some(list) = self.list_of_displaced(workspace) else {
            return Ok(());
        };
        let (earlier, mut new) = (LazyCell::new(|| read(&list)), Vec::new());
        let mut names_left = 0..MAX_WALKED_NAMES;
        for change in changes.iter().filter(|it| it.role == Role::Ordinary) {
            let (path, old) = (&*change.path, change.before.as_ref());
            let old = old.filter(|old| old.status.is_file() || change.moves_folder());
            let Some(stored) = old
                .map(|old| old.stored_as())
                .filter(|it| it.is_some() || change.is_move)
            else {
                continue;
            };
            let place = LazyCell::new(|| {
                stored.map_or_else(|| change.left_at().into(), |name| store.join(name))
            });
            let inside = earlier.iter().filter(|one| lies_in(&one.now, path));
            let mut moved = Vec::from_iter(
                inside.map(|one| (one.was.clone(), rebased(&one.now, path, &place))),
            );
            if !change.moves_folder() {
                let is_new = moved.is_empty() && self.is_secret_file(path);
                moved.extend(is_new.then(|| (path.into(), place.clone())));
            } else {
                let below = files_below(&place).zip(&mut names_left);
                let below = below.map(|((now, _), _)| (rebased(&now, &place, path), now));
                moved.extend(below.filter(|(was, _)| self.is_secret_file(was)));
            }
            new.extend(moved);
        }
        add(&list, workspace, new)
    }

    /// Takes in the file of a session, if one of the variables that it has just been given is a secret.
    pub fn note_session(
        &self,
        workspace: &Path,
        file: &Path,
        variables: &[Entry],
    ) -> io::Result<()> {
        let secrets = self.known().learn(variables, &self.0.scope.settings);
        match self
            .list_of_displaced(workspace)
            .filter(|_| !secrets.is_empty())
        {
            Some(list) => add(
                &list,
                workspace,
                vec![(file.with_extension("json"), file.into())],
            ),
            None => Ok(()),
        }
    }

    fn list_of_displaced(&self, workspace: &Path) -> Option<PathBuf> {
        saved::file(&self.0, FOLDER, workspace).filter(|_| self.is_on())
    }
}

/// Each of `new` is a name as a secret file, and where the content is.
fn add(list: &Path, workspace: &Path, mut new: Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    new.retain(|(was, now)| [workspace, was, now].iter().all(|it| it.to_str().is_some()));
    if new.is_empty() {
        return Ok(());
    }
    // Steps end side by side, in this process and in others.
    saved::with_lock(list, || {
        let mut all = read(list);
        all.retain(|one| new.iter().all(|(_, now)| *now != one.now));
        all.extend(new.into_iter().map(|(was, now)| Displaced {
            workspace: workspace.into(),
            was,
            now,
        }));
        all.retain(|one| one.now.is_file());
        saved::write(list, &all.split_off(all.len().saturating_sub(MAX_FILES)))
    })
}
