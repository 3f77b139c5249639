//! The planner alone against the model. Its operations are carried out on a tree in memory.

mod world;

use std::collections::BTreeMap;
use std::thread::available_parallelism;

use execgate_model::action::{Label, Request, Target};
use execgate_model::call::Call;
use execgate_model::tree::{Body, Node, Tree, parents};
use execgate_model::{Checked, Model, Reply, System, check_seeds};
use execgate_undo::model::Status;
use execgate_undo::plan::{self, Action, Moment, Operation};
use world::{World, absolute, id_of, relative};

#[test]
fn the_planner_follows_the_model() {
    check_seeds(
        0..2000,
        available_parallelism().unwrap().get(),
        Planner::default,
    );
}

#[derive(Default)]
struct Planner {
    clock: i64,
}

impl Planner {
    /// Gives a time to each file that has just been written.
    fn stamped(&mut self, mut tree: Tree) -> Tree {
        self.clock += 1;
        for node in tree.0.values_mut().filter(|node| !node.is_folder()) {
            node.time.get_or_insert(self.clock);
        }
        tree
    }
}

impl System for Planner {
    fn act(&mut self, _: Label, _: &execgate_model::Action, expected: &Tree) -> Checked<Tree> {
        Ok(self.stamped(expected.clone()))
    }

    fn undo(
        &mut self,
        model: &Model,
        _: Label,
        request: &Request,
        _: Option<u32>,
    ) -> Checked<Reply> {
        let (world, log) = World::new(model);
        let is_in_scope = |index: &usize| match request.target {
            Target::Task(task) => model.steps[*index].task == Some(task),
            Target::Newest | Target::Steps(_) | Target::To(_) | Target::Redo => true,
        };
        let scope: Vec<_> = (0..log.steps.len())
            .filter(is_in_scope)
            .map(|index| &log.steps[index])
            .collect();
        let plan = plan::plan(&log, &scope, &world, &translate(model, request))
            .map_err(|error| error.to_string())?;

        let conflicts = Vec::from_iter(
            plan.conflicts
                .iter()
                .chain(&plan.left)
                .map(|one| (&one.path, &one.why)),
        );
        let words = format!("objections: {conflicts:?}");
        let goes_ahead = plan.conflicts.is_empty() || request.skip_conflicts;
        let operations = if goes_ahead {
            &plan.work.operations[..]
        } else {
            &[]
        };
        let mut tree = model.tree.clone();
        for operation in operations {
            carry_out(operation, &world, &mut tree)
                .ok_or_else(|| format!("{operation:?} fails in {operations:#?}"))?;
        }
        // The program stores only what the plan says that it affects.
        for (path, old) in &model.tree.0 {
            let is_intact = tree
                .path_of(old)
                .is_some_and(|now| tree.0[now].looks_like(old));
            if !is_intact
                && !plan
                    .work
                    .affected
                    .iter()
                    .any(|one| one.path == absolute(path))
            {
                return Err(format!("{path} is replaced without being stored"));
            }
        }
        let item = |pick: &plan::Pick| {
            (
                log.steps.partition_point(|step| step.id < pick.step.id),
                pick.item as usize,
            )
        };
        let is_in_vain = operations.is_empty() && (request.keep_new || !plan.left.is_empty());
        Ok(Reply {
            status: operations.is_empty().into(),
            has_conflicts: !plan.conflicts.is_empty(),
            tree: self.stamped(tree),
            took_back: Some(
                plan.taken
                    .iter()
                    .filter(|_| goes_ahead && !is_in_vain)
                    .map(item)
                    .collect(),
            ),
            words,
        })
    }

    fn undo_into(&mut self, _: &Model, _: &Request) -> Checked<Option<Tree>> {
        Ok(None)
    }

    fn listing(&mut self, model: &Model) -> Checked<BTreeMap<Label, bool>> {
        let (_, log) = World::new(model);
        let mut listing = BTreeMap::new();
        for (own, step) in model
            .steps
            .iter()
            .zip(&log.steps)
            .filter(|(own, _)| !own.changes.is_empty())
        {
            *listing.entry(own.label).or_insert(true) &= log.is_undone(step);
        }
        Ok(listing)
    }
}

fn translate(model: &Model, request: &Request) -> plan::Request {
    let ids = |label: Label| {
        model
            .steps
            .iter()
            .filter(move |step| step.label == label)
            .map(id_of)
    };
    let target = match &request.target {
        Target::Newest => plan::Target::Newest,
        Target::Steps(labels) => {
            plan::Target::Steps(labels.iter().copied().flat_map(ids).collect())
        }
        Target::Task(_) => plan::Target::All,
        Target::To(label) => plan::Target::Since(Moment::Tick(ids(*label).next().unwrap().0)),
        Target::Redo => plan::Target::NewestUndo,
    };
    let paths = request.paths.iter().map(|path| absolute(path)).collect();
    plan::Request {
        target,
        paths,
        is_forced: request.force,
        keeps_new: request.keep_new,
    }
}

/// None if the operation would fail on a disk, or follow a symlink.
fn carry_out(operation: &Operation, world: &World, tree: &mut Tree) -> Option<()> {
    let is_reachable =
        |path: &str| parents(path).all(|parent| tree.get(parent).is_some_and(Node::is_folder));
    let is_free = |path: &str| is_reachable(path) && tree.get(path).is_none();
    let path = relative(&operation.path).to_owned();
    let there = tree.get(&path).cloned();
    let with = |wanted: &Status, node: Node| {
        let time = (!node.is_folder() && wanted.modified != 0).then_some(wanted.modified);
        Node {
            mode: wanted.permissions(),
            time,
            ..node
        }
    };
    let node = match &operation.action {
        Action::MakeFolder(mode) => is_free(&path).then(|| Node {
            mode: mode & !0o022,
            ..Node::new(Body::Folder)
        })?,
        Action::Put {
            source,
            wanted,
            replaces,
        } => {
            let fits = if *replaces {
                !there?.is_folder()
            } else {
                is_free(&path)
            };
            fits.then_some(with(wanted, Node::new(world.body(source)?)))?
        }
        Action::Rewrite { source, wanted } => {
            let file = there.filter(|node| matches!(node.body, Body::File(_)))?;
            with(
                wanted,
                Node {
                    body: world.body(source)?,
                    ..file
                },
            )
        }
        Action::SetAttributes(wanted) => with(wanted, there?),
        Action::MoveTo(to) => {
            (there.is_some() && is_free(relative(to))).then_some(())?;
            return Call::Rename(path, relative(to).into())
                .apply(tree)
                .map(drop);
        }
        Action::Remove => return (there.is_some() && tree.take(&path).len() == 1).then_some(()),
        Action::Link { .. } => return None,
    };
    tree.0.insert(path, node);
    Some(())
}
