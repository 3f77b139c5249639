//! Putting one file's content into the step's folder, as a link or as a copy.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use execgate_gate::proc::file_call::Writing;
use execgate_gate::proc::rights::Rights;
use rustix::fs::{Access, AtFlags, CWD, accessat, linkat, unlinkat};
use rustix::io::Errno;

use super::databases::ReadLock;
use super::{Intent, Kept, Recorder, Target};
use crate::files::{PathWalker, content, create, name_of, open_to_read, status_of, target_of};
use crate::log::journal::{Record, SlotId};
use crate::log::{Space, stored_name};
use crate::model::{Actor, Content, Digest, Kind, Loss, Nanos, Role, Status};

/// A larger copy is left to a worker, so that other callers go on.
const MAX_QUICK_BYTES: u64 = 256 << 10;
/// A smaller file is copied even for an append, so that it can be restored whatever comes later.
const MAX_COPY_FOR_APPEND: u64 = 1 << 20;
/// A longer log is not read to see that an append has left its start alone.
const MAX_PREFIX_DIGEST: u64 = 1 << 30;
/// A larger file that is only opened for writing is copied once in a task.
pub const LARGE_BYTES: u64 = 256 << 20;
/// So much is copied of what a tool can make again, for the few files in it that have other names.
const MAX_REMAKEABLE_BYTES: u64 = 32 << 20;

type Saved = Result<(Content, Option<Digest>), Loss>;

pub fn spare_name(file: &Status) -> String {
    format!("{}-{}-{}", file.device, file.inode, file.changed)
}

/// Whether the caller's rights will make the call fail, so that nothing may be taken for it.
pub fn is_beyond(rights: &Rights, target: &Target, intent: Intent) -> bool {
    let written = match intent {
        Intent::Replace | Intent::Leave => target.path.parent(),
        Intent::Write(_) => Some(target.path),
        // Landlock does not restrict modes.
        Intent::Touch => return false,
    };
    let is_denied = |written| {
        let flags = AtFlags::EACCESS | AtFlags::SYMLINK_NOFOLLOW;
        let answer = PathWalker::default().at(written, |at, name| {
            Ok(accessat(at, name, Access::WRITE_OK, flags))
        });
        answer.is_ok_and(|answer| answer == Err(Errno::ACCESS))
    };
    !rights.may_write(target.path)
        || rights.user.is_some() && written.is_some_and(|it| rights.act(|| is_denied(it)))
}

pub fn symlink_target(target: &Target, rights: &Rights) -> Content {
    let read = match rights.is_limited() {
        true => rights.act(|| PathWalker::default().at(target.path, target_of)),
        false => target_of(target.folder, target.name),
    };
    read.unwrap_or(Content::Lost(Loss::Unreadable))
}

/// With limited rights the file is opened as its user, and checked: a name could be swapped.
fn open(target: &Target, rights: &Rights) -> Result<File, Loss> {
    if !rights.is_limited() {
        return open_to_read(target.folder, target.name).or(Err(Loss::Unreadable));
    }
    let file = rights.act(|| PathWalker::default().open(target.path));
    let is_it = |file: &File| {
        status_of(file).ok().map(|it| it.number()) == target.status.map(|it| it.number())
    };
    file.ok().filter(is_it).ok_or(Loss::Unreadable)
}

fn loss_of(error: &io::Error) -> Loss {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Loss::NoSpace,
        io::ErrorKind::UnexpectedEof => Loss::WrittenUnseen,
        _ => Loss::StoreFailed,
    }
}

impl Recorder {
    /// Makes sure that the first content of `slot`, whose file is at `target`, outlives the call.
    pub(super) fn save(&mut self, slot: SlotId, target: &Target, intent: Intent, kept: &mut Kept) {
        let Some(old) = self.draft[slot].before.as_deref().cloned() else {
            return;
        };
        let is_append = intent == Intent::Write(Writing::Appends);
        let saved = match (&old.content, old.status.kind()) {
            (Content::NotStored, Kind::Device) => Some(Err(Loss::Device)),
            (Content::NotStored, Kind::File) => match self.twin_with_copy(slot, &old.status) {
                Some(twin) => {
                    self.share(twin, slot, &old.status);
                    None
                }
                None if intent == Intent::Replace => {
                    Some(self.link_or_copy(slot, target, &old.status))
                }
                None if is_append && old.status.size > MAX_COPY_FOR_APPEND => {
                    Some(self.note_prefix(slot, target, &old.status))
                }
                None => Some(self.copy(slot, target, &old.status, intent)),
            },
            // The call that was to remove it has failed, and now the linked file itself is written.
            (Content::Link(_), _) if intent != Intent::Replace => {
                Some(self.copy(slot, target, &old.status, intent))
            }
            (Content::Prefix, _) if !is_append => {
                Some(self.copy(slot, target, &old.status, Intent::Replace))
            }
            (
                Content::NotStored
                | Content::Link(_)
                | Content::Prefix
                | Content::Copy(_)
                | Content::Target(_)
                | Content::Wal(_)
                | Content::Lost(_),
                _,
            ) => None,
        };
        if let Some(saved) = saved {
            self.note_saved(slot, saved);
        }
        let loss = self.draft[slot].before.as_ref().and_then(|old| old.loss());
        kept.loss = kept.loss.or(loss.filter(|&loss| loss != Loss::NeedsCopies));
        kept.slow.extend(self.slow.get(&slot).cloned());
    }

