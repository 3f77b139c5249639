//! Asking for a hook, which has only shell text and no gate. `rule` is the policy's `Decision::Ask`.
//!
//! A hook inside a supervised tree can approve nothing, because any command there can call it.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use execgate_gate::decide::{Answer, Question, Responder};
use execgate_gate::sys::process::{ChildChange, next_change};
use execgate_gate::sys::trace::Harmless;
use execgate_policy::MatchedRule;
use nix::unistd::Pid;

use super::asker::{Asker, log_target};
use super::{AskingOptions, need, wording};
use crate::config::setup::Setup;
use crate::recording::recorder::Recorder;
use crate::store::approvals::{
    ApprovalRecord, ApprovalStore, Choice, GivenAnswer, ShownQuestion, Standing,
};

const INSIDE: &str = "a hook inside a supervised tree cannot ask";

/// Uses a stored approval of the command, before a hook turns to its harness's prompt. None means
/// that there is no approval. If there is one that cannot be used, the command is refused.
pub fn use_approval(
    setup: &Setup,
    recorder: &mut Recorder,
    command: &str,
    rule: &MatchedRule,
) -> Result<Option<Answer>> {
    ensure!(setup.enclosing.is_none(), INSIDE);
    let key = need::key(&need::in_text(command, rule));
    Ok(
        match ApprovalStore::new(&setup.state_dir).consult(&key, setup.task.as_deref()) {
            Ok(Standing::Approved(approval)) => {
                wording::log_use(recorder, &approval);
                Some(Answer::Approved)
            }
            Ok(Standing::Denied(_) | Standing::Open) => None,
            Err(error) => {
                let mut refusal = Box::new(rule.clone());
                let advice = wording::how_to_approve(Some(&format!("{error:#}")), None);
                refusal.message = format!("{}{advice}", rule.message.trim_end());
                refusal.is_unanswered = true;
                Some(Answer::Refused(refusal))
            }
        },
    )
}

/// Settles the question as a supervisor would, and waits for a person for at most `limit`.
/// It reaps every child of this process that ends meanwhile.
pub fn ask(
    setup: &Setup,
    recorder: &mut Recorder,
    command: &str,
    rule: &MatchedRule,
    limit: Duration,
) -> Result<Answer> {
    ensure!(setup.enclosing.is_none(), INSIDE);
    let mut asked = need::in_text(command, rule);
    ensure!(!asked.is_empty(), "there is nothing to ask about");
    for terms in asked.iter_mut().map(|need| &mut need.invocation.terms) {
        terms.timeout = terms.timeout.min(limit);
    }
    let question = Question {
        rule: Some(rule.clone()),
        is_first: true,
        asked,
        is_announced: true,
        lineage: Vec::new(),
        thread: Pid::this(),
    };
    let (sender, answers) = mpsc::channel();
    let reply = Responder::new(move |answer| sender.send(answer).or_log("handing over an answer"));
    let mut asker = Asker::new(setup, &AskingOptions::default(), None)?;
    asker.ask(question, (setup.task.as_deref(), None), reply, recorder);
    loop {
        let pause = asker
            .next_look()
            .map(|at| at.saturating_duration_since(Instant::now()));
        if let Ok(answer) = answers.recv_timeout(pause.unwrap_or_default()) {
            return Ok(answer.unwrap_or_else(|| Answer::Refused(rule.clone().into())));
        }
        while let Ok(Some((pid, ChildChange::Ended(exit)))) = next_change() {
            asker.on_child_ended(pid, exit);
        }
        asker.look(Some(recorder));
    }
}

/// The question about `command`, for a person.
pub fn show(setup: &Setup, command: &str, rule: &MatchedRule) -> Result<ShownQuestion> {
    need::show(
        &need::in_text(command, rule),
        setup.task.as_deref(),
        Pid::this(),
    )
}

/// A question that a harness is to put with its own prompt.
pub struct RecordedPrompt {
    /// What to show, redacted and with no control character but line ends.
    pub summary: String,
    /// For the shim's `--prompted`. The harness starts the shim only after a yes, so the token
    /// approves this very text, once. Words that the text leaves open are asked about later.
    pub token: String,
}

/// Logs that `harness` is asking. Only a digest of the token is stored.
pub fn record_prompt(
    setup: &Setup,
    recorder: &mut Recorder,
    command: &str,
    rule: &MatchedRule,
    harness: &str,
) -> Result<RecordedPrompt> {
    ensure!(setup.enclosing.is_none(), INSIDE);
    let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let shown = show(setup, command, rule)?;
    let key = need::prompt_key(&token, command);
    let mut record = ApprovalRecord::new(shown, key, log_target(setup));
    let by = format!("the prompt of {harness}");
    wording::log_question(recorder, &record.shown, Some(&by));
    record.set_answer(GivenAnswer {
        choice: Choice::Prompt,
        by,
        reason: None,
    });
    // Without the record the token is worth nothing, and the shim asks for itself.
    (ApprovalStore::new(&setup.state_dir).file(&mut record)).or_log("storing a harness's prompt");
    Ok(RecordedPrompt {
        summary: record.shown.summary(),
        token,
    })
}
