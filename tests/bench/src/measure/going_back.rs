//! Whether finding a file's steps, and going back over all steps, stay in proportion to the log.

use std::os::unix::fs::symlink;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Bench;
use super::race::{Contender, race};
use super::report::{Target, duration, row};
use crate::lab::words;

const TARGET: f64 = 12.0;
/// `sh files.sh COUNT`: the files that were there before the agent.
const FILES: &str = r#"
mkdir src; echo 0 >notes
for number in $(seq "$1"); do echo "file $number" >"src/$number"; done
"#;
/// `sh agent.sh COUNT`: gives a shell that many commands, each of which is a step. Every tenth
/// rewrites the same file; the others create, delete, move or rewrite one of their own.
const AGENT: &str = r#"
for number in $(seq "$1"); do
    case $number in
    *0) sh -c "echo $number >notes" ;;
    *[12]) sh -c "echo new >src/new-$number" ;;
    *3) sh -c "rm src/$number" ;;
    *4) sh -c "mv src/$number src/moved-$number" ;;
    *) sh -c "echo changed >src/$number" ;;
    esac
done
"#;

/// A project with a store of its own, in which an agent takes so many steps after a mark.
struct LongTask {
    steps: u32,
}

impl LongTask {
    /// Shell text that runs `script` in the project.
    fn inside(&self, script: &str) -> String {
        let project = format!("task-{}/project", self.steps);
        format!("mkdir -p {project}; cd {project}; export EXECGATE_STATE_DIR=../state; {script}")
    }

    /// Runs execgate in the project, with less than a shell's start added to its time.
    fn verb(&self, arguments: &[&str]) -> Contender {
        let project = format!("task-{}/project", self.steps);
        let start = [
            "env",
            "-C",
            &project,
            "EXECGATE_STATE_DIR=../state",
            "../../execgate",
        ];
        words(&[&start, arguments].concat()).into()
    }

    fn play(&self, bench: &Bench) -> Result<()> {
        let (steps, lab) = (self.steps.to_string(), &bench.lab);
        bench.prepare(&self.inside(&format!("sh ../../files.sh {steps}; cp -a . ../original")))?;
        self.verb(&["mark", "start"]).output(lab)?;
        self.verb(&["run", "--", "sh", "../../agent.sh", &steps])
            .output(lab)?;
        for (path, expected) in [(".", self.steps), ("notes", self.steps / 10)] {
            let listed = self.verb(&["changes", "--json", path]).output(lab)?;
            let count = serde_json::from_str::<Vec<Value>>(&listed)?.len();
            ensure!(
                count == expected as usize,
                "{count} steps changed {path}, not {expected}"
            );
        }
        Ok(())
    }
}

impl Bench<'_> {
    pub(super) fn going_back(&self) -> Result<()> {
        self.lab.write("files.sh", FILES)?;
        self.lab.write("agent.sh", AGENT)?;
        symlink(&self.args.execgate, self.lab.path("execgate"))?;
        let tasks = [1, 10].map(|times| LongTask {
            steps: times * self.args.steps,
        });
        tasks.iter().try_for_each(|task| task.play(self))?;

        for (verb, arguments) in [
            ("`changes PATH`", &["changes", "--json", "notes"][..]),
            (
                "`undo --to --dry-run`",
                &["undo", "--to", "start", "--dry-run"],
            ),
        ] {
            let contenders = tasks.each_ref().map(|task| task.verb(arguments));
            self.compare(verb, self.rounds(), &contenders)?;
        }
        // Later rounds also go back over the earlier undos and redos, at both sizes alike.
        let undos = tasks.each_ref().map(|task| Contender {
            prepare: Some(task.inside("test -e src/new-1 || ../../execgate redo; sync")),
            ..task.verb(&["undo", "--to", "start"])
        });
        self.compare("`undo --to`", self.rounds().min(3), &undos)?;
        for task in &tasks {
            self.prepare(&task.inside("diff -r . ../original >&2"))?;
        }
        Ok(())
    }

    fn compare(&self, verb: &str, rounds: usize, contenders: &[Contender; 2]) -> Result<()> {
        let times = race(&self.lab, rounds, contenders)?;
        let [small, large] = [0, 1].map(|at| duration(times[at].median()));
        row(
            &format!("{verb} over ten times {} steps", self.args.steps),
            "time",
            &format!("{small} to {large}"),
            times[1].ratio_to(&times[0]),
            "x",
            Target::AtMost(TARGET),
        );
        Ok(())
    }
}
