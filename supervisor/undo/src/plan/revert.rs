//! Takes one step's changes back, in the virtual tree.
//!
//! First all that the step left is compared, taken away, rewritten or lifted out, deepest first.
//! Then what it deleted or moved is put back, shallowest first. So no order of moves and swaps
//! within the step matters.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};

use super::disk::Source;
use super::merge;
use super::tree::{FileId, NodeId, ROOT, Standing, Tree};
use super::versions::Versions;
use super::{Objection, Pick, Request, Why};
use crate::git;
use crate::log::Step;
use crate::model::{
    Change, ChangeKind, Content, Kind, Loss, Nanos, Role, StepId, Version, database, paths,
};

pub struct Reverter<'a, 'r> {
    pub tree: Tree<'a>,
    pub objections: Vec<Objection<'a>>,
    pub notes: Vec<String>,
    pub(super) versions: &'r Versions<'a>,
    pub(super) request: &'r Request,
    /// The steps whose created files stay.
    keeping_new: &'r HashSet<StepId>,
    /// The files with several names that have been put back, by their old identity.
    twins: HashMap<(u64, u64, Nanos, Nanos), FileId>,
}

/// A change, with what is where the step left it.
struct Entry<'a> {
    pick: Pick<'a>,
    change: &'a Change,
    left_at: PathBuf,
    /// Where its old version belongs.
    home: PathBuf,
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
    ) -> Self {
        Self {
            tree: Tree::new(versions.disk),
            objections: Vec::new(),
            notes: Vec::new(),
            versions,
            request,
            keeping_new,
            twins: HashMap::new(),
        }
    }

    /// `picks` are changes of `step`.
    pub fn revert(&mut self, step: &'a Step, picks: &[Pick<'a>]) -> io::Result<()> {
        let mut entries = self.look(step, picks)?;
        let depth = |path: &Path| paths::names(path).count();
        entries.sort_by_cached_key(|entry| std::cmp::Reverse(depth(&entry.left_at)));
        let mut returning = Vec::new();
        for entry in entries.into_iter().filter(|entry| entry.at_home.is_none()) {
            let lifted = match (&entry.change.before, &entry.change.after) {
                (Some(old), Some(new)) if entry.change.is_move => self.lift(&entry, old, new)?,
                (Some(old), Some(new)) => self.change_back(&entry, old, new)?,
                (Some(old), None) => Some(self.bring_back(entry.pick, old)),
                (None, _) => self.take_away(&entry).map(|_| None)?,
            };
            returning.extend(lifted.map(|node| (entry, node)));
        }
        returning.sort_by_cached_key(|(entry, _)| depth(&entry.home));
        for (entry, node) in returning {
            self.put(node, &entry.home, entry.pick)?;
        }
        Ok(())
    }

    /// Whether a moved file found its old name taken. It is then missing from the virtual tree, so
    /// older changes cannot be judged until the move is left out.
    pub fn has_stranded_file(&self) -> bool {
        let is_stranded = |one: &Objection| {
            one.why == Why::InTheWay && one.pick.change().is_some_and(|change| change.is_move)
        };
        self.objections.iter().any(is_stranded)
    }

    /// Compares everything before anything is edited, since two names can share a file.
    fn look(&mut self, step: &'a Step, picks: &[Pick<'a>]) -> io::Result<Vec<Entry<'a>>> {
        // For each folder that the step moved: where the paths below it are now, if elsewhere.
        let (mut old_paths, mut new_paths) = (HashMap::new(), HashMap::new());
        let picked: HashSet<u32> = picks.iter().map(|pick| pick.item).collect();
        for (item, moved) in (0..)
            .zip(&step.outcome().changes)
            .filter(|(_, one)| one.moves_folder())
        {
            let (from, to) = (&*moved.path, moved.left_at());
            let is_there = self.holds_moved(to, moved)?;
            let is_back = !is_there && self.holds_moved(from, moved)?;
            old_paths.insert(from, (is_there && !picked.contains(&item)).then_some(to));
            new_paths.insert(to, is_back.then_some(from));
        }
        let now = |path: &Path, moves: &HashMap<&Path, Option<&Path>>| {
            let mut above = path.ancestors().skip(1).take_while(|_| !moves.is_empty());
            match above.find_map(|folder| Some((folder, *moves.get(folder)?))) {
                Some((folder, Some(elsewhere))) => paths::rebased(path, folder, elsewhere),
                _ => path.to_owned(),
            }
        };
        let mut entries = Vec::new();
        for (&pick, change) in picks.iter().filter_map(|pick| Some((pick, pick.change()?))) {
            let left_at = now(change.left_at(), &new_paths);
            let is_deletion = change.before.is_some() && change.after.is_none();
            let node = if is_deletion {
                None
            } else {
                self.tree.find(&left_at)?
            };
            let node = node.filter(|&node| !self.tree.file(node).is_implied);
            let is_made = matches!(change.kind(), ChangeKind::Created | ChangeKind::Deleted);
            let is_as_left =
                node.zip(change.after.as_ref())
                    .is_some_and(|(node, left)| match change.role {
                        Role::GitIndex(_, staged)
                            if staged.is_none() || self.staged(node) == staged =>
                        {
                            true
                        }
                        _ if change.moves_folder() => self.is_folder_of(node, left),
                        // A file that the step made has only one way to go back.
                        _ if is_made
                            && left.status.access()
                                != self.tree.file(node).version.status.access() =>
                        {
                            false
                        }
                        _ => self.has_content(node, left, change.is_move),
                    });
            let home = now(&change.path, &old_paths);
            let at_home = self.tree.find(&home)?;
            let at_home = at_home
                .filter(|&node| change.is_move && !is_as_left && self.is_as_before(node, pick));
            entries.push(Entry {
                pick,
                change,
                left_at,
                home,
                node,
                is_as_left,
                at_home,
            });
        }
        // A file that is back has replaced whatever else the step left under that name.
        let back: HashSet<_> = entries.iter().filter_map(|entry| entry.at_home).collect();
        for entry in entries
            .iter_mut()
            .filter(|entry| entry.node.is_some_and(|node| back.contains(&node)))
        {
            (entry.node, entry.is_as_left) = (None, false);
        }
        Ok(entries)
    }

    fn holds_moved(&mut self, path: &Path, moved: &Change) -> io::Result<bool> {
        let both = self.tree.find(path)?.zip(moved.after.as_ref());
        Ok(both.is_some_and(|(node, left)| self.is_folder_of(node, left)))
    }

    /// Whether a node is the moved file of `pick`, without all else that the step did to it.
    fn is_as_before(&self, node: NodeId, pick: Pick<'a>) -> bool {
        let Some(Change {
            before: Some(old),
            after: Some(new),
            ..
        }) = pick.change()
        else {
            return false;
        };
        let (file, access) = (self.tree.file(node), old.status.access());
        if access != new.status.access() && access != file.version.status.access() {
            return false;
        }
        match self.versions.stored(pick.step, old) {
            Ok((Source::Nothing, _)) => self.is_folder_of(node, new),
            Ok((source, _)) => self.versions.are_equal(&source, &file.source),
            Err(_) if old.content != Content::NotStored => self.has_content(node, old, false),
            Err(_) => {
                file.version.status.is_same_file(&new.status) || self.has_content(node, new, true)
            }
        }
    }

    fn is_folder_of(&self, node: NodeId, folder: &Version) -> bool {
        let now = &self.tree.file(node).version.status;
        let is_unknown = now.changed == 0 || folder.status.changed == 0;
        let is_it =
            || is_unknown || now.is_same_file(&folder.status) || self.versions.is_stand_in(now);
        now.is_folder() && !self.tree.file(node).is_implied && is_it()
    }

    fn has_content(&self, node: NodeId, version: &Version, is_move: bool) -> bool {
        let file = self.tree.file(node);
        file.version.has_content_of(version).unwrap_or_else(|| {
            let digest = version
                .digest
                .and_then(|_| self.versions.digest(&file.source));
            match digest {
                Some(_) => digest == version.digest,
                None => {
                    let now = &file.version.status;
                    // Moving it back destroys nothing, so for a move a new link to it is no change.
                    let is_only_moved =
                        version.digest.is_none() && is_move && now.is_same_file(&version.status);
                    now.looks_like(&version.status)
                        && (is_only_moved || self.versions.is_stand_in(now))
                }
            }
        })
    }

    fn staged(&self, index: NodeId) -> Option<u64> {
        let on_disk = || {
            self.versions
                .disk
                .staged(self.tree.nodes[index].origin.as_ref()?)
        };
        self.tree.file(index).staged.or_else(on_disk)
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
            // SQLite does not mind these, so a reader that has left them is no conflict.
            Some(change) if change.role.is_database() && database::main_file(path) != path => {
                let is_empty = |version: &Option<Version>| {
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
            let standing = if stays {
                Standing::Yields
            } else {
                Standing::GoesIfEmpty
            };
            (self.tree.nodes[node].standing, self.tree.nodes[node].cause) = (standing, Some(*pick));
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
        Ok(can_go_on.then(|| self.bring_back(pick, old)))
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
            if !self.overrides(pick, path, Why::Gone, entry.node) {
                return Ok(None);
            }
            let node = self.bring_back(pick, old);
            if old.status.is_folder() {
                self.tree.file_mut(node).lost.push((pick, Loss::Vanished));
            }
            return Ok(Some(node));
        };
        let objections = self.objections.len();
        let node = self.rewrite(entry, node, old, new)?;
        if self.objections.len() > objections {
            return Ok(None);
        }
        self.tree.detach(node, Some(pick));
        self.tree.nodes[node].standing = Standing::Lifted;
        Ok(Some(node))
    }

    /// Gives a node its old content, mode and owner. Returns it, or the node that has replaced it.
    fn rewrite(
        &mut self,
        entry: &Entry<'a>,
        mut node: NodeId,
        old: &'a Version,
        new: &Version,
    ) -> io::Result<NodeId> {
        let (pick, path, now) = (
            entry.pick,
            &entry.left_at,
            self.tree.file(node).version.clone(),
        );
        let (access, is_clean) = merge::access(
            &old.status,
            &new.status,
            &now.status,
            self.request.is_forced,
        );
        if !is_clean && !self.overrides(pick, path, Why::Changed, Some(node)) {
            return Ok(node);
        }
        let is_written = match old.status.kind() {
            Kind::File => old.content != Content::NotStored,
            Kind::Symlink => !entry.change.is_move && !old.status.is_same_file(&new.status),
            Kind::Folder | Kind::Fifo | Kind::Socket | Kind::Device => false,
        };
        if is_written {
            let (mut version, mut source) = self.content_of(pick, old, Some(node));
            let is_back = |source| {
                self.versions
                    .are_equal(source, &self.tree.file(node).source)
            };
            let is_expected = entry.is_as_left || source.as_ref().is_ok_and(is_back);
            let mut is_merged = false;
            if !is_expected && source.is_ok() {
                match merge::text(self, pick, &self.tree.file(node).source) {
                    Ok(text) => {
                        is_merged = !source
                            .as_ref()
                            .is_ok_and(|old| self.versions.are_equal(old, &text));
                        if is_merged {
                            let is_same =
                                self.versions.are_equal(&text, &self.tree.file(node).source);
                            version = if is_same {
                                now.clone()
                            } else {
                                merge::version(&now, &text)
                            };
                            source = Ok(text);
                        }
                    }
                    Err(why) if !self.overrides(pick, path, why.clone(), Some(node)) => {
                        return Ok(node);
                    }
                    Err(_) => {}
                }
            }
            // In place, the file's other names get the old content too. That is right only if the
            // step wrote through them.
            let is_steps_file = is_expected || is_merged || now.status.is_same_file(&new.status);
            let was_in_place = old.status.is_file() && old.status.number() == new.status.number();
            let is_cut = matches!(source, Ok(Source::Disk { .. }));
            if !(was_in_place && is_steps_file || is_cut || source.is_err()) {
                let replacement = self.node_for(version.clone(), is_merged);
                if let Some((folder, name)) = self.tree.nodes[node].place.clone() {
                    self.tree.detach(node, Some(pick));
                    self.tree.attach(replacement, folder, &name, None);
                }
                node = replacement;
            }
            self.fill(node, pick, version, source);
            self.tree.file_mut(node).is_merged |= is_merged;
        } else if entry.is_as_left {
            let is_remade = !entry.change.is_move && !old.status.is_same_file(&new.status);
            let version = &mut self.tree.file_mut(node).version;
            *version = Version {
                digest: now.digest.or(new.digest),
                ..old.clone()
            };
            // A time that someone else has set stays, as does that of a folder.
            let is_others = old.status.is_folder() || now.status.modified != new.status.modified;
            if is_others && !is_remade {
                version.status.modified = now.status.modified;
            }
        } else if !entry.change.is_move || self.overrides(pick, path, Why::Changed, Some(node)) {
            self.tree.file_mut(node).is_merged = true;
        }
        self.tree.nodes[node].cause = Some(pick);
        let file = self.tree.file_mut(node);
        let status = &mut file.version.status;
        (status.mode, status.user, status.group) = access;
        file.is_merged |= status.access() != old.status.access();
        Ok(node)
    }

    /// The old content of a change. `now` is the node that it may still be the start of.
    fn content_of(
        &mut self,
        pick: Pick<'a>,
        old: &Version,
        now: Option<NodeId>,
    ) -> (Version, Result<Source, Loss>) {
        let mut version = old.clone();
        let source = match (&old.content, pick.change()) {
            (Content::Prefix, _) => {
                let start =
                    now.map(|node| self.tree.file(node).source.clone().cut(old.status.size));
                let is_it = |start: &Source| {
                    start.length() == Some(old.status.size)
                        && old
                            .digest
                            .is_none_or(|digest| self.versions.digest(start) == Some(digest))
                };
                start.filter(is_it).ok_or(Loss::WrittenUnseen)
            }
            // A redo has taken it into the store again.
            (Content::Lost(Loss::LinkedBack), Some(change)) => {
                let found = self.versions.find(pick.step, change, old);
                found.and_then(|found| {
                    matches!(found, Source::Stored { .. })
                        .then_some(found)
                        .ok_or(Loss::LinkedBack)
                })
            }
            _ => self
                .versions
                .verified(pick.step, old)
                .map(|(source, altered)| {
                    if let Some(later) = altered {
                        let path = pick.path();
                        self.notes.push(format!(
                            "{} was written to after it was deleted, and has that later content",
                            path.display()
                        ));
                        (version.status, version.digest) = (later, None);
                    }
                    source
                }),
        };
        (version, source)
    }

    fn fill(
        &mut self,
        node: NodeId,
        pick: Pick<'a>,
        version: Version,
        source: Result<Source, Loss>,
    ) {
        let file = self.tree.file_mut(node);
        (file.version, file.is_merged) = (version, false);
        if let Some(Role::GitIndex(staged, _)) = pick.change().map(|change| change.role) {
            file.staged = staged;
        }
        match source {
            Ok(source) => (file.source, file.lost) = (source, Vec::new()),
            Err(loss) => {
                file.source = Source::Nothing;
                file.lost.push((pick, loss));
            }
        }
    }

    /// A new node. Names that shared a file do so again.
    fn node_for(&mut self, version: Version, is_unique: bool) -> NodeId {
        let old = version.status;
        let key = (old.links > 1 && old.is_file() && !is_unique).then_some((
            old.device,
            old.inode,
            old.born,
            old.modified,
        ));
        let twin = key.and_then(|key| self.twins.get(&key).copied());
        let twin = twin
            .filter(|&file| self.tree.files[file].version.has_content_of(&version) == Some(true));
        let file = twin.unwrap_or_else(|| self.tree.add_file(version, Source::Nothing));
        self.twins.extend(key.map(|key| (key, file)));
        self.tree.add_node(file)
    }

    /// A node for an old version, not yet in the tree.
    fn bring_back(&mut self, pick: Pick<'a>, old: &Version) -> NodeId {
        let (version, source) = self.content_of(pick, old, None);
        let node = self.node_for(version.clone(), false);
        self.fill(node, pick, version, source);
        node
    }

    fn put(&mut self, node: NodeId, path: &Path, pick: Pick<'a>) -> io::Result<()> {
        let (mut folder, mut names) = (ROOT, paths::names(path));
        let Some(last) = names.next_back() else {
            return Ok(());
        };
        for name in names {
            let there = self.tree.slot(folder, name)?.wanted;
            if there.is_none_or(|there| !self.tree.is_folder(there)) {
                // A private folder must not come back open to all.
                let missing = self.tree.path(folder).unwrap_or_default().join(name);
                let own = pick
                    .step
                    .outcome()
                    .changes
                    .iter()
                    .filter(|change| change.moves_folder() && change.path == missing);
                let implied = match own.filter_map(|change| change.before.as_ref()).next() {
                    Some(old) => self.bring_back(pick, old),
                    None => self.tree.add_implied_folder(),
                };
                self.put_in(implied, folder, name, pick)?;
            }
            match self
                .tree
                .slot(folder, name)?
                .wanted
                .filter(|&there| self.tree.is_folder(there))
            {
                Some(there) => folder = there,
                None => return Ok(()),
            }
        }
        self.put_in(node, folder, last, pick)
    }

    fn put_in(
        &mut self,
        node: NodeId,
        folder: NodeId,
        name: &OsStr,
        pick: Pick<'a>,
    ) -> io::Result<()> {
        let slot = self.tree.slot(folder, name)?;
        let is_lifted = self.tree.nodes[node].standing == Standing::Lifted;
        self.tree.nodes[node].standing = Standing::Firm;
        let Some(there) = slot.wanted else {
            self.tree.attach(node, folder, name, Some(pick));
            return Ok(());
        };
        let (file, other) = (self.tree.file(node), self.tree.file(there));
        if self.tree.is_folder(node) && self.tree.is_folder(there) && file.lost.is_empty() {
            if !is_lifted {
                let version = file.version.clone();
                self.fill(there, pick, version, Ok(Source::Nothing));
                self.tree.file_mut(there).is_implied = false;
                (
                    self.tree.nodes[there].standing,
                    self.tree.nodes[there].cause,
                ) = (Standing::Firm, Some(pick));
                return Ok(());
            }
            self.tree.detach(there, Some(pick));
            self.tree.attach(node, folder, name, Some(pick));
            return self.absorb(node, there, pick);
        }
        let is_back = file.version.status.mode == other.version.status.mode
            && self.versions.are_equal(&file.source, &other.source);
        // A loss is reported as one, and then nothing is put here.
        if is_back || !file.lost.is_empty() || self.gives_way(there, pick)? {
            self.tree.detach(there, Some(pick));
            self.tree.attach(node, folder, name, Some(pick));
        }
        Ok(())
    }

    /// Moves what is in the folder `other` into `folder`, whose own files come first.
    fn absorb(&mut self, folder: NodeId, other: NodeId, pick: Pick<'a>) -> io::Result<()> {
        for (name, child) in self.tree.children(other)? {
            match self.tree.slot(folder, &name)?.wanted {
                None => {
                    let cause = self.tree.nodes[child].cause;
                    self.tree.detach(child, cause);
                    self.tree.attach(child, folder, &name, cause);
                }
                Some(own) if self.tree.is_folder(own) && self.tree.is_folder(child) => {
                    self.absorb(own, child, pick)?
                }
                Some(own) if !self.yields(child)? => {
                    let path = self.tree.path(own).unwrap_or_default();
                    self.overrides(pick, &path, Why::InTheWay, Some(child));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn gives_way(&mut self, node: NodeId, pick: Pick<'a>) -> io::Result<bool> {
        let path = self.tree.path(node).unwrap_or_default();
        Ok(self.yields(node)? || self.overrides(pick, &path, Why::InTheWay, Some(node)))
    }

    /// Whether the chosen steps made all of it.
    fn yields(&mut self, node: NodeId) -> io::Result<bool> {
        if self.tree.nodes[node].standing == Standing::Firm && !self.tree.file(node).is_implied {
            return Ok(false);
        }
        for (_, child) in self.tree.children(node)? {
            if !self.yields(child)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Removes the made folders at and below `node` that hold nothing any more.
    pub fn sweep(&mut self, node: NodeId) -> io::Result<()> {
        let slots = self.tree.nodes[node].slots.values();
        for child in Vec::from_iter(slots.filter_map(|slot| slot.wanted)) {
            self.sweep(child)?;
        }
        let is_needless = self.tree.nodes[node].standing == Standing::GoesIfEmpty
            || self.tree.file(node).is_implied && node != ROOT;
        if is_needless && self.tree.children(node)?.is_empty() {
            self.tree.detach(node, self.tree.nodes[node].cause);
        }
        Ok(())
    }
}
