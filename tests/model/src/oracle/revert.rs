//! Takes changes back on a copy of the tree.
//!
//! The changes that one step made together go back in two passes. The first lifts out what the
//! step left, deepest first. The second puts down what was there before, outermost first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::action::Request;
use crate::effect::Change;
use crate::model::{Actor, Item, Model};
use crate::text::{merge, three_ways};
use crate::tree::{Body, Branch, Node, Tree, lies_in, parents, rebased};

struct Conflict;

struct Revert<'a> {
    model: &'a Model,
    request: &'a Request,
    lost: &'a BTreeSet<Item>,
    tree: Tree,
    /// The inodes of what was created and stays, unless an old file needs its place.
    spare: BTreeSet<u64>,
    /// Those of them that are folders, and go at the end if they are empty.
    emptying: BTreeSet<u64>,
    /// Those of them that were only made because something had to go into them.
    implied: BTreeSet<u64>,
    /// The files that are gone and were not stored. An older change to the name settles that.
    vanished: BTreeMap<String, Item>,
}

/// A change, with its names in the tree as it is now.
struct Located<'a> {
    item: Item,
    change: &'a Change,
    left_at: String,
    home: String,
    /// For a moved file that has its old name again, where that is.
    back_at: Option<String>,
}

/// The tree without the chosen changes and those whose files have vanished, or the first conflict.
pub fn revert(
    model: &Model,
    request: &Request,
    chosen: &BTreeSet<Item>,
    lost: &BTreeSet<Item>,
) -> Result<(Tree, Vec<Item>), Item> {
    let ([spare, emptying, implied], vanished) = Default::default();
    let tree = model.tree.clone();
    let mut revert = Revert {
        model,
        request,
        lost,
        tree,
        spare,
        emptying,
        implied,
        vanished,
    };
    let mut items = Vec::from_iter(chosen.iter().copied());
    items.sort_by_cached_key(|&item| Reverse(turn(model, item, 0)));
    for together in items.chunk_by(|one, other| one.0 == other.0) {
        revert.take_back(together)?;
    }
    let mut tree = revert.tree;
    for (path, node) in tree.clone().0.iter().rev() {
        if revert.emptying.contains(&node.inode) && !tree.has_children(path) {
            tree.take(path);
        }
    }
    Ok((tree, revert.vanished.into_values().collect()))
}

/// When a change counts as made. Whatever its step has put in a moved file's old place counts as no
/// older than the move, so that the place is free in time.
fn turn(model: &Model, item: Item, depth: usize) -> u64 {
    let (change, changes) = (model.change(item), &model.steps[item.0].changes);
    let is_freed = |index: &usize| {
        changes[*index].is_move
            && change.after.is_some()
            && lies_in(&changes[*index].path, &change.left_at)
    };
    // Moves can form a ring.
    let moves = (0..changes.len())
        .filter(is_freed)
        .filter(|_| depth < changes.len());
    moves
        .map(|index| turn(model, (item.0, index), depth + 1))
        .fold(change.at, u64::max)
}

impl<'a> Revert<'a> {
    fn take_back(&mut self, together: &[Item]) -> Result<(), Item> {
        let mut all = Vec::from_iter(together.iter().map(|&item| self.locate(item, together)));
        all.sort_by(|one, other| other.left_at.cmp(&one.left_at));
        for one in all.iter().filter(|one| one.change.after.is_some()) {
            self.vanished.remove(&one.left_at);
        }
        let mut lifted = Vec::new();
        for one in all.iter().filter(|one| one.back_at.is_none()) {
            let is_replaced = all
                .iter()
                .any(|other| other.back_at.as_ref() == Some(&one.left_at));
            let now = self.at(&one.left_at).filter(|_| !is_replaced).cloned();
            lifted.push((one, self.lift(one, now).or(Err(one.item))?));
        }
        lifted.sort_by_key(|(one, _)| &one.home);
        for (one, branch) in lifted {
            for (rest, node) in branch {
                self.put_down(one.item, one.home.clone() + &rest, node)
                    .or(Err(one.item))?;
            }
        }
        Ok(())
    }

    fn at(&self, path: &str) -> Option<&Node> {
        self.tree
            .get(path)
            .filter(|now| !self.implied.contains(&now.inode))
    }

