//! `execgate shim`: stand in for a shell. `execgate-bash` hands over to it, and so does the gate
//! for an agent's own shells. The gate also sends it harnesses that have to be prepared.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::RawFd;
use std::path::PathBuf;

use anyhow::Context;
use execgate_gate::decide::shells::is_terminal;
use execgate_gate::proc::process::{argv, image, stream};
use execgate_gate::{nesting, sys};
use execgate_policy::{Process, ShellInput, is_harness, is_read_by_model, shell_call};
use nix::sys::prctl;
use nix::unistd::{Pid, getppid, getsid};

use super::limits::Limits;
use crate::config::clients::CallerWait;
use crate::config::setup::{CommonOptions, Setup};
use crate::config::{bash, workspace};
use crate::integrations::call_notes;
use crate::integrations::hook::prepare::become_harness;
use crate::output::printer::has_one_output;
use crate::secrets::Secrets;
use crate::store::jobs::JobStatus;
use crate::supervise::masks::Masks;
use crate::supervise::{Io, Plan, foreground, relay};

#[derive(clap::Args)]
pub struct ShimArgs {
    #[command(flatten)]
    options: CommonOptions,
    /// The shell that the agent called, whose text the gate has checked
    #[arg(long, value_name = "SHELL")]
    redirected: Option<OsString>,
    /// A model reads this output of the shell that was called
    #[arg(long, value_name = "FD", requires = "redirected")]
    mask: Vec<RawFd>,
    /// That shell cannot become a job
    #[arg(long, requires = "mask")]
    attached: bool,
    /// The caller asked for bash, and does not know of the shim
    #[arg(long)]
    as_bash: bool,
    /// What was called is a harness, whose argv starts at this word
    #[arg(long, value_name = "INDEX", requires = "redirected")]
    harness_at: Option<usize>,
    /// The hook's token for a question that the harness has put to the user
    #[arg(long, value_name = "TOKEN")]
    prompted: Option<String>,
    /// How long the harness waits for this call: seconds, `endless` or `background`
    #[arg(long, value_name = "TIME")]
    caller_waits: Option<CallerWait>,
    /// The shell's whole argv
    #[arg(required = true, last = true)]
    argv: Vec<OsString>,
}

pub fn main(args: ShimArgs) -> anyhow::Result<u8> {
    if let (Some(at), Some(called)) = (args.harness_at, &args.redirected) {
        match become_harness(called, args.argv.get(at..).unwrap_or_default())? {}
    }
    let is_redirected = args.redirected.is_some();
    let shell = match args.redirected {
        // The agent's `execve` did not search PATH, so neither may ours.
        Some(shell) => std::path::Path::new(".").join(shell),
        None => bash::find().context("there is no real bash on PATH; set EXECGATE_BASH")?,
    };
    let mut options = args.options;
    let enclosing = nesting::describe()?;
    match &enclosing {
        // A redirected call runs under the supervisor's settings, whatever its variables say.
        Some(enclosing) if is_redirected => {
            (options.pinned, options.workspace) = (
                Some(enclosing.policy.clone()),
                Some(enclosing.workspace.clone()),
            );
        }
        None if options.workspace.is_none() && workspace::from_variable().is_none() => {
            options.workspace = workspace::for_harness([], None);
        }
        Some(_) | None => {}
    }
    let setup = Setup::load_under(&options, enclosing)?;

    let words: Vec<_> = args
        .argv
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let call = shell_call(&words);
    let mut plan = Plan::new(&shell.into_os_string(), &args.argv);
    let reads_commands = call.input == ShellInput::Stdin;
    let is_inner = setup
        .enclosing
        .as_ref()
        .is_some_and(|enclosing| enclosing.inside_command);
    let masked = match is_redirected {
        true => args.mask,
        false if is_inner => Vec::new(),
        false => outputs_for_model(
            &words,
            &call.input,
            args.as_bash,
            args.caller_waits.is_some(),
        ),
    };
    let masks = |setup: &Setup, plan: &Plan| Masks::new(setup, &plan.command, &words.join(" "));
    if args.attached {
        // OpenHands types into the shell that `bash -c 'nice bash'` starts.
        let may_be_typed_into = reads_commands || io::stdin().is_terminal();
        return relay::run(masks(&setup, &plan), &masked, may_be_typed_into, || {
            become_shell(plan)
        });
    }
    plan.masks_relay = !masked.is_empty();
    plan.asking.prompted = args.prompted;
    plan.backend = Limits::from_environment()?.backend();
    let is_typed_into = reads_commands && (call.interactive || io::stdin().is_terminal());
    plan.is_command = !is_typed_into;
    if let (ShellInput::Command(at), false) = (call.input, is_inner) {
        plan.description.clone_from(&words[at]);
        plan.submitted = (!is_redirected).then(|| words[at].clone());
        if !call.interactive && !io::stdout().is_terminal() {
            let inherited = setup
                .enclosing
                .as_ref()
                .and_then(|enclosing| enclosing.background_after);
            let written = inherited.or(setup.policy.settings().background_threshold);
            let wait = (args.caller_waits)
                .or_else(|| wait_of_rewritten(&words[at]))
                .or_else(|| call_notes::take(&setup.state_dir, &words[at]))
                .unwrap_or_else(CallerWait::from_environment);
            plan.background_after = wait.threshold(written);
            plan.io = Io::Relay;
            (plan.takes_stdin, plan.merges_output) = (true, has_one_output());
        }
    }
    let is_gated = setup
        .enclosing
        .as_ref()
        .is_some_and(|enclosing| enclosing.policy == setup.policy.sources());
    match plan.io {
        // The gate sees the shell start, and has it masked where that is needed.
        Io::Inherit if is_gated => become_shell(plan),
        Io::Inherit if plan.masks_relay => {
            relay::run(masks(&setup, &plan), &masked, reads_commands, || {
                supervise(setup, plan)
            })
        }
        _ => supervise(setup, plan),
    }
}

