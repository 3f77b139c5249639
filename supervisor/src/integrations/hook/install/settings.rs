//! Edits the hooks in JSON settings, leaving the rest of the text as it is.

use anyhow::{Context, Result, bail};
use execgate_policy::{base_name, split_words};
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use jsonc_parser::{ParseOptions, json};
use serde_json::Value;

use super::HookCalls;
use crate::integrations::hook::harness::{Harness, HookEvent, Layout};
use crate::output::text::quote_words;
use crate::report::hook_call::{OR_DENY, OR_NOTHING};

const BYTE_ORDER_MARK: &str = "\u{feff}";
const EVERY_TOOL: &str = ".*";

/// `before`, with `calls` as its only execgate hooks.
pub fn edited(harness: &Harness, before: &str, calls: Option<&HookCalls>) -> Result<String> {
    let text = before.strip_prefix(BYTE_ORDER_MARK).unwrap_or(before);
    let root = CstRootNode::parse(text, &json_with_comments()).context("it is not valid JSON")?;
    let events = harness.before.iter().chain(&harness.after);
    let mut unused: Vec<_> = events.chain(&harness.prompt).collect();
    if let Some(calls) = calls {
        let or_deny = if harness.settings.fails_open {
            OR_DENY
        } else {
            ""
        };
        let commands = harness.event_before(calls.is_rewriting);
        let first = calls.before.iter().flat_map(|call| {
            let events = events_before(harness, commands, !calls.is_added);
            events.map(move |(event, tools)| (event, tools, quote_words(call) + or_deny))
        });
        if calls.before.is_none() {
            unused.drain(..harness.before.len());
        }
        // A result that the hook has not seen may hold a secret.
        let after = (harness.after.iter())
            .map(|event| (event, vec![EVERY_TOOL], quote_words(&calls.after) + or_deny));
        let prompt = (harness.prompt.iter())
            .map(|event| (event, Vec::new(), quote_words(&calls.prompt) + OR_NOTHING));
        for (event, tools, command) in first.chain(after).chain(prompt) {
            add(
                harness,
                event,
                &tools,
                &entries(harness, event, &root)?,
                &command,
            );
            unused.retain(|other| other.name != event.name);
        }
    }
    // Last first, which undoes the additions in turn.
    for event in unused.into_iter().rev() {
        remove(harness, event, &root);
    }
    Ok(format!("{}{root}", &before[..before.len() - text.len()]))
}

/// The events that precede a call and need the hook, with their tools. One of them is for `commands`.
fn events_before<'a>(
    harness: &'a Harness,
    commands: &'a HookEvent,
    has_commands: bool,
) -> impl Iterator<Item = (&'a HookEvent, Vec<&'a str>)> {
    harness.before.iter().filter_map(move |event| {
        let tools = harness.tools_before(event, has_commands && event.name == commands.name);
        (!tools.is_empty()).then_some((event, tools))
    })
}

/// The tools and events that the execgate hooks in `text` miss. None if it has no such hook.
pub fn gaps(harness: &Harness, text: &str) -> Option<Vec<String>> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let root = CstRootNode::parse(text, &json_with_comments()).ok()?;
    let settings = root.object_value()?;
    let hooks = settings.object_value("hooks")?;
    let ours = |event: &HookEvent| {
        let entries = hooks.array_value(&event.name);
        entries.map_or_else(Vec::new, |entries| installed(harness, &entries))
    };
    let commands = harness.before.iter().find(|it| !ours(it).is_empty())?;
    let after = harness.after.iter().map(|event| (event, vec![EVERY_TOOL]));
    let prompt = harness.prompt.iter().map(|event| (event, Vec::new()));
    let mut gaps = Vec::new();
    for (event, tools) in events_before(harness, commands, true)
        .chain(after)
        .chain(prompt)
    {
        let (ours, name) = (ours(event), &event.name);
        let missed = ours.iter().map(|hook| missed_tools(&tools, hook));
        match missed.min_by_key(Vec::len).as_deref() {
            None => gaps.push(format!("the event {name}")),
            Some([EVERY_TOOL]) => gaps.push(format!("the masking of all tools' results in {name}")),
            Some(tools) => gaps.extend(
                tools
                    .iter()
                    .map(|tool| format!("the tool {tool} in {name}")),
            ),
        }
    }
    let doubled = harness
        .before
        .iter()
        .find_map(|event| doubled_key(&settings, event));
    gaps.extend(doubled.map(|key| format!("a single `{key}` key")));
    Some(gaps)
}

