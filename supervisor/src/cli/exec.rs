//! `execgate exec`: run one agent command, captured, and detached if it runs long.

mod command_file;
mod exports;
mod shell;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use execgate_gate::launch::confine::Account;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::split_words;

use super::limits::Limits;
use super::until::UntilArgs;
use crate::config::setup::{CommonOptions, Setup};
use crate::config::workspace;
use crate::output::printer::has_one_output;
use crate::report::reply::Reply;
use crate::report::task::task_named;
use crate::store::jobs::{JobRecord, JobStatus};
use crate::store::sessions::{self, ChangedVariables, Session};
use crate::supervise::{DEFAULT_BACKGROUND_AFTER, Io, Plan, foreground};
use shell::{Left, Prelude, Shell};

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
#[command(group = clap::ArgGroup::new("text").required(true))]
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
    /// Start in the folder, and with the exported variables, that this session's commands left
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub session: Option<String>,
    /// Start in this call's folder and not the session's, as if the command began with `cd`.
    #[arg(long, hide = true)]
    pub here: bool,
    /// Run the command as this user, who then cannot signal the supervisor (needs root)
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// The shell command
    #[arg(short = 'c', long, group = "text", allow_hyphen_values = true)]
    pub command: Option<OsString>,
    /// Read the shell command from this file, or from stdin for `-`
    #[arg(long, value_name = "FILE", group = "text")]
    pub command_file: Option<PathBuf>,
    /// Where the MCP server takes questions.
    #[arg(skip)]
    pub answerer: Option<UnixStream>,
}

pub fn main(args: ExecArgs) -> anyhow::Result<u8> {
    let as_json = args.options.json;
    let reply = supervise(args).inspect_err(|error| {
        if as_json {
            print_failure(&format!("{error:#}"));
        }
    })?;
    reply.print(as_json)?;
    Ok(reply.record.exit_status())
}

/// The JSON reply to a call in which nothing could run.
pub fn print_failure(cause: &str) {
    let record = JobRecord {
        cwd: current_folder().display().to_string(),
        ..JobRecord::failed(JobStatus::Blocked, format!("execgate: {cause}"))
    };
    Reply::new(record, None)
        .print(true)
        .or_log("printing the reply");
}

