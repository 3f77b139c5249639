//! The hook with a given policy and no records.

use anyhow::Result;
use execgate_policy::{CommandDecision, Context, Decision, MatchedRule, Policy};

use super::asking::Referral;
use super::before::{self, HookState};
use super::check;
use super::harness::Harness;
use super::reply::{HookAnswer, HookReply};
use super::request::HookRequest;
use super::rewrite::GateCall;
use crate::asking::forecast;

/// Callers count on this many replies. Every harness's input is read by the same code.
const HARNESSES: usize = 4;

struct Unrecorded<'a> {
    policy: &'a Policy,
    context: Context<'a>,
    is_rewriting: bool,
}

impl HookState for Unrecorded<'_> {
    fn ended(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn decide(&self, request: &HookRequest) -> CommandDecision {
        check::decide(request, self.policy, self.context)
    }

    fn gate(&self) -> Result<Option<GateCall>> {
        Ok(self.is_rewriting.then(|| GateCall {
            program: "execgate".to_owned(),
            flags: Vec::new(),
        }))
    }

    fn refer(&mut self, _: &HookRequest, rule: &MatchedRule) -> Result<Referral> {
        Ok(match forecast::runs_unattended(rule) {
            true => Referral::GoAhead,
            false => Referral::Refuse(rule.clone().into()),
        })
    }

    fn refuse(&mut self, _: &HookRequest, refusal: &MatchedRule) -> HookAnswer {
        HookAnswer::Deny(refusal.to_string())
    }

    fn pass(&mut self, _: &HookRequest, _: Decision) {}
}

/// What the hooks of Claude Code, Codex, Gemini CLI and Cursor would print for `input`, rewriting
/// where they can, with nothing counted or logged. For fuzzing.
pub fn hook_replies(input: &[u8], policy: &Policy, context: &Context) -> Vec<String> {
    let open = |request: &HookRequest| {
        Ok(Unrecorded {
            policy,
            context: *context,
            is_rewriting: request.event.rewrites && request.is_tool_known,
        })
    };
    let reply = |harness| {
        let answer = before::answer(harness, input, open).unwrap_or_else(before::unchecked);
        let reply = HookReply::before(harness, answer);
        reply.and_then(|reply| serde_json::to_string(&reply).ok())
    };
    let replies = Harness::all().iter().take(HARNESSES).map(reply);
    replies.map(Option::unwrap_or_default).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_harness_judges() {
        let policy =
            Policy::parse("version = 1\nshell.blocked_commands = ['zap']", "test").unwrap();
        let context = Context {
            workspace: "/project".as_ref(),
            home: None,
            protected: &[],
            host: &execgate_gate::proc::view::OwnView { cwd: None },
        };
        for (command, is_denied) in [("zap", true), ("ls", false)] {
            let input =
                serde_json::json!({ "command": command, "tool_input": { "command": command } });
            let replies = hook_replies(input.to_string().as_bytes(), &policy, &context);
            let denied: Vec<_> = replies.iter().map(|reply| reply.contains("deny")).collect();
            assert_eq!(denied, [is_denied; 4]);
        }
    }
}
