//! The processes that an agent's commands run under, and how one supervisor knows another.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use execgate_policy::WatchedSignals;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{LimitValue, Limits};

use super::tree::Tree;
use crate::proc::process::{self, Snapshot};
use crate::proc::roles::ProcessRole;
use crate::sys::trace::Harmless;

/// The agent command that the sender of a signal belongs to.
pub struct SenderCommand {
    pub key: String,
    pub text: Option<String>,
    /// Whether the agent may go on giving it new things to do, as with a shell that reads its input.
    pub is_open_ended: bool,
}

impl Tree {
    pub(crate) fn workspace(&self) -> &Path {
        &self.scopes.top.settings.workspace
    }

    /// Whether some policy has to see each `kill` builtin.
    pub(crate) fn watches_every_kill(&self) -> bool {
        self.routed_signals == WatchedSignals::All
            || self.scopes.inner.iter().any(|inner| inner.traces_signals)
    }

    pub(crate) fn sender_command(&self, lineage: &[Snapshot]) -> SenderCommand {
        let key = self.command_key(&self.scopes.top, lineage);
        let command = self.only_command.clone().or(self.commands.get(&key));
        let roles = self.roles.lock();
        let is_prompt = |it: &Snapshot| roles.role(it) == Some(ProcessRole::Prompt);
        SenderCommand {
            is_open_ended: command.is_none() || lineage.iter().any(is_prompt),
            text: command.map(|command| command.text.clone()),
            key,
        }
    }

    /// Whether `pid` is a known harness that no command has started.
    pub(crate) fn is_harness_itself(&self, pid: Pid) -> bool {
        process::is_harness(pid) && process::lineage(pid).is_some_and(|it| !self.is_started(&it))
    }

    /// Whether a command has started `lineage[0]`.
    fn is_started(&self, lineage: &[Snapshot]) -> bool {
        self.scopes.top.command.is_some() || self.roles.lock().command(&lineage[1..]).is_some()
    }

    /// Whether `victim[0]` is the harness, or an inner execgate that the sender runs under. Both
    /// arguments are lineages. The sender's is read only if need be.
    pub(crate) fn runs_under<'a>(
        &self,
        victim: &[Snapshot],
        sender: impl Fn() -> &'a [Snapshot],
    ) -> bool {
        let pid = victim[0].pid;
        let is_above = |pid| sender().iter().skip(1).any(|above| above.pid == pid);
        let mut holders = self.scopes.inner.iter().map(|inner| inner.holder);
        // A holder's parent is that execgate's foreground process, for as long as it waits.
        if holders.any(|it| [it.pid, it.parent].contains(&pid) && is_above(it.pid) && is_above(pid))
        {
            return true;
        }
        let role = self.roles.lock().role(&victim[0]);
        match role {
            Some(ProcessRole::Harness | ProcessRole::Agent) if process::is_harness(pid) => {
                is_above(pid) || !self.is_started(victim)
            }
            // What `run` was given need not be an agent. A test may signal its runner, and a
            // script's subshell the script.
            Some(ProcessRole::Agent) => {
                is_above(pid) && self.roles.lock().command(sender()).is_some()
            }
            Some(ProcessRole::Harness | ProcessRole::Command | ProcessRole::Prompt) | None => false,
        }
    }
}

/// Lets other supervisors tell that this one works in `workspace`.
///
/// A supervisor is not dumpable, which hides nearly all of it from its user's other processes, but
/// not its limits. Linux has ignored the one on file locks since 2.4, so that holds the mark. The
/// tree's first process exists already, and keeps the limit that it had.
pub(super) fn mark_as_supervisor(workspace: &Path) {
    let mark = mark(Pid::this(), workspace);
    setrlimit(Resource::RLIMIT_LOCKS, mark, RLIM_INFINITY).or_log("marking the supervisor");
}

/// Whether `pid` is the outermost supervisor of a tree that works in `workspace`.
pub fn supervises(pid: Pid, workspace: &Path) -> bool {
    let text = process::read(pid, "limits").unwrap_or_default();
    let limit = Limits::from_read(&text[..]).map(|limits| limits.max_file_locks.soft_limit);
    matches!(limit, Ok(LimitValue::Value(value)) if value == mark(pid, workspace))
}

/// With the pid in it, the mark means nothing in a child that inherits it.
fn mark(pid: Pid, workspace: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    (pid, workspace).hash(&mut hasher);
    hasher.finish() >> 1
}
