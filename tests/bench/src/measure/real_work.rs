//! The rows on a build, a test suite and an agent, whose cost is small beside their own noise. So they
//! have few contenders and many rounds, and give the processor's time too.

use anyhow::Result;

use super::field::{FLOOR, NOTIFY, Supervisor};
use super::race::Contender;
use super::report::Target;
use super::{Bench, PREVIOUS};
use crate::lab::words;

/// CPython's own tests, with and without files, that do not sleep.
const SUITE: &str = "python3 -m test -q test_argparse test_json test_pathlib test_shutil test_glob";

/// The most that a workload may take, as a multiple of bare and of the floor.
type Targets = [Target; 2];
const BUILD_TARGETS: Targets = [Target::AtMost(1.05), Target::AtMost(1.03)];

pub(super) fn prepared(prepare: &str, argv: &[&str]) -> Contender {
    Contender {
        prepare: Some(prepare.to_owned()),
        ..words(argv).into()
    }
}

impl Bench<'_> {
    /// Puts an autoconf project in the folder `project`, once.
    pub(super) fn make_project(&self) -> Result<()> {
        let setup = match &self.args.project {
            _ if self.lab.path("project").exists() => return Ok(()),
            Some(project) => words(&["cp", "-a", project, "project"]),
            None => words(&["/bin/sh", "-ec", include_str!("project.sh")]),
        };
        Contender::from(setup).output(&self.lab).map(drop)
    }

    pub(super) fn build(&self) -> Result<()> {
        self.make_project()?;
        let build = prepared(
            "rm -rf build; cp -a project build; sync",
            &["/bin/sh", "-c", "cd build && ./configure && make -j8"],
        );
        let supervisors = self.supervisors(&["notify"]);
        self.on_both_clocks(
            "`configure && make -j8`",
            &supervisors,
            build,
            BUILD_TARGETS,
        )
    }

    pub(super) fn suite(&self) -> Result<()> {
        let work = "Five of CPython's test modules";
        let suite = prepared("sync", &["/bin/sh", "-c", SUITE]);
        self.on_both_clocks(work, &self.supervisors(&["notify"]), suite, BUILD_TARGETS)
    }

    pub(super) fn agent(&self) -> Result<()> {
        self.lab.write("agent.mjs", include_str!("agent.mjs"))?;
        self.lab
            .write("unmasked.toml", "version = 1\n[secrets]\nmask = false\n")?;
        let mut supervisors = self.supervisors(&["notify"]);
        supervisors.push((
            format!("{NOTIFY}, `mask = false`"),
            self.execgate(&["run", "--policy", "unmasked.toml", "--"]),
        ));
        for (how, command) in [
            ("programs", &["/bin/true"][..]),
            ("shell commands", &["/bin/bash", "-c", "/bin/true"]),
        ] {
            let agent = words(&[&["node", "agent.mjs"], command].concat()).into();
            let work = format!("Node starting 400 {how}");
            let targets = [Target::None, Target::AtMost(1.15)];
            self.on_both_clocks(&work, &supervisors, agent, targets)?;
        }
        Ok(())
    }

    fn on_both_clocks(
        &self,
        work: &str,
        supervisors: &[Supervisor],
        workload: Contender,
        [to_bare, to_floor]: Targets,
    ) -> Result<()> {
        let fields = self.fields(self.rounds() * 2, supervisors, &[workload])?;
        for (clock, field) in ["wall", "processor"].iter().zip(&fields[0]) {
            let measure = &format!("{work}, {clock} time");
            field.against_bare(measure, to_bare);
            field.against(measure, FLOOR, to_floor);
            field.against(measure, PREVIOUS, Target::None);
        }
        Ok(())
    }
}
