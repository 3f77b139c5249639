//! Shell-style wildcards: `*`, `?` and `[...]`.

const SPECIAL: [char; 3] = ['*', '?', '['];
/// POSIX's classes in the C locale. None starts with `!`, which would negate it.
const CLASSES: [(&str, &str); 12] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:blank:]", "\t-\t - "),
    ("[:cntrl:]", "\x01-\x1f\x7f-\x7f"),
    ("[:digit:]", "0-9"),
    ("[:graph:]", "#-~!-#"),
    ("[:lower:]", "a-z"),
    ("[:print:]", " -~"),
    ("[:punct:]", ":-@[-`{-~!-/"),
    ("[:space:]", "\t-\r - "),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

pub(crate) fn has_wildcard(text: &str) -> bool {
    fixed_start(text).len() < text.len()
}

/// What comes before the first wildcard.
pub(crate) fn fixed_start(pattern: &str) -> &str {
    let is_special = |byte| SPECIAL.contains(&char::from(byte));
    &pattern[..pattern
        .bytes()
        .position(is_special)
        .unwrap_or(pattern.len())]
}

/// A pattern that matches only `text`.
pub(crate) fn escape(text: &str) -> String {
    text.replace('[', "[[]")
        .replace('*', "[*]")
        .replace('?', "[?]")
}

/// How many characters `pattern` spells out.
pub(crate) fn fixed_length(mut pattern: &str) -> usize {
    let mut length = 0;
    while let Some((fixed, rest)) = pattern.split_once('[') {
        length += fixed_length(fixed);
        pattern = bracket(rest).map_or("", |(_, rest)| rest);
    }
    length + pattern.chars().filter(|c| !SPECIAL.contains(c)).count()
}

/// Whether `pattern` matches all of `text`.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let (fixed, wild) = pattern.split_at(fixed_start(pattern).len());
    if wild.is_empty() {
        return pattern == text;
    }
    // Most texts differ early, and then nothing is compiled.
    let after_star = wild.strip_prefix('*').map_or("", fixed_start);
    let rest = text.strip_prefix(fixed);
    rest.filter(|rest| rest.contains(after_star))
        .is_some_and(|rest| {
            wild == "*"
                || glob::Pattern::new(&in_crate_syntax(wild)).is_ok_and(|it| it.matches(rest))
        })
}

/// Whether some text could match both patterns. Two sets in brackets are taken to share a member.
pub(crate) fn overlap(one: &str, other: &str, ignores_case: bool) -> bool {
    if !ignores_case && !has_wildcard(other) {
        return matches(one, other);
    }
    let share = |one: &str, other: &str| {
        let fits = |pattern: &str, text: &str| {
            let cases = || [text.to_lowercase(), text.to_uppercase()];
            matches(pattern, text)
                || (ignores_case && cases().iter().any(|it| matches(pattern, it)))
        };
        (has_wildcard(one) && has_wildcard(other)) || fits(one, other) || fits(other, one)
    };
    let (one, other) = (pieces(one), pieces(other));
    // Whether the first so many pieces of each can stand for the same text.
    let mut agree = vec![vec![false; other.len() + 2]; one.len() + 2];
    agree[0][0] = true;
    for at in 0..=one.len() {
        for other_at in 0..=other.len() {
            match (one.get(at), other.get(other_at)) {
                _ if !agree[at][other_at] => {}
                (Some(&"*"), _) | (_, Some(&"*")) => {
                    (agree[at + 1][other_at], agree[at][other_at + 1]) = (true, true);
                }
                (Some(one), Some(other)) => agree[at + 1][other_at + 1] |= share(one, other),
                (None, _) | (_, None) => {}
            }
        }
    }
    agree[one.len()][other.len()]
}

/// Each character, wildcard and set of a pattern.
fn pieces(mut pattern: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some(next) = pattern.chars().next() {
        let set = pattern.strip_prefix('[').and_then(bracket);
        let length = set.map_or(next.len_utf8(), |(_, rest)| pattern.len() - rest.len());
        pieces.push(&pattern[..length]);
        pattern = &pattern[length..];
    }
    pieces
}

/// The `glob` crate has no `[^...]` or `[:class:]`, takes `**` for folders, and rejects a lone `[`.
fn in_crate_syntax(mut pattern: &str) -> String {
    let (mut written, mut may_close) = (String::new(), true);
    while let Some(next) = pattern.chars().next() {
        pattern = &pattern[next.len_utf8()..];
        match (next, (next == '[' && may_close).then(|| bracket(pattern))) {
            (_, Some(Some((members, rest)))) => {
                written.extend(["[", &members, "]"]);
                pattern = rest;
            }
            ('[', _) => {
                written.push_str("[[]");
                may_close = false;
            }
            ('*', _) if written.ends_with('*') => {}
            _ => written.push(next),
        }
    }
    written
}

/// The members of the brackets that open just before `pattern`, and what follows them.
fn bracket(pattern: &str) -> Option<(String, &str)> {
    let mut rest = pattern.strip_prefix(['!', '^']).unwrap_or(pattern);
    let mut members = "!".repeat(pattern.len() - rest.len());
    let start = members.len();
    loop {
        if let Some((name, ranges)) = CLASSES.iter().find(|(name, _)| rest.starts_with(name)) {
            members.push_str(ranges);
            rest = &rest[name.len()..];
            continue;
        }
        let next = rest.chars().next()?;
        rest = &rest[next.len_utf8()..];
        if next == ']' && members.len() > start {
            return Some((members, rest));
        }
        members.push(next);
    }
}
