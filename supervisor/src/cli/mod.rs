//! The command line: one verb, each in its own file.

mod approvals;
mod approve;
mod changes;
mod check;
mod deny;
mod doctor;
mod exec;
mod generate;
mod hook;
mod import;
mod init;
mod jobs;
mod learn;
mod limits;
mod lint;
mod log;
mod log_query;
mod mark;
mod mcp;
mod report;
mod rules;
mod run;
mod shim;
mod show;
mod tasks;
mod undo;
mod until;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use execgate_gate::sys::exit;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::printable;

use crate::output::printer;
use crate::store::debug_log;

/// Under `--json`, these also print a failure on stdout. `exec` and `check` have replies of their
/// own for that, and `init`, `changes` and `report` were released as printing nothing.
const FAIL_IN_JSON: [&str; 12] = [
    "approvals",
    "doctor",
    "import",
    "jobs",
    "learn",
    "lint",
    "log",
    "mcp",
    "redo",
    "rules",
    "tasks",
    "undo",
];

/// Runs an AI agent, or one of its commands, and decides what may exec
#[derive(Parser)]
#[command(name = "execgate", version)]
pub struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

// Only the chosen verb's options are built, which shortens every start.
// The help keeps this order: set up, run, look after a run, work on the policy.
#[derive(Subcommand)]
#[command(defer = true)]
enum Verb {
    /// Write a short commented policy, or print the policy's JSON Schema
    Init(init::InitArgs),
    /// Try each mechanism, and say what is in force on this host
    Doctor(doctor::DoctorArgs),
    /// Be an agent's parent: stdio, terminal, signals and exit status pass through
    Run(run::RunArgs),
    /// Run one agent command, captured, and as a background job if it runs long
    Exec(exec::ExecArgs),
    /// Answer a harness's hook with the static check, or install that hook
    Hook(hook::HookArgs),
    /// Serve a guarded shell tool over the Model Context Protocol, on stdio
    Mcp(mcp::McpArgs),
    /// List what commands deleted, modified, moved or created
    Changes(changes::ChangesArgs),
    /// Print a file as it was before a step
    Show(show::ShowArgs),
    /// Take back the last command's changes, any others, or all since some moment
    Undo(undo::UndoArgs),
    /// Take back the newest undo
    Redo(undo::RedoArgs),
    /// Name this moment, to go back to it with `undo --to`
    Mark(mark::MarkArgs),
    /// Tell what a task lost, what it was refused, and what it made
    Report(report::ReportArgs),
    /// List the commands that need a person's approval, or watch for them
    Approvals(approvals::ApprovalsArgs),
    /// Let a command run that needs approval
    Approve(approve::ApproveArgs),
    /// Turn down a command that needs approval
    Deny(deny::DenyArgs),
    /// Follow, answer and end background jobs
    Jobs(jobs::JobsArgs),
    /// List tasks with their jobs and the room they take, and reset their retry counts
    Tasks(tasks::TasksArgs),
    /// Filter, follow, summarise or replay the audit log
    Log(log::LogArgs),
    /// Judge a command without running it
    Check(check::CheckArgs),
    /// Run a policy's examples, and warn of rules that cannot match or would break builds
    Lint(lint::LintArgs),
    /// List the rules in force, with their file, action, exceptions and examples
    Rules(rules::RulesArgs),
    /// Print a policy made from a harness's own rules
    Import(import::ImportArgs),
    /// Write an allowlist from the audit log of a trusted run
    Learn(learn::LearnArgs),
    /// Write man pages or shell completions
    Generate(generate::GenerateArgs),
    #[command(hide = true)]
    Shim(shim::ShimArgs),
}

impl Verb {
    fn main(self) -> anyhow::Result<u8> {
        if let Self::Run(_) | Self::Exec(_) | Self::Shim(_) | Self::Jobs(_) | Self::Mcp(_) = self {
            // What stays is `execgate VERB`, by which the gate knows the shim.
            execgate_gate::sys::process::blank_arguments(2).or_log("blanking the arguments");
        }
        match self {
            Self::Run(args) => run::main(args),
            Self::Exec(args) => exec::main(args),
            Self::Changes(args) => changes::main(args),
            Self::Show(args) => show::main(args),
            Self::Undo(args) => undo::main(args),
            Self::Redo(args) => undo::redo(args),
            Self::Mark(args) => mark::main(args),
            Self::Report(args) => report::main(args),
            Self::Jobs(args) => jobs::main(args),
            Self::Approvals(args) => approvals::main(args),
            Self::Approve(args) => approve::main(args),
            Self::Deny(args) => deny::main(args),
            Self::Hook(args) => hook::main(args),
            Self::Mcp(args) => mcp::main(args),
            Self::Doctor(args) => doctor::main(args),
            Self::Shim(args) => shim::main(args),
            Self::Check(args) => check::main(args),
            Self::Init(args) => init::main(args),
            Self::Lint(args) => lint::main(args),
            Self::Rules(args) => rules::main(args),
            Self::Import(args) => import::main(args),
            Self::Learn(args) => learn::main(args),
            Self::Log(args) => log::main(args),
            Self::Tasks(args) => tasks::main(args),
            Self::Generate(args) => generate::main(args),
        }
    }
}

/// Runs the verb that the process's arguments name.
pub fn main() -> ExitCode {
    let json_verb = verb_given_json();
    let failure = |error: &anyhow::Error| {
        let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
        writeln!(io::stderr(), "execgate: {}", lines.join("\n")).or_log("printing an error");
        fail_in_json(json_verb.as_deref(), &format!("{error:#}"));
        exit::FAILED
    };
    execgate_gate::proc::view::IS_SECRET.get_or_init(|| crate::secrets::is_secret_for);
    let status = match Cli::try_parse() {
        Ok(cli) => match debug_log::start() {
            Ok(()) => cli.verb.main().unwrap_or_else(|error| failure(&error)),
            Err(error) => {
                failure(&error);
                misuse_status()
            }
        },
        Err(usage) => {
            usage.print().or_log("printing the usage");
            if usage.use_stderr() {
                let text = usage.to_string();
                let cause = text.split("\n\n").next().unwrap_or_default();
                let cause = cause.trim_start_matches("error: ");
                match json_verb.as_deref() {
                    Some("exec") => exec::print_failure(cause),
                    verb => fail_in_json(verb, cause),
                }
                misuse_status()
            } else {
                0
            }
        }
    };
    ExitCode::from(status)
}

/// A harness runs the command after any failure of its hook, except the one that means "denied".
fn misuse_status() -> u8 {
    match std::env::args_os().nth(1) == Some("hook".into()) {
        true => hook::DENIED,
        false => exit::FAILED,
    }
}

/// It goes by the words themselves, which may not parse. Call it before they are blanked.
fn verb_given_json() -> Option<String> {
    let mut words = std::env::args_os().skip(1).take_while(|word| word != "--");
    let verb = words.next()?.into_string().ok();
    verb.filter(|_| words.any(|word| word == "--json"))
}

fn fail_in_json(verb: Option<&str>, cause: &str) {
    if verb.is_some_and(|verb| FAIL_IN_JSON.contains(&verb)) {
        let reply = serde_json::json!({ "error": cause });
        printer::print(&format!("{reply}\n")).or_log("printing an error as JSON");
    }
}