pub fn parse_json(text: &str) -> Result<Value> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    Ok(jsonc_parser::parse_to_serde_value(
        text,
        &json_with_comments(),
    )?)
}

fn json_with_comments() -> ParseOptions {
    ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

/// The list of an event's hooks, made if it is missing.
fn entries(harness: &Harness, event: &HookEvent, root: &CstRootNode) -> Result<CstArray> {
    let settings = root
        .object_value_or_create()
        .context("it does not hold a JSON object")?;
    if let (Some(version), None) = (harness.settings.version, settings.get("version")) {
        settings.insert(0, "version", CstInputValue::Number(version.to_string()));
    }
    let hooks = settings
        .object_value_or_create("hooks")
        .context("`hooks` is not an object")?;
    let entries = hooks.array_value_or_create(&event.name);
    let entries = entries.with_context(|| format!("`hooks.{}` is not a list", event.name))?;
    if let Some(key) = doubled_key(&settings, event) {
        bail!("`{key}` is written twice; merge the two");
    }
    Ok(entries)
}

/// A key on the way to an event's hooks, of which the harness reads the last and this the first.
fn doubled_key<'a>(settings: &CstObject, event: &'a HookEvent) -> Option<&'a str> {
    let hooks = settings.object_value("hooks")?;
    [(settings, "hooks"), (&hooks, &event.name)]
        .into_iter()
        .find_map(|(object, key)| {
            let names = object
                .properties()
                .into_iter()
                .filter_map(|property| property.decoded_name());
            (names.filter(|name| name == key).count() > 1).then_some(key)
        })
}

fn add(harness: &Harness, event: &HookEvent, tools: &[&str], entries: &CstArray, command: &str) {
    let place = &harness.settings;
    let is_before = harness.before.iter().any(|one| one.name == event.name);
    let field = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::Bool(flag) => CstInputValue::Bool(*flag),
            Value::String(text) => CstInputValue::String(text.clone()),
            number => CstInputValue::Number(number.to_string()),
        };
        (key.clone(), value)
    };
    let mut fields: Vec<_> = place.fields.iter().map(field).collect();
    fields.push((place.command_key.clone(), json!(command)));
    fields.extend(place.before_fields.iter().filter(|_| is_before).map(field));

    let mut is_there = false;
    for hook in installed(harness, entries) {
        if !harness.takes_matcher(event) || cover_tools(harness, tools, &hook) {
            fields
                .iter()
                .for_each(|(key, value)| set(&hook, key, value.clone()));
            is_there = true;
        } else {
            hook.remove();
        }
    }
    if is_there {
        return;
    }
    if place.layout == Layout::Groups {
        let hooks = CstInputValue::Array(vec![CstInputValue::Object(fields)]);
        fields = vec![("hooks".to_owned(), hooks)];
    }
    if harness.takes_matcher(event) {
        fields.insert(0, ("matcher".to_owned(), json!(tools.join("|"))));
    }
    entries.append(CstInputValue::Object(fields));
}

/// Fits a hook's matcher to `tools`. False if other hooks share one that does not fit.
fn cover_tools(harness: &Harness, tools: &[&str], hook: &CstObject) -> bool {
    let (group, matcher) = (group_of(hook), matcher_of(hook));
    let missing = missed_tools(tools, hook);
    // A shell that has moved to another event would be checked twice.
    let is_wanted = |tool: &&str| {
        let is_shell = harness.tools.iter().any(|shell| shell == tool);
        tools.contains(tool) || !is_shell
    };
    let fitted = match missing[..] {
        [EVERY_TOOL] => EVERY_TOOL.to_owned(),
        _ => Vec::from_iter(matcher.split('|').filter(is_wanted).chain(missing)).join("|"),
    };
    if fitted == matcher {
        return true;
    }
    let holder = group.as_ref().map_or(hook, |(group, _)| group);
    let is_alone = group.as_ref().is_none_or(|(_, size)| *size == 1);
    if is_alone {
        set(holder, "matcher", CstInputValue::String(fitted));
    }
    is_alone
}

