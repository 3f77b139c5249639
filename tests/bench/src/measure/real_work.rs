//! The rows on a build and a test suite, whose cost is small beside their own noise. So they have
//! few contenders and many rounds, and give the processor's time too.

use anyhow::Result;

use super::Bench;
use super::race::{Contender, race_on_both_clocks};
use super::report::{duration, row};
use super::rows::target_for;
use crate::lab::words;

/// CPython's own tests, with and without files, that do not sleep.
const SUITE: &str = "python3 -m test -q test_argparse test_json test_pathlib test_shutil test_glob";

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
        self.against_bare_on_both_clocks(
            "`configure && make -j8`",
            "rm -rf build; cp -a project build; sync",
            "cd build && ./configure && make -j8",
        )
    }

    pub(super) fn suite(&self) -> Result<()> {
        self.against_bare_on_both_clocks("Five of CPython's test modules", "sync", SUITE)
    }

    fn against_bare_on_both_clocks(&self, work: &str, prepare: &str, script: &str) -> Result<()> {
        let supervisors = self.supervisors(&["notify"]);
        let contender = |(_, prefix): &(_, Vec<_>)| Contender {
            prepare: Some(prepare.to_owned()),
            ..[prefix.clone(), words(&["/bin/sh", "-c", script])]
                .concat()
                .into()
        };
        let contenders: Vec<_> = supervisors.iter().map(contender).collect();
        let (wall, processor) = race_on_both_clocks(&self.lab, self.rounds() * 2, &contenders)?;
        for (clock, times) in [("wall", wall), ("processor", processor)] {
            for ((name, _), own) in supervisors.iter().zip(&times).skip(1) {
                let result = format!("{}; {}", duration(own.median()), own.ratio_range(&times[0]));
                let (measure, ratio) = (format!("{work}, {clock} time"), own.ratio_to(&times[0]));
                row(
                    &measure,
                    name,
                    &result,
                    ratio,
                    "x bare",
                    target_for(name, 1.05),
                );
            }
        }
        Ok(())
    }
}
