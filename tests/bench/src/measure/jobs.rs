//! What sessions, waits, cursors and many jobs at once cost.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use serde_json::Value;

use super::Bench;
use super::race::{Contender, Samples, race};
use super::report::{self, Target, duration};
use crate::lab::{reap_all, status_kb};

const MANY_JOBS: usize = 200;
/// By then a waiter has started, and has read what there is.
const FALLING_ASLEEP: Duration = Duration::from_millis(100);
const QUIET_TIME: Duration = Duration::from_secs(5);

fn field<'a>(reply: &'a Value, key: &str) -> Result<&'a str> {
    (reply[key].as_str()).with_context(|| format!("no {key} in {reply}"))
}

/// The time that a process's threads have had a processor.
fn busy_time(pid: u64) -> Result<Duration> {
    let mut nanoseconds = 0;
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += figures.split(' ').next().unwrap_or("").parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanoseconds))
}

impl Bench<'_> {
    pub(super) fn jobs(&self) -> Result<()> {
        self.sessions()?;
        for measure in [Self::waking, Self::quiet, Self::reading_on, Self::many_jobs] {
            let measured = measure(self);
            self.reply(&["jobs", "kill", "--json", "--task", "jobs"])?;
            reap_all();
            self.reply(&["jobs", "prune", "--json"])?;
            measured?;
        }
        Ok(())
    }

    /// Unlike a contender, this leaves jobs running.
    fn reply(&self, arguments: &[&str]) -> Result<Value> {
        let output = self.lab.command(&self.execgate(arguments)).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        serde_json::from_slice(&output.stdout).with_context(|| format!("{arguments:?}: {said}"))
    }

    /// Starts a job, and returns once it has printed `up`.
    fn job(&self, options: &[&str], command: &str) -> Result<Value> {
        let exec = ["exec", "--json", "--task", "jobs", "--until", "^up$"];
        let reply = self.reply(&[&exec, options, &["-c", command]].concat())?;
        ensure!(reply["matched"] == "up", "{reply}");
        Ok(reply)
    }

    fn sleeping_waiter(&self, job: &Value, reason: &str) -> Result<Child> {
        let (id, since) = (field(job, "job_id")?, field(job, "cursor")?);
        let wait = self.execgate(&["jobs", "wait", id, "--since", since, reason]);
        let mut wait = self.lab.command(&wait);
        let waiter = wait.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        sleep(FALLING_ASLEEP);
        Ok(waiter)
    }

    fn job_supervisors(&self) -> Result<Vec<u64>> {
        let jobs = self.reply(&["jobs", "list", "--json"])?;
        let jobs = jobs.as_array().context("no list")?.iter();
        let running = jobs.filter(|job| job["status"] == "background");
        Ok(running
            .filter_map(|job| job["supervisor_pid"].as_u64())
            .collect())
    }

    fn sessions(&self) -> Result<()> {
        for (of, command) in [
            ("`true`", "true"),
            (
                "a `cd` and an `export`",
                "cd . && export NOW=$EPOCHREALTIME",
            ),
        ] {
            let exec = |options: &[&str]| {
                Contender::from(self.execgate(&[&["exec"], options, &["-c", command]].concat()))
            };
            let contenders = [exec(&["--session", "s"]), exec(&[])];
            let times = race(&self.lab, 30 * self.rounds(), &contenders)?;
            let (with, without) = (&times[0], &times[1]);
            let result = format!(
                "{} ({})",
                duration(with.median()),
                with.ratio_range(without)
            );
            let ratio = with.ratio_to(without);
            report::row(
                "A command in a session",
                of,
                &result,
                ratio,
                "x one without",
                Target::AtMost(1.2),
            );
        }
        Ok(())
    }

    fn waking(&self) -> Result<()> {
        let pipe = self.lab.path("lines");
        mkfifo(&pipe, Mode::S_IRWXU)?;
        let mut lines = File::options().read(true).write(true).open(pipe)?;
        let mut job = self.job(&[], "echo up; exec cat lines")?;
        let mut times = Vec::new();
        for _ in 0..5 * self.rounds() {
            let mut waiter = self.sleeping_waiter(&job, "--until=^ready$")?;
            let start = Instant::now();
            lines.write_all(b"ready\n")?;
            ensure!(waiter.wait()?.code() == Some(75), "the wait failed");
            times.push(start.elapsed().as_secs_f64());
            job = self.reply(&["jobs", "status", "--json", field(&job, "job_id")?])?;
        }
        let slowest = format!(
            "{} at worst",
            duration(times.iter().copied().fold(0.0, f64::max))
        );
        let median = Samples(times).median() * 1e3;
        report::row(
            "Waking",
            "from a line to the wait's exit",
            &slowest,
            median,
            " ms",
            Target::AtMost(10.0),
        );
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        let job = self.job(&[], "echo up; sleep 600")?;
        for (of, reason) in [("a line", "--until=never"), ("a port", "--until-port=1")] {
            let mut waiter = self.sleeping_waiter(&job, reason)?;
            sleep(QUIET_TIME);
            let users = [
                ("The wait", vec![waiter.id().into()]),
                ("The supervisors", self.job_supervisors()?),
            ];
            let busy = |pids: &[_]| {
                pids.iter()
                    .copied()
                    .map(busy_time)
                    .sum::<Result<Duration>>()
            };
            let before = users.each_ref().map(|(_, pids)| busy(pids));
            sleep(QUIET_TIME);
            for ((user, pids), before) in users.iter().zip(before) {
                let used = (busy(pids)? - before?).as_secs_f64();
                let result = format!("{} in {} s", duration(used), QUIET_TIME.as_secs());
                let share = 100.0 * used / QUIET_TIME.as_secs_f64();
                report::row(
                    &format!("{user} of a quiet job"),
                    of,
                    &result,
                    share,
                    "% of a core",
                    Target::None,
                );
            }
            waiter.kill()?;
        }
        Ok(())
    }

    fn reading_on(&self) -> Result<()> {
        let job = |size| {
            let flood =
                format!("yes $(seq -s '' 50) | head -c {size}; printf '\\nup\\n'; sleep 600");
            self.job(&[], &flood)
        };
        let jobs = [job("1GB")?, job("1MB")?];
        for verb in [
            &["status"][..],
            &["output"],
            &["wait", "--until=x", "--timeout=0"],
        ] {
            let mut times = [Vec::new(), Vec::new()];
            for at in (0..60 * self.rounds()).map(|round| round % 2) {
                let (id, since) = (field(&jobs[at], "job_id")?, field(&jobs[at], "cursor")?);
                let start = Instant::now();
                self.reply(&[&["jobs"], verb, &["--json", id, "--since", since]].concat())?;
                times[at].push(start.elapsed().as_secs_f64());
            }
            let [large, small] = times.map(Samples);
            let result = format!(
                "{} ({})",
                duration(large.median()),
                large.ratio_range(&small)
            );
            let (of, ratio) = (format!("`jobs {}`", verb[0]), large.ratio_to(&small));
            report::row(
                "Reading on after 1 GB",
                &of,
                &result,
                ratio,
                "x after 1 MB",
                Target::AtMost(1.1),
            );
        }
        Ok(())
    }

    fn many_jobs(&self) -> Result<()> {
        for (of, options) in [("plain", &[][..]), ("with `--tty`", &["--tty"])] {
            let earlier = self.job_supervisors()?;
            for _ in 0..MANY_JOBS {
                self.job(options, "seq 50000; echo up; exec sleep 600")?;
            }
            let mut sizes = Vec::new();
            for pid in self
                .job_supervisors()?
                .into_iter()
                .filter(|pid| !earlier.contains(pid))
            {
                let memory = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))
                    .context("only root can read a supervisor's memory")?;
                let private =
                    status_kb(&memory, "Private_Clean:")? + status_kb(&memory, "Private_Dirty:")?;
                sizes.push(f64::from(private) * 1024.0 / 1e6);
            }
            ensure!(sizes.len() == MANY_JOBS, "{} jobs run", sizes.len());
            let most = sizes.iter().copied().fold(0.0, f64::max);
            let median = format!("median {:.2} MB", Samples(sizes).median());
            report::row(
                "Private memory of each of 200 jobs",
                of,
                &median,
                most,
                " MB",
                Target::AtMost(1.5),
            );
        }
        Ok(())
    }
}
