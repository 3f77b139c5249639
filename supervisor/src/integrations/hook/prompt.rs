//! Marks each of the user's prompts, so that `undo --to prompt-3` goes back to before the third.

use anyhow::{Result, ensure};
use execgate_gate::nesting;
use execgate_undo::verbs::MarkName;
use serde_json::Value;

use super::HookOptions;
use super::harness::Harness;
use super::input::{parse_event, text};
use super::session::HookSession;
use crate::changes;
use crate::config::setup::Setup;

pub fn mark(harness: &'static Harness, input: &[u8], given: HookOptions) -> Result<()> {
    let (_, input) = parse_event(harness, &harness.prompt, input)?;
    ensure!(input.is_object(), "the hook's input is not an event");
    // Under a plain hook nothing is kept, so there would be nothing to go back to.
    let is_gated = given.is_rewriting || nesting::describe()?.is_some();
    if !is_gated || !is_from_user(harness, &input) {
        return Ok(());
    }
    let session = HookSession::read(harness, &input);
    let setup = Setup::load(&session.complete(given.common, session.folder.as_deref()))?;
    if setup.policy.settings().undo.enabled {
        let selection = changes::select(Some(&setup.workspace), Vec::new(), setup.task);
        changes::mark(MarkName::NextPrompt, selection)?;
    }
    Ok(())
}

/// A harness also prompts its subagents, and itself. Counting those would upset the numbers.
fn is_from_user(harness: &Harness, input: &Value) -> bool {
    let prompt = text(&input["prompt"]).unwrap_or_default().trim_start();
    let is_own = (harness.own_prompts.iter()).any(|start| prompt.starts_with(start));
    !is_own && text(&input["agent_id"]).is_none()
}
