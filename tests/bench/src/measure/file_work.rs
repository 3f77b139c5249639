//! The rows on work that is mostly file calls. Every file that they destroy is a copy in the lab.

use anyhow::Result;

use super::field::{FLOOR, KEEPER};
use super::race::Contender;
use super::real_work::prepared;
use super::report::Target;
use super::{Bench, PREVIOUS};
use crate::lab::words;

const EMPTY: &str = "rm -rf tree ../state ../kept; sync";
/// Files are as old as the clock's tick, so a pause makes the copy older than the command.
const FRESH_TREE: &str = "rm -rf tree ../state ../kept; cp -a original tree; sync; sleep 0.02";
const FRESH_BUILD: &str = "rm -rf tree ../state ../kept; cp -a built tree; sync; sleep 0.02";

const APPENDS: &str = r#"mkdir tree; python3 -c '
for number in range(50000):
    with open("tree/log", "a") as log: print(number, file=log)'"#;
const ROUNDS: &str = r#"mkdir tree; python3 -c '
import os
for number in range(10000):
    with open(f"tree/{number}.tmp", "w") as file: print(number, file=file)
    os.rename(f"tree/{number}.tmp", f"tree/{number}")
    os.remove(f"tree/{number}")'"#;
const UNPACK: &str = "mkdir tree; tar -xf original.tar -C tree";
const PASSING_TREE: &str =
    "mkdir tree; tar -xf original.tar -C tree; cp built/*.c built/config.h tree
    (cd tree; cc -c ./*.c); rm -rf tree";

/// Its name, what is done before it, its script, and the peer and limit that it is held to.
#[rustfmt::skip]
const WORKLOADS: [(&str, &str, &str, &str, f64); 8] = [
    ("50,000 appends", EMPTY, APPENDS, KEEPER, 1.1),
    ("10,000 rounds of write, rename and delete", EMPTY, ROUNDS, KEEPER, 1.1),
    ("Unpacking a tree, compiling in it, deleting it", EMPTY, PASSING_TREE, KEEPER, 1.2),
    ("`make clean && make -j8`", FRESH_BUILD, "cd tree && make clean && make -j8", KEEPER, 1.25),
    ("Deleting a tree", FRESH_TREE, "rm -rf tree", PREVIOUS, 1.0),
    ("Rewriting each file in place", FRESH_TREE,
        r#"find tree -type f -exec sh -c 'for file; do echo new >"$file"; done' sh {} +"#, PREVIOUS, 1.15),
    ("Rewriting each file with `sed -i`", FRESH_TREE, "find tree -type f -exec sed -i 1d {} +", PREVIOUS, 1.15),
    ("Unpacking a tree", EMPTY, UNPACK, PREVIOUS, 1.15),
];

impl Bench<'_> {
    pub(super) fn files(&self) -> Result<()> {
        Contender::from(words(&["cp", "-a", &self.args.tree, "original"])).output(&self.lab)?;
        let project = include_str!("project.sh");
        self.prepare(&format!("mkdir generated; cd generated\n{project}"))?;
        self.prepare("tar -cf original.tar -C original .")?;
        self.prepare("cp -a generated/project built; cd built; ./configure; make -j8")?;
        let mut supervisors = self.supervisors(&["notify"]);
        supervisors.retain(|(name, _)| name != FLOOR);
        let keeper = self.args.keep.iter().map(|keep| words(&[keep, "../kept"]));
        supervisors.extend(keeper.map(|prefix| (KEEPER.to_owned(), prefix)));

        for (measure, prepare, script, held_to, limit) in WORKLOADS {
            let work = prepared(prepare, &["/bin/sh", "-ec", script]);
            if prepare == FRESH_TREE {
                self.check_that_it_is_kept(&work)?;
            }
            let [wall, _] = &self.fields(self.rounds(), &supervisors, &[work])?[0];
            wall.against_bare(measure, Target::None);
            for peer in [KEEPER, PREVIOUS] {
                let target = match peer == held_to {
                    true => Target::AtMost(limit),
                    false => Target::None,
                };
                wall.against(measure, peer, target);
            }
        }
        Ok(())
    }

    fn check_that_it_is_kept(&self, work: &Contender) -> Result<()> {
        let argv = [self.execgate(&["run", "--"]), work.argv.clone()].concat();
        Contender {
            argv,
            ..work.clone()
        }
        .output(&self.lab)?;
        // Each shell that `find` starts is a step of its own.
        Contender::from(self.execgate(&["undo", "--to", "1h"])).output(&self.lab)?;
        self.prepare("diff -r --no-dereference original tree")
            .map(drop)
    }
}
