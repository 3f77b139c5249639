//! The benchmark. Each row races its contenders in one run and reports ratios.

mod busy;
mod fairness;
mod field;
mod file_work;
mod going_back;
mod growth;
mod jobs;
mod keeping;
mod large_step;
mod race;
mod reads;
mod real_work;
mod report;
mod rows;
mod secrets;
mod task_report;
mod verbs;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

pub use self::fairness::print_stall;
pub use self::growth::print_peak;
use crate::lab::{Lab, existing, status_kb, words};

const BACKENDS: [&str; 2] = ["notify", "ptrace"];
/// The contender that `--previous` names.
const PREVIOUS: &str = "previous release";

#[derive(clap::Args)]
pub struct Args {
    /// The execgate program to measure
    #[arg(long, value_parser = existing)]
    execgate: String,
    /// The previous release's execgate program, to race against
    #[arg(long, value_parser = existing)]
    previous: Option<String>,
    /// A supervisor that judges nothing, called as `FLOOR verify COMMAND...`
    #[arg(long, value_parser = existing)]
    floor: Option<String>,
    /// The least that keeping files can cost, called as `KEEP STORE COMMAND...`
    #[arg(long, value_parser = existing)]
    keep: Option<String>,
    /// The least that seeing every read can cost, called as `READS COMMAND...`
    #[arg(long, value_parser = existing)]
    reads: Option<String>,
    /// The folder whose copy the files row deletes and rewrites
    #[arg(long, value_parser = existing, default_value = "/usr/include")]
    tree: String,
    /// JSON lines of {"command": ...}, which are judged and never run
    #[arg(long, value_parser = existing)]
    corpus: Option<String>,
    /// The cc-safety-net program
    #[arg(long, value_parser = existing)]
    cc_safety_net: Option<String>,
    /// An autoconf project for the build and busy rows, in place of a generated one
    #[arg(long, value_parser = existing)]
    project: Option<String>,
    /// The rows to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// How often each contender is timed; shorter runs get up to 30 times as many
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How many execs the memory row makes
    #[arg(long, default_value_t = 1_000_000)]
    memory_execs: u32,
    /// How many steps the going-back row compares with ten times as many
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Where to write an SVG chart of the execs row
    #[arg(long)]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    Execs,
    Startup,
    Build,
    Suite,
    Agent,
    Busy,
    Hook,
    Batch,
    Rules,
    Memory,
    Parallel,
    Growth,
    Fairness,
    Files,
    Reads,
    Secrets,
    Undo,
    History,
    GoingBack,
    LargeStep,
    Snapshot,
    Report,
    Jobs,
    Verbs,
}

struct Bench<'a> {
    args: &'a Args,
    lab: Lab,
}

impl Bench<'_> {
    fn execgate(&self, arguments: &[&str]) -> Vec<String> {
        words(&[&[self.args.execgate.as_str()], arguments].concat())
    }

    /// The same words for the previous release, if it was given.
    fn previous(&self, arguments: &[&str]) -> Option<Vec<String>> {
        let program = self.args.previous.as_deref()?;
        Some(words(&[&[program], arguments].concat()))
    }

    /// A size from a copy of `/proc/PID/status` in the lab.
    fn megabytes(&self, file: &str, label: &str) -> Result<f64> {
        let status = std::fs::read_to_string(self.lab.path(file))?;
        Ok(f64::from(status_kb(&status, label)?) * 1024.0 / 1e6)
    }

    fn rounds(&self) -> usize {
        self.args.rounds.into()
    }
}

pub fn main(args: &Args) -> Result<()> {
    let bench = Bench {
        args,
        lab: Lab::new()?,
    };
    let chosen = match args.rows.as_slice() {
        [] => Row::value_variants(),
        rows => rows,
    };
    report::header();
    for row in chosen {
        match row {
            Row::Execs => bench.execs(),
            Row::Startup => bench.startup(),
            Row::Build => bench.build(),
            Row::Suite => bench.suite(),
            Row::Agent => bench.agent(),
            Row::Busy => bench.busy(),
            Row::Hook => bench.hook(),
            Row::Batch => bench.batch(),
            Row::Rules => bench.rules(),
            Row::Memory => bench.memory(),
            Row::Parallel => bench.parallel(),
            Row::Growth => bench.growth(),
            Row::Fairness => bench.fairness(),
            Row::Files => bench.files(),
            Row::Reads => bench.reads(),
            Row::Secrets => bench.secrets(),
            Row::Undo => bench.undo(),
            Row::History => bench.history(),
            Row::GoingBack => bench.going_back(),
            Row::LargeStep => bench.large_step(),
            Row::Snapshot => bench.snapshot(),
            Row::Report => bench.task_report(),
            Row::Jobs => bench.jobs(),
            Row::Verbs => bench.verbs(),
        }
        .context("a row could not be measured")?;
    }
    Ok(())
}
