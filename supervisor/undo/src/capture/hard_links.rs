//! A file can have several names, and a write through one changes them all.

use std::path::Path;

use super::{Intent, Kept, Recorder, Target};
use crate::files::files_below;
use crate::log::journal::{Record, SlotId};
use crate::model::{Content, Status, Version};

/// The search for a file's other names gives up after so many.
const MAX_NAMES_SEARCHED: usize = 200_000;

impl Recorder {
    /// The file at `target` may be the old file of this name, or of others, or the step's own.
    pub(super) fn keep_content(
        &mut self,
        slot: SlotId,
        target: &Target,
        intent: Intent,
        kept: &mut Kept,
    ) {
        let Some(now) = target.status.filter(|now| !now.is_folder()) else {
            return;
        };
        if intent == Intent::Replace && now.links > 1 {
            self.note_other_names(slot, &now);
        }
        for twin in self.settled_twins.remove(&now.number()).unwrap_or_default() {
            if self.draft[twin].is_touched {
                self.unsettle(twin, self.draft[slot].at);
            }
        }
        for old in Vec::from_iter(self.draft.old_names(&now)) {
            self.unsettle(old, self.draft[slot].at);
            match intent {
                Intent::Leave if !self.draft[old].is_leaving => self.record(Record::Leaving(old)),
                Intent::Leave | Intent::Touch => {}
                Intent::Replace | Intent::Write(_) => self.save(old, target, intent, kept),
            }
            // A name that comes up late shares what was kept under an earlier one.
            let is_bare = |version: &Version| version.content == Content::NotStored;
            if old != slot && self.draft[slot].before.as_deref().is_some_and(is_bare) {
                self.share(old, slot, &now);
            }
        }
    }

    /// A file that was written and now loses this name is reached by no other name that we know.
    fn note_other_names(&mut self, slot: SlotId, now: &Status) {
        let old = self.draft[slot]
            .before
            .as_ref()
            .filter(|old| old.status.number() == now.number());
        let known = self.draft.old_names(now).count();
        if old.is_none_or(|old| old.status.looks_like(now) || old.status.links as usize <= known) {
            return;
        }
        let found = files_below(Path::new(&self.header.workspace)).take(MAX_NAMES_SEARCHED);
        for (path, _) in Vec::from_iter(found.filter(|&(_, inode)| inode == now.inode)) {
            let twin = Target::at(&path);
            if twin.status.is_some_and(|it| it.number() == now.number()) && !self.has_old_at(&path)
            {
                self.touch(&twin, None, self.draft[slot].role);
            }
        }
        if self.draft.old_names(now).count() == known {
            self.note_gap("a file that it changed has other names, which could not be found");
        }
    }
}
