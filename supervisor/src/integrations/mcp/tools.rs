//! What each tool does.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use execgate_gate::proc::view::OwnView;
use execgate_policy::Decision;
use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{CallToolRequestParams, JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::caller::Caller;
use super::child::Work;
use super::command::ExecChild;
use super::elicitation::{self, RunOutcome, WaitingCalls};
use super::jobs::{self, flag, seconds_flag, switch};
use super::schema::{
    CheckCommand, CheckResult, JobOutput, JobStatusCall, KillJob, ListChanges, ListJobs, Mark,
    Page, Redo, RunCommand, SendToJob, Show, Undo, UndoOutcome, WaitForJob,
};
use super::{Connection, changes};
use crate::asking::forecast;
use crate::config::paths::resolve;
use crate::report::reply::ReplyBody;

pub fn list() -> Vec<Tool> {
    fn tool<Arguments: JsonSchema + 'static>(
        name: &'static str,
        read_only: bool,
        description: &'static str,
    ) -> Tool {
        let schema = schema_for_input::<Arguments>().unwrap_or_default();
        Tool::new(name, description, schema).annotate(ToolAnnotations::new().read_only(read_only))
    }
    let mut tools = vec![
        tool::<RunCommand>(
            "run_command",
            false,
            "Run a command in a new bash. One that runs long goes on as a job. \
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
        tool::<JobStatusCall>(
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
            "Wait until a job ends, asks for input, prints a line or opens a port.",
        )
        .with_output_schema::<ReplyBody>(),
        tool::<SendToJob>(
            "send_to_job",
            false,
            "Type into a job that was started with tty.",
        ),
        tool::<KillJob>(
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
    ];
    for tool in &mut tools {
        for schema in tool
            .output_schema
            .iter_mut()
            .chain([&mut tool.input_schema])
        {
            drop_formats(Arc::make_mut(schema));
        }
    }
    tools
}

/// Formats such as `uint64` are not JSON Schema's own, and the TypeScript client warns of each.
fn drop_formats(schema: &mut JsonObject) {
    schema.retain(|key, value| key != "format" || !value.is_string());
    (schema.values_mut().filter_map(Value::as_object_mut)).for_each(drop_formats);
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
    let arguments = Value::Object(request.arguments.clone().unwrap_or_default());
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
        "list_jobs" => jobs::list(caller, parse(arguments)?).await?,
        "job_status" => jobs::status(caller, parse(arguments)?).await?,
        "job_output" => jobs::output(caller, parse(arguments)?).await?,
        "wait_for_job" => jobs::wait(caller, parse(arguments)?).await?,
        "send_to_job" => jobs::send(caller, parse(arguments)?).await?,
        "kill_job" => jobs::kill(caller, parse(arguments)?).await?,
        "list_changes" => json!(changes::list(caller, parse(arguments)?).await?),
        "undo" => return Ok(Some(changes::undo(caller, parse(arguments)?).await?.into())),
        "redo" => return Ok(Some(changes::redo(caller, parse(arguments)?).await?.into())),
        "show" => json!(changes::show(caller, parse(arguments)?).await?),
        "mark" => json!(changes::mark(caller, parse(arguments)?).await?),
        _ => return Ok(None),
    })))
}

fn parse<T: DeserializeOwned>(arguments: Value) -> anyhow::Result<T> {
    serde_json::from_value(arguments).context("wrong arguments")
}

fn folder(connection: &Connection, cwd: Option<&PathBuf>) -> anyhow::Result<PathBuf> {
    let workspace = &connection.setup.workspace;
    let folder = cwd.map_or_else(|| workspace.clone(), |cwd| workspace.join(cwd));
    ensure!(folder.is_dir(), "cwd {} is not a folder", folder.display());
    Ok(folder)
}

async fn start_command(caller: &Caller<'_>, run: RunCommand) -> anyhow::Result<ExecChild> {
    let written = run.background_after.or(caller.written_threshold());
    let flags = [
        seconds_flag("timeout", run.timeout)?,
        seconds_flag("background-after", written.or(Some(caller.patience())))?,
        switch("tty", run.tty),
        flag("session", run.session.as_ref()),
        switch("here", run.session.is_some() && run.cwd.is_some()),
        flag("until", run.until),
        flag("until-port", run.until_port),
        switch("merge-output", run.merge_output),
    ];
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    let cwd = folder(caller.connection, run.cwd.as_ref())?;
    caller.forget_others_retries();
    let (command, stdin) = (run.command, run.stdin);
    ExecChild::start(caller, Work { command, stdin }, &cwd, &flags).await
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
