//! `execgate jobs`: follow, answer and end background jobs.

mod kill;
mod list;
mod output;
mod policies;
mod prune;
mod reach;
mod send;
mod since;
mod wait;

use std::path::PathBuf;

use anyhow::Result;

use crate::config::setup::{CommonOptions, Setup};
use crate::output::printer;
use crate::report::reply::Reply;
use crate::store::jobs::{Cursor, Job, JobRecord, Waited};
use reach::find;

#[derive(clap::Args)]
pub struct JobsArgs {
    #[command(subcommand)]
    action: JobsAction,
    /// Only the jobs of this task and of its parts
    #[arg(long, global = true, value_name = "ID")]
    task: Option<String>,
    /// Only the jobs in this folder
    #[arg(long, global = true, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Point out the jobs that run under another policy than this; `prune` keeps such jobs
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum JobsAction {
    /// List jobs, oldest first
    List(list::ListArgs),
    /// Show how a job stands, with the head and tail of its output
    Status(wait::StatusArgs),
    /// Print a job's whole output: its stdout on stdout, and its stderr on stderr
    Output(output::OutputArgs),
    /// Sleep until a job ends, asks for input or gives you another reason, and exit as it did (75 if it still runs)
    Wait(wait::WaitArgs),
    /// Type a line into a job that was started with --tty
    Send(send::SendArgs),
    /// End a job, or all of a task's, and return once the processes are gone
    Kill(kill::KillArgs),
    /// Delete the records and output of jobs that have ended
    Prune(prune::PruneArgs),
}

pub fn main(args: JobsArgs) -> Result<u8> {
    let options = CommonOptions {
        task: args.task,
        workspace: args.workspace,
        policy: args.policy,
        json: args.json,
        ..CommonOptions::default()
    };
    // A policy that is broken must not keep anybody from ending a job.
    if options.policy.is_some() && !matches!(args.action, JobsAction::Kill(_)) {
        Setup::load(&options)?;
    }
    match args.action {
        JobsAction::List(args) => list::main(&args, &options)?,
        JobsAction::Status(args) => wait::status(&args, &options)?,
        JobsAction::Output(args) => return output::main(&args, &options),
        JobsAction::Wait(args) => return wait::main(&args, &options),
        JobsAction::Send(args) => send::main(args, &options)?,
        JobsAction::Kill(args) => kill::main(&args, &options)?,
        JobsAction::Prune(args) => prune::main(&args, &options)?,
    }
    Ok(0)
}

/// Says how a job stands after a verb has changed it.
fn show(job: Job, record: JobRecord, since: Cursor, options: &CommonOptions) -> Result<()> {
    let reply = Reply::after_wait(Waited::at_once(&job, record.redacted())?, job, since, None);
    match options.json {
        true => reply.print(true),
        false => printer::print(&list::summary(&reply.record)),
    }
}
