//! `execgate jobs prune`.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;

use super::policies::PolicyComparison;
use super::reach::find_all;
use crate::cli::limits::seconds;
use crate::config::setup::CommonOptions;
use crate::output::printer;
use crate::output::text::json_line;

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Keep the jobs that ended less than this long ago
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    older_than: Option<Duration>,
}

pub fn main(args: &PruneArgs, options: &CommonOptions) -> Result<()> {
    let older_than = args.older_than.unwrap_or_default();
    let (mut pruned, mut policies) = (Vec::new(), PolicyComparison::new(options));
    for (job, record) in find_all(options)? {
        let ended = record.ended_at.or(record.started_at).unwrap_or_default();
        let is_old = Timestamp::now().duration_since(ended).unsigned_abs() >= older_than;
        let is_strangers = options.policy.is_some() && policies.differs(&record);
        if is_old && !is_strangers && job.outwait_supervisor() {
            job.remove()
                .with_context(|| format!("cannot delete job {}", job.id))?;
            pruned.push(job.id);
        }
    }
    printer::print(&match options.json {
        true => json_line(&json!({ "pruned": pruned }))?,
        false => format!("deleted {} ended jobs\n", pruned.len()),
    })
}
