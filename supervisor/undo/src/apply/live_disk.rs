//! The planner's view of the real disk, with the rights of the steps that it plans for.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use execgate_gate::proc::process::{self, Snapshot};
use execgate_gate::proc::rights::Rights;
use hashbrown::HashMap;
use rustix::fs::{CWD, makedev};

use crate::files::{PathWalker, content, open_to_read, status_at, wal};
use crate::git;
use crate::log::boot_id;
use crate::model::{Digest, Process, RefValue, Status, Version};
use crate::plan::{DatabaseSources, Disk, Source};

pub struct LiveDisk {
    rights: Rights,
    walker: RefCell<PathWalker>,
    /// A process that has each open file, by device and inode.
    holders: OnceCell<HashMap<(u64, u64), i32>>,
}

impl LiveDisk {
    pub fn new(rights: Rights, walker: PathWalker) -> Self {
        Self {
            rights,
            walker: walker.into(),
            holders: OnceCell::new(),
        }
    }

    /// The file of a `Stored` or `Disk` source, and how much of it counts.
    pub fn open(&self, source: &Source) -> io::Result<(File, u64)> {
        match source {
            Source::Stored { file, length, .. } => Ok((open_to_read(CWD, file)?, *length)),
            Source::Disk { path, length } => Ok((
                self.rights.act(|| self.walker.borrow_mut().open(path))?,
                *length,
            )),
            Source::Text(_) | Source::Target(_) | Source::Nothing => {
                Err(io::ErrorKind::InvalidInput.into())
            }
        }
    }

    /// Writes a database as one file, and returns the digest of that.
    pub fn write_database(
        &self,
        (main, log): &DatabaseSources,
        out: &mut dyn io::Write,
    ) -> io::Result<Digest> {
        let (main, length) = self.open(main)?;
        let log = log.as_ref().map(|log| self.open(log)).transpose()?;
        let log = log.as_ref().map(|(file, length)| (file, *length));
        wal::checkpointed((&main, length), log, |chunk| out.write_all(chunk))
    }
}

/// Another user's descriptors are closed to us, but its locks are not.
fn find_holders() -> HashMap<(u64, u64), i32> {
    let locks = procfs::locks().unwrap_or_default().into_iter();
    let mut holders: HashMap<_, _> = locks
        .filter_map(|lock| Some(((makedev(lock.devmaj, lock.devmin), lock.inode), lock.pid?)))
        .collect();
    // Our own are those that a supervisor copies from.
    for pid in process::all()
        .map(|one| one.pid)
        .filter(|pid| pid.as_raw().cast_unsigned() != std::process::id())
    {
        let files = process::descriptors(pid).filter_map(|(link, _)| fs::metadata(link).ok());
        holders.extend(files.map(|file| ((file.dev(), file.ino()), pid.as_raw())));
    }
    holders
}

impl Disk for LiveDisk {
    fn version(&self, path: &Path) -> io::Result<Option<Version>> {
        self.rights.act(|| self.walker.borrow_mut().version(path))
    }

    fn names_in(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.rights
            .act(|| self.walker.borrow_mut().names_in(folder))
    }

    fn stored(&self, file: &Path) -> Option<Status> {
        status_at(CWD, file).ok()?
    }

    fn digest(&self, source: &Source) -> Option<Digest> {
        self.open(source)
            .and_then(|(file, length)| content::digest(&file, length))
            .ok()
    }

    fn text(&self, source: &Source) -> Option<Vec<u8>> {
        let (file, length) = self.open(source).ok()?;
        content::text(&file, length)
    }

    fn rows(&self, database: &DatabaseSources) -> Option<Digest> {
        self.write_database(database, &mut io::sink()).ok()
    }

    fn staged(&self, path: &Path) -> Option<u64> {
        git::staged(path, &self.rights)
    }

    fn refs(&self, repository: &Path) -> Option<BTreeMap<String, RefValue>> {
        git::read_refs(repository, &self.rights).ok()
    }

    fn is_whole(&self, repository: &Path, value: &RefValue) -> bool {
        git::is_whole(repository, &self.rights, value)
    }

    fn holder(&self, file: &Status) -> Option<String> {
        let pid = self.holders.get_or_init(find_holders).get(&file.number())?;
        let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        Some(format!("process {pid} ({})", name.trim()))
    }

    fn is_running(&self, leader: &Process) -> bool {
        let now = Snapshot::of(nix::unistd::Pid::from_raw(leader.pid));
        leader.boot == boot_id()
            && now.is_some_and(|now| now.started == leader.started && now.is_running())
    }
}
