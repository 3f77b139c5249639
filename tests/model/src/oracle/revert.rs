//! Takes changes back on a copy of the tree.
//!
//! The changes that one step made together go back in two passes. The first lifts out what the
//! step left, deepest first. The second puts down what was there before, outermost first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::reading::{Open, Reading};
use crate::action::Request;
use crate::effect::Change;
use crate::model::{Actor, Item, Model};
use crate::text::{merge, three_ways};
use crate::tree::{Body, Branch, Node, Tree, lies_in, parents, rebased};

/// Why a change cannot go back.
pub enum Stop {
    Conflict,
    /// The file is gone, and the step did not store it.
    Lost,
}

struct Revert<'a> {
    model: &'a Model,
    request: &'a Request,
    reading: Reading,
    lost: &'a BTreeSet<Item>,
    tree: Tree,
    /// The inodes of what was created and stays, unless an old file needs its place.
    spare: BTreeSet<u64>,
    /// Those of them that are folders, and go at the end if they are empty.
    emptying: BTreeSet<u64>,
    /// Those of them that were only made because something had to go into them.
    implied: BTreeSet<u64>,
    /// The inodes that stand for a lost file. It is no loss if an older change takes it away.
    missing: BTreeMap<u64, Item>,
    /// The change since which the files of a job that still runs have not been as they are on disk.
    disturbs_job: Option<Item>,
}

/// A change, with its names in the tree as it is now.
struct Located<'a> {
    item: Item,
    change: &'a Change,
    left_at: String,
    home: String,
    /// It is a moved file that is under its old name again.
    is_back: bool,
}

