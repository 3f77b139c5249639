//! Finds the versions that a task destroyed and had not written itself.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::log::{Log, Step};
use crate::model::{Change, Content, Digest, Kind, Loss, Nanos, Role, Status, Version, database};
use crate::plan::{DatabaseChange, Versions};
use crate::verbs::listing::is_gits;

/// To read a larger file would make the report slow, so it is the same as no other.
const MAX_COMPARED_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Destroyed<'a> {
    pub step: &'a Step,
    pub change: &'a Change,
    pub old: &'a Version,
    /// It is a database whose log has changed too, so that its own bytes do not tell what it held.
    pub has_changed_log: bool,
    /// So many of its first bytes are not the task's own.
    pub foreign: u64,
    /// So many are looked for.
    pub length: u64,
}

impl Destroyed<'_> {
    pub fn digest(&self, versions: &Versions) -> Option<Digest> {
        if self.length == self.old.status.size {
            return digest_of(self.step, self.old, versions);
        }
        (self.length <= MAX_COMPARED_BYTES).then_some(())?;
        versions.digest(
            &versions
                .stored(self.step, self.old)
                .ok()?
                .0
                .cut(self.length),
        )
    }
}

/// A change that matters here.
struct Event<'a> {
    step: &'a Step,
    change: &'a Change,
    is_standing: bool,
    has_changed_log: bool,
}

/// What the task has written so far.
#[derive(Default)]
struct Written<'a> {
    /// A file keeps its inode when it, or a folder above it, is moved.
    by_inode: HashMap<(u64, Nanos), &'a Version>,
    /// An undo or an editor can put the same content back as another file.
    by_path: HashMap<&'a Path, HashSet<Digest>>,
    /// The last change to each database, by the inode of its main file.
    databases: HashMap<(u64, Nanos), DatabaseChange<'a>>,
}

/// Of the rows that a step found in a database.
#[derive(PartialEq)]
enum Rows {
    Own,
    Foreign,
    /// Someone else's, which the step left as they were.
    Unchanged,
}

/// Oldest first.
pub fn find<'a>(steps: &[&'a Step], versions: &Versions<'a>) -> Vec<Destroyed<'a>> {
    let mut events = Vec::from_iter(steps.iter().flat_map(|step| events_of(step, versions.log)));
    events.sort_by_key(|event| event.change.at);
    let (mut written, mut found) = (Written::default(), Vec::new());
    // The files that the task has added to: how it left each, and the length of the rest.
    let mut grown = HashMap::<_, (&Status, u64)>::new();
    // The size and time of each version that an undo can have put back.
    let mut replaced = HashSet::new();
    let stamp = |version: &Version| (version.status.size, version.status.modified);
    for event in events {
        let Event { step, change, .. } = event;
        let is_undo = step.header.actor.takes_back();
        let Some(old) = change.before.as_ref().filter(|old| has_content(old)) else {
            if !is_undo {
                written.add(step, change);
            }
            continue;
        };
        let database = DatabaseChange::of(step, change);
        let is_foreign = match database.and_then(|it| written.whose_rows(it, old, versions)) {
            Some(Rows::Unchanged) => continue,
            Some(rows) => rows == Rows::Foreign,
            None => !written.has(step, change, old, versions),
        };
        let left = grown.get(&inode(&old.status));
        let left = left.filter(|(left, _)| left.looks_like(&old.status));
        let foreign = left.map_or(old.status.size, |&(_, foreign)| foreign);
        if !event.has_changed_log && is_carried_on(step, change, old, is_foreign, versions) {
            if !is_foreign {
                written.add(step, change);
            } else if let Some(new) = change.after.as_ref().filter(|it| it.status.size > foreign) {
                grown.insert(inode(&new.status), (&new.status, foreign));
            }
            continue;
        }
        // An undo merges someone's edits in, unless it was forced to put an old version over them.
        let is_old = |version: &Version| replaced.contains(&stamp(version));
        let destroys = !is_undo || !is_old(old) && change.after.as_deref().is_none_or(is_old);
        let is_gone_for_good = old.loss().is_some_and(|loss| loss != Loss::LinkedBack);
        if is_foreign && destroys && (event.is_standing || is_gone_for_good) {
            found.push(Destroyed {
                step,
                change,
                old,
                has_changed_log: event.has_changed_log,
                foreign,
                length: old.status.size,
            });
        }
        if !is_undo {
            replaced.insert(stamp(old));
            written.add(step, change);
        }
    }
    found
}

