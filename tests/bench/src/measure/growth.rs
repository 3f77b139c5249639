//! Whether time and memory stay in proportion when an input is ten times as large.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::json;

use super::Bench;
use super::race::{Contender, race};
use super::report::{Target, duration, row};
use crate::lab::{reap_all, this_program, words};

/// `sh jobs.sh EXECGATE COUNT`: has that many jobs running at once, lists them and kills them.
const JOBS: &str = r#"
for _ in $(seq "$2"); do
    "$1" exec --json --background-after 0.001 -c 'sleep 120' || [ $? = 75 ] || exit
done >replies
"$1" jobs list || exit
for id in $(sed 's/.*"job_id": *"\([^"]*\)".*/\1/' replies); do "$1" jobs kill "$id" || exit; done
"#;

impl Bench<'_> {
    pub(super) fn growth(&self) -> Result<()> {
        self.tenfold("a command of 10 kB", 10_000, |bytes| {
            let line = "grep -n \"$(basename src/main.rs)\" Makefile | head\n";
            let command = line.repeat(bytes / line.len());
            let file = format!("command-{bytes}.jsonl");
            self.lab
                .write(&file, &format!("{}\n", json!({ "command": command })))?;
            let check = Contender::from(self.execgate(&["check", "--batch"])).reading(&file);
            let verdict = check.output(&self.lab)?;
            ensure!(
                verdict.contains("\"allow\""),
                "not judged in full: {verdict}"
            );
            Ok(check)
        })?;
        // The rules for `rm` look at every operand, so a harmless program takes that name.
        std::fs::copy("/bin/true", self.lab.path("rm"))?;
        self.tenfold("an argv of 5,000 words", 5000, |count| {
            let script = format!("./rm -rf $(seq -f absent%g {count})");
            Ok(self
                .execgate(&["run", "--", "/bin/sh", "-c", &script])
                .into())
        })?;
        self.tenfold("10 MB of output", 10_000_000, |bytes| {
            let script = format!("yes 'a line of output' | head -c {bytes}");
            Ok(self.execgate(&["exec", "--json", "-c", &script]).into())
        })?;
        self.lab.write("jobs.sh", JOBS)?;
        self.tenfold("20 jobs", 20, |count| {
            Ok(words(&[
                "/bin/sh",
                "jobs.sh",
                &self.args.execgate,
                &count.to_string(),
            ])
            .into())
        })
    }

    pub(super) fn tenfold(
        &self,
        usual: &str,
        size: usize,
        make: impl Fn(usize) -> Result<Contender>,
    ) -> Result<()> {
        let contenders = [make(size)?, make(size * 10)?].map(|contender| Contender {
            prepare: Some("rm -rf ../state; sync".to_owned()),
            ..contender
        });
        let times = race(&self.lab, self.rounds(), &contenders)?;
        let [small, large] = contenders.map(|contender| self.peak_mb(contender));
        let (small, large) = (small?, large?);

        let measure = format!("Ten times {usual}");
        // A tenth more than proportion is left for noise.
        let linear = || Target::AtMost(11.0);
        let result = format!(
            "{} to {}",
            duration(times[0].median()),
            duration(times[1].median())
        );
        row(
            &measure,
            "time",
            &result,
            times[1].ratio_to(&times[0]),
            "x",
            linear(),
        );
        let result = format!("{small:.1} MB to {large:.1} MB");
        row(
            &measure,
            "largest process",
            &result,
            large / small,
            "x",
            linear(),
        );
        Ok(())
    }

    pub(super) fn peak_mb(&self, mut contender: Contender) -> Result<f64> {
        contender
            .argv
            .splice(..0, words(&[&this_program()?, "peak", "--"]));
        Ok(contender.output(&self.lab)?.trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

/// Prints the most kB that any process of a command had resident. The kernel keeps that figure
/// over all of a process's children, so each measurement takes a process of its own.
pub fn print_peak(argv: &[String]) -> Result<()> {
    prctl::set_child_subreaper(true)?;
    let status = Command::new(&argv[0])
        .args(&argv[1..])
        .stdout(Stdio::null())
        .status()?;
    reap_all();
    ensure!(status.success(), "{}: {status}", argv[0]);
    println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss());
    Ok(())
}
