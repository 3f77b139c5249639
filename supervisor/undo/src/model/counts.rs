//! Which of a step's changes a person is shown, and how many those are.

use hashbrown::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, ChangeKind, Outcome, Role, Version, paths};

/// How many files a step changed. Folders count only if they were empty.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
#[schemars(inline)]
#[serde(default)]
pub struct ChangeCounts {
    /// None if the store could not be written.
    pub step: Option<String>,
    pub deleted: u64,
    pub modified: u64,
    pub moved: u64,
    pub created: u64,
    pub unkept: u64,
}

impl ChangeCounts {
    pub fn add(&mut self, kind: ChangeKind, is_kept: bool) {
        match kind {
            ChangeKind::Deleted => self.deleted += 1,
            ChangeKind::Modified => self.modified += 1,
            ChangeKind::Moved => self.moved += 1,
            ChangeKind::Created => self.created += 1,
        }
        self.unkept += u64::from(!is_kept);
    }

    /// Adds a later step's counts.
    pub fn merge(&mut self, later: &Self) {
        self.step = later.step.clone().or(self.step.take());
        self.deleted += later.deleted;
        self.modified += later.modified;
        self.moved += later.moved;
        self.created += later.created;
        self.unkept += later.unkept;
    }

    pub fn total(&self) -> u64 {
        self.deleted + self.modified + self.moved + self.created
    }
}

impl Outcome {
    /// A folder that came or went is implied by what is in it.
    pub fn shown(&self) -> impl Iterator<Item = &Change> {
        let changes = || {
            self.changes
                .iter()
                .filter(|one| one.role != Role::UnchangedDatabase)
        };
        let parents: HashSet<&[u8]> = changes()
            .flat_map(Change::paths)
            .filter_map(|path| Some(paths::bytes(paths::split(path)?.0)))
            .collect();
        changes().filter(move |change| {
            let is_file =
                |side: &Option<Version>| side.as_ref().is_some_and(|it| !it.status.is_folder());
            let is_reset =
                |(old, new): (&Version, &Version)| old.status.access() != new.status.access();
            is_file(&change.before)
                || is_file(&change.after)
                || change.is_move
                || !parents.contains(paths::bytes(&change.path))
                || change
                    .before
                    .as_ref()
                    .zip(change.after.as_ref())
                    .is_some_and(is_reset)
        })
    }
}
