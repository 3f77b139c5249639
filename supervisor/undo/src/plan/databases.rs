//! The rows of a SQLite database on either side of a step. The last to close a database moves its `-wal`
//! into the main file, so its files can differ while its rows do not.

use std::path::Path;

use super::{Source, Versions};
use crate::log::Step;
use crate::model::{Change, Content, Digest, Version, database};

/// The main file, and the `-wal` if there is one.
pub type DatabaseSources = (Source, Option<Source>);

#[derive(Clone, Copy)]
pub struct DatabaseChange<'a> {
    step: &'a Step,
    pub main: &'a Change,
}

impl<'a> DatabaseChange<'a> {
    /// None unless `main` is about the main file of a database.
    pub fn of(step: &'a Step, main: &'a Change) -> Option<Self> {
        let is_main = main.role.is_database() && !database::is_side_file(&main.path);
        is_main.then_some(Self { step, main })
    }

    fn changes_at(self, path: &Path) -> impl Iterator<Item = &'a Change> {
        let all = &self.step.outcome().changes;
        let from = all.partition_point(|it| *it.path < *path);
        all[from..].iter().take_while(move |it| it.path == path)
    }

    fn found_at(self, path: &Path) -> Option<(&'a Change, &'a Version)> {
        let found = (self.changes_at(path)).find_map(|it| Some((it, it.before.as_deref()?)));
        found.filter(|(_, old)| old.status.size > 0)
    }

    fn left_wal(self) -> Option<&'a Version> {
        let [old, new] = [&*self.main.path, self.main.left_at()].map(database::wal_of);
        let mut changes = self.changes_at(&old).chain(self.changes_at(&new));
        let left = changes.find_map(|it| it.after.as_deref().filter(|_| it.left_at() == new));
        left.filter(|it| it.status.size > 0)
    }

    pub fn found_wal(self) -> Option<(&'a Change, &'a Version)> {
        self.found_at(&database::wal_of(&self.main.path))
    }

    pub fn sources_before(self, versions: &Versions) -> Option<DatabaseSources> {
        let find = |(change, old)| versions.find(self.step, change, old);
        let main = find((self.main, self.main.before.as_ref()?));
        Some((main.ok()?, self.found_wal().map(find).transpose().ok()?))
    }

    /// None if it is not known, as with a `-journal` that may be about to roll rows back.
    pub fn rows_before(self, versions: &Versions) -> Option<Digest> {
        let [.., journal] = database::members(&self.main.path);
        self.found_at(&journal).is_none().then_some(())?;
        let known = (self.main.before.as_ref()?.digest).filter(|_| self.found_wal().is_none());
        known.or_else(|| versions.disk.rows(&self.sources_before(versions)?))
    }

    pub fn rows_after(self) -> Option<Digest> {
        match self.left_wal().map(|wal| &wal.content) {
            Some(&Content::Wal(digest)) => Some(digest),
            Some(_) => None,
            None => self.main.after.as_ref()?.digest,
        }
    }

    /// Whether `next` found the files just as this left them. That takes no reading.
    pub fn is_followed_by(self, next: DatabaseChange) -> bool {
        let is_same = |left: Option<&Version>, found: Option<&Version>| match left.zip(found) {
            Some((left, found)) => left.has_content_of(found) == Some(true),
            None => left.is_none() && found.is_none(),
        };
        is_same(self.main.after.as_deref(), next.main.before.as_deref())
            && is_same(self.left_wal(), next.found_wal().map(|(_, wal)| wal))
    }

    /// What is on the disk under the name that the step left.
    pub fn rows_now(self, versions: &Versions) -> Option<Digest> {
        let [main, wal, ..] = database::members(self.main.left_at()).map(|path| {
            let length = versions.disk.version(&path).ok()??.status.size;
            Some(Source::Disk { path, length })
        });
        versions.disk.rows(&(main?, wal))
    }

    /// Whether the database had these rows when the step began, or when another began that shared it.
    /// That is so once the other is undone.
    pub fn has_had(self, rows: Digest, versions: &Versions<'a>) -> bool {
        let changed = |main: &Option<Box<Version>>, wal: Option<&Version>| {
            main.as_deref()
                .into_iter()
                .chain(wal)
                .map(|it| it.status.changed)
                .max()
        };
        let found = |it: &Self| changed(&it.main.before, it.found_wal().map(|(_, wal)| wal));
        let end = changed(&self.main.after, self.left_wal());
        let later = versions.since_start_of(self.step, self.main.left_at());
        let inner = (later.filter_map(|(step, change)| Self::of(step, change)))
            .filter(|it| found(&self) < found(it) && found(it) <= end);
        [self]
            .into_iter()
            .chain(inner)
            .any(|it| it.rows_before(versions) == Some(rows))
    }
}
