//! What must not be pulled apart: the files of a process that still runs, and an open database.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::Path;

use hashbrown::{HashMap, HashSet};

use super::disk::Disk;
use super::operations::Work;
use super::tree::{Standing, Tree};
use super::{Objection, Pick, Why};
use crate::log::{Log, Step};
use crate::model::{Content, Role, StepId, database, paths};

fn owner(step: &Step) -> Option<&str> {
    step.header.owner.as_deref()
}

pub struct Servers<'a> {
    /// The steps of each job and background process, oldest first.
    steps: HashMap<&'a str, Vec<&'a Step>>,
    running: HashSet<&'a str>,
    /// The paths that running commands have changed.
    guarded: BTreeMap<&'a Path, StepId>,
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

    /// The running step that has changed `path`, or with `below` anything in it.
    fn guard_of(&self, path: &Path, below: bool) -> Option<StepId> {
        let (next, step) = self
            .guarded
            .range::<Path, _>((Bound::Included(path), Bound::Unbounded))
            .next()?;
        (*next == path || below && paths::lies_in(next, path)).then_some(*step)
    }

    /// Objects to each part of `work` that would disturb a running process.
    pub fn object(&self, work: &Work<'a>, tree: &Tree<'a>) -> Vec<Objection<'a>> {
        let changed = work.affected.iter().map(|one| {
            let is_moved = one
                .cause
                .and_then(Pick::change)
                .is_some_and(|change| change.is_move);
            (&*one.path, is_moved, one.cause)
        });
        // To empty the folder that a server runs in pulls it apart too.
        let emptied = tree
            .nodes
            .iter()
            .filter(|node| node.standing == Standing::GoesIfEmpty);
        let emptied = emptied.filter_map(|node| Some((node.origin.as_deref()?, true, node.cause)));
        let objection = |(path, below, cause): (&Path, bool, Option<Pick<'a>>)| {
            let why = Why::Running(self.guard_of(path, below)?);
            Some(Objection {
                pick: cause?,
                path: path.to_owned(),
                why,
                now: None,
            })
        };
        changed.chain(emptied).filter_map(objection).collect()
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
