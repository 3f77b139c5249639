//! Has the kernel end a command before the agent, when memory runs out.
//!
//! The kernel ends the process with the highest score: its share of the memory, in thousandths, plus
//! its `oom_score_adj`. That value is inherited, so it is set where a command starts.
//!
//! | Process | `oom_score_adj` |
//! |---|---|
//! | execgate, the agent, a known harness | that of execgate's caller |
//! | a command, and all that it starts | 1000 |
//! | any other program, which could be the real agent behind a wrapper | halfway between |

use std::fs;
use std::io;

use caps::{CapSet, Capability};
use nix::unistd::Pid;

use super::tree::Tree;
use crate::proc::process::{self, Snapshot};
use crate::proc::roles::ProcessRole;
use crate::sys::trace::Harmless;

const HIGHEST: i32 = 1000;

impl Tree {
    /// For a process that has loaded a program, in this role.
    pub(super) fn set_oom_score(&self, pid: Pid, role: Option<ProcessRole>) {
        let mut scopes = self.scopes.all();
        let own_scope = scopes.find(|scope| scope.main == Some(pid));
        let is_in_only_command = self.scopes.top.command.is_some() && self.scopes.inner.is_empty();
        let set = match (own_scope, role) {
            _ if self.keeps_oom_scores() => return,
            (Some(scope), _) if scope.command.is_some() && !scope.has_run => write(pid, HIGHEST),
            _ if is_in_only_command => return,
            (Some(_), _) | (None, Some(ProcessRole::Agent)) => return,
            (None, Some(ProcessRole::Command | ProcessRole::Prompt)) => write(pid, HIGHEST),
            (None, Some(ProcessRole::Harness)) => restore(pid),
            (None, None) => raise_halfway(pid),
        };
        set.or_log("setting an oom_score_adj");
    }

    /// An inner execgate has to outlive its command, to say how that ended.
    pub(crate) fn spare_inner_execgate(&self, supervisor: Pid) {
        let foreground = Snapshot::of(supervisor).map(|own| own.parent);
        let both = [Some(supervisor), foreground].into_iter().flatten();
        for pid in both.filter(|_| !self.keeps_oom_scores()) {
            restore(pid).or_log("restoring an oom_score_adj");
        }
    }

    fn keeps_oom_scores(&self) -> bool {
        let top = self.scopes.top.policy.as_ref();
        top.is_some_and(|active| active.policy.settings().gate.keep_oom_score)
    }
}

fn restore(pid: Pid) -> io::Result<()> {
    write(pid, read(Pid::this())?)
}

fn raise_halfway(pid: Pid) -> io::Result<()> {
    match read(pid)? {
        HIGHEST => Ok(()),
        score => write(pid, score.max(read(Pid::this())?.midpoint(HIGHEST))),
    }
}

fn read(pid: Pid) -> io::Result<i32> {
    let text = process::read(pid, "oom_score_adj")?;
    let score = String::from_utf8_lossy(&text).trim().parse();
    score.map_err(io::Error::other)
}

/// A value that is written with `CAP_SYS_RESOURCE` becomes the process's minimum too. Programs such
/// as Chromium, which choose values for their own processes, would then fail to.
fn write(pid: Pid, score: i32) -> io::Result<()> {
    let (set, capability) = (CapSet::Effective, Capability::CAP_SYS_RESOURCE);
    let is_held = caps::has_cap(None, set, capability).map_err(io::Error::other)?;
    if is_held {
        caps::drop(None, set, capability).map_err(io::Error::other)?;
    }
    let written = fs::write(process::file(pid, "oom_score_adj"), score.to_string());
    if is_held {
        caps::raise(None, set, capability).map_err(io::Error::other)?;
    }
    written
}
