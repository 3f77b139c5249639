//! A virtual copy of the disk, read as far as it is needed. The planner edits it freely, and each
//! name remembers what was found there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hashbrown::HashMap;

use super::Pick;
use super::disk::{Disk, Source};
use crate::model::{Content, Loss, Role, Status, Version, paths};

pub type NodeId = usize;
pub type FileId = usize;
pub type Name = Rc<OsStr>;
pub const ROOT: NodeId = 0;

/// A name in a folder.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub found: Option<NodeId>,
    pub wanted: Option<NodeId>,
}

/// A file or folder under one name. It keeps its id when it moves.
pub struct Node<'a> {
    pub file: FileId,
    /// Where it is on disk. None if the undo has to make it.
    pub origin: Option<PathBuf>,
    /// Its folder and name in the virtual tree. None once it is taken out.
    pub place: Option<(NodeId, Name)>,
    pub slots: BTreeMap<Name, Slot>,
    pub standing: Standing,
    /// The last change that was taken back here.
    pub cause: Option<Pick<'a>>,
    is_listed: bool,
}

/// How firmly a node holds its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Firm,
    /// A step made it, and it stays unless something old needs its name.
    Yields,
    /// A folder that a step made. It goes at the end, unless it still holds something.
    GoesIfEmpty,
    /// It is out of the tree, and will be put back elsewhere.
    Lifted,
}

/// What the names of one file share.
pub struct File<'a> {
    pub found: Option<Status>,
    /// The version that it stands for now. Its mode, owner and time are the wanted ones.
    pub version: Version,
    pub source: Source,
    /// It holds later edits, so it is not exactly any old version.
    pub is_merged: bool,
    /// A folder that is only made because something has to go into it.
    pub is_implied: bool,
    /// The changes whose old content it should have, and cannot get.
    pub lost: Vec<(Pick<'a>, Loss)>,
    /// For git's index, what is staged, once that differs from the disk.
    pub staged: Option<u64>,
}

pub struct Tree<'a> {
    pub nodes: Vec<Node<'a>>,
    pub files: Vec<File<'a>>,
    disk: &'a dyn Disk,
    /// The files on disk that have several names.
    shared: HashMap<(u64, u64), FileId>,
}

impl<'a> Tree<'a> {
    pub fn new(disk: &'a dyn Disk) -> Self {
        let mut tree = Self {
            nodes: Vec::new(),
            files: Vec::new(),
            disk,
            shared: HashMap::new(),
        };
        let root = tree.add_implied_folder(None);
        tree.nodes[root].origin = Some("/".into());
        tree
    }

