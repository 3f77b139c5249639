//! What an execgate inside a supervised tree asks of the outermost supervisor.
//!
//! Inside a tree most of the state folder is out of reach. So when an agent runs `execgate undo`,
//! that process sends a [`Request`] with [`ask`]. The gate carries it as text that it does not read.
//! The supervisor's sink does the work, and answers with [`send_reply`].

mod answer;
pub mod changes;
pub mod hook_folders;
pub mod job_owner;

use anyhow::{Context, Result, anyhow};
use execgate_gate::decide::Responder;
use execgate_gate::nesting;
use execgate_undo::verbs::{AftermathRequest, ListRequest, MarkName, ShowRequest, UndoRequest};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::history::{CommandEnd, Happening, RuleMatch};
pub use answer::{AnswererReply, Response};

const OTHER_VERSION: &str = "the enclosing execgate is of another version";

#[derive(Deserialize, Serialize)]
pub enum Request {
    /// Asks for the tree's [`job_owner::name`].
    JobOwner,
    /// Asks for a folder that lasts as long as the tree.
    HookFolder(hook_folders::HookPlace),
    /// An undo has changed files, which belongs in the audit log.
    LogUndo(UndoEntry),
    /// The sender's own approver or answerer has replied to a question.
    Answer(AnswererReply),
    /// The sender's command has ended, or has become a job.
    CommandEnded(CommandEnd),
    /// A hook asks for the line about a command that ran out of memory, if the agent has yet to get it.
    MemoryNews,
    /// A hook has refused the command with this key, so the gate will never see it.
    HookRefused(String, Box<RuleMatch>),
    /// A hook takes the files that have yet to be searched for secrets.
    WrittenFiles,
    Secrets(crate::store::history::SecretsNote),
    /// Asks whether this listener has yet to be told what a mask is.
    FirstMask(String),
    /// The sender works in a part of the task, and this belongs in that part's history.
    PartHistory(Box<PartRecord>),
    Steps(StepRequest),
}

#[derive(Deserialize, Serialize)]
pub struct PartRecord {
    pub task: String,
    pub workspace: String,
    pub time: Timestamp,
    pub key: String,
    pub happening: Happening,
}

/// A request about the steps that undo keeps.
#[derive(Deserialize, Serialize)]
pub enum StepRequest {
    List(ListRequest),
    Aftermath(AftermathRequest),
    Undo(UndoRequest),
    Show(ShowRequest),
    Mark(MarkName),
    /// `secrets` sends this one itself.
    Git(crate::secrets::GitQuery),
    /// The asker is about to run this command.
    Begin(String),
    /// Its command goes on as this job.
    Detach(Option<String>),
    /// Its command has ended, and what that left running is this job. The reply says what it
    /// changed.
    End {
        job: Option<String>,
        is_tree_gone: bool,
    },
}

/// What the audit log says of an undo.
#[derive(Deserialize, Serialize)]
pub struct UndoEntry {
    pub own_step: Option<String>,
    pub summary: String,
    pub paths: Vec<String>,
}

impl Request {
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).context(OTHER_VERSION)
    }
}

/// The outermost supervisor's reply, or None if this process is not in a supervised tree.
pub fn ask<T: DeserializeOwned>(request: &Request) -> Result<Option<T>> {
    let Some(reply) = nesting::call(serde_json::to_string(request)?)? else {
        return Ok(None);
    };
    let reply: Result<T, String> = serde_json::from_str(&reply).context(OTHER_VERSION)?;
    reply.map(Some).map_err(|why| anyhow!(why))
}

/// Like [`ask`], for a sender that goes on in the same way if the request fails.
pub fn try_ask<T: DeserializeOwned>(request: &Request) -> Option<T> {
    ask(request)
        .inspect_err(|error| tracing::debug!(?error, "failed reaching the outermost supervisor"))
        .ok()?
}

/// Sends news that needs no reply.
pub fn tell(request: &Request) {
    try_ask::<()>(request);
}

pub fn send_reply<T: Serialize>(reply: Responder<String>, result: Result<T>) {
    let result = result.map_err(|error| format!("{error:#}"));
    reply.send(serde_json::to_string(&result).unwrap_or_default());
}
