//! Finds the shells whose output goes to a model, so that the shim can mask it.

use std::fs;
use std::io::{self, IsTerminal};
use std::os::fd::RawFd;

use execgate_policy::{Host, Process, is_read_by_model, starts_shells_for_itself};
use nix::unistd::Pid;

use super::tree::Tree;
use crate::proc::files::identity;
use crate::proc::process::{self, Snapshot, Stream};
use crate::proc::view::{self, ProcessView};

/// The terminals that this process was started with, under each of their names. They are a person's.
pub(super) fn inherited_terminals() -> Vec<Stream> {
    let standard = [
        io::stdin().is_terminal(),
        io::stdout().is_terminal(),
        io::stderr().is_terminal(),
    ];
    let terminals = (0..).zip(standard).filter(|(_, is_terminal)| *is_terminal);
    let streams = terminals.filter_map(|(fd, _)| process::stream(Pid::this(), fd));
    let controlling = fs::metadata("/dev/tty").map(|file| identity(&file));
    streams.chain(controlling).collect()
}

impl Tree {
    /// Which of its outputs have to be masked, for a shell that is starting.
    pub(super) fn streams_to_mask(&self, pid: Pid, shell: &Process) -> Vec<RawFd> {
        let is_for_person = |stream| self.persons_terminals.contains(&stream);
        let is_masked = |&fd: &RawFd| process::stream(pid, fd).is_some_and(|it| !is_for_person(it));
        match self.may_mask() && self.is_for_model(pid, shell).unwrap_or(false) {
            true => [1, 2].into_iter().filter(is_masked).collect(),
            false => Vec::new(),
        }
    }

    fn may_mask(&self) -> bool {
        let mut policies = self.scopes.all().filter_map(|scope| scope.policy.as_ref());
        let has_agent = self.scopes.all().any(|scope| scope.command.is_none());
        (has_agent || self.roles.lock().has_harness)
            && policies.any(|active| !active.policy.settings().secrets.is_off)
    }

    fn is_for_model(&self, pid: Pid, shell: &Process) -> Option<bool> {
        let own = Snapshot::of(pid)?;
        let parent = ProcessView {
            roles: Some(&self.roles),
            ..ProcessView::of(own.parent)
        };
        // A shell that another one became is part of the same command. An execgate masks by itself.
        if self.roles.lock().role(&own).is_some()
            || starts_shells_for_itself(&parent.caller()?)
            || view::execgate_file(own.parent).is_some()
        {
            return Some(false);
        }
        let lineage = process::lineage(pid)?;
        let agent = self.scopes.nearest(&lineage).agent();
        let parent = ProcessView { agent, ..parent };
        let parents = Vec::from_iter(parent.caller().into_iter().chain(parent.parents()));
        Some(is_read_by_model(shell, &parents))
    }
}
