//! From the edited virtual tree to the operations that make the disk so.
//!
//! They go from the top down, so that a folder is in its place before anything goes into it. What
//! is in the way, but still holds something that is needed, waits beside it under another name.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};

use super::Pick;
use super::disk::Source;
use super::tree::{FileId, Name, NodeId, ROOT, Slot, Tree};
use super::versions::Versions;
use crate::model::{Role, Status, paths};

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// As it is when the operation's turn comes.
    pub path: PathBuf,
    pub action: Action,
}

impl Operation {
    /// The names that it changes.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let to = if let Action::MoveTo(to) = &self.action {
            Some(&**to)
        } else {
            None
        };
        [&*self.path].into_iter().chain(to)
    }
}

/// A `Status` here holds the wanted kind, mode, owner and modification time.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// With this mode, less the umask.
    MakeFolder(u32),
    /// Makes a file, symlink or FIFO.
    Put {
        source: Source,
        wanted: Status,
        replaces: bool,
    },
    /// Makes another name for the file at `twin`.
    Link {
        twin: PathBuf,
        replaces: bool,
    },
    /// Gives the file other content, in place. A `Disk` source is the file itself, to be cut.
    Rewrite {
        source: Source,
        wanted: Status,
    },
    SetAttributes(Status),
    /// Moves it to a name that is free.
    MoveTo(PathBuf),
    /// A file, or a folder that is empty.
    Remove,
}

/// Something on disk that the plan changes.
pub struct Affected<'a> {
    /// Before the first operation.
    pub path: PathBuf,
    pub status: Status,
    pub fate: Fate,
    pub cause: Option<Pick<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Removed,
    Rewritten,
    /// It is moved, or gets other attributes, and loses nothing.
    Touched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Restored,
    Merged,
    Removed,
}

/// A line of the result. A folder has one only if nothing in it has.
pub struct Reported {
    pub path: PathBuf,
    pub verb: Verb,
    pub role: Role,
}

#[derive(Default)]
pub struct Work<'a> {
    pub operations: Vec<Operation>,
    pub affected: Vec<Affected<'a>>,
    pub reported: Vec<Reported>,
}

struct Writer<'a, 't> {
    tree: &'t mut Tree<'a>,
    versions: &'t Versions<'a>,
    work: Work<'a>,
    /// The folder and name of each node that exists once the operations so far are done.
    places: HashMap<NodeId, (NodeId, Name)>,
    /// A node of each file that has its wanted content.
    finished: HashMap<FileId, NodeId>,
    /// What goes at the end, since it holds something that has yet to move.
    doomed: Vec<NodeId>,
    /// The folders that get their attributes at the end, parents first.
    folders: Vec<NodeId>,
}

pub fn write<'a>(tree: &mut Tree<'a>, versions: &Versions<'a>) -> io::Result<Work<'a>> {
    let mut writer = Writer {
        tree,
        versions,
        work: Work::default(),
        places: HashMap::new(),
        finished: HashMap::new(),
        doomed: Vec::new(),
        folders: Vec::new(),
    };
    writer.spare_what_is_right(ROOT)?;
    for (folder, node) in writer.tree.nodes.iter().enumerate() {
        let found = node
            .slots
            .iter()
            .filter_map(|(name, slot)| Some((slot.found?, (folder, name.clone()))));
        writer.places.extend(found);
    }
    writer.fill(ROOT)?;
    for node in std::mem::take(&mut writer.doomed) {
        writer.remove(node, None)?;
    }
    for node in std::mem::take(&mut writer.folders).into_iter().rev() {
        writer.add(
            node,
            Action::SetAttributes(writer.tree.file(node).version.status),
        );
    }
    let mut work = writer.work;
    // A node that has lost its place gets the path of the root, which no step moves or removes.
    let is_root = |path: &Path| path.parent().is_none();
    let is_astray = |one: &Operation| {
        !matches!(one.action, Action::SetAttributes(_)) && one.paths().any(is_root)
    };
    if work.operations.iter().any(is_astray) {
        return Err(io::Error::other(
            "the plan is unsound, so nothing was changed; undo fewer steps at a time",
        ));
    }
    let paths = work
        .reported
        .iter()
        .flat_map(|one| one.path.ancestors().skip(1));
    let parents: HashSet<PathBuf> = HashSet::<&Path>::from_iter(paths)
        .into_iter()
        .map(Into::into)
        .collect();
    let moved: HashSet<_> = work
        .operations
        .iter()
        .filter_map(|one| one.paths().nth(1))
        .collect();
    work.reported
        .retain(|one| !parents.contains(&one.path) || moved.contains(&*one.path));
    drop(moved);
    work.reported.sort_by(|one, other| {
        (&one.path, one.verb == Verb::Removed).cmp(&(&other.path, other.verb == Verb::Removed))
    });
    work.reported
        .dedup_by(|later, first| later.path == first.path);
    Ok(work)
}

