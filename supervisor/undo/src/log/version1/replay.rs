//! Follows each file through a journal, and asks the disk about what the journal leaves open.
//!
//! A journal lists calls that were about to happen, and no creations. So a file is followed by its
//! identity: it is gone once something else, or nothing, is found in its place.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::journal::{self, Intent, Move, Record, Saved, State, Touch};
use super::names::{Names, NodeId, ROOT, Sighting};
use crate::files::PathWalker;
use crate::model::{Nanos, SECOND, Status, TICK, Tick, paths};

/// Where a step's end was not seen, a write so soon after its last record counts as its own.
const SETTLING_TIME: Nanos = SECOND;

/// A file, however many names it has, as it was before its first change.
pub struct OldFile {
    pub before: State,
    pub saved: Saved,
    pub is_linked: bool,
    pub was_opened_to_write: bool,
    pub was_given_a_mode: bool,
    pub is_rewritten: bool,
}

#[derive(Default)]
pub struct Replay {
    pub names: Names,
    /// For an old node that is gone or has moved, the new one that stands where it belongs.
    pub successors: HashMap<NodeId, NodeId>,
    pub last_time: Nanos,
    pub gaps: Vec<String>,
    pub has_ended: bool,
    /// What an undo has put back, each to before the step that began at that time.
    pub restored: HashMap<PathBuf, Nanos>,
    files: HashMap<u32, OldFile>,
    /// Announced moves whose outcome is not known yet, by where they start.
    moves: HashMap<PathBuf, (usize, Move)>,
    tick: Tick,
}

pub fn is_same_file(one: &Status, other: &Status) -> bool {
    (one.number(), one.born, one.kind()) == (other.number(), other.born, other.kind())
}

impl Replay {
    /// Reads records up to the first damaged one. `id` is the step's.
    pub fn of(id: Tick, mut records: impl Read) -> Self {
        let (mut replay, mut count) = (Self::default(), 0);
        while let Some((time, record)) = journal::read(&mut records) {
            replay.last_time = replay.last_time.max(time);
            replay.tick = id.max((replay.last_time / TICK).cast_unsigned());
            replay.apply(record, count);
            count += 1;
        }
        replay.finish_moves();
        replay.finish_files();
        replay.find_successors();
        replay
    }

    pub fn file(&self, node: NodeId) -> Option<&OldFile> {
        self.files.get(&self.names[node].serial?)
    }

    /// When the step had made its last file, at the latest.
    pub fn over_at(&self) -> Nanos {
        let settling = if self.has_ended { 0 } else { SETTLING_TIME };
        self.last_time.saturating_add(settling)
    }

    /// Whether any call set out to change it. A folder is also noted for what goes on in it.
    pub fn was_at_stake(&self, id: NodeId) -> bool {
        let node = &self.names[id];
        self.file(id).is_some_and(|file| {
            let was_to_leave = node.was_to_be_removed || node.was_to_be_moved || node.has_moved();
            was_to_leave || file.was_opened_to_write || file.was_given_a_mode
        })
    }

    /// `position` counts the records before this one.
    fn apply(&mut self, record: Record, position: usize) {
        match record {
            Record::Touch(touch) => self.touch(touch),
            Record::Move(one) => drop(self.moves.insert(one.from.clone(), (position, one))),
            Record::Outcome(path, happened) => match self.moves.remove(&path) {
                Some((_, one)) if happened => self.relocate(&one),
                Some(_) => {}
                None => {
                    let node = self.node_at(&path);
                    self.names[node].is_gone |= happened && node != ROOT;
                    self.names[node].was_to_be_removed = happened;
                }
            },
            Record::After {
                path,
                state,
                is_rewritten,
            } => {
                let node = self.node_at(&path);
                let node = self.observe(node, state);
                if let Some(file) = self.names[node]
                    .serial
                    .and_then(|it| self.files.get_mut(&it))
                {
                    file.is_rewritten |= is_rewritten;
                }
            }
            Record::Unwritten(serial) => {
                if let Some(file) = self.files.get_mut(&serial) {
                    (file.saved, file.was_opened_to_write) = (Saved::Nothing, false);
                }
            }
            Record::Restored(path, before) => {
                let earliest = self.restored.entry(path).or_insert(before);
                *earliest = before.min(*earliest);
            }
            Record::Incomplete(why) => self.gaps.push(why),
            Record::End { .. } => self.has_ended = true,
        }
    }

    fn touch(&mut self, touch: Touch) {
        let id = self.node_at(&touch.path);
        let id = self.observe(id, Some(touch.state));
        let node = &mut self.names[id];
        node.is_new |= touch.intent == Intent::NoteNew && node.serial.is_none() && id != ROOT;
        node.was_to_be_removed |= touch.intent == Intent::Remove;
        (node.seen, node.at) = (Sighting::Unknown, self.tick);

        let serial = *node.serial.get_or_insert(touch.serial);
        let file = self.files.entry(serial).or_insert(OldFile {
            before: touch.state,
            saved: Saved::Nothing,
            is_linked: false,
            was_opened_to_write: false,
            was_given_a_mode: false,
            is_rewritten: false,
        });
        file.is_linked |= touch.is_linked;
        file.was_opened_to_write |= touch.intent == Intent::Write;
        file.was_given_a_mode |= touch.intent == Intent::ChangeMode;
        if matches!(file.saved, Saved::Nothing | Saved::Length) && touch.saved != Saved::Nothing {
            file.saved = touch.saved;
        }
    }

