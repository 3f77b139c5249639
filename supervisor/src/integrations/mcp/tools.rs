//! What each tool does.

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use execgate_gate::proc::files::open_regular;
use execgate_gate::proc::view::OwnView;
use execgate_policy::Decision;
use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{CallToolRequestParams, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::caller::Caller;
use super::command::ExecChild;
use super::elicitation::{self, RunOutcome, WaitingCalls};
use super::schema::{
    CheckCommand, CheckResult, JobList, JobOutput, ListChanges, ListJobs, Mark, OneJob, PAGE_BYTES,
    Page, Redo, RunCommand, SendToJob, Show, Undo, UndoOutcome, WaitForJob,
};
use super::wording::name_tools;
use super::{Connection, changes, child};
use crate::asking::forecast;
use crate::config::paths::resolve;
use crate::report::reply::{ReplyBody, whole_end};
use crate::store::jobs::{self, Stream};

pub fn list() -> Vec<Tool> {
    fn tool<Arguments: JsonSchema + 'static>(
        name: &'static str,
        read_only: bool,
        description: &'static str,
    ) -> Tool {
        let schema = schema_for_input::<Arguments>().unwrap_or_default();
        Tool::new(name, description, schema).annotate(ToolAnnotations::new().read_only(read_only))
    }
    vec![
        tool::<RunCommand>(
            "run_command",
            false,
            "Run a command in a new bash, with stdin closed. One that runs long goes on as a job. \
             If the policy refuses something, follow its message: retrying ends the task.",
        )
        .with_output_schema::<ReplyBody>(),
        tool::<CheckCommand>(
            "check_command",
            true,
            "Ask whether the policy allows a command. Nothing runs, and it is not a retry.",
        )
        .with_output_schema::<CheckResult>(),
        tool::<ListJobs>("list_jobs", true, "List this task's jobs."),
        tool::<OneJob>(
            "job_status",
            true,
            "Get a job's state and its output so far.",
        )
        .with_output_schema::<ReplyBody>(),
        tool::<JobOutput>(
            "job_output",
            true,
            "Read a job's whole output, a page at a time.",
        )
        .with_output_schema::<Page>(),
        tool::<WaitForJob>(
            "wait_for_job",
            true,
            "Wait until a job ends or asks for input, and get its result.",
        )
        .with_output_schema::<ReplyBody>(),
        tool::<SendToJob>(
            "send_to_job",
            false,
            "Type a line into a job that was started with tty.",
        ),
        tool::<OneJob>(
            "kill_job",
            false,
            "End a job and everything that it started. Its output is kept.",
        ),
        tool::<ListChanges>(
            "list_changes",
            true,
            "List the files that this task's commands deleted, modified, moved or created, newest step first.",
        ),
        tool::<Undo>(
            "undo",
            false,
            "Take back this task's newest step that is not undone, or those named. Old files \
             return, created ones go, and later edits stay.",
        ),
        tool::<Redo>(
            "redo",
            false,
            "Reverse the newest undo. Options as for undo.",
        ),
        tool::<Show>(
            "show",
            true,
            "Read a text file as it was before a step, by default the last that changed it.",
        ),
        tool::<Mark>("mark", false, "Name this moment, for undo's `to`."),
    ]
}

pub enum ToolResult {
    /// Of `run_command`.
    Ran(RunOutcome),
    /// Of a tool that could not do what it was asked.
    Failed(Value),
    Other(Value),
}

impl From<UndoOutcome> for ToolResult {
    fn from(outcome: UndoOutcome) -> Self {
        match outcome.result.has_effect() && outcome.result.failed.is_empty() {
            true => Self::Other(json!(outcome)),
            false => Self::Failed(json!(outcome)),
        }
    }
}

/// The tool's result; None if there is no such tool.
pub async fn call(
    caller: &Caller<'_>,
    waiting_calls: &WaitingCalls,
    request: &CallToolRequestParams,
) -> anyhow::Result<Option<ToolResult>> {
    let connection = caller.connection;
    let arguments = Value::Object(request.arguments.clone().unwrap_or_default());
    let own = || format!("--task={}", caller.task);
    Ok(Some(ToolResult::Other(match &*request.name {
        "run_command" => {
            let command = match &request.request_state {
                Some(state) => elicitation::resume(caller, waiting_calls, request, state).await?,
                None => start_command(caller, parse(arguments)?).await?,
            };
            let outcome = elicitation::follow(caller, waiting_calls, request, command).await?;
            return Ok(Some(ToolResult::Ran(outcome)));
        }
        "check_command" => check_command(caller, &parse(arguments)?)?,
        "list_jobs" => {
            let ListJobs { all } = parse(arguments)?;
            let flags = [own(), "--own".to_owned()];
            json!(JobList {
                jobs: child::ask_jobs("list", if all { &[] } else { &flags }, &[]).await?,
            })
        }
        "job_status" => {
            job_reply("status", &[own()], &[&parse::<OneJob>(arguments)?.job_id]).await?
        }
        "job_output" => {
            let request: JobOutput = parse(arguments)?;
            job_reply("status", &[own()], &[&request.job_id]).await?;
            job_output(connection, &request)?
        }
        "wait_for_job" => {
            let WaitForJob { job_id, timeout } = parse(arguments)?;
            let timeout = seconds_flag("timeout", timeout)?;
            job_reply(
                "wait",
                &Vec::from_iter(timeout.into_iter().chain([own()])),
                &[&job_id],
            )
            .await?
        }
        "send_to_job" => {
            let SendToJob { job_id, text } = parse(arguments)?;
            job_reply("send", &[own()], &[&job_id, &text]).await?
        }
        "kill_job" => {
            let OneJob { job_id } = parse(arguments)?;
            job_reply("kill", &[own()], &[&job_id]).await?
        }
        "list_changes" => json!(changes::list(caller, parse(arguments)?).await?),
        "undo" => return Ok(Some(changes::undo(caller, parse(arguments)?).await?.into())),
        "redo" => return Ok(Some(changes::redo(caller, parse(arguments)?).await?.into())),
        "show" => json!(changes::show(caller, parse(arguments)?).await?),
        "mark" => json!(changes::mark(caller, parse(arguments)?).await?),
        _ => return Ok(None),
    })))
}

