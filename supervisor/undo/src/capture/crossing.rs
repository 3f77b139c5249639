//! Another step can come between two of a step's changes to the same files. The log orders whole
//! changes, so this step then has to end, and go on as a new one.
//!
//! ```text
//! one command   mv a z                      rm -r z     two steps, or z/f would go back to a/f as
//! another               echo new > z/f                  the other command left it
//! ```
//!
//! A supervisor tells its steps of each other's calls. What other supervisors and people have done has to be
//! read from the disk and the log.

use std::fs::{self, File};
use std::path::Path;

use execgate_gate::proc::file_call::{FileCall, Writing};
use rustix::fs::{Mode, OFlags};

use super::{OpenFile, OpenFiles, Recorder, Target};
use crate::files::{PathWalker, content, name_of, now, status_of};
use crate::log::journal::{Record, SlotId};
use crate::log::{MAX_DIGEST_BYTES, Observer};
use crate::model::{Content, Status, Tick, Version};

/// No other command fits into a shorter time: 20 ms.
const SHORTEST_GAP: Tick = 2000;
/// Reading the other steps takes at most one part in so many of the time.
const LOOKING_SHARE: Tick = 50;

impl Recorder {
    /// Another step's `call`, by `thread`, is about to change `target`, with all that is below it if it
    /// `is_whole`. If this step has worked there, it notes what it has left, and takes no more calls.
    pub fn make_way(
        &mut self,
        (thread, call): (i32, &FileCall),
        (target, is_whole): (&Target, bool),
        find_open: impl FnOnce() -> Option<OpenFiles>,
    ) {
        self.confirm_moves(|_| false);
        self.note_visit(target.path, 0);
        let is_met = |&slot: &SlotId| is_whole || self.draft[slot].is_touched;
        let top = self.draft.find(target.path).filter(is_met);
        let writing = match call {
            FileCall::Write { how, .. } => {
                top.and_then(|it| self.being_written.get(&it)).map(|_| *how)
            }
            _ => None,
        };
        top.filter(|_| writing.is_some())
            .inspect(|&shared| self.note_held_open(shared));
        // Steps that share a log would end at each line. The planner sorts out files that both have open.
        let shares_log = writing == Some(Writing::Appends);
        // A file that was taken away may be about to come back.
        let is_away = |top: &SlotId| self.taken_from(*top, target.status.as_ref()).is_some();
        if let Some(top) = top.filter(|top| !shares_log && !is_away(top)) {
            self.settle_at(top, is_whole, thread, find_open);
        }
        self.has_made_way |= match top {
            Some(top) if writing.is_some() => !self.being_written.contains_key(&top),
            // A harness runs `git status` at any time.
            Some(top) => !self.draft[top].role.is_gits(),
            None => self.is_at_move(target),
        };
    }

    /// `caller` is a thread that is past its last call.
    fn settle_at(
        &mut self,
        top: SlotId,
        is_whole: bool,
        caller: i32,
        find_open: impl FnOnce() -> Option<OpenFiles>,
    ) {
        let unsettled = &self.draft.unsettled;
        let is_below = |&slot: &SlotId| self.draft.lineage(slot).any(|above| above == top);
        let mut due = match is_whole {
            true => Vec::from_iter(unsettled.iter().copied().filter(is_below)),
            false => Vec::from_iter(unsettled.get(&top).copied()),
        };
        if due.is_empty() {
            return;
        }
        let awaited = self.awaited_slots(Some(caller));
        self.confirm_moves(|one| !awaited.contains(&one.from));
        due.retain(|slot| !awaited.contains(slot));
        // A file that is still open stays unsettled, since the call may fail.
        if self.draft.open_moves.is_empty()
            && !due.is_empty()
            && let Some(open) = find_open()
        {
            let header = self.header.clone();
            let mut observer = Observer::new(PathWalker::default(), &header, self.folder());
            for slot in due {
                self.settle_one(slot, &open, &mut observer);
            }
            self.flush();
        }
    }

