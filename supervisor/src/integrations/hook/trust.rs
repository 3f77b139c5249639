//! Codex runs a hook only if its configuration holds the hook's hash, under a key that says where
//! the hook is written.

use std::path::Path;

use serde_json::{Value, json};

use crate::config::paths::resolve;
use crate::output::files::name_hash;

const DEFAULT_TIMEOUT: u32 = 600;
const HASH_BYTES: usize = 32;

/// The key and hash of each chosen hook. `events` is the `hooks` table of the file `source`.
pub fn entries(
    source: &str,
    events: &Value,
    is_chosen: impl Fn(&Value) -> bool,
) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (event, groups) in events.as_object().into_iter().flatten() {
        let event = snake_case(event);
        for (group_at, group) in numbered(groups) {
            for (at, hook) in numbered(&group["hooks"]).filter(|(_, hook)| is_chosen(hook)) {
                let key = format!("{source}:{event}:{group_at}:{at}");
                found.push((key, hash(&event, &group["matcher"], hook)));
            }
        }
    }
    found
}

/// Whether the TOML text `config` trusts all the chosen hooks of `file`.
pub fn is_recorded(
    config: &str,
    file: &Path,
    events: &Value,
    is_chosen: impl Fn(&Value) -> bool,
) -> bool {
    let config: Value = toml::from_str(config).unwrap_or_default();
    let is_trusted = |(key, hash): &(String, String)| {
        let state = &config["hooks"]["state"][key];
        state["trusted_hash"] == **hash && state["enabled"] != false
    };
    // Codex follows links in some of its folders and not in others.
    [file, &resolve(file)].iter().any(|file| {
        let entries = entries(&file.to_string_lossy(), events, &is_chosen);
        entries.iter().all(is_trusted)
    })
}

fn numbered(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}

fn hash(event: &str, matcher: &Value, hook: &Value) -> String {
    let mut whole = json!({ "async": false, "timeout": DEFAULT_TIMEOUT });
    for (key, value) in hook.as_object().into_iter().flatten() {
        whole[key] = value.clone();
    }
    let mut identity = json!({ "event_name": event, "hooks": [whole] });
    if !matcher.is_null() {
        identity["matcher"] = matcher.clone();
    }
    identity.sort_all_objects();
    format!(
        "sha256:{}",
        name_hash(identity.to_string().as_bytes(), HASH_BYTES)
    )
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
