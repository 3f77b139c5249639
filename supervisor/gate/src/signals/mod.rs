//! Finds out whether a signal would end or stop a process that is not the agent's.
//!
//! Take `pkill node`, where the agent's server and the person's two editors are all `node`. It calls
//! `kill` three times. For each call:
//!
//! 1. `reach.rs` lists the processes that the call would reach, and `standing.rs` says whose they
//!    are. For the server that is the end, as it is for nearly every signal.
//! 2. For the first editor, `naming.rs` reads the command and finds that the second one comes next.
//!    The policy asks about both.
//! 3. `answers.rs` keeps the answer, which settles the call for the second editor.

mod answers;
mod naming;
mod reach;
mod standing;

use execgate_policy::HarmfulSignal;
use nix::unistd::Pid;

use crate::decide::{Decider, DescribedAction, Harm, Sink, shells};
use crate::nesting::Tree;
use crate::proc::privileges::{FileIds, with_file_ids};
use crate::proc::process::{self, Snapshot};
use crate::routes::SignalSyscall;
use crate::sys::Syscall;
use crate::sys::seccomp::CallResult;
use answers::Earlier;
pub use answers::SignalAnswers;
use naming::Naming;
use reach::{SentSignal, Target};
use standing::{Standing, Standings};

/// What is to become of a call that sends a signal.
pub enum SignalCourse {
    /// It goes ahead. This process of the tree has a handler for it: see [`SentSignal::handler_in`].
    Handled(Pid),
    Answer(CallResult),
    /// It is to be looked at again in a moment: see [`SentSignal::comes_too_early`].
    Early,
    /// Its command has a question open, whose answer may cover it. This is the command's key.
    Wait(String),
    Decide(Box<(DescribedAction, Decider)>),
}

pub fn describe(
    (thread, ids): (Pid, Option<FileIds>),
    (how, call): (SignalSyscall, &Syscall),
    tree: &mut Tree,
    answers: &SignalAnswers,
    sink: &dyn Sink,
) -> SignalCourse {
    let Some(sent) = with_file_ids(ids, || SentSignal::read(thread, how, call)) else {
        return SignalCourse::Answer(CallResult::Proceed);
    };
    if sent.comes_too_early() {
        return SignalCourse::Early;
    }
    let (target, signal) = (sent.target.as_in_kill(), sent.number);
    // Where the program `kill` is refused, so is a shell's builtin.
    let is_builtin = how == SignalSyscall::Kill
        && (target == -1 || tree.watches_every_kill())
        && with_file_ids(ids, || shells::is_builtin_kill(thread, target, signal));
    let reached = sent.reached();
    let harmed = Standings::new(&sent, tree, sink).harmed(&reached);
    if harmed.is_empty() && !is_builtin {
        let handler = sent.handler_in(&reached);
        return handler.map_or(
            SignalCourse::Answer(CallResult::Proceed),
            SignalCourse::Handled,
        );
    }
    let decider = tree.decider(thread, ids, sink);
    let mut policies = decider.policies.iter();
    let mut harm = None;
    if !harmed.is_empty() && policies.any(|(active, _)| active.policy.guards_processes()) {
        match find_harm(&sent, &harmed, tree, answers, sink) {
            Ok(found) => harm = found,
            Err(course) => return course,
        }
    }
    let action = DescribedAction::Signal {
        target,
        signal,
        is_builtin,
        harm,
    };
    SignalCourse::Decide((action, decider).into())
}

/// What the policy is to be asked, unless that is approved already. The error settles the call.
fn find_harm(
    sent: &SentSignal,
    harmed: &[(Snapshot, Standing)],
    tree: &Tree,
    answers: &SignalAnswers,
    sink: &dyn Sink,
) -> Result<Option<Box<Harm>>, SignalCourse> {
    let lineage = process::lineage(sent.sender).unwrap_or_default();
    let command = tree.sender_command(&lineage);
    let naming = || Naming::new(&lineage, command.text.as_deref());
    let guards = harmed.iter().filter(|(_, it)| *it != Standing::Foreign);
    let guards: Vec<_> = guards.map(|(guard, _)| *guard).collect();
    let reached: Vec<_> = harmed.iter().map(|(victim, _)| *victim).collect();
    let hits_guard = !guards.is_empty();
    let mut is_told = false;
    let (named, is_guess) = if hits_guard {
        if let (Target::Process(_), [(guard, standing)]) = (sent.target, harmed)
            && let Some(result) = naming().spares(guard, *standing)
        {
            return Err(SignalCourse::Answer(result));
        }
        (guards, false)
    } else {
        match answers.earlier(&command, &reached, sent.number) {
            Earlier::Approved => return Ok(None),
            // This sender may still be excused, as in `pkill postgres || pg_ctl stop`.
            Earlier::Refused => {
                is_told = true;
                (reached.clone(), false)
            }
            Earlier::Open => return Err(SignalCourse::Wait(command.key)),
            Earlier::Unasked => naming().with_next(&reached, &Standings::new(sent, tree, sink)),
        }
    };
    let is_next = |it: &Snapshot| reached.iter().all(|now| now.pid != it.pid);
    let victim = |it| naming::victim(it, is_guess && is_next(it));
    let signal = HarmfulSignal {
        number: sent.number,
        target: sent.target.as_in_kill(),
        victims: named.iter().map(victim).collect(),
        hits_guard,
    };
    Ok(Some(Box::new(Harm {
        signal,
        reached,
        named,
        command: command.key,
        is_told,
    })))
}
