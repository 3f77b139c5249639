//! Looks at what a step has left at a name. Edited text is stored there and then, since a merge
//! needs it and a person may save over it at any moment.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::draft::{Draft, FolderId};
use super::journal::SlotId;
use super::step::stored_name;
use super::units::is_database;
use crate::files::content::{self, MAX_TEXT_BYTES};
use crate::files::{PathWalker, create, status_of, wal};
use crate::model::{Actor, Content, Digest, Header, Kind, Role, Status, Version, database};

/// A larger file that a step has written is not read. Its inode and change time stand for it.
pub const MAX_DIGEST_BYTES: u64 = 64 << 20;
/// The same for a file that was only moved, since moving takes no time that could hide the reading.
const MAX_MOVED_DIGEST_BYTES: u64 = 256 << 10;

pub struct Observer<'a> {
    walker: PathWalker,
    header: &'a Header,
    /// The step's folder. Without it nothing is stored.
    folder: Option<PathBuf>,
    /// The last folder that was found to be gone. After `rm -r`, most are.
    gone: Option<FolderId>,
}

impl<'a> Observer<'a> {
    pub fn new(walker: PathWalker, header: &'a Header, folder: Option<PathBuf>) -> Self {
        Self {
            walker,
            header,
            folder,
            gone: None,
        }
    }

    /// What is at a slot now, with no digest.
    pub fn find(&mut self, draft: &Draft, slot: SlotId) -> io::Result<Option<Version>> {
        let folder = Some(draft[slot].folder);
        let Some(path) = (folder != self.gone)
            .then(|| draft.path_now(slot))
            .flatten()
        else {
            return Ok(None);
        };
        let found = self.walker.version(&path)?;
        self.gone = folder.filter(|_| !self.walker.has_folder());
        Ok(found.filter(|one| one.status.kind() != Kind::Socket))
    }

    /// Adds the digest and the text to what has been found at a slot.
    pub fn read(&mut self, draft: &Draft, slot: SlotId, mut version: Version) -> Version {
        if database::is_wal(Path::new(&draft[slot].name))
            && let Some(digest) =
                (draft.path_now(slot)).and_then(|it| self.rows(&it, &version.status))
        {
            version.content = Content::Wal(digest);
        }
        let is_read = version.status.is_file()
            && version.status.size <= most_to_read(draft, slot, &version.status);
        let Some(path) = is_read.then(|| draft.path_now(slot)).flatten() else {
            return version;
        };
        let size = version.status.size;
        // The store must not show what the step's own user cannot read.
        let is_wanted =
            self.header.actor != Actor::Background && is_edit(draft, slot, &version.status);
        let open = || self.header.rights.act(|| self.walker.open(&path)).ok();
        match is_wanted
            .then(open)
            .flatten()
            .and_then(|file| content::text(&file, size))
        {
            Some(text) => {
                version.digest = Some(content::digest_of(&text));
                let name = stored_name(slot, 'a', &path);
                if self
                    .folder
                    .as_ref()
                    .is_some_and(|it| store(&it.join(&name), &text).is_ok())
                {
                    version.content = Content::Copy(name);
                }
            }
            None => {
                let digest = |file: File| content::digest(&file, size);
                version.digest = self.walker.open(&path).and_then(digest).ok();
            }
        }
        version
    }

    /// The digest of the database whose `-wal` is at `path`.
    fn rows(&mut self, path: &Path, left: &Status) -> Option<Digest> {
        (left.is_file() && (1..=MAX_DIGEST_BYTES).contains(&left.size)).then_some(())?;
        let main_path = database::main_file(path);
        let (main, log) = (
            self.walker.open(main_path).ok()?,
            self.walker.open(path).ok()?,
        );
        let status = status_of(&main).ok()?;
        (status.size <= MAX_DIGEST_BYTES && is_database(main_path, &status)).then_some(())?;
        let digest = wal::checkpointed((&main, status.size), Some((&log, left.size)), |_| Ok(()));
        // A commit that came meanwhile is not the step's.
        let is_as_left = status_of(&log).ok()?.is_untouched_since(left);
        digest.ok().filter(|_| is_as_left)
    }
}

fn most_to_read(draft: &Draft, slot: SlotId, file: &Status) -> u64 {
    let is_unwritten = |&old: &SlotId| {
        let old = draft[old].before.as_ref();
        old.is_some_and(|old| old.content == Content::NotStored)
    };
    match draft.old_names(file).find(is_unwritten) {
        _ if draft[slot].role == Role::GitHistory && draft[slot].before.is_none() => 0,
        Some(old) if old == slot => 0,
        Some(_) => MAX_MOVED_DIGEST_BYTES,
        None => MAX_DIGEST_BYTES,
    }
}

/// Whether `file` takes the place of a stored version that could be merged.
fn is_edit(draft: &Draft, slot: SlotId, file: &Status) -> bool {
    let is_replaced = |old: &Version| {
        old.stored_as().is_some()
            && old.status.size <= MAX_TEXT_BYTES
            && !file.is_untouched_since(&old.status)
    };
    let mut olds = draft.old_names(file).chain([slot]);
    draft[slot].role == Role::Ordinary
        && olds.any(|old| draft[old].before.as_deref().is_some_and(is_replaced))
}

/// A job may have left another text here before.
fn store(path: &Path, text: &[u8]) -> io::Result<()> {
    let again = |_| fs::remove_file(path).and_then(|()| create(CWD, path));
    create(CWD, path).or_else(again)?.write_all(text)
}
