//! Sends a harness that starts anywhere under `run` through the shim, which prepares it and then
//! becomes it. So `codex exec` in a script gets the options that `execgate run -- codex exec` does.

use std::path::Path;

use execgate_policy::names_harness;
use nix::unistd::Pid;

use super::protocol::Preparing;
use super::tree::Tree;
use crate::decide::shells::{Otherwise, Substitute};
use crate::identity::IdentifiedProgram;
use crate::proc::image::LoadedImage;
use crate::proc::process::{self, Snapshot};
use crate::proc::roles::{ProcessRole, StartedHarness};
use crate::proc::view;

const UNPREPARED: &str = "execgate: this harness cannot be traced, so it was not prepared, and may run \
    its commands in a shared server outside the gate. Put `execgate run --` right in front of it.";

impl Tree {
    /// The shim, if this allowed exec starts a harness that has not been prepared.
    pub(super) fn preparer_for(
        &mut self,
        pid: Pid,
        program: &IdentifiedProgram,
        image: &LoadedImage,
    ) -> Option<Substitute> {
        // It is the name that counts: a harness also runs its own file as `apply_patch` and the like.
        if image.called != Path::new(&program.called)
            || !names_harness(&image.called, &program.argv)
        {
            return None;
        }
        let lineage = process::lineage(pid)?;
        let started = self.place_of_harness(&lineage, &image.called)?;
        let started = match image.verified {
            true => started,
            false => StartedHarness::Unprepared,
        };
        self.roles.lock().set_harness(lineage[0].pid, started);
        let of_interpreters = image.argv.len().checked_sub(program.argv.len())?;
        Some(Substitute {
            argv: vec![
                view::own_path()?.into(),
                "shim".into(),
                format!("--harness-at={of_interpreters}").into(),
                "--redirected".into(),
                program.called.clone(),
                "--".into(),
            ],
            otherwise: Otherwise::RunWarned(image.file.path.clone().into(), UNPREPARED),
            argument_count: image.argv.len(),
        })
    }

    /// None if it is to be left alone, as when a prepared harness starts itself again.
    fn place_of_harness(&self, lineage: &[Snapshot], called: &Path) -> Option<StartedHarness> {
        let (run, preparing) = self.scopes.nearest_run(lineage)?;
        let roles = self.roles.lock();
        let is_agent = |process: &Snapshot| run.agent() == Some(process.pid);
        let is_prepared = |process: &Snapshot| {
            roles.harness(process).is_some()
                || is_agent(process) && preparing == Preparing::AllButAgent
        };
        let is_command = |process: &Snapshot| {
            let role = roles.role(process);
            matches!(role, Some(ProcessRole::Command | ProcessRole::Prompt))
        };
        let mut line = lineage.iter();
        match line.find(|process| is_prepared(process) || is_command(process) || is_agent(process))
        {
            _ if preparing == Preparing::Nothing => None,
            Some(nearest) if is_prepared(nearest) => None,
            Some(nearest) if !is_command(nearest) => Some(StartedHarness::Agent),
            Some(_) | None => Some(StartedHarness::InCommand(called.into())),
        }
    }
}
