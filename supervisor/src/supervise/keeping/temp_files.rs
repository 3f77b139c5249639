//! The files that a task has made in temp folders and caches. Destroying those loses nothing.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use execgate_undo::capture::Target;
use execgate_undo::model::{Status, paths};

use super::actors::OriginId;
use crate::output::files::{create_private_folder, name_hash};

/// Past so many, further files count as someone else's, and are kept.
const MAX_NAMES: usize = 200_000;

/// A file's inode, and its change time or a folder's birth.
type Identity = [u8; 16];

pub struct TempFiles {
    /// The names that running commands and the harness have made, and may still be writing.
    made: BTreeMap<PathBuf, OriginId>,
    /// Where the task's other supervisors have listed theirs. It goes with the task's record.
    list: Option<PathBuf>,
    listed: OnceCell<HashSet<Identity>>,
    /// What ended commands have left. Once someone has changed one, it is no longer here.
    left: HashSet<Identity>,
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
            made: BTreeMap::new(),
            list: task.map(list),
            listed: OnceCell::new(),
            left: HashSet::new(),
        }
    }

    /// Whether the task has made the file, or nothing is there.
    pub fn is_own(&self, target: &Target) -> bool {
        let read = || {
            let list = self
                .list
                .as_ref()
                .and_then(|list| fs::read(list).ok())
                .unwrap_or_default();
            list.as_chunks().0.iter().copied().collect()
        };
        let is_left =
            |file| self.left.contains(&file) || self.listed.get_or_init(read).contains(&file);
        self.made.contains_key(target.path)
            || target.status.is_none_or(|file| is_left(identity(&file)))
    }

    /// For a name that is made or written, and holds nothing that is not the task's own.
    pub fn claim(&mut self, path: &Path, origin: OriginId) {
        if self.made.len() < MAX_NAMES {
            self.made.insert(path.to_owned(), origin);
        }
    }

    /// For a name that is deleted, or is given a file that is not the task's own.
    pub fn forget(&mut self, path: &Path) {
        self.made.remove(path);
    }

    pub fn on_move(&mut self, from: &Path, to: &Path) {
        let inside = self.made.range(from.to_owned()..).map(|(path, _)| path);
        for path in Vec::from_iter(
            inside
                .take_while(|path| paths::lies_in(path, from))
                .cloned(),
        ) {
            let moved = self
                .made
                .remove(&path)
                .map(|origin| (paths::rebased(&path, from, to), origin));
            self.made.extend(moved);
        }
    }

    /// Notes the files that a command has left as they are now, also for the task's other supervisors.
    pub fn on_end(&mut self, origin: OriginId) -> io::Result<()> {
        let own = self.made.extract_if(.., |_, maker| *maker == origin);
        let left =
            Vec::from_iter(own.filter_map(|(path, _)| Some(identity(&Target::at(&path).status?))));
        self.left
            .extend(left.iter().take(MAX_NAMES.saturating_sub(self.left.len())));
        let Some(list) = self.list.as_ref().filter(|_| !left.is_empty()) else {
            return Ok(());
        };
        create_private_folder(list.parent().unwrap_or(list))?;
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(list)?
            .write_all(left.as_flattened())
    }
}
