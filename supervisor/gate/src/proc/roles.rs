//! Which processes are agents and shells, and so which agent command a process belongs to.
//!
//! The gate sees no forks, and a shell that execs its last command no longer looks like one, so
//! these roles are noted at the exec and matched against a process's ancestors when needed.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use execgate_policy::Process;
use nix::unistd::Pid;

use super::ancestors::Ancestor;
use super::process::{self, Snapshot, Stream};

const FIRST_PRUNE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProcessRole {
    /// The program given to `run`, which may be a wrapper around the real agent.
    Agent,
    /// A known agent, which starts its commands itself.
    Harness,
    /// A shell running `-c` text, or an inner execgate's command.
    Command,
    /// A shell that reads commands from its input; each of its jobs is one.
    Prompt,
}

/// A harness that the gate has seen start under `run`.
#[derive(Clone, PartialEq, Eq)]
pub enum StartedHarness {
    /// The program given to `run` has started it, so it counts as that program.
    Agent,
    /// One of an agent's commands has, by this path.
    InCommand(PathBuf),
    /// It could not be sent through the shim.
    Unprepared,
}

/// Notes about processes, which lapse when a process is gone and its pid is used again.
struct Notes<T> {
    /// Each note has the clock tick at which it was made. A process that started later is another one.
    all: HashMap<Pid, (u64, T)>,
    next_prune: usize,
}

impl<T> Default for Notes<T> {
    fn default() -> Self {
        Self {
            all: HashMap::new(),
            next_prune: FIRST_PRUNE,
        }
    }
}

fn is_still(pid: Pid, made: u64) -> bool {
    Snapshot::of(pid).is_some_and(|now| now.started <= made)
}

impl<T> Notes<T> {
    fn insert(&mut self, pid: Pid, note: T) {
        if self.all.len() >= self.next_prune {
            self.all.retain(|&pid, (made, _)| is_still(pid, *made));
            self.next_prune = FIRST_PRUNE.max(2 * self.all.len());
        }
        self.all.insert(pid, (process::ticks_since_boot(), note));
    }

    fn take(&mut self, pid: Pid) -> Option<T> {
        let (made, note) = self.all.remove(&pid)?;
        is_still(pid, made).then_some(note)
    }

    fn get(&self, process: &Snapshot) -> Option<&T> {
        let (made, note) = self.all.get(&process.pid)?;
        (process.started <= *made).then_some(note)
    }
}

#[derive(Default)]
pub struct Roles {
    /// Each process's role, and the shell that it was first.
    roles: Notes<(ProcessRole, Option<Process>)>,
    /// The script, shell or cargo that each process was last.
    images: Notes<Process>,
    /// The ancestors by which each shell was judged.
    starters: Notes<Vec<Ancestor>>,
    harnesses: Notes<StartedHarness>,
    /// The processes that have become the relay for a shell, which is now their child.
    stand_ins: Notes<()>,
    /// The stdout and stderr with which each process that has a role first got it.
    streams: Notes<[Option<Stream>; 2]>,
    /// The files of the execgates that have spoken to this one. A hook's can be another installation.
    pub execgates: HashSet<(u64, u64)>,
    /// Whether there has been a [`ProcessRole::Prompt`], under which any exec can start a command.
    pub has_prompt: bool,
    pub has_harness: bool,
}

/// The roles, for the gate's loop and for its workers.
#[derive(Clone, Default)]
pub struct SharedRoles(Arc<Mutex<Roles>>);

impl SharedRoles {
    pub fn lock(&self) -> MutexGuard<'_, Roles> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Roles {
    pub fn set(&mut self, pid: Pid, role: ProcessRole, shell: Option<Process>) {
        self.has_prompt |= role == ProcessRole::Prompt;
        self.has_harness |= role == ProcessRole::Harness;
        // In `bash -c 'nice bash'` the command becomes a prompt, and so its stand-in is no command.
        if role == ProcessRole::Prompt
            && let Some(own) = Snapshot::of(pid)
            && self.stand_ins.take(own.parent).is_some()
        {
            self.roles.take(own.parent);
        }
        // An `exec` must not let a command pass itself off as another, such as a harness's own script.
        let first_shell = self.roles.take(pid).and_then(|(_, shell)| shell);
        self.roles.insert(pid, (role, first_shell.or(shell)));
        let first_streams = self.streams.take(pid);
        let streams = first_streams.unwrap_or_else(|| [1, 2].map(|fd| process::stream(pid, fd)));
        self.streams.insert(pid, streams);
    }

    /// Whether `process` started out with `stream` as an output. None if that was not noted.
    pub fn began_with(&self, process: &Snapshot, stream: Stream) -> Option<bool> {
        Some(self.streams.get(process)?.contains(&Some(stream)))
    }

    /// Remembers a program that has no role, and stays the parent of whatever it execs in place.
    pub fn set_image(&mut self, pid: Pid, program: Process) {
        self.images.insert(pid, program);
    }

    pub(super) fn set_starters(&mut self, shell: Pid, starters: Vec<Ancestor>) {
        self.starters.insert(shell, starters);
    }

    pub(super) fn starters(&self, shell: &Snapshot) -> Option<&Vec<Ancestor>> {
        self.starters.get(shell)
    }

    pub fn set_stand_in(&mut self, pid: Pid) {
        self.stand_ins.insert(pid, ());
    }

    pub fn set_harness(&mut self, pid: Pid, started: StartedHarness) {
        self.harnesses.insert(pid, started);
    }

    pub fn harness(&self, process: &Snapshot) -> Option<StartedHarness> {
        self.harnesses.get(process).cloned()
    }

    pub fn image(&self, process: &Snapshot) -> Option<&Process> {
        self.images.get(process)
    }

    pub fn role(&self, process: &Snapshot) -> Option<ProcessRole> {
        Some(self.roles.get(process)?.0)
    }

    pub fn shell(&self, process: &Snapshot) -> Option<&Process> {
        self.roles.get(process)?.1.as_ref()
    }

    /// A key for the outermost command that `lineage[0]` is part of, below its nearest agent,
    /// and the process of it that is highest in `lineage`.
    pub fn command(&self, lineage: &[Snapshot]) -> Option<(String, Snapshot)> {
        let mut found = None;
        for (depth, process) in lineage.iter().enumerate() {
            match (
                self.role(process),
                depth.checked_sub(1).map(|below| &lineage[below]),
            ) {
                (Some(ProcessRole::Agent | ProcessRole::Harness), _) => break,
                (Some(ProcessRole::Prompt), Some(job)) if job.group != process.group => {
                    found = Some((format!("{}-job-{}", key(process), job.group), *job));
                }
                (Some(ProcessRole::Prompt), Some(job)) => found = Some((key(job), *job)),
                (Some(ProcessRole::Command), _) => found = Some((key(process), *process)),
                (Some(ProcessRole::Prompt), None) | (None, _) => {}
            }
        }
        found
    }

    /// Whether the shell `lineage[0]` was started by an agent for a command. One further below a
    /// harness is not: `npx` starts a tool server that way, which must stay attached.
    pub fn is_agents_own(&self, lineage: &[Snapshot]) -> bool {
        let roles: Vec<_> = lineage.iter().map(|process| self.role(process)).collect();
        match roles[..] {
            [] | [Some(ProcessRole::Command), ..] => false,
            [_, Some(ProcessRole::Harness), ..] => true,
            [_, ref above @ ..] => above.iter().flatten().next() == Some(&ProcessRole::Agent),
        }
    }
}

/// The key of the command that is this process.
pub fn key(process: &Snapshot) -> String {
    format!("{}-{}", process.pid, process.started)
}
