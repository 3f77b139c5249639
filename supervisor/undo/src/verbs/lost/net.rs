//! The net effect of a task: each file once, however often its steps touched it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::NetChange;
use super::destroyed::digest_of;
use crate::log::Step;
use crate::model::{Change, ChangeKind, Role, database, paths};
use crate::plan::Versions;
use crate::verbs::listing::is_gits;
use crate::verbs::text_of;

/// What has become of each file or folder, by its newest name.
type Files<'a> = BTreeMap<PathBuf, Fate<'a>>;

struct Fate<'a> {
    change: ChangeKind,
    is_folder: bool,
    /// Its name before the task, and the first change to it.
    origin: (PathBuf, &'a Step, &'a Change),
    last: &'a Change,
}

impl Fate<'_> {
    fn is_as_at_first(&self, path: &Path, versions: &Versions) -> bool {
        let (origin, step, first) = &self.origin;
        let Some((old, new)) = first.before.as_ref().zip(self.last.after.as_ref()) else {
            return false;
        };
        // A database can change in its `-wal` alone.
        let has_content = || {
            !first.role.is_database()
                && old.has_content_of(new).unwrap_or_else(|| {
                    new.digest.is_some() && digest_of(step, old, versions) == new.digest
                })
        };
        origin == path && old.status.access() == new.status.access() && has_content()
    }
}

/// What has been taken back is left out.
pub fn changes(steps: &[&Step], versions: &Versions) -> Vec<NetChange> {
    let mut files = Files::new();
    for step in steps.iter().filter(|step| !step.header.actor.takes_back()) {
        let standing = versions
            .log
            .standing(step)
            .filter_map(|item| step.change(item));
        add_step(&mut files, step, standing.filter(|it| counts(it)).collect());
    }
    files.retain(|path, fate| !fate.is_as_at_first(path, versions));
    // Any other folder is implied by what is in it.
    files.retain(|_, fate| !fate.is_folder || fate.change == ChangeKind::Moved);
    let describe = |(path, fate): (PathBuf, Fate)| NetChange {
        path: text_of(&path),
        change: fate.change,
    };
    files.into_iter().map(describe).collect()
}

/// A database counts only under the name of its main file.
fn counts(change: &Change) -> bool {
    let is_noise = change.role.is_gits()
        || is_gits(&change.path, change.role)
        || change.role == Role::Remakeable
        || change.role.is_database() && database::main_file(&change.path) != change.path;
    !is_noise && (change.before.is_some() || change.after.is_some())
}

/// All old names go before any new one comes, since a step can swap two files.
fn add_step<'a>(files: &mut Files<'a>, step: &'a Step, mut changes: Vec<&'a Change>) {
    // Deepest first, so that a moved folder takes along only what has no change of its own.
    changes.sort_by(|one, other| other.path.cmp(&one.path));
    let (mut arrivals, mut deleted) = (Vec::new(), Vec::new());
    for change in changes {
        let (from, to) = (&change.path, change.left_at());
        let earlier = change.before.as_ref().and_then(|_| files.remove(from));
        if change.moves_folder() {
            let below = files.range(from.clone()..).map(|(path, _)| path);
            let inside = below.take_while(|path| path.starts_with(from));
            for path in Vec::from_iter(inside.cloned()) {
                let fate = files.remove(&path);
                arrivals.extend(fate.map(|fate| (paths::rebased(&path, from, to), fate)));
            }
        }
        let mut sides = change.before.iter().chain(&change.after);
        let is_folder = sides.all(|side| side.status.is_folder());
        let earlier_change = earlier.as_ref().map(|fate| fate.change);
        let origin =
            earlier.map_or_else(|| (first_name(files, from), step, change), |it| it.origin);
        let (first, last) = (origin.0.clone(), change);
        let fate = |change| Fate {
            change,
            is_folder,
            origin,
            last,
        };
        match (earlier_change, change.kind()) {
            (Some(ChangeKind::Created), ChangeKind::Deleted) if change.after.is_none() => {}
            (Some(ChangeKind::Created), _) => {
                arrivals.push((to.into(), fate(ChangeKind::Created)));
            }
            (_, ChangeKind::Deleted) => deleted.push((first, fate(ChangeKind::Deleted))),
            (Some(ChangeKind::Modified), ChangeKind::Moved) if !is_folder => {
                arrivals.push((to.into(), fate(ChangeKind::Modified)));
            }
            (_, kind) => arrivals.push((to.into(), fate(kind))),
        }
    }
    for (path, fate) in deleted {
        // Another file can have taken its first name.
        let name = if files.contains_key(&path) {
            fate.last.path.clone()
        } else {
            path
        };
        files.insert(name, fate);
    }
    for (path, mut fate) in arrivals {
        let was_deleted = |old: &Fate| old.change == ChangeKind::Deleted && !old.is_folder;
        if let Some(old) = files.remove(&path).filter(was_deleted)
            && fate.change == ChangeKind::Created
        {
            (fate.change, fate.origin) = (ChangeKind::Modified, old.origin);
        }
        files.insert(path, fate);
    }
}

/// What `path` was called before the task moved a folder above it.
fn first_name(files: &Files, path: &Path) -> PathBuf {
    let moved = path.ancestors().skip(1).find_map(|folder| {
        let fate = files
            .get(folder)
            .filter(|it| it.change == ChangeKind::Moved)?;
        Some(paths::rebased(path, folder, &fate.origin.0))
    });
    moved.unwrap_or_else(|| path.to_owned())
}
