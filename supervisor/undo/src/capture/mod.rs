//! Capture: is told of each call before it happens, keeps what it would destroy, and ends the step.
//!
//! ```text
//! sed -i s/a/b/ f     Create sedXYZ            noted as absent
//!                     Leave sedXYZ, Remove f   f is linked into the store
//! the step ends       sedXYZ is absent again, and f has another version: one change
//! ```

mod crossing;
mod databases;
mod ending;
mod footprint;
mod hand_over;
mod hard_links;
mod last_call;
mod moves;
mod repositories;
mod saving;
mod settling;

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use execgate_gate::proc::file_call::Writing;
use hashbrown::{HashMap, HashSet};
use rustix::fs::CWD;

pub use ending::Ended;
pub use footprint::Footprint;
pub use saving::SlowCopy;
pub use settling::{OpenFile, OpenFiles};

use crate::files::{PathWalker, content, status_at};
use crate::log::draft::Draft;
use crate::log::journal::{Record, SlotId};
use crate::log::{Budget, NewStep, Store, is_database};
use crate::model::{
    Header, Kind, Loss, Nanos, Process, Role, Status, StepId, Tick, Version, database, paths,
};
use databases::ReadLock;
use last_call::LastCall;
use repositories::{Repositories, Seen};

const MAX_IDLE_JOURNAL_BYTES: u64 = 32 << 20;
/// The spare store is in memory.
const MAX_SPARE_BYTES: u64 = 64 << 20;

/// A name that a call is about to change.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub path: &'a Path,
    /// With `name`, how to reach it.
    pub folder: BorrowedFd<'a>,
    pub name: &'a Path,
    /// What is there now.
    pub status: Option<Status>,
    /// Whether a tool can make it again.
    pub is_remakeable: bool,
}

impl<'a> Target<'a> {
    pub fn at(path: &'a Path) -> Self {
        Self {
            path,
            folder: CWD,
            name: path,
            status: status_at(CWD, path).ok().flatten(),
            is_remakeable: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// What is there loses this name: it is deleted, or something else takes its place.
    Replace,
    Write(Writing),
    /// It is renamed.
    Leave,
    /// It gets another mode or owner, or one more name.
    Touch,
}

/// Who makes a call. Both numbers mean something only to whoever gives them.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    pub thread: i32,
    pub process: u32,
}

/// The first and the last process that touched a name.
#[derive(Clone, Copy, Default)]
pub struct Touchers {
    pub first: u32,
    pub last: u32,
}

/// What a caller has to know, and to wait for.
#[derive(Default)]
pub struct Kept {
    pub loss: Option<Loss>,
    pub slow: Vec<Arc<SlowCopy>>,
}

/// Records one step.
pub struct Recorder {
    store: Store,
    pub header: Header,
    budget: Budget,
    draft: Draft,
    /// Made by the first record. Without it the draft still counts what was lost.
    step: Option<(NewStep, File)>,
    has_store_failed: bool,
    closed_at: Option<Tick>,
    repositories: Repositories,
    slow: HashMap<SlotId, Arc<SlowCopy>>,
    /// Held while the files of a database in use are being kept, and then by their slow copies.
    database_lock: Option<Arc<ReadLock>>,
    touchers: Vec<Touchers>,
    /// The settled names of each file that has several, by its device and inode.
    settled_twins: HashMap<(u64, u64), Vec<SlotId>>,
    last_calls: HashMap<i32, LastCall>,
    caller: Caller,
    /// The file at each unsettled name that the last call there opened, and did not mean to take away.
    /// With it, whether it has been seen open since.
    being_written: HashMap<SlotId, (Status, bool)>,
    /// The names of files that were seen open, in which another step's writes would not be noticed.
    held_open: HashSet<SlotId>,
    strays: Vec<(SlotId, OpenFile, Writing)>,
    /// The inodes of the folders that the step has moved.
    moved_folders: HashSet<u64>,
    /// The names that folders and old files have left or come to, each with the tick at which one first did.
    move_ends: HashMap<SlotId, Tick>,
    next_look: Tick,
    has_made_way: bool,
    /// The names at or below which other steps have worked, with the last such tick that the log has.
    visited: HashMap<SlotId, Tick>,
    /// The time of each folder before anything in it was touched.
    folder_times: HashMap<u64, (Nanos, Nanos)>,
    last_folder: PathBuf,
    copied_bytes: u64,
    remakeable_bytes: u64,
    /// Nothing that it has stored is larger.
    pub largest: u64,
    pub stored_bytes: u64,
}

/// Whether a file with no digest is as it was left, except that a program such as rsync may have
/// set its time back. No call tells us of that.
fn is_only_redated(left: &Status, now: &Status) -> bool {
    now.is_same_file(left) && now.size == left.size && now.modified <= left.modified
}

/// Whether it has been replaced, moved, written or given another mode, whatever its content. A time
/// that was only set back is the program's own work, as with rsync.
fn has_been_handled(left: &Status, now: &Status) -> bool {
    let has_one_name = !now.is_folder() && (left.links, now.links) == (1, 1);
    !now.is_same_file(left)
        || now.access() != left.access()
        || has_one_name && now.modified >= left.modified && now.changed != left.changed
}

impl Recorder {
    pub fn new(store: Store, header: Header, budget: Budget) -> Self {
        Self {
            store,
            header,
            budget,
            draft: Draft::default(),
            step: None,
            has_store_failed: false,
            closed_at: None,
            repositories: Repositories::default(),
            slow: HashMap::new(),
            database_lock: None,
            touchers: Vec::new(),
            settled_twins: HashMap::new(),
            last_calls: HashMap::new(),
            caller: Caller::default(),
            being_written: HashMap::new(),
            held_open: HashSet::new(),
            strays: Vec::new(),
            moved_folders: HashSet::new(),
            move_ends: HashMap::new(),
            next_look: 0,
            has_made_way: false,
            visited: HashMap::new(),
            folder_times: HashMap::new(),
            last_folder: PathBuf::new(),
            copied_bytes: 0,
            remakeable_bytes: 0,
            largest: 0,
            stored_bytes: 0,
        }
    }