    fn note_saved(&mut self, slot: SlotId, saved: Saved) {
        let Some(old) = &self.draft[slot].before else {
            return;
        };
        let (content, digest) = match saved {
            // What was only to be appended to has been overwritten.
            Ok((_, Some(digest))) if old.digest.is_some_and(|first| first != digest) => {
                (Content::Lost(Loss::WrittenUnseen), old.digest)
            }
            Ok((content, digest)) => (content, digest.or(old.digest)),
            Err(loss) => (Content::Lost(loss), old.digest),
        };
        if matches!(content, Content::Copy(_) | Content::Link(_)) {
            self.largest = self.largest.max(old.status.size);
            self.stored_bytes += if old.stored_as().is_none() {
                old.status.size
            } else {
                0
            };
        }
        self.record(Record::Kept(slot, content, digest));
    }

    pub(super) fn note_finished_copies(&mut self) {
        for (slot, copy) in
            Vec::from_iter(self.slow.extract_if(|_, copy| copy.result.get().is_some()))
        {
            let content = self.draft[slot]
                .before
                .as_ref()
                .map(|old| old.content.clone());
            let saved = copy
                .wait()
                .map(|digest| (content.unwrap_or(Content::NotStored), digest));
            self.note_saved(slot, saved);
        }
    }

    fn twin_with_copy(&self, slot: SlotId, file: &Status) -> Option<SlotId> {
        let has_copy = |&twin: &SlotId| {
            let old = self.draft[twin].before.as_ref();
            twin != slot
                && old.is_some_and(|old| matches!(old.content, Content::Copy(_) | Content::Lost(_)))
        };
        self.draft.old_names(file).find(has_copy)
    }

    /// Gives `slot` what was kept for another name of the same file.
    pub(super) fn share(&mut self, twin: SlotId, slot: SlotId, file: &Status) {
        if self.twin_with_copy(slot, file) != Some(twin)
            || !self.draft.old_names(file).any(|old| old == slot)
        {
            return;
        }
        // Until it is whole, a copy has no name to link to.
        self.slow.get(&twin).inspect(|copy| copy.finish());
        self.note_finished_copies();
        let name = stored_name(slot, 'c', self.draft[slot].name.as_ref().as_ref());
        let saved = match (self.draft[twin].before.as_deref(), &self.step) {
            (Some(old), Some((_, folder))) => match old.stored_as() {
                Some(first) => linkat(folder, first, folder, &name, AtFlags::empty())
                    .map(|()| (Content::Copy(name), old.digest))
                    .or(Err(Loss::StoreFailed)),
                None => Err(old.loss().unwrap_or(Loss::StoreFailed)),
            },
            _ => Err(Loss::StoreFailed),
        };
        self.note_saved(slot, saved);
    }

    fn link(&mut self, slot: SlotId, target: &Target) -> Saved {
        let (name, rights) = (stored_name(slot, 'l', target.path), &self.header.rights);
        let (_, folder) = self.step.as_ref().ok_or(Loss::StoreFailed)?;
        let linked = match rights.is_limited() {
            true => linkat(
                CWD,
                name_of(&open(target, rights)?),
                folder,
                &name,
                AtFlags::SYMLINK_FOLLOW,
            ),
            false => linkat(target.folder, target.name, folder, &name, AtFlags::empty()),
        };
        linked
            .map(|()| (Content::Link(name), None))
            .or(Err(Loss::NeedsCopies))
    }

