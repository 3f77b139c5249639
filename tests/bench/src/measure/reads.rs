//! What a read costs while the policy hides files.

use anyhow::Result;

use super::Bench;
use super::race::{Contender, race};
use super::report::{Target, not_measured, row};
use crate::lab::words;

/// The second entry cannot be settled by one search of a large workspace, so each read costs more.
const POLICIES: [(&str, &str); 2] = [("keys.toml", "~/.ssh/id_*"), ("anywhere.toml", "**/.env")];

impl Bench<'_> {
    pub(super) fn reads(&self) -> Result<()> {
        let measure = "`grep -r` of a tree with `hide`";
        let Some(floor) = &self.args.reads else {
            not_measured(measure, "--reads");
            return Ok(());
        };
        let copy = "cp -R \"$0\" searched && sleep 3";
        Contender::from(words(&["/bin/sh", "-c", copy, &self.args.tree])).output(&self.lab)?;
        let search = ["grep", "-rc", "include", "searched", "searched", "searched"];
        let mut contenders = vec![words(&[&[floor.as_str()], &search[..]].concat()).into()];
        for (file, entry) in POLICIES {
            self.lab
                .write(file, &format!("version = 1\n[files]\nhide = ['{entry}']"))?;
            let run = [&["run", "--policy", file, "--"], &search[..]].concat();
            contenders.push(self.execgate(&run).into());
        }
        let times = race(&self.lab, self.rounds(), &contenders)?;
        for ((_, entry), ours) in POLICIES.iter().zip(&times[1..]) {
            let (range, ratio) = (ours.ratio_range(&times[0]), ours.ratio_to(&times[0]));
            row(
                measure,
                &format!("`{entry}`"),
                &range,
                ratio,
                "x the floor",
                Target::AtMost(1.15),
            );
        }
        Ok(std::fs::remove_dir_all(self.lab.path("searched"))?)
    }
}
