//! The files that a task has made in temp folders and caches. Destroying those loses nothing.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use execgate_undo::capture::Target;
use execgate_undo::model::{Status, paths};

use crate::store::files::{create_private_folder, name_hash};

/// Past so many, further files count as someone else's, and are kept.
const MAX_NAMES: usize = 200_000;

/// A file's inode, and its change time or a folder's birth.
type Identity = [u8; 16];

pub struct TempFiles {
    made: BTreeSet<PathBuf>,
    /// Where the task's other supervisors have listed theirs. It goes with the task's record.
    list: Option<PathBuf>,
    listed: OnceCell<HashSet<Identity>>,
}

fn identity(file: &Status) -> Identity {
    let time = if file.is_folder() {
        file.born
    } else {
        file.changed
    };
    (u128::from(file.inode) << 64 | u128::from(time.cast_unsigned())).to_le_bytes()
}

impl TempFiles {
    pub fn new(state_dir: &Path, task: Option<&str>) -> Self {
        let list =
            |task: &str| state_dir.join(format!("tasks/{}.temp", name_hash(task.as_bytes(), 12)));
        Self {
            made: BTreeSet::new(),
            list: task.map(list),
            listed: OnceCell::new(),
        }
    }

    /// Whether the task has made the file, or is making it now.
    pub fn is_own(&mut self, target: &Target) -> bool {
        let read = || {
            let list = self
                .list
                .as_ref()
                .and_then(|list| fs::read(list).ok())
                .unwrap_or_default();
            list.as_chunks().0.iter().copied().collect()
        };
        let is_listed = |file: Status| self.listed.get_or_init(read).contains(&identity(&file));
        let is_own = self.made.contains(target.path) || target.status.is_none_or(is_listed);
        if is_own && self.made.len() < MAX_NAMES {
            self.made.insert(target.path.to_owned());
        }
        is_own
    }

    /// To be called when a file is deleted, or with `to` when it is moved.
    pub fn on_leaving(&mut self, target: &Target, to: Option<&Path>) {
        let from = target.path;
        // A folder's removal often fails, and is tried again once it is empty.
        if to.is_none() && target.status.is_some_and(|it| it.is_folder()) || !self.made.remove(from)
        {
            return;
        }
        if let Some(to) = to {
            let inside = self
                .made
                .range(from.to_owned()..)
                .take_while(|path| paths::lies_in(path, from));
            for path in Vec::from_iter(inside.cloned()) {
                self.made.remove(&path);
                self.made.insert(paths::rebased(&path, from, to));
            }
        }
    }

    /// Tells the task's later supervisors of the files that are still there.
    pub fn share(&mut self) -> io::Result<()> {
        let Some(list) = &self.list else {
            return Ok(());
        };
        let found = self.made.iter().filter_map(|path| Target::at(path).status);
        let all: Vec<u8> = found.flat_map(|file| identity(&file)).collect();
        if all.is_empty() {
            return Ok(());
        }
        create_private_folder(list.parent().unwrap_or(list))?;
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(list)?
            .write_all(&all)
    }
}
