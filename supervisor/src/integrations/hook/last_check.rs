//! What a hook has to settle itself, because no gate will: a file tool's call, and the harness's own
//! rules for a command that is to be rewritten.

use std::env;
use std::time::Duration;

use anyhow::Result;
use execgate_gate::proc::view::OwnView;
use execgate_policy::{Decision, printable};

use super::asking::{HookQuestion, Referral};
use super::file_tools::FileCall;
use super::own_rules;
use super::request::HookRequest;
use crate::config::setup::Setup;
use crate::recording::recorder::Recorder;

/// Without a `file`, the request is a command. `start_waiting` is as for [`HookQuestion::refer`].
pub fn settle(
    (request, file): (&HookRequest, Option<&FileCall>),
    setup: &Setup,
    recorder: &mut Recorder,
    start_waiting: impl FnOnce() -> Duration,
) -> Result<Referral> {
    let host = OwnView {
        cwd: env::current_dir().ok(),
    };
    let context = setup.context(&host);
    let decide_on = |file: &FileCall, path| match file.is_search && setup.enclosing.is_none() {
        true => setup.policy.decide_search_tool(path, &context),
        // Under a gate a search goes ahead, and only its reads of hidden files fail.
        false => setup.policy.decide_file_tool(file.access, path, &context),
    };
    let decision = match file {
        Some(file) => (file.paths.iter())
            .map(|path| decide_on(file, path))
            .fold(Decision::Allow, Decision::strictest),
        None => own_rules::decide(request, context)?,
    };
    let rule = match decision {
        Decision::Allow | Decision::Warn(_) => return Ok(Referral::GoAhead),
        Decision::Deny(refusal) => return Ok(Referral::Refuse(refusal)),
        Decision::Ask(rule) => rule,
    };
    if setup.enclosing.is_none() {
        let question = HookQuestion {
            request,
            rule: &rule,
            setup,
            is_rewriting: false,
        };
        return question.refer(recorder, start_waiting);
    }
    // Inside a supervised tree a hook can approve nothing, so only the harness's prompt is left.
    let modes = &request.harness.modes_without_prompt;
    let is_silent = (request.permission_mode.as_ref()).is_some_and(|mode| modes.contains(mode));
    Ok(match request.event.asks && !is_silent {
        true => Referral::Prompt {
            text: printable(&format!("execgate: {}", rule.message)),
            token: None,
        },
        false => Referral::Refuse(rule),
    })
}
