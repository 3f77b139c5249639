//! What must not be pulled apart: the files of a process that still runs, and an open database.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::Path;
use std::slice;

use hashbrown::{HashMap, HashSet};

use super::disk::Disk;
use super::{Objection, Pick, Request, Why};
use crate::log::{Log, Step};
use crate::model::{Change, Content, Role, Status, StepId, Tick, database, paths};

fn owner(step: &Step) -> Option<&str> {
    step.header.owner.as_deref()
}

pub struct Servers<'a> {
    /// The steps of each job and background process, oldest first.
    steps: HashMap<&'a str, Vec<&'a Step>>,
    running: HashSet<&'a str>,
    /// The paths that running commands have changed.
    guarded: BTreeMap<&'a Path, StepId>,
    /// For each path, when each server last changed it.
    last_changes: OnceCell<HashMap<&'a Path, HashMap<&'a str, Tick>>>,
}

impl<'a> Servers<'a> {
    pub fn new(log: &'a Log, disk: &dyn Disk) -> Self {
        let servers = || log.steps.iter().filter(|step| step.is_servers());
        let mut steps: HashMap<_, _> = servers()
            .filter_map(owner)
            .map(|it| (it, Vec::new()))
            .collect();
        // A server can outlive its supervisor, and with that its lock.
        let is_alive = |step: &&Step| {
            step.outcome()
                .leader
                .as_ref()
                .is_some_and(|it| disk.is_running(it))
        };
        let live = log
            .steps
            .iter()
            .filter(|step| step.is_live)
            .chain(servers().filter(is_alive));
        let running: HashSet<_> = live.filter_map(owner).collect();
        let mut guarded = BTreeMap::new();
        for (step, owner) in log
            .steps
            .iter()
            .filter_map(|step| Some((step, owner(step)?)))
        {
            steps.entry(owner).and_modify(|all| all.push(step));
            if running.contains(&owner) {
                let changes = log.standing(step).filter_map(|item| step.change(item));
                let left = changes.filter(|change| change.after.is_some());
                guarded.extend(left.map(|change| (change.left_at(), step.id)));
            }
        }
        Self {
            steps,
            running,
            guarded,
            last_changes: OnceCell::new(),
        }
    }

    /// All steps of the job or background process that made `step`. Empty for any other step.
    pub fn siblings(&self, step: &'a Step) -> &[&'a Step] {
        owner(step)
            .and_then(|it| self.steps.get(&it))
            .map_or(&[], Vec::as_slice)
    }

    pub fn is_running(&self, step: &Step) -> bool {
        owner(step).is_some_and(|it| self.running.contains(&it))
    }

    /// All steps of each server that has changed one of the names of `change` after it.
    pub fn after(&self, change: &'a Change) -> impl Iterator<Item = &[&'a Step]> {
        let by_path = self.last_changes.get_or_init(|| {
            let mut by_path = HashMap::<_, HashMap<_, Tick>>::new();
            for (&owner, steps) in &self.steps {
                for change in steps.iter().flat_map(|step| &step.outcome().changes) {
                    for path in change.paths() {
                        let last = by_path.entry(path).or_default().entry(owner).or_default();
                        *last = change.at.max(*last);
                    }
                }
            }
            by_path
        });
        let changers = change
            .paths()
            .filter_map(|path| by_path.get(path))
            .flatten();
        changers
            .filter(|(_, last)| **last > change.at)
            .map(|(owner, _)| &*self.steps[owner])
    }

