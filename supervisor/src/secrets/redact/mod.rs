//! Taking secrets out of arguments and of the shell text inside them.
//!
//! The text may be any language, quoted to any depth, so it is scanned and not parsed. Quotes are
//! left in place, so that redacted shell text can still be replayed.

pub(super) mod address;
mod env_file;

use std::ops::Range;

use super::Secrets;
use super::names::{
    SecretCommand, SecretPosition, is_name_byte, is_scheme, is_secret_name, is_token,
};

pub use env_file::env_file_values;

pub const MASK: &str = "[REDACTED]";

/// `argv` without its secrets.
pub fn words(argv: &[String]) -> Vec<String> {
    let argv = Secrets::current().mask_for_log(argv);
    let mut command = SecretCommand::default();
    let mut previous = "";
    let redact = |word| {
        let word: &String = word;
        let is_script = introduces_script(std::mem::replace(&mut previous, word));
        let start = match command.push(word) {
            Some(SecretPosition::At(start)) => Some(start),
            Some(SecretPosition::Login(from)) => {
                word[from..].find(':').map(|colon| from + colon + 1)
            }
            None if is_script => None,
            None => value_of_assignment(word),
        };
        match start.filter(|&start| start < word.len()) {
            Some(start) => without_shapes(&word[..start]) + MASK,
            None => without_shapes(word),
        }
    };
    argv.iter().map(redact).collect()
}

/// Whether the word after `word` is shell text, where `TOKEN=x make` is more than an assignment.
fn introduces_script(word: &str) -> bool {
    let is_c = word.len() <= 5 && word.starts_with('-') && word.contains('c');
    is_c || word == "eval" || word == "--"
}

/// Where the value starts in a whole argument such as `NAME=a b`, `--env=NAME=a b` or `Name: a b`.
fn value_of_assignment(word: &str) -> Option<usize> {
    let mut start = 0;
    for _ in 0..2 {
        let end = start + span(&word[start..], is_name_byte);
        let rest = &word[end..];
        let value = end + ["=", ": "].iter().find(|s| rest.starts_with(**s))?.len();
        if is_secret_name(&word[start..end]) {
            return Some(value);
        }
        start = value;
    }
    None
}

/// `text` without its secrets.
pub fn text(text: &str) -> String {
    without_shapes(&Secrets::current().mask_for_log(&[text]).concat())
}

/// An address, with only the parts that say where it leads.
pub fn address(value: &str) -> String {
    text(&address::without_secrets(value))
}

fn without_shapes(text: &str) -> String {
    let mut secrets = by_name_or_shape(text);
    if text.contains(char::is_whitespace) {
        secrets.extend(by_position(text));
        secrets.sort_by_key(|secret| secret.start);
    }
    masked(text, secrets)
}

/// `text` with a mask in place of each of `secrets`, which are sorted by their start.
fn masked(text: &str, secrets: Vec<Range<usize>>) -> String {
    let mut redacted = String::with_capacity(text.len());
    let mut done = 0;
    for secret in secrets.into_iter().filter(|secret| !secret.is_empty()) {
        if secret.start >= done {
            redacted.push_str(&text[done..secret.start]);
            redacted.push_str(MASK);
        }
        done = done.max(secret.end);
    }
    redacted + &text[done..]
}

/// Assignments, headers, URLs, tokens and private keys.
fn by_name_or_shape(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let start = at + span(&text[at..], |byte| !is_name_byte(byte));
        let name = start..start + span(&text[start..], is_name_byte);
        at = name.end;
        let secret = if is_token(&text[name.clone()]) {
            Some(name)
        } else if text[at..].starts_with("://") {
            url_credentials(text, at + 3)
        } else if &text[name.clone()] == "PRIVATE" && text[at..].starts_with(" KEY") {
            private_key(text, at)
        } else {
            assigned_value(text, name)
        };
        if let Some(secret) = secret {
            at = at.max(secret.end);
            secrets.push(secret);
        }
    }
    secrets
}

fn url_credentials(text: &str, start: usize) -> Option<Range<usize>> {
    let in_authority = |byte: u8| !byte.is_ascii_whitespace() && !b"/'\"`".contains(&byte);
    let authority = &text[start..start + span(&text[start..], in_authority)];
    let login = &authority[..authority.rfind('@')?];
    // A user name as long as a token is taken for one.
    let user = login.find(':').map_or(login.len(), |colon| colon + 1);
    Some(start + if user >= 20 { 0 } else { user }..start + login.len())
}

fn private_key(text: &str, at: usize) -> Option<Range<usize>> {
    let header = [" KEY-----", " KEY BLOCK-----"];
    let start = at + header.iter().find(|h| text[at..].starts_with(**h))?.len();
    let mut end = start;
    // Two more runs of dashes enclose the footer.
    for _ in 0..2 {
        let rest = &text.as_bytes()[end..];
        let is_stop = |at: &usize| is_quote(rest[*at]) || rest[*at..].starts_with(b"-----");
        end += (0..rest.len()).find(is_stop).unwrap_or(rest.len());
        end += span(&text[end..], |byte| byte == b'-');
    }
    Some(start..end)
}

