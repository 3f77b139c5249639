//! Interleaved timing, so that a machine's drift falls on every contender alike.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::lab::{Lab, reap_all, words};

#[derive(Clone, Default)]
pub struct Contender {
    pub argv: Vec<String>,
    /// A file to give as stdin.
    pub input: Option<String>,
    /// Shell text that is run, untimed, before each run.
    pub prepare: Option<String>,
}

impl From<Vec<String>> for Contender {
    fn from(argv: Vec<String>) -> Self {
        Self {
            argv,
            ..Self::default()
        }
    }
}

impl Contender {
    pub fn reading(mut self, file: &str) -> Self {
        self.input = Some(file.to_owned());
        self
    }

    /// Runs once, untimed, and returns what it printed.
    pub fn output(&self, lab: &Lab) -> Result<String> {
        let file = lab.path("../stdout");
        self.run(lab, File::create(&file)?.into())?;
        Ok(fs::read_to_string(file)?)
    }

    /// Returns the seconds from spawn to exit, and the processor's seconds for all that it started.
    fn run(&self, lab: &Lab, stdout: Stdio) -> Result<(f64, f64)> {
        if let Some(script) = &self.prepare {
            Self::from(words(&["/bin/sh", "-ec", script])).output(lab)?;
        }
        let errors = lab.path("../stderr");
        let mut command = lab.command(&self.argv);
        command.stdout(stdout).stderr(File::create(&errors)?);
        if let Some(file) = &self.input {
            command.stdin(File::open(lab.path(file))?);
        }
        let (used, start) = (processor_seconds()?, Instant::now());
        let status = command.status();
        let seconds = start.elapsed().as_secs_f64();
        reap_all();
        let name = &self.argv[..self.argv.len().min(8)];
        let status = status.with_context(|| format!("cannot start {name:?}"))?;
        ensure!(
            status.success(),
            "{name:?}: {status}\n{}",
            fs::read_to_string(errors)?
        );
        Ok((seconds, processor_seconds()? - used))
    }
}

/// What the processes that have been waited for have used, in user and kernel mode.
fn processor_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(Duration::from_micros(micros.try_into()?).as_secs_f64())
}

/// One contender's figures, one a round.
#[derive(Clone)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    fn ratios(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    /// The median of each round's own ratio.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        self.ratios(other).median()
    }

    /// Where that median lies with about 95% confidence: within √n places of the middle one.
    pub fn ratio_range(&self, other: &Self) -> String {
        let sorted = self.ratios(other).sorted();
        let outside = (sorted.len() / 2).saturating_sub(sorted.len().isqrt() + 1);
        let (low, high) = (sorted[outside], sorted[sorted.len() - 1 - outside]);
        format!("{low:.2}x to {high:.2}x")
    }

    pub fn minus(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a - b).collect())
    }
}

/// Times every contender once a round, in a shuffled order, after one round to warm up.
pub fn race(lab: &Lab, rounds: usize, contenders: &[Contender]) -> Result<Vec<Samples>> {
    Ok(race_on_both_clocks(lab, rounds, contenders)?.0)
}

/// The same, with each contender's processor times after their wall times.
pub fn race_on_both_clocks(
    lab: &Lab,
    rounds: usize,
    contenders: &[Contender],
) -> Result<(Vec<Samples>, Vec<Samples>)> {
    let mut wall = vec![Samples(Vec::new()); contenders.len()];
    let mut processor = wall.clone();
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..=rounds {
        random.shuffle(&mut order);
        for &index in &order {
            let (passed, used) = contenders[index].run(lab, Stdio::null())?;
            if round > 0 {
                wall[index].0.push(passed);
                processor[index].0.push(used);
            }
        }
    }
    Ok((wall, processor))
}
