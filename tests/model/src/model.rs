//! What the model remembers: the tree, and the steps that led to it.

use std::collections::BTreeMap;

use crate::action::Label;
use crate::call::Call;
use crate::effect::{Change, net_effect};
use crate::tree::{Node, Tree, lies_in, parents};

/// One change, by the index of its step and its index there.
pub type Item = (usize, usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    Command,
    /// A command whose supervisor was killed, so that its step is incomplete.
    KilledCommand,
    Job,
    Undo,
    Redo,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// All steps of one job share it.
    pub label: Label,
    pub actor: Actor,
    pub task: Option<u8>,
    pub began: u64,
    pub ended: u64,
    pub tree_before: Tree,
    pub changes: Vec<Change>,
    pub took_back: Vec<Item>,
}

impl Step {
    pub fn takes_back(&self) -> bool {
        matches!(self.actor, Actor::Undo | Actor::Redo)
    }
}

/// A job that still runs, and what its newest step has touched.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub task: u8,
    step: Option<usize>,
    last_touch: BTreeMap<String, u64>,
    found: Tree,
    left: Tree,
}

impl Job {
    /// Whether someone else has changed this path since the job's step last did.
    fn is_disturbed(&self, path: &str, tree: &Tree) -> bool {
        let is_handled = |(left, now): (&Node, &Node)| {
            let is_touched =
                !now.is_folder() && now.time >= left.time && now.changed != left.changed;
            now.inode != left.inode || !now.has_content_and_mode_of(left) || is_touched
        };
        let (left, now) = (self.left.get(path), tree.get(path));
        self.last_touch.contains_key(path)
            && left
                .zip(now)
                .map_or(left.is_some() != now.is_some(), is_handled)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub tree: Tree,
    pub steps: Vec<Step>,
    pub jobs: BTreeMap<Label, Job>,
    pub clock: u64,
    /// When something last happened that the steps do not tell in full.
    pub last_gap: u64,
}

impl Model {
    pub fn change(&self, (step, index): Item) -> &Change {
        &self.steps[step].changes[index]
    }

    pub fn items(&self) -> impl Iterator<Item = Item> {
        let steps = self.steps.iter().enumerate();
        steps.flat_map(|(at, step)| (0..step.changes.len()).map(move |index| (at, index)))
    }

    pub fn is_live(&self, step: usize) -> bool {
        self.jobs.contains_key(&self.steps[step].label)
    }

    /// The jobs that have changed one of the names of a change after it.
    pub fn jobs_after(&self, item: Item) -> impl Iterator<Item = Label> {
        let change = self.change(item);
        let is_later = |own: &Change| own.at > change.at && own.shares_name_with(change);
        let steps = self.steps.iter().filter(|step| step.actor == Actor::Job);
        steps
            .filter(move |step| step.changes.iter().any(is_later))
            .map(|step| step.label)
    }

    /// A change stands unless an undo took it back. It stands again once that undo is undone, as a
    /// whole or at one of the change's names.
    pub fn stands(&self, item: Item) -> bool {
        let is_redone = |undo: usize| {
            let is_here = |own: &Change| own.shares_name_with(self.change(item));
            let mut changes = self.steps[undo].changes.iter().enumerate();
            self.is_undone(undo)
                || changes.any(|(index, own)| is_here(own) && !self.stands((undo, index)))
        };
        (item.0 + 1..self.steps.len())
            .all(|undo| !self.steps[undo].took_back.contains(&item) || is_redone(undo))
    }

    pub fn is_undone(&self, step: usize) -> bool {
        let count = self.steps[step].changes.len();
        count > 0 && !(0..count).any(|index| self.stands((step, index)))
    }

    /// The labels that have a step with changes, and whether all such steps are undone.
    pub fn listing(&self) -> BTreeMap<Label, bool> {
        let mut listing = BTreeMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            if !step.changes.is_empty() {
                *listing.entry(step.label).or_insert(true) &= self.is_undone(index);
            }
        }
        listing
    }

