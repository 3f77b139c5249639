//! The real program against the model, on each back end.

mod agent;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;

use std::time::{Duration, Instant};

use agent::Agent;
use execgate_model::action::{Label, Request};
use execgate_model::tree::{Node, Tree};
use execgate_model::{Action, Checked, Model, Reply, System, check_seeds};
use execgate_tests::{Backend, Output, Scratch, User, is_alive, signal, wait_until};
use rustix::fs::{Mode, OFlags, open};
use rustix::process::{Signal, umask};
use serde_json::Value;

/// More than there are cores, since a seed often waits for the disk.
const THREADS: usize = 4;

/// An undo is killed as it begins one of these calls.
const KILL_POINTS: [&str; 4] = [
    "/^rename",
    "/^(unlink|mkdir|symlink|link)",
    "/sync",
    "/^p?write",
];

#[test]
fn the_program_follows_the_model_under_notify() {
    check_seeds(0..40, THREADS, || Program::new(Backend::Notify));
}

#[test]
fn the_program_follows_the_model_under_ptrace() {
    check_seeds(40..80, THREADS, || Program::new(Backend::Ptrace));
}

struct Program {
    /// Each job that runs, with its id.
    jobs: BTreeMap<Label, (Agent, String)>,
    /// The label of each step that has been seen, by its id. Ids sort by age.
    labels: BTreeMap<String, Label>,
    /// What `changes --json` said, unless something has happened since.
    listed: Option<Vec<Value>>,
    listener: UnixListener,
    scratch: Scratch,
}

impl Program {
    fn new(backend: Backend) -> Self {
        umask(Mode::from_raw_mode(0o022));
        let scratch = Scratch::with(backend, User::Current);
        let (jobs, labels) = Default::default();
        Self {
            jobs,
            labels,
            listed: None,
            listener: Agent::listen(&scratch),
            scratch,
        }
    }

    fn tree(&self) -> Checked<Tree> {
        Tree::read(&self.scratch.workspace()).map_err(|error| error.to_string())
    }

