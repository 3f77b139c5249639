//! `execgate jobs`: follow, answer and end background jobs.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use execgate_gate::nesting;
use execgate_policy::printable;
use jiff::Timestamp;
use serde_json::json;

use super::limits::seconds;
use crate::config::setup::{self, CommonOptions};
use crate::outermost::job_owner;
use crate::output::printer;
use crate::output::text::{clip, json_line};
use crate::output::time::clock;
use crate::report::reply::Reply;
use crate::report::reply::whole_end;
use crate::report::task::known_task;
use crate::store::jobs::{Control, Job, JobRecord, JobStatus, Stream};

const FOLLOW_PAUSE: Duration = Duration::from_millis(50);
const SEND_LIMIT: Duration = Duration::from_secs(15);
const LEAVING_TIME: Duration = Duration::from_secs(1);
const SHOWN_COMMAND_BYTES: usize = 100;

#[derive(clap::Args)]
#[command(mut_args = only_what_jobs_use)]
pub struct JobsArgs {
    #[command(subcommand)]
    action: JobsAction,
    #[command(flatten)]
    options: CommonOptions,
}

/// A caller may pass the same options to every verb, so the others are accepted but not shown.
fn only_what_jobs_use(arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        "json" => arg.global(true),
        "task" => arg.global(true).help("List only this task's jobs"),
        _ => arg.global(true).hide(true),
    }
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum JobsAction {
    /// List jobs, oldest first
    List,
    /// Show how a job stands, with the head and tail of its output
    Status { id: String },
    /// Print a job's whole output: its stdout on stdout, and its stderr on stderr
    Output(OutputArgs),
    /// Sleep until a job ends or asks for input, and exit as it did (75 if it still runs)
    Wait {
        id: String,
        /// Return after this long even if the job still runs
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Type a line into a job that was started with --tty
    Send {
        id: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Do not add a newline
        #[arg(long)]
        no_newline: bool,
    },
    /// End a job's whole process tree, and return once it is gone
    Kill { id: String },
    /// Delete the records and output of jobs that have ended
    Prune {
        /// Keep the jobs that ended less than this long ago
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        older_than: Option<Duration>,
    },
}

#[derive(clap::Args)]
struct OutputArgs {
    id: String,
    /// Print only its stdout
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Print only its stderr, on stdout
    #[arg(long)]
    stderr: bool,
    /// Start at this byte of its stdout, or of its stderr with --stderr
    #[arg(long, value_name = "BYTES")]
    offset: Option<u64>,
    /// Keep printing until the job ends
    #[arg(long, short)]
    follow: bool,
}

pub fn main(args: JobsArgs) -> Result<u8> {
    let (state_dir, as_json) = (setup::state_dir()?, args.options.json);
    let find = |id: &str| Job::find(&state_dir, id);
    let show = |job: Job, record: JobRecord| {
        let reply = Reply::new(record.redacted(), Some(job));
        let shown = if as_json {
            reply.print(true)
        } else {
            printer::print(&summary(&reply.record))
        };
        shown.map(|()| reply)
    };
    match args.action {
        JobsAction::List => {
            let resolve = |name| known_task(name, args.options.workspace.as_deref());
            let task = args.options.task.as_deref().map(resolve).transpose()?;
            list(&state_dir, task.as_deref(), as_json)?;
        }
        JobsAction::Status { id } => {
            let reply = show(find(&id)?, find(&id)?.read()?.record)?;
            if !as_json {
                reply.print(false)?;
            }
        }
        JobsAction::Output(output) => print_output(&find(&output.id)?, &output, as_json)?,
        JobsAction::Wait { id, timeout } => {
            let job = find(&id)?;
            nesting::announce_job_wait();
            let is_done = |record: &JobRecord| record.status.is_over() || record.prompt.is_some();
            let record = job.wait(timeout, is_done)?.record.redacted();
            let reply = Reply::new(record, Some(job));
            reply.print(as_json)?;
            return Ok(reply.record.exit_status());
        }
        JobsAction::Send {
            id,
            text,
            no_newline,
        } => {
            let record = send(&find(&id)?, if no_newline { text } else { text + "\n" })?;
            show(find(&id)?, record)?;
        }
        JobsAction::Kill { id } => {
            let job = find(&id)?;
            let record = job.kill()?;
            show(job, record)?;
        }
        JobsAction::Prune { older_than } => {
            prune(&state_dir, older_than.unwrap_or_default(), as_json)?
        }
    }
    Ok(0)
}

fn summary(record: &JobRecord) -> String {
    let state = match record.exit_code {
        _ if record.prompt.is_some() => "waiting for input".to_owned(),
        Some(code) if record.status.is_over() => format!("{} (exit {code})", record.status.name()),
        _ => record.status.name(),
    };
    let leftovers = if record.leftovers { ", leftovers" } else { "" };
    let started = clock(record.started_at.unwrap_or_default());
    let command = printable(clip(&record.command, SHOWN_COMMAND_BYTES));
    let id = record.job_id.as_deref().unwrap_or_default();
    format!("{id}  {:<22}  {started}  {command}\n", state + leftovers)
}

/// Every job, oldest first. A record that cannot be read is reported, and hides no other.
fn read_all(state_dir: &Path) -> Result<Vec<(Job, JobRecord)>> {
    let mut jobs = Vec::new();
    for job in Job::all(state_dir)? {
        let seen = job.read().or_else(|error| {
            if job.exists() {
                printer::warn(&format!("{error:#}"));
            }
            job.read_or_salvage()
        });
        jobs.extend(seen.ok().map(|seen| (job, seen.record)));
    }
    jobs.sort_by_key(|(_, record)| record.started_at);
    Ok(jobs)
}

fn list(state_dir: &Path, task: Option<&str>, as_json: bool) -> Result<()> {
    let records = read_all(state_dir)?.into_iter().map(|(_, record)| record);
    let is_wanted = |record: &JobRecord| {
        record.status != JobStatus::Running
            && task.is_none_or(|task| record.task.as_deref() == Some(task))
    };
    let records: Vec<_> = records.filter(is_wanted).map(JobRecord::redacted).collect();
    let text = match as_json {
        true => json_line(&records)?,
        false => records.iter().map(summary).collect(),
    };
    printer::print(&text)
}

fn print_output(job: &Job, output: &OutputArgs, as_json: bool) -> Result<()> {
    if output.follow {
        nesting::announce_job_wait();
    }
    let chosen = if output.stderr {
        Stream::Stderr
    } else {
        Stream::Stdout
    };
    let is_both = !(output.stdout || output.stderr || output.offset.is_some());
    // What outlives `run` writes to the agent's own streams, so its job has no logs.
    let open = |stream| File::open(job.log(stream)).or_else(|_| File::open("/dev/null"));
    let (mut first, mut second) = (
        open(chosen)?,
        is_both.then(|| open(Stream::Stderr)).transpose()?,
    );
    let offset = output.offset.unwrap_or(0);
    first.seek(SeekFrom::Start(offset))?;

    let mut copy = |stdout: &mut dyn Write, stderr: &mut dyn Write| loop {
        let record = job.read_or_salvage()?.record;
        io::copy(&mut first, stdout).and_then(|_| stdout.flush())?;
        second
            .as_mut()
            .map(|log| io::copy(log, stderr))
            .transpose()?;
        if !output.follow || record.status.is_over() {
            return anyhow::Ok(record);
        }
        thread::sleep(FOLLOW_PAUSE);
    };
    if !as_json {
        let kind = |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind);
        let record = match copy(&mut io::stdout(), &mut io::stderr()) {
            Err(error) if kind(&error) == Some(io::ErrorKind::BrokenPipe) => return Ok(()),
            record => record?,
        };
        record
            .output_error
            .inspect(|why| printer::warn(why.trim_start_matches("execgate: ")));
        return Ok(());
    }
    let (mut bytes, mut others) = (Vec::new(), Vec::new());
    let record = copy(&mut bytes, &mut others)?;
    if !record.status.is_over() {
        bytes.truncate(whole_end(&bytes).len());
    }
    let next_offset = offset + bytes.len() as u64;
    let (stdout, stderr) = if output.stderr {
        (others, bytes)
    } else {
        (bytes, others)
    };
    let reply = json!({
        "job_id": job.id,
        "status": record.status,
        "stdout": String::from_utf8_lossy(&stdout),
        "stderr": String::from_utf8_lossy(&stderr),
        "next_offset": next_offset,
        "output_error": record.output_error,
    });
    printer::print(&json_line(&reply)?)
}

