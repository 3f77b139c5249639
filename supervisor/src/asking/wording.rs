//! What the agent and the audit log are told about a question.

use execgate_gate::sys::trace::Harmless;
use execgate_policy::{AskedInvocation, MatchedRule, printable};

use super::need;
use super::respondents::MAX_REASON_BYTES;
use super::state::Outcome;
use crate::config::this_program;
use crate::output::text::clip;
use crate::recording::recorder::Recorder;
use crate::store::approvals::{ApprovalRecord, GivenAnswer, ShownQuestion};
use crate::store::audit::LoggedVerdict;

pub const NO_REPEATS: &str = " Leave out any part that has already run and must not run twice.";
const NOBODY: &str = "nobody can answer";

/// The refusal of `asked`. The policy's own, `first`, is used only if it is about the same
/// invocation, since it may name one that a permit has covered.
pub fn refusal_of(asked: &AskedInvocation, first: Option<&MatchedRule>) -> Box<MatchedRule> {
    let words = need::words(asked);
    let mut refusal = match first {
        Some(rule) if rule.rule == asked.rule && rule.argv.get(1..) == words.get(1..) => {
            rule.clone()
        }
        _ => MatchedRule::new(&asked.rule, &asked.message, &words),
    };
    refusal.in_text = first.is_some_and(|rule| rule.in_text);
    refusal.message.truncate(refusal.message.trim_end().len());
    refusal.into()
}

pub fn said_no(answer: &GivenAnswer) -> String {
    let reason = (answer.reason.as_deref())
        .map(|reason| format!(" Their reason: \"{}\".", shortened(reason)));
    format!(
        " The user said no.{} Do not try it again.",
        reason.unwrap_or_default()
    )
}

pub fn how_to_approve(cause: Option<&str>, id: Option<&str>) -> String {
    let cause = cause.map(|cause| format!(" ({})", shortened(cause)));
    let step = match id {
        Some(id) => format!(
            "Ask the user to run `{} approve {id}` in a terminal of their own, then run the same \
             command again.",
            this_program::command()
        ),
        None => "Ask the user to run it.".to_owned(),
    };
    format!(
        " It needs a person's approval{}. {step}",
        cause.unwrap_or_default()
    )
}

fn shortened(text: &str) -> String {
    printable(clip(text, MAX_REASON_BYTES))
}

/// `by` names a harness that puts the question itself.
pub fn log_question(recorder: &mut Recorder, shown: &ShownQuestion, by: Option<&str>) {
    tracing::debug!(id = shown.id, "question asked");
    log(
        recorder,
        shown,
        (LoggedVerdict::Ask, by, &shown.first.message),
    );
}

pub fn log_use(recorder: &mut Recorder, approval: &ApprovalRecord) {
    let by = approval.answer.as_ref().map(|answer| answer.by.as_str());
    log(
        recorder,
        &approval.shown,
        (LoggedVerdict::Approve, by, "the approval is used"),
    );
}

pub fn log_outcome(recorder: &mut Recorder, shown: &ShownQuestion, outcome: &Outcome) {
    let (verdict, by, remark) = match outcome {
        Outcome::Given(given) => (given.verdict(), given.by.as_str(), given.remark()),
        Outcome::Unattended => (LoggedVerdict::Approve, "unattended", NOBODY),
        Outcome::Unanswered(cause) => (
            LoggedVerdict::Reject,
            "nobody",
            cause.as_deref().unwrap_or(NOBODY),
        ),
        Outcome::Withdrawn => (LoggedVerdict::Reject, "nobody", "its caller is gone"),
    };
    log(recorder, shown, (verdict, Some(by), remark));
}

/// A full disk must not keep a question from a person. The recorder marks the gap in the log.
fn log(
    recorder: &mut Recorder,
    shown: &ShownQuestion,
    (verdict, by, message): (LoggedVerdict, Option<&str>, &str),
) {
    let logged = recorder.note(verdict, &shown.notice(by, message));
    logged.or_log("logging a question or its answer");
}
