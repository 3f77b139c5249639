//! The planner: from the log, the disk and a request to all operations and conflicts. It changes
//! nothing, so a dry run and a real one have the same plan.
//!
//! ```text
//! step 1   mv draft final      draft -> final, and the old final deleted
//! step 2   echo x >> final     final modified
//!
//! choose       the changes of both steps
//! revert 2     in a virtual copy of the disk, final gets its earlier content
//! revert 1     final is lifted and put at draft; the old final is put back
//! operations   move final to draft, rewrite draft, make final
//! ```
//!
//! A change that cannot go back is an *objection*: a conflict, a running server's file, or a version
//! that is lost. It is left out, with all that belongs to it, and the rest is planned again. So the final plan holds
//! only what will work.

mod choose;
mod databases;
mod disk;
mod left_out;
mod merge;
mod operations;
mod overlaps;
mod pick;
mod refs;
mod revert;
mod servers;
mod tree;
mod versions;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use hashbrown::{HashMap, HashSet};

pub use choose::{Choice, choose};
pub use databases::{DatabaseChange, DatabaseSources};
pub use disk::{Disk, Source};
pub use operations::{Action, Affected, Fate, Operation, Reported, Verb, Work};
pub use pick::Pick;
pub use servers::Servers;
pub use versions::Versions;

use crate::git::RefUpdate;
use crate::log::{Log, Step};
use crate::model::{Actor, Change, ChangeKind, Loss, Nanos, Role, Status, StepId, Tick};
use left_out::LeftOut;
use overlaps::Overlaps;
use pick::in_order;
use refs::Repositories;
use revert::Reverter;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub target: Target,
    /// With any, only the changes at or below them are meant.
    pub paths: Vec<PathBuf>,
    pub is_forced: bool,
    pub keeps_new: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Target {
    /// The agent's newest step that is not undone; with paths, the newest for each of them.
    #[default]
    Newest,
    NewestUndo,
    Steps(Vec<StepId>),
    /// All of the agent's steps in the scope, such as those of a task.
    All,
    Since(Moment),
}

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Tick(Tick),
    Time(Nanos),
}

impl Moment {
    /// Whether it is no later than this tick of `step`.
    pub fn precedes(self, step: &Step, tick: Tick) -> bool {
        match self {
            Self::Tick(own) => own <= tick,
            Self::Time(own) => own <= step.time_at(tick),
        }
    }
}

/// Why a change cannot go back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Why {
    // `--force` overrides these five.
    Changed,
    Overlaps,
    Gone,
    InTheWay,
    /// This step, which is to stay, has written to the file while the other had it open.
    Shared(StepId),
    /// The command of this step has changed the file, and still runs.
    Running(StepId),
    /// This process has the database open.
    Open(String),
    RefMoved,
    ObjectsPruned,
    Lost(Loss),
    /// Git has written a newer reflog or object here, which is as good.
    Superseded,
}

pub struct Objection<'a> {
    pub pick: Pick<'a>,
    pub path: PathBuf,
    pub why: Why,
    /// What is there.
    pub now: Option<Status>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub choice: Choice<'a>,
    /// One for each path. Unless they are to be skipped, the plan must not be applied.
    pub conflicts: Vec<Objection<'a>>,
    /// What stays as it is, and stops nothing else: lost versions, and refs under `--force`.
    pub left: Vec<Objection<'a>>,
    /// What counts as undone afterwards.
    pub taken: BTreeSet<Pick<'a>>,
    pub work: Work<'a>,
    /// To be made after the operations, for each git folder.
    pub refs: Vec<(PathBuf, Vec<RefUpdate>)>,
    pub notes: Vec<String>,
}

/// `scope` has the steps of `log` that the request may mean, oldest first.
pub fn plan<'a>(
    log: &'a Log,
    scope: &[&'a Step],
    disk: &'a dyn Disk,
    request: &Request,
) -> io::Result<Plan<'a>> {
    let servers = Servers::new(log, disk);
    let mut choice = choose(log, scope, request, &servers);
    choice.complete(log, request, &servers);
    let versions = Versions::new(log, disk, choice.steps.first().map_or(0, |id| id.0));

    let mut picks = in_order(choice.picks.iter().copied());
    let mut plan = Plan {
        taken: choice.picks.clone(),
        choice,
        ..Plan::default()
    };
    let mut left_out = LeftOut::default();
    let mut objections = servers.object(&picks, disk);
    loop {
        for objection in objections {
            left_out.add(&objection, request, &servers);
            match objection.why {
                Why::Superseded => {}
                Why::Lost(_) => plan.left.push(objection),
                Why::RefMoved if request.is_forced => plan.left.push(objection),
                Why::Changed
                | Why::Overlaps
                | Why::Gone
                | Why::InTheWay
                | Why::Shared(_)
                | Why::Running(_)
                | Why::Open(_)
                | Why::RefMoved
                | Why::ObjectsPruned => plan.conflicts.push(objection),
            }
        }
        for pick in picks.extract_if(.., |pick| left_out.has(*pick)) {
            // What can never go back must not stand in the way of the next undo.
            if !left_out.for_good.contains(&pick) {
                plan.taken.remove(&pick);
            }
        }
        let keeping_new = keeping_new(&picks, &plan.left, request);
        objections = attempt(
            &picks,
            &keeping_new,
            request,
            &servers,
            &versions,
            &mut plan,
        )?;
        if objections.is_empty() {
            break;
        }
    }
    for list in [&mut plan.conflicts, &mut plan.left] {
        list.sort_by(|one, other| one.path.cmp(&other.path));
        list.dedup_by(|later, first| later.path == first.path);
    }
    // It went back as far as it could, which is not as it was.
    let short: HashSet<_> = plan
        .left
        .iter()
        .chain(&plan.conflicts)
        .map(|one| &one.path)
        .collect();
    let reported = plan
        .work
        .reported
        .iter_mut()
        .filter(|one| one.verb == Verb::Restored);
    reported
        .filter(|one| short.contains(&one.path))
        .for_each(|one| one.verb = Verb::Merged);
    drop(short);
    Ok(plan)
}

