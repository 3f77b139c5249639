//! The rows on what keeping files costs. Every file that they destroy is a copy in the lab.

use std::fs;

use anyhow::{Result, ensure};

use super::race::{Contender, race};
use super::report::{Target, duration, not_measured, row};
use super::{BACKENDS, Bench};
use crate::lab::words;

/// Files are as old as the clock's tick, so a pause makes the copy older than the command.
const FRESH_TREE: &str = "rm -rf tree ../state ../kept; cp -a original tree; sync; sleep 0.02";
const FRESH_BUILD: &str = "rm -rf tree ../state ../kept; cp -a built tree; sync; sleep 0.02";
const WORKLOADS: [(&str, &str, &str); 4] = [
    ("Deleting a tree", FRESH_TREE, "rm -rf tree"),
    (
        "Rewriting each file in place",
        FRESH_TREE,
        r#"find tree -type f -exec sh -c 'for file; do echo new >"$file"; done' sh {} +"#,
    ),
    (
        "Rewriting each file with `sed -i`",
        FRESH_TREE,
        "find tree -type f -exec sed -i 1d {} +",
    ),
    (
        "`make clean && make -j8`",
        FRESH_BUILD,
        "cd tree && make clean && make -j8",
    ),
];
/// `sh many.sh FOLDER COUNT`: that many small files, a hundred to a folder.
const MANY_FILES: &str = r#"
mkdir "$1" && cd "$1" && seq $(($2 / 100)) | xargs mkdir
for folder in *; do for file in $(seq 100); do echo "$folder $file" >"$folder/$file"; done; done
"#;

fn shell(script: &str) -> Vec<String> {
    words(&["/bin/sh", "-ec", script])
}

impl Bench<'_> {
    pub(super) fn prepare(&self, script: &str) -> Result<String> {
        Contender::from(shell(script)).output(&self.lab)
    }

    pub(super) fn files(&self) -> Result<()> {
        let Some(keep) = &self.args.keep else {
            not_measured("File-heavy work", "--keep");
            return Ok(());
        };
        Contender::from(words(&["cp", "-a", &self.args.tree, "original"])).output(&self.lab)?;
        self.make_project()?;
        self.prepare("cp -a project built; cd built; ./configure; make -j8")?;
        let mut supervisors = vec![
            ("bare".to_owned(), Vec::new()),
            ("keep".to_owned(), words(&[keep, "../kept"])),
        ];
        supervisors.extend(BACKENDS.map(|name| {
            (
                format!("execgate, {name}"),
                self.execgate(&["run", "--backend", name, "--"]),
            )
        }));

        for (measure, prepare, script) in WORKLOADS {
            let contender = |(_, prefix): &(_, Vec<_>)| Contender {
                prepare: Some(prepare.to_owned()),
                ..[prefix.clone(), shell(script)].concat().into()
            };
            let contenders: Vec<_> = supervisors.iter().map(contender).collect();
            if prepare == FRESH_TREE {
                contenders[2].output(&self.lab)?;
                // Each shell that `find` starts is a step of its own.
                Contender::from(self.execgate(&["undo", "--to", "1h"])).output(&self.lab)?;
                self.prepare("diff -r --no-dereference original tree")?;
            }
            let times = race(&self.lab, self.rounds() * 2, &contenders)?;
            for (index, ((name, _), own)) in supervisors.iter().zip(&times).enumerate().skip(1) {
                let (bare, keep) = (&times[0], &times[1]);
                let result = format!(
                    "{}; {:.2}x bare; {}",
                    duration(own.median()),
                    own.ratio_to(bare),
                    own.ratio_range(keep)
                );
                let target = if index == 2 {
                    Target::AtMost(1.25)
                } else {
                    Target::None
                };
                row(measure, name, &result, own.ratio_to(keep), "x keep", target);
            }
        }
        Ok(())
    }

    pub(super) fn undo(&self) -> Result<()> {
        self.lab.write("many.sh", MANY_FILES)?;
        self.tenfold_with("20,000 files deleted and brought back", 20_000, self.rounds().min(3), |count| {
            self.prepare(&format!("sh many.sh files-{count} {count}; sleep 0.02"))?;
            let script = format!(
                r#""$0" run -- sh -c 'rm -rf files-{count}; cat /proc/$PPID/status' >status-{count}
                "$0" undo; test -f files-{count}/1/1"#
            );
            Ok([shell(&script), self.execgate(&[])].concat().into())
        })?;
        let restored = self.prepare("find files-200000 -type f | wc -l")?;
        ensure!(restored.trim() == "200000", "{restored} files came back");
        let peak = self.megabytes("status-200000", "VmHWM:")?;
        row(
            "The supervisor's peak memory",
            "execgate",
            "while 200,000 files are deleted",
            peak,
            " MB",
            Target::AtMost(64.0),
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
