//! What masking costs: in a flood of output, and at each start.

use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};

use super::Bench;
use super::race::{Contender, race};
use super::report::{Target, row};
use crate::lab::words;

const SECRETS: usize = 100;
const START_ROUNDS: usize = 30;
const FLOOD_MEGABYTES: usize = 100;

/// The same made-up values each time.
fn dotenv() -> Result<String> {
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), String::new());
    for number in 0..SECRETS {
        let value = String::from_iter((0..random.usize(16..48)).map(|_| random.alphanumeric()));
        writeln!(text, "SERVICE_{number}_TOKEN={value}")?;
    }
    Ok(text)
}

impl Bench<'_> {
    pub(super) fn secrets(&self) -> Result<()> {
        for folder in ["plain", "secret"] {
            fs::create_dir(self.lab.path(folder))?;
        }
        self.lab.write("secret/.env", &dotenv()?)?;
        self.lab
            .write("unmasked.toml", "version = 1\n[secrets]\nmask = false")?;
        let shown = self.exec_in("secret", &[], "cat secret/.env");
        let masks = shown.output(&self.lab)?.matches("[hidden:").count();
        ensure!(masks == SECRETS, "{masks} of {SECRETS} secrets are masked");
        self.start_with_secrets()?;
        self.flood_with_secrets()?;
        Ok(fs::remove_dir_all(self.lab.path("secret"))?)
    }

    fn exec_in(&self, workspace: &str, options: &[&str], command: &str) -> Contender {
        let exec = ["exec", "--workspace", workspace, "-c", command];
        self.execgate(&[&exec, options].concat()).into()
    }

    fn start_with_secrets(&self) -> Result<()> {
        let command = "echo some output";
        let contenders = [
            self.exec_in("secret", &[], command),
            self.exec_in("plain", &[], command),
            self.exec_in("secret", &["--policy", "unmasked.toml"], command),
        ];
        let times = race(&self.lab, self.rounds() * START_ROUNDS, &contenders)?;
        for (name, other) in ["no secrets", "`mask = false`"].iter().zip(&times[1..]) {
            row(
                "A start with 100 secrets",
                &format!("against {name}"),
                &times[0].ratio_range(other),
                times[0].ratio_to(other),
                "x",
                Target::AtMost(1.1),
            );
        }
        Ok(())
    }

    fn flood_with_secrets(&self) -> Result<()> {
        let measure = "100 MB of output with 100 secrets";
        let fill =
            "while find \"$0\" -type f -exec cat {} +; do :; done | head -c \"$1\"000000 > flood";
        let size = FLOOD_MEGABYTES.to_string();
        Contender::from(words(&["/bin/sh", "-c", fill, &self.args.tree, &size]))
            .output(&self.lab)?;
        let flood = |workspace, megabytes: usize| Contender {
            prepare: Some("rm -rf ../state/jobs".to_owned()),
            ..self.exec_in(workspace, &[], &format!("head -c {megabytes}000000 flood"))
        };
        let contenders = ["secret", "plain"].map(|workspace| flood(workspace, FLOOD_MEGABYTES));
        let times = race(&self.lab, self.rounds(), &contenders)?;
        row(
            measure,
            "against no secrets",
            &times[0].ratio_range(&times[1]),
            times[0].ratio_to(&times[1]),
            "x",
            Target::AtMost(1.25),
        );
        let [small, large] = [FLOOD_MEGABYTES / 10, FLOOD_MEGABYTES]
            .map(|megabytes| self.peak_mb(flood("secret", megabytes)));
        let (small, large) = (small?, large?);
        row(
            measure,
            "largest process",
            &format!("{large:.1} MB; {small:.1} MB after 10 MB"),
            large / small,
            "x",
            Target::AtMost(1.1),
        );
        Ok(fs::remove_file(self.lab.path("flood"))?)
    }
}
