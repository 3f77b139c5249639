//! Writing other people's text so that it stays text.

use std::collections::BTreeMap;
use std::path::Path;

use execgate_policy::{is_control, printable, quote};
use serde::Serialize;

/// `value` as one line of JSON with its newline. JSON itself lets some control characters through.
pub fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    let mut line = serde_json::to_string(value)?;
    if line.contains(is_control) {
        for c in std::mem::take(&mut line).chars() {
            if is_control(c) {
                line += &format!("\\u{:04x}", u32::from(c));
            } else {
                line.push(c);
            }
        }
    }
    line.push('\n');
    Ok(line)
}

/// Like `printable`, but lines and tabs stay.
pub fn printable_lines(text: &str) -> String {
    let piece = |piece: &str| {
        let body = piece.trim_end_matches(['\n', '\t']);
        printable(body) + &piece[body.len()..]
    };
    text.split_inclusive(['\n', '\t']).map(piece).collect()
}

/// `words` as a shell command.
pub fn quote_words(words: &[String]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
    quoted.join(" ")
}

/// A variable as a shell would set it.
pub fn assignment((name, value): (&String, &String)) -> String {
    format!("{name}={}", quote(value))
}

/// `words` as a shell command that starts with `variables`.
pub fn quote_command(variables: &BTreeMap<String, String>, words: &[String]) -> String {
    let prefix = variables.iter().map(|variable| assignment(variable) + " ");
    prefix.chain([quote_words(words)]).collect()
}

/// At most the first `limit` bytes of `text`, with no character cut in two.
pub fn clip(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// Without a last character whose end is missing.
pub fn whole_end(bytes: &[u8]) -> &[u8] {
    let is_unfinished = |&at: &usize| {
        str::from_utf8(&bytes[at..]).is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
    };
    &bytes[..(bytes.len().saturating_sub(3)..bytes.len())
        .find(is_unfinished)
        .unwrap_or(bytes.len())]
}

/// Without a first character whose start is missing.
pub fn whole_start(bytes: &[u8]) -> &[u8] {
    &bytes[bytes
        .iter()
        .take(3)
        .take_while(|&&byte| byte & 0xc0 == 0x80)
        .count()..]
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    let units = [(1_000_000_000, "GB"), (1_000_000, "MB"), (1000, "kB")];
    match units.into_iter().find(|&(unit, _)| bytes >= unit) {
        Some((unit, name)) => format!("{}.{} {name}", bytes / unit, bytes % unit * 10 / unit),
        None => format!("{bytes} B"),
    }
}

/// `path` as it is named from `folder`, if it lies in it.
pub fn relative<'a>(path: &'a str, folder: &str) -> &'a str {
    match Path::new(path).strip_prefix(folder).map(Path::to_str) {
        Ok(Some("")) => ".",
        Ok(Some(inside)) => inside,
        Ok(None) | Err(_) => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\n\u{1b}[2J\u{7f}\u{9b}\u{202e}é";

    #[test]
    fn control_characters_are_escaped_for_people() {
        assert_eq!(printable(HOSTILE), r"a\n\u{1b}[2J\u{7f}\u{9b}\u{202e}é");
    }

    #[test]
    fn control_characters_are_escaped_in_json_and_read_back() {
        let line = json_line(&HOSTILE).unwrap();
        assert_eq!(line, "\"a\\n\\u001b[2J\\u007f\\u009b\\u202eé\"\n");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), HOSTILE);
    }

    #[test]
    fn words_are_quoted_only_where_needed() {
        let words = ["ls", "-l", "", "a b", "it's", "$x"].map(String::from);
        assert_eq!(quote_words(&words), r"ls -l '' 'a b' 'it'\''s' '$x'");
    }

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!((clip("aé", 2), clip("aé", 9)), ("a", "aé"));
    }

    #[test]
    fn a_cut_anywhere_leaves_whole_characters() {
        let text = "aé€😀z".as_bytes();
        for at in 0..=text.len() {
            let (head, tail) = (whole_end(&text[..at]), whole_start(&text[at..]));
            assert!(
                str::from_utf8(head).is_ok() && str::from_utf8(tail).is_ok(),
                "cut at {at}"
            );
            assert!(head.len() + tail.len() + 4 >= text.len(), "cut at {at}");
        }
    }

    #[test]
    fn bytes_that_are_no_character_are_kept() {
        assert_eq!(whole_end(b"ok\xff\xfe"), b"ok\xff\xfe");
    }
}
