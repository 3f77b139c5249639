//! A step's net effect, worked out from the tree before it and the tree after it.

use std::collections::BTreeMap;

use crate::tree::{Node, Tree, parents, rebased};

#[derive(Clone, Debug)]
pub struct Change {
    /// When the step last touched it.
    pub at: u64,
    /// Its name before the step. For a created file, its name after it.
    pub path: String,
    /// Its name after the step. That differs if it moved, or a folder above it did.
    pub left_at: String,
    pub before: Option<Node>,
    pub after: Option<Node>,
    pub is_move: bool,
}

impl Change {
    pub fn names(&self) -> [&String; 2] {
        [&self.path, &self.left_at]
    }

    pub fn shares_name_with(&self, other: &Self) -> bool {
        self.names().iter().any(|name| other.names().contains(name))
    }

    pub fn moves_folder(&self) -> bool {
        self.is_move && self.before.as_ref().is_some_and(Node::is_folder)
    }

    /// What it was before and after, if it was a folder both times.
    pub fn folders(&self) -> Option<(&Node, &Node)> {
        let both = self.before.as_ref().zip(self.after.as_ref());
        both.filter(|(old, new)| old.is_folder() && new.is_folder())
    }

    /// Whether the step destroyed the old content. A file that it only moved or gave another mode
    /// is not stored.
    pub fn stores_content(&self) -> bool {
        match (&self.before, &self.after) {
            (Some(old), Some(new)) => {
                (&old.body, old.time, old.inode) != (&new.body, new.time, new.inode)
            }
            (old, _) => old.is_some(),
        }
    }
}

/// A file is followed by its inode. One that is gone is paired with the new file in its place.
pub fn net_effect(before: &Tree, after: &Tree, at: u64) -> Vec<Change> {
    let mut created = after.clone();
    created.0.retain(|_, node| before.path_of(node).is_none());
    // Where each old folder is now, or the new one that has its place.
    let (mut changes, mut folders) = (Vec::new(), BTreeMap::<&str, String>::new());
    for (path, old) in &before.0 {
        let place = match parents(path)
            .next_back()
            .filter(|it| before.get(it).is_some())
        {
            Some(parent) => folders.get(parent).map(|now| rebased(path, parent, now)),
            None => Some(path.clone()),
        };
        let now = after.path_of(old);
        let is_move = now.is_some() && now != place.as_ref();
        let left = match now {
            Some(now) => Some((now.clone(), after.0[now].clone())),
            None => place.and_then(|place| created.0.remove_entry(&place)),
        };
        let folder = left.as_ref().filter(|(_, new)| new.is_folder());
        folders.extend(folder.map(|(now, _)| (&**path, now.clone())));
        let is_as_before = |new: &Node| new.looks_like(old) && (now.is_some() || !new.is_folder());
        if is_move || !left.as_ref().is_some_and(|(_, new)| is_as_before(new)) {
            let (left_at, after) = left.unzip();
            let (path, left_at) = (path.clone(), left_at.unwrap_or(path.clone()));
            changes.push(Change {
                at,
                path,
                left_at,
                before: Some(old.clone()),
                after,
                is_move,
            });
        }
    }
    changes.extend(created.0.into_iter().map(|(path, new)| Change {
        at,
        left_at: path.clone(),
        path,
        before: None,
        after: Some(new),
        is_move: false,
    }));
    changes
}
