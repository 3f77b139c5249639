//! A folder and all that is in it, in memory. Paths are relative, such as `a/b`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, fs, io, mem};

#[derive(Clone, Debug, Hash, PartialEq)]
pub enum Body {
    File(String),
    Folder,
    Symlink(String),
}

#[derive(Clone, Debug, Hash)]
pub struct Node {
    pub body: Body,
    pub mode: u32,
    /// The modification time, except for a folder. None stands for any, until the disk has told.
    pub time: Option<i64>,
    /// No number is used twice.
    pub inode: u64,
    /// Its own inode, except while an undo has it stand for an old file.
    pub origin: u64,
    /// Like a change time, it is new after each call on the file.
    pub changed: u64,
}

fn new_inode() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Node {
    pub fn new(body: Body) -> Self {
        let mode = match body {
            Body::File(_) => 0o644,
            Body::Folder => 0o755,
            Body::Symlink(_) => 0o777,
        };
        let inode = new_inode();
        Self {
            body,
            mode,
            time: None,
            inode,
            origin: inode,
            changed: inode,
        }
    }

    pub fn restored(&self) -> Self {
        Self {
            inode: new_inode(),
            ..self.clone()
        }
    }

    pub fn note_change(&mut self) {
        self.changed = new_inode();
    }

    pub fn is_folder(&self) -> bool {
        self.body == Body::Folder
    }

    pub fn has_kind_of(&self, other: &Self) -> bool {
        mem::discriminant(&self.body) == mem::discriminant(&other.body)
    }

    pub fn has_content_and_mode_of(&self, other: &Self) -> bool {
        (&self.body, self.mode) == (&other.body, other.mode)
    }

    /// Whether a person could not tell the two apart.
    pub fn looks_like(&self, other: &Self) -> bool {
        self.has_content_and_mode_of(other) && self.time == other.time
    }
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?} {:o}", self.body, self.mode)?;
        self.time.map_or(Ok(()), |time| write!(out, " @{time}"))
    }
}

/// Whether `path` is `folder` or lies below it.
pub fn lies_in(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The folders above `path`, outermost first.
pub fn parents(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Where `path` is once `from`, which it lies in, has moved to `to`.
pub fn rebased(path: &str, from: &str, to: &str) -> String {
    format!("{to}{}", &path[from.len()..])
}

/// A node and all below it, each with the rest of its path: `""`, `"/a"`, `"/a/b"`.
pub type Branch = Vec<(String, Node)>;

#[derive(Clone, Debug, Default)]
pub struct Tree(pub BTreeMap<String, Node>);

impl Tree {
    pub fn get(&self, path: &str) -> Option<&Node> {
        self.0.get(path)
    }

    pub fn path_of(&self, node: &Node) -> Option<&String> {
        self.0
            .iter()
            .find_map(|(path, own)| (own.inode == node.inode).then_some(path))
    }

    /// The node at `path` and all below it.
    pub fn within(&self, path: &str) -> impl Iterator<Item = (&String, &Node)> {
        self.0.iter().filter(move |(other, _)| lies_in(other, path))
    }

    pub fn has_children(&self, path: &str) -> bool {
        self.within(path).nth(1).is_some()
    }

    pub fn take(&mut self, path: &str) -> Branch {
        let taken = self.0.extract_if(.., |other, _| lies_in(other, path));
        taken
            .map(|(other, node)| (rebased(&other, path, ""), node))
            .collect()
    }

    pub fn put(&mut self, path: &str, branch: Branch) {
        let placed = branch
            .into_iter()
            .map(|(rest, node)| (format!("{path}{rest}"), node));
        self.0.extend(placed);
    }

    /// One line for each path at which `actual` is not what this tree expects.
    pub fn differences(&self, actual: &Self) -> Vec<String> {
        let show = |node: Option<&Node>| node.map_or("nothing".into(), Node::to_string);
        let differs = |path: &&String| match (self.get(path), actual.get(path)) {
            (Some(own), Some(found)) if own.time.is_none() => !own.has_content_and_mode_of(found),
            (Some(own), Some(found)) => !own.looks_like(found),
            _ => true,
        };
        let paths = BTreeSet::from_iter(self.0.keys().chain(actual.0.keys()).filter(differs));
        let line = |path: &String| {
            let (expected, found) = (show(self.get(path)), show(actual.get(path)));
            format!("{path}: expected {expected}, found {found}")
        };
        paths.into_iter().map(line).collect()
    }

    pub fn learn_times(&mut self, actual: &Self) {
        for (path, node) in &mut self.0 {
            node.time = node.time.or(actual.get(path).and_then(|found| found.time));
        }
    }

    /// Reads a real folder.
    pub fn read(root: &Path) -> io::Result<Self> {
        let mut tree = Self::default();
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder))? {
                let entry = entry?;
                let path = format!("{folder}{}", entry.file_name().display());
                let status = entry.metadata()?;
                let body = if status.is_dir() {
                    folders.push(format!("{path}/"));
                    Body::Folder
                } else if status.is_symlink() {
                    Body::Symlink(fs::read_link(entry.path())?.display().to_string())
                } else {
                    Body::File(fs::read_to_string(entry.path())?)
                };
                let time = status.mtime() * 1_000_000_000 + status.mtime_nsec();
                let (mode, time) = (status.mode() & 0o7777, (!status.is_dir()).then_some(time));
                tree.0.insert(
                    path,
                    Node {
                        mode,
                        time,
                        ..Node::new(body)
                    },
                );
            }
        }
        Ok(tree)
    }
}
