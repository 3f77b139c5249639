//! One caller: execs a random program under a random disturbance, and classes the outcome.

use std::ffi::CStr;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;

use super::attempt::{Disturbance, FILE_CALLS, Forker, exit_for};
use super::{EINTR, ERRORS, EXECS, HANGS, Tally, WRONG, count};

const REFUSED: i32 = 126;
/// A program that is held until the approver has said yes.
const HELD: &CStr = c"./held";
/// How many faults of a kind one caller describes.
const DESCRIBED: u64 = 3;

/// What is run, its right exit status, and its share of the execs.
const PROGRAMS: [(&[&CStr], i32, usize); 8] = [
    (&[c"/bin/true"], 0, 49),
    (&[c"/bin/false"], 1, 10),
    (&[c"/bin/sh", c"-c", c"exit 7"], 7, 10),
    (&[c"./absent"], exit_for(Errno::ENOENT), 5),
    (&[c"./decoy"], REFUSED, 15),
    (&[c"./link"], REFUSED, 5),
    (&[c"/bin/sh", c"-c", c": ; ./decoy"], REFUSED, 5),
    (&[HELD], 1, 1),
];

const DISTURBANCES: [Disturbance; 8] = [
    Disturbance::None,
    Disturbance::None,
    Disturbance::None,
    Disturbance::Storm,
    Disturbance::RestartingStorm,
    Disturbance::Kill,
    Disturbance::Stop,
    Disturbance::FewDescriptors,
];

pub fn caller(seed: u64, execs: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let programs: Vec<_> = PROGRAMS
        .iter()
        .flat_map(|&(argv, right, share)| std::iter::repeat_n((argv, right), share))
        .collect();
    let forker = Forker::new()?;
    let mut tally = Tally::new();
    for _ in 0..execs {
        let (argv, right) = programs[random.usize(..programs.len())];
        let disturbance = DISTURBANCES[random.usize(..DISTURBANCES.len())];
        let outcome = forker.attempt(argv, disturbance, &mut random)?;
        count(&mut tally, EXECS, 1);
        count(&mut tally, "held calls", (argv == [HELD]).into());
        count(
            &mut tally,
            "file calls, less those of killed callers",
            FILE_CALLS * u64::from(disturbance != Disturbance::Kill),
        );
        count(&mut tally, &format!("{EXECS} with {disturbance}"), 1);
        let fault = match outcome {
            None => HANGS,
            Some(WaitStatus::Exited(_, code)) if code == right => continue,
            Some(WaitStatus::Signaled(_, Signal::SIGKILL, _))
                if disturbance == Disturbance::Kill =>
            {
                continue;
            }
            Some(WaitStatus::Exited(_, code))
                if code == exit_for(Errno::EINTR) && disturbance == Disturbance::Storm =>
            {
                count(&mut tally, EINTR, 1);
                continue;
            }
            // A decoy that ran is counted by its mark.
            Some(WaitStatus::Exited(_, REFUSED)) => WRONG,
            Some(_) => ERRORS,
        };
        count(&mut tally, fault, 1);
        if tally[fault] <= DESCRIBED {
            eprintln!("{fault}: {argv:?} with {disturbance}: {outcome:?}, expected exit {right}");
        }
    }
    println!("{}", serde_json::to_string(&tally)?);
    Ok(())
}
