//! All that the gate needs from the program around it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::unistd::Pid;

use super::event::{AgentCommand, Event};
use super::question::{Answer, Question};
use crate::proc::file_call::FileCall;
use crate::proc::process::Snapshot;
use crate::proc::rights::Rights;

/// Its methods are called on the gate's one thread while callers wait, so none may block.
pub trait Sink {
    /// Records an event. For a refusal, returns the line for the agent.
    fn report(&mut self, event: &Event) -> Option<String>;

    /// Whether allowed execs are to be reported too. Describing one is costly.
    fn wants_allowed(&self) -> bool;

    /// Whether the task is ended, so that nothing more may start.
    fn has_ended(&self) -> bool;

    /// Whether any secret is known, so that output which cannot be masked could leak one.
    fn knows_secrets(&self) -> bool;

    /// Has a person settle an `Ask`. Its caller is held until `reply` is used, or dropped for a no.
    fn ask(&mut self, question: Question, author: &Author, reply: Responder<Answer>);

    /// Keeps what `call` is about to destroy. It is told of creations too. A thread has the same
    /// `author` until it execs.
    fn keep(&mut self, call: &FileCall, author: &Arc<Author>) -> Keeping;

    /// What still runs of the jobs that were started in `workspace`, even if their supervisors are
    /// gone. It is asked only when a signal is about to hit a process that the gate cannot place.
    fn job_processes(&self, workspace: &Path) -> Vec<Snapshot>;

    /// Answers a [`crate::nesting::call`], whose caller is held until then.
    fn serve(&mut self, request: String, author: &Author, reply: Responder<String>);
}

/// On whose behalf something is done.
#[derive(Clone)]
pub struct Author {
    /// The caller.
    pub thread: Pid,
    /// The caller's process and its ancestors below the supervisor, nearest first. It is read at a
    /// thread's first call, so some of them may have exited since.
    pub lineage: Vec<Snapshot>,
    /// Whether a command has left it running, and its parents have exited.
    pub is_orphan: bool,
    /// None for what the agent's own program does between commands.
    pub command: Option<Arc<AgentCommand>>,
    /// The nearest execgate's task, which is the outermost one's or a part of that.
    pub task: Option<String>,
    pub workspace: PathBuf,
    pub rights: Rights,
}

/// The rule of a [`Keeping::Refuse`].
pub const UNKEPT_RULE: &str = "undo.unkept";

pub enum Keeping {
    /// The call may go ahead.
    Done,
    /// The call must fail, for this reason.
    Refuse(String),
    /// Work for another thread, which ends as one of the two above. Only this caller waits.
    Slow(Box<dyn FnOnce() -> Result<(), String> + Send>),
}

/// Lets a held call go on, from any thread. Dropping it does so too, with no answer.
pub struct Responder<T>(Option<Box<dyn FnOnce(Option<T>) + Send>>);

impl<T> Responder<T> {
    pub fn new(resume: impl FnOnce(Option<T>) + Send + 'static) -> Self {
        Self(Some(Box::new(resume)))
    }

    pub fn send(mut self, answer: T) {
        if let Some(resume) = self.0.take() {
            resume(Some(answer));
        }
    }
}

impl<T> Drop for Responder<T> {
    fn drop(&mut self) {
        if let Some(resume) = self.0.take() {
            resume(None);
        }
    }
}
