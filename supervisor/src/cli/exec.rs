//! `execgate exec`: run one agent command, captured, and detached if it runs long.

use std::env;
use std::ffi::OsString;
use std::os::unix::net::UnixStream;

use anyhow::ensure;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::split_words;

use super::limits::Limits;
use super::until::UntilArgs;
use crate::config::bash;
use crate::config::setup::{CommonOptions, Setup};
use crate::output::printer::has_one_output;
use crate::report::reply::Reply;
use crate::report::task::task_named;
use crate::store::jobs::{JobRecord, JobStatus};
use crate::supervise::{DEFAULT_BACKGROUND_AFTER, Io, Plan, foreground};

const PAGERS: [&str; 7] = [
    "PAGER",
    "GIT_PAGER",
    "MANPAGER",
    "SYSTEMD_PAGER",
    "PSQL_PAGER",
    "AWS_PAGER",
    "GH_PAGER",
];
const EDITORS: [&str; 4] = ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"];

#[derive(clap::Args)]
pub struct ExecArgs {
    #[command(flatten)]
    pub options: CommonOptions,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub until: UntilArgs,
    /// Give the command a terminal; when it waits for input, return as a job with the prompt
    #[arg(long)]
    pub tty: bool,
    /// Let the command read this call's stdin, which it otherwise finds empty
    #[arg(long, conflicts_with = "tty")]
    pub stdin: bool,
    /// Send its stderr to its stdout, so that the two keep their order
    #[arg(long)]
    pub merge_output: bool,
    /// The shell command
    #[arg(short = 'c', long, value_name = "COMMAND", allow_hyphen_values = true)]
    pub command: OsString,
    /// Where the MCP server takes questions.
    #[arg(skip)]
    pub answerer: Option<UnixStream>,
}

pub fn main(args: ExecArgs) -> anyhow::Result<u8> {
    let as_json = args.options.json;
    let reply = supervise(args).inspect_err(|error| {
        if as_json {
            let record = JobRecord::failed(JobStatus::Blocked, format!("execgate: {error:#}"));
            Reply::new(record, None)
                .print(true)
                .or_log("printing the reply");
        }
    })?;
    reply.print(as_json)?;
    Ok(reply.record.exit_status())
}

fn supervise(args: ExecArgs) -> anyhow::Result<Reply> {
    let mut setup = Setup::load(&args.options)?;
    let resolve = |name: String| task_named(&name, args.options.workspace.as_deref());
    setup.task = setup.task.take().map(resolve).transpose()?;
    let settings = setup.policy.settings();
    let text = args.command.to_string_lossy().into_owned();
    let (program, argv) = if settings.use_shell {
        let (shell, name) = bash::find().map_or(("/bin/sh".into(), "sh"), |bash| (bash, "bash"));
        // Text that starts like an option is still a command.
        let end_of_options = text.starts_with(['-', '+']).then_some("--");
        let words = [name, "-c"]
            .into_iter()
            .chain(end_of_options)
            .map(OsString::from);
        (
            shell.into_os_string(),
            words.chain([args.command]).collect(),
        )
    } else {
        ensure!(
            args.command.to_str().is_some(),
            "without a shell, the command has to be UTF-8"
        );
        // Text that cannot be split is refused by the static check, which comes first.
        let words = split_words(&text).unwrap_or_else(|_| vec![String::new()]);
        ensure!(!words.is_empty(), "the command is empty");
        (
            words[0].clone().into(),
            words.into_iter().map(OsString::from).collect::<Vec<_>>(),
        )
    };
    let threshold = args
        .limits
        .background_after
        .or(settings.background_threshold);
    let mut plan = Plan {
        description: text.clone(),
        io: if args.tty { Io::Terminal } else { Io::Capture },
        takes_stdin: args.stdin,
        merges_output: args.merge_output || !args.options.json && has_one_output(),
        submitted: Some(text),
        is_command: true,
        background_after: Some(threshold.unwrap_or(DEFAULT_BACKGROUND_AFTER)),
        until: args.until.reason(),
        timeout: args.limits.timeout,
        fails_on_refusal: args.limits.fail_on_refusal,
        backend: args.limits.backend(),
        ..Plan::new(&program, &argv)
    };
    plan.asking.answerer = args.answerer;
    plan.command.envs(PAGERS.map(|name| (name, "cat")));
    if !args.tty {
        // An editor that changes nothing accepts a prepared message and aborts an empty one.
        plan.command.envs(EDITORS.map(|name| (name, "true")));
    } else if env::var_os("TERM").is_none() {
        plan.command.env("TERM", "dumb");
    }

    foreground::supervise(setup, plan, true)
}