    /// Whether `now` is what a change left. A file has to have its content. A folder has to be that
    /// folder, or one that an undo has brought back or a step has made anew since.
    fn is_as_left(&self, now: &Node, change: &Change) -> bool {
        let has_made_it = |item: Item| {
            let later = self.model.change(item);
            let is_stand_in = later
                .folders()
                .map_or(self.model.steps[item.0].takes_back(), |(old, new)| {
                    old.inode != new.inode
                });
            is_stand_in
                && later.at > change.at
                && later
                    .after
                    .as_ref()
                    .is_some_and(|it| it.inode == now.origin)
        };
        change.after.as_ref().is_some_and(|left| {
            now.body == left.body
                && (!now.is_folder()
                    || now.origin == left.inode
                    || self.model.items().any(has_made_it))
        })
    }

    fn holds(&self, path: &str, change: &Change) -> bool {
        self.at(path)
            .is_some_and(|now| self.is_as_left(now, change))
    }

    /// A file goes along with a folder that its step moved: one that stays where the step put it,
    /// or one that is back already.
    fn locate(&self, item: Item, together: &[Item]) -> Located<'a> {
        let change = self.model.change(item);
        let changes = self.model.steps[item.0].changes.iter().enumerate();
        let folders = changes.filter(|(_, one)| one.moves_folder());
        let nearest = |name: fn(&Change) -> &String| {
            let is_above =
                |(_, folder): &(_, &Change)| parents(name(change)).any(|it| it == name(folder));
            folders
                .clone()
                .filter(is_above)
                .max_by_key(|(_, it)| name(it))
        };
        let (home, carried) = match nearest(|it| &it.path) {
            Some((index, it)) if self.holds(&it.left_at, it) => {
                let carried = rebased(&change.path, &it.path, &it.left_at);
                let stays = !together.contains(&(item.0, index));
                (if stays { &carried } else { &change.path }.clone(), carried)
            }
            _ => (change.path.clone(), change.path.clone()),
        };
        let left_at = match nearest(|it| &it.left_at) {
            Some((_, it)) if !self.holds(&it.left_at, it) && self.holds(&it.path, it) => {
                rebased(&change.left_at, &it.left_at, &it.path)
            }
            _ => change.left_at.clone(),
        };
        let is_back = |path: &String| match (&change.before, &change.after, self.at(path)) {
            (Some(old), Some(new), Some(there))
                if change.is_move && !self.holds(&left_at, change) =>
            {
                let is_it = match old.body {
                    Body::Folder => self.is_as_left(there, change),
                    Body::File(_) if !change.stores_content() && there.origin == old.inode => true,
                    Body::File(_) | Body::Symlink(_) => there.body == old.body,
                };
                is_it && (old.mode == new.mode || old.mode == there.mode)
            }
            _ => false,
        };
        let back_at = [home.clone(), carried].into_iter().find(is_back);
        Located {
            item,
            change,
            left_at,
            home,
            back_at,
        }
    }

    fn only_by_force(&self) -> Result<(), Conflict> {
        self.request.force.then_some(()).ok_or(Conflict)
    }

    /// Takes away what the step left, and returns what has to be put down.
    fn lift(&mut self, one: &Located, now: Option<Node>) -> Result<Branch, Conflict> {
        let change = one.change;
        let copy = Vec::from_iter(
            change
                .before
                .iter()
                .map(|old| (String::new(), old.restored())),
        );
        match (&change.before, &change.after) {
            (Some(old), Some(new)) if old.has_kind_of(new) => {
                let Some(now) = now.filter(|now| now.has_kind_of(new)) else {
                    self.only_by_force()?;
                    let is_file = matches!(old.body, Body::File(_));
                    if change.moves_folder() || is_file && !change.stores_content() {
                        self.vanished.insert(one.home.clone(), one.item);
                        return Ok(Vec::new());
                    }
                    return Ok(copy);
                };
                let revised = self.revise(change, old, new, now)?;
                let inode = revised.inode;
                self.tree.0.insert(one.left_at.clone(), revised);
                if !change.is_move {
                    return Ok(Vec::new());
                }
                self.spare.remove(&inode);
                self.emptying.remove(&inode);
                Ok(self.tree.take(&one.left_at))
            }
            (old, new) => {
                let is_old_kind = |now: &Node| old.as_ref().is_some_and(|old| old.has_kind_of(now));
                if let (Some(new), Some(now)) = (new, now.filter(|now| !is_old_kind(now))) {
                    self.remove_created(one, new, &now)?;
                }
                Ok(copy)
            }
        }
    }

    /// The file without the step's change of its content and mode.
    fn revise(&self, change: &Change, old: &Node, new: &Node, now: Node) -> Result<Node, Conflict> {
        let force = self.request.force;
        let mode = match three_ways(old.mode, new.mode, now.mode) {
            Some(mode) if !force => mode,
            _ => self.only_by_force().map(|()| old.mode)?,
        };
        let is_as_left = self.is_as_left(&now, change);
        let (body, time) = match (&old.body, &new.body, &now.body) {
            _ if !change.stores_content() => {
                if change.is_move && !is_as_left {
                    self.only_by_force()?;
                }
                (now.body, now.time.filter(|_| now.time == new.time))
            }
            _ if force || now.body == new.body => (old.body.clone(), old.time),
            _ if now.body == old.body => (now.body, None),
            (Body::File(old), Body::File(new), Body::File(now)) => {
                (Body::File(merge(old, new, now).ok_or(Conflict)?), None)
            }
            _ => return Err(Conflict),
        };
        let is_old = match body {
            Body::Folder => change.stores_content() || change.is_move && is_as_left,
            Body::File(_) | Body::Symlink(_) => body == old.body,
        };
        let origin = if is_old { old.inode } else { now.origin };
        Ok(Node {
            body,
            mode,
            time,
            origin,
            ..now
        })
    }

    fn keeps_new_files(&self, index: usize) -> bool {
        let step = &self.model.steps[index];
        let modifies = |change: &Change| {
            let both = change.before.as_ref().zip(change.after.as_ref());
            !change.is_move && both.is_some_and(|(old, new)| old.has_kind_of(new))
        };
        let goes_whole = step.actor == Actor::Job && step.changes.iter().any(modifies);
        let has_lost = !step.takes_back() && self.lost.iter().any(|item| item.0 == index);
        (self.request.keep_new || has_lost || step.actor == Actor::KilledCommand) && !goes_whole
    }

    fn remove_created(&mut self, one: &Located, new: &Node, now: &Node) -> Result<(), Conflict> {
        let stays = self.keeps_new_files(one.item.0);
        let is_folder = new.is_folder() && now.is_folder();
        let is_as_left = is_folder || now.has_content_and_mode_of(new);
        if stays || is_folder {
            self.spare.extend(is_as_left.then_some(now.inode));
            self.emptying.extend((!stays).then_some(now.inode));
            return Ok(());
        }
        if !is_as_left {
            self.only_by_force()?;
        }
        self.tree.take(&one.left_at);
        Ok(())
    }

    fn put_down(&mut self, item: Item, path: String, mut node: Node) -> Result<(), Conflict> {
        for parent in parents(&path) {
            if !self.tree.get(parent).is_some_and(Node::is_folder) {
                self.clear(parent)?;
                let mut folder = Node::new(Body::Folder);
                // A folder that the step moved from here has left its mode in the log.
                let mut own = self.model.steps[item.0].changes.iter();
                let moved = own.find(|change| change.moves_folder() && change.path == parent);
                let old = moved.and_then(|change| change.before.as_ref());
                folder.mode = old.map_or(folder.mode, |old| old.mode);
                for set in [&mut self.spare, &mut self.emptying, &mut self.implied] {
                    set.insert(folder.inode);
                }
                self.tree.0.insert(parent.into(), folder);
            }
        }
        match self.tree.get(&path) {
            Some(there) if there.is_folder() && node.is_folder() => {}
            Some(there) if there.has_content_and_mode_of(&node) => {
                node.time = node.time.filter(|_| node.time == there.time);
            }
            _ => self.clear(&path)?,
        }
        self.tree.0.insert(path, node);
        Ok(())
    }

    fn clear(&mut self, path: &str) -> Result<(), Conflict> {
        let taken = self.tree.take(path);
        if taken
            .iter()
            .all(|(_, node)| self.spare.contains(&node.inode))
        {
            return Ok(());
        }
        self.only_by_force()
    }
}
