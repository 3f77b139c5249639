//! The JSON that a harness sends to its hook, whatever the event.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use regex::bytes::{Captures, Regex};
use serde_json::Value;

use super::harness::{Harness, HookEvent};

/// Far above any command, and above any file that a model writes.
pub const MAX_CALL_BYTES: usize = 16 << 20;
/// A result can hold a whole file, several times over.
pub const MAX_RESULT_BYTES: usize = 256 << 20;

// Each harness's word for the same thing.
const TOOL: [&str; 2] = ["tool_name", "toolName"];
const ARGUMENTS: [&str; 2] = ["tool_input", "toolArgs"];

pub fn read_input(limit: usize) -> Result<Vec<u8>> {
    let mut input = Vec::new();
    let mut stdin = io::stdin().take(limit as u64 + 1);
    stdin
        .read_to_end(&mut input)
        .context("cannot read the hook's input")?;
    ensure!(
        input.len() <= limit,
        "the hook's input is larger than the limit of {} MiB",
        limit >> 20
    );
    Ok(input)
}

/// The input's JSON, and which of `events` it is of.
pub fn parse_event(
    harness: &Harness,
    events: &'static [HookEvent],
    input: &[u8],
) -> Result<(&'static HookEvent, Value)> {
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let input: Value = serde_json::from_slice(input)
        .or_else(|_| serde_json::from_slice(&without_half_characters(input)))
        .context("the hook's input is not JSON")?;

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

/// JavaScript that shortens a text can cut an emoji in two. It would send the half on as U+FFFD.
fn without_half_characters(json: &[u8]) -> Vec<u8> {
    let escape = Regex::new(r"(?i-u)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)");
    let mended = |found: &Captures| found.get(1).map_or(&found[0], |_| br"\ufffd").to_vec();
    (escape.expect("it is valid").replace_all(json, mended)).into_owned()
}

pub fn tool_name(input: &Value) -> Option<&str> {
    first_text(input, &TOOL)
}

pub fn tool_arguments(input: &Value) -> Value {
    let arguments = ARGUMENTS.iter().find_map(|key| input.get(key));
    unpacked(arguments.cloned().unwrap_or_default())
}

/// Some harnesses send JSON inside a string.
pub fn unpacked(value: Value) -> Value {
    let inside = text(&value).and_then(|json| serde_json::from_str(json).ok());
    inside.unwrap_or(value)
}

/// Each string in `value` at any depth, with the key that it is under.
pub fn strings<'a>(key: &'a str, value: &'a mut Value) -> Vec<(&'a str, &'a mut String)> {
    match value {
        Value::String(text) => vec![(key, text)],
        Value::Array(items) => items.iter_mut().flat_map(|it| strings(key, it)).collect(),
        Value::Object(map) => Vec::from_iter(map.iter_mut().flat_map(|(key, it)| strings(key, it))),
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}

pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn first_text<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| text(&object[key]))
}
