//! The one right answer to each request.
//!
//! `choose` picks the changes. `revert` takes them back, newest first, and stops at the first
//! conflict. This file leaves out what cannot go back, and tries again.

mod choose;
mod revert;

use std::collections::BTreeSet;

use crate::action::Request;
use crate::effect::Change;
use crate::model::{Actor, Item, Model};
use crate::tree::{Tree, lies_in, parents};
use choose::choose;
use revert::revert;

pub struct Answer {
    /// All that the request means.
    pub asked: BTreeSet<Item>,
    pub tree: Tree,
    pub took_back: BTreeSet<Item>,
    pub has_conflicts: bool,
    pub has_losses: bool,
}

pub fn answer(model: &Model, request: &Request) -> Answer {
    let asked = choose(model, request);
    let (mut chosen, mut lost) = (asked.clone(), BTreeSet::new());
    // Unless paths are named, a job's steps go back whole, and so does one that shares its files.
    let leave_out = |chosen: &mut BTreeSet<Item>, item: Item, is_shared: bool| {
        let step = &model.steps[item.0];
        let is_whole = request.paths.is_empty() && (is_shared || step.actor == Actor::Job);
        chosen.retain(|&it| it != item && !(is_whole && model.steps[it.0].label == step.label));
    };
    for &item in asked.iter().filter(|&&it| disturbs_job(model, it)) {
        leave_out(&mut chosen, item, true);
    }
    let mut has_conflicts = chosen != asked;
    let mut tree = loop {
        match revert(model, request, &chosen, &lost) {
            Ok((tree, vanished)) if vanished.is_empty() => break tree,
            Ok((_, vanished)) => {
                vanished
                    .iter()
                    .for_each(|&item| leave_out(&mut chosen, item, false));
                lost.extend(vanished);
            }
            Err(item) => {
                has_conflicts = true;
                leave_out(&mut chosen, item, model.jobs_after(item).next().is_some());
            }
        }
    };
    let mut took_back = &chosen | &lost;
    if has_conflicts && !request.skip_conflicts {
        (tree, took_back) = (model.tree.clone(), BTreeSet::new());
    }
    Answer {
        asked,
        tree,
        took_back,
        has_conflicts,
        has_losses: !lost.is_empty(),
    }
}

/// Whether it is a running job's change, or has a name at, above or in the way of one.
fn disturbs_job(model: &Model, item: Item) -> bool {
    let is_guarded = |path: &str| {
        let live = model
            .items()
            .filter(|&it| model.is_live(it.0) && model.stands(it));
        let mut left = live
            .map(|it| model.change(it))
            .filter(|it| it.after.is_some());
        left.any(|it| it.left_at == path)
    };
    let meets = |change: &Change| {
        let mut guarded = model.tree.0.iter().filter(|(path, _)| is_guarded(path));
        let leaves_contents = !change.is_move && change.folders().is_some();
        guarded.any(|(path, node)| {
            change.names().into_iter().any(|name| {
                path == name
                    || !leaves_contents && lies_in(path, name)
                    || !node.is_folder() && lies_in(name, path)
            })
        })
    };
    let change = model.change(item);
    let holds_it = |folder: &&Change| {
        let mut above = change
            .names()
            .into_iter()
            .flat_map(|it| parents(it).chain([&**it]));
        folder.moves_folder() && above.any(|path| folder.names().iter().any(|it| *it == path))
    };
    !model.jobs.is_empty()
        && (model.is_live(item.0) && change.after.is_some()
            || meets(change)
            || model.steps[item.0]
                .changes
                .iter()
                .filter(holds_it)
                .any(meets))
}
