//! Which parts of a named value are secret: by the name, by their shape, or by their place in it.

use std::ops::Range;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use execgate_policy::MASK_START;
use percent_encoding::percent_decode_str;

use super::names::{
    KNOWN, is_in, is_qualified_secret_name, is_scheme, is_secret_name, is_surely_secret_name,
    is_token, parts_of,
};
use super::redact::address::{secret_of_login, settings};
use super::syntax::{self, UNNAMED};

/// A shorter value would turn up in other text by chance.
pub const MIN_LENGTH: usize = 8;
/// A longer one is searched for in pieces.
const MAX_LENGTH: usize = 4096;
/// A run of letters this long is no word.
const MAX_WORD: usize = 15;

/// `is_listed` says that the policy names it as a secret.
pub fn secrets_in(name: &str, value: &str, is_listed: bool) -> Vec<String> {
    let value = value.trim();
    let found = match is_listed {
        _ if value.len() < MIN_LENGTH => Vec::new(),
        true => vec![value.to_owned()],
        false => {
            let (value, defaults) = with_defaults(value);
            let named = [(name, &*value)]
                .into_iter()
                .chain(defaults.into_iter().filter(|_| !is_public(name)));
            Vec::from_iter(named.flat_map(|(name, value)| all_parts(without_stage(name), value)))
        }
    };
    // Bytes that were not UTF-8 cannot be told any more, so the text around them stands for them.
    let lines = found
        .iter()
        .flat_map(|part| part.split(['\n', '\r', '\x1b', '\u{fffd}']));
    let mut pieces = Vec::new();
    for mut rest in lines.map(str::trim) {
        while rest.len() >= MIN_LENGTH {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_LENGTH));
            pieces.push(piece.to_owned());
        }
    }
    pieces
}

/// `DB_PASSWORD` for `DB_PASSWORD_PROD`.
fn without_stage(name: &str) -> &str {
    let split = name.rsplit_once(['_', '-', '.']);
    split
        .filter(|(_, last)| is_in(&KNOWN.stage_words, last))
        .map_or(name, |(start, _)| start)
}

fn all_parts(name: &str, value: &str) -> Vec<String> {
    let mut fields = Vec::new();
    if value.starts_with('{') && syntax::json(value, &mut fields).is_some() {
        // A field that is named after a host says nothing of its value.
        let parts = |(field, value): &syntax::Entry| match field.contains('.') && is_random(value) {
            true => [all_parts(field, value), all_parts(name, value)].concat(),
            false => all_parts(field, value),
        };
        return fields.iter().flat_map(parts).collect();
    }
    if value.contains("PRIVATE KEY") {
        return key_lines(value);
    }
    [secret_parts(name, value), evident_parts(name, value)].concat()
}

/// What is a secret in whatever text it stands, such as a list, a line of options or a comment.
fn evident_parts(name: &str, text: &str) -> Vec<String> {
    let (mut parts, mut before) = (Vec::new(), "");
    for word in text.split(|c: char| c.is_whitespace() || "\"'`".contains(c)) {
        if let Some(at) = word.find("://") {
            let start = word[..at].trim_end_matches(|c: char| c.is_ascii_alphanumeric());
            let all = addresses(&word[start.len()..]);
            // In an example, the name of a variable stands for the password.
            let is_name = |it: &String| {
                let is_snake =
                    it.contains('_') && it.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_');
                is_snake && (*it == it.to_uppercase() || has_secret_ending(it))
            };
            let found = all.flat_map(|address| parts_of_address("", address));
            parts.extend(found.filter(|it| !is_name(it)));
        } else {
            let tokens = word
                .split(['=', ',', ';', '(', ')'])
                .filter(|it| is_token(it) && is_random(it));
            let is_credential = ["Bearer", "Basic"].contains(&before) && is_random(word);
            let found = tokens.chain(is_credential.then_some(word));
            parts.extend(
                found
                    .filter(|it| !is_plain(it) && !is_public(name))
                    .map(Into::into),
            );
        }
        before = word;
    }
    parts
}

fn is_public(name: &str) -> bool {
    (parts_of(name).iter()).any(|part| is_in(&KNOWN.public_words, part))
}