    pub fn id(&self) -> Option<StepId> {
        self.step.as_ref().map(|(step, _)| step.id)
    }

    fn folder(&self) -> Option<PathBuf> {
        self.step.as_ref().map(|(step, _)| step.folder.clone())
    }

    /// Whether an undo waits for this step to end.
    pub fn is_claimed(&self) -> bool {
        self.step
            .as_ref()
            .is_some_and(|(step, _)| step.is_claimed())
    }

    /// Whether its journal is mostly about files that came and went, as a server's is after a night.
    pub fn is_bloated(&self) -> bool {
        const BYTES_PER_NAME: u64 = 2048;
        let needed = MAX_IDLE_JOURNAL_BYTES + self.draft.slots.len() as u64 * BYTES_PER_NAME;
        self.step
            .as_ref()
            .is_some_and(|(step, _)| step.journal.length() > needed)
    }

    /// Makes the step in the store, unless that has been tried.
    pub fn begin(&mut self) -> Option<&mut (NewStep, File)> {
        if self.step.is_none() && !self.has_store_failed {
            let step = self.store.begin(&mut self.header);
            self.step = step
                .and_then(|step| File::open(&step.folder).map(|folder| (step, folder)))
                .ok();
            self.has_store_failed = self.step.is_none();
            if let Some(leader) = self.draft.outcome.leader.clone() {
                self.record(Record::Leader(leader, self.draft.outcome.job.clone()));
            }
            if self.is_in_spare_store() && !self.header.actor.takes_back() {
                (self.budget.max_bytes, self.budget.max_copy_bytes) =
                    (Some(MAX_SPARE_BYTES), Some(MAX_SPARE_BYTES));
            }
        }
        self.step.as_mut()
    }

    fn is_in_spare_store(&self) -> bool {
        self.step
            .as_ref()
            .is_some_and(|(step, _)| !step.folder.starts_with(self.store.folder()))
    }

    fn now(&mut self) -> Tick {
        self.begin().map_or(0, |(step, _)| step.clock.now())
    }

    /// The draft changes only through here, so that the journal can make it again.
    fn record(&mut self, record: Record) {
        if let Record::Left(slot, _) | Record::HandedOver(slot) = &record {
            self.being_written.remove(slot);
        }
        if let Some((step, _)) = &mut self.step {
            step.journal.push(&record);
        }
        self.draft.apply(record);
    }

    /// Returns whether the journal has all records so far.
    fn flush(&mut self) -> bool {
        self.step
            .as_mut()
            .is_some_and(|(step, _)| step.journal.flush().is_ok())
    }

    /// Notes that the step may have changed what it does not list.
    pub fn note_gap(&mut self, why: &str) {
        if !self.draft.outcome.gaps.iter().any(|known| known == why) {
            self.begin();
            self.record(Record::Gap(why.to_owned()));
            self.flush();
        }
    }

