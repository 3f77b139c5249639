//! A step that has not ended: the names that it has touched, and what each held at first.
//!
//! A call is seen before it happens, and may fail. So the draft trusts no intention: what a name
//! holds afterwards is read from the disk. Only a folder's move has to be confirmed early, because
//! it decides what later paths mean.
//!
//! Only records change a draft, so replaying a journal gives the draft that its supervisor had.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use super::journal::{Record, SlotId};
use crate::files::PathWalker;
use crate::model::{Outcome, Role, Status, Tick, Version, paths};

pub type FolderId = usize;
pub const ROOT: FolderId = 0;

/// A name in a folder.
pub struct Slot {
    pub folder: FolderId,
    pub name: Arc<OsStr>,
    /// False for a folder that is only on the way to a touched name.
    pub is_touched: bool,
    pub before: Option<Box<Version>>,
    /// What the step has left here. None while that is not known.
    pub after: Option<Option<Box<Version>>>,
    pub at: Tick,
    pub role: Role,
    /// Whether the file of `before` was to be renamed.
    pub is_leaving: bool,
    /// The folder that is here now, once a name in it has been touched or it has moved.
    pub holds: Option<FolderId>,
    has_held: bool,
}

pub struct Folder {
    /// Where it was first.
    pub home: SlotId,
    /// Whether another folder had been there before it.
    pub is_successor: bool,
    /// Whether it has been removed, and what is there now was made under its name.
    pub is_remade: bool,
    /// Where it is. None once another has been moved onto it.
    pub now: Option<SlotId>,
    names: HashMap<Arc<OsStr>, SlotId>,
}

pub struct Move {
    pub from: SlotId,
    pub to: SlotId,
    exchanges: bool,
    inode: u64,
}

pub struct Draft {
    pub slots: Vec<Slot>,
    pub folders: Vec<Folder>,
    /// The touched names whose `after` is not known.
    pub unsettled: BTreeSet<SlotId>,
    pub open_moves: Vec<Move>,
    /// Its gaps and its leader.
    pub outcome: Outcome,
    /// The names that each old file had, by its device and inode.
    old_names: BTreeSet<((u64, u64), SlotId)>,
    /// Slots that can be used again: a server's temporary files must not add up.
    free: Vec<SlotId>,
    /// Calls come folder by folder.
    last_folder: RefCell<Option<(PathBuf, FolderId)>>,
}

impl Default for Draft {
    fn default() -> Self {
        let mut draft = Self {
            slots: Vec::new(),
            folders: Vec::new(),
            unsettled: BTreeSet::new(),
            open_moves: Vec::new(),
            outcome: Outcome::default(),
            old_names: BTreeSet::new(),
            free: Vec::new(),
            last_folder: RefCell::default(),
        };
        let root = draft.add_slot(ROOT, OsStr::new("").into());
        draft.folder_at(root);
        draft
    }
}

impl std::ops::Index<SlotId> for Draft {
    type Output = Slot;

    fn index(&self, id: SlotId) -> &Slot {
        &self.slots[id as usize]
    }
}

impl std::ops::IndexMut<SlotId> for Draft {
    fn index_mut(&mut self, id: SlotId) -> &mut Slot {
        &mut self.slots[id as usize]
    }
}

impl Draft {
    pub fn touched(&self) -> impl Iterator<Item = SlotId> {
        (0..)
            .zip(&self.slots)
            .filter_map(|(id, slot)| slot.is_touched.then_some(id))
    }

    pub fn slots_in(&self, folder: FolderId) -> impl Iterator<Item = &Slot> {
        self.folders[folder].names.values().map(|&slot| &self[slot])
    }

    /// The slots of `path` and of the folders above it, from the top, as far as there are any.
    pub fn way_to<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = SlotId> {
        paths::names(path).scan(Some(ROOT), |folder, name| {
            let slot = *self.folders[(*folder)?].names.get(name)?;
            *folder = self[slot].holds;
            Some(slot)
        })
    }