/// Those of `tools` that a hook's matcher leaves out.
fn missed_tools<'a>(tools: &[&'a str], hook: &CstObject) -> Vec<&'a str> {
    let matcher = matcher_of(hook);
    let matches_all = ["", "*", EVERY_TOOL].contains(&&*matcher);
    let is_missed = |tool: &&str| !matches_all && matcher.split('|').all(|listed| listed != *tool);
    tools.iter().copied().filter(is_missed).collect()
}

fn matcher_of(hook: &CstObject) -> String {
    let group = group_of(hook).map(|(group, _)| group);
    text_at(group.as_ref().unwrap_or(hook), "matcher").unwrap_or_default()
}

fn remove(harness: &Harness, event: &HookEvent, root: &CstRootNode) {
    let settings = root.object_value();
    let Some(hooks) = settings.and_then(|settings| settings.object_value("hooks")) else {
        return;
    };
    let Some(entries) = hooks.array_value(&event.name) else {
        return;
    };
    let ours = installed(harness, &entries);
    if ours.is_empty() {
        return;
    }
    for hook in ours {
        match group_of(&hook) {
            Some((group, 1)) => group.remove(),
            _ => hook.remove(),
        }
    }
    // What is left empty goes too, unless the user has a comment in it.
    let is_blank = |children: Vec<CstNode>| {
        children
            .iter()
            .all(|c| c.is_token() || c.is_whitespace() || c.is_newline())
    };
    let property = hooks.get(&event.name);
    if let Some(property) = property.filter(|_| is_blank(entries.children())) {
        property.remove();
    }
    // A file with a version is for hooks alone, and is invalid without the key.
    let is_needless = harness.settings.version.is_none() && is_blank(hooks.children());
    if let Some(property) = hooks.parent().filter(|_| is_needless) {
        property.remove();
    }
}

/// The group that a hook is in, with the number of its hooks.
fn group_of(hook: &CstObject) -> Option<(CstObject, usize)> {
    let group = hook.ancestors().find_map(|node| node.as_object())?;
    let size = group.array_value("hooks")?.elements().len();
    Some((group, size))
}

fn text_at(object: &CstObject, key: &str) -> Option<String> {
    let text = object.get(key)?.value()?.as_string_lit()?;
    text.decoded_value().ok()
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}

/// execgate's own hooks among an event's entries, each of which is a hook or a group of them.
fn installed(harness: &Harness, entries: &CstArray) -> Vec<CstObject> {
    let objects = |list: &CstArray| {
        list.elements()
            .into_iter()
            .filter_map(|node| node.as_object())
    };
    let hooks = objects(entries).flat_map(|entry| match entry.array_value("hooks") {
        Some(group) => objects(&group).collect(),
        None => vec![entry],
    });
    let command = |hook: &CstObject| text_at(hook, &harness.settings.command_key);
    let ours = hooks.filter(|hook| command(hook).is_some_and(|text| is_ours(harness, &text)));
    ours.collect()
}

pub fn is_ours(harness: &Harness, command: &str) -> bool {
    let mut endings = [OR_DENY, OR_NOTHING].into_iter();
    let call = endings.find_map(|end| command.strip_suffix(end));
    let call = call.unwrap_or(command);
    let words = split_words(call).unwrap_or_default();
    // A line that runs something else as well is the user's.
    let is_chained = call.contains([';', '&', '|', '\n']) && quote_words(&words) != call;
    let [program, verb, name, ..] = &words[..] else {
        return false;
    };
    let is_execgate = base_name(program).starts_with("execgate");
    is_execgate && !is_chained && verb == "hook" && *name == harness.name
}
