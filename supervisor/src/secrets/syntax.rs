//! Reading a dotenv or credential file as names and values.
//!
//! Each program that reads such a file has its own dialect, and the agent may simply print it. So a
//! value is given as it is written and as it is understood, and one bad line spoils no other.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;
use yaml_rust2::parser::{Event, Parser};

use super::colours::Uncoloured;
use super::files::is_dotenv;
use super::names::{KNOWN, is_in, is_name_byte};

/// A quote that is not closed within so many lines is a typing error.
const MAX_VALUE_LINES: usize = 200;

pub type Entry = (String, String);

pub struct Reading {
    pub entries: Vec<Entry>,
    /// Why some may be missing. It never quotes the file.
    pub fault: Option<String>,
}

/// Values that have no name of their own get the file's, and this ending, which makes them secret.
pub const UNNAMED: &str = "\0";

pub fn read(path: &Path, content: &[u8]) -> Reading {
    let text = decode(content).replace("\r\n", "\n").replace('\r', "\n");
    let file_name = path.file_name().unwrap_or_default();
    let name = file_name.to_string_lossy();
    let unnamed = |value: &str| (format!("{name}{UNNAMED}"), value.to_owned());
    let (mut entries, mut fault) = (Vec::new(), None);
    let is_yaml = text.starts_with("---\n") || text.contains("apiVersion:");
    match name.rsplit('.').next().unwrap_or_default() {
        _ if is_dotenv(file_name) => assignments(&text, &mut entries),
        _ if is_in(&KNOWN.profiles, &name) => {
            entries.extend(text.lines().flat_map(literal_assignments))
        }
        "netrc" | "_netrc" => entries.extend(netrc_passwords(&text).iter().map(|it| unnamed(it))),
        "pgpass" => {
            let passwords = text.lines().filter_map(|line| line.splitn(5, ':').nth(4));
            for written in passwords {
                entries.extend([
                    unnamed(written),
                    unnamed(&written.replace("\\:", ":").replace("\\\\", "\\")),
                ]);
            }
        }
        ending => {
            let parsed = match ending {
                _ if text.trim().is_empty() => Some(()),
                "toml" => toml::from_str(&text)
                    .ok()
                    .map(|it| fields("", &it, &mut entries)),
                "yml" | "yaml" => yaml(&text, &mut entries),
                _ if ending == "json" || text.starts_with('{') => json(&text, &mut entries),
                _ if is_yaml => yaml(&text, &mut entries),
                _ => {
                    // A token by itself, or a list of URLs.
                    let is_alone = !text.trim().contains(char::is_whitespace);
                    let is_value = |line: &&str| {
                        !line.trim_end_matches('=').contains(['=', ' '])
                            && (is_alone || line.contains("://"))
                    };
                    entries.extend(text.lines().map(str::trim).filter(is_value).map(unnamed));
                    assignments(&text, &mut entries);
                    Some(())
                }
            };
            if parsed.is_none() {
                fault = Some("its syntax is not valid".to_owned());
                assignments(&text, &mut entries);
            }
        }
    }
    // The lines of a key that no entry holds.
    let is_key = |text: &str| text.contains("PRIVATE KEY");
    if is_key(&text) {
        let keys = entries.iter().filter(|(_, value)| is_key(value));
        let held: HashSet<_> = keys.flat_map(|(_, value)| value.lines()).collect();
        let is_edge = |line: &str| line.matches("PRIVATE KEY").count() == 1;
        let rest = text
            .lines()
            .filter(|line| is_edge(line) || !is_key(line) && !held.contains(line.trim()));
        let rest = Vec::from_iter(rest).join("\n");
        entries.extend(is_key(&rest).then(|| (name.to_string(), rest)));
    }
    if is_utf16(content) {
        // As `cat` prints them.
        let spread = |value: &str| Vec::from_iter(value.chars().map(String::from)).join("\0");
        let secrets = entries.iter().flat_map(|(name, value)| {
            let values = super::values::secrets_in(name, value, false);
            values
                .into_iter()
                .map(move |value| (format!("{name}{UNNAMED}"), spread(&value)))
        });
        entries.extend(Vec::from_iter(secrets));
    }
    Reading { entries, fault }
}

