//! Files that only make sense together: a SQLite database, and a git folder.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use execgate_gate::proc::rights::Rights;
use hashbrown::{HashMap, HashSet};

use crate::files::PathWalker;
use crate::git;
use crate::model::{Change, Content, Loss, Role, Status, database, refs_digest};

/// Turns a step's changed files into what an undo has to know of them.
pub fn gather(changes: &mut Vec<Change>, rights: &Rights) {
    absorb_new_repositories(changes, rights);
    // Git's new objects stay, since a later commit may need them.
    changes.retain(|change| change.role != Role::GitHistory || change.before.is_some());
    changes.retain_mut(|change| !is_refreshed_index(change, rights));
    complete_databases(changes);
    fold_unkept_folders(changes);
}

/// Half of a `node_modules` is worth nothing, so a folder with a file that would have needed a copy
/// is lost as a whole, in one line.
fn fold_unkept_folders(changes: &mut Vec<Change>) {
    let is_unkept = |change: &&Change| {
        change.before.as_ref().and_then(|old| old.loss()) == Some(Loss::NeedsCopies)
    };
    let is_gone = |change: &&Change| {
        change.role == Role::Remakeable && change.before.is_some() && !change.is_move
    };
    let gone: HashSet<&Path> = changes
        .iter()
        .filter(is_gone)
        .map(|change| &*change.path)
        .collect();
    let top = |change: &Change| {
        change
            .path
            .ancestors()
            .take_while(|above| gone.contains(above))
            .last()
            .map(PathBuf::from)
    };
    let tops: HashSet<PathBuf> = changes.iter().filter(is_unkept).filter_map(top).collect();
    drop(gone);
    changes.retain_mut(|change| {
        if let Some(old) = change
            .before
            .as_mut()
            .filter(|_| tops.contains(&change.path))
        {
            (old.content, change.after) = (Content::Lost(Loss::NeedsCopies), None);
        }
        tops.is_empty()
            || change.is_move
            || !change
                .path
                .ancestors()
                .skip(1)
                .any(|above| tops.contains(above))
    });
}

/// Whether the file at `path` is the main file of a database. Its size rules out most others.
pub fn is_database(path: &Path, status: &Status) -> bool {
    let mut start = [0; database::MAGIC.len()];
    let mut read = || {
        PathWalker::default()
            .open(path)?
            .read_exact_at(&mut start, 0)
    };
    let has_whole_pages = status.size > 0 && status.size.is_multiple_of(database::PAGE_BYTES);
    status.is_file() && has_whole_pages && read().is_ok() && start == *database::MAGIC
}

/// A git folder that the step made is one change, because later steps add to it without a record.
fn absorb_new_repositories(changes: &mut Vec<Change>, rights: &Rights) {
    let is_new = |change: &&Change| change.before.is_none();
    let heads = changes
        .iter()
        .filter(is_new)
        .filter(|change| change.path.ends_with("HEAD"));
    let candidates: HashSet<PathBuf> = heads
        .filter_map(|head| Some(head.path.parent()?.into()))
        .collect();
    let mut made = HashSet::new();
    for change in changes.iter_mut().filter(|change| change.before.is_none()) {
        if candidates.contains(&change.path) && git::is_git_folder(&change.path) {
            let refs = git::read_refs(&change.path, rights).ok();
            change.role = Role::GitRepository(refs.as_ref().map(refs_digest));
            made.insert(change.path.clone());
        }
    }
    let is_inside = |path: &Path| path.ancestors().skip(1).any(|above| made.contains(above));
    changes.retain(|change| made.is_empty() || change.before.is_some() || !is_inside(&change.path));
}

/// `git status` rewrites the index and stages nothing.
fn is_refreshed_index(change: &mut Change, rights: &Rights) -> bool {
    let Role::GitIndex(before, _) = change.role else {
        return false;
    };
    let after = change
        .after
        .as_ref()
        .and_then(|_| git::staged(change.left_at(), rights));
    change.role = Role::GitIndex(before, after);
    before.is_some() && before == after && !change.is_move
}

/// Lists all four names of each database that has changed, and none of one that has not.
fn complete_databases(changes: &mut Vec<Change>) {
    let main_of = |change: &Change| database::main_file(change.left_at()).to_owned();
    let is_member = |change: &&Change| {
        let is_new_database = || {
            let left = change
                .after
                .as_ref()
                .filter(|_| change.role == Role::Ordinary);
            left.is_some_and(|left| is_database(change.left_at(), &left.status))
        };
        change.role.is_database() || is_new_database()
    };
    let mut units: HashMap<_, _> = (changes.iter().filter(is_member))
        .map(|change| (main_of(change), None))
        .collect();
    if units.is_empty() {
        return;
    }
    let mut listed = HashSet::new();
    for change in changes.iter_mut() {
        let Some(last_change) = units.get_mut(&main_of(change)) else {
            continue;
        };
        listed.extend(change.paths().map(PathBuf::from));
        if change.role != Role::UnchangedDatabase {
            change.role = Role::Database;
            if !database::is_index(&change.path) {
                *last_change = Some(change.at).max(*last_change);
            }
        }
    }
    changes.retain_mut(|change| match units.get(&main_of(change)) {
        Some(last_change) => last_change.inspect(|&at| change.at = at).is_some(),
        None => true,
    });
    // One that only got another name or mode keeps its content, and so its side files.
    for change in changes.iter().filter(|it| it.after.is_some()) {
        if (change.before.as_ref()).is_some_and(|old| old.content == Content::NotStored) {
            units.remove(change.left_at());
        }
    }
    for (main, at) in units.into_iter().filter_map(|(main, at)| Some((main, at?))) {
        let missing = database::members(&main)
            .into_iter()
            .filter(|path| !listed.contains(path));
        changes.extend(missing.map(|path| Change {
            at,
            path,
            after_path: None,
            before: None,
            after: None,
            is_move: false,
            role: Role::UnchangedDatabase,
        }));
    }
}