    /// Whether `call` would tie its change at `target` to earlier ones, though another step has been at
    /// work there since. A move does that, and so does taking away a file that others can have written.
    pub fn is_crossed(&mut self, call: &FileCall, target: &Target) -> bool {
        let takes_name = matches!(call, FileCall::Remove(_) | FileCall::Move { .. });
        let may_tie = call.moves_folder() || takes_name && !self.held_open.is_empty();
        let mover = may_tie.then(|| self.draft.find(target.path)).flatten();
        let mover = mover.filter(|slot| call.moves_folder() || self.held_open.contains(slot));
        if mover.is_none() && !self.is_at_move(target) {
            return false;
        }
        self.look_for_visits();
        let is_visited_since = |(end, at)| self.visited.get(end).is_some_and(|last| last > at);
        mover.is_some_and(|slot| self.visited.contains_key(&slot))
            || self.move_ends.iter().any(is_visited_since)
    }

    /// Reads from the log where other steps have been since this one began.
    fn look_for_visits(&mut self) {
        let now = self.now();
        let Some((own, _)) = self.step.as_ref().filter(|_| now >= self.next_look) else {
            return;
        };
        let since = own.id.0;
        for step in self.store.others_since(own.id, &self.header) {
            for change in step.outcome().changes.iter().filter(|it| it.at > since) {
                change.paths().for_each(|it| self.note_visit(it, change.at));
            }
        }
        self.next_look = now + SHORTEST_GAP.max((self.now() - now) * LOOKING_SHARE);
    }

    fn note_visit(&mut self, path: &Path, at: Tick) {
        for slot in self.draft.way_to(path) {
            let last = self.visited.entry(slot).or_default();
            *last = at.max(*last);
        }
    }

    pub(super) fn note_held_open(&mut self, slot: SlotId) {
        // Git and SQLite take their own files away, and those go back as a whole.
        let role = self.draft[slot].role;
        self.held_open
            .extend((!role.is_gits() && !role.is_database()).then_some(slot));
    }

    /// Whether `target` is or lies in what the step has moved, or in its old place.
    fn is_at_move(&self, target: &Target) -> bool {
        // The folder itself is known under any name.
        let is_moved = |it: Status| it.is_folder() && self.moved_folders.contains(&it.inode);
        !self.move_ends.is_empty()
            && (target.status.is_some_and(is_moved)
                || (self.draft.way_to(target.path)).any(|slot| self.move_ends.contains_key(&slot)))
    }

    /// Whether someone else has put a folder above `target` where the step left none, or has taken away
    /// the folder at `target`, in which the step has worked. `own` is the slot of `target`.
    pub(super) fn has_lost_track_of_folder(&self, target: &Target, own: Option<SlotId>) -> bool {
        self.draft.way_to(target.path).any(|id| {
            let slot = &self.draft[id];
            match (Some(id) == own, &slot.after) {
                (true, _) => target.status.is_none() && slot.holds.is_some() && !slot.is_touched,
                (false, Some(left)) => left.as_ref().is_none_or(|it| !it.status.is_folder()),
                (false, None) => false,
            }
        })
    }

    /// Whether someone else has brought one of the step's files to `target`.
    pub(super) fn has_lost_track_of_file(&self, target: &Target, own: Option<SlotId>) -> bool {
        let had_one_name = |slot: SlotId| {
            self.draft[slot]
                .before
                .as_ref()
                .is_some_and(|old| old.status.links == 1)
        };
        let is_known = |now: Status| now.links == 1 && self.draft.old_names(&now).any(had_one_name);
        own.is_none_or(|slot| !self.draft[slot].is_touched) && target.status.is_some_and(is_known)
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
        if let Some(link) = link.filter(|_| is_named)
            && let Ok(path) = fs::canonicalize(link)
        {
            let only_appends = self.draft[slot]
                .before
                .as_ref()
                .is_some_and(|old| old.content == Content::Prefix);
            let how = if only_appends {
                Writing::Appends
            } else {
                Writing::MayWrite
            };
            self.strays.push((
                slot,
                OpenFile {
                    path,
                    link: link.clone(),
                },
                how,
            ));
        }
        let left = left.unwrap_or_else(|| Version::unknown(file).until(now()));
        self.record(Record::Left(slot, Some(left)));
        true
    }

    /// Reads a renamed file again once the next step has kept it, so that no write lies between the two.
    pub(super) fn read_stray_again(&mut self, slot: SlotId, link: &Path) {
        let known = self.draft[slot].after.as_ref().and_then(Option::as_ref);
        if let Some(left) = known.and_then(|known| read(link, &known.status)) {
            self.record(Record::Left(slot, Some(left)));
        }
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
