//! Puts a file or folder back under its old name, and deals with what is in the way.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::Reverter;
use crate::model::paths;
use crate::plan::tree::{NodeId, ROOT, Standing};
use crate::plan::{Pick, Source, Why};

impl<'a> Reverter<'a, '_> {
    pub(super) fn put(&mut self, node: NodeId, path: &Path, pick: Pick<'a>) -> io::Result<()> {
        let (mut folder, mut names) = (ROOT, paths::names(path));
        let Some(last) = names.next_back() else {
            return Ok(());
        };
        for name in names {
            let there = self.tree.slot(folder, name)?.wanted;
            if there.is_none_or(|there| !self.tree.is_folder(there)) {
                // A private folder must not come back open to all.
                let missing = self.tree.path(folder).unwrap_or_default().join(name);
                let moved = self.moved_folders(pick.step);
                let old = moved.get(&*missing).and_then(|(_, it)| it.before.as_ref());
                let implied = self.tree.add_implied_folder(old.map(|old| old.status.mode));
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
        let file = self.tree.file(node);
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
        // A loss is reported as one, and then nothing is put here.
        if self.are_alike(node, there) || !file.lost.is_empty() || self.gives_way(there, pick)? {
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
                Some(own) if !self.are_alike(own, child) && !self.yields(child)? => {
                    let path = self.tree.path(own).unwrap_or_default();
                    self.overrides(pick, &path, Why::InTheWay, Some(child));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn are_alike(&self, one: NodeId, other: NodeId) -> bool {
        let (one, other) = (self.tree.file(one), self.tree.file(other));
        one.version.status.mode == other.version.status.mode
            && self.versions.are_equal(&one.source, &other.source)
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