    pub fn file(&self, node: NodeId) -> &File<'a> {
        &self.files[self.nodes[node].file]
    }

    pub fn file_mut(&mut self, node: NodeId) -> &mut File<'a> {
        &mut self.files[self.nodes[node].file]
    }

    pub fn is_folder(&self, node: NodeId) -> bool {
        self.file(node).version.status.is_folder()
    }

    pub fn role(&self, node: NodeId) -> Role {
        let change = self.nodes[node].cause.and_then(Pick::change);
        change.map_or(Role::Ordinary, |change| change.role)
    }

    pub fn add_file(&mut self, version: Version, source: Source) -> FileId {
        self.files.push(File {
            found: None,
            version,
            source,
            is_merged: false,
            is_implied: false,
            lost: Vec::new(),
            staged: None,
        });
        self.files.len() - 1
    }

    /// A node that is not yet in the tree.
    pub fn add_node(&mut self, file: FileId) -> NodeId {
        self.nodes.push(Node {
            file,
            origin: None,
            place: None,
            slots: BTreeMap::new(),
            standing: Standing::Firm,
            cause: None,
            is_listed: false,
        });
        self.nodes.len() - 1
    }

    pub fn add_implied_folder(&mut self, mode: Option<u32>) -> NodeId {
        let mode = mode.unwrap_or(0o040_777);
        let file = self.add_file(
            Version::of(Status {
                mode,
                ..Status::default()
            }),
            Source::Nothing,
        );
        self.files[file].is_implied = true;
        self.add_node(file)
    }

    fn add_found(&mut self, path: PathBuf, version: Version) -> NodeId {
        let status = version.status;
        let has_twins = status.links > 1 && status.is_file();
        let known = self
            .shared
            .get(&status.number())
            .copied()
            .filter(|_| has_twins);
        let file = known.unwrap_or_else(|| {
            let source = found_source(&path, &version);
            let file = self.add_file(version, source);
            self.files[file].found = Some(status);
            self.shared
                .extend(has_twins.then_some((status.number(), file)));
            file
        });
        let node = self.add_node(file);
        self.nodes[node].origin = Some(path);
        node
    }

    /// Reads the name from the disk the first time.
    pub fn slot(&mut self, folder: NodeId, name: &OsStr) -> io::Result<Slot> {
        if let Some(&slot) = self.nodes[folder].slots.get(name) {
            return Ok(slot);
        }
        let origin = self.nodes[folder]
            .origin
            .as_ref()
            .filter(|_| self.is_folder(folder));
        let Some(path) = origin.map(|origin| origin.join(name)) else {
            return Ok(Slot::default());
        };
        let version = self
            .disk
            .version(&path)
            .map_err(|error| naming(&path, &error))?;
        let found = version.map(|version| self.add_found(path, version));
        let name = Name::from(name);
        found.inspect(|&node| self.nodes[node].place = Some((folder, name.clone())));
        let slot = Slot {
            found,
            wanted: found,
        };
        self.nodes[folder].slots.insert(name, slot);
        Ok(slot)
    }

    pub fn find(&mut self, path: &Path) -> io::Result<Option<NodeId>> {
        let mut node = ROOT;
        for name in paths::names(path) {
            match self.slot(node, name)?.wanted {
                Some(child) => node = child,
                None => return Ok(None),
            }
        }
        Ok(Some(node))
    }

    /// Every name in a folder, those on disk included.
    pub fn all_slots(&mut self, folder: NodeId) -> io::Result<Vec<(Name, Slot)>> {
        let node = &self.nodes[folder];
        if let Some(origin) = node
            .origin
            .as_ref()
            .filter(|_| !node.is_listed && self.is_folder(folder))
        {
            for name in self
                .disk
                .names_in(origin)
                .map_err(|error| naming(origin, &error))?
            {
                self.slot(folder, &name)?;
            }
            self.nodes[folder].is_listed = true;
        }
        Ok(self.nodes[folder].slots.clone().into_iter().collect())
    }

    pub fn children(&mut self, folder: NodeId) -> io::Result<Vec<(Name, NodeId)>> {
        let slots = self.all_slots(folder)?.into_iter();
        Ok(slots
            .filter_map(|(name, slot)| Some((name, slot.wanted?)))
            .collect())
    }

    /// Takes a node out, with all that is in it.
    pub fn detach(&mut self, node: NodeId, cause: Option<Pick<'a>>) {
        if let Some((folder, name)) = self.nodes[node].place.take() {
            self.nodes[folder].slots.entry(name).or_default().wanted = None;
        }
        self.nodes[node].cause = cause;
    }

    /// The name has to be free, and to have been looked at.
    pub fn attach(&mut self, node: NodeId, folder: NodeId, name: &OsStr, cause: Option<Pick<'a>>) {
        let slot = self.nodes[folder].slots.entry(name.into());
        let name = slot.key().clone();
        slot.or_default().wanted = Some(node);
        let node = &mut self.nodes[node];
        (node.place, node.cause) = (Some((folder, name)), cause);
    }

    /// Where a node is now. None if it, or a folder above it, has been taken out.
    pub fn path(&self, mut node: NodeId) -> Option<PathBuf> {
        let mut names = Vec::new();
        while node != ROOT {
            let (folder, name) = self.nodes[node].place.as_ref()?;
            names.push(&**name);
            node = *folder;
        }
        Some(paths::from_end(names.into_iter()))
    }
}

/// The content of what is on disk at `path`.
pub fn found_source(path: &Path, found: &Version) -> Source {
    match &found.content {
        Content::Target(target) => Source::Target(target.clone()),
        _ if found.status.is_file() => Source::Disk {
            path: path.into(),
            length: found.status.size,
        },
        _ => Source::Nothing,
    }
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        format!("cannot look at {}: {error}", path.display()),
    )
}
