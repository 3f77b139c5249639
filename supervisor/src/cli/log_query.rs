//! Choosing a log and the entries in it, for the verbs that read one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use execgate_gate::nesting::{is_part_named, is_within};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

use crate::config::setup::{CommonOptions, Setup};
use crate::output::time::parse_moment;
use crate::report::task::{known_task, task_named};
use crate::store::audit::{AuditEntry, AuditReader};

// The arguments that `log` and `learn` share.
#[derive(clap::Args)]
pub struct LogQuery {
    /// The audit log to read, or - for stdin [default: the one that `run` would write]
    #[arg(value_name = "LOG", conflicts_with = "audit")]
    file: Option<PathBuf>,
    /// Only entries since a UTC date or time (2030-01-31, 2030-01-31T09:00) or an age (90s, 2h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    #[command(flatten)]
    pub options: CommonOptions,
}

impl LogQuery {
    fn named(&self) -> Option<&Path> {
        self.file.as_deref().or(self.options.audit.as_deref())
    }

    pub fn path<'a>(&'a self, setup: &'a Setup) -> &'a Path {
        self.named().unwrap_or(&setup.audit_file)
    }

    /// Opens the log, and settles which task is meant. A log that was named must exist, unless the
    /// caller `waits` for it.
    pub fn open(&mut self, setup: &Setup, waits: bool) -> Result<AuditReader> {
        let path = self.path(setup);
        let reader = AuditReader::open(path)?;
        ensure!(
            reader.exists() || waits || self.named().is_none(),
            "there is no audit log at {}",
            path.display()
        );
        if let Some(name) = &self.options.task {
            let workspace = self.options.workspace.as_deref();
            let named = task_named(name, workspace)?;
            // The log may be another machine's. A pipe cannot be read twice, and a task that is
            // waited for need not have begun.
            let task = match known_task(name, workspace) {
                Ok(known) if known == named => known,
                _ if waits || reader.is_pipe() => named,
                known => task_in_log(path, named)?.map_or(known, Ok)?,
            };
            self.options.task = Some(task);
        }
        Ok(reader)
    }

    /// Whether `entry` is of the task and the time asked for.
    pub fn admits(&self, entry: &AuditEntry) -> bool {
        let task = &self.options.task;
        (task.is_none() || is_within(entry.task.as_deref(), task.as_deref()))
            && self.since.is_none_or(|time| entry.time >= time)
    }
}

/// The task of that name, or else the one part that was begun with it.
fn task_in_log(log: &Path, name: String) -> Result<Option<String>> {
    let (mut reader, mut parts) = (AuditReader::open(log)?, BTreeSet::new());
    while let Some(entry) = reader.next_entry()? {
        if is_within(entry.task.as_deref(), Some(&name)) {
            return Ok(Some(name));
        }
        parts.extend(entry.task.filter(|task| is_part_named(task, &name)));
    }
    Ok(parts.pop_first().filter(|_| parts.is_empty()))
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        let age = text.parse::<Span>()?.abs();
        Timestamp::now().checked_sub(age.to_duration(SpanRelativeTo::days_are_24_hours())?)
    };
    parse_moment(text, &Timestamp::now().to_zoned_datetime(TimeZone::UTC))
        .or_else(|| ago().ok())
        .ok_or("write a date (2030-01-31), a time (2030-01-31T09:00) or an age (90s, 2h, 7d)")
}