    /// Notes that the step is a job's or a background process's.
    pub fn note_leader(&mut self, leader: Process, job: Option<String>) {
        self.record(Record::Leader(leader, job));
        self.flush();
    }

    /// To be called first for each call. It shows that the thread's last one is over.
    pub fn on_call(&mut self, caller: Caller) {
        self.caller = caller;
        let last = self.last_calls.remove(&caller.thread);
        self.confirm_moves(|one| {
            last.as_ref()
                .is_some_and(|last| last.slots.contains(&one.from))
        });
        self.note_finished_copies();
    }

    /// Whether old files have come to `path`, so that it counts wherever it lies.
    pub fn has_old_at(&self, path: &Path) -> bool {
        let draft = &self.draft;
        let holds_moved = |slot: SlotId| {
            draft[slot]
                .holds
                .is_some_and(|it| draft.folders[it].home != slot)
        };
        draft.find_touched(path).is_some() || draft.way_to(path).any(holds_moved)
    }

    /// Whether the step has touched `path` or a folder above it.
    pub fn follows(&self, path: &Path) -> bool {
        self.draft
            .way_to(path)
            .any(|slot| self.draft[slot].is_touched)
    }

    /// Whether the step has touched anything in `folder`, or what used to be there.
    pub fn has_been_in(&self, folder: &Path) -> bool {
        let slot = self.draft.find(folder).map(|slot| &self.draft[slot]);
        slot.is_some_and(|slot| slot.holds.is_some() || slot.before.is_some())
    }

    /// Whether someone else has changed the file since this step did. A step has one old version
    /// of each name, so theirs needs a new step.
    pub fn is_overtaken(&self, target: &Target) -> bool {
        let own = self.draft.find(target.path);
        let slot = own.map(|slot| &self.draft[slot]);
        // Git gives an object a new time whenever it would write it again.
        if slot.is_some_and(|slot| slot.role == Role::GitHistory) {
            return false;
        }
        if self.has_made_way
            || self.has_lost_track_of_folder(target, own)
            || self.has_lost_track_of_file(target, own)
        {
            return true;
        }
        let now = target.status.filter(|now| now.kind() != Kind::Socket);
        let (left, now) = match (slot.and_then(|slot| slot.after.as_ref()), now) {
            (None, _) | (Some(None), None) => return false,
            (Some(Some(left)), Some(now)) if left.status.kind() == now.kind() => (left, now),
            (Some(_), _) => return true,
        };
        // A server's steps go back together, so one too many does no harm.
        if self.draft.outcome.leader.is_some() && has_been_handled(&left.status, &now) {
            return true;
        }
        let is_same = |digest| {
            let file = PathWalker::default().open(target.path);
            file.and_then(|file| content::digest(&file, now.size))
                .ok()
                .is_none_or(|it| it == digest)
        };
        match left.digest {
            _ if now.is_folder() => now.inode != left.status.inode,
            _ if now.is_untouched_since(&left.status) => false,
            Some(digest) => now.size != left.status.size || !is_same(digest),
            None => now.kind() != Kind::Fifo && !is_only_redated(&left.status, &now),
        }
    }

    /// Keeps what `intent` would destroy at `target`, and journals that.
    pub fn keep(&mut self, target: &Target, intent: Intent, kept: &mut Kept) {
        let is_socket = target
            .status
            .is_some_and(|found| found.kind() == Kind::Socket);
        let target = &Target {
            status: target.status.filter(|_| !is_socket),
            ..*target
        };
        // An undo opens closed folders for itself.
        if !self.header.actor.takes_back() && saving::is_beyond(&self.header.rights, target, intent)
        {
            return;
        }
        let known = self.draft.find_touched(target.path);
        let Some(role) = self.role_of(target, intent, known) else {
            return;
        };
        // Side files go back only with the main file's content, which neither of these stores.
        let is_harmless = intent == Intent::Touch
            || intent == Intent::Leave && !database::is_side_file(target.path);
        match role == Role::Database && !is_harmless {
            true => self.keep_database(target, intent, kept),
            false => self.keep_as(target, known, intent, role, kept),
        }
        self.last_call().copies.clone_from(&kept.slow);
        let is_old = |slot: SlotId| self.draft[slot].before.is_some();
        let destroys = target.status.is_some() && known.is_none_or(is_old);
        if !self.flush() && destroys {
            kept.loss = Some(Loss::StoreFailed);
        }
    }