/// The tree without the chosen changes, or the first of them that cannot go back.
pub fn revert(
    model: &Model,
    request: &Request,
    reading: Reading,
    chosen: &BTreeSet<Item>,
    lost: &BTreeSet<Item>,
) -> Result<Tree, (Item, Stop)> {
    let [spare, emptying, implied] = Default::default();
    let (tree, missing, disturbs_job) = (model.tree.clone(), BTreeMap::new(), None);
    let mut revert = Revert {
        model,
        request,
        reading,
        lost,
        tree,
        spare,
        emptying,
        implied,
        missing,
        disturbs_job,
    };
    let mut items = Vec::from_iter(chosen.iter().copied());
    items.sort_by_cached_key(|&item| Reverse(turn(model, item, 0)));
    for together in items.chunk_by(|one, other| one.0 == other.0) {
        revert.take_back(together)?;
    }
    if let Some(&item) = revert
        .tree
        .0
        .values()
        .find_map(|node| revert.missing.get(&node.inode))
    {
        return Err((item, Stop::Lost));
    }
    if let Some(item) = revert.disturbs_job {
        return Err((item, Stop::Conflict));
    }
    let Revert {
        mut tree, emptying, ..
    } = revert;
    for (path, node) in tree.clone().0.iter().rev() {
        if emptying.contains(&node.inode) && !tree.has_children(path) {
            tree.take(path);
        }
    }
    Ok(tree)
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
    fn take_back(&mut self, together: &[Item]) -> Result<(), (Item, Stop)> {
        let mut all = Vec::from_iter(together.iter().map(|&item| self.locate(item, together)));
        all.sort_by(|one, other| other.left_at.cmp(&one.left_at));
        let mut lifted = Vec::new();
        for one in all.iter().filter(|one| !one.is_back) {
            let is_replaced = all
                .iter()
                .any(|other| other.is_back && other.home == one.left_at);
            let is_there = |now: &&Node| !is_replaced && !self.implied.contains(&now.inode);
            let now = self.tree.get(&one.left_at).filter(is_there).cloned();
            lifted.push((one, self.lift(one, now).map_err(|stop| (one.item, stop))?));
            self.watch_jobs(one.item);
        }
        lifted.sort_by_key(|(one, _)| &one.home);
        for (one, branch) in lifted {
            for (rest, node) in branch {
                self.put_down(one.item, one.home.clone() + &rest, node)
                    .map_err(|stop| (one.item, stop))?;
            }
            self.watch_jobs(one.item);
        }
        Ok(())
    }

    /// Files are the same by their content. A folder has to be that folder, or stand for it.
    fn is_same(&self, now: &Node, then: &Node) -> bool {
        if now.body != then.body || !now.is_folder() || now.inode == then.inode {
            return now.body == then.body;
        }
        let made_it = |item: Item| {
            let change = self.model.change(item);
            let is_restored = self.model.steps[item.0].takes_back()
                && !change.before.as_ref().is_some_and(Node::is_folder);
            (is_restored || change.remakes_folder())
                && change
                    .after
                    .as_ref()
                    .is_some_and(|new| new.descends_from(now))
        };
        if self.reading.says(Open::RemadeFolderCounts) && self.model.items().any(made_it) {
            return true;
        }
        let is_on_disk = self.model.tree.path_of(now).is_some();
        now.descends_from(then) && !(is_on_disk && self.reading.says(Open::MergedFolderIsAnother))
    }

    fn holds(&self, path: &str, node: &Option<Node>) -> bool {
        self.tree
            .get(path)
            .zip(node.as_ref())
            .is_some_and(|(now, then)| self.is_same(now, then))
    }

    /// A file goes along with a folder that its step moved: one that stays where the step put it,
    /// or one that is back already.
    fn locate(&self, item: Item, together: &[Item]) -> Located<'a> {
        let change = self.model.change(item);
        let (mut left_at, mut home) = (change.left_at.clone(), change.path.clone());
        let changes = self.model.steps[item.0].changes.iter().enumerate();
        let mut folders =
            Vec::from_iter(changes.filter(|(index, one)| one.moves_folder() && *index != item.1));
        folders.sort_by_key(|(_, folder)| &folder.path);
        let is_below = |path: &str, folder: &str| path != folder && lies_in(path, folder);
        for (index, folder) in folders
            .iter()
            .filter(|(_, one)| is_below(&change.path, &one.path))
        {
            let stays =
                self.holds(&folder.left_at, &folder.after) && !together.contains(&(item.0, *index));
            home = rebased(
                &change.path,
                &folder.path,
                if stays { &folder.left_at } else { &folder.path },
            );
        }
        folders.sort_by_key(|(_, folder)| &folder.left_at);
        for (_, folder) in folders
            .iter()
            .filter(|(_, one)| is_below(&change.left_at, &one.left_at))
        {
            let is_back = !self.holds(&folder.left_at, &folder.after)
                && self.holds(&folder.path, &folder.before);
            left_at = rebased(
                &change.left_at,
                &folder.left_at,
                if is_back {
                    &folder.path
                } else {
                    &folder.left_at
                },
            );
        }
        let is_back = match (&change.before, &change.after, self.tree.get(&home)) {
            (Some(old), Some(new), Some(there))
                if change.is_move && !self.holds(&left_at, &change.after) =>
            {
                let may_be_edited =
                    !change.stores_content() && self.reading.says(Open::EditedFileIsBack);
                (self.is_same(there, old) || may_be_edited && there.descends_from(old))
                    && (old.mode == new.mode || old.mode == there.mode)
            }
            _ => false,
        };
        Located {
            item,
            change,
            left_at,
            home,
            is_back,
        }
    }

    fn only_by_force(&self) -> Result<(), Stop> {
        self.request.force.then_some(()).ok_or(Stop::Conflict)
    }

    /// What a job that still runs has changed stays as it is, even under `--force`.
    fn watch_jobs(&mut self, item: Item) {
        let model = self.model;
        let is_strict = self.reading.says(Open::AnyTouchDisturbsJob);
        let guards_folders = self.reading.says(Open::JobGuardsItsFolder);
        let is_emptied = |path: &str| {
            self.tree
                .get(path)
                .is_some_and(|now| self.emptying.contains(&now.inode))
        };
        let is_replaced = |path: &str| {
            let inode = |tree: &Tree| tree.get(path).map(|node| node.inode);
            inode(&model.tree).is_some_and(|was| inode(&self.tree) != Some(was))
        };
        let is_spared = |path: &String| {
            let is_intact = model.tree.get(path).is_none_or(|was| {
                let has_time =
                    |now: &Node| now.time == was.time || now.time.is_none() && !is_strict;
                let is_alike = |now: &Node| now.has_content_and_mode_of(was) && has_time(now);
                self.tree.get(path).is_some_and(is_alike)
                    && !is_emptied(path)
                    && !(is_strict && is_replaced(path))
            });
            is_intact
                && !(guards_folders
                    && parents(path).any(|parent| is_replaced(parent) || is_emptied(parent)))
        };
        let live = model
            .items()
            .filter(|&item| model.is_live(item.0) && model.stands(item));
        let mut left = live
            .map(|item| model.change(item))
            .filter(|change| change.after.is_some());
        let is_disturbed = !left.all(|change| is_spared(&change.left_at))
            || is_strict && self.disturbs_job.is_some();
        self.disturbs_job = is_disturbed.then(|| self.disturbs_job.unwrap_or(item));
    }

    /// Takes away what the step left, and returns what has to be put down.
    fn lift(&mut self, one: &Located, now: Option<Node>) -> Result<Branch, Stop> {
        let change = one.change;
        let copy_of = |old: &Node| vec![(String::new(), old.restored())];
        match (&change.before, &change.after) {
            (Some(old), Some(new)) if old.has_kind_of(new) => {
                let Some(now) = now.filter(|now| now.has_kind_of(new)) else {
                    self.only_by_force()?;
                    let copy = copy_of(old);
                    let is_lost = match old.body {
                        Body::File(_) => !change.stores_content(),
                        Body::Folder => change.is_move,
                        Body::Symlink(_) => false,
                    };
                    self.missing
                        .extend(is_lost.then_some((copy[0].1.inode, one.item)));
                    return Ok(copy);
                };
                if change.stores_content() && !now.is_folder() {
                    self.missing.remove(&now.inode);
                }
                let is_edited_file = matches!(old.body, Body::File(_)) && change.stores_content();
                let is_merged = is_edited_file && self.reading.says(Open::MovedFileIsMerged);
                if change.is_move && !self.is_same(&now, new) && !is_merged {
                    self.only_by_force()?;
                }
                let revised = self.revise(one, old, new, now)?;
                if change.is_move {
                    self.spare.remove(&revised.inode);
                    self.emptying.remove(&revised.inode);
                }
                self.tree.0.insert(one.left_at.clone(), revised);
                Ok(if change.is_move {
                    self.tree.take(&one.left_at)
                } else {
                    Vec::new()
                })
            }
            (old, new) => {
                let is_old_kind = |now: &Node| old.as_ref().is_some_and(|old| old.has_kind_of(now));
                if let (Some(new), Some(now)) = (new, now.filter(|now| !is_old_kind(now))) {
                    self.remove_created(one, new, &now)?;
                }
                Ok(old.as_ref().map(copy_of).unwrap_or_default())
            }
        }
    }

    /// The file without the step's change of its content and mode.
    fn revise(&self, one: &Located, old: &Node, new: &Node, now: Node) -> Result<Node, Stop> {
        let (change, force) = (one.change, self.request.force);
        let mode = match three_ways(old.mode, new.mode, now.mode) {
            Some(mode) if !(force && self.reading.says(Open::ForceRestoresMode)) => mode,
            _ => self.only_by_force().map(|()| old.mode)?,
        };
        let is_jobs = self.model.steps[one.item.0].actor == Actor::Job;
        let may_merge = !(is_jobs && self.reading.says(Open::JobsFileIsNotMerged));
        let (body, time) = match (&old.body, &new.body, &now.body) {
            _ if !change.stores_content() => (now.body, now.time.filter(|_| now.time == new.time)),
            _ if force || now.body == new.body => (old.body.clone(), old.time),
            _ if now.body == old.body => (now.body, None),
            (Body::File(old), Body::File(new), Body::File(now)) if may_merge => (
                Body::File(merge(old, new, now).ok_or(Stop::Conflict)?),
                None,
            ),
            _ => return Err(Stop::Conflict),
        };
        let origin = if old.inode != new.inode && body == old.body {
            old.origin
        } else {
            now.origin
        };
        Ok(Node {
            body,
            mode,
            time,
            origin,
            ..now
        })
    }

    fn keeps_new_files(&self, index: usize) -> bool {
        let (step, says) = (&self.model.steps[index], |question| {
            self.reading.says(question)
        });
        let modifies = |change: &Change| {
            !change.is_move
                && change
                    .before
                    .as_ref()
                    .zip(change.after.as_ref())
                    .is_some_and(|(old, new)| old.has_kind_of(new))
        };
        let goes_whole = says(Open::JobsNewFilesGo)
            && step.actor == Actor::Job
            && step.changes.iter().any(modifies);
        let has_lost = says(Open::LossKeepsNewFiles)
            && !step.takes_back()
            && self.lost.iter().any(|item| item.0 == index);
        (self.request.keep_new || has_lost || step.actor == Actor::KilledCommand) && !goes_whole
    }

    fn remove_created(&mut self, one: &Located, new: &Node, now: &Node) -> Result<(), Stop> {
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

    fn put_down(&mut self, item: Item, path: String, node: Node) -> Result<(), Stop> {
        for parent in parents(&path) {
            if !self.tree.get(parent).is_some_and(Node::is_folder) {
                self.clear(parent)?;
                let mut folder = Node::new(Body::Folder);
                // A folder that the step moved from here has left its mode in the log.
                let mut own = self.model.steps[item.0].changes.iter();
                let moved = own.find(|change| change.moves_folder() && change.path == parent);
                let old = moved.and_then(|change| change.before.as_ref());
                folder.mode = old.map_or(folder.mode, |old| old.mode);
                self.spare.insert(folder.inode);
                self.emptying.insert(folder.inode);
                self.implied.insert(folder.inode);
                self.tree.0.insert(parent.into(), folder);
            }
        }

        match self.tree.0.get_mut(&path) {
            Some(there) if there.is_folder() && node.is_folder() => {
                let is_spare = self.spare.contains(&there.inode);
                let keeps_mode = !is_spare && self.reading.says(Open::FolderInPlaceKeepsItsMode);
                *there = Node {
                    mode: if keeps_mode { there.mode } else { node.mode },
                    ..node
                };
            }
            Some(there) if there.has_content_and_mode_of(&node) => {
                *there = Node {
                    time: node.time.filter(|_| node.time == there.time),
                    ..node
                }
            }
            _ => {
                self.clear(&path)?;
                self.tree.0.insert(path, node);
            }
        }
        Ok(())
    }

    fn clear(&mut self, path: &str) -> Result<(), Stop> {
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