fn secret_parts(name: &str, value: &str) -> Vec<String> {
    let has_sure_name = is_surely_secret_name(name);
    if addresses(value).all(|it| !it.contains(' ')) && value.contains("://")
        || !has_sure_name && value.contains("@tcp(")
    {
        let parts = |address| parts_of_address(name, address);
        return addresses(value).flat_map(parts).collect();
    }
    if !has_sure_name && settings(value).nth(1).is_some() {
        let parts = parts_of_address(name, value);
        // A random key can have the signs of settings by chance, but hardly their words.
        let is_word = |name: Range<usize>| {
            let is_letter = |it: char| it.is_ascii_alphabetic() || "_-. ".contains(it);
            let rest = value[name.clone()].trim_start_matches(is_letter);
            rest.is_empty() || name.len() - rest.len() >= 3
        };
        if !parts.is_empty() || settings(value).all(is_word) {
            return parts;
        }
    }
    let value = value
        .strip_prefix("Bearer ")
        .or(value.strip_prefix("Basic "))
        .unwrap_or(value);
    let is_sure = name.ends_with(UNNAMED) || is_in(&KNOWN.credential_fields, name) || has_sure_name;
    let is_likely = || {
        let is_varied =
            value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
        is_secret_name(name)
            && (is_random(value) || is_varied && !value.contains(' ') && has_secret_ending(name))
            || is_varied && is_random(value) && is_qualified_secret_name(name)
    };
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_shaped = is_token(value) && !value.contains(' ') && (has_digit || is_random(value));
    let is_secret = is_sure || is_shaped || is_likely();
    if !is_secret || is_plain(value) {
        return secret_settings(value)
            .filter(|it| !is_plain(it) && !is_public(name))
            .map(Into::into)
            .collect();
    }
    if is_public(name) {
        return Vec::new();
    }
    // Docker and npm keep `user:password` in base64.
    let login = STANDARD
        .decode(value)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    let password = login
        .as_ref()
        .and_then(|login| Some(login.split_once(':')?.1));
    [value]
        .into_iter()
        .chain(password.filter(|it| !is_plain(it)))
        .map(Into::into)
        .collect()
}

/// The value with `x` in place of each `${NAME:-x}`, and those names and defaults.
fn with_defaults(value: &str) -> (String, Vec<(&str, &str)>) {
    let mut pieces = value.split("${");
    let (mut whole, mut defaults) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
    for piece in pieces {
        // A default that is the whole value can have braces of its own.
        let is_whole = piece.len() + 2 == value.len() && piece.ends_with('}');
        let end = if is_whole {
            piece.rsplit_once('}')
        } else {
            piece.split_once('}')
        };
        let default = end.and_then(|(inner, after)| {
            let rest = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            let default = rest
                .strip_prefix(':')
                .unwrap_or(rest)
                .strip_prefix(['-', '='])?;
            Some((
                inner.strip_suffix(rest)?,
                default.trim_matches(['\'', '"']),
                after,
            ))
        });
        whole.extend(default.map_or(["${", piece], |(_, default, after)| [default, after]));
        defaults.extend(default.map(|(name, default, _)| (name, default)));
    }
    (whole, defaults)
}

/// The addresses of a list such as `amqp://one,amqp://other`.
fn addresses(mut list: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end_of_first = |(at, _): (usize, _)| {
            let before =
                list[..at].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '+');
            before.trim_end().strip_suffix([',', ';']).map(str::len)
        };
        let end = list.match_indices("://").find_map(end_of_first);
        let (first, rest) = list.split_at(end.unwrap_or(list.len()));
        list = rest.get(1..).unwrap_or_default();
        (!first.is_empty() || !rest.is_empty()).then_some(first.trim())
    })
}

/// True for `STRIPE_KEY`, and not for `TOKEN_MODEL`.
fn has_secret_ending(name: &str) -> bool {
    parts_of(name)
        .last()
        .is_some_and(|last| is_secret_name(last))
}

/// The body of each private key. In a variable its line breaks may be `\n` or spaces.
fn key_lines(text: &str) -> Vec<String> {
    let text = text.replace("\\r", "\n").replace("\\n", "\n");
    let parts: Vec<_> = text.split("-----").collect();
    let is_key = |pair: &&[&str]| pair[0].starts_with("BEGIN") && pair[0].contains("PRIVATE KEY");
    let words = parts
        .windows(2)
        .filter(is_key)
        .flat_map(|pair| pair[1].split_whitespace());
    words
        .filter(|word| word.bytes().all(is_base64))
        .map(Into::into)
        .collect()
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=-_".contains(&byte)
}

/// A password, a setting with a secret's name, or the random part of a webhook's path.
fn parts_of_address(name: &str, address: &str) -> Vec<String> {
    let mut parts = Vec::new();
    if let Some((start, end)) = secret_of_login(address) {
        let login = &address[start..end];
        let is_password = address[..start].ends_with(':');
        parts.extend((is_password || is_random(login)).then_some(login));
        // As in `https://TOKEN:x-oauth-basic@host`.
        let user = address[..start].trim_end_matches(':').rsplit('/').next();
        parts.extend(user.filter(|user| is_token(user)));
    }
    parts.extend(secret_settings(address));
    if parts.is_empty()
        && parts_of(name)
            .iter()
            .any(|part| is_secret_name(part) && (part == "webhook" || has_secret_ending(name)))
    {
        let last = address
            .trim_end_matches('/')
            .splitn(4, '/')
            .nth(3)
            .and_then(|path| path.rsplit('/').next());
        parts.extend(last.filter(|last| is_random(last)));
    }
    let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let parts = parts.into_iter().filter(|part| !is_plain(part));
    parts
        .flat_map(|part| [part.to_owned(), decoded(part)])
        .collect()
}

