//! Gives one action to the model and to the system under test, and compares the two.

use std::collections::{BTreeMap, BTreeSet};

use crate::action::{Action, Label, Request, Target};
use crate::call::Call;
use crate::effect::net_effect;
use crate::model::{Actor, Item, Model, Step};
use crate::oracle::{Answer, answer};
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
            return expect_tree(&answer(model, request).tree, &reply.tree)
                .map_err(|fault| format!("{fault}\n{}", reply.words));
        }
        Action::UndoInto(request) => {
            if let Some(written) = system.undo_into(model, request)? {
                // A step that is named has its old versions written even if it is undone.
                let force = matches!(request.target, Target::Steps(_));
                let request = Request {
                    force,
                    ..request.clone()
                };
                expect_old_versions(model, &answer(model, &request).asked, &written)?;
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
    let mut answer = answer(model, request);
    // An undo that can give nothing back leaves its steps standing.
    if reply.status != 0 && (request.keep_new || answer.has_losses) {
        answer.took_back.clear();
    }
    let checked = expect_reply(model, request, &answer, &reply).and_then(|()| {
        *model = after_undo(model, label, request, answer, &reply.tree);
        expect_listing(model, &system.listing(model)?)
    });
    checked.map_err(|fault| format!("{fault}\n{}", reply.words))
}

fn expect_reply(model: &Model, request: &Request, answer: &Answer, reply: &Reply) -> Checked {
    expect_tree(&answer.tree, &reply.tree)?;
    expect_exact_return(model, request, &answer.asked, reply)?;
    expect_jobs_undisturbed(model, &reply.tree)?;
    if reply
        .took_back
        .as_ref()
        .is_some_and(|own| *own != answer.took_back)
    {
        let name = |&item: &Item| (model.steps[item.0].label, model.change(item).names());
        let names = Vec::from_iter(answer.took_back.iter().map(name));
        return Err(format!("expected it to take back {names:?}"));
    }
    // The model has no times for folders, and those may be all that changed.
    let is_folder = |&item: &Item| {
        model
            .change(item)
            .before
            .as_ref()
            .is_some_and(Node::is_folder)
    };
    let has_changed = !net_effect(&model.tree, &reply.tree, 0).is_empty()
        || reply.status == 0 && answer.took_back.iter().any(is_folder);
    let expected = (i32::from(!has_changed), answer.has_conflicts);
    if (reply.status, reply.has_conflicts) != expected {
        return Err(format!(
            "expected the exit status and conflicts {expected:?}"
        ));
    }
    Ok(())
}

/// What a running job has changed stays as it is, whatever the oracle's rules say.
fn expect_jobs_undisturbed(model: &Model, tree: &Tree) -> Checked {
    let live = model
        .items()
        .filter(|&it| model.is_live(it.0) && model.stands(it));
    let left = live
        .map(|it| model.change(it))
        .filter(|it| it.after.is_some());
    for (path, was) in left.filter_map(|it| model.tree.0.get_key_value(&it.left_at)) {
        if tree
            .get(path)
            .is_none_or(|now| now.inode != was.inode || !now.looks_like(was))
        {
            return Err(format!("{path} is a running job's"));
        }
    }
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
        (node.inode, node.origin, node.time) = (found.inode, found.inode, found.time);
    }
    let changes = net_effect(&model.tree, &answer.tree, 0);
    for node in answer.tree.0.values_mut() {
        let is_it = |it: &Node| it.inode == node.inode;
        match model.tree.0.values().find(|it| is_it(it)) {
            Some(was) if !changes.iter().flat_map(|it| &it.after).any(is_it) => {
                node.changed = was.changed
            }
            _ => node.note_change(),
        }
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
    let began_earlier = |step: &Step| step.began < first.began && step.ended >= first.began;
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
    /// A file whose name is needed for a folder has `~` and its step added.
    fn own_name(path: &str) -> &str {
        path.split_once('~').map_or(path, |(own, _)| own)
    }
    let mut changes = Vec::from_iter(chosen.iter().map(|&item| model.change(item)));
    changes.sort_by_key(|change| change.at);
    for (path, node) in written.0.iter().filter(|(_, node)| !node.is_folder()) {
        let mut old = changes
            .iter()
            .filter(|change| change.path == own_name(path))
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
        let mut found = written.0.iter().filter(|(it, _)| own_name(it) == path);
        if old.is_some_and(|old| !found.any(|(_, node)| node.body == old.body)) {
            return Err(format!("--into did not write the oldest version of {path}"));
        }
    }
    Ok(())
}