    /// A link to a file that keeps another name would show in its link count, and would change
    /// with it.
    fn link_or_copy(&mut self, slot: SlotId, target: &Target, old: &Status) -> Saved {
        let is_remakeable = self.draft[slot].role == Role::Remakeable;
        if self.database_lock.is_some()
            && let Ok(copy) = self.copy(slot, target, old, Intent::Replace)
        {
            return Ok(copy);
        }
        if target.status.is_some_and(|now| now.links == 1) {
            return match self.link(slot, target) {
                Err(Loss::NeedsCopies) if !is_remakeable => {
                    self.copy(slot, target, old, Intent::Replace)
                }
                linked => linked,
            };
        }
        self.remakeable_bytes += if is_remakeable { old.size } else { 0 };
        if is_remakeable && self.remakeable_bytes > MAX_REMAKEABLE_BYTES {
            return Err(Loss::NeedsCopies);
        }
        self.copy(slot, target, old, Intent::Replace)
            .or_else(
                |loss| match [Loss::NoSpace, Loss::Unreadable].contains(&loss) {
                    true => self.link(slot, target).or(Err(loss)),
                    false => Err(loss),
                },
            )
    }

    fn note_prefix(&mut self, slot: SlotId, target: &Target, old: &Status) -> Saved {
        if old.size <= MAX_PREFIX_DIGEST {
            self.slow.insert(
                slot,
                SlowCopy::new(
                    (open(target, &self.header.rights)?, MayChange::ByGrowing),
                    None,
                    old.size,
                ),
            );
        }
        Ok((Content::Prefix, None))
    }

    fn copy(&mut self, slot: SlotId, target: &Target, old: &Status, intent: Intent) -> Saved {
        self.slow.get(&slot).inspect(|digest| digest.finish());
        self.note_finished_copies();
        let (from, name) = (
            open(target, &self.header.rights)?,
            stored_name(slot, 'c', target.path),
        );
        let (step, folder) = self.step.as_ref().ok_or(Loss::StoreFailed)?;
        let bytes = match old.size {
            size @ ..=MAX_QUICK_BYTES => size,
            size => content::copy_bytes(&from, size),
        };
        if self.budget.max_copy_bytes.is_some_and(|most| bytes > most) {
            return Err(Loss::TooLarge);
        }
        // The first copy is made whatever the budget, since the newest step may pass it.
        if self.copied_bytes > 0
            && self
                .budget
                .max_bytes
                .is_some_and(|most| self.copied_bytes + bytes > most)
        {
            return Err(Loss::OverBudget);
        }
        self.copied_bytes += bytes;
        let spare = || self.store.spare_copies().join(spare_name(old));
        if bytes > LARGE_BYTES && linkat(CWD, spare(), folder, &name, AtFlags::empty()).is_ok() {
            return Ok((Content::Copy(name), None));
        }
        let to = create(folder, &name).map_err(|error| loss_of(&error))?;
        let discard = || unlinkat(folder, &name, AtFlags::empty());
        if bytes <= MAX_QUICK_BYTES {
            let digest = content::copy(&from, &to, old.size);
            if digest.is_err() {
                discard().or(Err(Loss::StoreFailed))?;
            }
            return Ok((
                Content::Copy(name),
                digest.map_err(|error| loss_of(&error))?,
            ));
        }
        if content::clone(&from, &to, old.size) {
            return Ok((Content::Copy(name), None));
        }
        discard().or(Err(Loss::StoreFailed))?;
        let needed = match self.header.actor.takes_back() {
            true => bytes,
            false => bytes.saturating_add(Space::at(&step.folder).floor()),
        };
        self.store.make_way(needed, needed);
        if Space::at(&step.folder).free < needed {
            return Err(Loss::NoSpace);
        }
        if bytes > LARGE_BYTES
            && intent == Intent::Write(Writing::MayWrite)
            && self.has_task_copied(old)
        {
            return Err(Loss::CopiedEarlier);
        }
        let may_change = match &self.database_lock {
            Some(lock) => MayChange::Safely {
                _lock: Arc::clone(lock),
            },
            None if self.draft[slot].role == Role::Database => MayChange::NotSince(old.modified),
            None => MayChange::ByGrowing,
        };
        self.slow.insert(
            slot,
            SlowCopy::new((from, may_change), Some(step.folder.join(&name)), old.size),
        );
        Ok((Content::Copy(name), None))
    }

