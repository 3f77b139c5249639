//! Compares what a step left with what is there now.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use hashbrown::{HashMap, HashSet};

use super::{Entry, Reverter};
use crate::log::Step;
use crate::model::{Change, ChangeKind, Content, Role, Version, database, paths};
use crate::plan::tree::NodeId;
use crate::plan::{DatabaseChange, Pick, Source};

impl<'a> Reverter<'a, '_> {
    /// Compares everything before anything is edited, since two names can share a file.
    pub(super) fn look(
        &mut self,
        step: &'a Step,
        picks: &[Pick<'a>],
    ) -> io::Result<Vec<Entry<'a>>> {
        // For each folder that the step moved: where the paths below it are now, if elsewhere.
        let [mut homes, mut old_paths, mut new_paths] = [(); 3].map(|()| HashMap::new());
        let picked: HashSet<u32> = picks.iter().map(|pick| pick.item).collect();
        for &(item, moved) in self.moved_folders(step).values() {
            let (from, to) = (&*moved.path, moved.left_at());
            let is_there = self.holds_moved(to, moved)?;
            let is_back = !is_there && self.holds_moved(from, moved)?;
            homes.insert(from, (is_there && !picked.contains(&item)).then_some(to));
            old_paths.insert(from, is_there.then_some(to));
            new_paths.insert(to, is_back.then_some(from));
        }
        let now = |path: &'a Path, moves: &HashMap<&Path, Option<&Path>>| {
            let mut above = path.ancestors().skip(1).take_while(|_| !moves.is_empty());
            match above.find_map(|folder| Some((folder, *moves.get(folder)?))) {
                Some((folder, Some(elsewhere))) => {
                    Cow::Owned(paths::rebased(path, folder, elsewhere))
                }
                _ => Cow::Borrowed(path),
            }
        };
        let mut entries = Vec::new();
        for (&pick, change) in picks.iter().filter_map(|pick| Some((pick, pick.change()?))) {
            if self.overlaps.covers(pick) {
                continue;
            }
            let last = self.overlaps.last_of(pick).change().unwrap_or(change);
            let left_at = now(change.left_at(), &new_paths);
            let is_deletion = change.before.is_some() && change.after.is_none();
            let node = if is_deletion {
                None
            } else {
                self.tree.find(&left_at)?
            };
            let node = node.filter(|&node| !self.tree.file(node).is_implied);
            let is_made = matches!(change.kind(), ChangeKind::Created | ChangeKind::Deleted);
            let is_as_left = node
                .zip(last.after.as_ref())
                .is_some_and(|(node, left)| match change.role {
                    Role::GitIndex(_, staged)
                        if staged.is_none() || self.staged(node) == staged =>
                    {
                        true
                    }
                    _ if self.overlaps.only_moves(pick) => true,
                    _ if change.moves_folder() => self.is_folder_of(node, change),
                    // A file that the step made has only one way to go back.
                    _ if is_made
                        && left.status.access() != self.tree.file(node).version.status.access() =>
                    {
                        false
                    }
                    _ => {
                        self.has_content(node, left, change)
                            || self.is_back_from_ender(node, pick)
                            || self.is_as_shared(node, pick, left)
                    }
                });
            let (home, mut at_home) = (now(&change.path, &homes), None);
            if change.is_move && !is_as_left {
                for path in [&home, &now(&change.path, &old_paths)] {
                    let found = self.tree.find(path)?;
                    at_home = at_home.or(found.filter(|&node| self.is_as_before(node, pick)));
                }
            }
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

    /// The databases among `entries` whose files are not as the step left them, though their rows are.
    pub(super) fn find_own_rows(&mut self, entries: &[Entry<'a>]) -> io::Result<HashSet<&'a Path>> {
        let members = entries.iter().filter(|it| it.change.role.is_database());
        let left = members.clone().filter(|it| it.change.after.is_some());
        let is_as_left: HashMap<_, _> = left.map(|it| (&*it.left_at, it.is_as_left)).collect();
        let mut found = HashSet::new();
        for entry in members.filter(|_| !self.request.is_forced) {
            let of = |pick: Pick<'a>| DatabaseChange::of(pick.step, pick.change()?);
            let (Some(own), Some(main)) = (of(entry.pick), entry.node) else {
                continue;
            };
            let wal_path = database::wal_of(&entry.left_at);
            let wal = self.tree.find(&wal_path)?;
            if entry.is_as_left && is_as_left.get(&*wal_path).copied().unwrap_or(wal.is_none()) {
                continue;
            }
            let source = |node| self.tree.file(node).source.clone();
            let left = of(self.overlaps.last_of(entry.pick)).and_then(DatabaseChange::rows_after);
            let rows = self.versions.disk.rows(&(source(main), wal.map(source)));
            if rows.is_some_and(|rows| left == Some(rows) || own.has_had(rows, self.versions)) {
                found.insert(entry.change.left_at());
            }
        }
        Ok(found)
    }

    /// Whether the node is as another step found it while `pick` still had it open, and then `left` it.
    fn is_as_shared(&self, node: NodeId, pick: Pick<'a>, left: &Version) -> bool {
        let Some(own) = pick
            .change()
            .filter(|it| it.role == Role::Ordinary && left.status.is_file())
        else {
            return false;
        };
        let start = own.before.as_ref().map_or(0, |it| it.status.changed);
        let mut others = self.versions.since_start_of(pick.step, own.left_at());
        others.any(|(_, other)| {
            other.before.as_ref().is_some_and(|found| {
                found.status.is_same_file(&left.status)
                    && start.max(0) < found.status.changed
                    && found.status.changed <= left.status.changed
                    && !left.is_unknown()
                    && self.has_content(node, found, other)
            })
        })
    }

    /// Whether the node has just been brought back from the step that took it away under `pick`.
    fn is_back_from_ender(&self, node: NodeId, pick: Pick<'a>) -> bool {
        let (file, taken) = (self.tree.file(node), self.overlaps.taken_from(pick));
        taken.is_some_and(|it| it.status.is_same_file(&file.version.status))
            && self.tree.nodes[node].cause.is_some()
            && !file.is_merged
    }

    fn holds_moved(&mut self, path: &Path, moved: &Change) -> io::Result<bool> {
        let node = self.tree.find(path)?;
        Ok(node.is_some_and(|node| self.is_folder_of(node, moved)))
    }

    /// Whether a node is the moved file of `pick`, without all else that the step did to it.
    fn is_as_before(&self, node: NodeId, pick: Pick<'a>) -> bool {
        let Some(
            change @ Change {
                before: Some(old),
                after: Some(new),
                ..
            },
        ) = pick.change()
        else {
            return false;
        };
        let (file, access) = (self.tree.file(node), old.status.access());
        if access != new.status.access() && access != file.version.status.access() {
            return false;
        }
        match self.versions.stored(pick.step, old) {
            Ok((Source::Nothing, _)) => self.is_folder_of(node, change),
            Ok((source, _)) => self.versions.are_equal(&source, &file.source),
            Err(_) if old.content != Content::NotStored => self.has_content(node, old, change),
            Err(_) => {
                file.version.status.is_same_file(&new.status) || self.has_content(node, new, change)
            }
        }
    }

    /// Whether a node is the folder that `change` left, or stands for it.
    fn is_folder_of(&self, node: NodeId, change: &Change) -> bool {
        let now = &self.tree.file(node).version.status;
        let is_it = |left: &Version| {
            let is_unknown = now.changed == 0 || left.status.changed == 0;
            is_unknown
                || now.is_same_file(&left.status)
                || self.versions.is_stand_in(now, change.at)
        };
        now.is_folder()
            && !self.tree.file(node).is_implied
            && change.after.as_deref().is_some_and(is_it)
    }

    /// `version` is one side of `change`.
    fn has_content(&self, node: NodeId, version: &Version, change: &Change) -> bool {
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
                    let is_only_moved = version.digest.is_none()
                        && change.is_move
                        && now.is_same_file(&version.status);
                    now.looks_like(&version.status)
                        && (is_only_moved || self.versions.is_stand_in(now, change.at))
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
}
