//! Decides on a signal that would end or stop processes that are not the agent's.
//!
//! The gate finds out who those are. What is left to say here is whether the rule `host.signal` is
//! in force, whether the signal is a tool's own work, and what the question says.

mod aim;
mod known;

use std::ffi::OsString;

use execgate_rule_keys::Severity;

use super::strictest::Strictest;
use crate::model::matched_rule::ids;
use crate::model::{
    Context, Decision, Executable, HarmfulSignal, MatchedRule, Process, Victim, paths,
};
use crate::programs::invocation::Invocation;
use crate::rules::ancestry::Ancestry;
use crate::rules::conditions::Conditions;
use crate::rules::layer::Layer;
use crate::rules::reason::Reason;
use crate::rules::trial::Trial;
use crate::rules::truth::Truth;
use crate::syntax::words::{Arg, Input};
pub use aim::{Aim, Listed};
use known::KNOWN;

/// The question's words hold every victim's id. Its message has room for so many names.
const MAX_NAMED: usize = 16;

pub(crate) fn decide(layers: &[Layer], signal: &HarmfulSignal, context: &Context) -> Decision {
    let mut strictest = Strictest::default();
    for (layer, reason) in layers.iter().filter_map(|l| Some((l, reason_in(l)?))) {
        if signal.hits_guard {
            strictest.add(Severity::Deny, || refusal(reason, signal));
        } else if !is_excused(layer, reason, signal, context) {
            strictest.add(layer.severity(reason), || refusal(reason, signal));
        }
    }
    strictest.decision
}

/// The rule, if the layer has it. The index knows it by the programs of its conditions.
pub(crate) fn reason_in(layer: &Layer) -> Option<&Reason> {
    let rules = layer.rules.naming("pkill");
    let mut rules = rules.map(|at| layer.rules.all[at].rule());
    let rule = rules.find(|rule| rule.is_builtin && rule.reason.id == ids::SIGNAL)?;
    Some(&rule.reason)
}

/// Whether it is a tool's own work, or an `[[except]]` covers it. Both see a program such as `pkill`
/// as it was called, and any other sender as the parent of a `kill`.
fn is_excused(layer: &Layer, reason: &Reason, signal: &HarmfulSignal, context: &Context) -> bool {
    let Some(caller) = context.host.caller() else {
        return false;
    };
    let argv: Vec<OsString> = caller.argv.iter().map(OsString::from).collect();
    let sender = Executable {
        called: caller.path.as_os_str(),
        path: &caller.path,
        names: &[],
        argv: &argv,
        interpreter: None,
        is_agent: caller.is_agent,
    };
    let (args, ancestry) = match KNOWN.signallers.has(paths::name_of(&caller.path)) {
        true => (caller.argv.clone(), Ancestry::new(context.host, None)),
        false => (
            as_kill(signal.number, [signal.target]),
            Ancestry::new(context.host, Some(&sender)),
        ),
    };
    let (args, input) = (Arg::all_plain(&args), Input::default());
    let mut invocation = Invocation::new(&args, context);
    // Without an input it would count as an exec that was judged with its shell's text.
    invocation.input = Some(&input);
    let always = Conditions::default();
    let by_tool = Conditions {
        by_tool: Some(true),
        ..Conditions::default()
    };
    let is_told_to = ancestry.parents().iter().any(is_signaller);
    let mut excuses = (layer.exceptions_to(reason)).chain((!is_told_to).then_some(&by_tool));
    let trial = Trial::new(&invocation, &ancestry, invocation.name());
    always.test_unless(trial, &mut excuses) == Truth::No
}

/// Whether it is one of the `signallers`, or an interpreter that runs one.
fn is_signaller(process: &Process) -> bool {
    let mut words = process.argv.iter().take(2);
    words.any(|word| KNOWN.signallers.has(paths::base_name(word)))
}

fn as_kill(signal: i32, targets: impl IntoIterator<Item = i32>) -> Vec<String> {
    let start = ["kill".to_owned(), format!("-{signal}")];
    let targets = targets.into_iter().map(|pid| pid.to_string());
    start.into_iter().chain(targets).collect()
}

fn refusal(reason: &Reason, signal: &HarmfulSignal) -> Box<MatchedRule> {
    let name = |victim: &Victim| {
        let doubt = if victim.is_guess { "perhaps " } else { "" };
        format!("{doubt}{} ({})", victim.pid, victim.name)
    };
    let mut names: Vec<_> = signal.victims.iter().take(MAX_NAMED).map(name).collect();
    let unnamed = signal.victims.len() - names.len();
    names.extend((unnamed > 0).then(|| format!("and {unnamed} more")));
    let names = names.join(", ");
    let message = match signal.hits_guard {
        true => format!(
            "This would end or stop the agent itself, or what it runs under: {names}. Signal only \
             the processes that you started, by their ids."
        ),
        false => format!(
            "This would end or stop what no command in this workspace has started: {names}. Signal \
             only the processes that you started, by their ids."
        ),
    };
    let pids = signal.victims.iter().map(|victim| victim.pid);
    Box::new(MatchedRule {
        message,
        ..reason.refusal(&as_kill(signal.number, pids))
    })
}
