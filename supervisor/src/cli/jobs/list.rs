//! `execgate jobs list`.

use anyhow::Result;
use execgate_policy::printable;
use serde::Serialize;

use super::policies::PolicyComparison;
use super::reach::Own;
use crate::config::setup::CommonOptions;
use crate::output::printer;
use crate::output::text::{clip, json_line};
use crate::output::time::clock;
use crate::store::jobs::{JobRecord, JobStatus};

const SHOWN_COMMAND_BYTES: usize = 100;

#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    own: Own,
}

#[derive(Serialize)]
struct ListedJob {
    #[serde(flatten)]
    record: JobRecord,
    /// Whether it still runs, under a policy that has changed since.
    policy_outdated: bool,
}

pub fn main(args: &ListArgs, options: &CommonOptions) -> Result<()> {
    let jobs = args.own.find_all(options, true)?;
    let (mut listed, mut policies) = (Vec::new(), PolicyComparison::new(options));
    for (_, record) in jobs {
        if record.status == JobStatus::Running {
            continue;
        }
        let policy_outdated = record.goes_on() && policies.differs(&record);
        listed.push(ListedJob {
            record: record.redacted(),
            policy_outdated,
        });
    }
    let describe = |job: &ListedJob| line(&job.record, job.policy_outdated);
    printer::print(&match options.json {
        true => json_line(&listed)?,
        false => listed.iter().map(describe).collect(),
    })
}

pub fn summary(record: &JobRecord) -> String {
    line(record, false)
}

fn line(record: &JobRecord, policy_outdated: bool) -> String {
    let mut state = match record.exit_code {
        _ if record.prompt.is_some() => "waiting for input".to_owned(),
        Some(code) if record.status.is_over() => format!("{} (exit {code})", record.status.name()),
        _ => record.status.name(),
    };
    state.extend(record.leftovers.then_some(", leftovers"));
    state.extend(policy_outdated.then_some(", older policy"));
    let started = clock(record.started_at.unwrap_or_default());
    let command = printable(clip(&record.command, SHOWN_COMMAND_BYTES));
    let id = record.job_id.as_deref().unwrap_or_default();
    format!("{id}  {state:<22}  {started}  {command}\n")
}