    /// `known` is the slot of `target`, if the step has touched it.
    fn keep_as(
        &mut self,
        target: &Target,
        known: Option<SlotId>,
        intent: Intent,
        role: Role,
        kept: &mut Kept,
    ) {
        let slot = self.touch(target, known, role);
        self.last_call().found.get_or_insert((slot, target.status));
        self.keep_content(slot, target, intent, kept);
        let written = target.status.filter(|_| matches!(intent, Intent::Write(_)));
        self.being_written
            .extend(written.map(|file| (slot, (file, false))));
    }

    /// None if the call is of no interest.
    fn role_of(&mut self, target: &Target, intent: Intent, known: Option<SlotId>) -> Option<Role> {
        let is_new = known.map_or(target.status.is_none(), |slot| {
            self.draft[slot].before.is_none()
        });
        if let Some(place) = self.repositories.place_of(target.path) {
            let seen = Seen {
                is_new,
                is_first_call: known.is_none(),
            };
            return self.repositories.role_of(
                place,
                target.path,
                intent,
                seen,
                &self.header.rights,
            );
        }
        let main = database::main_file(target.path);
        let is_member = || match main == target.path {
            true => target.status.is_some_and(|found| is_database(main, &found)),
            false => Target::at(main)
                .status
                .is_some_and(|found| is_database(main, &found)),
        };
        Some(match known {
            Some(slot) => self.draft[slot].role,
            None if target.is_remakeable => Role::Remakeable,
            None if is_member() => Role::Database,
            None => Role::Ordinary,
        })
    }

    /// Notes that a call is about to change a name.
    fn touch(&mut self, target: &Target, known: Option<SlotId>, role: Role) -> SlotId {
        let (at, process) = (self.now(), self.caller.process);
        // Calls at one name take turns, so an earlier move there that has not happened has failed.
        self.confirm_moves(|one| known == Some(one.from) || known == Some(one.to));
        let slot = known.unwrap_or_else(|| {
            let (path, before) = (target.path.to_owned(), self.first_version(target));
            self.record(Record::Found {
                at,
                path,
                before,
                role,
            });
            self.draft.find(target.path).unwrap_or_default()
        });
        if known.is_some() && target.status.is_none() && self.draft.has_folder(slot) {
            self.record(Record::Remaking(slot));
        }
        self.unsettle(slot, at);
        self.touchers
            .resize(self.draft.slots.len(), Touchers::default());
        let touchers = &mut self.touchers[slot as usize];
        (touchers.first, touchers.last) = (known.map_or(process, |_| touchers.first), process);
        slot
    }

    fn unsettle(&mut self, slot: SlotId, at: Tick) {
        if self.draft[slot].after.is_some() {
            self.record(Record::Touched(slot, at));
        }
        self.draft[slot].at = at;
        self.being_written.remove(&slot);
        self.last_call().slots.push(slot);
    }

    fn last_call(&mut self) -> &mut LastCall {
        self.last_calls.entry(self.caller.thread).or_default()
    }

    fn first_version(&mut self, target: &Target) -> Option<Version> {
        self.note_folder_time(target);
        let mut version = Version::of(target.status?);
        let status = &mut version.status;
        if status.is_folder() {
            let first = self
                .folder_times
                .get(&status.inode)
                .filter(|(born, _)| *born == status.born);
            status.modified = first.map_or(status.modified, |&(_, modified)| modified);
        } else if status.kind() == Kind::Symlink {
            version.content = saving::symlink_target(target, &self.header.rights);
        } else if let Some(twin) = self.draft.old_names(&target.status?).next() {
            // The step may have changed the file already, through that other name.
            *status = self.draft[twin]
                .before
                .as_ref()
                .map_or(*status, |old| old.status);
        }
        Some(version)
    }

    /// By the time that a folder is removed, removing its files has changed its time.
    fn note_folder_time(&mut self, target: &Target) {
        let folder = paths::split(target.path).map_or(target.path, |(folder, _)| folder);
        if target.status.is_some() && folder.as_os_str() != self.last_folder.as_os_str() {
            folder.clone_into(&mut self.last_folder);
            let name = target.name.parent().unwrap_or(target.name).join(".");
            if let Ok(Some(found)) = status_at(target.folder, &name) {
                self.folder_times
                    .entry(found.inode)
                    .or_insert((found.born, found.modified));
            }
        }
    }
}
