//! `execgate jobs output`.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::find;
use crate::config::setup::CommonOptions;
use crate::output::printer;
use crate::output::text::json_line;
use crate::report::reply::whole_end;
use crate::store::jobs::{Job, Stream};
use crate::supervise::wait_deadline;

const FOLLOW_PAUSE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct OutputArgs {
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

pub fn main(args: &OutputArgs, options: &CommonOptions) -> Result<()> {
    print_output(&find(&args.id, options)?, args, options.json)
}

fn print_output(job: &Job, output: &OutputArgs, as_json: bool) -> Result<()> {
    let deadline = output.follow.then(|| wait_deadline(None)).flatten();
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
        if deadline.is_some_and(|at| at <= Instant::now()) {
            printer::warn(&format!("job {} is still running", job.id));
            return Ok(record);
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
