//! Which changes a request means. This is all that the forms of undo differ in.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};

use super::servers::Servers;
use super::{Pick, Request, Target};
use crate::log::{Log, Progress, Step};
use crate::model::{Actor, Change, Outcome, Role, StepId, Version, database, paths};

#[derive(Default)]
pub struct Choice<'a> {
    pub picks: BTreeSet<Pick<'a>>,
    /// The steps that were asked for, even those with nothing to pick.
    pub steps: BTreeSet<StepId>,
    /// For a plain undo: newer steps of servers, and the step that would have come next.
    pub passed_over: Vec<&'a Step>,
    pub next: Option<StepId>,
    /// The named paths that no step has a change left to.
    pub untouched: Vec<PathBuf>,
}

/// `scope` has the steps that may be meant, oldest first.
pub fn choose<'a>(
    log: &'a Log,
    scope: &[&'a Step],
    request: &Request,
    servers: &Servers<'a>,
) -> Choice<'a> {
    let mut choice = Choice::default();
    let is_agents =
        |step: &&Step| !step.header.actor.takes_back() && step.header.actor != Actor::Mark;
    // A plain undo with `--keep-new` passes over a step that only created files. Among other
    // steps it is needed, since its files give way to the old ones of those.
    let would_stay = |step: &Step| {
        let is_new = |change: &Change| change.before.is_none() && change.role == Role::Ordinary;
        let only_creates = |Outcome { changes, refs, .. }: &Outcome| {
            refs.is_empty() && !changes.is_empty() && changes.iter().all(is_new)
        };
        matches!(request.target, Target::Newest)
            && request.keeps_new
            && only_creates(step.outcome())
    };
    let has_something = |step: &&Step| {
        let outcome = step.outcome();
        !(log.is_undone(step) || outcome.items().is_empty() && outcome.gaps.is_empty())
    };
    let newest_first = scope.iter().copied().rev().filter(|step| !would_stay(step));
    let steps: Vec<&Step> = match &request.target {
        Target::Newest if !request.paths.is_empty() => {
            choice.pick_newest_of_each_path(
                log,
                newest_first.filter(is_agents).collect(),
                &request.paths,
            );
            return choice;
        }
        Target::Newest => {
            let mut candidates =
                newest_first
                    .filter(is_agents)
                    .filter(has_something)
                    .filter(|&step| {
                        let is_server = step.header.actor == Actor::Background
                            || !servers.siblings(step).is_empty() && servers.is_running(step);
                        let is_passed = is_server || step.progress == Progress::Unreadable;
                        choice.passed_over.extend(is_passed.then_some(step));
                        !is_passed
                    });
            let (newest, next) = (candidates.next(), candidates.next());
            choice
                .passed_over
                .retain(|step| newest.is_none_or(|newest| step.last() > newest.id.0));
            choice.next = next.map(|step| step.id);
            newest.into_iter().collect()
        }
        Target::NewestUndo => {
            let undos = newest_first.filter(|step| step.header.actor == Actor::Undo);
            undos.filter(has_something).take(1).collect()
        }
        Target::Steps(ids) => newest_first.filter(|step| ids.contains(&step.id)).collect(),
        Target::All => newest_first.filter(is_agents).collect(),
        Target::Since(moment) => {
            let is_later = |step: &&Step| moment.precedes(step, step.last());
            let steps = newest_first.filter(|step| step.progress != Progress::Unreadable);
            steps.filter(is_later).collect()
        }
    };
    // Going back to a moment takes back the undos since then too, so what they undid is needed.
    let takes_all = matches!(request.target, Target::Since(_))
        || matches!(request.target, Target::Steps(_)) && request.is_forced;
    let mut untouched: BTreeSet<_> = request.paths.iter().collect();
    for step in steps {
        let mut items: Vec<_> = if takes_all {
            step.outcome().items().collect()
        } else {
            log.standing(step).collect()
        };
        if !request.paths.is_empty() {
            untouched.retain(|path| !items.iter().any(|&item| Pick { step, item }.lies_in(path)));
            items = narrow(step, &items, &request.paths);
        }
        if !items.is_empty() || request.paths.is_empty() && !step.outcome().gaps.is_empty() {
            choice.add(step, items);
        }
    }
    choice.untouched = untouched.into_iter().cloned().collect();
    choice
}

impl<'a> Choice<'a> {
    fn add(&mut self, step: &'a Step, items: impl IntoIterator<Item = u32>) {
        self.steps.insert(step.id);
        self.picks
            .extend(items.into_iter().map(|item| Pick { step, item }));
    }

