//! `execgate learn`: an allowlist from the audit log of a trusted run.

use anyhow::{Result, ensure};
use serde_json::json;

use super::log_query::LogQuery;
use crate::config::setup::Setup;
use crate::learn::Learner;
use crate::output::printer::{print, warn};
use crate::output::text::json_line;
use crate::store::audit::{GapMarker, LoggedVerdict, rotated};

/// The policy was written, but part of the run would not pass.
const INCOMPLETE: u8 = 1;

#[derive(clap::Args)]
#[command(mut_arg("task", |arg| arg.help("Only this task's entries")))]
#[command(mut_arg("audit_allowed", |arg| arg.hide(true)))]
pub struct LearnArgs {
    #[command(flatten)]
    query: LogQuery,
}

pub fn main(LearnArgs { mut query }: LearnArgs) -> Result<u8> {
    let setup = Setup::load(&query.options)?;
    let mut reader = query.open(&setup, false)?;
    let mut learner = Learner::new(&setup);
    let (mut lost, mut first) = (0_u64, None);
    let mut is_oldest = true;
    let mut starts_the_log = false;
    let (mut allowed, mut denied, mut truncated) = (0, 0, 0);
    while let Some(entry) = reader.next_entry()? {
        let is_admitted = query.admits(&entry);
        starts_the_log |= std::mem::take(&mut is_oldest) && is_admitted;
        if !is_admitted {
            continue;
        }
        first.get_or_insert(entry.time);
        lost = lost.saturating_add(entry.lost_before);
        match entry.verdict {
            LoggedVerdict::Ask
            | LoggedVerdict::Approve
            | LoggedVerdict::Reject
            | LoggedVerdict::Reset
            | LoggedVerdict::Undo => {}
            LoggedVerdict::Deny => denied += 1,
            LoggedVerdict::Allow | LoggedVerdict::Warn => {
                allowed += 1;
                truncated += u64::from(entry.truncated);
                learner.add(&entry)?;
            }
        }
    }
    reader.report_skipped();
    ensure!(
        allowed > 0,
        "the audit log has no allowed exec to learn from; \
         record a run with `execgate run --audit-allowed --audit FILE -- PROGRAM`"
    );
    let lesson = learner.finish()?;

    let mut notes = Vec::new();
    let log = query.path(&setup);
    let gap = GapMarker::of(log, &setup.state_dir).time();
    if lost > 0 || gap >= first {
        notes.push("the log is incomplete: entries were lost because it could not be written, so programs may be missing".to_owned());
    }
    if starts_the_log && rotated(log, setup.policy.settings().audit.keep.max(1)).exists() {
        notes.push(
            "the log has as many files as [audit] keep allows, so the start of the run may be gone"
                .to_owned(),
        );
    }
    if denied > 0 {
        notes.push(format!("{denied} refused command(s) were not learned"));
    }
    if truncated > 0 {
        notes.push(format!("{truncated} command(s) were logged only in part"));
    }
    for rule in &lesson.rules_off {
        notes.push(format!("the run broke rule {rule}, so it is switched off"));
    }
    for line in &lesson.refused {
        notes.push(format!("still {}", line.trim_start_matches("execgate: ")));
    }
    if query.options.json {
        print(&json_line(
            &json!({"policy": lesson.policy, "notes": notes}),
        )?)?;
    } else {
        print(&lesson.policy)?;
        notes.iter().for_each(|note| warn(note));
    }
    Ok(if lesson.refused.is_empty() {
        0
    } else {
        INCOMPLETE
    })
}