    fn relocate(&mut self, one: &Move) {
        let (mover, other) = (self.node_at(&one.from), self.node_at(&one.to));
        self.names.relocate(mover, other, one.exchanges);
    }

    /// The node at `path`, made if need be. The folders on the way are taken to exist.
    fn node_at(&mut self, path: &Path) -> NodeId {
        paths::names(path).fold(ROOT, |mut folder, name| {
            let old = self.file(folder).map(|file| file.before.status);
            if self.names[folder].is_gone || old.is_some_and(|old| !old.is_folder()) {
                folder = self.names.supersede(folder);
            }
            let child = self.names.child(folder, name);
            child.unwrap_or_else(|| self.names.add((folder, name.to_owned())))
        })
    }

    /// Takes in what was found in the place of `node`, and returns the node of that.
    fn observe(&mut self, mut node: NodeId, found: Option<State>) -> NodeId {
        match found {
            Some(found) if !self.is_still(node, &found.status) => node = self.names.supersede(node),
            Some(_) => {}
            None => self.names[node].is_gone = node != ROOT,
        }
        self.names[node].seen = found.map_or(Sighting::Absent, Sighting::Present);
        node
    }

    fn is_still(&self, id: NodeId, found: &Status) -> bool {
        let node = &self.names[id];
        let is_it = |file: &OldFile| {
            let old = &file.before.status;
            if !node.was_to_be_removed {
                // An overlay gives a file a new birth time when it is first changed.
                return (old.number(), old.kind()) == (found.number(), found.kind());
            }
            // Without birth times, a new file that is given the old number looks the same.
            let may_be_reused = old.born == 0 && !file.is_linked && !old.is_folder();
            is_same_file(old, found) && (!may_be_reused || old.looks_like(found))
        };
        !node.is_gone && self.file(id).is_none_or(is_it)
    }

    /// A move whose outcome the journal lacks took place if the file is now where it was to go.
    fn finish_moves(&mut self) {
        let mut moves: Vec<_> = std::mem::take(&mut self.moves).into_values().collect();
        moves.sort_by_key(|&(position, _)| position);
        for (_, one) in moves {
            let mover = self.node_at(&one.from);
            self.names[mover].was_to_be_moved = true;
            let found = PathWalker::default().status(&one.to).ok().flatten();
            let old = self.file(mover).map(|file| file.before.status.number());
            if found.is_some_and(|found| Some(found.number()) == old) {
                self.relocate(&one);
            }
        }
    }

    fn finish_files(&mut self) {
        let mut walker = PathWalker::default();
        for node in self.names.ids() {
            if self.was_at_stake(node) && !self.names.is_gone(node) {
                self.look_if_unknown(node, &mut walker);
            }
        }
    }

    fn find_successors(&mut self) {
        let mut walker = PathWalker::default();
        for node in self.names.ids() {
            let has_left = self.names[node].has_moved() || self.names.is_gone(node);
            let (folder, name) = self.names[node].first.clone();
            let folder = match self.names.is_gone(folder) {
                true => self.successors.get(&folder).copied(),
                false => Some(folder),
            };
            let Some(folder) = folder.filter(|_| has_left && !self.names[node].is_new) else {
                continue;
            };
            if self.names[folder]
                .state()
                .is_some_and(|it| !it.status.is_folder())
            {
                continue;
            }
            let there = self.names.child(folder, &name);
            let mut there = there.unwrap_or_else(|| self.names.add((folder, name)));
            if self.was_at_stake(node) {
                there = self.look_if_unknown(there, &mut walker);
            }
            if self.names[there].is_new && !self.names[there].is_gone {
                self.successors.insert(node, there);
            }
        }
    }

    /// Returns the node of what is there. What cannot be seen stays unknown.
    fn look_if_unknown(&mut self, node: NodeId, walker: &mut PathWalker) -> NodeId {
        if !matches!(self.names[node].seen, Sighting::Unknown) {
            return node;
        }
        self.names[node].is_from_disk = true;
        let Ok(found) = walker.status(&self.names.path_now(node)) else {
            self.names[node].is_gone |= self.names[node].was_to_be_removed;
            return node;
        };
        let node = self.observe(node, found.map(|found| self.as_left(found)));
        self.names[node].is_from_disk = true;
        node
    }

    /// What the step left, judging by what is there now. A later write is someone else's, so such
    /// a file is given a time that it does not have. An undo then finds that it has changed.
    pub fn as_left(&self, mut status: Status) -> State {
        let settled = self.last_time.saturating_add(SETTLING_TIME);
        if !status.is_folder() && status.modified.min(status.changed) > settled {
            status.modified = self.last_time;
        }
        status.changed = 0;
        State { status, staged: 0 }
    }
}
