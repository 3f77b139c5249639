//! All that the planner may ask about the world. It only reads, so a test can keep it in memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::DatabaseSources;
use crate::model::{Digest, Process, RefValue, Status, StepId, Version};

/// Where the content of a version is to be had.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The first `length` bytes of a file in the store.
    Stored {
        step: StepId,
        file: Rc<Path>,
        length: u64,
        /// Whether it is the deleted file itself, which can be linked back.
        is_link: bool,
        /// Whether someone has gone on writing to it, and should find it under its name again.
        is_in_use: bool,
    },
    /// The first `length` bytes of what is at this path before the undo.
    Disk { path: PathBuf, length: u64 },
    /// The result of a merge.
    Text(Rc<[u8]>),
    /// A symlink's target.
    Target(PathBuf),
    /// A folder or a FIFO has no content.
    Nothing,
}

pub trait Disk {
    /// What is at `path`, with no digest. No symlink is followed.
    fn version(&self, path: &Path) -> io::Result<Option<Version>>;

    fn names_in(&self, folder: &Path) -> io::Result<Vec<OsString>>;

    /// A file in the store.
    fn stored(&self, file: &Path) -> Option<Status>;

    /// For a `Stored` or `Disk` source. None if it cannot be read.
    fn digest(&self, source: &Source) -> Option<Digest>;

    /// For a `Stored` or `Disk` source. None if it is no text.
    fn text(&self, source: &Source) -> Option<Vec<u8>>;

    /// The digest that the main file of a database would have after a checkpoint.
    fn rows(&self, database: &DatabaseSources) -> Option<Digest>;

    /// A digest of what is staged in git's index at `path`.
    fn staged(&self, path: &Path) -> Option<u64>;

    fn refs(&self, repository: &Path) -> Option<BTreeMap<String, RefValue>>;

    /// Whether the repository has all the objects that `value` needs.
    fn is_whole(&self, repository: &Path, value: &RefValue) -> bool;

    /// The name and id of a process that has this file open.
    fn holder(&self, file: &Status) -> Option<String>;

    fn is_running(&self, process: &Process) -> bool;
}
