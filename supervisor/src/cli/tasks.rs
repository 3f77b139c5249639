//! `execgate tasks`: list tasks, and see and reset their retry counts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use execgate_gate::nesting;
use execgate_gate::sys::exit;
use execgate_policy::{printable, quote};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::setup::{self, CommonOptions, Setup};
use crate::output::printer::{Printer, warn};
use crate::output::text::{clip, plural};
use crate::output::time::clock_and_age;
use crate::recording::recorder::Recorder;
use crate::report::task::{known_task, task_named};
use crate::store::audit::{LoggedVerdict, Notice};
use crate::store::history::{HistoryReader, TaskActivity};
use crate::store::tasks::{TaskRecord, TaskStore};

const RECENT_TASKS: usize = 10;
const SHOWN_COMMAND_BYTES: usize = 60;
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
    /// List the recent tasks of all workspaces, newest last
    List {
        /// List every task, as --json does
        #[arg(long)]
        all: bool,
    },
    /// Show a task's retry counts
    Status {
        /// The task
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
    /// Clear a task's counts, and let it go on if it was ended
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
    let mut status = 0;
    let (value, text) = match args.action {
        TasksAction::List { all } => {
            let (tasks, faults) = listed_tasks(&state_dir)?;
            for fault in faults {
                warn(&format!("{fault:#}"));
                status = exit::FAILED;
            }
            let text = describe_list(&tasks, if all { usize::MAX } else { RECENT_TASKS });
            (tasks.iter().map(ListedTask::to_json).collect(), text)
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
            let id = task_named(&id, None)?;
            let existed = store.reset(&id)?;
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
            let removed = store.prune(Duration::from_secs(older_than))?;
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

/// A task with its retry counts, and with what the history has of it.
struct ListedTask {
    record: TaskRecord,
    activity: Option<TaskActivity>,
}

impl ListedTask {
    fn time(&self) -> Timestamp {
        let activity = self.activity.as_ref();
        activity.map_or(self.record.updated, |one| one.active)
    }

    fn to_json(&self) -> Value {
        let (mut value, activity) = (to_json(&self.record), self.activity.as_ref());
        value["workspace"] = json!(activity.map(|one| &one.workspace));
        value["active"] = json!(activity.map(|one| one.active));
        value["command"] = json!(activity.and_then(|one| one.command.as_ref()));
        value
    }
}

/// Oldest first, and then why any records could not be read.
fn listed_tasks(state_dir: &Path) -> Result<(Vec<ListedTask>, Vec<anyhow::Error>)> {
    let (mut tasks, mut faults) = (BTreeMap::new(), Vec::new());
    let listed = |record| ListedTask {
        record,
        activity: None,
    };
    for record in TaskStore::new(state_dir).list()? {
        match record {
            Ok(record) => drop(tasks.insert(record.task.clone(), listed(record))),
            Err(fault) => faults.push(fault),
        }
    }
    let history = HistoryReader::open(state_dir).and_then(|mut history| history.tasks());
    let history = history.map_err(|fault| faults.push(fault));
    let enclosing = nesting::describe()?;
    let is_visible = |one: &TaskActivity| {
        (enclosing.as_ref()).is_none_or(|around| around.task.as_ref() == Some(&one.task))
    };
    for activity in history.into_iter().flatten().filter(is_visible) {
        let task = tasks.entry(activity.task.clone());
        let task = task.or_insert_with_key(|id| listed(TaskRecord::new(id)));
        task.activity = Some(activity);
    }
    let mut tasks = Vec::from_iter(tasks.into_values());
    tasks.sort_by_key(ListedTask::time);
    Ok((tasks, faults))
}

/// An ended task is listed however old it is, since it waits for a person.
fn describe_list(tasks: &[ListedTask], most: usize) -> String {
    let (old, recent) = tasks.split_at(tasks.len().saturating_sub(most));
    let (ended, hidden): (Vec<_>, Vec<_>) = old.iter().partition(|it| it.record.ended.is_some());
    let mut text = match hidden.len() {
        _ if tasks.is_empty() => "no tasks are recorded\n".to_owned(),
        0 => String::new(),
        count => format!(
            "{} left out; --all lists them\n",
            plural(count, "older task")
        ),
    };
    for task in ended.into_iter().chain(recent) {
        // In a list of runs, "clear" would read as "nothing was lost".
        let shown = Some(status(&task.record)).filter(|&status| status != CLEAR);
        text += &describe(&task.record, shown);
        if let Some(one) = &task.activity {
            let command = clip(
                one.command.as_deref().unwrap_or_default(),
                SHOWN_COMMAND_BYTES,
            );
            let (time, place) = (clock_and_age(one.active), quote(&one.workspace));
            text += &format!(
                "  {}\n",
                printable(&format!("{time} in {place}: {command}"))
            );
        }
    }
    text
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
