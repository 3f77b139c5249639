//! From a draft to the step's net effect: what each name held at first, and what it holds now.

use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};
use rustix::fs::CWD;

use super::draft::{Draft, FolderId};
use super::journal::{Record, SlotId};
use super::observer::Observer;
use super::units;
use crate::files::{content, open_to_read};
use crate::model::{Actor, Change, Content, Header, Loss, Role, Status, Version};

impl Draft {
    /// Settles every name. Where `is_own` is false, someone else has changed the file since, and
    /// what the step left is not known.
    pub fn settle_all(&mut self, observer: &mut Observer, is_own: impl Fn(&Status) -> bool) {
        while let Some(one) = self.open_moves.first() {
            self.apply(Record::Moved(one.from, self.has_happened(one)));
        }
        for slot in std::mem::take(&mut self.unsettled) {
            let left = match observer.find(self, slot) {
                Ok(Some(found)) if !found.status.is_folder() && !is_own(&found.status) => {
                    Some(Version::unknown(found.status))
                }
                Ok(found) => found.map(|found| observer.read(self, slot, found)),
                Err(_) => {
                    self.apply(Record::Gap(
                        "a folder that it changed cannot be read".into(),
                    ));
                    self[slot]
                        .before
                        .as_ref()
                        .map(|old| Version::unknown(old.status))
                }
            };
            self[slot].after = Some(left.map(Box::new));
        }
    }

    /// The changes, by path. All names have to be settled. `stored` is the step's folder.
    pub fn into_changes(mut self, stored: &Path, header: &Header) -> Vec<Change> {
        let (moves, intact) = self.moves();
        let arrivals: HashSet<SlotId> = moves.values().copied().collect();
        let mut changes = Vec::new();
        for id in Vec::from_iter(self.touched()) {
            let (first, now) = (self.first_path(id), self.path_now(id));
            let (at, role) = (self[id].at, self[id].role);
            let mut add = |path: &Path, to: Option<&PathBuf>, before, after, at, is_move| {
                let mut change = Change {
                    at,
                    path: path.to_owned(),
                    after_path: to.filter(|to| to.as_os_str() != path.as_os_str()).cloned(),
                    before,
                    after,
                    is_move,
                    role,
                };
                if !is_unchanged(&mut change, stored, header.actor) {
                    changes.push(change);
                } else if role == Role::Database && change.before.is_some() {
                    let role = Role::UnchangedDatabase;
                    changes.push(Change { role, ..change });
                }
            };
            let mut before = self[id].before.take();
            if let Some(&to) = moves.get(&id) {
                let (at, path) = (at.max(self[to].at), self.path_now(to));
                add(
                    &first,
                    path.as_ref(),
                    before.take(),
                    self.take_after(to),
                    at,
                    true,
                );
            }
            let after = (!arrivals.contains(&id))
                .then(|| self.take_after(id))
                .flatten();
            match (before, after.zip(now.as_ref())) {
                (Some(old), Some((new, now))) if intact.contains(&self[id].folder) => {
                    add(&first, Some(now), Some(old), Some(new), at, false)
                }
                (old, new) => {
                    add(&first, None, old, None, at, false);
                    if let Some((new, now)) = new {
                        add(now, None, None, Some(new), at, false);
                    }
                }
            }
        }
        drop(self);
        units::gather(&mut changes, &header.rights);
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    fn take_after(&mut self, slot: SlotId) -> Option<Box<Version>> {
        self[slot].after.take()?
    }

    fn left_status(&self, slot: SlotId) -> Option<&Status> {
        Some(&self[slot].after.as_ref()?.as_ref()?.status)
    }

    /// Where each old file or folder has moved to, and the old folders that are still there.
    fn moves(&self) -> (HashMap<SlotId, SlotId>, HashSet<FolderId>) {
        let (mut moves, mut intact) = (HashMap::new(), HashSet::from([0]));
        // A folder is numbered after the one that it began in.
        for (id, folder) in self.folders.iter().enumerate().skip(1) {
            let home = &self[folder.home];
            let was_folder = home
                .before
                .as_ref()
                .is_some_and(|old| old.status.is_folder());
            let is_old = !folder.is_successor && (was_folder || !home.is_touched);
            let Some(now) = folder.now.filter(|_| is_old) else {
                continue;
            };
            let is_there = self.left_status(now).is_some_and(Status::is_folder);
            if now == folder.home && intact.contains(&home.folder) {
                intact.insert(id);
            } else if is_there && was_folder && !folder.is_remade {
                moves.insert(folder.home, now);
                intact.insert(id);
            }
        }
        for id in self.touched() {
            let Some(file) = self.left_status(id).filter(|file| !file.is_folder()) else {
                continue;
            };
            let is_home = |old: SlotId| old == id && intact.contains(&self[id].folder);
            let has_left = |&old: &SlotId| {
                let stays = self
                    .left_status(old)
                    .is_some_and(|it| it.number() == file.number());
                self[old].is_leaving && (old == id || !stays) && !moves.contains_key(&old)
            };
            if !self.old_names(file).any(is_home) {
                let from = self.old_names(file).find(has_left);
                moves.extend(from.map(|from| (from, id)));
            }
        }
        (moves, intact)
    }
}

/// Whether a name is as it was after all. Also forgets what was stored for a call that failed.
fn is_unchanged(change: &mut Change, stored: &Path, actor: Actor) -> bool {
    let (old, new) = match (&mut change.before, &change.after) {
        (Some(old), Some(new)) => (old, new),
        (Some(old), None) if old.status.is_file() && old.content == Content::NotStored => {
            old.content = Content::Lost(Loss::Vanished);
            return false;
        }
        (old, new) => return old.is_none() && new.is_none(),
    };
    if old.digest.is_none() && new.digest.is_some() && new.status.looks_like(&old.status) {
        let file = old
            .stored_as()
            .and_then(|name| open_to_read(CWD, &stored.join(name)).ok());
        old.digest = file.and_then(|file| content::digest(&file, old.status.size).ok());
    }
    // A folder's time moves with what is in it.
    let is_same_folder = old.status.is_folder() && old.status.is_same_file(&new.status);
    let mut has_content = old.has_content_of(new) == Some(true)
        && (is_same_folder || old.status.looks_like(&new.status));
    if old.status.is_file() {
        let is_same_file = new.status.is_file() && new.status.number() == old.status.number();
        // A write has the content copied first, so the file has had none.
        let is_unwritten = matches!(old.content, Content::NotStored | Content::Link(_));
        if is_same_file && (is_unwritten || has_content && !change.role.is_database()) {
            // Only an undo sets a time with no call that could write.
            has_content = !actor.takes_back() || old.status.looks_like(&new.status);
            old.content = Content::NotStored;
        } else if old.content == Content::NotStored {
            old.content = Content::Lost(Loss::Vanished);
        }
    }
    has_content && old.status.access() == new.status.access() && !change.is_move
}
