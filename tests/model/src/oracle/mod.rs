//! What an undo has to do, by the manual.
//!
//! `choose` picks the changes. `revert` takes them back, newest first, and stops at the first
//! conflict. This file decides what follows from a conflict.

mod choose;
mod reading;
mod revert;

use std::collections::BTreeSet;

use crate::action::Request;
use crate::check::Checked;
use crate::effect::Change;
use crate::model::{Actor, Item, Model};
use crate::tree::{Tree, lies_in};
use choose::{choose, pull_in};
use reading::{Open, Reading};
use revert::{Stop, revert};

/// Every subset of so many changes is tried.
const MOST_SUSPECTS: usize = 10;

/// One right answer to a request.
pub struct Answer {
    /// All that the request means.
    pub asked: BTreeSet<Item>,
    pub tree: Tree,
    pub took_back: BTreeSet<Item>,
    pub has_conflicts: bool,
}

/// Passes if any right answer does. A failure is told by the first. Those that leave out only what
/// they have to come first, one for each reading of the manual.
///
/// With `--skip-conflicts` more follow. Where changes depend on each other, the manual does not say
/// which of them has the conflict, so any that is entangled with a conflict may be skipped too.
/// All others have to go back.
pub fn any_answer<T>(
    model: &Model,
    request: &Request,
    mut check: impl FnMut(Answer) -> Checked<T>,
) -> Checked<T> {
    let strict = move |reading| answer(model, request, reading, choose(model, request, reading));
    let lenient = move |reading| {
        let (chosen, strict) = (choose(model, request, reading), strict(reading));
        let suspects = entangled(model, &chosen, &chosen - &strict.took_back);
        let subsets = 1..1_u32 << suspects.len().min(MOST_SUSPECTS);
        subsets.map(move |subset| {
            let mut chosen = chosen.clone();
            for (_, &item) in suspects
                .iter()
                .enumerate()
                .take(MOST_SUSPECTS)
                .filter(|(bit, _)| subset >> bit & 1 == 1)
            {
                leave_out(model, request, &mut chosen, item);
            }
            Answer {
                has_conflicts: true,
                ..answer(model, request, reading, chosen)
            }
        })
    };
    let mut checked = Reading::each(|reading| check(strict(reading)));
    let first = checked.next().expect("there is always an answer");
    let found = first.or_else(|fault| checked.find_map(Result::ok).ok_or(fault));
    drop(checked);
    if !request.skip_conflicts {
        return found;
    }
    let skipping = |reading| lenient(reading).find_map(|answer| check(answer).ok());
    found.or_else(|fault| Reading::each(skipping).flatten().next().ok_or(fault))
}

fn answer(
    model: &Model,
    request: &Request,
    reading: Reading,
    mut chosen: BTreeSet<Item>,
) -> Answer {
    let (mut lost, mut has_conflicts) = (BTreeSet::new(), false);
    let asked = choose(model, request, reading);
    loop {
        match revert(model, request, reading, &chosen, &lost) {
            Ok(tree) => {
                let is_in_vain = (request.keep_new || !lost.is_empty())
                    && tree.differences(&model.tree).is_empty();
                let stands = is_in_vain && reading.says(Open::IdleUndoLeavesSteps);
                let took_back = if stands {
                    BTreeSet::new()
                } else {
                    &chosen | &lost
                };
                return Answer {
                    asked,
                    tree,
                    took_back,
                    has_conflicts,
                };
            }
            Err((item, Stop::Lost)) => {
                lost.insert(item);
                leave_out(model, request, &mut chosen, item);
            }
            Err((item, Stop::Conflict)) if request.skip_conflicts => {
                has_conflicts = true;
                leave_out(model, request, &mut chosen, item);
                if request.paths.is_empty()
                    && (is_changed_by_job_later(model, item) || meets_running_job(model, item))
                {
                    chosen.retain(|other| other.0 != item.0);
                }
            }
            Err((_, Stop::Conflict)) => {
                let (tree, took_back) = (model.tree.clone(), BTreeSet::new());
                return Answer {
                    asked,
                    tree,
                    took_back,
                    has_conflicts: true,
                };
            }
        }
    }
}

/// A job's steps go back whole or not at all, unless paths are named.
fn leave_out(model: &Model, request: &Request, chosen: &mut BTreeSet<Item>, item: Item) {
    let step = &model.steps[item.0];
    let is_whole = step.actor == Actor::Job && request.paths.is_empty();
    chosen
        .retain(|&other| other != item && !(is_whole && model.steps[other.0].label == step.label));
}

fn changes_of_jobs(model: &Model) -> impl Iterator<Item = &Change> {
    model
        .steps
        .iter()
        .filter(|step| step.actor == Actor::Job)
        .flat_map(|step| &step.changes)
}

fn is_changed_by_job_later(model: &Model, item: Item) -> bool {
    let change = model.change(item);
    change.path == change.left_at
        && changes_of_jobs(model)
            .any(|later| later.at > change.at && later.shares_name_with(change))
}

fn meets_running_job(model: &Model, item: Item) -> bool {
    let is_live = |&other: &Item| model.is_live(other.0) && model.stands(other);
    let mut live = model
        .items()
        .filter(is_live)
        .map(|other| model.change(other));
    live.any(|own| own.after.is_some() && own.shares_name_with(model.change(item)))
}

/// Adds the changes at, above or below the names of those in `found`, and so on. A step that has met
/// a job's files counts as one.
fn entangled(model: &Model, chosen: &BTreeSet<Item>, mut found: BTreeSet<Item>) -> BTreeSet<Item> {
    let are_near = |one: &Change, other: &Change| {
        let is_near = |name: &str| {
            other
                .names()
                .iter()
                .any(|own| lies_in(own, name) || lies_in(name, own))
        };
        one.names().iter().any(|name| is_near(name))
    };
    pull_in(
        &mut found,
        &Vec::from_iter(chosen.iter().copied()),
        |one, other| {
            let (change, is_same_step) = (
                model.change(one),
                model.steps[one.0].label == model.steps[other.0].label,
            );
            are_near(change, model.change(other))
                || is_same_step && changes_of_jobs(model).any(|own| are_near(own, change))
        },
    );
    found
}
