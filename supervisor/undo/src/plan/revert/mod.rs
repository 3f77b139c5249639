//! Takes one step's changes back, in the virtual tree.
//!
//! First all that the step left is compared, taken away, rewritten or lifted out, deepest first.
//! Then what it deleted or moved is put back, shallowest first. So no order of moves and swaps
//! within the step matters.

mod compare;
mod put;
mod rewrite;

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::overlaps::Overlaps;
use super::tree::{FileId, NodeId, Standing, Tree};
use super::versions::Versions;
use super::{Objection, Pick, Request, Why};
use crate::git;
use crate::log::Step;
use crate::model::{Change, Content, Nanos, Role, StepId, Version, database, paths};

pub struct Reverter<'a, 'r> {
    pub tree: Tree<'a>,
    pub objections: Vec<Objection<'a>>,
    pub notes: Vec<String>,
    /// Under `--force`, the changes whose file is gone and was not stored, by its old name. An older
    /// change that made the file, or stored it, settles the matter.
    pub vanished: HashMap<PathBuf, Pick<'a>>,
    pub(super) versions: &'r Versions<'a>,
    pub(super) request: &'r Request,
    pub(super) overlaps: Overlaps<'a>,
    /// The steps whose created files stay.
    keeping_new: &'r HashSet<StepId>,
    /// The databases, of the step at hand, in which nobody has changed a row since.
    with_own_rows: HashSet<&'a Path>,
    /// The files with several names that have been put back, by their old identity.
    twins: HashMap<(u64, u64, Nanos, Nanos), FileId>,
    /// The folders that each step moved, by their old names.
    moved_folders: HashMap<StepId, Rc<MovedFolders<'a>>>,
}

type MovedFolders<'a> = HashMap<&'a Path, (u32, &'a Change)>;

/// A change, with what is where the step left it.
struct Entry<'a> {
    pick: Pick<'a>,
    change: &'a Change,
    left_at: Cow<'a, Path>,
    /// Where its old version belongs.
    home: Cow<'a, Path>,
    node: Option<NodeId>,
    is_as_left: bool,
    /// For a moved file, its node if it is back already.
    at_home: Option<NodeId>,
}

impl<'a, 'r> Reverter<'a, 'r> {
    pub fn new(
        versions: &'r Versions<'a>,
        request: &'r Request,
        keeping_new: &'r HashSet<StepId>,
        overlaps: Overlaps<'a>,
    ) -> Self {
        Self {
            tree: Tree::new(versions.disk),
            objections: Vec::new(),
            notes: Vec::new(),
            versions,
            request,
            keeping_new,
            overlaps,
            with_own_rows: HashSet::new(),
            twins: HashMap::new(),
            vanished: HashMap::new(),
            moved_folders: HashMap::new(),
        }
    }