    /// Whether an earlier command of this task has kept a version of the file.
    fn has_task_copied(&self, file: &Status) -> bool {
        let is_asked = self.header.task.is_some() && self.header.actor == Actor::Command;
        let Some(log) = is_asked.then(|| self.store.load().ok()).flatten() else {
            return false;
        };
        let own = log
            .steps
            .iter()
            .filter(|step| step.header.task == self.header.task && Some(step.id) != self.id());
        let mut changes =
            own.flat_map(|step| log.standing(step).filter_map(|item| step.change(item)));
        changes.any(|change| {
            change
                .before
                .as_ref()
                .is_some_and(|old| old.status.is_same_file(file) && old.stored_as().is_some())
        })
    }

    /// Gives up its own versions of at least `least` bytes, largest first, until `wanted` are free.
    pub fn make_room(&mut self, wanted: u64, least: u64) {
        self.note_finished_copies();
        let stored = |slot: SlotId| {
            let old = self.draft[slot]
                .before
                .as_ref()
                .filter(|_| !self.slow.contains_key(&slot))?;
            let is_remakeable = self.draft[slot].role == Role::Remakeable;
            (is_remakeable || old.status.size >= least).then_some((
                is_remakeable,
                old.status.size,
                slot,
                old.stored_as()?.clone(),
            ))
        };
        let mut all = Vec::from_iter(self.draft.touched().filter_map(stored));
        all.sort();
        let Some(folder) = self.step.as_ref().map(|(step, _)| step.folder.clone()) else {
            return;
        };
        if !all.is_empty() {
            self.store.make_way(wanted, 0);
        }
        let mut lacking = wanted.saturating_sub(Space::at(&folder).free);
        while let Some((_, size, slot, name)) = all.pop().filter(|_| lacking > 0) {
            if fs::remove_file(folder.join(name)).is_ok() {
                self.note_saved(slot, Err(Loss::NoSpace));
                lacking = lacking.saturating_sub(size);
                self.stored_bytes = self.stored_bytes.saturating_sub(size);
            }
        }
        let rest = all.iter().map(|&(_, size, ..)| size).max();
        self.largest = rest.unwrap_or(0).max(self.largest.min(least - 1));
        self.flush();
    }
}

/// How a file may change while it is being copied.
enum MayChange {
    /// A log still starts as it did.
    ByGrowing,
    /// A database's files fit together only as they were at this modification time.
    NotSince(Nanos),
    Safely {
        _lock: Arc<ReadLock>,
    },
}

type Original = (File, MayChange);

/// A large copy, or only its digest. Its record is written first, so it gets its name only once it
/// is whole.
pub struct SlowCopy {
    /// Let go of afterwards, or its file system could not be unmounted.
    from: Mutex<Option<Original>>,
    to: Option<PathBuf>,
    length: u64,
    result: OnceLock<(Result<Option<Digest>, Loss>, Instant)>,
}

impl SlowCopy {
    fn new(from: Original, to: Option<PathBuf>, length: u64) -> Arc<Self> {
        let (from, result) = (Mutex::new(Some(from)), OnceLock::new());
        Arc::new(Self {
            from,
            to,
            length,
            result,
        })
    }

    /// Makes the copy, or waits for the thread that does.
    pub fn wait(&self) -> Result<Option<Digest>, Loss> {
        self.result.get_or_init(|| (self.make(), Instant::now())).0
    }

    /// Like [`Self::wait`], for whoever leaves the result to the recorder.
    pub fn finish(&self) {
        self.result.get_or_init(|| (self.make(), Instant::now()));
    }

    pub(super) fn finished(&self) -> Option<Instant> {
        self.result.get().map(|&(_, time)| time)
    }

    fn make(&self) -> Result<Option<Digest>, Loss> {
        let from = self.from.lock().ok().and_then(|mut from| from.take());
        let (from, may_change) = from.ok_or(Loss::StoreFailed)?;
        let Some(to) = &self.to else {
            return content::digest(&from, self.length)
                .map(Some)
                .or(Err(Loss::Unreadable));
        };
        let draft = to.with_file_name(format!("draft-{}", from.as_raw_fd()));
        let copy = || {
            let before = status_of(&from)?;
            let digest = content::copy(&from, &create(CWD, &draft)?, self.length)?;
            let after = status_of(&from)?;
            let is_torn = match may_change {
                MayChange::ByGrowing => {
                    after.modified != before.modified && after.size <= before.size
                }
                MayChange::NotSince(time) => after.modified != time,
                MayChange::Safely { .. } => false,
            };
            if is_torn {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            fs::rename(&draft, to).map(|()| digest)
        };
        copy()
            .inspect_err(|_| drop(fs::remove_file(&draft)))
            .map_err(|error| loss_of(&error))
    }
}