/// The secrets among the values of `user=me;password=...`.
fn secret_settings(text: &str) -> impl Iterator<Item = &str> {
    settings(text).flat_map(|setting| {
        let (rest, name) = (&text[setting.end + 1..], text[setting].trim());
        let word = rest.split(['&', ';', ' ']).find(|word| !is_scheme(word));
        // Where semicolons part the settings, a value can have spaces.
        let spaced = rest
            .split(';')
            .next()
            .filter(|it| text.contains(';') && !it.contains('='));
        let before_comma =
            word.and_then(|it| it.split_once(',').filter(|(_, rest)| rest.contains('=')));
        let values = word
            .into_iter()
            .chain(spaced.filter(|it| Some(*it) != word))
            .chain(before_comma.map(|(value, _)| value));
        let is_secret = move |value: &&str| {
            is_surely_secret_name(name)
                || is_secret_name(name) && is_random(value)
                || is_token(value)
        };
        values
            .map(|it| it.trim_matches(['\'', '"', '{', '}']))
            .filter(is_secret)
    })
}

/// Whether some run in it changes between digits and letters, or to capitals, as no words do.
fn is_random(value: &str) -> bool {
    value
        .as_bytes()
        .split(|byte| !byte.is_ascii_alphanumeric())
        .any(|run| {
            let is_change = |pair: &&[u8]| {
                pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                    || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
            };
            let changes = run.windows(2).filter(is_change).count();
            run.len() >= MIN_LENGTH && changes >= 3 || run.len() > MAX_WORD && changes > 0
        })
}

/// Whether it is a word, a round number, a placeholder, a path or a reference to another variable.
fn is_plain(value: &str) -> bool {
    let is_reference = value.split_once('$').is_some_and(|(before, rest)| {
        // With digits and no underscore, it is more likely a password.
        let name = rest.split('/').next().unwrap_or_default();
        let is_name = (name.bytes()).all(|b| {
            b.is_ascii_uppercase() || b == b'_' || b.is_ascii_digit() && name.contains('_')
        });
        rest.starts_with('{') && rest.contains('}')
            || before.is_empty() && (is_name || rest.starts_with('('))
    }) || value.starts_with('<') && value.ends_with('>')
        || value.starts_with("{{")
        || value.contains('[') && value.contains(MASK_START);
    let is_round = value.ends_with("0000") && value.bytes().all(|byte| byte.is_ascii_digit());
    is_reference
        || is_file_name(value)
        || is_round
        || value.bytes().all(|byte| value.as_bytes()[0] == byte)
        || is_path(value) && Path::new(value).exists()
        || !is_random(value) && is_prose(value)
}

/// A password can end like one by chance, but does not start with a word too.
fn is_file_name(value: &str) -> bool {
    let has_ending = |(_, ending)| is_in(&KNOWN.file_endings, ending);
    let first = value.split(['-', '_', '.', '/']).next().unwrap_or_default();
    let is_word = !is_random(first) && first.chars().all(char::is_alphanumeric);
    value.rsplit_once('.').is_some_and(has_ending) && (is_word || Path::new(value).exists())
}

fn is_path(value: &str) -> bool {
    ["/", "./", "../", "~/"]
        .iter()
        .any(|start| value.starts_with(start))
}

/// Whether it is made of words that no one would take for a password.
fn is_prose(value: &str) -> bool {
    let lower = value.to_lowercase();
    let words = lower
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let words =
        words.flat_map(|run| run.split(|byte| byte.is_ascii_punctuation() || *byte == b' '));
    let words: Vec<_> = words
        .filter(|word| !word.is_empty())
        .map(String::from_utf8_lossy)
        .collect();
    let is_filler = |word: &str| word.len() >= 3 && word.bytes().all(|byte| byte == b'x');
    let is_placeholder = |word: &str| is_in(&KNOWN.placeholder_words, word) || is_filler(word);
    let is_in_one_case = value == value.to_uppercase()
        || value.bytes().skip(1).all(|byte| !byte.is_ascii_uppercase());
    let is_word = value.len() <= MAX_WORD
        && value.bytes().all(|byte| byte.is_ascii_alphabetic())
        && (is_in_one_case
            || parts_of(value)
                .iter()
                .all(|part| is_in(&KNOWN.plain_words, part)));
    let may_be_base64 = value.bytes().all(is_base64) && value != lower;
    is_word
        || is_path(value) && !may_be_base64
        || words.iter().any(|word| is_placeholder(word))
        || words.iter().all(|word| is_in(&KNOWN.plain_words, word))
}
