//! Capture: is told of each call before it happens, keeps what it would destroy, and ends the step.
//!
//! ```text
//! sed -i s/a/b/ f     Create sedXYZ            noted as absent
//!                     Leave sedXYZ, Remove f   f is linked into the store
//! the step ends       sedXYZ is absent again, and f has another version: one change
//! ```

mod last_call;
mod repositories;
mod saving;
mod settling;

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use execgate_gate::proc::file_call::Writing;
use rustix::fs::CWD;

pub use saving::SlowCopy;
pub use settling::{Ended, OpenFiles};

use crate::files::{PathWalker, content, status_at};
use crate::log::draft::Draft;
use crate::log::journal::{Record, SlotId};
use crate::log::{Budget, NewStep, Store, is_database};
use crate::model::{
    Content, Header, Kind, Loss, Nanos, Process, Role, Status, StepId, Tick, Version, database,
};
use last_call::LastCall;
use repositories::Repositories;

/// The spare store is in memory.
const MAX_SPARE_BYTES: u64 = 64 << 20;
/// The search for a file's other names gives up after so many.
const MAX_NAMES_SEARCHED: usize = 200_000;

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
    repositories: Repositories,
    slow: HashMap<SlotId, Arc<SlowCopy>>,
    /// The first and the last process that touched each slot.
    touchers: Vec<[u32; 2]>,
    last_calls: HashMap<i32, LastCall>,
    caller: Caller,
    /// The time of each folder before anything in it was touched.
    folder_times: HashMap<u64, (Nanos, Nanos)>,
    last_folder: PathBuf,
    copied_bytes: u64,
    remakeable_bytes: u64,
    /// Nothing that it has stored is larger.
    pub largest: u64,
    pub stored_bytes: u64,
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
            repositories: Repositories::default(),
            slow: HashMap::new(),
            touchers: Vec::new(),
            last_calls: HashMap::new(),
            caller: Caller::default(),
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

    /// Whether an undo waits for this step to end.
    pub fn is_claimed(&self) -> bool {
        self.step
            .as_ref()
            .is_some_and(|(step, _)| step.is_claimed())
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
        self.confirm_moves(|slot| last.as_ref().is_some_and(|last| last.slots.contains(&slot)));
        self.note_finished_copies();
    }

    /// Notes the folder moves that have happened, and those that have not although they are `over`.
    fn confirm_moves(&mut self, is_over: impl Fn(SlotId) -> bool) {
        let mut next = 0;
        while let Some(one) = self.draft.open_moves.get(next) {
            let (from, has_happened) = (one.from, self.draft.has_happened(one));
            if has_happened || is_over(from) {
                self.record(Record::Moved(from, has_happened));
                self.repositories.forget_folders();
            } else {
                next += 1;
            }
        }
    }

    /// Whether old files have come to `path`, so that it counts wherever it lies.
    pub fn has_old_at(&self, path: &Path) -> bool {
        let draft = &self.draft;
        let holds_moved = |slot: SlotId| {
            draft[slot]
                .holds
                .is_some_and(|it| draft.folders[it].home != slot)
        };
        draft.find(path).is_some_and(|slot| draft[slot].is_touched)
            || draft.way_to(path).any(holds_moved)
    }

    /// Whether the step has made what is at `target`, and nothing old can be in it.
    pub fn has_made(&self, target: &Target) -> bool {
        let (Some(slot), Some(found)) = (self.draft.find(target.path), target.status) else {
            return false;
        };
        let holds_old = match found.is_folder() {
            true => {
                self.draft
                    .folders
                    .iter()
                    .any(|folder| folder.now != Some(folder.home))
                    || self.draft.slots.iter().any(|slot| slot.is_leaving)
            }
            false => self.draft.old_names(&found).next().is_some(),
        };
        self.draft[slot].is_touched && self.draft[slot].before.is_none() && !holds_old
    }

    /// For what the step has made, when it moves to where the step does not look.
    pub fn announce_departure(&mut self, from: &Target) {
        let inside = files_below(from.path).map(|(path, _)| path);
        for path in Vec::from_iter(inside.chain([from.path.to_owned()])) {
            if let Some(slot) = self
                .draft
                .find(&path)
                .filter(|&slot| self.draft[slot].is_touched)
            {
                self.touch(
                    &Target {
                        path: &path,
                        ..*from
                    },
                    Some(slot),
                    Role::Ordinary,
                );
            }
        }
        self.flush();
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
        let slot = self.draft.find(target.path).map(|slot| &self.draft[slot]);
        let (Some(left), Some(now)) = (slot.and_then(|slot| slot.after.as_ref()), target.status)
        else {
            return false;
        };
        let Some(left) = left else {
            return !now.is_folder();
        };
        let is_same = |digest| {
            let file = PathWalker::default().open(target.path);
            file.and_then(|file| content::digest(&file, now.size))
                .ok()
                .is_none_or(|it| it == digest)
        };
        match left.digest {
            _ if now.is_folder() || now.is_untouched_since(&left.status) => false,
            Some(digest) => {
                (now.kind(), now.size) != (Kind::File, left.status.size) || !is_same(digest)
            }
            None => !now.looks_like(&left.status) && now.kind() != Kind::Fifo,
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
        let known = self
            .draft
            .find(target.path)
            .filter(|&slot| self.draft[slot].is_touched);
        let Some(role) = self.role_of(target, intent, known) else {
            return;
        };
        let slot = self.touch(target, known, role);
        self.last_call().found.get_or_insert((slot, target.status));
        self.keep_content(slot, target, intent, kept);
        if role == Role::Database && intent != Intent::Touch {
            for path in database::members(target.path)
                .iter()
                .filter(|path| *path != target.path)
            {
                let known = self
                    .draft
                    .find(path)
                    .filter(|&slot| self.draft[slot].is_touched);
                let member = Target::at(path);
                if known.is_none() && member.status.is_some_and(|found| found.is_file()) {
                    let slot = self.touch(&member, None, role);
                    self.keep_content(slot, &member, Intent::Write(Writing::MayWrite), kept);
                }
                kept.slow
                    .extend(known.and_then(|slot| self.slow.get(&slot)).cloned());
            }
        }
        self.last_call().copies.clone_from(&kept.slow);
        if !self.flush() && target.status.is_some() && self.draft[slot].before.is_some() {
            kept.loss = Some(Loss::StoreFailed);
        }
    }

    /// None if the call is of no interest.
    fn role_of(&mut self, target: &Target, intent: Intent, known: Option<SlotId>) -> Option<Role> {
        let is_new = known.map_or(target.status.is_none(), |slot| {
            self.draft[slot].before.is_none()
        });
        if let Some(role) =
            self.repositories
                .role_of(target, intent, is_new, known.is_some(), &self.header.rights)
        {
            return role;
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
        self.unsettle(slot, at);
        self.touchers.resize(self.draft.slots.len(), [0; 2]);
        let touchers = &mut self.touchers[slot as usize];
        *touchers = [known.map_or(process, |_| touchers[0]), process];
        slot
    }

    fn unsettle(&mut self, slot: SlotId, at: Tick) {
        if self.draft[slot].after.is_some() {
            self.record(Record::Touched(slot, at));
        }
        self.draft[slot].at = at;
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
        let folder = target.path.parent().unwrap_or(target.path);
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

    /// The file at `target` may be the old file of this name, or of others, or the step's own.
    fn keep_content(&mut self, slot: SlotId, target: &Target, intent: Intent, kept: &mut Kept) {
        let Some(now) = target.status.filter(|now| !now.is_folder()) else {
            return;
        };
        if intent == Intent::Replace && now.links > 1 {
            self.note_other_names(slot, &now);
        }
        for old in Vec::from_iter(self.draft.old_names(&now)) {
            self.unsettle(old, self.draft[slot].at);
            match intent {
                Intent::Leave if !self.draft[old].is_leaving => self.record(Record::Leaving(old)),
                Intent::Leave | Intent::Touch => {}
                Intent::Replace | Intent::Write(_) => self.save(old, target, intent, kept),
            }
            // A name that comes up late shares what was kept under an earlier one.
            let is_bare = |version: &Version| version.content == Content::NotStored;
            if old != slot && self.draft[slot].before.as_deref().is_some_and(is_bare) {
                self.share(old, slot, &now);
            }
        }
    }

    /// A file that was written and now loses this name is reached by no other name that we know.
    fn note_other_names(&mut self, slot: SlotId, now: &Status) {
        let old = self.draft[slot]
            .before
            .as_ref()
            .filter(|old| old.status.number() == now.number());
        let known = self.draft.old_names(now).count();
        if old.is_none_or(|old| old.status.looks_like(now) || old.status.links as usize <= known) {
            return;
        }
        let found = files_below(Path::new(&self.header.workspace)).take(MAX_NAMES_SEARCHED);
        for (path, _) in Vec::from_iter(found.filter(|&(_, inode)| inode == now.inode)) {
            let twin = Target::at(&path);
            if twin.status.is_some_and(|it| it.number() == now.number()) && !self.has_old_at(&path)
            {
                self.touch(&twin, None, self.draft[slot].role);
            }
        }
        if self.draft.old_names(now).count() == known {
            self.note_gap("a file that it changed has other names, which could not be found");
        }
    }

    /// For a rename of what the step follows. What it replaces has to be kept first.
    pub fn announce_move(&mut self, from: &Target, to: &Target, exchanges: bool) {
        let folder = [(from, to), (to, from)]
            .into_iter()
            .take(1 + usize::from(exchanges));
        let mut folder = folder.filter_map(|(from, to)| {
            let inode = from.status.filter(Status::is_folder)?.inode;
            let touched = |path| {
                self.draft
                    .find(path)
                    .filter(|&slot| self.draft[slot].is_touched)
            };
            let (from, to) = (touched(from.path)?, touched(to.path)?);
            Some(Record::Moving {
                from,
                to,
                exchanges,
                inode,
            })
        });
        if let Some(record) = folder.next() {
            self.record(record);
            self.flush();
        }
    }

    /// For a folder that arrives from where the step does not look: all that is in it is new.
    pub fn announce_arrival(&mut self, from: &Path, to: &Target) {
        if to.status.is_some() && files_below(to.path).next().is_some() {
            return;
        }
        for (path, _) in files_below(from) {
            let path = crate::model::paths::rebased(&path, from, to.path);
            let known = self
                .draft
                .find(&path)
                .filter(|&slot| self.draft[slot].is_touched);
            self.touch(
                &Target {
                    path: &path,
                    status: None,
                    ..*to
                },
                known,
                Role::Ordinary,
            );
        }
        self.flush();
    }
}

/// Every path below `top` with its inode, each folder before what is in it.
fn files_below(top: &Path) -> impl Iterator<Item = (PathBuf, u64)> + use<> {
    use std::os::unix::fs::DirEntryExt;
    let mut folders = Vec::from_iter(std::fs::read_dir(top));
    std::iter::from_fn(move || {
        loop {
            let Some(Ok(entry)) = folders.last_mut()?.next() else {
                folders.pop();
                continue;
            };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.extend(std::fs::read_dir(entry.path()));
            }
            return Some((entry.path(), entry.ino()));
        }
    })
}
