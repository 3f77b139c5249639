//! Noting what a step has left: early for each file that is closed, and for all when it ends.
//!
//! A job can run for hours. If its files were looked at only then, whatever a person had saved over
//! them meanwhile would count as the job's own work.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use execgate_gate::proc::file_call::Writing;

use super::saving::{LARGE_BYTES, spare_name, stored_name};
use super::{Intent, Kept, Recorder, Target};
use crate::files::{PathWalker, content, create, status_of};
use crate::log::journal::{JournalWriter, Record, SlotId};
use crate::model::{
    Change, ChangeCounts, ChangeKind, Content, Loss, Outcome, RefChange, Role, StepId, paths,
};

/// Callers wait while files are read, so the rest is left to the next round.
const LONGEST_ROUND: Duration = Duration::from_millis(5);
/// With more copies than this, one sync of the whole file system is quicker than one of each.
const MAX_SINGLE_SYNCS: usize = 16;

/// The files that processes can still write to, by device and inode.
pub type OpenFiles = HashSet<(u64, u64)>;

/// What there is to tell of a step that has ended.
#[derive(Default)]
pub struct Ended {
    pub counts: ChangeCounts,
    /// Why files were not kept, and why more may have changed.
    pub warnings: Vec<String>,
    /// The space that its deleted files still take.
    pub held: u64,
    /// While this exists, the step counts as live.
    pub lock: Option<JournalWriter>,
}

impl Recorder {
    pub fn is_settled(&self) -> bool {
        self.draft.unsettled.is_empty() && self.repositories.is_settled()
    }

    /// Notes what is at each name whose call is over and whose file is closed. Returns whether any
    /// was noted.
    pub fn settle(&mut self, find_open: impl FnOnce() -> Option<OpenFiles>) -> bool {
        self.last_calls
            .retain(|&thread, call| call.may_be_running(thread));
        let in_flight: HashSet<SlotId> = self
            .last_calls
            .values()
            .flat_map(|call| &call.slots)
            .copied()
            .collect();
        self.confirm_moves(|slot| !in_flight.contains(&slot));
        let due = Vec::from_iter(
            self.draft
                .unsettled
                .iter()
                .copied()
                .filter(|slot| !in_flight.contains(slot)),
        );
        let open = (self.draft.open_moves.is_empty() && !due.is_empty())
            .then(find_open)
            .flatten();
        let (start, mut walker, known) = (
            Instant::now(),
            PathWalker::default(),
            self.draft.unsettled.len(),
        );
        for (slot, open) in due
            .into_iter()
            .zip(std::iter::repeat(&open).map_while(Option::as_ref))
        {
            let path = self.draft.path_now(slot);
            let Ok(status) = path.map_or(Ok(None), |path| walker.status(&path)) else {
                continue;
            };
            // These can change with no call that names them, in a way that no digest would excuse.
            let is_unsure = status.is_some_and(|it| {
                it.is_file()
                    && (open.contains(&it.number())
                        || it.links > 1
                        || it.size > crate::log::MAX_DIGEST_BYTES)
            });
            if let Some(Ok(left)) = (!is_unsure).then(|| self.draft.observe(slot, &mut walker)) {
                self.record(Record::Left(slot, left));
            }
            if start.elapsed() > LONGEST_ROUND {
                break;
            }
        }
        let (at, draft) = (self.now(), &self.draft);
        let is_at_rest = |folder: &Path| {
            !in_flight
                .iter()
                .filter_map(|&slot| draft.path_now(slot))
                .any(|path| paths::lies_in(&path, folder))
        };
        self.repositories
            .settle(at, &self.header.rights, is_at_rest);
        self.flush();
        self.draft.unsettled.len() < known
    }

    /// The names of the calls that have been let go, and have yet to take effect.
    fn awaited_slots(&self) -> Vec<SlotId> {
        let calls = self
            .last_calls
            .iter()
            .filter(|&(&thread, call)| call.is_awaited(thread, &self.draft));
        calls.flat_map(|(_, call)| &call.slots).copied().collect()
    }

