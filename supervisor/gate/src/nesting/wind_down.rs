//! What may still start once the task is ended.
//!
//! A process that handles SIGTERM may run programs to shut down, as `trap 'rm lock' TERM` does.
//! The agent gets no new command. Whoever tries to start one, or is refused again, is killed.

use execgate_policy::is_shell;
use nix::unistd::Pid;

use super::tree::{Enforcement, Tree};
use crate::decide::Judgement;
use crate::identity::{IdentifiedProgram, plain_name};
use crate::proc::process::{self, Snapshot};
use crate::proc::roles::ProcessRole;

#[derive(Default)]
pub(super) struct WindDown {
    /// The processes that handle SIGTERM. None until it has been sent.
    handlers: Option<Vec<Snapshot>>,
    /// They are held until then, so that their parents cannot go on first.
    halted: Vec<Snapshot>,
}

impl Tree {
    /// Called once the ended task's processes have been sent SIGTERM.
    pub fn wind_down(&mut self, handlers: Vec<Snapshot>) {
        self.wind_down.handlers = Some(handlers);
        for process in self.wind_down.halted.drain(..) {
            process.signal(libc::SIGKILL);
        }
    }

    /// Whether this exec is on behalf of a process that handles its SIGTERM.
    pub(super) fn is_shutting_down(&self, pid: Pid, judgement: &Judgement) -> bool {
        let lineage = process::lineage(pid).unwrap_or_default();
        let starts_shell = (judgement.program.as_ref()).is_none_or(IdentifiedProgram::is_shell);
        let is_script = |agent: &Snapshot| {
            process::image(agent.pid).is_some_and(|image| is_shell(&plain_name(image.as_os_str())))
        };
        for process in lineage.iter().take_while(|it| !self.is_supervisor(it)) {
            let mut handlers = self.wind_down.handlers.iter().flatten();
            let is_handler =
                handlers.any(|it| (it.pid, it.started) == (process.pid, process.started));
            match self.roles.lock().role(process) {
                Some(ProcessRole::Agent) => {
                    return is_handler && is_script(process) && !starts_shell;
                }
                Some(ProcessRole::Harness | ProcessRole::Prompt) => return false,
                Some(ProcessRole::Command) | None if is_handler => return true,
                Some(ProcessRole::Command) | None => {}
            }
        }
        false
    }

    pub(super) fn halt(&mut self, thread: Pid) -> Enforcement {
        let lineage = process::lineage(thread).unwrap_or_default();
        let own = lineage.into_iter().take_while(|it| !self.is_supervisor(it));
        let with_parent: Vec<_> = own.take(2).collect();
        match self.wind_down.handlers {
            None => self.wind_down.halted.extend(with_parent.first()),
            Some(_) => (with_parent.iter().rev()).for_each(|it| it.signal(libc::SIGKILL)),
        }
        Enforcement::Halt
    }

    fn is_supervisor(&self, process: &Snapshot) -> bool {
        let mut inner = self.scopes.inner.iter();
        inner.any(|inner| inner.depth(&[*process]).is_some())
    }
}
