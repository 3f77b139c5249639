//! The log: one folder for each step, with its journal and the versions that it kept.
//!
//! A journal is written ahead of each call, so a step whose supervisor dies can still be worked
//! out. When a step ends, its net effect is appended, and from then on only that is read.

mod budget;
mod clock;
pub mod draft;
mod effect;
pub mod journal;
mod observer;
mod step;
mod store;
mod tally;
mod units;
mod version1;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::Path;

use hashbrown::{HashMap, HashSet};

pub use budget::{Budget, Pruned, Space, TINY_BYTES};
pub use clock::{Clock, boot_id};
pub use observer::{MAX_DIGEST_BYTES, Observer};
pub use step::{Progress, Step, stored_name};
pub use store::{NewStep, Store};
pub use units::is_database;

use crate::model::{Role, StepId};

/// The steps of a store, oldest first.
#[derive(Default)]
pub struct Log {
    pub steps: Vec<Step>,
    /// Steps that a later release wrote, each with the message to show.
    pub too_new: Vec<(StepId, String)>,
    taken_back: OnceCell<HashMap<StepId, HashSet<u32>>>,
}

impl Log {
    pub fn new(mut steps: Vec<Step>) -> Self {
        steps.sort_by_key(|step| step.id);
        Self {
            steps,
            ..Self::default()
        }
    }

    pub fn step(&self, id: StepId) -> Option<&Step> {
        let at = self.steps.binary_search_by_key(&id, |step| step.id).ok()?;
        Some(&self.steps[at])
    }

    /// The items of `step` that no undo has taken back, or whose undo was itself taken back.
    pub fn standing<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = u32> + 'a {
        let (taken, items) = (self.taken_from(step), step.outcome().items());
        items.filter(move |item| taken.is_none_or(|taken| !taken.contains(item)))
    }

    fn taken_from(&self, step: &Step) -> Option<&HashSet<u32>> {
        self.taken_back
            .get_or_init(|| self.find_taken_back())
            .get(&step.id)
    }

    pub fn is_undone(&self, step: &Step) -> bool {
        let Some(taken) = self.taken_from(step) else {
            return false;
        };
        let (mut items, mut has_more) = (0_u32.., false);
        let mut next_stands = || items.next().is_some_and(|item| !taken.contains(&item));
        let rest = step.scan(&mut |change| {
            has_more |= next_stands() && change.role != Role::UnchangedDatabase
        });
        !taken.is_empty() && !has_more && !rest.refs.iter().any(|_| next_stands())
    }

    /// Goes from the newest undo to the oldest, so that each is known to stand or not before it
    /// counts:
    ///
    /// ```text
    /// S   rm f          stands, since U does not
    /// U   undo of S     taken back by R
    /// R   redo          stands
    /// ```
    fn find_taken_back(&self) -> HashMap<StepId, HashSet<u32>> {
        let mut taken = HashMap::<StepId, HashSet<u32>>::new();
        for step in self.steps.iter().rev() {
            let redone = taken.get(&step.id).cloned().unwrap_or_default();
            if !step.header.actor.takes_back() {
                continue;
            }
            let own = match redone.is_empty() {
                true => step.scan(&mut |_| {}),
                false => Cow::Borrowed(step.outcome()),
            };
            if !redone.is_empty() && redone.len() == own.items().len() {
                continue;
            }
            let changes = redone
                .iter()
                .filter_map(|&item| own.changes.get(item as usize));
            let redone: HashSet<&Path> = changes.flat_map(|change| change.paths()).collect();
            for (id, items) in own.took_back.iter().flatten() {
                let is_redone = |item: u32| {
                    let change = self.step(*id).and_then(|step| step.change(item));
                    change.is_some_and(|change| change.paths().any(|path| redone.contains(path)))
                };
                let items = items.iter().copied();
                let standing = items.filter(|&item| redone.is_empty() || !is_redone(item));
                taken.entry(*id).or_default().extend(standing);
            }
        }
        // An undo from before the log listed its items left a mark in the step itself.
        for step in self.steps.iter().filter(|step| step.is_marked_undone) {
            taken
                .entry(step.id)
                .or_default()
                .extend(step.outcome().items());
        }
        taken
    }
}