/// The value in `NAME=value`, `NAME = value`, `Name: value` or `"name": "value"`.
fn assigned_value(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let closed = name.end + span(&text[name.end..], |b| is_quoting(b) || b == b']');
    let sign = closed + span(&text[closed..], |byte| byte == b' ');
    let is_header = match text.as_bytes()[sign..] {
        [b'=', b'=', ..] | [b':', b':' | b'/', ..] => return None,
        [b'=', ..] => false,
        [b':', ..] => true,
        _ => return None,
    };
    if !is_secret_name(&text[name.clone()]) {
        return None;
    }
    let mut start = sign + 1;
    if is_header || sign > closed {
        start += span(&text[start..], |byte| byte == b' ');
    }
    // In "NAME=a b" the quote opens before the name.
    let before = &text[..name.start];
    if let Some(quote) = before.bytes().next_back().filter(|&byte| is_quote(byte))
        && closed == name.end
        && !introduces_script(last_word(before))
    {
        return quoted(text, start, quote, before.ends_with("\\\""));
    }
    let scheme = start + span(&text[start..], is_name_byte);
    if is_header && is_scheme(&text[start..scheme]) && text[scheme..].starts_with(' ') {
        start = scheme + 1;
    }
    value(text, start)
}

fn last_word(text: &str) -> &str {
    let text = text.trim_end_matches(['\'', '"', '\\', ' ']);
    let tail = &text[text.floor_char_boundary(text.len().saturating_sub(8))..];
    tail.rsplit(' ').next().unwrap_or(tail)
}

/// The values of flags, and other secrets that are known by the words before them.
fn by_position(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut command = SecretCommand::default();
    let mut at = 0;
    while at < text.len() {
        let start = at + span(&text[at..], ends_word);
        if text[at..start].contains([';', '&', '|', '\n']) {
            command = SecretCommand::default();
        }
        at = start + span(&text[start..], |byte| !ends_word(byte));
        if &text[start..at] == "\\" && text[at..].starts_with('\n') {
            at += 1;
            continue;
        }
        let bare = start + span(&text[start..at], is_quoting);
        let word = text[bare..at].trim_end_matches(['\'', '"', '\\', ',']);
        let secret = match command.push(word.trim_end_matches('\\')) {
            Some(SecretPosition::At(0)) => value(text, start),
            Some(SecretPosition::At(offset)) => value(text, bare + offset),
            Some(SecretPosition::Login(offset)) => {
                value(text, if offset == 0 { start } else { bare + offset }).and_then(|login| {
                    let colon = text[login.clone()].find(':')?;
                    Some(login.start + colon + 1..login.end)
                })
            }
            None => None,
        };
        if let Some(secret) = secret {
            at = at.max(secret.end);
            secrets.push(secret);
        }
    }
    secrets
}

/// The value that starts at `start`, inside its quotes if it has any.
fn value(text: &str, start: usize) -> Option<Range<usize>> {
    let start = start + usize::from(text[start..].starts_with("$'"));
    // Inside other quotes, a quote is written as a run such as `\"` or `'\''`.
    let opener = text[start..start + span(&text[start..], is_quoting)].trim_end_matches('\\');
    let inside = start + opener.len();
    let is_empty = matches!(opener, "''" | "\"\"") || text[inside..].starts_with([' ', '\n']);
    if let Some(quote) = opener.bytes().next_back().filter(|_| !is_empty)
        && let Some(secret) = quoted(text, inside, quote, opener.ends_with("\\\""))
    {
        return Some(secret);
    }
    let end = end_of(text, inside, |byte| ends_word(byte) || is_quote(byte));
    let value = text[inside..end].trim_end_matches('\\');
    (!is_expansion(value)).then_some(inside..inside + value.len())
}

/// The text from `start` to the closing `quote`; empty if it only expands something.
fn quoted(text: &str, start: usize, quote: u8, is_escaped: bool) -> Option<Range<usize>> {
    let closer = |from: usize| {
        let end = match quote {
            b'"' if !is_escaped => end_of(text, from, |byte| byte == quote),
            _ => from + span(&text[from..], |byte| byte != quote),
        };
        (end < text.len()).then_some(end)
    };
    // An apostrophe inside the value, as opposed to a closing quote inside other quotes.
    let past_apostrophe = |at: usize| {
        let runs = [r"'\''", r#"'"'"'"#];
        let rest = runs.iter().find_map(|run| text[at..].strip_prefix(run))?;
        (rest.starts_with(char::is_alphanumeric)).then_some(text.len() - rest.len())
    };
    let mut end = closer(start)?;
    while let Some(later) = past_apostrophe(end).and_then(closer) {
        end = later;
    }
    let value = text[start..end].trim_end_matches(|c| is_escaped && c == '\\');
    let is_secret = quote == b'\'' || !is_expansion(value);
    Some(start..start + if is_secret { value.len() } else { 0 })
}

/// `$NAME` and `$(command)` say where a secret comes from, which a reader of the log wants to see.
fn is_expansion(value: &str) -> bool {
    value.strip_prefix('$').is_some_and(|rest| {
        let name = rest.trim_start_matches('{').trim_end_matches('}');
        rest.starts_with('(') || (name.bytes()).all(|b| b.is_ascii_uppercase() || b == b'_')
    })
}

/// The first byte from `start` on that `ends` accepts and no backslash escapes.
fn end_of(text: &str, start: usize, ends: impl Fn(u8) -> bool) -> usize {
    let mut escaped = false;
    let goes_on = |byte| {
        let was_escaped = std::mem::take(&mut escaped);
        escaped = !was_escaped && byte == b'\\';
        was_escaped || !ends(byte)
    };
    start + span(&text[start..], goes_on)
}

/// How many bytes at the start of `text` pass `test`.
fn span(text: &str, mut test: impl FnMut(u8) -> bool) -> usize {
    text.bytes().take_while(|&byte| test(byte)).count()
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'\'' | b'"')
}

fn is_quoting(byte: u8) -> bool {
    is_quote(byte) || byte == b'\\'
}

fn ends_word(byte: u8) -> bool {
    byte.is_ascii_whitespace() || b";&|()<>`".contains(&byte)
}

#[cfg(test)]
mod tests;