    /// The names whose files are in `open`.
    fn open_slots(&self, open: &OpenFiles) -> HashMap<SlotId, (u64, u64)> {
        let mut walker = PathWalker::default();
        let if_open = |&slot: &SlotId| {
            let found = walker.status(&self.draft.path_now(slot)?).ok()??;
            open.get(&found.number()).map(|&number| (slot, number))
        };
        self.draft
            .unsettled
            .iter()
            .filter(|_| !open.is_empty())
            .filter_map(if_open)
            .collect()
    }

    /// Those of the `open` files that the step has touched.
    pub fn own_among(&self, open: &OpenFiles) -> OpenFiles {
        self.open_slots(open).into_values().collect()
    }

    /// Whether one of its files can still change with no further call.
    pub fn is_busy(&self, open: &OpenFiles) -> bool {
        !self.awaited_slots().is_empty() || !self.open_slots(open).is_empty()
    }

    /// Gives `next` the names that are its own by `is_theirs`, which is told the first and the last
    /// process that touched each, and whether it is open. Other files that are busy can still be
    /// written, so `next` keeps them as they are now.
    pub fn hand_over(
        &mut self,
        next: &mut Self,
        open: &OpenFiles,
        is_theirs: impl Fn([u32; 2], bool) -> bool,
    ) {
        self.finish_copies();
        let mut awaited = self.awaited_slots();
        while self
            .draft
            .open_moves
            .iter()
            .any(|one| awaited.contains(&one.from))
        {
            std::thread::sleep(Duration::from_millis(1));
            awaited = self.awaited_slots();
        }
        self.confirm_moves(|_| true);
        let open = self.open_slots(open);
        for slot in Vec::from_iter(self.draft.touched()) {
            let (own, is_awaited) = (&self.draft[slot], awaited.contains(&slot));
            let is_open = is_awaited || open.contains_key(&slot);
            let is_meant = is_awaited
                || is_theirs(self.touchers[slot as usize], is_open) && !own.role.is_gits();
            let Some(path) = (is_meant || is_open)
                .then(|| self.draft.path_now(slot))
                .flatten()
            else {
                continue;
            };
            let is_plain = path == self.draft.first_path(slot)
                && own.holds.is_none_or(|it| {
                    self.draft.folders[it].home == slot && self.draft.folders[it].now == Some(slot)
                });
            if !(is_meant && is_plain && self.give(slot, &path, next)) && is_open {
                next.keep(
                    &Target::at(&path),
                    Intent::Write(Writing::MayWrite),
                    &mut Kept::default(),
                );
            }
        }
        next.finish_copies();
        // The calls that are awaited are its own now.
        next.last_calls.clear();
        for (thread, call) in self
            .last_calls
            .drain()
            .filter(|(_, call)| call.slots.iter().any(|slot| awaited.contains(slot)))
        {
            next.last_calls.insert(
                thread,
                call.covering(next.draft.unsettled.iter().copied().collect()),
            );
        }
        next.flush();
    }

    /// Returns whether `next` has taken the name.
    fn give(&mut self, slot: SlotId, path: &Path, next: &mut Self) -> bool {
        let own = &self.draft[slot];
        let (at, role, before, is_leaving) = (
            own.at,
            own.role,
            own.before.as_deref().cloned(),
            own.is_leaving,
        );
        let is_known = next
            .draft
            .find(path)
            .is_some_and(|slot| next.draft[slot].is_touched);
        let (Some((from, _)), Some((to, _)), false) = (&self.step, next.begin(), is_known) else {
            return false;
        };
        let (from, to) = (from.folder.clone(), to.folder.clone());
        next.record(Record::Found {
            at,
            path: path.to_owned(),
            before: before.clone(),
            role,
        });
        let taken = next.draft.find(path).unwrap_or_default();
        next.touchers.resize(next.draft.slots.len(), [0; 2]);
        if let Some((old, name)) = before
            .as_ref()
            .and_then(|old| Some((old, old.stored_as()?)))
        {
            let new = stored_name(taken, 'h', path);
            let content = match (fs::rename(from.join(name), to.join(&new)), &old.content) {
                (Err(_), _) => Content::Lost(Loss::StoreFailed),
                (Ok(()), Content::Link(_)) => Content::Link(new),
                (Ok(()), _) => Content::Copy(new),
            };
            next.largest = next.largest.max(old.status.size);
            next.record(Record::Kept(taken, content, old.digest));
        }
        if is_leaving {
            next.record(Record::Leaving(taken));
        }
        self.record(Record::HandedOver(slot));
        true
    }