impl<'a> Writer<'a, '_> {
    /// Where the tree wants something new that is just what is there, that stays.
    fn spare_what_is_right(&mut self, folder: NodeId) -> io::Result<()> {
        for (name, Slot { found, wanted }) in self.tree.nodes[folder].slots.clone() {
            let Some(mut node) = wanted else {
                continue;
            };
            if let Some(found) = found.filter(|&found| self.can_serve_as(found, node)) {
                for (name, child) in self.tree.children(found)? {
                    self.tree.detach(child, self.tree.nodes[found].cause);
                    self.tree.slot(found, &name)?;
                }
                for (name, child) in self.tree.children(node)? {
                    self.tree.slot(found, &name)?;
                    self.tree
                        .attach(child, found, &name, self.tree.nodes[child].cause);
                }
                let (cause, new) = (self.tree.nodes[node].cause, self.tree.file(node));
                let wanted = (new.version.clone(), new.source.clone(), new.is_merged);
                let file = self.tree.file_mut(found);
                (file.version, file.source, file.is_merged) = wanted;
                self.tree.detach(node, None);
                // It may still hang in a folder that has been taken out.
                self.tree.detach(found, None);
                self.tree.attach(found, folder, &name, cause);
                node = found;
            }
            self.spare_what_is_right(node)?;
        }
        Ok(())
    }

    fn can_serve_as(&self, found: NodeId, wanted: NodeId) -> bool {
        let (old, new) = (self.tree.file(found), self.tree.file(wanted));
        let is_alone = |status: &Status| status.is_folder() || status.links <= 1;
        let is_spare = self.tree.nodes[wanted].origin.is_none() && self.tree.path(found).is_none();
        // Through a second name, only the attributes that it has already are harmless.
        let is_harmless = |now: Status| {
            let wanted = &new.version.status;
            is_alone(&now) && is_alone(wanted)
                || now.looks_like(wanted) && now.access() == wanted.access()
        };
        // The virtual tree may have rewritten it before taking it out.
        let on_disk = match old.found.zip(self.tree.nodes[found].origin.clone()) {
            Some((now, path)) if now.is_file() && is_alone(&now) => Source::Disk {
                path,
                length: now.size,
            },
            _ => old.source.clone(),
        };
        is_spare
            && !new.is_implied
            && old.version.status.kind() == new.version.status.kind()
            && old.found.is_some_and(is_harmless)
            && self.versions.are_equal(&on_disk, &new.source)
    }

    fn path(&self, node: NodeId) -> PathBuf {
        let places = std::iter::successors(self.places.get(&node), |(folder, _)| {
            self.places.get(folder)
        });
        paths::from_end(places.map(|(_, name)| &**name))
    }

    fn add(&mut self, node: NodeId, action: Action) {
        let path = self.path(node);
        self.work.operations.push(Operation { path, action });
    }

    fn affect(&mut self, node: NodeId, fate: Fate, cause: Option<Pick<'a>>) {
        let both = self.tree.nodes[node]
            .origin
            .clone()
            .zip(self.tree.file(node).found);
        let cause = self.tree.nodes[node].cause.or(cause);
        self.work
            .affected
            .extend(both.map(|(path, status)| Affected {
                path,
                status,
                fate,
                cause,
            }));
    }

    fn report(&mut self, node: NodeId, path: PathBuf, verb: Verb, role: Role) {
        if !self.tree.file(node).is_implied {
            self.work.reported.push(Reported { path, verb, role });
        }
    }

    /// `folder` is in its place.
    fn fill(&mut self, folder: NodeId) -> io::Result<()> {
        for (name, Slot { found, wanted }) in self.tree.nodes[folder].slots.clone() {
            let place = (folder, name);
            let unwanted =
                found.filter(|node| Some(*node) != wanted && self.places.get(node) == Some(&place));
            let is_new_file =
                |node: NodeId| self.tree.nodes[node].origin.is_none() && !self.tree.is_folder(node);
            let mut replaces = false;
            match unwanted {
                Some(old) if self.holds_needed(old) => {
                    self.doomed
                        .extend(self.tree.path(old).is_none().then_some(old));
                    if wanted.is_some() {
                        self.relocate(
                            old,
                            (
                                folder,
                                OsStr::new(&format!(
                                    ".execgate-aside-{}-{old}",
                                    std::process::id()
                                ))
                                .into(),
                            ),
                        );
                    }
                }
                Some(old) if !self.tree.is_folder(old) && wanted.is_some_and(is_new_file) => {
                    self.give_up(old, None);
                    replaces = true;
                }
                Some(old) => self.remove(old, None)?,
                None => {}
            }
            if let Some(node) = wanted {
                self.place(node, place, found == wanted, replaces);
                self.fill(node)?;
            }
        }
        Ok(())
    }

    /// Whether it, or something that is still in it, has a place in the wanted tree.
    fn holds_needed(&self, node: NodeId) -> bool {
        let is_inside = |child: &NodeId| {
            self.places
                .get(child)
                .is_some_and(|(folder, _)| *folder == node)
        };
        let found = self.tree.nodes[node]
            .slots
            .values()
            .filter_map(|slot| slot.found);
        self.tree.path(node).is_some()
            || found
                .filter(is_inside)
                .any(|child| self.holds_needed(child))
    }

    fn relocate(&mut self, node: NodeId, place: (NodeId, Name)) {
        self.add(node, Action::MoveTo(self.path(place.0).join(&*place.1)));
        self.places.insert(node, place);
    }

    fn place(&mut self, node: NodeId, place: (NodeId, Name), is_there: bool, replaces: bool) {
        let (id, file) = (self.tree.nodes[node].file, self.tree.file(node));
        let (wanted, source, is_implied) =
            (file.version.status, file.source.clone(), file.is_implied);
        let verb = if file.is_merged {
            Verb::Merged
        } else {
            Verb::Restored
        };
        let mut has_changed = !is_there;
        if self.tree.nodes[node].origin.is_some() {
            if !is_there {
                self.relocate(node, place);
                self.affect(node, Fate::Touched, None);
            }
            has_changed |= self.update(node);
        } else {
            self.places.insert(node, place);
            let action = match self.finished.get(&id) {
                Some(&twin) => Action::Link {
                    twin: self.path(twin),
                    replaces,
                },
                None if is_implied => Action::MakeFolder(wanted.mode & 0o777 | 0o700),
                None if wanted.is_folder() => Action::MakeFolder(0o700),
                None => Action::Put {
                    source,
                    wanted,
                    replaces,
                },
            };
            self.add(node, action);
            self.finished
                .extend((wanted.links > 1).then_some((id, node)));
            self.folders
                .extend((wanted.is_folder() && !is_implied).then_some(node));
        }
        // What only went along into a folder that came back is where it was.
        if has_changed && self.tree.nodes[node].cause.is_some() {
            self.report(node, self.path(node), verb, self.tree.role(node));
        }
    }

    /// Brings a file that is on disk up to date. Returns whether it was not.
    fn update(&mut self, node: NodeId) -> bool {
        let (id, file) = (self.tree.nodes[node].file, self.tree.file(node));
        let (Some(found), Some(path)) = (file.found, self.tree.nodes[node].origin.clone()) else {
            return false;
        };
        let (wanted, source, length) = (file.version.status, file.source.clone(), found.size);
        let has_content = !found.is_file()
            || matches!(source, Source::Disk { length, .. } if length == found.size)
            // The log takes a new time for a change only after a write, and a redo has to find it.
            || found.modified == wanted.modified && self.versions.are_equal(&source, &Source::Disk { path, length });
        if has_content && (found.access(), found.modified) == (wanted.access(), wanted.modified) {
            return false;
        }
        self.affect(
            node,
            if has_content {
                Fate::Touched
            } else {
                Fate::Rewritten
            },
            None,
        );
        if self.finished.insert(id, node).is_none() {
            match has_content {
                true if found.is_folder() => self.folders.push(node),
                true => self.add(node, Action::SetAttributes(wanted)),
                false => self.add(node, Action::Rewrite { source, wanted }),
            }
        }
        true
    }

    /// Notes that a node is about to lose its name.
    fn give_up(&mut self, node: NodeId, cause: Option<Pick<'a>>) {
        let file = self.tree.file(node);
        // Its other names, which we may not know, have to get the old content.
        if file.lost.is_empty()
            && file
                .found
                .is_some_and(|found| found.is_file() && found.links > 1)
        {
            self.update(node);
        }
        self.affect(node, Fate::Removed, cause);
        self.places.remove(&node);
    }

    fn remove(&mut self, node: NodeId, cause: Option<Pick<'a>>) -> io::Result<()> {
        let cause = self.tree.nodes[node].cause.or(cause);
        let known = self.tree.nodes.len();
        for (name, slot) in self.tree.all_slots(node)? {
            self.places.extend(
                slot.found
                    .filter(|&child| child >= known)
                    .map(|child| (child, (node, name))),
            );
            let is_inside = |child: &NodeId| {
                self.places
                    .get(child)
                    .is_some_and(|(folder, _)| *folder == node)
            };
            if let Some(child) = slot.found.filter(is_inside) {
                self.remove(child, cause)?;
            }
        }
        let path = self.path(node);
        self.give_up(node, cause);
        self.work.operations.push(Operation {
            path,
            action: Action::Remove,
        });
        let role = cause
            .and_then(Pick::change)
            .map_or(Role::Ordinary, |change| change.role);
        self.report(
            node,
            self.tree.nodes[node].origin.clone().unwrap_or_default(),
            Verb::Removed,
            role,
        );
        Ok(())
    }
}