    /// `picks` are changes of `step`. Returns whether the tree is now as if those that have met a
    /// conflict had not been picked.
    pub fn revert(&mut self, step: &'a Step, picks: &[Pick<'a>]) -> io::Result<bool> {
        let (mut entries, known) = (self.look(step, picks)?, self.objections.len());
        self.with_own_rows = self.find_own_rows(&entries)?;
        for entry in entries.iter().filter(|it| it.change.after.is_some()) {
            self.vanished.remove(&*entry.left_at);
        }
        let depth = |path: &Path| paths::names(path).count();
        entries.sort_by_cached_key(|entry| std::cmp::Reverse(depth(&entry.left_at)));
        let mut returning = Vec::new();
        for entry in entries.into_iter().filter(|entry| entry.at_home.is_none()) {
            if let Some(other) = self.overlaps.shared_with(entry.pick)
                && !self.overrides(entry.pick, &entry.left_at, Why::Shared(other), entry.node)
            {
                continue;
            }
            let lifted = match (&entry.change.before, &entry.change.after) {
                (Some(old), Some(new)) if entry.change.is_move => self.lift(&entry, old, new)?,
                (Some(old), Some(new)) => self.change_back(&entry, old, new)?,
                (Some(old), None) => Some(self.bring_back(entry.pick, old)),
                (None, _) => self.take_away(&entry).map(|_| None)?,
            };
            returning.extend(lifted.map(|node| (entry.home, entry.pick, node)));
        }
        returning.sort_by_cached_key(|(home, ..)| depth(home));
        for (home, pick, node) in returning {
            self.put(node, &home, pick)?;
        }
        let mut new = self.objections.split_off(known);
        let changes = || new.iter().filter_map(|one| Some((one, one.pick.change()?)));
        let is_half_done = |(one, change): (&Objection, &Change)| {
            change.moves_folder() || one.why == Why::InTheWay && change.after.is_some()
        };
        let is_sound = !changes().any(is_half_done);
        // What was in a folder that has to stay will be looked at again, where that is.
        let staying = changes().filter(|(_, change)| change.moves_folder());
        let staying: HashSet<_> = staying.map(|(_, change)| &*change.path).collect();
        new.retain(|one| {
            !one.pick
                .path()
                .ancestors()
                .skip(1)
                .any(|it| staying.contains(it))
        });
        self.objections.append(&mut new);
        Ok(is_sound)
    }

    fn moved_folders(&mut self, step: &'a Step) -> Rc<MovedFolders<'a>> {
        let moves = (0..)
            .zip(&step.outcome().changes)
            .filter(|(_, it)| it.moves_folder());
        let index = || Rc::new(moves.map(|(item, it)| (&*it.path, (item, it))).collect());
        Rc::clone(self.moved_folders.entry(step.id).or_insert_with(index))
    }

    /// Notes a conflict. Returns whether to go on all the same.
    fn overrides(&mut self, pick: Pick<'a>, path: &Path, why: Why, there: Option<NodeId>) -> bool {
        let now = there.map(|node| self.tree.file(node).version.status);
        let why = match pick.change() {
            Some(change)
                if change.role == Role::GitHistory
                    || change.role == Role::GitState && git::is_note(path) =>
            {
                Why::Superseded
            }
            Some(change)
                if self
                    .with_own_rows
                    .contains(database::main_file(change.left_at()))
                    && (matches!(why, Why::Changed | Why::Gone)
                        || why == Why::InTheWay && !change.is_move) =>
            {
                return true;
            }
            // SQLite does not mind these, so a reader that has left them is no conflict.
            Some(change) if change.role.is_database() && database::is_side_file(path) => {
                let is_empty = |version: &Option<Box<Version>>| {
                    version.as_ref().is_none_or(|it| it.status.size == 0)
                };
                if database::is_index(path)
                    || is_empty(&change.after) && now.is_none_or(|now| now.size == 0)
                {
                    return true;
                }
                why
            }
            _ => why,
        };
        let is_overridden = self.request.is_forced && why != Why::Superseded;
        if !is_overridden {
            self.objections.push(Objection {
                pick,
                path: path.to_owned(),
                why,
                now,
            });
        }
        is_overridden
    }

    /// For what the step made. Returns whether its name is free for an old file.
    fn take_away(&mut self, entry: &Entry<'a>) -> io::Result<bool> {
        let (Entry { pick, change, .. }, Some(node)) = (entry, entry.node) else {
            return Ok(true);
        };
        let is_tools = change.role.is_gits() || change.role.is_database();
        let stays = self.keeping_new.contains(&pick.step.id) && !is_tools;
        let made_folder = change
            .after
            .as_ref()
            .is_some_and(|new| new.status.is_folder());
        // A tool has added to these without a record, and half of one is worse than none.
        let goes_whole = matches!(change.role, Role::GitRepository(_) | Role::Remakeable) && !stays
            || change.role == Role::GitState
                && entry
                    .left_at
                    .file_name()
                    .is_some_and(|name| git::marks_operation(name.as_ref()));
        if made_folder && self.tree.is_folder(node) && !goes_whole {
            let node = &mut self.tree.nodes[node];
            if !stays {
                node.standing = Standing::GoesIfEmpty;
            } else if node.standing == Standing::Firm {
                node.standing = Standing::Yields;
            }
            node.cause = Some(*pick);
        } else if stays && entry.is_as_left {
            self.tree.nodes[node].standing = Standing::Yields;
        } else if stays {
            // It stays, unless it turns out to be in the way.
        } else if entry.is_as_left
            || change.role == Role::Remakeable
            || self.overrides(*pick, &entry.left_at, Why::Changed, Some(node))
        {
            self.tree.detach(node, Some(*pick));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// For a name that the step gave another version. Returns the old one if it has to be put back.
    fn change_back(
        &mut self,
        entry: &Entry<'a>,
        old: &'a Version,
        new: &Version,
    ) -> io::Result<Option<NodeId>> {
        let (pick, path) = (entry.pick, &entry.left_at);
        let kind = |node| self.tree.file(node).version.status.kind();
        let can_go_on = match entry.node {
            Some(node)
                if old.status.kind() == new.status.kind() && kind(node) == new.status.kind() =>
            {
                return self.rewrite(entry, node, old, new).map(|_| None);
            }
            // It may be as it was, which `put` finds out.
            Some(node) if kind(node) == old.status.kind() => true,
            _ if old.status.kind() != new.status.kind() => self.take_away(entry)?,
            Some(node) => self.overrides(pick, path, Why::Changed, Some(node)),
            None => self.overrides(pick, path, Why::Gone, None),
        };
        Ok(can_go_on.then(|| self.make_anew(entry, old)).flatten())
    }

    /// The old version of a file that is not where the step left it, if the step stored that.
    fn make_anew(&mut self, entry: &Entry<'a>, old: &Version) -> Option<NodeId> {
        let is_needed = old.status.is_file() || entry.change.moves_folder();
        if is_needed && old.content == Content::NotStored {
            // SQLite takes a side file away once the main file has all of it.
            if !(entry.change.role.is_database() && database::is_side_file(&entry.home)) {
                self.vanished.insert(entry.home.to_path_buf(), entry.pick);
            }
            return None;
        }
        Some(self.bring_back(entry.pick, old))
    }

    /// For what the step moved. Returns the node that has to go back.
    fn lift(
        &mut self,
        entry: &Entry<'a>,
        old: &'a Version,
        new: &Version,
    ) -> io::Result<Option<NodeId>> {
        let (pick, path) = (entry.pick, &entry.left_at);
        let node = entry
            .node
            .filter(|&node| self.tree.file(node).version.status.kind() == new.status.kind());

        let Some(node) = node else {
            let is_forced = self.overrides(pick, path, Why::Gone, entry.node);
            return Ok(is_forced.then(|| self.make_anew(entry, old)).flatten());
        };
        let objections = self.objections.len();
        let node = match self.overlaps.only_moves(pick) {
            true => node,
            false => self.rewrite(entry, node, old, new)?,
        };
        if self.objections.len() > objections {
            return Ok(None);
        }
        self.tree.detach(node, Some(pick));
        self.tree.nodes[node].standing = Standing::Lifted;
        Ok(Some(node))
    }
}
