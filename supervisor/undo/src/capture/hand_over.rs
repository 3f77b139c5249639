//! When a step ends while its processes go on, the next step takes over what is still under way.

use std::fs::{self};
use std::path::Path;
use std::time::{Duration, Instant};

use execgate_gate::proc::file_call::Writing;
use hashbrown::{HashMap, HashSet};

use super::{Intent, Kept, Recorder, Target, Touchers};
use crate::files::PathWalker;
use crate::log::journal::{Record, SlotId};
use crate::log::stored_name;
use crate::model::{Content, Loss};

use super::{OpenFile, OpenFiles};

/// A folder's move cannot be handed over, so it is waited for this long.
const MOVING_TIME: Duration = Duration::from_secs(1);
/// Looking at more would hold callers up, so open files are then found by their paths. That misses
/// one which was opened through another mount.
const MAX_NAMES_LOOKED_AT: usize = 2000;

impl Recorder {
    /// The names of the calls that have been let go, and have yet to take effect. `caller` is past its own.
    pub(super) fn awaited_slots(&self, caller: Option<i32>) -> HashSet<SlotId> {
        let calls = self.last_calls.iter().filter(|&(&thread, call)| {
            Some(thread) != caller && call.is_awaited(thread, &self.draft)
        });
        calls.flat_map(|(_, call)| &call.slots).copied().collect()
    }

    /// The names whose files are in `open`.
    fn open_slots(&self, open: &OpenFiles) -> HashMap<SlotId, (u64, u64)> {
        let mut walker = PathWalker::default();
        let unsettled = &self.draft.unsettled;
        let has_only_this_name = |(number, file): (&(u64, u64), &OpenFile)| {
            let found = walker.status(&file.path).ok().flatten();
            found.is_some_and(|it| it.number() == *number && it.links == 1)
        };
        let candidates = match (open.is_empty() || unsettled.len() > MAX_NAMES_LOOKED_AT)
            && open.iter().all(has_only_this_name)
        {
            true => open
                .values()
                .filter_map(|file| self.draft.find(&file.path))
                .filter(|slot| unsettled.contains(slot))
                .collect(),
            false => Vec::from_iter(unsettled.iter().copied()),
        };
        let if_open = |slot: SlotId| {
            let number = walker.status(&self.draft.path_now(slot)?).ok()??.number();
            open.contains_key(&number).then_some((slot, number))
        };
        candidates.into_iter().filter_map(if_open).collect()
    }

    /// Those of the `open` files that the step has touched.
    pub fn own_among(&self, open: &OpenFiles) -> OpenFiles {
        let numbers = self.open_slots(open).into_values();
        numbers
            .map(|number| (number, open[&number].clone()))
            .collect()
    }

    /// Its files among the `open` ones, if there are any and all else is settled.
    pub fn waits_only_for(&self, open: &OpenFiles) -> Option<OpenFiles> {
        let own = self.own_among(open);
        let is_all =
            own.len() == self.draft.unsettled.len() && self.repositories.unread().next().is_none();
        (is_all && !own.is_empty()).then_some(own)
    }

    /// Whether one of its files can still change with no further call.
    pub fn is_busy(&self, open: &OpenFiles) -> bool {
        !self.awaited_slots(None).is_empty() || !self.open_slots(open).is_empty()
    }

    /// Gives `next` the names that are its own by `is_theirs`, which is told the first and the last
    /// process that touched each, and whether it is open. Other files that are busy can still be
    /// written, so `next` keeps them as they are now.
    pub fn hand_over(
        &mut self,
        next: &mut Self,
        open: &OpenFiles,
        is_theirs: impl Fn(Touchers, bool) -> bool,
    ) {
        self.finish_copies();
        let (mut awaited, start) = (self.awaited_slots(None), Instant::now());
        while start.elapsed() < MOVING_TIME
            && self
                .draft
                .open_moves
                .iter()
                .any(|one| awaited.contains(&one.from))
        {
            std::thread::sleep(Duration::from_millis(1));
            awaited = self.awaited_slots(None);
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
            // Half of a move would be a loss in this step, and a new file in the next.
            let has_moved_in = || {
                Target::at(&path)
                    .status
                    .is_some_and(|now| self.draft.old_names(&now).any(|old| old != slot))
            };
            let is_plain = path == self.draft.first_path(slot)
                && !has_moved_in()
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
        for (slot, OpenFile { path, link }, how) in std::mem::take(&mut self.strays) {
            // It may have been moved again.
            let path = fs::canonicalize(&link).unwrap_or(path);
            next.keep(&Target::at(&path), Intent::Write(how), &mut Kept::default());
            self.read_stray_again(slot, &link);
        }
        next.finish_copies();
        // The calls that are awaited are its own now.
        next.last_calls.clear();
        // Such a call may be about to take a name away.
        if !awaited.is_empty() {
            next.being_written.clear();
        }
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
        let is_known = next.draft.find_touched(path).is_some();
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
        next.touchers
            .resize(next.draft.slots.len(), Touchers::default());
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

    pub(super) fn finish_copies(&mut self) {
        self.slow.values().for_each(|copy| copy.finish());
        self.note_finished_copies();
    }
}
