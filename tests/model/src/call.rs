//! The system calls that change files, on a real disk and on a [`Tree`].

use std::fmt;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use crate::tree::{Body, Node, Tree, lies_in, parents};

/// Each call names its path first. Any call may fail, and then changes nothing.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Call {
    Write(String, String),
    /// Writes a file that exists, and sets its modification time back.
    WriteKeepingTime(String, String),
    Append(String, String),
    Unlink(String),
    Rmdir(String),
    Mkdir(String),
    Rename(String, String),
    Exchange(String, String),
    /// The target is a name in the same folder.
    Symlink(String, String),
    Chmod(String, u32),
}

impl Call {
    pub fn perform(&self, root: &Path) -> io::Result<()> {
        let at = |path| root.join(path);
        match self {
            Self::Write(path, text) => fs::write(at(path), text),
            Self::WriteKeepingTime(path, text) => {
                let time = fs::metadata(at(path))?.modified()?;
                let mut file = File::create(at(path))?;
                file.write_all(text.as_bytes())?;
                file.set_modified(time)
            }
            Self::Append(path, text) => {
                let mut file = File::options().append(true).create(true).open(at(path))?;
                file.write_all(text.as_bytes())
            }
            Self::Unlink(path) => fs::remove_file(at(path)),
            Self::Rmdir(path) => fs::remove_dir(at(path)),
            Self::Mkdir(path) => fs::create_dir(at(path)),
            Self::Rename(from, to) => fs::rename(at(from), at(to)),
            Self::Exchange(one, other) => Ok(renameat_with(
                CWD,
                at(one),
                CWD,
                at(other),
                RenameFlags::EXCHANGE,
            )?),
            Self::Symlink(path, target) => symlink(target, at(path)),
            Self::Chmod(path, mode) => fs::set_permissions(at(path), Permissions::from_mode(*mode)),
        }
    }

    /// Does the same to a tree. Returns the paths that it reached, or None if it failed.
    pub fn apply(&self, tree: &mut Tree) -> Option<Vec<String>> {
        let paths = self.change(tree)?;
        for path in &paths {
            tree.0.entry(path.clone()).and_modify(Node::note_change);
        }
        Some(paths)
    }

    fn change(&self, tree: &mut Tree) -> Option<Vec<String>> {
        match self {
            Self::Write(path, text) => write(tree, path, |_| text.clone()),
            Self::Append(path, text) => write(tree, path, |old| format!("{old}{text}")),
            Self::WriteKeepingTime(path, text) => {
                let path = follow(tree, path)?;
                let file = tree.0.get_mut(&path).filter(|node| !node.is_folder())?;
                file.body = Body::File(text.clone());
                Some(vec![path])
            }
            Self::Unlink(path) => remove(tree, path, false),
            Self::Rmdir(path) => remove(tree, path, true),
            Self::Mkdir(path) => create(tree, path, Body::Folder),
            Self::Symlink(path, target) => create(tree, path, Body::Symlink(target.clone())),
            Self::Rename(from, to) => {
                let (from, to) = (locate(tree, from)?, locate(tree, to)?);
                let is_folder = tree.get(&from)?.is_folder();
                (!lies_in(&to, &from)).then_some(())?;
                if tree.get(&to).is_some() {
                    remove(tree, &to, is_folder)?;
                }
                let branch = tree.take(&from);
                tree.put(&to, branch);
                Some(vec![from, to])
            }
            Self::Exchange(one, other) => {
                let (one, other) = (locate(tree, one)?, locate(tree, other)?);
                tree.get(&one).and(tree.get(&other))?;
                (!lies_in(&one, &other) && !lies_in(&other, &one)).then_some(())?;
                let (first, second) = (tree.take(&one), tree.take(&other));
                tree.put(&other, first);
                tree.put(&one, second);
                Some(vec![one, other])
            }
            Self::Chmod(path, mode) => {
                let path = follow(tree, path)?;
                tree.0.get_mut(&path)?.mode = *mode;
                Some(vec![path])
            }
        }
    }
}

/// Resolves the symlinks above the last name. None unless they lead to a folder.
fn locate(tree: &Tree, path: &str) -> Option<String> {
    let Some((parent, name)) = path.rsplit_once('/') else {
        return Some(path.into());
    };
    let parent = follow(tree, parent)?;
    tree.get(&parent)?
        .is_folder()
        .then(|| format!("{parent}/{name}"))
}

/// Resolves the last name too. None if the symlinks form a loop.
fn follow(tree: &Tree, path: &str) -> Option<String> {
    let mut path = locate(tree, path)?;
    for _ in 0..=tree.0.len() {
        let Some(Body::Symlink(target)) = tree.get(&path).map(|node| &node.body) else {
            return Some(path);
        };
        let parent = parents(&path).next_back();
        path = parent.map_or(target.clone(), |parent| format!("{parent}/{target}"));
    }
    None
}

fn write(tree: &mut Tree, path: &str, edit: impl Fn(&str) -> String) -> Option<Vec<String>> {
    let path = follow(tree, path)?;
    let empty = || Node::new(Body::File(String::new()));
    let node = tree.0.entry(path.clone()).or_insert_with(empty);
    let Body::File(text) = &mut node.body else {
        return None;
    };
    *text = edit(text);
    node.time = None;
    Some(vec![path])
}

fn create(tree: &mut Tree, path: &str, body: Body) -> Option<Vec<String>> {
    let path = locate(tree, path).filter(|path| tree.get(path).is_none())?;
    tree.0.insert(path.clone(), Node::new(body));
    Some(vec![path])
}

fn remove(tree: &mut Tree, path: &str, is_folder: bool) -> Option<Vec<String>> {
    let path = locate(tree, path)?;
    (tree.get(&path)?.is_folder() == is_folder && !tree.has_children(&path)).then_some(())?;
    tree.0.remove(&path);
    Some(vec![path])
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Write(path, text) => write!(out, "printf {text:?} > {path}"),
            Self::WriteKeepingTime(path, text) => {
                write!(out, "printf {text:?} > {path} (same time)")
            }
            Self::Append(path, text) => write!(out, "printf {text:?} >> {path}"),
            Self::Unlink(path) => write!(out, "rm {path}"),
            Self::Rmdir(path) => write!(out, "rmdir {path}"),
            Self::Mkdir(path) => write!(out, "mkdir {path}"),
            Self::Rename(from, to) => write!(out, "mv -T {from} {to}"),
            Self::Exchange(one, other) => write!(out, "mv -T --exchange {one} {other}"),
            Self::Symlink(path, target) => write!(out, "ln -sT {target} {path}"),
            Self::Chmod(path, mode) => write!(out, "chmod {mode:o} {path}"),
        }
    }
}
