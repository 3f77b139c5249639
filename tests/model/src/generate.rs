//! Chooses the next action at random, with an eye on the model so that most of them do something.

use fastrand::Rng;

use crate::action::{Action, Label, Request, Target};
use crate::call::Call;
use crate::model::Model;
use crate::text;
use crate::tree::{Body, Node, Tree};

/// There are few names, so that steps collide.
const NAMES: [&str; 3] = ["a", "b", "c"];
const DRAFT: &str = "draft";
const MODES: [u32; 3] = [0o700, 0o750, 0o755];
const TASKS: u8 = 2;
pub const ACTIONS: usize = 13;

pub struct Generator {
    rng: Rng,
    has_jobs: bool,
    /// Every path that a step has changed. Later actions favour these.
    changed: Vec<String>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            has_jobs: rng.u8(..5) == 0,
            rng,
            changed: Vec::new(),
        }
    }

    pub fn action(&mut self, label: Label, model: &Model) -> Action {
        let changes = model.items().map(|item| model.change(item));
        self.changed = changes
            .flat_map(|change| [change.path.clone(), change.left_at.clone()])
            .collect();
        let task = self.rng.u8(..TASKS);
        if label == 0 {
            return Action::Person(self.calls(&model.tree, 7, Self::creation));
        }
        if self.has_jobs && self.one_in(2) {
            return match self.rng.choice(model.jobs.keys()) {
                Some(&job) if self.one_in(4) => Action::EndJob(job),
                Some(&job) if !self.one_in(8) => Action::Job(job, self.edits(model, 2)),
                _ => Action::StartJob { task },
            };
        }
        let listed: Vec<_> = model.listing().into_keys().collect();
        let Some(&step) = self.rng.choice(&listed) else {
            return Action::Command {
                task,
                calls: self.edits(model, 4),
            };
        };
        if label == ACTIONS - 1 && self.one_in(4) {
            return Action::KilledUndo(self.request(&listed), self.rng.u32(..));
        }
        let has_just_undone = model
            .steps
            .last()
            .is_some_and(|last| last.takes_back() && last.label + 1 == label);
        if has_just_undone && self.one_in(4) {
            return Action::Undo(Request {
                target: Target::Redo,
                ..Request::default()
            });
        }
        match self.rng.u8(..100) {
            0..36 => Action::Command {
                task,
                calls: self.edits(model, 4),
            },
            36..58 => Action::Person(self.edits(model, 2)),
            58..60 => Action::KilledCommand {
                task,
                calls: self.edits(model, 4),
            },
            60..62 => Action::Prune(Some(step).filter(|_| !self.one_in(4))),
            62..65 => {
                let Request { target, paths, .. } = self.request(&listed);
                let target = if target == Target::Redo {
                    Target::Newest
                } else {
                    target
                };
                Action::UndoInto(Request {
                    target,
                    paths,
                    ..Request::default()
                })
            }
            _ => Action::Undo(self.request(&listed)),
        }
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn request(&mut self, listed: &[Label]) -> Request {
        let [one, other] = [(); 2].map(|()| listed[self.rng.usize(..listed.len())]);
        let target = match self.rng.u8(..12) {
            0..4 => Target::Newest,
            4..6 => Target::Steps(vec![one]),
            6 => Target::Steps(vec![one, other]),
            7..9 => Target::Task(self.rng.u8(..TASKS)),
            9..11 => Target::To(one),
            _ => Target::Redo,
        };
        let takes_paths = matches!(target, Target::Newest | Target::Steps(_));
        let count = if takes_paths && self.one_in(3) {
            self.rng.usize(1..3)
        } else {
            0
        };
        let paths = (0..count)
            .filter_map(|_| self.rng.choice(&self.changed).cloned())
            .collect();
        let force = self.one_in(4);
        let skip_conflicts = !force && self.one_in(4);
        let keep_new = target != Target::Redo && self.one_in(8);
        Request {
            target,
            paths,
            force,
            keep_new,
            skip_conflicts,
        }
    }

    fn edits(&mut self, model: &Model, most: usize) -> Vec<Call> {
        let count = self.rng.usize(1..=most);
        self.calls(&model.tree, count, Self::edit)
    }

    fn calls(
        &mut self,
        tree: &Tree,
        count: usize,
        next: fn(&mut Self, &Tree) -> Vec<Call>,
    ) -> Vec<Call> {
        let (mut tree, mut calls) = (tree.clone(), Vec::new());
        for _ in 0..count {
            for call in next(self, &tree) {
                call.apply(&mut tree);
                calls.push(call);
            }
        }
        calls
    }

    fn name(&mut self) -> String {
        NAMES[self.rng.usize(..NAMES.len())].into()
    }

    /// A name at the top or in a folder, which may be taken. Now and then it is below a file or a
    /// symlink.
    fn place(&mut self, tree: &Tree) -> String {
        let is_any = self.one_in(12);
        let holds = |(path, node): &(&String, &Node)| {
            (is_any || node.is_folder()) && path.matches('/').count() < 2
        };
        let folders: Vec<_> = tree.0.iter().filter(holds).collect();
        match folders.get(self.rng.usize(..=folders.len())) {
            Some((folder, _)) => format!("{folder}/{}", self.name()),
            None => self.name(),
        }
    }

    /// A path that nearly always exists, and then passes the test.
    fn existing(&mut self, tree: &Tree, test: fn(&Node) -> bool) -> String {
        let mut paths: Vec<_> = tree.0.keys().chain(&self.changed).cloned().collect();
        paths.retain(|path| tree.get(path).is_some_and(test));
        let path = self.rng.choice(paths).filter(|_| !self.one_in(12));
        path.unwrap_or_else(|| self.place(tree))
    }

    fn creation(&mut self, tree: &Tree) -> Vec<Call> {
        let path = self.place(tree);
        vec![self.creation_at(path)]
    }

    fn creation_at(&mut self, path: String) -> Call {
        match self.rng.u8(..10) {
            0 => Call::Symlink(path, self.name()),
            1..5 => Call::Mkdir(path),
            _ => Call::Write(path, text::fresh(&mut self.rng)),
        }
    }

    /// The calls of one thing that a program does, such as `rm -r` or saving a file.
    fn edit(&mut self, tree: &Tree) -> Vec<Call> {
        let any = self.existing(tree, |_| true);
        let file = self.existing(tree, |node| matches!(node.body, Body::File(_)));
        let text = match tree.get(&file).map(|node| &node.body) {
            Some(Body::File(text)) => text::edited(text, &mut self.rng),
            _ => text::fresh(&mut self.rng),
        };
        let removal = |(path, node): (&String, &Node)| match node.body {
            Body::Folder => Call::Rmdir(path.clone()),
            Body::File(_) | Body::Symlink(_) => Call::Unlink(path.clone()),
        };
        let mut remove_all: Vec<_> = tree.within(&any).map(removal).collect();
        remove_all.reverse();
        match self.rng.u8(..24) {
            0..5 => self.calls(tree, 2, Self::creation),
            5..9 => vec![Call::Write(file, text)],
            9 => vec![Call::WriteKeepingTime(file, text)],
            10 => vec![Call::Append(file, text::line_to_append(&mut self.rng))],
            11..13 => vec![
                Call::Write(DRAFT.into(), text),
                Call::Rename(DRAFT.into(), file),
            ],
            13 => vec![Call::Unlink(file)],
            14..16 => remove_all,
            16 => [remove_all, vec![self.creation_at(any)]].concat(),
            17..21 => vec![Call::Rename(any, self.place(tree))],
            21 => vec![Call::Exchange(any, self.existing(tree, |_| true))],
            22 => vec![Call::Chmod(any, MODES[self.rng.usize(..MODES.len())])],
            _ => vec![Call::Rmdir(self.existing(tree, Node::is_folder))],
        }
    }
}
