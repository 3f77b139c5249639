//! Noting what a step has left: for each file as soon as it is closed.
//!
//! A job can run for hours. If its files were looked at only then, whatever a person had saved over
//! them meanwhile would count as the job's own work.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use rustix::fs::{AtFlags, unlinkat};

use super::{Recorder, is_only_redated};
use crate::files::PathWalker;
use crate::log::journal::{Record, SlotId};
use crate::log::{MAX_DIGEST_BYTES, Observer};
use crate::model::{Content, Digest, Status, Version, database, paths};

/// Callers wait while files are read, so the rest is left to the next round.
const LONGEST_ROUND: Duration = Duration::from_millis(5);

/// The files that processes can still write to, by device and inode.
pub type OpenFiles = HashMap<(u64, u64), OpenFile>;

#[derive(Clone)]
pub struct OpenFile {
    /// As the kernel gives it.
    pub path: PathBuf,
    /// A descriptor's link in `/proc`. For a file that is only mapped, its path again.
    pub link: PathBuf,
}

impl Recorder {
    pub fn is_settled(&self) -> bool {
        self.draft.unsettled.is_empty() && self.repositories.unread().next().is_none()
    }

    /// Notes what is at each name whose call is over and whose file is closed. Returns whether any
    /// was noted.
    pub fn settle(&mut self, find_open: impl FnOnce() -> Option<OpenFiles>) -> bool {
        self.last_calls
            .retain(|&thread, call| call.may_be_running(thread, &self.draft));
        let in_flight: HashSet<SlotId> = self
            .last_calls
            .values()
            .flat_map(|call| &call.slots)
            .copied()
            .collect();
        self.confirm_moves(|one| !in_flight.contains(&one.from));
        let mut due = Vec::from_iter(
            self.draft
                .unsettled
                .iter()
                .copied()
                .filter(|slot| !in_flight.contains(slot)),
        );
        // The newest first, since a person is most likely to be working on those.
        due.sort_unstable_by_key(|&slot| Reverse(self.draft[slot].at));
        let known = self.draft.unsettled.len();
        if self.draft.open_moves.is_empty()
            && !due.is_empty()
            && let Some(open) = find_open()
        {
            let (start, header) = (Instant::now(), self.header.clone());
            let mut observer = Observer::new(PathWalker::default(), &header, self.folder());
            for slot in due
                .into_iter()
                .take_while(|_| start.elapsed() < LONGEST_ROUND)
            {
                self.settle_one(slot, &open, &mut observer);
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

    /// For a new file that an undo has just written, and that need not be read again.
    pub fn note_made(&mut self, path: &Path, status: Status, digest: Digest) {
        let is_new =
            |&slot: &SlotId| self.draft[slot].before.is_none() && status.size <= MAX_DIGEST_BYTES;
        // A `-wal` is read together with its database.
        if let Some(slot) = self.draft.find_touched(path).filter(is_new)
            && !database::is_wal(path)
        {
            let left = Version {
                digest: Some(digest),
                ..Version::of(status)
            };
            self.record(Record::Left(slot, Some(left)));
        }
    }

    pub(super) fn settle_one(&mut self, slot: SlotId, open: &OpenFiles, observer: &mut Observer) {
        let Ok(found) = observer.find(&self.draft, slot) else {
            return;
        };
        let status = found.as_ref().map(|it| it.status);
        if self.note_if_taken(slot, status.as_ref(), open) {
            return;
        }
        if let Some(file) = status.filter(|it| open.contains_key(&it.number())) {
            self.being_written.insert(slot, (file, true));
            self.note_held_open(slot);
            return;
        }
        let left = found.map(|found| observer.read(&self.draft, slot, found));
        if let Some(file) = left
            .as_ref()
            .map(|left| left.status)
            .filter(|it| it.is_file() && it.links > 1)
        {
            // The call that was to remove it has failed, and our link would upset gzip and its kin.
            if let Some((old, (_, folder))) =
                self.draft[slot].before.as_ref().zip(self.step.as_ref())
                && let Content::Link(name) = &old.content
                && old.status.number() == file.number()
                && unlinkat(folder, name, AtFlags::empty()).is_ok()
            {
                return self.record(Record::Kept(slot, Content::NotStored, None));
            }
            self.settled_twins
                .entry(file.number())
                .or_default()
                .push(slot);
        }
        self.record(Record::Left(slot, left));
    }

    /// Has the settled files looked at again that may only have been given an earlier time.
    pub(super) fn unsettle_redated(&mut self) {
        let mut walker = PathWalker::default();
        let is_redated = |&slot: &SlotId| {
            let left = self.draft[slot].after.as_ref().and_then(Option::as_ref);
            let now = |left: &Version| {
                let now = walker.status(&self.draft.path_now(slot)?).ok()??;
                Some(now != left.status && is_only_redated(&left.status, &now))
            };
            left.map(|left| &**left)
                .filter(|left| left.status.is_file() && left.digest.is_none())
                .and_then(now)
                == Some(true)
        };
        for slot in Vec::from_iter(self.draft.touched().filter(is_redated)) {
            self.record(Record::Touched(slot, self.draft[slot].at));
        }
    }
}
