//! A tree of the names that a step touched: where each stood at first, and where it stands now.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::ops::{Index, IndexMut, Range};
use std::path::{Path, PathBuf};

use super::journal::State;
use crate::model::{Tick, paths};

/// A folder comes before the nodes that began in it.
pub type NodeId = usize;
pub const ROOT: NodeId = 0;

/// A folder, and a name in it.
pub type Slot = (NodeId, OsString);

#[derive(Default)]
pub struct Node {
    pub first: Slot,
    pub now: Slot,
    /// The serial number of its file, if a call touched it.
    pub serial: Option<u32>,
    /// When the last call touched it.
    pub at: Tick,
    pub seen: Sighting,
    /// The journal does not say what became of it, so `seen` is what the disk has now.
    pub is_from_disk: bool,
    /// It was not there before the step.
    pub is_new: bool,
    pub is_gone: bool,
    pub was_to_be_removed: bool,
    pub was_to_be_moved: bool,
}

/// What is known to be at a name.
#[derive(Clone, Copy, Default)]
pub enum Sighting {
    #[default]
    Unknown,
    Absent,
    Present(State),
}

impl Node {
    pub fn state(&self) -> Option<State> {
        match self.seen {
            Sighting::Present(state) => Some(state),
            Sighting::Unknown | Sighting::Absent => None,
        }
    }

    pub fn has_moved(&self) -> bool {
        self.first != self.now
    }
}

pub struct Names {
    nodes: Vec<Node>,
    /// A node that was pushed out of its slot remembers the slot, but is not here.
    occupants: HashMap<Slot, NodeId>,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            occupants: HashMap::new(),
        }
    }
}

impl Names {
    /// The nodes that there are now, without the root.
    pub fn ids(&self) -> Range<NodeId> {
        1..self.nodes.len()
    }

    pub fn child(&self, folder: NodeId, name: &OsStr) -> Option<NodeId> {
        self.occupants.get(&(folder, name.to_owned())).copied()
    }

    pub fn find(&self, path: &Path) -> Option<NodeId> {
        paths::names(path).try_fold(ROOT, |folder, name| self.child(folder, name))
    }

    /// Puts a node into `slot`, in place of any that is there.
    pub fn add(&mut self, slot: Slot) -> NodeId {
        let id = self.nodes.len();
        self.nodes.push(Node {
            first: slot.clone(),
            now: slot.clone(),
            is_new: self[slot.0].is_new,
            ..Node::default()
        });
        self.occupants.insert(slot, id);
        id
    }

    /// Notes that something new has taken the place of `old`.
    pub fn supersede(&mut self, old: NodeId) -> NodeId {
        if old == ROOT {
            return ROOT;
        }
        self[old].is_gone = true;
        let new = self.add(self[old].now.clone());
        self[new].is_new = true;
        new
    }

    /// Moves `mover` to the place of `other`. What then stands in its old place is `other` in an
    /// exchange, and otherwise something new.
    pub fn relocate(&mut self, mover: NodeId, mut other: NodeId, exchanges: bool) {
        let lies_in = |one, folder| self.lineage(one, |it| &it.now).any(|above| above == folder);
        if [mover, other].contains(&ROOT) || lies_in(mover, other) || lies_in(other, mover) {
            return;
        }
        if !exchanges {
            other = self.supersede(other);
        }
        let slots = [self[other].now.clone(), self[mover].now.clone()];
        for (id, slot) in [mover, other].into_iter().zip(slots) {
            self[id].now = slot.clone();
            self.occupants.insert(slot, id);
        }
    }

    /// Whether it is gone, by itself or with a folder that it lay in.
    pub fn is_gone(&self, id: NodeId) -> bool {
        self.lineage(id, |it| &it.now).any(|one| self[one].is_gone)
    }

    pub fn first_path(&self, id: NodeId) -> PathBuf {
        self.path(id, |it| &it.first)
    }

    pub fn path_now(&self, id: NodeId) -> PathBuf {
        self.path(id, |it| &it.now)
    }

    fn path(&self, id: NodeId, slot: fn(&Node) -> &Slot) -> PathBuf {
        paths::from_end(self.lineage(id, slot).map(|one| &*slot(&self[one]).1))
    }

    /// A node and the folders above it, without the root.
    fn lineage(&self, id: NodeId, slot: fn(&Node) -> &Slot) -> impl Iterator<Item = NodeId> {
        let all = std::iter::successors(Some(id), move |&one| Some(slot(&self[one]).0));
        all.take_while(|&one| one != ROOT)
    }
}

impl Index<NodeId> for Names {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl IndexMut<NodeId> for Names {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id]
    }
}