/// A database is one event, under the name of its main file.
fn events_of<'a>(step: &'a Step, log: &Log) -> Vec<Event<'a>> {
    let standing: HashSet<u32> = log.standing(step).collect();
    let changes = || (0..).zip(&step.outcome().changes);
    let is_side_file =
        |change: &Change| change.role.is_database() && database::is_side_file(&change.path);
    let is_changed_log = |change: &Change| {
        let mut sides = change.before.iter().chain(&change.after);
        change.role == Role::Database
            && is_side_file(change)
            && !database::is_index(&change.path)
            && !change.is_move
            && sides.any(|side| side.status.size > 0)
    };
    let logs: HashMap<&Path, u32> = changes()
        .filter(|(_, change)| is_changed_log(change))
        .map(|(item, change)| (database::main_file(&change.path), item))
        .collect();
    let event = |(item, change): (u32, &'a Change)| {
        let changed_log = logs.get(&*change.path);
        let is_noise = is_gits(&change.path, change.role)
            || change.role == Role::Remakeable
            || change.role == Role::UnchangedDatabase && changed_log.is_none()
            || is_side_file(change);
        (!is_noise).then(|| Event {
            step,
            change,
            is_standing: standing.contains(changed_log.unwrap_or(&item)),
            has_changed_log: changed_log.is_some(),
        })
    };
    changes().filter_map(event).collect()
}

fn has_content(version: &Version) -> bool {
    matches!(version.status.kind(), Kind::File | Kind::Symlink)
}

/// Whether what the step left still holds `old`: it was only moved, added to, or written again.
/// The loss then belongs to the step that destroys that.
fn is_carried_on(
    step: &Step,
    change: &Change,
    old: &Version,
    is_worth_reading: bool,
    versions: &Versions,
) -> bool {
    let Some(new) = &change.after else {
        return false;
    };
    let starts_with_old = || {
        let start = versions.find(step, change, new).ok()?.cut(old.status.size);
        Some(digest_of(step, old, versions)? == versions.digest(&start)?)
    };
    let can_start_with_old =
        new.status.is_file() && (1..=new.status.size).contains(&old.status.size);
    matches!(old.content, Content::NotStored | Content::Prefix)
        || old.has_content_of(new) == Some(true)
        || is_worth_reading
            && can_start_with_old
            && new.status.size <= MAX_COMPARED_BYTES
            && starts_with_old() == Some(true)
}

/// The digest of a version that `step` destroyed. A deleted file is kept without being read.
pub fn digest_of(step: &Step, old: &Version, versions: &Versions) -> Option<Digest> {
    (old.status.size <= MAX_COMPARED_BYTES).then_some(())?;
    old.digest
        .or_else(|| versions.digest(&versions.stored(step, old).ok()?.0))
}

fn inode(status: &Status) -> (u64, Nanos) {
    (status.inode, status.born)
}

impl<'a> Written<'a> {
    fn add(&mut self, step: &'a Step, change: &'a Change) {
        let Some(new) = change.after.as_ref().filter(|new| has_content(new)) else {
            return;
        };
        // A new name for an old file is not new content.
        if new.status.links <= 1 {
            self.by_inode.insert(inode(&new.status), new);
        }
        let digests = self.by_path.entry(change.left_at()).or_default();
        let database = DatabaseChange::of(step, change);
        digests.extend(database.map_or(new.digest, DatabaseChange::rows_after));
        self.databases
            .extend(database.map(|it| (inode(&new.status), it)));
    }

    /// The main file alone does not tell, since rows can be in the `-wal`. None if they cannot be compared.
    fn whose_rows(
        &self,
        found: DatabaseChange,
        old: &Version,
        versions: &Versions,
    ) -> Option<Rows> {
        let earlier = self.databases.get(&inode(&old.status));
        if earlier.is_some_and(|it| it.is_followed_by(found)) {
            return Some(Rows::Own);
        }
        let left = match earlier {
            Some(earlier) => Some(earlier.rows_after()?),
            None => None,
        };
        (old.status.size <= MAX_COMPARED_BYTES).then_some(())?;
        let (rows, at_path) = (
            found.rows_before(versions)?,
            self.by_path.get(&*found.main.path),
        );
        Some(
            if left == Some(rows) || at_path.is_some_and(|all| all.contains(&rows)) {
                Rows::Own
            } else if found.rows_after() == Some(rows) {
                Rows::Unchanged
            } else {
                Rows::Foreign
            },
        )
    }

    fn has(&self, step: &Step, change: &Change, old: &Version, versions: &Versions) -> bool {
        let left = self.by_inode.get(&inode(&old.status));
        let left = left.filter(|left| left.status.looks_like(&old.status));
        if left.is_some_and(|left| left.has_content_of(old) == Some(true)) {
            return true;
        }
        let at_path = self.by_path.get(&*change.path);
        if left.is_none() && at_path.is_none() {
            return false;
        }
        let digest = digest_of(step, old, versions);
        // Where nothing can be read, inode, size and time have to do.
        left.is_some_and(|left| {
            left.digest
                .zip(digest)
                .is_none_or(|(one, other)| one == other)
        }) || at_path
            .zip(digest)
            .is_some_and(|(all, own)| all.contains(&own))
    }
}