    /// The slot at `path`, touched or not.
    pub fn find(&self, path: &Path) -> Option<SlotId> {
        let (above, name) = paths::split(path)?;
        let mut last = self.last_folder.borrow_mut();
        if last
            .as_ref()
            .is_none_or(|(known, _)| known.as_os_str() != above.as_os_str())
        {
            let mut way = paths::names(above);
            let folder = way.try_fold(ROOT, |folder, name| {
                self[*self.folders[folder].names.get(name)?].holds
            })?;
            *last = Some((above.to_owned(), folder));
        }
        self.folders[last.as_ref()?.1].names.get(name).copied()
    }

    pub fn find_touched(&self, path: &Path) -> Option<SlotId> {
        self.find(path).filter(|&slot| self[slot].is_touched)
    }

    /// The names that this file had when the step first saw them.
    pub fn old_names(&self, file: &Status) -> impl Iterator<Item = SlotId> {
        let number = file.number();
        let names = self.old_names.range((number, 0)..=(number, SlotId::MAX));
        names.map(|&(_, slot)| slot).filter(move |&slot| {
            // A number is used again, but an overlay gives the same file a new birth time.
            self[slot].before.as_ref().is_some_and(|old| {
                let old = &old.status;
                old.number() == number && (old.born == file.born || old.looks_like(file))
            })
        })
    }

    /// The slot's path in the tree before the step.
    pub fn first_path(&self, slot: SlotId) -> PathBuf {
        let above = |&slot: &SlotId| Some(self.folders[self[slot].folder].home);
        self.path(std::iter::successors(Some(slot), above))
    }

    /// The slot's path now. None if its folder is gone.
    pub fn path_now(&self, slot: SlotId) -> Option<PathBuf> {
        self.lineage(slot)
            .any(|above| above == 0)
            .then(|| self.path(self.lineage(slot)))
    }

    /// The slot, and those of the folders that are above it now.
    pub fn lineage(&self, slot: SlotId) -> impl Iterator<Item = SlotId> {
        let above = |&slot: &SlotId| self.folders[self[slot].folder].now.filter(|_| slot != 0);
        std::iter::successors(Some(slot), above)
    }

    fn path(&self, lineage: impl Iterator<Item = SlotId>) -> PathBuf {
        let below_root = lineage.take_while(|&slot| slot != 0);
        paths::from_end(below_root.map(|slot| &*self[slot].name))
    }

    /// Whether the last that is known of a slot is that a folder was in it.
    pub fn has_folder(&self, slot: SlotId) -> bool {
        let slot = &self[slot];
        let was_folder = slot
            .before
            .as_ref()
            .is_some_and(|old| old.status.is_folder());
        slot.holds.map_or(was_folder && !slot.has_held, |it| {
            !self.folders[it].is_remade
        })
    }

    /// Whether the disk shows that an announced move has taken place.
    pub fn has_happened(&self, one: &Move) -> bool {
        let found = self
            .path_now(one.to)
            .and_then(|to| PathWalker::default().status(&to).ok()?);
        found.is_some_and(|found| found.inode == one.inode)
    }

    /// Takes in a record. One that makes no sense here is ignored, since a journal can be damaged.
    pub fn apply(&mut self, record: Record) {
        let count = self.slots.len();
        let exists = |slot: SlotId| (1..count).contains(&(slot as usize));
        match record {
            Record::Found {
                at,
                path,
                before,
                role,
            } => self.add(&path, before, role, at),
            Record::Touched(slot, at) if exists(slot) => {
                (self[slot].after, self[slot].at) = (None, at);
                self.unsettled.insert(slot);
            }
            Record::Kept(slot, content, digest) if exists(slot) => {
                if let Some(old) = &mut self[slot].before {
                    (old.content, old.digest) = (content, digest);
                }
            }
            Record::Leaving(slot) if exists(slot) => self[slot].is_leaving = true,
            Record::Remaking(slot) if exists(slot) => {
                let folder = self.folder_at(slot);
                self.folders[folder].is_remade = true;
            }
            Record::Moving {
                from,
                to,
                exchanges,
                inode,
            } if exists(from) && exists(to) => self.open_moves.push(Move {
                from,
                to,
                exchanges,
                inode,
            }),
            Record::Moved(from, has_happened) => {
                let at = self.open_moves.iter().position(|one| one.from == from);
                if let Some(one) = at
                    .map(|at| self.open_moves.remove(at))
                    .filter(|_| has_happened)
                {
                    self.relocate(&one);
                }
            }
            Record::Left(slot, after) if exists(slot) => {
                self.unsettled.remove(&slot);
                if after.is_none() && self[slot].before.is_none() {
                    self.release(slot);
                } else {
                    self[slot].after = Some(after.map(Box::new));
                }
            }
            Record::HandedOver(slot) if exists(slot) => self.release(slot),
            Record::Gap(why) if !self.outcome.gaps.contains(&why) => self.outcome.gaps.push(why),
            Record::Leader(process, job) => {
                (self.outcome.leader, self.outcome.job) = (Some(process), job)
            }
            Record::Touched(..)
            | Record::Kept(..)
            | Record::Leaving(_)
            | Record::Remaking(_)
            | Record::Moving { .. }
            | Record::Left(..)
            | Record::HandedOver(_)
            | Record::Gap(_)
            | Record::Change(_)
            | Record::Ref(_)
            | Record::TookBack(..)
            | Record::End(_) => {}
        }
    }