    fn pick_newest_of_each_path(&mut self, log: &Log, mut steps: Vec<&'a Step>, paths: &[PathBuf]) {
        self.untouched = paths.to_vec();
        // For each path, its newest change so far. A long step can have an old one.
        let mut newest = HashMap::<&PathBuf, Pick>::new();
        steps.sort_by_cached_key(|step| Reverse(step.last()));
        for step in steps {
            if newest.len() == paths.len() && newest.values().all(|pick| pick.at() > step.last()) {
                break;
            }
            for pick in log.standing(step).map(|item| Pick { step, item }) {
                for path in paths.iter().filter(|path| pick.lies_in(path)) {
                    let known = newest.entry(path).or_insert(pick);
                    *known = std::cmp::max_by_key(*known, pick, |pick| pick.at());
                }
            }
        }
        self.untouched.retain(|path| !newest.contains_key(path));
        let mut by_step = HashMap::<StepId, (&Step, Vec<PathBuf>)>::new();
        for (path, Pick { step, .. }) in newest {
            by_step
                .entry(step.id)
                .or_insert((step, Vec::new()))
                .1
                .push(path.clone());
        }
        for (step, paths) in by_step.into_values() {
            self.add(
                step,
                narrow(step, &Vec::from_iter(log.standing(step)), &paths),
            );
        }
    }

    /// Adds what has to go back together with the picks.
    pub fn complete(&mut self, log: &'a Log, request: &Request, servers: &Servers<'a>) {
        let mut unchecked = Vec::from_iter(
            self.picks
                .iter()
                .copied()
                .filter(|_| request.paths.is_empty()),
        );
        // To take back an undo is to make what it undid stand again.
        let undos = self.steps.iter().filter_map(|&id| log.step(id));
        let undone = undos.flat_map(|step| step.outcome().took_back.iter().flatten());
        let is_since = matches!(request.target, Target::Since(_));
        let revived: HashSet<_> = undone.filter(|_| is_since).map(|(id, _)| *id).collect();
        let mut seen = HashSet::new();
        while let Some(pick) = unchecked.pop() {
            // Old bytes in one of a server's files need the old bytes in all the others.
            let forced = pick.change().filter(|_| request.is_forced);
            let overwritten = forced.into_iter().flat_map(|change| servers.after(change));
            let all = overwritten.chain([servers.siblings(pick.step)]);
            for &step in all
                .filter(|all| all.first().is_some_and(|it| seen.insert(it.id)))
                .flatten()
            {
                let items: Vec<_> = match revived.contains(&step.id) {
                    true => step.outcome().items().collect(),
                    false if log.is_undone(step) => continue,
                    false => log.standing(step).collect(),
                };
                self.steps.insert(step.id);
                let picks = items.into_iter().map(|item| Pick { step, item });
                unchecked.extend(picks.filter(|&pick| self.picks.insert(pick)));
            }
        }
        // An undo that broke off is taken back first, which leaves only its rest to be done.
        for step in log
            .steps
            .iter()
            .filter(|step| step.header.actor.takes_back())
        {
            let is_related = step.header.undoes.iter().any(|id| self.steps.contains(id));
            if is_related && step.outcome().took_back.is_none() {
                self.picks
                    .extend(log.standing(step).map(|item| Pick { step, item }));
            }
        }
    }
}

/// Those of a step's `items` that lie in `paths`, and all that they cannot go back without.
fn narrow(step: &Step, items: &[u32], named: &[PathBuf]) -> Vec<u32> {
    let changes = || {
        items
            .iter()
            .filter_map(|&item| Some((item, step.change(item)?)))
    };
    let is_named = |item| named.iter().any(|path| Pick { step, item }.lies_in(path));
    let mut picked: BTreeSet<u32> = items
        .iter()
        .copied()
        .filter(|&item| is_named(item))
        .collect();
    if picked.is_empty() || picked.len() == items.len() {
        return Vec::from_iter(picked);
    }
    let (mut left_at, mut deleted) = (HashMap::<&Path, u32>::new(), HashMap::<&Path, u32>::new());
    for (item, change) in changes() {
        let is_folder =
            |side: &Option<Box<Version>>| side.as_ref().is_some_and(|it| it.status.is_folder());
        left_at.extend(
            (change.after.is_some() || change.role.is_database())
                .then_some((change.left_at(), item)),
        );
        deleted.extend(
            (is_folder(&change.before) && !is_folder(&change.after))
                .then_some((&*change.path, item)),
        );
    }
    let mut unchecked = Vec::from_iter(picked.iter().copied());
    while let Some(change) = unchecked.pop().map(|item| step.change(item)) {
        let Some(change) = change else {
            continue;
        };
        let mut needed = Vec::new();
        if change.before.is_some() {
            needed.extend(left_at.get(&*change.path));
            needed.extend(
                change
                    .path
                    .ancestors()
                    .filter_map(|above| deleted.get(above)),
            );
        }
        if change.moves_folder() {
            let is_inside = |other: &Change| {
                paths::lies_in(&other.path, &change.path) && other.before.is_some()
                    || paths::lies_in(other.left_at(), change.left_at()) && other.after.is_some()
            };
            needed.extend(
                changes()
                    .filter(|(_, other)| is_inside(other))
                    .map(|(item, _)| item),
            );
        }
        if change.role.is_database() {
            needed.extend(
                database::members(change.left_at())
                    .iter()
                    .filter_map(|path| left_at.get(&**path)),
            );
        }
        unchecked.extend(needed.into_iter().filter(|&item| picked.insert(item)));
    }
    Vec::from_iter(picked)
}
