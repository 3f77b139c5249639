//! The net effect of a task: each file once, however often its steps touched it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::NetChange;
use crate::log::{Log, Step};
use crate::model::{Change, ChangeKind, Role, database, paths};
use crate::verbs::listing::is_gits;
use crate::verbs::text_of;

/// What has become of each file or folder, by its newest name.
type Files = BTreeMap<PathBuf, Fate>;

#[derive(Clone, Copy)]
struct Fate {
    change: ChangeKind,
    is_folder: bool,
}

/// What has been taken back is left out.
pub fn changes(steps: &[&Step], log: &Log) -> Vec<NetChange> {
    let mut files = Files::new();
    for step in steps.iter().filter(|step| !step.header.actor.takes_back()) {
        let standing = log.standing(step).filter_map(|item| step.change(item));
        add_step(&mut files, standing.filter(|it| counts(it)).collect());
    }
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
fn add_step(files: &mut Files, mut changes: Vec<&Change>) {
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
        let fate = |change| Fate { change, is_folder };
        match (earlier.map(|fate| fate.change), change.kind()) {
            (Some(ChangeKind::Created), ChangeKind::Deleted) if change.after.is_none() => {}
            (Some(ChangeKind::Created), _) => {
                arrivals.push((to.into(), fate(ChangeKind::Created)));
            }
            (_, ChangeKind::Deleted) => deleted.push((from.clone(), fate(ChangeKind::Deleted))),
            (Some(ChangeKind::Modified), ChangeKind::Moved) if !is_folder => {
                arrivals.push((to.into(), fate(ChangeKind::Modified)));
            }
            (_, kind) => arrivals.push((to.into(), fate(kind))),
        }
    }
    files.extend(deleted);
    for (path, mut fate) in arrivals {
        let was_deleted = |old: &Fate| old.change == ChangeKind::Deleted && !old.is_folder;
        if fate.change == ChangeKind::Created && files.get(&path).is_some_and(was_deleted) {
            fate.change = ChangeKind::Modified;
        }
        files.insert(path, fate);
    }
}
