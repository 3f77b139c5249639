//! Writes opencode's plugin, which calls the hook.

use anyhow::{Result, ensure};
use serde_json::json;

use super::HookCalls;
use crate::integrations::hook::harness::Harness;

const HEADING: &str = "// Written by `execgate hook install`, which replaces any change.";
const CODE: &str = include_str!("opencode.js");

/// The plugin's file for `calls`, in place of `before`. Empty for no file.
pub fn edited(harness: &Harness, before: &str, calls: Option<&HookCalls>) -> Result<String> {
    let is_ours = before.is_empty() || before.contains(HEADING);
    let Some(calls) = calls else {
        return Ok(if is_ours { "" } else { before }.to_owned());
    };
    ensure!(is_ours, "execgate did not write it; move it away");
    let hook = json!({
        // opencode loads one plugin of each id, and an installed one may stand beside `run`'s.
        "id": if calls.is_added { "execgate-run" } else { "execgate" },
        "beforeTools": harness.tools_before(&harness.before[0], !calls.is_added),
        "checksCommands": !calls.is_added,
        "before": calls.before,
        "after": calls.after,
        "prompt": calls.prompt,
    });
    Ok(format!("{HEADING}\nconst HOOK = {hook:#};\n\n{CODE}"))
}

pub fn gaps(text: &str) -> Option<Vec<String>> {
    let gap = (!text.ends_with(CODE)).then(|| "this release's code".to_owned());
    text.contains(HEADING).then(|| Vec::from_iter(gap))
}
