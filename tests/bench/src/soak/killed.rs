//! Supervisors that are killed in the middle of a step. Nothing may hang, and nothing be lost.

use std::fs::{self, File};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{HANGS, LOST, Tally, count, has_no_child, soon};
use crate::lab::{Lab, words};

const FILES: usize = 40;
/// Its parent is the supervisor. The last line keeps that there to be killed.
const DESTROY: &str = r#"
echo $PPID
for file in old/*[0-3]; do rm "$file"; done
for file in old/*[4-6]; do echo new >"$file"; done
for file in old/*[7-9]; do mv "$file" "$file-moved"; done
read -r _
"#;

pub fn kill_supervisors(execgate: &str, backend: &str, rounds: u64, seed: u64) -> Result<Tally> {
    let (lab, mut tally) = (Lab::new()?, Tally::new());
    let mut random = fastrand::Rng::with_seed(seed);
    let files: Vec<_> = (0..FILES).map(|n| format!("old/{n}")).collect();
    fs::create_dir(lab.path("old"))?;
    for _ in 0..rounds {
        // What a killed supervisor's step has created stays, and would be in the next one's way.
        fs::remove_dir_all(lab.path("old"))?;
        fs::create_dir(lab.path("old"))?;
        files.iter().try_for_each(|file| lab.write(file, file))?;
        let mut mark = lab.command(&words(&[execgate, "mark", "round"]));
        ensure!(mark.output()?.status.success(), "no mark could be set");
        let run = [execgate, "run", "--backend", backend, "--"];
        let mut command = lab.command(&words(&[&run[..], &["/bin/sh", "-c", DESTROY]].concat()));
        // The file is opened here, so that it is no change of the step's.
        let announced = lab.path("../supervisor");
        command.stdout(File::create(&announced)?);
        let command = command.stdin(Stdio::piped()).stderr(Stdio::null());
        let input = command.spawn()?.stdin;

        let read = || fs::read_to_string(&announced).unwrap_or_default();
        ensure!(soon(|| read().ends_with('\n')), "the command did not start");
        let supervisor = Pid::from_raw(read().trim().parse()?);
        sleep(Duration::from_micros(random.u64(..30_000)));
        kill(supervisor, Signal::SIGKILL)?;
        drop(input);
        count(&mut tally, "killed supervisors", 1);
        count(&mut tally, HANGS, (!soon(has_no_child)).into());

        let mut undo = lab.command(&words(&[execgate, "undo", "--to", "round"]));
        undo.stdout(Stdio::null()).status()?;
        let is_lost =
            |file: &&String| fs::read_to_string(lab.path(file)).ok().as_ref() != Some(file);
        count(
            &mut tally,
            LOST,
            files.iter().filter(is_lost).count() as u64,
        );
    }
    Ok(tally)
}
