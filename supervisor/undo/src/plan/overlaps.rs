//! Steps that had one file open at the same time. Each has seen the others' writes, so none of them
//! can go back alone. When they go back together, they count as one change.
//!
//! ```text
//! one command   opens ci.log   writes a              writes a   closes
//! another                      opens      writes b   closes
//! ```
//!
//! The file is compared with what the last to close it left, and gets what the first to open it found.

use std::collections::{BTreeMap, BTreeSet};

use super::Pick;
use crate::model::{Content, Nanos, SECOND, Status, TICK};

#[derive(Default)]
pub struct Overlaps<'a> {
    /// For the change that found the file first, the one that left it last.
    last: BTreeMap<Pick<'a>, Pick<'a>>,
    /// The others, which go back with the first.
    covered: BTreeSet<Pick<'a>>,
}

/// A change that left a file with new content.
#[derive(Clone, Copy)]
struct Write<'a> {
    pick: Pick<'a>,

    /// None if the file is new, even under an old name.
    found: Option<&'a Status>,
    left: &'a Status,
}

impl<'a> Write<'a> {
    fn of(pick: Pick<'a>) -> Option<Self> {
        let change = pick
            .change()
            .filter(|it| !it.role.is_gits() && !it.role.is_database())?;
        let (old, left) = (change.before.as_deref(), &change.after.as_ref()?.status);
        let is_kept =
            old.is_none_or(|old| old.stored_as().is_some() || old.content == Content::Prefix);
        let is_meant = left.is_file()
            && left.links == 1
            && left.changed > 0
            && !pick.step.header.actor.takes_back();
        (is_meant && is_kept).then(|| Self {
            pick,

            found: old
                .map(|old| &old.status)
                .filter(|old| old.is_same_file(left)),
            left,
        })
    }

    fn file(&self) -> ((u64, u64), Nanos) {
        (self.left.number(), self.left.born)
    }

    /// What the wall clock said when the store's clock began.
    fn clock_offset(&self) -> Nanos {
        let step = self.pick.step;
        (step.header.started).saturating_sub(step.id.0.cast_signed().saturating_mul(TICK))
    }

    /// Whether it only wrote to the file, and found it before `other` had left it. Then nobody else
    /// can have come between.
    fn began_during(&self, other: &Self) -> bool {
        // Change times tell the order only while the clock is not set.
        let is_comparable =
            self.clock_offset().abs_diff(other.clock_offset()) < SECOND.unsigned_abs();
        let is_earlier = |found: &Status| {
            found.changed > 0
                && (found.changed < other.left.changed
                    || found.changed == other.left.changed && found.size != other.left.size)
                && [found, self.left]
                    .iter()
                    .all(|it| it.access() == other.left.access())
        };
        is_comparable
            && self.pick.change().is_some_and(|it| !it.is_move)
            && self.found.is_some_and(is_earlier)
    }
}

impl<'a> Overlaps<'a> {
    pub fn among(picks: &[Pick<'a>]) -> Self {
        let mut writes = Vec::from_iter(picks.iter().copied().filter_map(Write::of));
        writes.sort_by_key(|it| {
            (
                it.file(),
                it.found.map(|found| (found.changed, found.size)),
                it.pick,
            )
        });
        let mut all = Self::default();
        for writes in writes.chunk_by(|one, other| one.file() == other.file()) {
            let (mut first, mut last) = (writes[0], writes[0]);
            for &next in &writes[1..] {
                if !next.began_during(&last) {
                    (first, last) = (next, next);
                    continue;
                }
                last = std::cmp::max_by_key(last, next, |it| (it.left.changed, it.left.size));
                all.last.insert(first.pick, last.pick);
                all.covered.insert(next.pick);
            }
        }
        all
    }

    /// The change whose `after` is what `pick` has to find.
    pub fn last_of(&self, pick: Pick<'a>) -> Pick<'a> {
        self.last.get(&pick).copied().unwrap_or(pick)
    }

    pub fn covers(&self, pick: Pick<'a>) -> bool {
        self.covered.contains(&pick)
    }
}
