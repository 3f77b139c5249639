//! execgate as a harness's hook: the static check before a command, masks and a word after it, and
//! a mark at each prompt.

mod after;
mod asking;
mod before;
mod call_wait;
mod check;
mod conversation;
mod file_tools;
mod fuzzing;
mod harness;
mod input;
pub mod install;
mod last_check;
mod masking;
mod own_rules;
pub mod prepare;
mod presence;
mod prompt;
mod reply;
mod request;
mod rewrite;
mod secret_files;
mod session;
mod time_limit;
mod trust;
pub mod version;

use std::time::Duration;

use anyhow::Result;
use conversation::Conversation;
pub use conversation::HookOptions;
use execgate_gate::sys::trace::Harmless;
pub use fuzzing::hook_replies;
pub use harness::Harness;
use input::{MAX_CALL_BYTES, MAX_RESULT_BYTES, parse_event, read_input};
use masking::FinishedCall;
pub use reply::HookReply;
use time_limit::guarded;

/// With the default wait for a person, this is under the 30 seconds that the least patient harness
/// gives a hook by default.
const TIME_LIMIT: Duration = Duration::from_secs(15);
/// So are the three stages after a call, together.
const STAGE_LIMIT: Duration = Duration::from_secs(9);

/// The reply to the event on stdin, which precedes a command; None for silence.
pub fn reply_before(harness: &'static Harness, options: HookOptions) -> Option<HookReply> {
    let answer = guarded(TIME_LIMIT, move |time_limit| {
        let input = read_input(MAX_CALL_BYTES)?;
        // Under `run`, the gate checks commands.
        if !options.is_rewriting && call_wait::note_for_shim(harness, &input) && options.is_added {
            return Ok(reply::HookAnswer::Pass);
        }
        before::answer(harness, &input, |request| {
            Conversation::open(request, options, time_limit)
        })
    });
    HookReply::before(harness, answer.unwrap_or_else(before::unchecked))
}

/// The reply to the event on stdin, which follows a tool's call; None for silence. It is an error
/// if the event cannot be read.
pub fn reply_after(harness: &'static Harness, options: HookOptions) -> Result<Option<HookReply>> {
    let (event, input) = guarded(STAGE_LIMIT, move |_| {
        parse_event(harness, &harness.after, &read_input(MAX_RESULT_BYTES)?)
    })?;
    let call = FinishedCall {
        harness,
        event,
        input: input.into(),
    };
    let (same, common) = (call.clone(), options.common.clone());
    let mut answer = guarded(STAGE_LIMIT, move |_| same.mask(options))
        .unwrap_or_else(|fault| call.withhold(&fault));
    if let Some(request) = call.command() {
        let news = guarded(STAGE_LIMIT, move |_| after::news(&request, &common));
        answer.notes.extend(news.ok().flatten());
    }
    Ok(HookReply::after(harness, event, answer))
}

/// Marks the prompt that the event on stdin is of. There is no reply, and no fault is told, since
/// a harness would add any output to the prompt, and drop the prompt after a failure.
pub fn mark_prompt(harness: &'static Harness, options: HookOptions) {
    guarded(TIME_LIMIT, move |_| {
        prompt::mark(harness, &read_input(MAX_CALL_BYTES)?, options)
    })
    .or_log("marking a prompt");
}