    /// Adds the step that turned the tree into `after`.
    pub fn record(
        &mut self,
        label: Label,
        actor: Actor,
        task: Option<u8>,
        after: Tree,
    ) -> &mut Step {
        self.clock += 1;
        let changes = net_effect(&self.tree, &after, self.clock);
        let tree_before = std::mem::replace(&mut self.tree, after);
        let (began, took_back) = (self.clock, Vec::new());
        self.steps.push(Step {
            label,
            actor,
            task,
            began,
            ended: began,
            tree_before,
            changes,
            took_back,
        });
        self.steps.last_mut().expect("it was just added")
    }

    pub fn note_gap(&mut self) {
        self.clock += 1;
        self.last_gap = self.clock;
    }

    pub fn prune(&mut self, label: Option<Label>) {
        let is_named = |step: &&mut Step| label.is_none_or(|label| step.label == label);
        for step in self.steps.iter_mut().filter(is_named) {
            step.changes.clear();
            step.took_back.clear();
        }
        self.note_gap();
    }

    /// An undo ends the step of a job before it takes any of it back.
    pub fn end_job_step(&mut self, step: usize) {
        for job in self.jobs.values_mut().filter(|job| job.step == Some(step)) {
            *job = Job {
                task: job.task,
                ..Job::default()
            };
        }
    }

    pub fn start_job(&mut self, label: Label, task: u8) {
        self.jobs.insert(
            label,
            Job {
                task,
                ..Job::default()
            },
        );
    }

    /// Whether the model can follow a job through this call. It knows a job's files by their names
    /// alone. So the job may not move a folder, meet one of its files under a new name, or work
    /// where someone else has replaced one of its folders.
    pub fn job_can(&self, label: Label, call: &Call) -> bool {
        let job = &self.jobs[&label];
        let moves = matches!(call, Call::Rename(..) | Call::Exchange(..));
        let can_follow = |path: &String| {
            let node = self.tree.get(path);
            let is_folder = node.is_some_and(Node::is_folder);
            let is_known = |node: &Node| {
                let mut known = job.left.0.values().chain(job.found.0.values());
                known.any(|own| own.inode == node.inode)
            };
            let is_touched = job.last_touch.contains_key(path);
            let is_renamed = node.is_some_and(is_known) && !is_touched;
            let was_folder = job.last_touch.keys().any(|own| lies_in(own, path));
            !(moves && is_folder
                || is_renamed
                || was_folder && !is_folder && !is_touched
                || parents(path).any(|parent| job.is_disturbed(parent, &self.tree)))
        };
        let reached = call.apply(&mut self.tree.clone());
        reached.is_some_and(|paths| paths.iter().all(can_follow))
    }

    /// Adds a call to the job's step. If someone else has changed one of its paths since the step
    /// last did, a new step begins.
    pub fn record_job_call(&mut self, label: Label, paths: &[String], after: Tree) {
        let mut job = self.jobs.remove(&label).expect("a job that runs");
        if job.step.is_none() || paths.iter().any(|path| job.is_disturbed(path, &self.tree)) {
            job = Job {
                task: job.task,
                step: Some(self.steps.len()),
                ..Job::default()
            };
            self.record(label, Actor::Job, Some(job.task), self.tree.clone());
        }
        self.clock += 1;
        for path in paths {
            let entry = |tree: &Tree| Some((path.clone(), tree.get(path)?.clone()));
            if job.last_touch.insert(path.clone(), self.clock).is_none() {
                job.found.0.extend(entry(&self.tree));
            }
            job.left.0.remove(path);
            job.left.0.extend(entry(&after));
        }
        let mut changes = net_effect(&job.found, &job.left, 0);
        for change in &mut changes {
            change.at = job.last_touch[&change.left_at];
        }
        let step = &mut self.steps[job.step.expect("it has begun")];
        (step.changes, step.ended) = (changes, self.clock);
        self.jobs.insert(label, job);
        self.tree = after;
    }
}
