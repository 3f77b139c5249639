//! Decides on an exec, or on a shell's signal.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::Path;

use super::judge::Judge;
use super::masks;
use super::walker::walk::{Walker, out_of_time};
use crate::model::{Context, Decision, Executable, Foresight, bytes};
use crate::programs::catalogue::{self, Role, RunScope};
use crate::programs::invocation::Invocation;
use crate::programs::{harness, scripts};
use crate::rules::layer::Layer;
use crate::rules::program_file::ProgramFile;
use crate::syntax::words::{Arg, Cwd};

/// What brought a program to be judged.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// The exec names it.
    Called,
    /// It runs the program that the exec names.
    Interpreter,
    /// It is a shell's builtin `kill`.
    Signal,
}

pub(crate) fn decide(layers: &[Layer], exec: &Executable, context: &Context) -> Decision {
    decide_with_interpreters(layers, exec, Occasion::Called, context)
}

/// Decides on a signal as on the program `kill` with the same arguments.
pub(crate) fn decide_signal(layers: &[Layer], argv: &[OsString], context: &Context) -> Decision {
    let kill = Executable {
        called: "kill".as_ref(),
        path: Path::new("/bin/kill"),
        names: &["kill".into()],
        argv,
        interpreter: None,
        is_agent: false,
    };
    decide_with_interpreters(layers, &kill, Occasion::Signal, context)
}

fn decide_with_interpreters(
    layers: &[Layer],
    exec: &Executable,
    mut occasion: Occasion,
    context: &Context,
) -> Decision {
    if let Some(reason) = layers.iter().find_map(|layer| layer.disabled.as_ref())
        && !is_agent_harness(exec)
        && !harness::is_own_work(Judge::inside(exec, layers, context).parents())
    {
        let argv = exec.argv.iter().map(|word| word.to_string_lossy().into());
        return Decision::Deny(Box::new(reason.refusal(&argv.collect::<Vec<_>>())));
    }
    let masked = masks::judge_exec(layers, exec, context);
    let mut decision = masked.map_or_else(Decision::Deny, |()| Decision::Allow);
    for program in std::iter::successors(Some(exec), |exec| exec.interpreter) {
        decision = decision.strictest(decide_program(layers, program, occasion, context));
        occasion = Occasion::Interpreter;
    }
    if context.host.is_out_of_time() {
        return Decision::Deny(out_of_time());
    }
    if let Some(refusal) = decision.rule_mut() {
        refusal.make_readable();
    }
    decision
}

/// Whether this exec starts the harness that was given to `run`, itself or by its interpreter.
fn is_agent_harness(exec: &Executable) -> bool {
    let mut programs = std::iter::successors(Some(exec), |exec| exec.interpreter);
    exec.is_agent
        && (programs.any(|program| harness::runs_as_harness(program.path, program.argv))
            || harness::is_script(&bytes::encode(exec.called)))
}

/// Busybox's `xargs` starts another applet with no exec.
fn is_multi_call(exec: &Executable) -> bool {
    exec.interpreter
        .is_some_and(|image| image.path == exec.path)
}

