//! execgate as a harness's hook: the static check before a command, a word after it, and a mark
//! at each prompt.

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
mod own_rules;
pub mod prepare;
mod presence;
mod prompt;
mod reply;
mod request;
mod rewrite;
mod session;
mod time_limit;
mod trust;
pub mod version;

use std::time::Duration;

use conversation::Conversation;
pub use conversation::HookOptions;
use execgate_gate::sys::trace::Harmless;
pub use fuzzing::hook_replies;
pub use harness::Harness;
use input::read_input;
pub use reply::HookReply;
use request::HookRequest;
use time_limit::guarded;

use crate::config::setup::CommonOptions;

/// With the default wait for a person, this is under the 30 seconds that the least patient harness
/// gives a hook by default.
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// The reply to the event on stdin, which precedes a command; None for silence.
pub fn reply_before(harness: &'static Harness, options: HookOptions) -> Option<HookReply> {
    let answer = guarded(TIME_LIMIT, move |time_limit| {
        let input = read_input()?;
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

/// The reply to the event on stdin, which follows a command. Any fault gives silence.
pub fn reply_after(harness: &'static Harness, options: CommonOptions) -> Option<HookReply> {
    let reply = guarded(TIME_LIMIT, move |_| {
        let Some(request) = HookRequest::read(harness, &harness.after, &read_input()?)? else {
            return Ok(None);
        };
        let news = after::news(&request, &options)?;
        Ok(news.map(|news| HookReply::after(harness, request.event, news)))
    });
    reply.ok()?
}

/// Marks the prompt that the event on stdin is of. There is no reply, and no fault is told, since
/// a harness would add any output to the prompt, and drop the prompt after a failure.
pub fn mark_prompt(harness: &'static Harness, options: HookOptions) {
    guarded(TIME_LIMIT, move |_| {
        prompt::mark(harness, &read_input()?, options)
    })
    .or_log("marking a prompt");
}
