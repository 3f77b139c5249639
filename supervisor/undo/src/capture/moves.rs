//! Renames. A file is followed by its inode and needs nothing here, but a folder's move changes
//! what later paths mean, and a move can cross the border of what the step records.

use std::path::Path;

use super::{Recorder, Target};
use crate::files::files_below;
use crate::log::draft::Move;
use crate::log::journal::Record;
use crate::model::{Role, Status, paths};

impl Recorder {
    /// For a rename of what the step follows. Both of its names have to be kept first.
    pub fn announce_move(&mut self, from: &Target, to: &Target, exchanges: bool) {
        let folder = |target: &Target| target.status.filter(Status::is_folder);
        let (from, to) = if exchanges && folder(from).is_none() {
            (to, from)
        } else {
            (from, to)
        };
        let slots = self
            .draft
            .find_touched(from.path)
            .zip(self.draft.find_touched(to.path));
        let (Some((from, to)), folder) = (slots, folder(from)) else {
            return;
        };
        // Most moves only put a new file in its place, and tie no two names together.
        if folder.is_some()
            || self.draft[from].before.is_some()
            || self.move_ends.contains_key(&from)
        {
            for end in [from, to] {
                self.move_ends.entry(end).or_insert(self.draft[end].at);
            }
        }
        if let Some(Status { inode, .. }) = folder {
            self.moved_folders.insert(inode);
            self.record(Record::Moving {
                from,
                to,
                exchanges,
                inode,
            });
            self.flush();
        }
    }

    /// Notes the folder moves that have happened, and those that have not although they are `over`.
    pub(super) fn confirm_moves(&mut self, is_over: impl Fn(&Move) -> bool) {
        let mut next = 0;
        while let Some(one) = self.draft.open_moves.get(next) {
            let (from, has_happened) = (one.from, self.draft.has_happened(one));
            if has_happened || is_over(one) {
                self.record(Record::Moved(from, has_happened));
                self.repositories.forget_folders();
            } else {
                next += 1;
            }
        }
    }

    /// Whether the step has made what is at `target`, and nothing old can be in it.
    pub fn has_made(&self, target: &Target) -> bool {
        let (Some(slot), Some(found)) = (self.draft.find(target.path), target.status) else {
            return false;
        };
        let holds_old = match found.is_folder() {
            true => {
                self.draft
                    .folders
                    .iter()
                    .any(|folder| folder.now != Some(folder.home))
                    || self.draft.slots.iter().any(|slot| slot.is_leaving)
            }
            false => self.draft.old_names(&found).next().is_some(),
        };
        self.draft[slot].is_touched && self.draft[slot].before.is_none() && !holds_old
    }

    /// For what the step has made, when it moves to where the step does not look.
    pub fn announce_departure(&mut self, from: &Target) {
        let inside = files_below(from.path).map(|(path, _)| path);
        for path in Vec::from_iter(inside.chain([from.path.to_owned()])) {
            if let Some(slot) = self.draft.find_touched(&path) {
                self.touch(
                    &Target {
                        path: &path,
                        ..*from
                    },
                    Some(slot),
                    Role::Ordinary,
                );
            }
        }
        self.flush();
    }

    /// For a folder that arrives from where the step does not look: all that is in it is new.
    pub fn announce_arrival(&mut self, from: &Path, to: &Target) {
        if to.status.is_some() && files_below(to.path).next().is_some() {
            return;
        }
        for (path, _) in self.header.rights.act(|| Vec::from_iter(files_below(from))) {
            let path = paths::rebased(&path, from, to.path);
            let known = self.draft.find_touched(&path);
            self.touch(
                &Target {
                    path: &path,
                    status: None,
                    ..*to
                },
                known,
                Role::Ordinary,
            );
        }
        self.flush();
    }
}