/// Plans `picks` into `plan`, and returns what stands in their way.
fn attempt<'a>(
    picks: &[Pick<'a>],
    keeping_new: &HashSet<StepId>,
    request: &Request,
    servers: &Servers<'a>,
    versions: &Versions<'a>,
    plan: &mut Plan<'a>,
) -> io::Result<Vec<Objection<'a>>> {
    let mut reverter = Reverter::new(
        versions,
        request,
        keeping_new,
        Overlaps::among(picks, versions.log),
    );
    let mut repositories = Repositories::default();
    for batch in picks.chunk_by(|one, other| one.step.id == other.step.id) {
        let known = reverter.objections.len();
        repositories.revert(batch, &mut reverter)?;
        let is_sound = reverter.revert(batch[0].step, batch)?;
        let mut new = reverter.objections[known..].iter();
        // Older changes are judged only in a tree that lacks nothing but what is left out.
        if !is_sound || new.any(|one| !servers.bound_to(one, request).is_empty()) {
            return Ok(reverter.objections);
        }
    }
    reverter.sweep(tree::ROOT)?;
    let is_history = |pick: &&Pick| {
        pick.change().is_some_and(|change| {
            change.role == Role::GitHistory && change.path.iter().any(|name| name == "objects")
        })
    };
    plan.refs = repositories.updates(picks.iter().any(|pick| is_history(&pick)), &mut reverter);

    let Reverter {
        mut tree,
        objections: conflicts,
        notes,
        vanished,
        ..
    } = reverter;
    let kept = (0..tree.nodes.len())
        .filter(|&node| !tree.file(node).lost.is_empty() && tree.path(node).is_some());
    let vanished = vanished.into_values().map(|pick| (pick, Loss::Vanished));
    let losses = kept
        .flat_map(|node| tree.file(node).lost.clone())
        .chain(vanished);
    let mut objections: Vec<_> = losses
        .map(|(pick, loss)| Objection {
            pick,
            path: pick.path(),
            why: Why::Lost(loss),
            now: None,
        })
        .collect();
    // A loss changes which created files go, and so which conflicts there are.
    if objections.is_empty() {
        (plan.work, plan.notes) = (operations::write(&mut tree, versions)?, notes);
        objections = servers::object_to_open_databases(picks, versions.disk)?;

        objections.extend(conflicts);
    }
    Ok(objections)
}

/// The steps whose created files stay. One of those can be the only copy of what the step lost.
fn keeping_new(picks: &[Pick], left: &[Objection], request: &Request) -> HashSet<StepId> {
    let with = |is_meant: fn(&Why) -> bool| {
        let meant = left.iter().filter(|it| is_meant(&it.why));
        HashSet::<StepId>::from_iter(meant.map(|it| it.pick.step.id))
    };
    let lossy = with(|why| matches!(why, Why::Lost(_)));
    let linked_back = with(|why| *why == Why::Lost(Loss::LinkedBack));
    let steps: HashMap<_, _> = picks.iter().map(|pick| (pick.step.id, pick.step)).collect();
    let keeps = |step: &&Step| {
        let outcome = step.outcome();
        let is_lost = |change: &Change| {
            change
                .before
                .as_ref()
                .and_then(|old| old.loss())
                .is_some_and(|loss| loss != Loss::LinkedBack)
        };
        let is_unsure = lossy.contains(&step.id)
            || !outcome.gaps.is_empty()
            || outcome.changes.iter().any(is_lost);
        if step.header.actor.takes_back() {
            // What it moved out of the store would not come back a second time.
            let mut undone = outcome.took_back.iter().flatten();
            return request.keeps_new && outcome.took_back.is_some()
                || undone.any(|(id, _)| linked_back.contains(id));
        }
        // A server's new files make no sense beside its old ones.
        let is_whole = (step.header.actor == Actor::Background || outcome.job.is_some())
            && outcome
                .changes
                .iter()
                .any(|change| change.kind() == ChangeKind::Modified);
        (request.keeps_new || is_unsure) && !is_whole
    };
    steps
        .into_values()
        .filter(keeps)
        .map(|step| step.id)
        .collect()
}
