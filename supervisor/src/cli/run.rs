//! `execgate run`: be an agent's parent.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::Command;

use execgate_gate::launch::confine::Account;
use execgate_gate::nesting::Preparing;
use execgate_policy::names_harness;

use super::limits::Limits;
use crate::config::paths;
use crate::config::setup::{CommonOptions, Setup};
use crate::config::this_program;
use crate::integrations::hook::prepare::{Site, prepare};
use crate::integrations::hook::version;
use crate::output::printer::warn;
use crate::report::changes::describe_counts;
use crate::report::task::task_named;
use crate::store::jobs::JobStatus;
use crate::store::tasks::fresh_run_task;
use crate::supervise::{Plan, foreground};

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    options: CommonOptions,
    #[command(flatten)]
    limits: Limits,
    /// Start the agent as this user, who then cannot signal the supervisor (needs root)
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Start known harnesses exactly as written: add no hooks, and let them use their shared servers
    #[arg(long)]
    no_prepare: bool,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    argv: Vec<OsString>,
}

pub fn main(args: RunArgs) -> anyhow::Result<u8> {
    let mut setup = Setup::load(&args.options)?;
    setup.task = Some(match &setup.task {
        Some(name) => task_named(name, args.options.workspace.as_deref())?,
        None => task_named(&fresh_run_task()?, None)?,
    });
    // The gate finds a harness that something else starts.
    let is_harness = !args.no_prepare && names_harness(args.argv[0].as_ref(), &args.argv[..1]);
    let gate = || version_gate(&args, &setup);
    let background_after =
        (args.limits.background_after).or(setup.policy.settings().background_threshold);
    let prepared = is_harness
        .then(|| {
            prepare(
                &args.argv,
                Site::Run,
                &setup.policy,
                background_after.is_some(),
                gate,
            )
        })
        .flatten();
    let mut agent = Plan::new(&args.argv[0], &args.argv);
    if let Some(prepared) = &prepared {
        prepared.warnings.iter().for_each(|text| warn(text));
        agent.command = prepared.command();
    }
    let mut plan = Plan {
        background_after,
        timeout: args.limits.timeout,
        fails_on_refusal: args.limits.fail_on_refusal,
        backend: args.limits.backend(),
        preparing: Some(match (args.no_prepare, is_harness) {
            (true, _) => Preparing::Nothing,
            (false, true) => Preparing::AllButAgent,
            (false, false) => Preparing::All,
        }),
        ..agent
    };
    if let Some(name) = &args.user {
        act_as(Account::named(name)?, &mut plan, &mut setup);
    }
    let reply = foreground::supervise(setup, plan, args.options.json)?;
    // The streams are the agent's, so execgate speaks only of what it did itself.
    if args.options.json
        || reply.record.status != JobStatus::Completed
        || reply.record.message.is_some()
    {
        reply.print(args.options.json)?;
    }
    if let Some(counts) = &reply.record.changes
        && !args.options.json
        && io::stderr().is_terminal()
    {
        let (changed, execgate) = (describe_counts(counts), this_program::command());
        warn(&format!(
            "files: {changed}. `{execgate} report` tells whether anything was lost, and `{execgate} undo` brings it back."
        ));
    }
    Ok(reply.record.exit_status())
}

/// What `--user` does.
pub(super) fn act_as(account: Account, plan: &mut Plan, setup: &mut Setup) {
    let user = &account.user;
    plan.command
        .env("HOME", &user.dir)
        .env("USER", &user.name)
        .env("LOGNAME", &user.name);
    setup.home = Some(paths::resolve(&user.dir));
    plan.account = Some(account);
}

/// The harness is asked its version under the same policy, task and user as it will work under.
fn version_gate(args: &RunArgs, setup: &Setup) -> anyhow::Result<Command> {
    let mut gate = version::gate()?;
    gate.args(this_program::flags(&CommonOptions {
        task: setup.task.clone(),
        ..args.options.clone()
    })?);
    gate.args(args.user.iter().map(|user| format!("--user={user}")));
    Ok(gate)
}
