//! `execgate jobs kill`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use execgate_gate::proc::process::{self, Snapshot};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::list::summary;
use super::reach::Own;
use super::since::Since;
use super::{find, show};
use crate::cli::limits::seconds;
use crate::config::setup::CommonOptions;
use crate::output::printer;
use crate::output::text::json_line;
use crate::report::reply::Reply;
use crate::store::jobs::{GRACE, Job, JobRecord, MAX_GRACE, Seen};

#[derive(clap::Args)]
pub struct KillArgs {
    /// The job; without it, every job of the task that --task names
    id: Option<String>,
    /// How long its processes have between SIGTERM and SIGKILL [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = grace)]
    grace: Option<Duration>,
    /// Only send this signal to its processes, such as INT, HUP or USR1
    #[arg(long, value_name = "NAME", value_parser = signal, conflicts_with = "grace")]
    signal: Option<i32>,
    #[command(flatten)]
    since: Since,
    #[command(flatten)]
    own: Own,
}

fn grace(text: &str) -> Result<Duration, &'static str> {
    let grace = Some(seconds(text)?).filter(|grace| *grace <= MAX_GRACE);
    grace.ok_or("expected at most 86400 seconds")
}

fn signal(text: &str) -> Result<i32, &'static str> {
    let name = text.to_ascii_uppercase();
    let named = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name)).parse::<Signal>();
    let number = named.map_or(text.parse().ok(), |signal| Some(signal as i32));
    let known = number.filter(|number| (1..=libc::SIGRTMAX()).contains(number));
    known.ok_or("expected a signal's name or number, such as INT, SIGHUP or 10")
}

pub fn main(args: &KillArgs, options: &CommonOptions) -> Result<()> {
    if let Some(id) = &args.id {
        let job = find(id, options)?;
        let since = args.since.cursor(&job)?;
        let record = end_at_once(std::slice::from_ref(&job), args).remove(0)?;
        return show(job, record, since, options);
    }
    // Only the option counts: with EXECGATE_TASK, an id that was left out would end the whole task.
    ensure!(
        options.task.is_some(),
        "name a job, or give --task ID to end all the jobs of a task"
    );
    let jobs = jobs_of_task(&args.own, options)?;
    let (mut replies, mut faults) = (Vec::new(), Vec::new());
    for (result, job) in end_at_once(&jobs, args).into_iter().zip(jobs) {
        match result {
            Ok(record) => replies.push(Reply::new(record.redacted(), Some(job))),
            Err(fault) => faults.push(format!("{fault:#}")),
        }
    }
    if !faults.is_empty() {
        bail!(faults.join("; "));
    }
    replies.sort_by_key(|reply| reply.record.started_at);
    printer::print(&match options.json {
        true => json_line(&replies.iter().map(Reply::body).collect::<Vec<_>>())?,
        false => replies.iter().map(|reply| summary(&reply.record)).collect(),
    })
}

fn end_at_once(jobs: &[Job], args: &KillArgs) -> Vec<Result<JobRecord>> {
    if let Some(signal) = args.signal {
        return jobs.iter().map(|job| job.signal(signal)).collect();
    }
    let grace = args.grace.unwrap_or(GRACE);
    let asked: Vec<_> = jobs.iter().map(|job| job.ask_to_end(grace)).collect();
    asked.into_iter().map(|ending| ending?.wait()).collect()
}

/// Those that may still run, but for the ones that this very call is a part of.
fn jobs_of_task(own: &Own, options: &CommonOptions) -> Result<Vec<Job>> {
    let this = Snapshot::of(Pid::this()).into_iter();
    let ancestors: Vec<_> = this.flat_map(process::up_from).map(|it| it.pid).collect();
    let is_wanted = |seen: Seen| {
        seen.may_have_processes()
            && (seen.supervisor()).is_none_or(|it| !ancestors.contains(&it.pid))
    };
    let jobs = own
        .find_all(options, false)?
        .into_iter()
        .map(|(job, _)| job);
    Ok(jobs.filter(|job| job.read().is_ok_and(is_wanted)).collect())
}