    fn finish_copies(&mut self) {
        self.slow.values().for_each(|copy| copy.finish());
        self.note_finished_copies();
    }

    /// Waits until all that has been kept so far is on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.finish_copies();
        let Some((step, folder)) = &mut self.step else {
            return Err(io::Error::other(Loss::StoreFailed));
        };
        step.journal.flush()?;
        let befores = self
            .draft
            .slots
            .iter()
            .filter_map(|slot| slot.before.as_ref());
        let copies: Vec<_> = befores
            .filter(|old| matches!(old.content, Content::Copy(_)))
            .collect();
        if copies.len() > MAX_SINGLE_SYNCS {
            return Ok(rustix::fs::syncfs(folder)?);
        }
        let copies = copies
            .iter()
            .filter_map(|old| Some(step.folder.join(old.stored_as()?)));
        for path in copies
            .chain([step.folder.clone()])
            .chain(step.folder.parent().map(Into::into))
        {
            File::open(path)?.sync_all()?;
        }
        step.journal.file().sync_data()
    }

    /// Ends the step. One that changed nothing leaves nothing.
    pub fn end(self) -> Ended {
        self.end_with(Vec::new(), None)
    }

    /// Ends the step and applies the budget, which on a full disk can take from this step too.
    pub fn end_and_tidy(self) -> Ended {
        let (store, budget, id) = (self.store.clone(), self.budget, self.id());
        let ended = self.end();
        let has_dropped = ended.lock.is_some() && store.tidy(&budget);
        let Some(step) = id.filter(|_| has_dropped).and_then(|id| store.step(id)) else {
            return ended;
        };
        let mut now = Ended::of(step.outcome());
        let links = step
            .outcome()
            .stored()
            .filter(|version| matches!(version.content, Content::Link(_)));
        (now.counts.step, now.held) = (ended.counts.step, links.map(|link| link.status.size).sum());
        Ended {
            lock: ended.lock,
            ..now
        }
    }

    /// For an undo, which moves refs through git and knows what it took back.
    pub fn end_with(
        mut self,
        refs: Vec<RefChange>,
        took_back: Option<Vec<(StepId, Vec<u32>)>>,
    ) -> Ended {
        self.finish_copies();
        let at = self.step.as_ref().map_or(0, |(step, _)| step.clock.now());
        let folder = self
            .step
            .as_ref()
            .map(|(step, _)| step.folder.clone())
            .unwrap_or_default();
        self.repositories.settle(at, &self.header.rights, |_| true);
        self.draft
            .settle_all(&mut PathWalker::insistent(), |_| true);
        self.set_spare_copies_aside(&folder);
        let mut outcome = Outcome {
            took_back,
            ..std::mem::take(&mut self.draft.outcome)
        };
        outcome.changes = std::mem::take(&mut self.draft).into_changes(&folder, &self.header);
        outcome.refs = self.repositories.take_refs(&mut outcome.changes);
        outcome
            .refs
            .extend(refs.into_iter().map(|change| RefChange { at, ..change }));
        let mut walker = PathWalker::default();
        for (number, change) in (0..).zip(&mut outcome.changes) {
            self.check_and_complete(number, change, &mut walker);
        }

        let mut ended = Ended::of(&outcome);
        let is_empty = outcome.items().is_empty()
            && outcome.gaps.is_empty()
            && outcome.took_back.is_none()
            && self.header.actor != crate::model::Actor::Mark;
        let store = self.store.folder().display();
        if self.is_in_spare_store() && !is_empty {
            ended.warnings.push(format!(
                "{store} cannot be written, so undo has these changes only in memory"
            ));
        }
        if let Some((mut step, _)) = self.step {
            match self.store.end(
                step.id,
                &folder,
                &mut step.journal,
                Some(&outcome).filter(|_| !is_empty),
                |_| true,
            ) {
                Ok(held) => ended.held = held,
                Err(error) => ended.warnings.push(format!(
                    "files may not be kept for undo, since {store} cannot be written: {error}"
                )),
            }
            (ended.counts.step, ended.lock) = Some((step.id.to_string(), step.journal))
                .filter(|_| !is_empty)
                .unzip();
        }
        ended
    }

    /// A large file that was opened and not written need not be copied again by the next step.
    fn set_spare_copies_aside(&self, folder: &Path) {
        for slot in &self.draft.slots {
            if let (Some(old), Some(Some(new))) = (&slot.before, &slot.after)
                && let Content::Copy(name) = &old.content
                && old.status.size > LARGE_BYTES
                && new.status.is_untouched_since(&old.status)
            {
                self.store
                    .keep_spare_copy(&folder.join(name), &spare_name(&old.status));
            }
        }
    }

    /// Checks that an append was only that, and stores the text that the step left, which a merge
    /// needs.
    fn check_and_complete(&self, number: u32, change: &mut Change, walker: &mut PathWalker) {
        let path = change.left_at().to_owned();
        let (Some(old), Some(new)) = (&mut change.before, &mut change.after) else {
            return;
        };
        let mut open = || self.header.rights.act(|| walker.open(&path)).ok();
        if old.content == Content::Prefix {
            let file = open()
                .filter(|file| status_of(file).is_ok_and(|now| now.is_same_file(&old.status)));
            let is_intact = |file: File| {
                old.digest.is_none() || content::digest(&file, old.status.size).ok() == old.digest
            };
            if new.status.size < old.status.size || !file.is_none_or(is_intact) {
                old.content = Content::Lost(Loss::WrittenUnseen);
            }
        }
        let is_wanted = change.role == Role::Ordinary
            && old.stored_as().is_some()
            && old.status.size <= content::MAX_TEXT_BYTES
            && new.status.is_file();
        let text = is_wanted
            .then(|| content::text(&open()?, new.status.size))
            .flatten();
        if let (Some(text), Some((_, folder))) = (
            text.filter(|text| Some(content::digest_of(text)) == new.digest),
            &self.step,
        ) {
            let name = stored_name(number, 'a', &path);
            if create(folder, &name)
                .and_then(|mut file| file.write_all(&text))
                .is_ok()
            {
                new.content = Content::Copy(name);
            }
        }
    }
}

impl Ended {
    fn of(outcome: &Outcome) -> Self {
        let mut ended = Self::default();
        let mut first_loss = None;
        for change in outcome.shown() {
            let loss = change.before.as_ref().and_then(|old| old.loss());
            ended.counts.add(change.kind(), loss.is_none());
            first_loss = first_loss.or(loss.map(|loss| (&change.path, loss)));
        }
        outcome
            .refs
            .iter()
            .for_each(|_| ended.counts.add(ChangeKind::Modified, true));
        ended.warnings.extend(
            first_loss.map(|(path, loss)| match ended.counts.unkept - 1 {
                0 => format!("{} was not kept for undo: {loss}", path.display()),
                more => format!(
                    "{} and {more} more were not kept for undo: {loss}",
                    path.display()
                ),
            }),
        );
        ended.warnings.extend(
            outcome
                .gaps
                .iter()
                .map(|why| format!("files may have changed that undo cannot bring back: {why}")),
        );
        ended
    }
}
