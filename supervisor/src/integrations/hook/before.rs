//! Answers the event that a harness sends before it runs a command.

use anyhow::Result;
use execgate_policy::{CommandDecision, Decision, MatchedRule, printable};

use super::asking::Referral;
use super::file_tools::{self, FileCall};
use super::harness::Harness;
use super::input::parse_event;
use super::reply::HookAnswer;
use super::request::HookRequest;
use super::rewrite::{GateCall, under_gate};

/// The policy and records that a hook works with.
pub trait HookState {
    /// The message for the agent, if its task has been ended.
    fn ended(&self) -> Result<Option<String>>;
    fn decide(&self, request: &HookRequest) -> CommandDecision;
    /// How to start execgate, if commands are to be rewritten.
    fn gate(&self) -> Result<Option<GateCall>>;
    /// Settles a question, or says who is to put it instead.
    fn refer(&mut self, request: &HookRequest, rule: &MatchedRule) -> Result<Referral>;
    /// Settles what no gate will: a file tool's call, or else the harness's own rules.
    fn last_check(&mut self, _: &HookRequest, _: Option<&FileCall>) -> Result<Referral> {
        Ok(Referral::GoAhead)
    }
    /// Why the call would destroy or show a secret, if it would. Such a refusal is no retry.
    fn harm_to_secrets(&self, _: &HookRequest, _: &FileCall) -> Option<String> {
        None
    }
    /// Records a refusal, and gives the denial.
    fn refuse(&mut self, request: &HookRequest, refusal: &MatchedRule) -> HookAnswer;
    /// Records a command that goes ahead as it is.
    fn pass(&mut self, request: &HookRequest, decision: Decision);
}

pub fn answer<State: HookState>(
    harness: &'static Harness,
    input: &[u8],
    open: impl FnOnce(&HookRequest) -> Result<State>,
) -> Result<HookAnswer> {
    let (event, input) = parse_event(harness, &harness.before, input)?;
    let Some(request) = HookRequest::read(harness, event, &input)? else {
        let Some((request, file)) = file_tools::read(harness, event, &input) else {
            return Ok(HookAnswer::Pass);
        };
        let mut state = open(&request)?;
        if let Some(message) = state.ended()? {
            return Ok(HookAnswer::Stop(message));
        }
        let answer = match state.last_check(&request, Some(&file))? {
            Referral::Refuse(refusal) => return Ok(state.refuse(&request, &refusal)),
            Referral::GoAhead => HookAnswer::Pass,
            Referral::Prompt { text, .. } => HookAnswer::Ask(text, None),
        };
        let harm = state.harm_to_secrets(&request, &file);
        return Ok(harm.map_or(answer, HookAnswer::Deny));
    };
    let mut state = open(&request)?;
    if let Some(message) = state.ended()? {
        return Ok(HookAnswer::Stop(message));
    }
    let (passed, prompt) = match state.decide(&request).decision {
        Decision::Deny(refusal) => return Ok(state.refuse(&request, &refusal)),
        Decision::Ask(rule) => match state.refer(&request, &rule)? {
            Referral::Refuse(refusal) => return Ok(state.refuse(&request, &refusal)),
            Referral::GoAhead => (Decision::Allow, None),
            Referral::Prompt { text, token } => (Decision::Allow, Some((text, token))),
        },
        passed @ (Decision::Allow | Decision::Warn(_)) => (passed, None),
    };
    let (mut prompt, token) = prompt.unzip();
    let gate = state.gate()?.filter(|_| !request.is_own_command());
    if gate.is_some() {
        match state.last_check(&request, None)? {
            Referral::Refuse(refusal) => return Ok(state.refuse(&request, &refusal)),
            Referral::GoAhead => {}
            Referral::Prompt { text, .. } => prompt = prompt.or(Some(text)),
        }
    }
    let rewritten = gate.map(|mut gate| {
        gate.flags
            .extend(token.flatten().map(|token| format!("--prompted={token}")));
        under_gate(&request, &gate)
    });
    Ok(match (prompt, rewritten.transpose()?) {
        (Some(text), arguments) => HookAnswer::Ask(text, arguments),
        // The gate checks it again, and does the recording.
        (None, Some(arguments)) => HookAnswer::Rewrite(arguments),
        (None, None) => {
            state.pass(&request, passed);
            HookAnswer::Pass
        }
    })
}

/// Harnesses run the command when a hook fails, so every fault becomes a denial.
pub fn unchecked(error: anyhow::Error) -> HookAnswer {
    HookAnswer::Deny(printable(&format!(
        "execgate: blocked a command that could not be checked: {error:#}"
    )))
}
