//! The net effect of a task: each file once, however often its steps touched it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::NetChange;
use super::destroyed::digest_of;
use crate::log::Step;
use crate::model::{Change, ChangeKind, Role, database, paths};
use crate::plan::{DatabaseChange, Versions};
use crate::verbs::listing::is_gits;
use crate::verbs::text_of;

type Files<'a> = BTreeMap<PathBuf, Fate<'a>>;

/// What has become of a file or folder.
struct Fate<'a> {
    change: ChangeKind,
    is_folder: bool,
    /// Its name before the task.
    origin: PathBuf,
    first: (&'a Step, &'a Change),
    last: (&'a Step, &'a Change),
}

#[derive(Default)]
struct Net<'a> {
    /// By their newest names.
    present: Files<'a>,
    /// By their names before the task.
    deleted: Files<'a>,
}

impl Fate<'_> {
    fn is_as_at_first(&self, path: &Path, versions: &Versions) -> bool {
        let ((step, first), (last_step, last)) = (self.first, self.last);
        let Some((old, new)) = first.before.as_ref().zip(last.after.as_ref()) else {
            return false;
        };
        let has_content = || match DatabaseChange::of(step, first) {
            _ if self.change == ChangeKind::Moved => {
                self.is_folder || new.status.looks_like(&old.status)
            }
            Some(found) => (DatabaseChange::of(last_step, last)
                .and_then(DatabaseChange::rows_after))
            .is_some_and(|rows| found.rows_before(versions) == Some(rows)),
            None => old.has_content_of(new).unwrap_or_else(|| {
                new.digest.is_some() && digest_of(step, old, versions) == new.digest
            }),
        };
        self.origin == path && old.status.access() == new.status.access() && has_content()
    }
}

/// What has been taken back is left out.
pub fn changes(steps: &[&Step], versions: &Versions) -> Vec<NetChange> {
    let mut net = Net::default();
    for step in steps.iter().filter(|step| !step.header.actor.takes_back()) {
        let standing = versions
            .log
            .standing(step)
            .filter_map(|item| step.change(item));
        net.add_step(step, standing.filter(|it| counts(it)).collect());
    }
    let mut files = net.present;
    // Any other folder is implied by what is in it.
    files.retain(|_, fate| !fate.is_folder || fate.change == ChangeKind::Moved);
    for (path, old) in net.deleted.into_iter().filter(|(_, it)| !it.is_folder) {
        match files.get_mut(&path) {
            Some(new) if new.change == ChangeKind::Created => {
                (new.change, new.origin, new.first) = (ChangeKind::Modified, path, old.first);
            }
            Some(_) => {}
            None => drop(files.insert(path, old)),
        }
    }
    files.retain(|path, fate| !fate.is_as_at_first(path, versions));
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
        || change.role.is_database() && database::is_side_file(&change.path);
    !is_noise && (change.before.is_some() || change.after.is_some())
}

impl<'a> Net<'a> {
    /// All old names go before any new one comes, since a step can swap two files.
    fn add_step(&mut self, step: &'a Step, mut changes: Vec<&'a Change>) {
        // Deepest first, so that a moved folder takes along only what has no change of its own.
        changes.sort_by(|one, other| other.path.cmp(&one.path));
        let (files, mut arrivals) = (&mut self.present, Vec::new());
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
            let kind = match (earlier.as_ref().map(|it| it.change), change.kind()) {
                (Some(ChangeKind::Created), _) if change.after.is_none() => continue,
                (Some(ChangeKind::Created), _) => ChangeKind::Created,
                (Some(ChangeKind::Modified), ChangeKind::Moved) if !is_folder => {
                    ChangeKind::Modified
                }
                (_, kind) => kind,
            };
            let (origin, first) = earlier.map_or_else(
                || (first_name(files, from), (step, change)),
                |it| (it.origin, it.first),
            );
            let fate = Fate {
                change: kind,
                is_folder,
                origin,
                first,
                last: (step, change),
            };
            match kind {
                ChangeKind::Deleted => drop(self.deleted.insert(fate.origin.clone(), fate)),
                ChangeKind::Modified | ChangeKind::Moved | ChangeKind::Created => {
                    arrivals.push((to.into(), fate))
                }
            }
        }
        files.extend(arrivals);
    }
}

/// What `path` was called before the task moved a folder above it.
fn first_name(files: &Files, path: &Path) -> PathBuf {
    let moved = path.ancestors().skip(1).find_map(|folder| {
        let fate = files
            .get(folder)
            .filter(|it| it.change == ChangeKind::Moved)?;
        Some(paths::rebased(path, folder, &fate.origin))
    });
    moved.unwrap_or_else(|| path.to_owned())
}
