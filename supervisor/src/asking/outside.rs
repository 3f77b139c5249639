//! Asking for a verb that has only shell text and no gate. `rule` is always the `Decision::Ask` of
//! `Policy::decide_command`.
//!
//! A hook that rewrites the command leaves the question to its shim, unless the harness can put it:
//! then it calls [`record_prompt`]. A hook inside a tree can approve nothing, and the gate will ask.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use execgate_gate::decide::{
    Answer, DecidedAt, Incident, Origin, Question, Responder, ScopedInvocation,
};
use execgate_gate::sys::process::{ChildChange, next_change};
use execgate_policy::{Decision, Refusal};
use nix::unistd::Pid;

use super::asker::{Asker, log_target, prompt_key};
use super::{AskingOptions, need};
use crate::config::setup::Setup;
use crate::report::recorder::Recorder;
use crate::store::approvals::{ApprovalRecord, ApprovalStore, Choice, GivenAnswer, Standing};
use crate::store::audit::LoggedVerdict;

const INSIDE: &str = "a hook inside a supervised tree cannot ask";

/// Whether the command would be held or refused, rather than run for want of anyone to ask.
pub fn would_stop(setup: &Setup, command: &str, rule: &Refusal) -> bool {
    let state_dir = (setup.enclosing.as_ref()).map_or(&setup.state_dir, |around| &around.state_dir);
    let store = ApprovalStore::new(state_dir);
    !rule.runs_unattended()
        || (rule.asked.iter()).any(|asked| !asked.terms.command.is_empty())
        || store.has_watcher()
        || store.denial(&need::key(&needs(command, rule))).is_some()
}

/// With no gate to show the real words or count a loop's rounds, such a yes is bound to the text.
fn needs(command: &str, rule: &Refusal) -> Vec<ScopedInvocation> {
    let scoped = rule.asked.iter().cloned().map(|mut invocation| {
        need::normalise(&mut invocation);
        if !invocation.is_exact || invocation.may_repeat {
            invocation.text = Some(command.into());
        }
        ScopedInvocation {
            invocation,
            inner: None,
        }
    });
    scoped.collect()
}

/// Uses up a stored approval of the command, if there is one. It is for a hook that does not
/// rewrite, before it turns to the harness's prompt.
pub fn use_approval(setup: &Setup, recorder: &mut Recorder, command: &str, rule: &Refusal) -> bool {
    let (store, key) = (
        ApprovalStore::new(&setup.state_dir),
        need::key(&needs(command, rule)),
    );
    match (setup.enclosing.is_none()).then(|| store.consult(&key, setup.task.as_deref())) {
        Some(Standing::Approved(stored)) => {
            let by = stored.answer.as_ref().map(|answer| answer.by.as_str());
            let notice = stored.shown.notice(by, "the approval is used");
            let _ = recorder.note(LoggedVerdict::Approve, &notice);
            true
        }
        Some(Standing::Denied(_) | Standing::Open) | None => false,
    }
}

/// Settles the question as a supervisor would: by a stored approval, by a watcher or approver within
/// `limit`, or by `unattended`. None means that the command may run. A refusal has its id and the
/// words for the agent, and is ready for `Recorder::refused`. It reaps any child of this process.
pub fn ask(
    setup: &Setup,
    recorder: &mut Recorder,
    command: &str,
    rule: &Refusal,
    limit: Duration,
) -> Result<Option<Box<Refusal>>> {
    ensure!(setup.enclosing.is_none(), INSIDE);
    let mut asked = needs(command, rule);
    ensure!(!asked.is_empty(), "there is nothing to ask about");
    for terms in asked.iter_mut().map(|need| &mut need.invocation.terms) {
        terms.timeout = terms.timeout.min(limit);
    }
    let question = Question {
        incident: Incident {
            decision: Decision::Ask(rule.clone().into()),
            layer: DecidedAt::Static,
            argv: rule.argv.clone(),
            origin: Origin::default(),
            command: String::new(),
            is_first: true,
            line: None,
        },
        asked,
        is_announced: true,
        lineage: Vec::new(),
        thread: Pid::this(),
    };
    let (sender, answers) = mpsc::channel();
    let reply = Responder::new(move |answer| drop(sender.send(answer)));
    let mut asker = Asker::new(setup, &AskingOptions::default(), None)?;
    asker.ask(question, (setup.task.as_deref(), None), reply, recorder);
    loop {
        let pause = asker
            .next_look()
            .map(|at| at.saturating_duration_since(Instant::now()));
        match answers.recv_timeout(pause.unwrap_or_default()) {
            Ok(Some(Answer::Approved)) => return Ok(None),
            Ok(Some(Answer::Refused(refusal))) => return Ok(Some(refusal)),
            Ok(Some(Answer::Withdrawn) | None) => return Ok(Some(rule.clone().into())),
            Err(_) => {}
        }
        while let Ok(Some((pid, ChildChange::Ended(exit)))) = next_change() {
            asker.on_child_ended(pid, exit);
        }
        asker.look(Some(recorder));
    }
}

/// A question that a harness is to put with its own prompt.
pub struct RecordedPrompt {
    /// What to show, redacted and with no control character but line ends.
    pub summary: String,
    /// For the shim's `--prompted`, which then takes the start of this very text, once, as the yes.
    /// Words that the text leaves open are still asked about when they are known.
    pub token: String,
}

/// Logs that `harness` is asking. Only a digest of the token is stored.
pub fn record_prompt(
    setup: &Setup,
    recorder: &mut Recorder,
    command: &str,
    rule: &Refusal,
    harness: &str,
) -> Result<RecordedPrompt> {
    ensure!(setup.enclosing.is_none(), INSIDE);
    let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let shown = need::show(&needs(command, rule), setup.task.as_deref(), Pid::this())?;
    let mut record = ApprovalRecord::new(shown, prompt_key(&token, command), log_target(setup));
    let by = format!("the prompt of {harness}");
    let shown = &record.shown;
    // A full disk must not keep the question from the person.
    let _ = recorder.note(
        LoggedVerdict::Ask,
        &shown.notice(Some(&by), &shown.first.message),
    );
    record.set_answer(GivenAnswer {
        choice: Choice::Prompt,
        by,
        reason: None,
    });
    let _ = ApprovalStore::new(&setup.state_dir).file(&mut record);
    Ok(RecordedPrompt {
        summary: record.shown.summary(),
        token,
    })
}
