//! `execgate tasks`: list tasks, and see and reset their retry counts.

mod list;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use execgate_gate::nesting;
use execgate_gate::sys::exit;
use execgate_policy::{printable, quote};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::setup::{self, CommonOptions, Setup};
use crate::output::printer::{Printer, warn};
use crate::recording::recorder::Recorder;
use crate::report::task::{known_task, task_named};
use crate::store::audit::{LoggedVerdict, Notice};
use crate::store::tasks::{TaskRecord, TaskStore};
use list::ListedTask;

const CLEAR: &str = "clear";

#[derive(clap::Args)]
pub struct TasksArgs {
    #[command(subcommand)]
    action: TasksAction,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum TasksAction {
    /// List every task, newest last, with its running jobs and the room that it takes
    List {
        /// Every task is listed in any case
        #[arg(long, hide = true)]
        all: bool,
    },
    /// Show a task's retry counts
    Status {
        /// The task
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
    /// Clear the counts of a task and its parts, and let it go on if it was ended
    Reset {
        /// The task
        #[arg(allow_hyphen_values = true)]
        id: String,
        /// The policy that says where the audit log is [default: the policy in force]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// The audit log that is told of the reset [default: the policy's]
        #[arg(long, value_name = "FILE")]
        audit: Option<PathBuf>,
    },
    /// Delete old records; a task that was ended can then go on
    Prune {
        /// Keep the records that changed more recently than this
        #[arg(long, value_name = "SECONDS", default_value_t = 7 * 24 * 60 * 60)]
        older_than: u64,
    },
}

pub fn main(args: TasksArgs) -> Result<u8> {
    let state_dir = setup::state_dir()?;
    let store = TaskStore::new(&state_dir);
    let own = nesting::describe()?.map(|around| around.task.unwrap_or_default());
    let mut status = 0;
    let (value, text) = match args.action {
        TasksAction::List { all: _ } => {
            let (tasks, faults) = list::gather(&state_dir, own.as_deref())?;
            for fault in faults {
                warn(&format!("{fault:#}"));
                status = exit::FAILED;
            }
            let value = tasks.iter().map(ListedTask::to_json).collect();
            (value, list::describe_all(&tasks))
        }
        TasksAction::Status { id } => {
            let id = match known_task(&id, None) {
                // Programs rely on 0.1.0's answer that a task which has not begun is clear.
                Err(unknown) if args.json => {
                    warn(&format!("{unknown:#}"));
                    task_named(&id, None)?
                }
                known => known?,
            };
            let record = store.load(&id)?.unwrap_or_else(|| TaskRecord::new(&id));
            (
                to_json(&record),
                describe(&record, Some(self::status(&record))),
            )
        }
        TasksAction::Reset { id, policy, audit } => {
            let id = known_task(&id, None).or_else(|_| task_named(&id, None))?;
            let existed = store.reset_with_parts(&id)?;
            let options = CommonOptions {
                policy,
                audit,
                ..CommonOptions::default()
            };
            if let Err(error) = log_reset(&id, &options) {
                warn(&format!("the reset was not logged: {error:#}"));
            }
            let result = if existed { "is reset" } else { "had no record" };
            let text = format!("task {} {result}\n", printable(&quote(&id)));
            (json!({"task": id, "existed": existed}), text)
        }
        TasksAction::Prune { older_than } => {
            let removed = store.prune(Duration::from_secs(older_than), own.as_deref())?;
            let text = format!("deleted {removed} task record(s)\n");
            (json!({"removed": removed}), text)
        }
    };
    let mut out = Printer::new();
    if args.json {
        out.json(&value)?;
    } else {
        out.text(&text)?;
    }
    out.flush()?;
    Ok(status)
}

fn log_reset(task: &str, options: &CommonOptions) -> Result<()> {
    let notice = Notice {
        task: Some(task),
        message: Some("The task's retry counts were cleared."),
        ..Notice::default()
    };
    Recorder::new(&Setup::load(options)?).note(LoggedVerdict::Reset, &notice)
}

fn status(record: &TaskRecord) -> &'static str {
    match record.ended {
        Some(_) => "ended",
        None if record.is_counting() => "counting",
        None => CLEAR,
    }
}

fn to_json(record: &TaskRecord) -> Value {
    let counts = record.counts.iter().map(
        |count| json!({"rule": count.rule, "program": count.program, "retries": count.retries}),
    );
    json!({
        "task": record.task,
        "status": status(record),
        "updated": (record.updated != Timestamp::UNIX_EPOCH).then_some(record.updated),
        "quiet_commands": record.quiet_commands,
        "counts": counts.collect::<Value>(),
    })
}

fn describe(record: &TaskRecord, status: Option<&str>) -> String {
    let status = status.map(|it| format!(": {it}")).unwrap_or_default();
    let mut text = format!("{}{status}\n", printable(&quote(&record.task)));
    for count in &record.counts {
        let (program, rule) = (printable(&count.program), printable(&count.rule));
        let noun = if count.retries == 1 {
            "retry"
        } else {
            "retries"
        };
        text += &format!("  {} {noun} of {program}, rule {rule}\n", count.retries);
    }
    text
}
