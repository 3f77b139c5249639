//! One step that deletes a great many files: what it costs other callers, `changes` and `undo`.

use anyhow::Result;

use super::race::Contender;
use super::report::{Target, duration, row};
use super::{Bench, PREVIOUS};
use crate::lab::{this_program, words};

const FILES: &str = "200,000 files";
const FRESH_TREE: &str = r#"rm -rf tree ../state; python3 -c '
import os
for folder in range(2000):
    os.makedirs(f"tree/package-{folder}")
    for number in range(100):
        with open(f"tree/package-{folder}/module-{number}.js", "w") as file: file.write("x")'
sync"#;

impl Bench<'_> {
    pub(super) fn large_step(&self) -> Result<()> {
        let programs = [
            ("execgate", Some(self.execgate(&[]))),
            (PREVIOUS, self.previous(&[])),
        ];
        for (name, program) in programs {
            let Some(program) = program else { continue };
            let verb = |rest: &[&str]| Contender::from([program.clone(), words(rest)].concat());
            self.prepare(FRESH_TREE)?;
            // The other caller goes on for as long as the step takes to be sealed.
            let stall = verb(&[
                "run",
                "--",
                &this_program()?,
                "stall",
                "rm -rf tree",
                "sleep 5",
            ]);
            let longest = stall.output(&self.lab)?.trim().parse()?;
            let during = format!("while {FILES} are deleted, and their step is sealed");
            let measure = "The longest turn of another caller";
            row(measure, name, &during, longest, " ms", Target::AtMost(10.0));

            for (measure, arguments) in [
                ("`changes`", &["changes"][..]),
                ("`undo`", &["undo", "tree"]),
            ] {
                let start = std::time::Instant::now();
                let peak = self.peak_mb(verb(arguments))?;
                let time = duration(start.elapsed().as_secs_f64());
                let measure = format!("{measure} of {FILES}");
                row(&measure, name, &time, peak, " MB", Target::AtMost(64.0));
            }
        }
        self.prepare("rm -rf tree ../state").map(drop)
    }
}