    /// The model's inode for each real one. While a file is held open, its number is not used again.
    fn hold_files(&self, model: &Model) -> BTreeMap<u64, (u64, File)> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let hold = |(path, node): (&String, &Node)| {
            let file = File::from(open(self.scratch.path(path), flags, Mode::empty()).unwrap());
            (file.metadata().unwrap().ino(), (node.inode, file))
        };
        model.tree.0.iter().map(hold).collect()
    }

    /// A supervisor notes what a job has left soon after the job goes quiet. If no journal grows
    /// for this long, it had done so already.
    fn let_supervisor_settle(&self) {
        const PATIENCE: Duration = Duration::from_millis(500);
        let size = || {
            let steps = fs::read_dir(self.scratch.state().join("steps"))
                .into_iter()
                .flatten()
                .flatten();
            let journals = steps.filter_map(|step| step.path().join("journal").metadata().ok());
            journals.map(|journal| journal.len()).sum::<u64>()
        };
        let (before, start) = (size(), Instant::now());
        wait_until("the journal grows", || {
            size() != before || start.elapsed() > PATIENCE
        });
    }

    fn ids(&self, label: Label) -> Vec<String> {
        let steps = self
            .listed
            .iter()
            .flatten()
            .rev()
            .map(|step| text(&step["step"]));
        steps
            .filter(|id| self.labels.get(id) == Some(&label))
            .collect()
    }

    fn execgate(&self, words: &[String], more: &[&str]) -> Output {
        self.scratch
            .execgate(words)
            .args(more)
            .arg("--json")
            .output()
    }

    fn steps(&self) -> Checked<Vec<Value>> {
        let listed = expect(self.execgate(&[], &["changes", "--limit=1000"]), &[0])?;
        Ok(listed.json().as_array().cloned().unwrap_or_default())
    }

    /// Runs an undo, after a dry run that has to change nothing and say the same.
    fn undo_as_foretold(&self, model: &Model, words: &[String]) -> Checked<Output> {
        let dry = expect(self.execgate(words, &["--dry-run"]), &[0, 1])?;
        let changed = model.tree.differences(&self.tree()?);
        if !changed.is_empty() {
            return Err(format!("the dry run changed {changed:?}"));
        }
        let real = expect(self.execgate(words, &[]), &[0, 1])?;
        let gist = |output: &Output| {
            let reply = output.json();
            // A dry run with conflicts also lists the rest, which a refused undo leaves alone.
            let fields: &[_] = match real.json()["blocked"] == true {
                true => &["conflicts"],
                false => &["conflicts", "restored", "removed", "merged", "unkept"],
            };
            let path = |one: &Value| one.get("path").unwrap_or(one).clone();
            let paths = |field| Some(Vec::from_iter(reply[field].as_array()?.iter().map(path)));
            (
                output.code(),
                Vec::from_iter(fields.iter().map(|&field| paths(field))),
            )
        };
        if gist(&dry) != gist(&real) {
            return Err(format!(
                "the dry run said {:?}, the undo {:?}",
                gist(&dry),
                gist(&real)
            ));
        }
        Ok(real)
    }

    /// Kills an undo, and runs it again unless it had come to its end.
    fn undo_interrupted(&self, words: &[String], point: u32) -> Checked<Output> {
        let calls = KILL_POINTS[point as usize % KILL_POINTS.len()];
        let count = 1 + (point >> 8).trailing_zeros();
        let first = self
            .scratch
            .command("strace")
            .args(["-qq", "-o/dev/null", &format!("--trace={calls}")])
            .arg(format!("--inject={calls}:signal=KILL:when={count}"))
            .arg("execgate")
            .args(words)
            .arg("--json")
            .output();
        let first = expect(first, &[0, 1, 128 + Signal::KILL.as_raw()])?;
        let has_ended = self
            .new_steps()?
            .iter()
            .any(|step| step["complete"] == true);
        if first.code() <= 1 || has_ended {
            return Ok(first);
        }
        expect(self.execgate(words, &[]), &[0, 1])
    }

    fn new_steps(&self) -> Checked<Vec<Value>> {
        let mut steps = self.steps()?;
        steps.retain(|step| !self.labels.contains_key(&text(&step["step"])));
        Ok(steps)
    }

    /// Going back to before an interrupted undo has to bring back all that was there.
    fn expect_nothing_lost(&self, model: &Model) -> Checked {
        let Some(oldest) = self.new_steps()?.pop() else {
            return Ok(());
        };
        let back = self.execgate(&[], &["undo", "--force", "--to", &text(&oldest["step"])]);
        let mut tree = self.tree()?;
        tree.0.retain(|path, _| model.tree.get(path).is_some());
        let lost = model.tree.differences(&tree);
        lost.is_empty()
            .then_some(())
            .ok_or_else(|| format!("the interrupted undo lost {lost:?}\n{back}"))
    }
}

impl System for Program {
    fn act(&mut self, label: Label, action: &Action, _: &Tree) -> Checked<Tree> {
        let command = |task: &u8| Agent::command(&self.scratch, label, *task);
        match action {
            Action::Person(calls) => {
                // Some calls are meant to fail.
                calls
                    .iter()
                    .for_each(|call| drop(call.perform(&self.scratch.workspace())));
                return self.tree();
            }
            Action::Command { task, calls } => {
                let (mut agent, running) = Agent::start(command(task), &self.listener);
                agent.make(calls);
                drop(agent);
                expect(running.finish(), &[0])?;
            }
            Action::KilledCommand { task, calls } => {
                let (mut agent, running) = Agent::start(command(task), &self.listener);
                let supervisor = agent.make(calls);
                assert!(self.scratch.processes().contains(&supervisor));
                assert!(signal(supervisor, Signal::KILL.as_raw()));
                wait_until("the supervisor is gone", || !is_alive(supervisor));
                drop(agent);
                running.finish();
            }
            Action::StartJob { task } => {
                let command = command(task).arg("--background-after=0.001");
                let (agent, running) = Agent::start(command, &self.listener);
                let id = text(&expect(running.finish(), &[75])?.json()["job_id"]);
                self.jobs.insert(label, (agent, id));
            }
            Action::Job(job, calls) => {
                self.jobs.get_mut(job).unwrap().0.make(calls);
                self.let_supervisor_settle();
            }
            Action::EndJob(job) => {
                let (agent, id) = self.jobs.remove(job).unwrap();
                drop(agent);
                expect(self.execgate(&[], &["jobs", "wait", &id]), &[0])?;
            }
            Action::Prune(None) => drop(expect(
                self.execgate(&[], &["changes", "prune", "--all"]),
                &[0],
            )?),
            Action::Prune(Some(step)) => {
                for id in self.ids(*step) {
                    expect(
                        self.execgate(&[], &["changes", "prune", "--step", &id]),
                        &[0],
                    )?;
                }
            }
            Action::Undo(_) | Action::KilledUndo(..) | Action::UndoInto(_) => unreachable!(),
        }
        self.listed = None;
        self.tree()
    }

