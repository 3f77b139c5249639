//! Judges an exec.

use std::path::Path;

use crate::allowlist::File;
use crate::invocation::Invocation;
use crate::judge::Judge;
use crate::load::Layer;
use crate::programs::{self, Role, Scope};
use crate::shell::walk::Walker;
use crate::words::{Arg, Cwd};
use crate::{Context, Exec, Refusal, harness};

type Judged = Result<(), Box<Refusal>>;

pub(crate) fn judge(layers: &[Layer], exec: &Exec, context: &Context) -> Judged {
    if let Some(reason) = layers.iter().find_map(|layer| layer.disabled.as_ref())
        && !is_agent_harness(exec)
        && !harness::is_own_work(Judge::inside(exec, layers, context).parents())
    {
        return Err(Box::new(reason.refusal(exec.argv)));
    }
    let mut is_outermost = true;
    for program in std::iter::successors(Some(exec), |exec| exec.interpreter) {
        judge_program(layers, program, std::mem::take(&mut is_outermost), context)?;
    }
    Ok(())
}

/// Whether this exec starts the harness that was given to `run`, itself or by its interpreter.
fn is_agent_harness(exec: &Exec) -> bool {
    let mut programs = std::iter::successors(Some(exec), |exec| exec.interpreter);
    exec.is_agent
        && (programs.any(|program| harness::is_harness(program.path, program.argv))
            || harness::is_script(exec.called))
}

fn judge_program(layers: &[Layer], exec: &Exec, is_outermost: bool, context: &Context) -> Judged {
    // Busybox's `xargs` starts another applet with no exec.
    let is_multi_call = exec
        .interpreter
        .is_some_and(|image| image.path == exec.path);
    let applet = harness::applet(exec.path, exec.argv);
    let names = || {
        applet
            .into_iter()
            .chain(exec.names.iter().map(String::as_str))
    };
    let Some(name) = names()
        .next()
        .filter(|_| is_multi_call || names().any(|name| is_of_interest(layers, name)))
    else {
        return Ok(());
    };
    let mut args: Vec<Arg> = exec.argv.iter().map(|word| Arg::plain(word)).collect();
    if args.is_empty() {
        args.push(Arg::plain(name));
    }
    let mut invocation = Invocation::named(name, &args, context);
    invocation
        .names
        .extend(names().filter(|other| *other != name).map(str::to_owned));
    // An interpreter's arguments are its script's, and have been judged as such.
    invocation.is_alias = !is_outermost;

    let judge = Judge::new(layers, context);
    if let Err(refusal) = judge.blocklists(&invocation) {
        // A sandbox's wrapper signals the helpers that it started.
        if name == "kill" && harness::is_wrapper(judge.parents()) {
            return Ok(());
        }
        if !is_agent_harness(exec) && !harness::only_carries(exec, judge.parents()) {
            return Err(refusal);
        }
        invocation.is_alias = true;
        judge.blocklists(&invocation)?;
    }
    // A shell's builtin `kill` needs no entry. Its signal comes as an exec that no search of PATH would make.
    let is_signal = exec.called == "kill" && exec.path == Path::new("/bin/kill");
    if is_outermost && judge.has_allowlist() && !is_signal && !is_agent_harness(exec) {
        let file = match applet {
            Some(name) if harness::is_agents_image(exec.path, judge.parents()) => File::named(name),
            _ => File::at(
                exec.called,
                exec.path,
                &exec.names[0],
                &Cwd::Inherited,
                context,
            ),
        };
        judge.allowlists(&invocation, &file)?;
    }

    // A local launcher's command will come to the gate by itself, as what it really is.
    for name in names() {
        let carrier = invocation.renamed(name, &args);
        let leaves_the_tree = || {
            matches!(
                carrier.parsed().grammar.runs.scope,
                Scope::Remote | Scope::Daemon
            )
        };
        if carrier.program.role == Role::Shell || is_multi_call || leaves_the_tree() {
            let walked = Walker::new(Judge::inside(exec, layers, context)).follow_exec(&carrier);
            // The agent's command is judged again at its own shell, further in.
            if walked.is_err()
                && harness::is_wrapper(Judge::inside(exec, layers, context).parents())
            {
                return Ok(());
            }
            return walked.map_err(|refusal| {
                Box::new(Refusal {
                    in_text: true,
                    span: None,
                    ..*refusal
                })
            });
        }
    }
    Ok(())
}

/// False for most programs, which then cost a few look-ups and no more.
fn is_of_interest(layers: &[Layer], name: &str) -> bool {
    let program = programs::find(name);
    let lower = name.to_lowercase();
    let is_named = |layer: &Layer| {
        layer.allowlist.is_some()
            || !layer.patterns.is_empty()
            || layer.blocked.contains_key(&lower)
            || layer.rules.concern(&lower, program.can_write())
    };
    program.role == Role::Shell
        || program.family.is_some()
        || program.runs.scope != Scope::Child
        || !program.subcommand.is_empty()
        || name
            .split_once('-')
            .is_some_and(|(first, _)| programs::find(first).dashed)
        || layers.iter().any(is_named)
}
