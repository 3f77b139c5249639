//! Whose a call is: a command's, the harness's own, or that of what a command left running.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use execgate_gate::decide::{AgentCommand, Author, fresh_command_key};
use execgate_gate::proc::process::Snapshot;
use execgate_gate::proc::rights::Rights;
use execgate_undo::log::boot_id;
use execgate_undo::log::journal::JournalWriter;
use execgate_undo::model::{Actor, Header, Process};
use nix::unistd::Pid;

use crate::outermost::changes::Changed;

/// So many commands that have ended are remembered, to name what they left running.
const MAX_REMEMBERED: usize = 256;

/// One command, from its start for as long as anything of it runs; or the harness.
pub struct Origin {
    /// What the headers of its steps share.
    pub name: String,
    /// As the shell got it. None for the harness.
    pub text: Option<String>,
    pub command: Option<Arc<AgentCommand>>,
    /// The process whose exit ends the command. None for the supervisor's only one.
    pub first: Option<Snapshot>,
    /// Whether `first` is an inner execgate, which asks for the command's changes itself.
    pub is_inner: bool,
    /// The key that such an execgate has for its command, if it begins a part of the task.
    pub part_key: Option<String>,
    pub is_running: bool,
    /// Whether it has gone on beside later commands.
    pub is_job: bool,
    /// The id by which it, or what it left running, can be stopped.
    pub job: Option<String>,
    /// The highest processes of what it left running.
    pub left: Vec<Snapshot>,
    /// The lineage, within the command, of each process that has changed something.
    pub families: Vec<Vec<Snapshot>>,
    /// The journals of its last ended steps, whose locks tell others that it still runs.
    pub locks: HashMap<Actor, JournalWriter>,
    pub changed: Changed,
}

/// Whose work a step is. Calls that differ in any of this never share one.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub task: Option<&'a str>,
    pub workspace: &'a Path,
    pub rights: &'a Rights,
}

impl<'a> From<&'a Author> for Setting<'a> {
    fn from(author: &'a Author) -> Self {
        Self {
            task: author.task.as_deref(),
            workspace: &author.workspace,
            rights: &author.rights,
        }
    }
}

impl<'a> From<&'a Header> for Setting<'a> {
    fn from(header: &'a Header) -> Self {
        Self {
            task: header.task.as_deref(),
            workspace: header.workspace.as_ref(),
            rights: &header.rights,
        }
    }
}

pub type OriginId = u64;
pub const HARNESS: OriginId = 0;

pub fn is_same(one: &Snapshot, other: &Snapshot) -> bool {
    (one.pid, one.started) == (other.pid, other.started)
}

impl Origin {
    pub fn new(
        text: Option<String>,
        command: Option<Arc<AgentCommand>>,
        first: Option<Snapshot>,
    ) -> Self {
        Self {
            name: fresh_command_key(),
            text,
            command,
            first,
            is_inner: false,
            part_key: None,
            is_running: true,
            is_job: false,
            job: None,
            left: Vec::new(),
            families: Vec::new(),
            locks: HashMap::new(),
            changed: Changed::default(),
        }
    }

    /// Its first process, and the highest of what it left running.
    pub fn tops(&self) -> impl Iterator<Item = &Snapshot> {
        self.first.iter().chain(&self.left)
    }

    /// The part of a caller's lineage that lies within this command.
    pub fn family<'a>(&self, lineage: &'a [Snapshot]) -> &'a [Snapshot] {
        let first = self
            .first
            .and_then(|first| lineage.iter().position(|one| is_same(one, &first)));
        &lineage[..first.map_or(lineage.len(), |at| at + usize::from(!self.is_inner))]
    }

    pub fn actor_of(&self, lineage: &[Snapshot]) -> Actor {
        let is_left = || {
            lineage
                .iter()
                .any(|one| self.left.iter().any(|left| is_same(one, left)))
        };
        match self.text {
            None => Actor::Harness,
            Some(_) if self.is_running && !is_left() => Actor::Command,
            Some(_) => Actor::Background,
        }
    }

    /// What marks a step of `actor` as a server's.
    pub fn leader(&self, actor: Actor) -> Option<(Process, Option<String>)> {
        let leader = match actor {
            Actor::Background => *self.left.first()?,
            Actor::Command if self.is_job => self.first.or_else(|| Snapshot::of(Pid::this()))?,
            Actor::Command | Actor::Harness | Actor::Undo | Actor::Redo | Actor::Mark => {
                return None;
            }
        };
        let (pid, started, boot) = (leader.pid.as_raw(), leader.started, boot_id().to_owned());
        Some((Process { pid, started, boot }, self.job.clone()))
    }
}

/// Oldest first.
pub struct Origins {
    all: VecDeque<(OriginId, Origin)>,
    next: OriginId,
}

impl Origins {
    pub fn new() -> Self {
        let all = [(HARNESS, Origin::new(None, None, None))].into();
        Self {
            all,
            next: HARNESS + 1,
        }
    }

    /// Forgets an old one, other than those `needed`.
    pub fn add(&mut self, origin: Origin, needed: &[OriginId]) -> OriginId {
        let is_over = |(id, one): &(_, Origin)| {
            !one.is_running && one.left.is_empty() && !needed.contains(id)
        };
        if self.all.len() > MAX_REMEMBERED
            && let Some(at) = self.all.iter().position(is_over)
        {
            self.all.remove(at);
        }
        self.all.push_back((self.next, origin));
        self.next += 1;
        self.next - 1
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (OriginId, &Origin)> {
        self.all.iter().map(|(id, origin)| (*id, origin))
    }

    /// An origin with a step is never forgotten. The harness stands in for any other.
    pub fn get(&mut self, id: OriginId) -> &mut Origin {
        let at = self
            .all
            .binary_search_by_key(&id, |(id, _)| *id)
            .unwrap_or(0);
        &mut self.all[at].1
    }

    /// The command that began as `process`, or has left it running.
    pub fn led_by(&self, process: &Snapshot) -> Option<OriginId> {
        let leads = |one: &Origin| one.tops().any(|it| is_same(it, process));
        self.iter().rfind(|(_, one)| leads(one)).map(|(id, _)| id)
    }

    pub fn of(&self, author: &Author) -> OriginId {
        let newest = |is_it: &dyn Fn(&Origin) -> bool| {
            self.iter().rfind(|(_, one)| is_it(one)).map(|(id, _)| id)
        };
        let is_under = |process: &Snapshot, one: &Origin| {
            one.is_inner && one.first.is_some_and(|first| is_same(&first, process))
                || one.left.iter().any(|left| is_same(left, process))
        };
        let adopted = author
            .lineage
            .iter()
            .find_map(|process| newest(&|one| is_under(process, one)));
        let own = || {
            let key = &author.command.as_ref()?.key;
            newest(&|one| {
                !one.is_inner
                    && one
                        .command
                        .as_ref()
                        .is_some_and(|command| command.key == *key)
            })
        };
        // A daemon has lost its parents, and is taken for the work of the last command before it.
        let guessed = || {
            let top = author
                .lineage
                .last()
                .filter(|_| author.is_orphan || author.command.is_some())?;
            newest(&|one| {
                one.first
                    .is_some_and(|first| (first.started, first.pid) <= (top.started, top.pid))
            })
        };
        adopted.or_else(own).or_else(guessed).unwrap_or(HARNESS)
    }
}
