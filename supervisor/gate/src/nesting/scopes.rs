//! The part of the tree that each execgate governs: all of it, or an inner execgate's subtree.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;

use super::protocol::{Preparing, ScopeSettings};
use crate::decide::{ActivePolicy, Event, fresh_command_key};
use crate::proc::process::Snapshot;

/// When an inner execgate has this many bytes of unread events, further ones are dropped.
const MAX_BACKLOG: usize = 4 << 20;

pub struct Scope {
    pub settings: ScopeSettings,
    /// None if an enclosing scope already enforces the same policy.
    pub policy: Option<Arc<ActivePolicy>>,
    /// The key of the one command that the whole scope is, unless it holds an agent.
    pub command: Option<String>,
    /// The first process in it to make a judged call.
    pub main: Option<Pid>,
    /// Whether an exec in it has been allowed.
    pub has_run: bool,
    /// Submitted text that needs approval. The question is asked at the first exec, because a caller
    /// can be held there.
    pub asked_text: Option<String>,
}

impl Scope {
    pub fn new(
        settings: ScopeSettings,
        policy: Option<Arc<ActivePolicy>>,
        is_command: bool,
    ) -> Self {
        Self {
            settings,
            policy,
            command: is_command.then(fresh_command_key),
            main: None,
            has_run: false,
            asked_text: None,
        }
    }

    /// Its own policy, with the agent that it was given.
    pub fn in_force(&self) -> Option<(Arc<ActivePolicy>, Option<Pid>)> {
        Some((self.policy.clone()?, self.agent()))
    }

    /// The submitted text that is still to be asked about, if `pid` is to run it.
    pub fn submitted(&self, pid: Pid) -> Option<String> {
        let is_first = self.main == Some(pid) && !self.has_run;
        self.asked_text.as_ref().filter(|_| is_first).cloned()
    }

    pub fn detaches_commands(&self) -> bool {
        self.command.is_none() && self.settings.background_after.is_some()
    }

    pub fn agent(&self) -> Option<Pid> {
        self.main.filter(|_| self.command.is_none())
    }
}

/// The scope of an inner execgate, whose supervisor is the subreaper of everything in it.
pub struct InnerScope {
    pub scope: Scope,
    pub holder: Snapshot,
    /// The size of its policy.
    pub policy_bytes: usize,
    pub wants_allowed: bool,
    pub traces_signals: bool,
    pub events: File,
    pub backlog: Vec<u8>,
}

impl InnerScope {
    /// Whether the holder has died without leaving. Its pipe closes before its children
    /// move, unless one of them has opened it too.
    pub fn is_abandoned(&self) -> bool {
        let mut pipe = [PollFd::new(self.events.as_fd(), PollFlags::empty())];
        poll(&mut pipe, PollTimeout::ZERO) == Ok(1) || !self.holder.is_running()
    }

    /// How many of `lineage` lie below the holder, if it is among them.
    pub fn depth(&self, lineage: &[Snapshot]) -> Option<usize> {
        let is_holder = |p: &Snapshot| p.pid == self.holder.pid && p.started == self.holder.started;
        lineage.iter().position(is_holder)
    }

    pub fn send(&mut self, event: &Event) {
        if self.backlog.len() < MAX_BACKLOG
            && serde_json::to_writer(&mut self.backlog, event).is_ok()
        {
            self.backlog.push(b'\n');
        }
        self.flush();
    }

    pub fn flush(&mut self) {
        while !self.backlog.is_empty() {
            match self.events.write(&self.backlog) {
                Ok(written) => drop(self.backlog.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) => {
                    tracing::debug!(?error, "dropping the events of an inner execgate");
                    self.backlog.clear();
                }
            }
        }
    }
}

pub struct Scopes {
    pub top: Scope,
    /// In order of registration, so an enclosing scope comes before those within it.
    pub inner: Vec<InnerScope>,
}

impl Scopes {
    pub fn all(&self) -> impl Iterator<Item = &Scope> {
        self.inner
            .iter()
            .map(|inner| &inner.scope)
            .chain([&self.top])
    }

    /// The inner scopes whose supervisors are among `lineage`, outermost first.
    pub fn around(&mut self, lineage: &[Snapshot]) -> impl Iterator<Item = &mut InnerScope> {
        self.inner
            .iter_mut()
            .filter(|inner| inner.depth(lineage).is_some())
    }

    /// The inner scopes that a process is in. With no lineage to go by, it could be in any.
    pub fn enclosing(&self, lineage: Option<&[Snapshot]>) -> Vec<usize> {
        let encloses = |inner: &InnerScope| match lineage {
            Some(lineage) => {
                inner.depth(lineage).is_some() || self.may_be_orphan_of(inner, lineage)
            }
            None => inner.scope.policy.is_some(),
        };
        (0..self.inner.len())
            .filter(|&at| encloses(&self.inner[at]))
            .collect()
    }

    /// Killing an inner supervisor must not free its tree from its policy. We cannot tell its orphans
    /// from others, so the policy holds for every orphan that started after that supervisor.
    fn may_be_orphan_of(&self, inner: &InnerScope, lineage: &[Snapshot]) -> bool {
        let reapers = self
            .inner
            .iter()
            .map(|other| (other.holder.pid, other.scope.main));
        let reapers = reapers.chain([(Pid::this(), self.top.main)]);
        let is_adopted = |process: &Snapshot| {
            let adopts = |(pid, main)| pid == process.parent && main != Some(process.pid);
            process.started >= inner.holder.started && reapers.clone().any(adopts)
        };
        inner.scope.policy.is_some() && inner.is_abandoned() && lineage.iter().any(is_adopted)
    }

    /// The innermost `run` that a process is in.
    pub fn nearest_run(&self, lineage: &[Snapshot]) -> Option<(&Scope, Preparing)> {
        let around = self.inner.iter().filter(|i| i.depth(lineage).is_some());
        let mut scopes = around.rev().map(|inner| &inner.scope).chain([&self.top]);
        scopes.find_map(|scope| Some((scope, scope.settings.preparing?)))
    }

    /// The innermost scope that a process is really in.
    pub fn nearest(&self, lineage: &[Snapshot]) -> &Scope {
        let inner = self
            .inner
            .iter()
            .rfind(|inner| inner.depth(lineage).is_some());
        inner.map_or(&self.top, |inner| &inner.scope)
    }
}
