//! `execgate jobs wait` and `execgate jobs status`.

use std::time::Duration;

use anyhow::Result;

use super::find;
use super::list::summary;
use super::since::Since;
use crate::cli::limits::seconds;
use crate::cli::until::UntilArgs;
use crate::config::setup::CommonOptions;
use crate::output::printer;
use crate::report::reply::Reply;
use crate::store::jobs::Waited;
use crate::supervise::wait_deadline;

#[derive(clap::Args)]
pub struct StatusArgs {
    id: String,
    #[command(flatten)]
    since: Since,
}

#[derive(clap::Args)]
pub struct WaitArgs {
    #[command(flatten)]
    job: StatusArgs,
    #[command(flatten)]
    until: UntilArgs,
    /// Return after this long even if the job still runs
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

pub fn status(args: &StatusArgs, options: &CommonOptions) -> Result<()> {
    let job = find(&args.id, options)?;
    let since = args.since.cursor(&job)?;
    let now = Waited::at_once(&job, job.read()?.record.redacted())?;
    let reply = Reply::after_wait(now, job, since, None);
    if !options.json {
        printer::print(&summary(&reply.record))?;
    }
    reply.print(options.json)
}

pub fn main(args: &WaitArgs, options: &CommonOptions) -> Result<u8> {
    let job = find(&args.job.id, options)?;
    let since = args.job.since.cursor(&job)?;
    let deadline = wait_deadline(args.timeout);
    let until = args.until.reason();
    let mut waited = match &until {
        Some(until) => job.wait_until(until, since, deadline)?,
        None => job.wait_for_result(deadline)?,
    };
    waited.record = waited.record.redacted();
    let reply = Reply::after_wait(waited, job, since, until.as_ref());
    reply.print(options.json)?;
    Ok(reply.record.exit_status())
}
