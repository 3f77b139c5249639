//! Races one workload under several supervisors, and prints how they compare.

use anyhow::Result;

use super::race::{Contender, Samples, race_on_both_clocks};
use super::report::{Target, duration, not_measured, row};
use super::{Bench, PREVIOUS};
use crate::lab::words;

pub const BARE: &str = "bare";
pub const FLOOR: &str = "floor";
pub const KEEPER: &str = "minimal keeper";
/// The default back end, to which the targets apply.
pub const NOTIFY: &str = "execgate, notify";

/// A name, and the words that put a command under it.
pub type Supervisor = (String, Vec<String>);
/// Each supervisor's timings of one workload, the bare command's first.
pub struct Field(pub Vec<(String, Samples)>);

impl Bench<'_> {
    /// The first is none.
    pub(super) fn supervisors(&self, backends: &[&str]) -> Vec<Supervisor> {
        let mut supervisors = vec![(BARE.to_owned(), Vec::new())];
        if let Some(floor) = &self.args.floor {
            supervisors.push((FLOOR.to_owned(), words(&[floor, "verify"])));
        }
        let previous = self.previous(&["run", "--"]);
        supervisors.extend(previous.map(|prefix| (PREVIOUS.to_owned(), prefix)));
        for backend in backends {
            supervisors.push((
                format!("execgate, {backend}"),
                self.execgate(&["run", "--backend", backend, "--"]),
            ));
        }
        supervisors
    }

    /// Races every workload under every supervisor. Each gets its wall times and its processor times.
    pub(super) fn fields(
        &self,
        rounds: usize,
        supervisors: &[Supervisor],
        workloads: &[Contender],
    ) -> Result<Vec<[Field; 2]>> {
        let mut contenders = Vec::new();
        for workload in workloads {
            contenders.extend(supervisors.iter().map(|(_, prefix)| Contender {
                argv: [prefix.as_slice(), &workload.argv].concat(),
                ..workload.clone()
            }));
        }
        let (wall, processor) = race_on_both_clocks(&self.lab, rounds, &contenders)?;
        let names = || supervisors.iter().map(|(name, _)| name.clone());
        let field = |samples: &[Samples]| Field(names().zip(samples.iter().cloned()).collect());
        let count = supervisors.len();
        let both = wall.chunks(count).zip(processor.chunks(count));
        Ok(both.map(|(a, b)| [field(a), field(b)]).collect())
    }
}

impl Field {
    /// Prints each one's time. `target` is for the default back end.
    pub fn against_bare(&self, measure: &str, target: Target) {
        let bare = &self.0[0].1;
        for (name, times) in &self.0 {
            let result = format!("{}; {}", duration(times.median()), times.ratio_range(bare));
            let (ratio, target) = (times.ratio_to(bare), target_for(name, target));
            row(measure, name, &result, ratio, "x bare", target);
        }
    }

    /// Prints how each of execgate's own times compares with that of [`FLOOR`], [`KEEPER`] or [`PREVIOUS`].
    pub fn against(&self, measure: &str, peer: &str, target: Target) {
        let Some((_, theirs)) = self.0.iter().find(|(name, _)| name == peer) else {
            let option = match peer {
                FLOOR => "--floor",
                KEEPER => "--keep",
                _ => "--previous",
            };
            return not_measured(measure, option);
        };
        for (name, ours) in self.0.iter().filter(|(name, _)| name.starts_with(NOTIFY)) {
            let (range, ratio) = (ours.ratio_range(theirs), ours.ratio_to(theirs));
            let (unit, target) = (format!("x the {peer}"), target_for(name, target));
            row(measure, name, &range, ratio, &unit, target);
        }
    }
}

pub fn target_for(name: &str, target: Target) -> Target {
    if name == NOTIFY { target } else { Target::None }
}
