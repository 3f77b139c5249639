//! Which of a step's changes a person is shown, and how many those are.

use hashbrown::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, ChangeKind, Outcome, Role, Status, Version, paths};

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

/// The folders in which a step has changed something.
#[derive(Default)]
pub struct ChangedFolders(HashSet<Box<[u8]>>);

impl ChangedFolders {
    pub fn add(&mut self, change: &Change) {
        let paths = change
            .paths()
            .filter(|_| change.role != Role::UnchangedDatabase);
        for (folder, _) in paths.filter_map(paths::split) {
            self.0
                .get_or_insert_with(paths::bytes(folder), |folder| folder.into());
        }
    }

    /// A folder is left out if what happened in it says the same.
    pub fn shows(&self, change: &Change) -> bool {
        let is_file = |side: &Version| !side.status.is_folder();
        let is_reset = |(old, new): (&Status, &Status)| old.access() != new.access();
        change.role != Role::UnchangedDatabase
            && (change.before.as_deref().is_some_and(is_file)
                || change.after.as_deref().is_some_and(is_file)
                || change.is_move
                || !self.0.contains(paths::bytes(&change.path))
                || change.folders().is_some_and(is_reset))
    }
}

impl Outcome {
    pub fn shown(&self) -> impl Iterator<Item = &Change> {
        let mut folders = ChangedFolders::default();
        self.changes.iter().for_each(|change| folders.add(change));
        self.changes
            .iter()
            .filter(move |change| folders.shows(change))
    }
}