/// PowerShell saves text like this.
fn is_utf16(content: &[u8]) -> bool {
    matches!(content, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

fn decode(content: &[u8]) -> String {
    let text = match is_utf16(content) {
        true => {
            let unit = if content[0] == 0xff {
                u16::from_le_bytes
            } else {
                u16::from_be_bytes
            };
            String::from_utf16_lossy(&Vec::from_iter(
                content.as_chunks().0.iter().copied().map(unit),
            ))
        }
        // Output is searched without its colours, so a value must have none.
        false => super::lossy(&Uncoloured::of(content).text),
    };
    text.replace('\u{feff}', "")
}

/// The lines of a dotenv or INI file, with those that are commented out.
fn assignments(text: &str, entries: &mut Vec<Entry>) {
    let lines: Vec<_> = text.lines().collect();
    for (at, line) in lines.iter().enumerate() {
        entries.extend(as_shell_reads(line).into_iter().flatten());
        let colon = line
            .split_once(": ")
            .filter(|(name, _)| !name.contains('='));
        let Some((before, written)) = colon.or_else(|| line.split_once('=')) else {
            // A token on a line of its own, as in age's `keys.txt`.
            entries.push((String::new(), line.trim().to_owned()));
            continue;
        };
        let name = before.split_whitespace().next_back().unwrap_or_default();
        let name = name.trim_matches(|c| !u8::try_from(c).is_ok_and(is_name_byte));
        // A comment can hold an old key, or the address of another server.
        if line.contains('#') {
            let value = written.split_whitespace().next().unwrap_or_default();
            let rest = written.trim_start().strip_prefix(value).unwrap_or_default();
            let comment = rest.split_once('#').map(|(_, comment)| comment);
            entries.extend(
                [before]
                    .into_iter()
                    .chain(comment)
                    .map(|it| (String::new(), it.to_owned())),
            );
        }
        let mut add = |value: &str| entries.push((name.to_owned(), value.to_owned()));
        let written = written.trim();
        match quoted(written, &lines[at + 1..]) {
            Some(quoted) => {
                add(&quoted[1..quoted.len() - 1]);
                // The library would expand a `$` from our own environment.
                let line = format!("A={}", quoted.replace("\\$", "$").replace('$', "\\$"));
                let understood = quoted
                    .starts_with('"')
                    .then(|| dotenvy::from_read_iter(line.as_bytes()).next());
                understood
                    .flatten()
                    .into_iter()
                    .flatten()
                    .for_each(|(_, value)| add(&value));
            }
            // A comment may also be prose.
            None if before.trim_start().starts_with(['#', ';']) => {
                add(written.split_whitespace().next().unwrap_or_default());
            }
            None => {
                let written = written.trim_start_matches(['"', '\'']);
                let is_comment =
                    |&(at, _): &(usize, &str)| at == 0 || written[..at].ends_with([' ', '\t']);
                let end = written
                    .match_indices('#')
                    .find(is_comment)
                    .map_or(written.len(), |(at, _)| at);
                add(written[..end].trim_end());
                // Node's dotenv ends a value at any `#`.
                written[..end]
                    .split_once('#')
                    .into_iter()
                    .for_each(|(start, _)| add(start));
            }
        }
    }
}

/// The variables that a line of a profile sets, even in a comment, unless to a command's output or to other variables.
fn literal_assignments(line: &str) -> impl Iterator<Item = Entry> {
    let mut quote = None;
    let is_gap = move |c: char| {
        match quote {
            None if "'\"`".contains(c) => quote = Some(c),
            Some(open) if open == c => quote = None,
            None | Some(_) => {}
        }
        quote.is_none() && (c.is_whitespace() || ";&|".contains(c))
    };
    let words = line.split(is_gap).take_while(|word| *word != "alias");
    words.filter_map(|word| {
        let (name, written) = word.trim_start_matches('#').split_once('=')?;
        let inner = written.trim_matches('"');
        let is_reference =
            inner.starts_with('$') && inner.bytes().all(|b| b == b'$' || is_name_byte(b));
        let value = shlex::split(written).map_or_else(|| inner.into(), |words| words.join(" "));
        (!is_reference && !inner.starts_with('`')).then(|| (name.into(), value))
    })
}

/// What `source` makes of a line that has only assignments.
fn as_shell_reads(line: &str) -> Option<Vec<Entry>> {
    let reads_otherwise = line.contains(['\\', ';', ' ']) && !line.contains('`');
    reads_otherwise.then_some(())?;
    let words = shlex::split(line.trim_end().trim_end_matches(';'))?;
    let entry = |word: &String| {
        let (name, value) = word.split_once('=')?;
        Some((name.to_owned(), value.to_owned()))
    };
    words
        .iter()
        .filter(|word| *word != "export")
        .map(entry)
        .collect()
}

/// The value with its quotes, if `first` opens one that it or a later line closes.
fn quoted(first: &str, later: &[&str]) -> Option<String> {
    let quote = first.chars().next().filter(|c| "\"'`".contains(*c))?;
    let mut whole = quote.to_string();
    let is_next_entry = |line: &str| {
        line.split_once('=')
            .is_some_and(|(_, it)| it.starts_with(quote) && it.len() > 1)
    };
    let later = later
        .iter()
        .take(MAX_VALUE_LINES)
        .take_while(|line| !is_next_entry(line));
    for line in [&first[1..]].iter().chain(later) {
        let mut is_escaped = false;
        let closes = |c| {
            let was_escaped = std::mem::replace(&mut is_escaped, false);
            is_escaped = c == '\\' && !was_escaped && quote == '"';
            c == quote && !was_escaped
        };
        match line.find(closes) {
            Some(end) => return Some(whole + &line[..=end]),
            None => whole.extend([line, "\n"]),
        }
    }
    None
}

fn netrc_passwords(text: &str) -> Vec<String> {
    let written: Vec<_> = text
        .split_whitespace()
        .map(|word| word.trim_matches('"').to_owned())
        .collect();
    let understood = shlex::split(text).unwrap_or_default();
    let pairs = written.windows(2).chain(understood.windows(2));
    pairs
        .filter(|pair| pair[0] == "password")
        .map(|pair| pair[1].clone())
        .collect()
}

pub fn json(text: &str, entries: &mut Vec<Entry>) -> Option<()> {
    serde_json::from_str(text)
        .ok()
        .map(|value| fields("", &value, entries))
}

fn fields(name: &str, value: &Value, entries: &mut Vec<Entry>) {
    match value {
        Value::String(text) => entries.push((name.to_owned(), text.clone())),
        Value::Array(items) => items.iter().for_each(|item| fields(name, item, entries)),
        Value::Object(map) => map
            .iter()
            .for_each(|(name, item)| fields(name, item, entries)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// By its events, so that aliases cannot make it grow.
fn yaml(text: &str, entries: &mut Vec<Entry>) -> Option<()> {
    let (mut parser, mut key) = (Parser::new_from_str(text), None);
    loop {
        match (parser.next_token().ok()?.0, key.take()) {
            (Event::StreamEnd, _) => return Some(()),
            (Event::Scalar(value, ..), Some(name)) => entries.push((name, value)),
            (Event::Scalar(name, ..), None) => key = Some(name),
            _ => {}
        }
    }
}
