//! How an execgate inside another talks to the enclosing supervisor.
//!
//! A request is an `execveat` with a marker in place of the folder. The filter already routes
//! that call, so it needs no socket, file or variable that a sandbox could hide, and the kernel
//! vouches for who sent it.

use std::io;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use execgate_policy::{Policy, Source};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::decide::{ActivePolicy, InnerAsker};
use crate::proc::rights::Rights;
use crate::sys;
use crate::sys::trace::Harmless;

/// This value marks a request. No descriptor has it, and it is not `AT_FDCWD`.
pub const MARKER: i32 = -0x6761_7465;
/// Room for a request or a reply. Only the pages that are used cost memory.
pub const MAX_MESSAGE: usize = 32 << 20;
const GONE: &str = "the enclosing execgate is gone";

/// Each variant is sent by the function of the same name below.
#[derive(Serialize, Deserialize)]
pub enum NestedRequest {
    Describe,
    Register(Box<Registration>),
    Check(String),
    AnnounceJobWait,
    /// A request of the program's own, which the gate passes on without reading it.
    Call(String),
    Leave,
}

/// What an execgate runs with. One inside it takes these as its defaults.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScopeSettings {
    pub policy: Vec<Source>,
    pub workspace: PathBuf,
    pub state_dir: PathBuf,
    /// Where the tree keeps its jobs: `state_dir`, unless that is out of its reach.
    pub inner_state_dir: PathBuf,
    pub audit_file: PathBuf,
    pub task: Option<String>,
    pub background_after: Option<Duration>,
    pub rights: Rights,
    /// Whether the caller is part of an agent command rather than the start of one.
    pub inside_command: bool,
    /// None unless it is a `run`.
    pub preparing: Option<Preparing>,
}

/// Which of the harnesses that start under a `run` the gate has prepared.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preparing {
    Nothing,
    All,
    /// The program given to `run` is a harness, and has been prepared already.
    AllButAgent,
}

impl ScopeSettings {
    /// Whether `log` is this execgate's audit log, or the default log of an execgate inside it.
    pub fn is_usual_log(&self, log: &Path) -> bool {
        log == self.audit_file || log == self.inner_state_dir.join("audit.jsonl")
    }
}

/// The fields of [`ActivePolicy`] that the settings lack.
#[derive(Serialize, Deserialize)]
pub struct PolicyPlaces {
    pub home: Option<PathBuf>,
    pub protected: Vec<PathBuf>,
    pub shared: Vec<PathBuf>,
    pub search_path: Vec<PathBuf>,
}

impl PolicyPlaces {
    pub(super) fn activate(
        self,
        policy: Policy,
        settings: &ScopeSettings,
        inner: Option<InnerAsker>,
    ) -> ActivePolicy {
        ActivePolicy {
            policy,
            workspace: settings.workspace.clone(),
            home: self.home,
            protected: self.protected,
            shared: self.shared,
            search_path: self.search_path,
            inner,
            rights: settings.rights.clone(),
            index: OnceLock::new(),
            hidden: Default::default(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub settings: ScopeSettings,
    pub places: PolicyPlaces,
    /// The text of the one command that the subtree is, unless it holds an agent.
    pub command: Option<String>,
    /// Shell text whose static check is left for the subtree's first exec.
    pub checked_at_exec: Option<String>,
    /// The write end of the caller's pipe for events.
    pub events: RawFd,
    pub wants_allowed: bool,
    /// Whether it has a way of its own to reach a person.
    pub has_answerer: bool,
}

/// The settings of the nearest enclosing execgate, if there is one.
pub fn describe() -> Result<Option<ScopeSettings>> {
    send(&NestedRequest::Describe)
}

/// Has this process's descendants judged by its policy too. True means that the enclosing filter
/// does not route the signals which that policy watches: the subtree is now traced, and must add a
/// filter that reports them to its tracer.
pub fn register(registration: Registration) -> Result<bool> {
    send(&NestedRequest::Register(registration.into()))?.context(GONE)
}

/// Whether shell text passes the static check. A refusal is in the pipe for events.
pub fn check(command: &str) -> Result<bool> {
    send(&NestedRequest::Check(command.to_owned()))?.context(GONE)
}

/// Says that this process waits for a job, so that the command around it does not become one.
pub fn announce_job_wait() {
    send::<()>(&NestedRequest::AnnounceJobWait).or_log("announcing a wait for a job");
}

/// The reply of the outermost supervisor's [`crate::decide::Sink::serve`], if there is one.
pub fn call(request: String) -> Result<Option<String>> {
    send(&NestedRequest::Call(request))
}

/// Says that this process has no descendant left.
pub fn leave() {
    send::<()>(&NestedRequest::Leave).or_log("leaving the enclosing execgate");
}

/// The answer is None when no execgate surrounds this process.
fn send<T: DeserializeOwned>(request: &NestedRequest) -> Result<Option<T>> {
    let text = serde_json::to_vec(request)?;
    let mut buffer = vec![0; MAX_MESSAGE];
    let room = buffer.get_mut(..text.len());
    room.context("the policy is too large for the enclosing execgate")?
        .copy_from_slice(&text);
    let length = loop {
        match sys::process::call_supervisor(MARKER, &mut buffer, text.len()) {
            Ok(length) => break length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.raw_os_error() == Some(libc::EPROTO) => {
                return Err(anyhow!("the enclosing execgate cannot read this process"));
            }
            Err(_) => return Ok(None),
        }
    };
    let reply: Result<T, String> = serde_json::from_slice(buffer.get(..length).unwrap_or_default())
        .context("the enclosing execgate is of another version")?;
    reply
        .map(Some)
        .map_err(|why| anyhow!("the enclosing execgate refused: {why}"))
}
