//! `execgate jobs prune`.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;

use super::reach::find_all;
use crate::cli::limits::seconds;
use crate::config::setup::CommonOptions;
use crate::output::printer;
use crate::output::text::json_line;
use crate::store::jobs::JobRecord;

const LEAVING_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Keep the jobs that ended less than this long ago
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    older_than: Option<Duration>,
}

pub fn main(args: &PruneArgs, options: &CommonOptions) -> Result<()> {
    let older_than = args.older_than.unwrap_or_default();
    let mut pruned = Vec::new();
    for (job, record) in find_all(options)? {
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
    printer::print(&match options.json {
        true => json_line(&json!({ "pruned": pruned }))?,
        false => format!("deleted {} ended jobs\n", pruned.len()),
    })
}
