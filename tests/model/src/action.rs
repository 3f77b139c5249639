//! What can happen next in a test, and how it is printed.

use std::fmt;

use crate::call::Call;

/// The number of an action in its script. It also names the step or the job that the action made,
/// and stays the same while the script shrinks.
pub type Label = usize;

#[derive(Clone, Debug)]
pub enum Action {
    Person(Vec<Call>),
    Command {
        task: u8,
        calls: Vec<Call>,
    },
    /// A command whose supervisor is killed once these calls are made.
    KilledCommand {
        task: u8,
        calls: Vec<Call>,
    },
    StartJob {
        task: u8,
    },
    Job(Label, Vec<Call>),
    EndJob(Label),
    Undo(Request),
    /// An undo that is killed at the system call with this number, and then run again.
    KilledUndo(Request, u32),
    /// Writes the old versions to another folder.
    UndoInto(Request),
    /// One step, or all.
    Prune(Option<Label>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Target {
    #[default]
    Newest,
    Steps(Vec<Label>),
    Task(u8),
    To(Label),
    Redo,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub target: Target,
    pub paths: Vec<String>,
    pub force: bool,
    pub keep_new: bool,
    pub skip_conflicts: bool,
}

impl Request {
    /// The command line, given the ids of each label's steps, oldest first.
    pub fn words(&self, ids: impl Fn(Label) -> Vec<String>) -> Vec<String> {
        let mut words = vec!["undo".to_owned()];
        match &self.target {
            Target::Newest => {}
            Target::Steps(labels) => {
                let ids = labels.iter().flat_map(|&label| ids(label));
                words.extend(ids.map(|id| format!("--step={id}")));
            }
            Target::Task(task) => words.push(format!("--task=t{task}")),
            Target::To(label) => words.extend(ids(*label).first().map(|id| format!("--to={id}"))),
            Target::Redo => words = vec!["redo".into()],
        }
        words.extend(self.force.then(|| "--force".into()));
        words.extend(self.keep_new.then(|| "--keep-new".into()));
        words.extend(self.skip_conflicts.then(|| "--skip-conflicts".into()));
        words.extend(self.paths.iter().cloned());
        words
    }
}

impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.words(|label| vec![label.to_string()]).join(" "))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let shell = |calls: &[Call]| Vec::from_iter(calls.iter().map(Call::to_string)).join("; ");
        match self {
            Self::Person(calls) => write!(out, "person: {}", shell(calls)),
            Self::Command { task, calls } => write!(out, "agent t{task}: {}", shell(calls)),
            Self::KilledCommand { task, calls } => {
                write!(out, "agent t{task}: {} (supervisor killed)", shell(calls))
            }
            Self::StartJob { task } => write!(out, "agent t{task} starts a job"),
            Self::Job(job, calls) => write!(out, "job {job}: {}", shell(calls)),
            Self::EndJob(job) => write!(out, "job {job} ends"),
            Self::Undo(request) => write!(out, "{request}"),
            Self::KilledUndo(request, call) => {
                write!(out, "{request} (killed at {call}, run again)")
            }
            Self::UndoInto(request) => write!(out, "{request} --into DIR"),
            Self::Prune(Some(label)) => write!(out, "changes prune --step={label}"),
            Self::Prune(None) => write!(out, "changes prune --all"),
        }
    }
}
