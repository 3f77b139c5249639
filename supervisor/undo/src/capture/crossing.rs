//! Another step can come between two of a step's changes to the same files. The log orders whole
//! changes, so this step then has to end, and go on as a new one.
//!
//! ```text
//! one command   mv a z                      rm -r z     two steps, or z/f would go back to a/f as
//! another               echo new > z/f                  the other command left it
//! ```

use std::fs::{self, File};
use std::path::Path;

use execgate_gate::proc::file_call::Writing;
use rustix::fs::{Mode, OFlags};

use super::{OpenFiles, Recorder, Target};
use crate::files::{PathWalker, content, name_of, status_of};
use crate::log::journal::{Record, SlotId};
use crate::log::{MAX_DIGEST_BYTES, Step};
use crate::model::{Content, Status, Tick, Version, paths};

/// No other command fits into a shorter time: 20 ms.
const SHORTEST_GAP: Tick = 2000;
/// Reading the other steps takes at most one part in so many of the time.
const LOOKING_SHARE: Tick = 50;

impl Recorder {
    /// Whether another step has been at work in a folder since this one moved it, and `target` is or
    /// lies in that folder.
    pub fn is_crossed(&mut self, target: &Target) -> bool {
        let (Some(slot), Some(own)) = (self.moved_folder_at(target), self.id()) else {
            return false;
        };
        let (moved, now) = (self.draft[slot].at, self.now());
        if now < self.next_look_for_others.max(moved + SHORTEST_GAP) {
            return false;
        }
        let folder = self.draft.path_now(slot).unwrap_or_default();
        let was_there = |step: &Step| {
            let mut later = step
                .outcome()
                .changes
                .iter()
                .filter(|change| change.at > moved);
            later.any(|change| change.paths().any(|path| paths::lies_in(path, &folder)))
        };
        let log = self
            .store
            .has_had_others(own, moved)
            .then(|| self.store.load().ok())
            .flatten();
        let mut others = log
            .iter()
            .flat_map(|log| &log.steps)
            .filter(|step| step.id != own);
        let is_crossed = others.any(|step| step.last() > moved && was_there(step));
        self.next_look_for_others = now + SHORTEST_GAP.max((self.now() - now) * LOOKING_SHARE);
        is_crossed
    }

    /// Where the step has moved a folder to that `target` lies in, or that it is under any name.
    fn moved_folder_at(&self, target: &Target) -> Option<SlotId> {
        (!self.moved_folders.is_empty()).then_some(())?;
        let folder = target.status.filter(Status::is_folder);
        let itself = folder.and_then(|it| self.moved_folders.get(&it.inode).copied());
        itself.or_else(|| self.moved_folder_above(target.path))
    }

    /// Calls [`Self::note_if_taken`] for each file that the step may be writing.
    pub fn note_taken(&mut self, open: &OpenFiles) {
        let (mut walker, mut slots) = (
            PathWalker::default(),
            Vec::from_iter(self.being_written.keys().copied()),
        );
        slots.sort_unstable();
        slots.retain(|_| self.draft.open_moves.is_empty());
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
        let is_gone = |file: &Status| found.is_none_or(|now| now.inode != file.inode);
        let Some(file) = self.being_written.get(&slot).copied().filter(is_gone) else {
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
