//! `execgate jobs wait` and `execgate jobs status`.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::find;
use super::list::summary;
use crate::cli::limits::seconds;
use crate::config::setup::CommonOptions;
use crate::output::printer;
use crate::report::reply::Reply;
use crate::store::jobs::JobRecord;
use crate::supervise::wait_deadline;

#[derive(clap::Args)]
pub struct StatusArgs {
    id: String,
}

#[derive(clap::Args)]
pub struct WaitArgs {
    id: String,
    /// Return after this long even if the job still runs
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

pub fn status(args: &StatusArgs, options: &CommonOptions) -> Result<()> {
    let job = find(&args.id, options)?;
    let reply = Reply::new(job.read()?.record.redacted(), Some(job));
    if !options.json {
        printer::print(&summary(&reply.record))?;
    }
    reply.print(options.json)
}

pub fn main(args: &WaitArgs, options: &CommonOptions) -> Result<u8> {
    let job = find(&args.id, options)?;
    let limit = wait_deadline(args.timeout).map(|at| at.duration_since(Instant::now()));
    let is_done = |record: &JobRecord| record.status.is_over() || record.prompt.is_some();
    let record = job.wait(limit, is_done)?.record.redacted();
    let reply = Reply::new(record, Some(job));
    reply.print(options.json)?;
    Ok(reply.record.exit_status())
}
