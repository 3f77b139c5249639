//! Which changes a request takes back.

use std::collections::BTreeSet;

use crate::action::{Request, Target};
use crate::effect::Change;
use crate::model::{Actor, Item, Model};
use crate::tree::{Node, lies_in, parents};

pub fn choose(model: &Model, request: &Request) -> BTreeSet<Item> {
    let step = |item: &Item| &model.steps[item.0];
    let newest = |items: &[Item]| {
        let age = |item: &&Item| {
            if request.paths.is_empty() {
                step(item).began
            } else {
                model.change(**item).at
            }
        };
        let newest = items.iter().max_by_key(age).map(|item| item.0);
        Vec::from_iter(items.iter().copied().filter(|item| Some(item.0) == newest))
    };
    let is_offered = |item: &Item| match &request.target {
        Target::Newest => {
            let only_creates = step(item)
                .changes
                .iter()
                .all(|change| change.before.is_none());
            let is_passed_over = model.is_live(item.0) && request.paths.is_empty()
                || request.keep_new && only_creates;
            model.stands(*item) && !step(item).takes_back() && !is_passed_over
        }
        Target::Steps(labels) => {
            labels.contains(&step(item).label) && (request.force || model.stands(*item))
        }
        Target::Task(task) => step(item).task == Some(*task) && model.stands(*item),
        Target::To(label) => {
            let first = model.steps.iter().find(|step| step.label == *label);
            first.is_some_and(|first| step(item).changes.iter().any(|own| own.at >= first.began))
        }
        Target::Redo => step(item).actor == Actor::Undo && model.stands(*item),
    };
    let offered: Vec<_> = model.items().filter(is_offered).collect();
    let narrowed = |items: Vec<Item>| match request.target {
        Target::Newest | Target::Redo => newest(&items),
        Target::Steps(_) | Target::Task(_) | Target::To(_) => items,
    };

    let mut chosen = BTreeSet::new();
    if request.paths.is_empty() {
        chosen.extend(narrowed(offered));
        // A job's steps go back together, also when `--force` overwrites one of its later changes.
        let goes_with = |one: Item, other: Item| {
            let job = step(&other).label;
            step(&other).actor == Actor::Job
                && (step(&one).label == job
                    || request.force && model.jobs_after(one).any(|it| it == job))
        };
        let is_revived = |item: &Item| {
            let mut undone = chosen.iter().flat_map(|undo| &step(undo).took_back);
            matches!(request.target, Target::To(_)) && undone.any(|it| it.0 == item.0)
        };
        let standing: Vec<_> = model
            .items()
            .filter(|item| model.stands(*item) || is_revived(item))
            .collect();
        pull_in(&mut chosen, &standing, goes_with);
        return chosen;
    }
    for path in &request.paths {
        let is_named = |item: &Item| {
            let change = model.change(*item);
            lies_in(&change.path, path) || lies_in(&change.left_at, path)
        };
        chosen.extend(narrowed(offered.iter().copied().filter(is_named).collect()));
    }
    pull_in(&mut chosen, &offered, |one, other| {
        one.0 == other.0 && needs(model.change(one), model.change(other))
    });
    chosen
}

/// Adds what the chosen items need, and what that needs in turn.
fn pull_in(chosen: &mut BTreeSet<Item>, offered: &[Item], needs: impl Fn(Item, Item) -> bool) {
    while let Some(&more) = offered
        .iter()
        .find(|other| !chosen.contains(other) && chosen.iter().any(|&one| needs(one, **other)))
    {
        chosen.insert(more);
    }
}

/// Whether one change of a step cannot go back without the other.
fn needs(one: &Change, other: &Change) -> bool {
    let is_carried = one.moves_folder()
        && (other.before.is_some() && lies_in(&other.path, &one.path)
            || other.after.is_some() && lies_in(&other.left_at, &one.left_at));
    let is_in_the_way = one.before.is_some() && other.after.is_some() && other.left_at == one.path;
    let is_folder = |node: &Option<Node>| node.as_ref().is_some_and(Node::is_folder);
    let is_deleted_parent = one.before.is_some()
        && is_folder(&other.before)
        && !is_folder(&other.after)
        && parents(&one.path).any(|parent| parent == other.path);
    is_carried || is_in_the_way || is_deleted_parent
}
