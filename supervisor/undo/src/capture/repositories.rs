//! Knows which calls are about git's own files, and reads its refs before and after they change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use execgate_gate::proc::file_call::Writing;
use execgate_gate::proc::rights::Rights;
use hashbrown::HashMap;

use super::Intent;
use crate::git::{self, Part};
use crate::model::{Change, RefChange, RefValue, Role, Tick, paths};

type Values = BTreeMap<String, RefValue>;

/// What the step knows of a name.
#[derive(Clone, Copy)]
pub struct Seen {
    /// Nothing was there before the step.
    pub is_new: bool,
    pub is_first_call: bool,
}

#[derive(Default)]
pub struct Repositories {
    /// The nearest git folder at or above each folder.
    nearest: HashMap<OsString, Option<Arc<Path>>>,
    /// None for a git folder whose refs count as plain files: git has not been the one to change
    /// them, or cannot read them.
    refs: BTreeMap<Arc<Path>, Option<Refs>>,
}

#[derive(Default)]
struct Refs {
    /// The reading from before the changes that are under way.
    baseline: Option<Values>,
    changed: BTreeMap<String, (Tick, Option<RefValue>, Option<RefValue>)>,
}

impl Repositories {
    pub fn forget_folders(&mut self) {
        self.nearest.clear();
    }

    fn nearest(&mut self, folder: &Path) -> Option<Arc<Path>> {
        if let Some(known) = self.nearest.get(folder.as_os_str()) {
            return known.clone();
        }
        let found = match git::is_git_folder(folder) {
            true => Some(folder.into()),
            false => folder.parent().and_then(|above| self.nearest(above)),
        };
        self.nearest.insert(folder.into(), found.clone());
        found
    }

    /// The git folder that `path` lies in, and what it is there.
    pub fn place_of(&mut self, path: &Path) -> Option<(Arc<Path>, Part)> {
        let folder = self.nearest(paths::split(path)?.0)?;
        let part = git::part_of(path.strip_prefix(&folder).ok()?);
        Some((folder, part))
    }

    /// None if the call is of no interest.
    pub fn role_of(
        &mut self,
        (folder, part): (Arc<Path>, Part),
        path: &Path,
        intent: Intent,
        Seen {
            is_new,
            is_first_call,
        }: Seen,
        rights: &Rights,
    ) -> Option<Role> {
        if matches!(part, Part::Refs | Part::RefLock) {
            let is_gits = part == Part::RefLock && is_new;
            let refs = self
                .refs
                .entry(Arc::clone(&folder))
                .or_insert_with(|| is_gits.then(Refs::default));
            if let Some(known) = refs.as_mut().filter(|known| known.baseline.is_none()) {
                known.baseline = git::read_refs(&folder, rights).ok();
                refs.take_if(|known| known.baseline.is_none());
            }
        }
        match part {
            // An old lock that came back would stop git.
            Part::RefLock | Part::Lock => is_new.then_some(Role::GitState),
            Part::Refs | Part::State => Some(Role::GitState),
            Part::Reflog if intent == Intent::Write(Writing::Appends) && is_first_call => None,
            Part::Reflog | Part::Objects => Some(Role::GitHistory),
            Part::Index => {
                let staged = (is_first_call && !is_new).then(|| git::staged(path, rights));
                Some(Role::GitIndex(staged.flatten(), None))
            }
        }
    }

    /// Reads the refs of each git folder that is `at_rest` after a change. Any later, what someone
    /// else has done since would count as the step's.
    pub fn settle(&mut self, at: Tick, rights: &Rights, is_at_rest: impl Fn(&Path) -> bool) {
        for (folder, refs) in &mut self.refs {
            let Some(known) = refs
                .as_mut()
                .filter(|known| known.baseline.is_some() && is_at_rest(folder))
            else {
                continue;
            };
            let Some((before, after)) = known
                .baseline
                .take()
                .zip(git::read_refs(folder, rights).ok())
            else {
                *refs = None;
                continue;
            };
            for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
                let (old, new) = (before.get(name), after.get(name));
                if old != new {
                    let change =
                        known
                            .changed
                            .entry(name.clone())
                            .or_insert((at, old.cloned(), None));
                    (change.0, change.2) = (at, new.cloned());
                }
            }
        }
    }

    /// The git folders whose refs have yet to be read after a change.
    pub fn unread(&self) -> impl Iterator<Item = &Path> {
        let is_unread = |refs: &Option<Refs>| refs.as_ref().is_some_and(|it| it.baseline.is_some());
        self.refs
            .iter()
            .filter(move |(_, refs)| is_unread(refs))
            .map(|(folder, _)| &**folder)
    }

    /// Replaces the changes to the files that store refs with the changes to their values.
    pub fn take_refs(&mut self, changes: &mut Vec<Change>) -> Vec<RefChange> {
        let mut all = Vec::new();
        for (folder, refs) in std::mem::take(&mut self.refs) {
            // Values are of no use in a git folder that the step has made, moved or removed, or
            // given another format.
            let is_above = |change: &Change| {
                change.paths().any(|path| paths::lies_in(&folder, path))
                    && (change.is_move
                        || change.before.is_none()
                        || change.after.is_none()
                        || change.path == *folder)
            };
            let is_migration = |change: &Change| {
                change.path == folder.join("reftable")
                    && change.before.is_some() != change.after.is_some()
            };
            let Some(refs) = refs.filter(|_| {
                !changes
                    .iter()
                    .any(|change| is_above(change) || is_migration(change))
            }) else {
                continue;
            };
            changes.retain(|change| {
                change.path.strip_prefix(&folder).map(git::part_of) != Ok(Part::Refs)
            });
            let changed = refs
                .changed
                .into_iter()
                .filter(|(_, (_, before, after))| before != after);
            all.extend(changed.map(|(name, (at, before, after))| RefChange {
                at,
                repository: folder.to_path_buf(),
                name,
                before,
                after,
            }));
        }
        all
    }
}
