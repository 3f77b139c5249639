//! The rows on large steps and long histories. Every file that they destroy is a copy in the lab.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::race::{Contender, Samples, race};
use super::report::{Target, duration, row};
use super::{Bench, PREVIOUS};
use crate::lab::{this_program, words};

/// `sh many.sh FOLDER COUNT`: that many small files, a hundred to a folder.
const MANY_FILES: &str = r#"
mkdir "$1" && cd "$1" && seq $(($2 / 100)) | xargs mkdir
for folder in *; do for file in $(seq 100); do echo "$folder $file" >"$folder/$file"; done; done
"#;

const LARGE_STEP_VERBS: [&str; 2] = ["changes", "undo"];

fn shell(script: &str) -> Vec<String> {
    words(&["/bin/sh", "-ec", script])
}

impl Bench<'_> {
    pub(super) fn prepare(&self, script: &str) -> Result<String> {
        Contender::from(shell(script)).output(&self.lab)
    }

    pub(super) fn undo(&self) -> Result<()> {
        const DELETE: &str = "rm -rf files; cat /proc/$PPID/status >status";
        self.lab.write("many.sh", MANY_FILES)?;
        self.prepare("sh many.sh files 200000")?;
        let mut programs = vec![("execgate", self.execgate(&[]))];
        programs.extend(self.previous(&[]).map(|program| (PREVIOUS, program)));
        let mut figures = vec![[const { (Vec::new(), 0.0_f64) }; 2]; programs.len()];
        for _ in 0..self.rounds().min(3) {
            for ((name, program), figures) in programs.iter().zip(&mut figures) {
                let verb = |verb: &[&str]| Contender::from([program.clone(), words(verb)].concat());
                self.prepare("rm -rf ../state; sync")?;
                verb(&["run", "--", "sh", "-c", DELETE]).output(&self.lab)?;
                if figures[0].0.is_empty() {
                    let (peak, result) = (
                        self.megabytes("status", "VmHWM:")?,
                        "while 200,000 files are deleted",
                    );
                    row(
                        "The supervisor's peak memory",
                        name,
                        result,
                        peak,
                        " MB",
                        Target::None,
                    );
                }
                for (name, (seconds, peak)) in LARGE_STEP_VERBS.iter().zip(figures) {
                    let start = Instant::now();
                    *peak = peak.max(self.peak_mb(verb(&[name]))?);
                    seconds.push(start.elapsed().as_secs_f64());
                }
                let restored = self.prepare("find files -type f | wc -l")?;
                ensure!(restored.trim() == "200000", "{restored} files came back");
            }
        }
        for (at, verb) in LARGE_STEP_VERBS.iter().enumerate() {
            let measure = &format!("`{verb}` of 200,000 files");
            let times = Vec::from_iter(figures.iter().map(|all| Samples(all[at].0.clone())));
            for (index, ((name, _), all)) in programs.iter().zip(&figures).enumerate() {
                let target = if index == 0 {
                    Target::AtMost(64.0)
                } else {
                    Target::None
                };
                row(
                    measure,
                    name,
                    &duration(times[index].median()),
                    all[at].1,
                    " MB",
                    target,
                );
            }
            if let [ours, theirs] = &times[..] {
                let unit = format!("x the {PREVIOUS}");
                row(
                    measure,
                    "execgate",
                    "",
                    ours.ratio_to(theirs),
                    &unit,
                    Target::AtMost(1.5),
                );
            }
        }
        self.wait_beside_large_steps()
    }

    /// The second step passes the budget, so the first one's versions are dropped.
    fn wait_beside_large_steps(&self) -> Result<()> {
        self.lab
            .write("small.toml", "version = 1\n[undo]\nmax_bytes = 1000000\n")?;
        self.prepare("rm -rf ../state; mv files/1 last; sync")?;
        let commands = ["rm -rf files", "rm -rf last", "sleep 3"];
        let run = [
            "run",
            "--policy",
            "small.toml",
            "--",
            &this_program()?,
            "stall",
        ];
        let longest =
            Contender::from(self.execgate(&[&run[..], &commands].concat())).output(&self.lab)?;
        let (measure, during) = (
            "The longest exec of another caller",
            "while a step of 200,000 files is made, ended and pruned",
        );
        row(
            measure,
            "execgate",
            during,
            longest.trim().parse()?,
            " ms",
            Target::AtMost(10.0),
        );
        Ok(())
    }

    /// A start must not pay for what earlier ones have kept.
    pub(super) fn history(&self) -> Result<()> {
        self.lab.write("many.sh", MANY_FILES)?;
        self.prepare("sh many.sh steps 10000; sleep 0.02")?;
        let exec_with = |state: &str, arguments: &[&str]| {
            let variable = format!("EXECGATE_STATE_DIR={}", self.lab.path(state).display());
            Contender::from([words(&["env", &variable]), self.execgate(arguments)].concat())
        };
        self.lab.write(
            "agent.sh",
            r#"for file in steps/*/*; do sh -c "rm $file"; done"#,
        )?;
        exec_with("../full", &["run", "--", "bash", "agent.sh"]).output(&self.lab)?;
        let contenders =
            ["../empty", "../full"].map(|state| exec_with(state, &["exec", "-c", "true"]));
        let times = race(&self.lab, self.rounds() * 30, &contenders)?;
        let result = format!(
            "{}; {}",
            duration(times[1].median()),
            times[1].ratio_range(&times[0])
        );
        row(
            "`exec -c true` with 10,000 steps kept",
            "execgate",
            &result,
            times[1].ratio_to(&times[0]),
            "x that with none",
            Target::AtMost(1.1),
        );
        Ok(())
    }

    /// Harnesses checkpoint by adding the whole project to a second repository.
    pub(super) fn snapshot(&self) -> Result<()> {
        self.lab.write("many.sh", MANY_FILES)?;
        self.prepare("sh many.sh large 100000; git init -q --bare ../snapshots")?;
        let change = "echo $$ >large/1/1";
        let git = "git --git-dir ../snapshots --work-tree large";
        let contenders = [
            self.execgate(&["exec", "-c", change]),
            shell(&format!("{git} add -A; {git} write-tree; {change}")),
        ]
        .map(|argv| Contender {
            prepare: Some("sleep 0.02".to_owned()),
            ..argv.into()
        });
        let times = race(&self.lab, self.rounds(), &contenders)?;
        let result = format!(
            "{}; a snapshot {}",
            duration(times[0].median()),
            duration(times[1].median())
        );
        row(
            "An undoable command among 100,000 files",
            "execgate",
            &result,
            times[1].ratio_to(&times[0]),
            "x as fast",
            Target::AtLeast(20.0),
        );
        Ok(fs::remove_dir_all(self.lab.path("large"))?)
    }
}