fn supervise(args: ExecArgs) -> anyhow::Result<Reply> {
    let command = command_text(&args)?;
    let account = args.user.as_deref().map(Account::named).transpose()?;
    let (mut setup, session) = load(&args, account.as_ref())?;
    let settings = setup.policy.settings();
    let text = command.to_string_lossy().into_owned();
    let shell = (settings.use_shell).then(|| Shell::new(&command, session.is_some()));
    let (program, argv) = match &shell {
        Some(shell) => (shell.program.clone(), shell.argv()),
        None => words_of(&command)?,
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
    if let Some(account) = account {
        super::run::act_as(account, &mut plan, &mut setup);
    }
    plan.asking.answerer = args.answerer;
    plan.command.envs(PAGERS.map(|name| (name, "cat")));
    if !args.tty {
        // An editor that changes nothing accepts a prepared message and aborts an empty one.
        plan.command.envs(EDITORS.map(|name| (name, "true")));
    }
    plan.command.envs(&setup.policy.settings().env);
    if let Some(session) = &session {
        enter(session, args.here, &mut plan);
    }
    let prelude = shell.map_or(Ok(None), |shell| shell.prepare(&mut plan.command))?;

    let start = plan.command.get_current_dir().map(PathBuf::from);
    let mut reply = foreground::supervise(setup, plan, true)?;
    if let Some(session) = session {
        let start = start.unwrap_or_else(current_folder);
        leave(session, start, prelude, &mut reply.record);
    }
    Ok(reply)
}

fn command_text(args: &ExecArgs) -> anyhow::Result<OsString> {
    let Some(file) = &args.command_file else {
        return Ok(args.command.clone().unwrap_or_default());
    };
    ensure!(
        !args.stdin || file != Path::new("-"),
        "--stdin and `--command-file -` cannot both read stdin"
    );
    command_file::read(file)
}

/// The program and the arguments of a command that runs without a shell.
fn words_of(command: &OsStr) -> anyhow::Result<(OsString, Vec<OsString>)> {
    let text = (command.to_str()).context("without a shell, the command has to be UTF-8")?;
    // Text that cannot be split is refused by the static check, which comes first.
    let words = split_words(text).unwrap_or_else(|_| vec![String::new()]);
    let program = words.first().context("the command is empty")?.into();
    Ok((program, words.into_iter().map(OsString::from).collect()))
}

fn load(args: &ExecArgs, account: Option<&Account>) -> anyhow::Result<(Setup, Option<Session>)> {
    let setup = load_with_task(&args.options)?;
    sessions::expire(&setup);
    let Some(name) = &args.session else {
        return Ok((setup, None));
    };
    let user = account.map(|account| account.user.uid.as_raw());
    let mut session = Session::open(&setup, name, user, &current_folder())?;
    if !args.here {
        session.ensure_folder()?;
    }
    let setup = in_workspace_of(&session, &args.options, setup)?;
    Ok((setup, Some(session)))
}

/// For `check`: moves this process to a session's folder, and gives the NUL-separated variables
/// that its next command would get.
pub(super) fn visit(options: &CommonOptions, name: &str) -> anyhow::Result<(Setup, Vec<u8>)> {
    let setup = load_with_task(options)?;
    let session = Session::open(&setup, name, None, &current_folder())?;
    let setup = in_workspace_of(&session, options, setup)?;
    env::set_current_dir(&session.folder)
        .with_context(|| format!("cannot enter {}", session.folder.display()))?;
    let mut all: BTreeMap<_, _> = env::vars_os().map(|(name, it)| (name, Some(it))).collect();
    all.insert("PWD".into(), Some(session.folder.into()));
    all.extend((session.variables.into_iter()).map(|(name, value)| (name.into(), value)));
    let entries = all.iter().filter_map(|(name, value)| {
        Some([name.as_bytes(), b"=", value.as_ref()?.as_bytes(), b"\0"].concat())
    });
    Ok((setup, entries.flatten().collect()))
}

/// The workspace stays where the session began, unless the caller names one.
fn in_workspace_of(
    session: &Session,
    options: &CommonOptions,
    setup: Setup,
) -> anyhow::Result<Setup> {
    let is_named = options.workspace.is_some() || workspace::from_variable().is_some();
    if is_named || session.workspace == setup.workspace {
        return Ok(setup);
    }
    let options = CommonOptions {
        workspace: Some(session.workspace.clone()),
        ..options.clone()
    };
    Ok(Setup {
        task: setup.task,
        ..Setup::load(&options)?
    })
}

fn load_with_task(options: &CommonOptions) -> anyhow::Result<Setup> {
    let mut setup = Setup::load(options)?;
    let resolve = |name: String| task_named(&name, options.workspace.as_deref());
    setup.task = setup.task.take().map(resolve).transpose()?;
    Ok(setup)
}

/// With symlinks as the caller's shell spells them.
fn current_folder() -> PathBuf {
    let real = fs::read_link("/proc/self/cwd").unwrap_or_default();
    let is_here = |it: &PathBuf| it.is_absolute() && it.canonicalize().is_ok_and(|it| it == real);
    let spelt = env::var_os("PWD").map(PathBuf::from).filter(is_here);
    spelt.unwrap_or(real)
}

/// Only the command's own process gets the session's folder and variables, so they cannot steer
/// execgate or what it starts outside the gate.
fn enter(session: &Session, stays_here: bool, plan: &mut Plan) {
    for (name, value) in &session.variables {
        match value {
            Some(value) => plan.command.env(name, value),
            None => plan.command.env_remove(name),
        };
    }
    if !stays_here && session.folder.is_dir() {
        let folder = &session.folder;
        plan.command.current_dir(folder).env("PWD", folder);
    }
    // Without a program there is no exec to judge the text at.
    plan.is_judged_at_exec = !plan.command.get_program().is_empty();
}

/// Stores what a completed command has changed, and tells where the next one will start.
fn leave(mut session: Session, start: PathBuf, prelude: Option<Prelude>, record: &mut JobRecord) {
    if record.status != JobStatus::Completed || record.signal.is_some() {
        return;
    }
    let unchanged = Left {
        folder: start,
        variables: ChangedVariables::new(),
    };
    let left = prelude.map_or(Ok(unchanged), Prelude::left);
    let stored = left
        .context("the session stays as it was")
        .and_then(|left| {
            let moved_to = Some(left.folder).filter(|folder| *folder != session.folder);
            session.update(moved_to, left.variables)
        });
    record.cwd = session.folder.display().to_string();
    if let Err(error) = stored {
        record.add_notice(&format!("{error:#}"));
    }
}