    fn add(&mut self, path: &Path, before: Option<Version>, role: Role, at: Tick) {
        let id = paths::names(path).fold(0, |above, name| {
            let folder = self.folder_at(above);
            self.folders[folder]
                .names
                .get(name)
                .copied()
                .unwrap_or_else(|| {
                    let slot = self.add_slot(folder, name.into());
                    let name = Arc::clone(&self[slot].name);
                    self.folders[folder].names.insert(name, slot);
                    slot
                })
        });
        if id == 0 {
            return;
        }
        let old_file = before.as_ref().filter(|old| !old.status.is_folder());
        self.old_names
            .extend(old_file.map(|old| (old.status.number(), id)));
        let slot = &mut self[id];
        (slot.is_touched, slot.before, slot.after) = (true, before.map(Box::new), None);
        (slot.role, slot.at) = (role, at);
        self.unsettled.insert(id);
    }

    fn add_slot(&mut self, folder: FolderId, name: Arc<OsStr>) -> SlotId {
        let slot = Slot {
            folder,
            name,
            is_touched: false,
            before: None,
            after: None,
            at: 0,
            role: Role::Ordinary,
            is_leaving: false,
            holds: None,
            has_held: false,
        };
        if let Some(id) = self.free.pop() {
            self[id] = slot;
            return id;
        }
        self.slots.push(slot);
        SlotId::try_from(self.slots.len() - 1).expect("memory runs out before 2^32 names")
    }

    /// Makes a slot untouched again.
    fn release(&mut self, id: SlotId) {
        self.unsettled.remove(&id);
        let is_in_a_move = self
            .open_moves
            .iter()
            .any(|one| one.from == id || one.to == id);
        let slot = &mut self[id];
        if slot.has_held && slot.before.is_none() || is_in_a_move {
            // It still has to tell that the folder which was here is a new one.
            slot.after = Some(None);
            return;
        }
        let was_touched = std::mem::take(&mut slot.is_touched);
        (slot.before, slot.after) = (None, None);
        if was_touched && !slot.has_held {
            let (folder, name) = (slot.folder, Arc::clone(&slot.name));
            self.folders[folder].names.remove(&name);
            self.free.push(id);
        }
    }

    fn folder_at(&mut self, slot: SlotId) -> FolderId {
        self[slot].holds.unwrap_or_else(|| {
            let is_successor = std::mem::replace(&mut self[slot].has_held, true);
            self.folders.push(Folder {
                home: slot,
                is_successor,
                is_remade: false,
                now: Some(slot),
                names: HashMap::new(),
            });
            let id = self.folders.len() - 1;
            *self[slot].holds.insert(id)
        })
    }

    fn relocate(&mut self, one: &Move) {
        self.last_folder.take();
        let lies_in = |slot, other| self.lineage(slot).any(|above| above == other);
        if lies_in(one.to, one.from) || lies_in(one.from, one.to) {
            return;
        }
        let (mover, other) = (self.folder_at(one.from), self.folder_at(one.to));
        (self[one.to].holds, self.folders[mover].now) = (Some(mover), Some(one.to));
        self[one.from].holds = one.exchanges.then_some(other);
        self.folders[other].now = one.exchanges.then_some(one.from);
    }
}