fn become_shell(mut plan: Plan) -> anyhow::Result<u8> {
    Err(sys::inherited::exec(&mut plan.command, true)).context("cannot run the real shell")
}

/// Which outputs of a shell that the gate has not sent here are read by a model.
fn outputs_for_model(
    words: &[String],
    input: &ShellInput,
    as_bash: bool,
    is_rewritten: bool,
) -> Vec<RawFd> {
    let process = |path, argv| Process {
        path,
        argv,
        is_agent: true,
    };
    let shell = process(PathBuf::new(), words.to_vec());
    let parent = process(image(getppid()).unwrap_or_default(), argv(getppid()));
    let is_harness = is_harness(&parent.path, &parent.argv);
    // A script that names the shim wants it, and so does a command that a hook has rewritten.
    let is_read = !as_bash && !is_harness || is_read_by_model(&shell, &[parent]);
    // An agent that makes a terminal for one command gives it a session. A person's shell does not.
    let is_own_terminal = is_harness
        || is_rewritten
        || matches!(input, ShellInput::Command(_)) && getsid(None) == Ok(Pid::this());
    let is_shown = |fd: RawFd| {
        stream(Pid::this(), fd).is_some() && (is_own_terminal || !is_terminal(Pid::this(), fd))
    };
    let has_commands = match input {
        ShellInput::Command(_) | ShellInput::Stdin => true,
        // Any program's helper comes here by `#!/usr/bin/env bash`.
        ShellInput::File(_) => !as_bash,
        ShellInput::Nothing => false,
    };
    let is_masked = is_read && has_commands && Secrets::current().is_on();
    [1, 2]
        .into_iter()
        .filter(|&fd| is_masked && is_shown(fd))
        .collect()
}

fn supervise(setup: Setup, plan: Plan) -> anyhow::Result<u8> {
    let is_captured = plan.io == Io::Relay;
    let reply = foreground::supervise(setup, plan, false)?;
    let record = &reply.record;
    if record.status != JobStatus::Completed
        || record.leftovers && is_captured
        || record.message.is_some()
        || record.about_masks.is_some()
    {
        reply.print(false)?;
    }
    if let (JobStatus::Completed | JobStatus::Killed, Some(signal)) = (record.status, record.signal)
    {
        // The caller sees the shell's death as it would bare, but no core of ours.
        prctl::set_dumpable(false)?;
        sys::signal::take_default_action(signal);
    }
    Ok(reply.record.exit_status())
}

/// A command that the hook has rewritten can meet this shim first, around its own.
fn wait_of_rewritten(command: &str) -> Option<CallerWait> {
    let (_, rest) = command.split_once(" --caller-waits=")?;
    rest.split_once(" -- bash -c ")?.0.parse().ok()
}
