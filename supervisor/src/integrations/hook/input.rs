//! The JSON that a harness sends to its hook, whatever the event.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::harness::{Harness, HookEvent};

/// Far above any command, and above the files that a hook on every tool would be shown.
const MAX_INPUT_BYTES: usize = 16 << 20;

pub fn read_input() -> Result<Vec<u8>> {
    let mut input = Vec::new();
    let mut stdin = io::stdin().take(MAX_INPUT_BYTES as u64 + 1);
    stdin
        .read_to_end(&mut input)
        .context("cannot read the hook's input")?;
    Ok(input)
}

/// The input's JSON, and which of `events` it is of.
pub fn parse_event(
    harness: &Harness,
    events: &'static [HookEvent],
    input: &[u8],
) -> Result<(&'static HookEvent, Value)> {
    ensure!(
        input.len() <= MAX_INPUT_BYTES,
        "the hook's input is larger than the limit of {} MiB",
        MAX_INPUT_BYTES >> 20
    );
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let input: Value = serde_json::from_slice(input).context("the hook's input is not JSON")?;

    let expected = &events.first().context("it has no such event")?.name;
    let name = text(&input["hook_event_name"]).unwrap_or(expected);
    let is_named = |event: &&HookEvent| event.name.eq_ignore_ascii_case(name);
    // Another harness would not understand this one's denial, and would run the command.
    let event = events.iter().find(is_named).with_context(|| {
        format!(
            "`hook {}` answers {expected} events, not {name:.80}",
            harness.name
        )
    })?;
    Ok((event, input))
}

pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn first_text<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| text(&object[key]))
}
