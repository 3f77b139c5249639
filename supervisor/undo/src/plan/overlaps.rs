//! Steps that had one file open at the same time. Each has seen the others' writes, so what one left is
//! not what the next found, though nobody else came between. Going back together, they count as one.
//!
//! ```text
//! one command   opens ci.log   writes a              writes a   closes
//! another                      opens      writes b   closes
//! ```
//!
//! The file is compared with what the last to close it left, and gets what the first to open it found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Pick;
use crate::model::{
    Change, Content, FILE_CLOCK_LAG, Nanos, SECOND, Status, StepId, TICK, database,
};

#[derive(Default)]
pub struct Overlaps<'a> {
    /// For the change that found the file first, the one that left it last.
    last: BTreeMap<Pick<'a>, Pick<'a>>,
    /// For the same, the one that deleted or replaced it meanwhile.
    ender: BTreeMap<Pick<'a>, Pick<'a>>,
    /// The others, which go back with the first.
    covered: BTreeSet<Pick<'a>>,
    /// The `-wal`, `-shm` and `-journal` of each step's databases.
    side_files: BTreeMap<(StepId, &'a Path), Vec<(Pick<'a>, &'a Change)>>,
}

/// The time for which one step had one file.
#[derive(Clone, Copy)]
struct Span<'a> {
    pick: Pick<'a>,
    change: &'a Change,
    file: &'a Status,
    /// None if the step made the file.
    found: Option<&'a Status>,
    /// None if it deleted or replaced the file.
    left: Option<&'a Status>,
}

impl<'a> Span<'a> {
    /// A change that replaces a file has two.
    fn of(pick: Pick<'a>, change: &'a Change) -> impl Iterator<Item = Self> {
        let span = |file, found, left| Self {
            pick,
            change,
            file,
            found,
            left,
        };
        let is_kept = change
            .before
            .as_ref()
            .is_none_or(|old| old.stored_as().is_some() || old.content == Content::Prefix);
        let [old, new] = [&change.before, &change.after].map(|side| {
            let status = side.as_ref().map(|it| &it.status);
            status.filter(|it| it.is_file() && it.links == 1 && it.changed > 0)
        });
        let is_in_place = (change.before.as_ref().zip(change.after.as_ref()))
            .is_some_and(|(old, new)| old.status.is_same_file(&new.status));
        // An old file can come to a name that is new.
        let is_made = |new: &&Status| new.born + FILE_CLOCK_LAG >= pick.step.header.started;
        let both = match is_in_place {
            true => [
                old.zip(new)
                    .map(|(old, new)| span(new, Some(old), Some(new))),
                None,
            ],
            false => [
                old.filter(|_| !change.role.is_database())
                    .map(|old| span(old, Some(old), None)),
                new.filter(is_made).map(|new| span(new, None, Some(new))),
            ],
        };
        both.into_iter().flatten().filter(move |_| is_kept)
    }

    fn identity(&self) -> ((u64, u64), Nanos) {
        (self.file.number(), self.file.born)
    }

    /// What the wall clock said when the store's clock began.
    fn clock_offset(&self) -> Nanos {
        let step = self.pick.step;
        (step.header.started).saturating_sub(step.id.0.cast_signed().saturating_mul(TICK))
    }

    /// Whether it found the file while `other`, which had it first, still did.
    fn began_during(&self, other: &Self) -> bool {
        let Some(found) = self.found.filter(|_| !self.change.is_move) else {
            return false;
        };
        let is_during = match other.left {
            Some(left) => {
                found.changed < left.changed
                    || found.changed == left.changed && found.size != left.size
            }
            None => self.change.at < other.change.at && self.file.changed > other.file.changed,
        };
        // Change times tell the order only while the clock is not set.
        is_during
            && self.clock_offset().abs_diff(other.clock_offset()) < SECOND.unsigned_abs()
            && [found, self.file]
                .iter()
                .all(|it| it.access() == other.file.access())
    }
}

impl<'a> Overlaps<'a> {
    pub fn among(picks: &[Pick<'a>]) -> Self {
        let (mut all, mut spans) = (Self::default(), Vec::new());
        if picks.iter().all(|pick| pick.step.id == picks[0].step.id) {
            return all;
        }
        let agents = picks
            .iter()
            .filter(|pick| !pick.step.header.actor.takes_back());
        for (pick, change) in agents.filter_map(|&pick| Some((pick, pick.change()?))) {
            let main = database::main_file(&change.path);
            if change.role.is_database() && main != change.path {
                all.side_files
                    .entry((pick.step.id, main))
                    .or_default()
                    .push((pick, change));
            } else if !change.role.is_gits() {
                spans.extend(Span::of(pick, change));
            }
        }
        spans.sort_by_key(|it| {
            (
                it.identity(),
                it.found.map(|found| (found.changed, found.size)),
                it.pick,
            )
        });
        for spans in spans.chunk_by(|one, other| one.identity() == other.identity()) {
            all.join(spans);
        }
        all
    }

    /// `spans` are of one file, in the order in which they began.
    fn join(&mut self, spans: &[Span<'a>]) {
        let (mut first, mut last) = (spans[0], spans[0]);
        for &next in &spans[1..] {
            if !next.began_during(&last) || !self.has_older_side_files(&first, &next) {
                (first, last) = (next, next);
            } else if next.left.is_none() {
                self.ender.insert(first.pick, next.pick);
                (first, last) = (next, next);
            } else {
                let sides = Vec::from_iter(self.side_files_of(&next).iter().map(|(pick, _)| *pick));
                self.covered.extend(sides.into_iter().chain([next.pick]));
                let end = |span: Span| {
                    span.left
                        .map_or((Nanos::MAX, 0), |it| (it.changed, it.size))
                };
                if end(next) > end(last) {
                    last = next;
                    self.last.insert(first.pick, next.pick);
                }
            }
        }
    }

    fn side_files_of(&self, span: &Span<'a>) -> &[(Pick<'a>, &'a Change)] {
        let found = self
            .side_files
            .get(&(span.pick.step.id, &*span.change.path));
        found.map_or(&[], Vec::as_slice)
    }

    /// Whether all that `first` has kept of a database is from before `next`.
    fn has_older_side_files(&self, first: &Span<'a>, next: &Span<'a>) -> bool {
        let mut kept = self
            .side_files_of(first)
            .iter()
            .filter_map(|(_, change)| change.before.as_ref());
        kept.all(|old| old.status.changed + FILE_CLOCK_LAG < next.pick.step.header.started)
    }

    /// The change whose `after` is what `pick` has to find.
    pub fn last_of(&self, pick: Pick<'a>) -> Pick<'a> {
        self.last.get(&pick).copied().unwrap_or(pick)
    }

    /// Whether `other` took the file of `pick` away while that still had it.
    pub fn was_ended_by(&self, pick: Pick<'a>, other: Pick<'a>) -> bool {
        self.ender.get(&pick) == Some(&other)
    }

    pub fn is_ender(&self, pick: Pick<'a>) -> bool {
        self.ender.values().any(|&it| it == pick)
    }

    pub fn covers(&self, pick: Pick<'a>) -> bool {
        self.covered.contains(&pick)
    }
}
