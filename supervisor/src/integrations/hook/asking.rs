//! Who is to put the question when a rule asks about a hook's command.

use std::time::Duration;

use anyhow::Result;
use execgate_gate::decide::Answer;
use execgate_policy::MatchedRule;

use super::harness::ShellTool;
use super::request::HookRequest;
use crate::asking::{forecast, outside};
use crate::config::setup::Setup;
use crate::recording::recorder::Recorder;

pub enum Referral {
    /// It is approved, or a gate further on will ask.
    GoAhead,
    Refuse(Box<MatchedRule>),
    /// The harness asks its user. The token lets a rewritten command show that it did.
    Prompt {
        text: String,
        token: Option<String>,
    },
}

pub struct HookQuestion<'a> {
    pub request: &'a HookRequest,
    pub rule: &'a MatchedRule,
    pub setup: &'a Setup,
    pub is_rewriting: bool,
}

fn prompt_text(summary: &str) -> String {
    format!("execgate: this needs your approval.\n{summary}")
}

impl HookQuestion<'_> {
    /// `start_waiting` is called before any wait for a person, and says how long that may be.
    pub fn refer(
        &self,
        recorder: &mut Recorder,
        start_waiting: impl FnOnce() -> Duration,
    ) -> Result<Referral> {
        let (setup, rule, command) = (self.setup, self.rule, &self.request.command);
        if let Some(enclosing) = &setup.enclosing {
            // Any command in the tree can call a hook, so a yes given here would count for nothing.
            // Where the gate has the same rules, the question is left to the gate.
            let gate_asks = self.is_rewriting || enclosing.policy == setup.policy.sources();
            return Ok(
                if gate_asks || !forecast::would_stop(setup, command, rule, false) {
                    Referral::GoAhead
                } else if self.suits_prompt() {
                    let text = prompt_text(&outside::show(setup, command, rule)?.summary());
                    Referral::Prompt { text, token: None }
                } else {
                    Referral::Refuse(rule.clone().into())
                },
            );
        }
        if !self.suits_prompt() {
            if self.is_rewriting {
                return Ok(Referral::GoAhead);
            }
            let answer = outside::ask(setup, recorder, command, rule, start_waiting())?;
            return Ok(self.referral_of(answer));
        }
        if !self.is_rewriting
            && let Some(answer) = outside::use_approval(setup, recorder, command, rule)?
        {
            return Ok(self.referral_of(answer));
        }
        let title = &self.request.harness.title;
        let prompt = outside::record_prompt(setup, recorder, command, rule, title)?;
        Ok(Referral::Prompt {
            text: prompt_text(&prompt.summary),
            token: Some(prompt.token),
        })
    }

    fn referral_of(&self, answer: Answer) -> Referral {
        match answer {
            Answer::Approved => Referral::GoAhead,
            Answer::Refused(refusal) => Referral::Refuse(refusal),
            Answer::Withdrawn => Referral::Refuse(self.rule.clone().into()),
        }
    }

    /// Whether the harness's own prompt is to be used. A harness with no person in front of it turns
    /// its prompt into a refusal that has no id to approve. So if we cannot tell whether a person
    /// is there, the prompt is used only for a command that would be refused anyway.
    fn suits_prompt(&self) -> bool {
        let (request, harness) = (self.request, self.request.harness);
        let is_asked_for = |mode: &String| request.permission_mode.as_ref() == Some(mode);
        let is_safe = request.event.asks && !harness.modes_without_prompt.iter().any(is_asked_for);
        // A rewritten command proves the yes with a token, and only a plain shell tool can carry one.
        let is_carried = !self.is_rewriting || request.tool == ShellTool::Plain;
        // The gate asks about open words when it sees them, so a yes here would only be a second question.
        let is_needless = self.is_rewriting && self.rule.asked.iter().all(|it| !it.is_exact);
        let is_last_resort = || forecast::is_unanswerable(self.setup, self.rule);
        is_safe
            && is_carried
            && !is_needless
            && harness
                .presence
                .is_attended()
                .unwrap_or_else(is_last_resort)
    }
}