fn send(job: &Job, text: String) -> Result<JobRecord> {
    let before = job.read()?.record;
    ensure!(
        !before.status.is_over(),
        "job {} has ended ({})",
        job.id,
        before.status.name()
    );
    ensure!(
        before.tty,
        "job {} has no terminal to type into; start it with --tty",
        job.id
    );
    job_owner::ensure_may_type(&job.id, &before)?;
    let ended = || format!("job {} has ended", job.id);
    job.request(&Control::Input(text))
        .ok()
        .with_context(ended)?;
    // Once it is taken, a `wait` no longer sees the prompt that it answers.
    Ok(job
        .wait(Some(SEND_LIMIT), |record| record.inputs > before.inputs)?
        .record)
}

fn prune(state_dir: &Path, older_than: Duration, as_json: bool) -> Result<()> {
    let mut pruned = Vec::new();
    for (job, record) in read_all(state_dir)? {
        let ended = record.ended_at.or(record.started_at).unwrap_or_default();
        // A supervisor stays for a moment after its last record.
        let lives_on = |record: &JobRecord| !record.status.is_over() || record.leftovers;
        let is_over = job
            .wait(Some(LEAVING_TIME), lives_on)
            .is_ok_and(|seen| !seen.is_supervised());
        if is_over && Timestamp::now().duration_since(ended).unsigned_abs() >= older_than {
            job.remove()
                .with_context(|| format!("cannot delete job {}", job.id))?;
            pruned.push(job.id);
        }
    }
    printer::print(&match as_json {
        true => json_line(&json!({ "pruned": pruned }))?,
        false => format!("deleted {} ended jobs\n", pruned.len()),
    })
}
