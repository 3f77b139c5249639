//! Gives a file its old version, merged with later edits where there are any.

use std::io;

use super::{Entry, Reverter};
use crate::model::{Content, Kind, Loss, Role, Version};
use crate::plan::tree::NodeId;
use crate::plan::{Pick, Source, Why, merge};

impl<'a> Reverter<'a, '_> {
    /// Gives a node its old content, mode and owner. Returns it, or the node that has replaced it.
    pub(super) fn rewrite(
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
        let is_remade = !entry.change.is_move && !old.status.is_same_file(&new.status);
        // Any folder can get the mode back, and that does not make it the old folder.
        let is_only_a_mode = old.status.is_folder() && !entry.change.is_move && !is_remade;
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
        } else if entry.is_as_left && !is_only_a_mode {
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
        } else if !entry.is_as_left {
            if (entry.change.is_move || entry.change.role == Role::UnchangedDatabase)
                && !self.overrides(pick, path, Why::Changed, Some(node))
            {
                return Ok(node);
            }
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
        let by_digest = || old.digest.and_then(|_| self.stored_later(pick, old));
        let source = match &old.content {
            Content::Prefix => {
                let start =
                    now.map(|node| self.tree.file(node).source.clone().cut(old.status.size));
                let is_it = |start: &Source| {
                    start.length() == Some(old.status.size)
                        && old
                            .digest
                            .is_none_or(|digest| self.versions.digest(start) == Some(digest))
                };
                start
                    .filter(is_it)
                    .or_else(by_digest)
                    .ok_or(Loss::WrittenUnseen)
            }
            // A step that empties a log keeps a copy, which starts with what an earlier one appended to.
            Content::Lost(Loss::WrittenUnseen) => by_digest().ok_or(Loss::WrittenUnseen),
            // A redo has taken it into the store again.
            Content::Lost(Loss::LinkedBack) => self.stored_later(pick, old).ok_or(Loss::LinkedBack),
            _ => self
                .versions
                .verified(pick.step, old)
                .map(|(source, altered)| {
                    if let Some(later) = altered {
                        self.note_later_content(pick);
                        (version.status, version.digest) = (later, None);
                    }
                    source
                }),
        };
        (version, source)
    }

    /// The content of `old`, where a later step has stored it.
    fn stored_later(&self, pick: Pick<'a>, old: &Version) -> Option<Source> {
        let found = self.versions.find(pick.step, pick.change()?, old).ok();
        found.filter(|it| matches!(it, Source::Stored { .. }))
    }

    fn note_later_content(&mut self, pick: Pick<'a>) {
        // Where the writer goes back too, the file does not keep that.
        if !self.overlaps.is_ender(pick) {
            self.notes.push(format!(
                "{} was written to after it was deleted, and has that later content",
                pick.path().display()
            ));
        }
    }

    pub(super) fn fill(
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
    pub(super) fn bring_back(&mut self, pick: Pick<'a>, old: &Version) -> NodeId {
        let (version, source) = self.content_of(pick, old, None);
        let node = self.node_for(version.clone(), false);
        self.fill(node, pick, version, source);
        node
    }
}
