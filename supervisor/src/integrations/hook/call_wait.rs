//! What a shell call says of how long its harness will wait for it.

use execgate_gate::sys::trace::Harmless;

use super::harness::{Harness, ShellTool};
use super::input::parse_event;
use super::request::HookRequest;
use crate::config::clients::CallerWait;
use crate::config::setup;
use crate::integrations::call_notes;

/// How long the model has asked its harness to wait for this call, if it has.
pub fn asked_wait(request: &HookRequest) -> Option<CallerWait> {
    match request.tool {
        ShellTool::Watcher => Some(CallerWait::Background),
        ShellTool::Plain | ShellTool::OtherShell => {
            CallerWait::asked(&request.harness.name, &request.arguments)
        }
    }
}

/// Tells the shim about the call in a hook's input. Returns whether that is a shell call.
pub fn note_for_shim(harness: &'static Harness, input: &[u8]) -> bool {
    let request = parse_event(harness, &harness.before, input)
        .and_then(|(event, input)| HookRequest::read(harness, event, &input));
    let Ok(Some(request)) = request else {
        return false;
    };
    setup::state_dir()
        .map(|state_dir| call_notes::leave(&state_dir, &request.command, asked_wait(&request)))
        .or_log("finding the folder for a note");
    true
}