/// The reply of `execgate jobs VERB` about one job.
pub async fn job_reply(verb: &str, flags: &[String], operands: &[&str]) -> anyhow::Result<Value> {
    let mut reply: Value = child::ask_jobs(verb, flags, operands).await?;
    if let Some(Value::String(message)) = reply.get_mut("message") {
        *message = name_tools(message);
    }
    Ok(reply)
}

fn parse<T: DeserializeOwned>(arguments: Value) -> anyhow::Result<T> {
    serde_json::from_value(arguments).context("wrong arguments")
}

fn flag(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    value.map(|value| format!("--{name}={value}"))
}

fn seconds_flag(name: &str, seconds: Option<f64>) -> anyhow::Result<Option<String>> {
    let is_valid = seconds.is_none_or(|seconds| Duration::try_from_secs_f64(seconds).is_ok());
    ensure!(
        is_valid,
        "{} must be a number of seconds, 0 or more",
        name.replace('-', "_")
    );
    Ok(flag(name, seconds))
}

fn folder(connection: &Connection, cwd: Option<&PathBuf>) -> anyhow::Result<PathBuf> {
    let workspace = &connection.setup.workspace;
    let folder = cwd.map_or_else(|| workspace.clone(), |cwd| workspace.join(cwd));
    ensure!(folder.is_dir(), "cwd {} is not a folder", folder.display());
    Ok(folder)
}

async fn start_command(caller: &Caller<'_>, run: RunCommand) -> anyhow::Result<ExecChild> {
    let flags = [
        seconds_flag("timeout", run.timeout)?,
        seconds_flag("background-after", run.background_after)?,
        run.tty.then(|| "--tty".to_owned()),
    ];
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    let cwd = folder(caller.connection, run.cwd.as_ref())?;
    caller.forget_others_retries();
    ExecChild::start(caller, &run.command, &cwd, &flags).await
}

fn check_command(caller: &Caller, check: &CheckCommand) -> anyhow::Result<Value> {
    let setup = &caller.connection.setup;
    let cwd = Some(resolve(&folder(caller.connection, check.cwd.as_ref())?));
    let decided = setup
        .policy
        .decide_command(&check.command, &setup.context(&OwnView { cwd }));
    let (verdict, unknown) = match (&decided.decision, decided.deferred) {
        (Decision::Deny(_), _) => ("deny", None),
        (Decision::Ask(rule), _)
            if forecast::would_stop(setup, &check.command, rule, caller.can_ask()) =>
        {
            ("ask", None)
        }
        (Decision::Allow | Decision::Warn(_) | Decision::Ask(_), None) => ("allow", None),
        (Decision::Allow | Decision::Warn(_) | Decision::Ask(_), unknown) => ("defer", unknown),
    };
    let rule = decided.decision.rule();
    Ok(json!(CheckResult {
        verdict,
        rule: rule.map(|rule| rule.rule.clone()),
        message: unknown.or_else(|| rule.map(|rule| rule.message.clone())),
    }))
}

fn job_output(connection: &Connection, request: &JobOutput) -> anyhow::Result<Value> {
    let job = jobs::Job::find(&connection.setup.state_dir, &request.job_id)?;
    let log = job.log(if request.stderr {
        Stream::Stderr
    } else {
        Stream::Stdout
    });
    let is_over = job.read()?.record.status.is_over();
    let mut bytes = Vec::new();
    open_regular(&log)
        .and_then(|mut file| {
            file.seek(SeekFrom::Start(request.offset))?;
            file.take(PAGE_BYTES as u64 + 1).read_to_end(&mut bytes)
        })
        .with_context(|| format!("cannot read {}", log.display()))?;
    let more = bytes.len() > PAGE_BYTES;
    bytes.truncate(PAGE_BYTES);
    let page = if more || !is_over {
        whole_end(&bytes)
    } else {
        &bytes
    };
    Ok(json!(Page {
        text: String::from_utf8_lossy(page).into_owned(),
        next_offset: request.offset + page.len() as u64,
        more,
    }))
}
