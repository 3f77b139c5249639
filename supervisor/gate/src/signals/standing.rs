//! Whose a process is, from where the sender of a signal stands.

use std::cell::OnceCell;

use nix::unistd::Pid;

use super::reach::SentSignal;
use crate::decide::Sink;
use crate::nesting::{Tree, supervises};
use crate::proc::process::{self, Snapshot};

/// A process that is not the agent's to signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// No supervised command of this workspace started it.
    Foreign,
    /// The harness, an execgate that the sender runs under, or an ancestor of these.
    Guard,
    /// The execgate of another command of this workspace.
    OtherGuard,
}

pub struct Standings<'a> {
    sent: &'a SentSignal,
    tree: &'a Tree,
    sink: &'a dyn Sink,
    /// What is left of this workspace's jobs. Finding that takes the job records.
    left_behind: OnceCell<Vec<Snapshot>>,
}

impl<'a> Standings<'a> {
    pub fn new(sent: &'a SentSignal, tree: &'a Tree, sink: &'a dyn Sink) -> Self {
        Self {
            sent,
            tree,
            sink,
            left_behind: OnceCell::new(),
        }
    }

    /// Those of `reached` that are not the sender's to end or stop, and that the signal would.
    pub fn harmed(&self, reached: &[Snapshot]) -> Vec<(Snapshot, Standing)> {
        let harmed = |victim| {
            let standing = self.of(&victim)?;
            self.sent.harms(&victim).then_some((victim, standing))
        };
        let mut harmed: Vec<_> = reached.iter().copied().filter_map(harmed).collect();
        if !harmed.is_empty() && self.tree.is_harness_itself(self.sent.sender) {
            harmed.clear();
        }
        harmed
    }

    /// None for one of the agent's own.
    fn of(&self, victim: &Snapshot) -> Option<Standing> {
        let sender = self.sent.sender;
        if victim.parent == sender {
            return None;
        }
        match process::lineage(victim.pid) {
            Some(lineage) if lineage.iter().any(|above| above.pid == sender) => None,
            Some(lineage) => self.in_tree(&lineage),
            None => self.outside(victim),
        }
    }

    fn in_tree(&self, lineage: &[Snapshot]) -> Option<Standing> {
        let senders = OnceCell::new();
        let senders = || {
            let read = || process::lineage(self.sent.sender).unwrap_or_default();
            senders.get_or_init(read).as_slice()
        };
        if self.tree.runs_under(lineage, senders) {
            return Some(Standing::Guard);
        }
        let supervisors = self.tree.inner_supervisors();
        (supervisors.contains(&lineage[0].pid)).then_some(Standing::OtherGuard)
    }

    fn outside(&self, victim: &Snapshot) -> Option<Standing> {
        let mut ours = Snapshot::of(Pid::this())
            .into_iter()
            .flat_map(process::up_from);
        if ours.any(|above| above.pid == victim.pid) {
            return Some(Standing::Guard);
        }
        let workspace = self.tree.workspace();
        let is_supervisor = |it: Snapshot| supervises(it.pid, workspace);
        let is_foreground = || {
            process::name(victim.pid) == "execgate"
                && process::children(victim.pid).any(is_supervisor)
        };
        if is_supervisor(*victim) || is_foreground() {
            return Some(Standing::OtherGuard);
        }
        let is_left_behind = || {
            let all = (self.left_behind).get_or_init(|| self.sink.job_processes(workspace));
            all.iter().any(|it| it.pid == victim.pid)
        };
        // Another agent can run in this workspace too, and no command has started that.
        let is_own = (process::up_from(*victim).any(is_supervisor)
            && !process::is_harness(victim.pid))
            || is_left_behind();
        (!is_own).then_some(Standing::Foreign)
    }
}