    /// The steps that have to stay whole because of an objection: all of a server's, or the one
    /// that shares the file with a server.
    pub fn bound_to<'s>(
        &'s self,
        objection: &'s Objection<'a>,
        request: &Request,
    ) -> &'s [&'a Step] {
        let (pick, change) = (&objection.pick, objection.pick.change());
        let is_minor = objection.why == Why::Superseded
            || change.is_some_and(|change| change.role == Role::Remakeable);
        match (self.siblings(pick.step), &objection.why) {
            _ if is_minor || !request.paths.is_empty() => &[],
            ([], Why::Running(_)) => slice::from_ref(&pick.step),
            ([], Why::Lost(_)) => &[],
            ([], _) if change.is_some_and(|it| self.after(it).next().is_some()) => {
                slice::from_ref(&pick.step)
            }
            (siblings, _) => siblings,
        }
    }

    /// Objects to each of `picks` that would disturb a running process. That depends on names
    /// alone, so no way of taking a change back can get round it.
    pub fn object(&self, picks: &[Pick<'a>], disk: &dyn Disk) -> Vec<Objection<'a>> {
        if self.guarded.is_empty() {
            return Vec::new();
        }
        // What a step did inside a folder that it moved can go back under either name.
        let mut moved = HashMap::new();
        for step in picks.iter().map(|pick| pick.step) {
            moved.entry(step.id).or_insert_with(|| {
                let moves = step.outcome().changes.iter().filter(|it| it.moves_folder());
                let guarded = moves.filter_map(|it| Some((it, self.guard_of(it, disk)?)));
                let ends = guarded.flat_map(|(it, guard)| it.paths().map(move |end| (end, guard)));
                HashMap::<_, _>::from_iter(ends)
            });
        }
        let objection = |&pick: &Pick<'a>| {
            let (step, change) = (pick.step, pick.change()?);
            let is_own = change.after.is_some() && self.is_running(step);
            let mut above = change.paths().flat_map(Path::ancestors);
            let (path, by) = (is_own.then_some((change.left_at(), step.id)))
                .or_else(|| self.guard_of(change, disk))
                .or_else(|| above.find_map(|folder| moved[&step.id].get(folder).copied()))?;
            Some(Objection {
                pick,
                path: path.to_owned(),
                why: Why::Running(by),
                now: None,
            })
        };
        picks.iter().filter_map(objection).collect()
    }

    /// A running command's file that is at, below or in the way of a name of `change`.
    fn guard_of(&self, change: &Change, disk: &dyn Disk) -> Option<(&'a Path, StepId)> {
        // What cannot be looked at may be there.
        let is_there = |path: &Path, test: fn(&Status) -> bool| {
            disk.version(path)
                .map_or(true, |found| found.is_some_and(|it| test(&it.status)))
        };
        let leaves_contents = !change.is_move && change.folders().is_some();
        change.paths().find_map(|name| {
            let from_here = self
                .guarded
                .range::<Path, _>((Bound::Included(name), Bound::Unbounded));
            let mut within = from_here.take_while(|(path, _)| {
                **path == name || !leaves_contents && paths::lies_in(path, name)
            });
            let mut above = name
                .ancestors()
                .skip(1)
                .filter_map(|path| self.guarded.get_key_value(path));
            let (path, step) = (within.find(|(path, _)| is_there(path, |_| true)))
                .or_else(|| above.find(|(path, _)| is_there(path, |it| !it.is_folder())))?;
            Some((*path, *step))
        })
    }
}

/// Objects to each database among `picks` that a process has open.
pub fn object_to_open_databases<'a>(
    picks: &[Pick<'a>],
    disk: &dyn Disk,
) -> io::Result<Vec<Objection<'a>>> {
    let mut objections = Vec::new();
    for (&pick, change) in picks.iter().filter_map(|pick| Some((pick, pick.change()?))) {
        if change.role != Role::Database {
            continue;
        }
        // A process may still be working on a file that the step deleted.
        let deleted = change
            .before
            .iter()
            .filter(|old| matches!(old.content, Content::Link(_)));
        let mut files: Vec<_> = deleted.map(|old| old.status).collect();
        for member in database::members(change.left_at()) {
            files.extend(disk.version(&member)?.map(|found| found.status));
        }
        if let Some(process) = files.iter().find_map(|file| disk.holder(file)) {
            let (path, why) = (
                database::main_file(change.left_at()).to_owned(),
                Why::Open(process),
            );
            objections.push(Objection {
                pick,
                path,
                why,
                now: None,
            });
        }
    }
    Ok(objections)
}