fn decide_program(
    layers: &[Layer],
    exec: &Executable,
    occasion: Occasion,
    context: &Context,
) -> Decision {
    let applet = harness::applet(exec.path, exec.argv);
    let names = || {
        applet
            .map(Cow::from)
            .into_iter()
            .chain(exec.names.iter().map(bytes::encode))
    };
    let matters = is_multi_call(exec)
        || names().any(|name| is_of_interest(layers, &name) || may_run_tool(layers, &name, exec));
    let Some(name) = names().next().filter(|_| matters) else {
        return Decision::Allow;
    };
    let mut args: Vec<Arg> = exec
        .argv
        .iter()
        .map(|word| Arg::plain(&bytes::encode(word)))
        .collect();
    if args.is_empty() {
        args.push(Arg::plain(&name));
    }
    let mut invocation = Invocation::named(&name, &args, context);
    invocation
        .names
        .extend(names().filter(|other| *other != name).map(Cow::into_owned));
    // An interpreter's arguments are its script's, and have been judged as such.
    invocation.is_alias = occasion == Occasion::Interpreter;

    let judge = Judge::new(layers, context);
    let mut strictest = judge.blocklists(&invocation);
    if strictest.decision != Decision::Allow {
        // A sandbox's wrapper signals the helpers that it started.
        if name == "kill" && harness::is_wrapper(judge.parents()) {
            return Decision::Allow;
        }
        if is_agent_harness(exec) || harness::only_carries(exec, judge.parents()) {
            invocation.is_alias = true;
            strictest = judge.blocklists(&invocation);
        }
    }
    if strictest.is_final() {
        return strictest.decision;
    }
    if occasion == Occasion::Called && judge.has_allowlist() && !is_agent_harness(exec) {
        let file = match applet {
            Some(name) if harness::is_agents_image(exec.path, judge.parents()) => {
                ProgramFile::named(name)
            }
            _ => {
                let (called, name) = (bytes::encode(exec.called), bytes::encode(&exec.names[0]));
                ProgramFile::at(&called, exec.path, &name, &Cwd::Inherited, context)
            }
        };
        judge.allowlists(&invocation, &file, &mut strictest);
    }
    strictest
        .decision
        .strictest(decide_carried(layers, exec, &invocation))
}

/// Decides on the commands that an exec carries and no later exec would show whole. A local
/// launcher's command will come to the gate by itself, as what it really is.
fn decide_carried(layers: &[Layer], exec: &Executable, invocation: &Invocation) -> Decision {
    let inside = || Judge::inside(exec, layers, invocation.context);
    let mut readings = invocation
        .names
        .iter()
        .map(|name| invocation.renamed(name, invocation.args));
    let Some(carrier) = readings.find(|carrier| {
        carrier.program.role == Role::Shell
            || is_multi_call(exec)
            || matches!(
                carrier.parsed().grammar.runs.scope,
                RunScope::Remote | RunScope::Daemon
            )
    }) else {
        return Decision::Allow;
    };
    let mut walker = Walker::new(inside());
    let walked = walker.follow_exec(&carrier);
    let mut decision = walker.finish(walked).decision;
    if let Some(refusal) = decision.rule_mut() {
        // The agent's command is judged again at its own shell, further in.
        if harness::is_wrapper(inside().parents()) {
            return Decision::Allow;
        }
        (refusal.in_text, refusal.span) = (true, None);
        // Only a shell's commands come to the gate again. Any other exec is itself the question.
        if carrier.program.role != Role::Shell {
            refusal.asked.clear();
        }
        // A multi-call shell can run an applet with no exec.
        for asked in refusal.asked.iter_mut().filter(|_| is_multi_call(exec)) {
            asked.is_exact = true;
            asked.foresight = asked.foresight.min(Foresight::Likely);
        }
    }
    decision
}

/// Whether an interpreter's arguments name a tool that rules know. No rule names the interpreter
/// itself, which would have it indexed at each start and judged in full at each exec.
fn may_run_tool(layers: &[Layer], name: &str, exec: &Executable) -> bool {
    let is_known = |script: &str| {
        let tool = scripts::tool_name(script);
        (layers.iter()).any(|layer| layer.rules.for_script(tool).next().is_some())
    };
    catalogue::find(name).role == Role::Interpreter
        && (exec.argv.iter().skip(1)).any(|word| is_known(&word.to_string_lossy()))
}

/// False for most programs, which then cost a few look-ups and no more.
fn is_of_interest(layers: &[Layer], name: &str) -> bool {
    let program = catalogue::find(name);
    let lower = name.to_lowercase();
    let is_named = |layer: &Layer| {
        layer.allowlist.is_some()
            || !layer.patterns.is_empty()
            || layer.blocked.contains_key(&lower)
            || layer.rules.concern(&lower, program.can_write())
    };
    program.role == Role::Shell
        || program.family.is_some()
        || program.runs.scope != RunScope::Child
        || !program.subcommand.is_empty()
        || name
            .split_once('-')
            .is_some_and(|(first, _)| catalogue::find(first).dashed)
        || layers.iter().any(is_named)
}
