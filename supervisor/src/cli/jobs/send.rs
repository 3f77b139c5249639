//! `execgate jobs send`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::since::Since;
use super::{find, show};
use crate::config::setup::CommonOptions;
use crate::outermost::job_owner;
use crate::store::jobs::{Control, Job, JobRecord};

const SEND_LIMIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct SendArgs {
    id: String,
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Do not add a newline
    #[arg(long)]
    no_newline: bool,
    #[command(flatten)]
    since: Since,
}

pub fn main(args: SendArgs, options: &CommonOptions) -> Result<()> {
    let job = find(&args.id, options)?;
    let since = args.since.cursor(&job)?;
    let record = send(
        &job,
        if args.no_newline {
            args.text
        } else {
            args.text + "\n"
        },
    )?;
    show(job, record, since, options)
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
