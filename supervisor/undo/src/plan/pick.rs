//! A chosen change, and the order in which such changes are taken back.

use std::cmp::{Ordering, Reverse};

use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};

use crate::log::Step;
use crate::model::{Change, RefChange, StepId, Tick, paths};

/// One item of one step.
#[derive(Clone, Copy)]
pub struct Pick<'a> {
    pub step: &'a Step,
    pub item: u32,
}

impl<'a> Pick<'a> {
    pub fn change(self) -> Option<&'a Change> {
        self.step.change(self.item)
    }

    pub fn ref_change(self) -> Option<&'a RefChange> {
        let outcome = self.step.outcome();
        outcome
            .refs
            .get((self.item as usize).checked_sub(outcome.changes.len())?)
    }

    pub fn at(self) -> Tick {
        let at = self.change().map(|change| change.at);
        at.or_else(|| Some(self.ref_change()?.at))
            .unwrap_or_default()
    }

    pub fn path(self) -> PathBuf {
        let path = self.change().map(|change| change.path.clone());
        path.or_else(|| Some(self.ref_change()?.path()))
            .unwrap_or_default()
    }

    /// By its name before the step or after it.
    pub fn lies_in(self, folder: &Path) -> bool {
        match self.change() {
            Some(change) => change.paths().any(|path| paths::lies_in(path, folder)),
            None => paths::lies_in(&self.path(), folder),
        }
    }

    pub(super) fn key(&self) -> (StepId, u32) {
        (self.step.id, self.item)
    }
}

impl Ord for Pick<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Pick<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Pick<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Pick<'_> {}

/// Newest first. Steps that ran side by side are interleaved, except that a step's folder moves stay
/// together with all that lies on their paths, since each changes what the others' paths mean.
pub fn in_order<'a>(sorted: impl Iterator<Item = Pick<'a>>) -> Vec<Pick<'a>> {
    let picks = Vec::from_iter(sorted);
    let mut timed = Vec::with_capacity(picks.len());
    for own in picks.chunk_by(|one, other| one.step.id == other.step.id) {
        let moves = own
            .iter()
            .filter_map(|pick| pick.change())
            .filter(|change| change.moves_folder());
        let ends: HashSet<&Path> = moves.flat_map(Change::paths).collect();
        let above: HashSet<&Path> = ends.iter().flat_map(|end| end.ancestors()).collect();
        let is_tied = |pick: &Pick| {
            let is_on_way =
                |path: &Path| above.contains(path) || path.ancestors().any(|it| ends.contains(it));
            !ends.is_empty()
                && pick
                    .change()
                    .is_none_or(|change| change.paths().any(is_on_way))
        };
        let tied_at = own
            .iter()
            .filter(|pick| is_tied(pick))
            .map(|pick| pick.at())
            .max();
        let at = |pick: &Pick| tied_at.filter(|_| is_tied(pick)).unwrap_or(pick.at());
        let mut own = Vec::from_iter(own.iter().map(|pick| (at(pick), *pick)));
        free_old_names(&mut own);
        timed.extend(own);
    }
    timed.sort_by_key(|&(at, pick)| Reverse((at, pick)));
    timed.into_iter().map(|(_, pick)| pick).collect()
}

/// What a step has put in a moved file's old place has to go no later than that file comes back.
fn free_old_names(timed: &mut [(Tick, Pick)]) {
    let changes = || {
        timed
            .iter()
            .enumerate()
            .filter_map(|(index, (_, pick))| Some((index, pick.change()?)))
    };
    let mut moves = Vec::from_iter(changes().filter(|(_, change)| change.is_move));
    let left = changes().filter(|(_, change)| !moves.is_empty() && change.after.is_some());
    let left: HashMap<_, _> = left
        .map(|(index, change)| (change.left_at(), (index, change)))
        .collect();
    while let Some((index, moved)) = moves.pop() {
        for &(other, change) in moved.path.ancestors().filter_map(|path| left.get(path)) {
            if timed[other].0 < timed[index].0 {
                timed[other].0 = timed[index].0;
                moves.extend(change.is_move.then_some((other, change)));
            }
        }
    }
}
