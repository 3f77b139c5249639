//! `execgate jobs`: follow, answer and end background jobs.

mod kill;
mod list;
mod output;
mod prune;
mod send;
mod wait;

use anyhow::Result;

use crate::config::setup::{self, CommonOptions};
use crate::output::printer;
use crate::report::reply::Reply;
use crate::store::jobs::{Job, JobRecord};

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
    Status(wait::StatusArgs),
    /// Print a job's whole output: its stdout on stdout, and its stderr on stderr
    Output(output::OutputArgs),
    /// Sleep until a job ends or asks for input, and exit as it did (75 if it still runs)
    Wait(wait::WaitArgs),
    /// Type a line into a job that was started with --tty
    Send(send::SendArgs),
    /// End a job's whole process tree, and return once it is gone
    Kill(kill::KillArgs),
    /// Delete the records and output of jobs that have ended
    Prune(prune::PruneArgs),
}

pub fn main(JobsArgs { action, options }: JobsArgs) -> Result<u8> {
    match action {
        JobsAction::List => list::main(&options)?,
        JobsAction::Status(args) => wait::status(&args, &options)?,
        JobsAction::Output(args) => output::main(&args, &options)?,
        JobsAction::Wait(args) => return wait::main(&args, &options),
        JobsAction::Send(args) => send::main(args, &options)?,
        JobsAction::Kill(args) => kill::main(&args, &options)?,
        JobsAction::Prune(args) => prune::main(&args, &options)?,
    }
    Ok(0)
}

/// Every verb that is given an id gets its job here.
fn find(id: &str, _options: &CommonOptions) -> Result<Job> {
    Job::find(&setup::state_dir()?, id)
}

/// Says how a job stands after a verb has changed it.
fn show(job: Job, record: JobRecord, options: &CommonOptions) -> Result<()> {
    let reply = Reply::new(record.redacted(), Some(job)).with_present_screen();
    match options.json {
        true => reply.print(true),
        false => printer::print(&list::summary(&reply.record)),
    }
}
