//! Gives one action to the model and to the system under test, and compares the two.

use std::collections::{BTreeMap, BTreeSet};

use crate::action::{Action, Label, Request, Target};
use crate::call::Call;
use crate::model::{Actor, Item, Model, Step};
use crate::oracle::{Answer, any_answer};
use crate::tree::{Body, Node, Tree, lies_in, parents};

/// What is wrong, in words.
pub type Checked<T = ()> = Result<T, String>;

/// What came of an undo.
pub struct Reply {
    pub status: i32,
    pub has_conflicts: bool,
    /// What was there before the undo has the model's inode for it.
    pub tree: Tree,
    /// What counts as undone now, if the system tells.
    pub took_back: Option<BTreeSet<Item>>,
    /// What the system said, to show with a failure.
    pub words: String,
}

/// The system under test. Each method is given the model as it was before the action.
pub trait System {
    /// Does anything but an undo, and returns the tree after it. `expected` is the model's.
    fn act(&mut self, label: Label, action: &Action, expected: &Tree) -> Checked<Tree>;

    /// `kill_at` chooses the point at which a first attempt is killed.
    fn undo(
        &mut self,
        model: &Model,
        label: Label,
        request: &Request,
        kill_at: Option<u32>,
    ) -> Checked<Reply>;

    /// Returns what `--into` wrote, or None if the system has no such option.
    fn undo_into(&mut self, model: &Model, request: &Request) -> Checked<Option<Tree>>;

    /// As [`Model::listing`]. Here the model has had the action too.
    fn listing(&mut self, model: &Model) -> Checked<BTreeMap<Label, bool>>;
}

/// An action that names a step or a job that is not there, as after shrinking, is left out.
pub fn check(
    model: &mut Model,
    system: &mut impl System,
    label: Label,
    action: &Action,
) -> Checked {
    let listing = model.listing();
    let is_symlink = |path: &str| {
        model
            .tree
            .get(path)
            .is_some_and(|node| matches!(node.body, Body::Symlink(_)))
    };
    let is_possible = |request: &Request| match &request.target {
        // Such a path names another one.
        _ if request
            .paths
            .iter()
            .any(|path| parents(path).any(is_symlink)) =>
        {
            false
        }
        Target::Steps(labels) => labels.iter().all(|label| listing.contains_key(label)),
        Target::To(label) => listing.contains_key(label),
        Target::Task(task) => model
            .items()
            .any(|item| model.steps[item.0].task == Some(*task)),
        Target::Newest | Target::Redo => true,
    };
    match action {
        Action::Undo(request) | Action::KilledUndo(request, _) | Action::UndoInto(request)
            if !is_possible(request) => {}
        Action::Job(job, _) | Action::EndJob(job) if !model.jobs.contains_key(job) => {}
        Action::Prune(step)
            if !model.jobs.is_empty() || step.is_some_and(|step| !listing.contains_key(&step)) => {}
        Action::Person(calls) => {
            model.tree = act(&model.tree, system, label, action, calls)?;
            model.note_gap();
            return Ok(());
        }
        Action::Command { task, calls } => {
            let after = act(&model.tree, system, label, action, calls)?;
            model.record(label, Actor::Command, Some(*task), after);
        }
        Action::KilledCommand { task, calls } => {
            let after = act(&model.tree, system, label, action, calls)?;
            model.record(label, Actor::KilledCommand, Some(*task), after);
            model.note_gap();
        }
        Action::StartJob { task } => {
            act(&model.tree, system, label, action, &[])?;
            model.start_job(label, *task);
        }
        Action::Job(job, calls) => {
            for call in calls {
                if model.job_can(*job, call) {
                    let paths = call.apply(&mut model.tree.clone()).unwrap_or_default();
                    let calls = [call.clone()];
                    let after = act(
                        &model.tree,
                        system,
                        label,
                        &Action::Job(*job, calls.to_vec()),
                        &calls,
                    )?;
                    model.record_job_call(*job, &paths, after);
                }
            }
        }
        Action::EndJob(job) => {
            act(&model.tree, system, label, action, &[])?;
            model.jobs.remove(job);
        }
        Action::Prune(step) => {
            act(&model.tree, system, label, action, &[])?;
            model.prune(*step);
        }
        Action::Undo(request) => return undo(model, system, label, request),
        Action::KilledUndo(request, point) => {
            let reply = system.undo(model, label, request, Some(*point))?;
            return any_answer(model, request, |answer| {
                expect_tree(&answer.tree, &reply.tree)
            })
            .map_err(|fault| format!("{fault}\n{}", reply.words));
        }
        Action::UndoInto(request) => {
            if let Some(written) = system.undo_into(model, request)? {
                // A step that is named has its old versions written even if it is undone.
                let force = matches!(request.target, Target::Steps(_));
                any_answer(
                    model,
                    &Request {
                        force,
                        ..request.clone()
                    },
                    |answer| expect_old_versions(model, &answer.asked, &written),
                )?;
            }
        }
    }
    expect_listing(model, &system.listing(model)?)
}

fn act(
    before: &Tree,
    system: &mut impl System,
    label: Label,
    action: &Action,
    calls: &[Call],
) -> Checked<Tree> {
    let mut expected = before.clone();
    for call in calls {
        call.apply(&mut expected);
    }
    let actual = system.act(label, action, &expected)?;
    expect_tree(&expected, &actual)?;
    expected.learn_times(&actual);
    Ok(expected)
}

