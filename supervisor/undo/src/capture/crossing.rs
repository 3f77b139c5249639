//! Another step can come between two of a step's changes to the same files. The log orders whole
//! changes, so this step then has to end, and go on as a new one.
//!
//! ```text
//! one command   mv a z                      rm -r z     two steps, or z/f would go back to a/f as
//! another               echo new > z/f                  the other command left it
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use execgate_gate::proc::file_call::Writing;
use hashbrown::HashMap;
use rustix::fs::{Mode, OFlags};

use super::{OpenFiles, Recorder, Target};
use crate::files::{PathWalker, content, name_of, status_of};
use crate::log::MAX_DIGEST_BYTES;
use crate::log::journal::{Record, SlotId};
use crate::model::{Change, Content, Status, Tick, Version};

/// No other command fits into a shorter time: 20 ms.
const SHORTEST_GAP: Tick = 2000;
/// Reading the other steps takes at most one part in so many of the time.
const LOOKING_SHARE: Tick = 50;

impl Recorder {
    /// Whether `target` is or lies in a folder that the step has moved, and another step has since been
    /// at work in any such folder.
    pub fn is_crossed(&mut self, target: &Target) -> bool {
        let (true, Some(own)) = (self.is_in_moved_folder(target), self.id()) else {
            return false;
        };
        let now = self.now();
        if now < self.next_look_for_others {
            return false;
        }
        let draft = &self.draft;
        let moved = self
            .moved_folders
            .values()
            .filter_map(|&slot| Some((draft.path_now(slot)?, draft[slot].at)));
        let moved: HashMap<PathBuf, Tick> = moved.collect();
        let first = moved.values().copied().min().unwrap_or(now);
        let is_inside = |change: &Change| {
            let above = change.paths().flat_map(Path::ancestors);
            above
                .filter_map(|it| moved.get(it))
                .any(|&at| at < change.at)
        };
        let log = self
            .store
            .has_had_others(own, first)
            .then(|| self.store.load().ok())
            .flatten();
        let mut others = log
            .iter()
            .flat_map(|log| &log.steps)
            .filter(|step| step.id != own);
        let is_crossed =
            others.any(|step| step.last() > first && step.outcome().changes.iter().any(is_inside));
        self.next_look_for_others = now + SHORTEST_GAP.max((self.now() - now) * LOOKING_SHARE);
        is_crossed
    }

    /// The folder itself is known under any name.
    fn is_in_moved_folder(&self, target: &Target) -> bool {
        let is_moved = |it: Status| it.is_folder() && self.moved_folders.contains_key(&it.inode);
        !self.moved_folders.is_empty()
            && (target.status.is_some_and(is_moved)
                || self.moved_folder_above(target.path).is_some())
    }

    /// For a call that comes before any round has seen that the file at `target` was taken away.
    pub fn note_taken_at(&mut self, target: &Target, find_open: impl FnOnce() -> OpenFiles) {
        if self.being_written.is_empty() {
            return;
        }
        let slot = self.draft.find(target.path);
        if let Some(slot) =
            slot.filter(|&slot| self.taken_from(slot, target.status.as_ref()).is_some())
        {
            self.note_if_taken(slot, target.status.as_ref(), &find_open());
        }
    }

    fn taken_from(&self, slot: SlotId, found: Option<&Status>) -> Option<Status> {
        let &(file, was_seen_open) = self.being_written.get(&slot)?;
        // On an overlay, opening a file can give it another inode.
        found
            .is_none_or(|now| was_seen_open && now.inode != file.inode)
            .then_some(file)
    }

    /// Notes each file that the step was writing, and that someone else has taken away.
    pub fn note_taken(&mut self, open: &OpenFiles) {
        if !self.draft.open_moves.is_empty() {
            return;
        }
        let mut walker = PathWalker::default();
        let mut slots = Vec::from_iter(self.being_written.keys().copied());
        slots.sort_unstable();
        for slot in slots {
            if let Some(Ok(found)) = self.draft.path_now(slot).map(|path| walker.status(&path)) {
                self.note_if_taken(slot, found.as_ref(), open);
            }
        }
    }

    /// Whether someone else has taken away a file that the step was writing at `slot`, where `found`
    /// is now. If so, what the step left there is that file.
    pub(super) fn note_if_taken(
        &mut self,
        slot: SlotId,
        found: Option<&Status>,
        open: &OpenFiles,
    ) -> bool {
        let Some(file) = self.taken_from(slot, found) else {
            return false;
        };
        let link = open.get(&file.number()).map(|held| &held.link);
        let left = link.and_then(|link| read(link, &file));
        let is_named = left.as_ref().is_some_and(|left| left.status.links > 0);
        if let Some(Ok(path)) = link.filter(|_| is_named).map(fs::canonicalize) {
            let only_appends = self.draft[slot]
                .before
                .as_ref()
                .is_some_and(|old| old.content == Content::Prefix);
            let how = if only_appends {
                Writing::Appends
            } else {
                Writing::MayWrite
            };
            self.strays.push((path, how));
        }
        self.record(Record::Left(
            slot,
            Some(left.unwrap_or(Version::unknown(file))),
        ));
        true
    }

    /// Whether it is still writing a file that someone else has renamed, which a new step has to keep.
    pub fn has_strays(&self) -> bool {
        !self.strays.is_empty()
    }
}

/// The version of `file`, through a descriptor's link.
fn read(link: &Path, file: &Status) -> Option<Version> {
    // The descriptor may stand for something else by now, which must not even be opened.
    let pinned = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let status = status_of(&pinned)
        .ok()
        .filter(|now| now.number() == file.number())?;
    let digest = || content::digest(&File::open(name_of(&pinned)).ok()?, status.size).ok();
    let digest = (status.size <= MAX_DIGEST_BYTES).then(digest).flatten();
    Some(Version {
        digest,
        ..Version::of(status)
    })
}