    fn undo(
        &mut self,
        model: &Model,
        label: Label,
        request: &Request,
        kill_at: Option<u32>,
    ) -> Checked<Reply> {
        let words = request.words(|label| self.ids(label));
        let held = self.hold_files(model);
        let output = match kill_at {
            None => self.undo_as_foretold(model, &words)?,
            Some(point) => self.undo_interrupted(&words, point)?,
        };
        let mut tree = self.tree()?;
        for (path, node) in &mut tree.0 {
            let inode = fs::symlink_metadata(self.scratch.path(path)).unwrap().ino();
            node.inode = held.get(&inode).map_or(node.inode, |(own, _)| *own);
        }
        if kill_at.is_some() {
            // A job would hold on to the files that have come back to it.
            while let Some(&job) = self.jobs.keys().next() {
                self.act(label, &Action::EndJob(job), &tree)?;
            }
            self.expect_nothing_lost(model)?;
        }
        let reply: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        self.labels
            .extend(reply["step"].as_str().map(|id| (id.to_owned(), label)));
        self.listed = None;
        let has_conflicts = reply["conflicts"]
            .as_array()
            .is_some_and(|all| !all.is_empty());
        let words = format!(
            "exit status {}, conflicts {}, unkept {}",
            output.code(),
            reply["conflicts"],
            reply["unkept"]
        );
        Ok(Reply {
            status: output.code(),
            has_conflicts,
            tree,
            took_back: None,
            words,
        })
    }

    fn undo_into(&mut self, model: &Model, request: &Request) -> Checked<Option<Tree>> {
        let folder = self.scratch.mkdir("../into");
        expect(
            self.execgate(&request.words(|label| self.ids(label)), &["--into=../into"]),
            &[0, 1],
        )?;
        let written = Tree::read(&folder).unwrap();
        fs::remove_dir_all(folder).unwrap();
        self.listed = None;
        let changed = model.tree.differences(&self.tree()?);
        changed
            .is_empty()
            .then_some(Some(written))
            .ok_or_else(|| format!("--into changed {changed:?}"))
    }

    fn listing(&mut self, _: &Model) -> Checked<BTreeMap<Label, bool>> {
        if self.listed.is_none() {
            self.listed = Some(self.steps()?);
        }
        let mut listing = BTreeMap::new();
        for step in self.listed.iter().flatten() {
            let id = text(&step["step"]);
            let label = self
                .labels
                .get(&id)
                .copied()
                .or_else(|| Agent::label_in(step["command"].as_str()?));
            let label = label.ok_or_else(|| format!("a step that nobody made: {step}"))?;
            self.labels.insert(id, label);
            if step["files"]
                .as_array()
                .is_some_and(|files| !files.is_empty())
            {
                *listing.entry(label).or_insert(true) &= step["undone"] == true;
            }
        }
        Ok(listing)
    }
}

fn expect(output: Output, codes: &[i32]) -> Checked<Output> {
    if codes.contains(&output.code()) {
        return Ok(output);
    }
    Err(format!("expected an exit status in {codes:?}: {output}"))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