fn undo(model: &mut Model, system: &mut impl System, label: Label, request: &Request) -> Checked {
    let reply = system.undo(model, label, request, None)?;
    *model = any_answer(model, request, |answer| {
        expect_tree(&answer.tree, &reply.tree)?;
        expect_exact_return(model, request, &answer.asked, &reply)?;
        if reply
            .took_back
            .as_ref()
            .is_some_and(|own| *own != answer.took_back)
        {
            let names = answer
                .took_back
                .iter()
                .map(|&item| (model.steps[item.0].label, model.change(item).names()));
            return Err(format!(
                "expected it to take back {:?}",
                Vec::from_iter(names)
            ));
        }
        // The model has no times for folders, and those may be all that changed.
        let may_change = answer.took_back.iter().any(|&item| {
            model
                .change(item)
                .before
                .as_ref()
                .is_some_and(Node::is_folder)
        });
        let has_conflicts = answer.has_conflicts;
        let next = after_undo(model, label, request, answer, &reply.tree);
        let has_changed = !next.steps[model.steps.len()].changes.is_empty();
        let status = i32::from(!(has_changed || may_change && reply.status == 0));
        if (reply.status, reply.has_conflicts) != (status, has_conflicts) {
            return Err(format!(
                "expected exit status {status}, and conflicts: {has_conflicts}"
            ));
        }
        expect_listing(&next, &system.listing(&next)?)?;
        Ok(next)
    })
    .map_err(|fault| format!("{fault}\n{}", reply.words))?;
    Ok(())
}

fn after_undo(
    model: &Model,
    label: Label,
    request: &Request,
    mut answer: Answer,
    actual: &Tree,
) -> Model {
    // An undo is free to use a file that is there or to make another.
    for (node, found) in answer.tree.0.values_mut().zip(actual.0.values()) {
        (node.inode, node.time) = (found.inode, found.time);
    }
    let is_redo = answer
        .took_back
        .iter()
        .all(|item| model.steps[item.0].actor == Actor::Undo);
    let actor = if is_redo && !matches!(request.target, Target::To(_)) {
        Actor::Redo
    } else {
        Actor::Undo
    };
    let mut next = model.clone();
    answer
        .took_back
        .iter()
        .for_each(|item| next.end_job_step(item.0));
    next.record(label, actor, None, answer.tree).took_back = Vec::from_iter(answer.took_back);
    next
}

fn expect_tree(expected: &Tree, actual: &Tree) -> Checked {
    let differences = expected.differences(actual);
    differences
        .is_empty()
        .then_some(())
        .ok_or_else(|| differences.join("\n"))
}

fn expect_listing(model: &Model, actual: &BTreeMap<Label, bool>) -> Checked {
    let expected = model.listing();
    (expected == *actual)
        .then_some(())
        .ok_or_else(|| format!("which steps are undone: expected {expected:?}, found {actual:?}"))
}

/// Taking back all that has happened since some moment gives exactly the tree of that moment.
/// This holds whatever the oracle's rules say, and shows that a redo finds all that its undo replaced.
fn expect_exact_return(
    model: &Model,
    request: &Request,
    chosen: &BTreeSet<Item>,
    reply: &Reply,
) -> Checked {
    let Some(first) = chosen.first().map(|item| &model.steps[item.0]) else {
        return Ok(());
    };
    let is_since = |item: &Item| model.change(*item).at >= first.began;
    let is_all = model
        .items()
        .all(|item| chosen.contains(&item) == is_since(&item));
    let began_earlier = |step: &Step| {
        step.began < first.began && step.changes.iter().any(|change| change.at >= first.began)
    };
    if !is_all
        || model.last_gap > first.began
        || request.keep_new
        || !model.jobs.is_empty()
        || model.steps.iter().any(began_earlier)
    {
        return Ok(());
    }
    expect_tree(&first.tree_before, &reply.tree)
        .map_err(|fault| format!("not the tree before step {}:\n{fault}", first.label))
}

/// `--into` writes only old versions, and the oldest chosen one of each file that was destroyed.
fn expect_old_versions(model: &Model, chosen: &BTreeSet<Item>, written: &Tree) -> Checked {
    let mut changes = Vec::from_iter(chosen.iter().map(|&item| model.change(item)));
    changes.sort_by_key(|change| change.at);
    for (path, node) in written.0.iter().filter(|(_, node)| !node.is_folder()) {
        let mut old = changes
            .iter()
            .filter(|change| change.path == *path)
            .flat_map(|change| &change.before);
        if !old.any(|old| old.body == node.body) {
            return Err(format!(
                "--into wrote {path}, {node}, which is no old version"
            ));
        }
    }
    for change in changes
        .iter()
        .filter(|change| change.stores_content() && !change.is_move)
    {
        let path = &change.path;
        let is_related = |other: &String| lies_in(other, path) || lies_in(path, other);
        let is_first = !changes.iter().any(|other| {
            other.at < change.at && (is_related(&other.path) || is_related(&other.left_at))
        });
        let old = change
            .before
            .as_ref()
            .filter(|old| is_first && !old.is_folder());
        if old.is_some_and(|old| written.get(path).is_none_or(|node| node.body != old.body)) {
            return Err(format!("--into did not write the oldest version of {path}"));
        }
    }
    Ok(())
}
