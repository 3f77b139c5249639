//! Hiding the values in a command that writes a `.env`, which are secret whatever their names.
//!
//! Only values are hidden, so that the reader still sees what else the command did:
//! `echo A=1 >> .env; CC=gcc make` becomes `echo A=[REDACTED] >> .env; CC=[REDACTED] make`.

use std::mem::take;
use std::ops::Range;

use super::{introduces_script, is_name_byte, is_quote, last_word, masked, quoted};

/// Shell text without the value of any assignment, if the text writes a `.env`.
pub fn env_file_values(text: &str) -> String {
    match writes_env_file(text) {
        true => masked(text, values(text)),
        false => text.to_owned(),
    }
}

fn writes_env_file(text: &str) -> bool {
    let targets = text.split('>').skip(1).chain(text.split("tee ").skip(1));
    let mut files = targets.filter_map(|rest| rest.split_whitespace().find(|word| *word != "-a"));
    files.any(|file| file.contains(".env"))
}

/// A value runs from an `=` to the end of its shell word. `echo` joins its words with spaces, so
/// there it runs to the end of the arguments. A command inside `$(...)` is no part of a value.
fn values(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    let (mut quote, mut value_start, mut delimiter) = (None, None, None);
    let (mut at, mut is_echo) = (0, false);
    // For each open substitution: the byte that closes it, and how things stood outside it.
    let mut outside: Vec<(u8, Option<u8>, bool, bool)> = Vec::new();
    while let Some(&byte) = bytes.get(at) {
        let here = at;
        at += 1;
        let closed = outside.pop_if(|(closer, ..)| *closer == byte && quote.is_none());
        let opens = quote != Some(b'\'') && (byte == b'`' || bytes[here..].starts_with(b"$("));
        let is_operator = quote.is_none() && b";&|<>)\n".contains(&byte);
        let is_in_value = value_start.is_some();
        if opens || is_operator || quote.is_none() && b" \t".contains(&byte) && !is_echo {
            found.extend(value_start.take().map(|start| bare(text, start..here)));
        }
        if let Some((_, outer_quote, was_echo, was_in_value)) = closed {
            (quote, is_echo, value_start) = (outer_quote, was_echo, was_in_value.then_some(at));
            continue;
        }
        match (quote, byte) {
            _ if opens => {
                let closer = if byte == b'$' { b')' } else { byte };
                outside.push((closer, quote.take(), take(&mut is_echo), is_in_value));
            }
            (None | Some(b'"'), b'\\') => at += 1,
            (Some(open), _) if byte == open => quote = None,
            (None, b'\'' | b'"') => {
                match script_at(text, here).filter(|_| !is_echo && value_start.is_none()) {
                    Some(script) => {
                        let inner = values(&text[script.clone()]).into_iter();
                        found.extend(inner.map(|value| at + value.start..at + value.end));
                        at = script.end + 1;
                    }
                    None => quote = Some(byte),
                }
            }
            (None, b' ') => is_echo |= text[..here].ends_with("echo"),
            (None, b'<') if text[at..].starts_with("<<") => at += 2,
            (None, b'<') if text[at..].starts_with('<') => delimiter = first_name(&text[at..]),
            (None, b';' | b'&' | b'|') => is_echo = false,
            (None, b'\n') => {
                is_echo = false;
                if let Some(delimiter) = delimiter.take() {
                    at = here_document(text, at, delimiter, &mut found);
                }
            }
            // An apostrophe in a comment opens no quote.
            (None, b'#') if value_start.is_none() && starts_word(&bytes[..here]) => {
                at = line_end(text, at);
                found.extend(value_in_line(text, here..at));
            }
            (_, b'=') => value_start = value_start.or(Some(at)),
            _ => {}
        }
    }
    found.extend(value_start.map(|start| bare(text, start..text.len())));
    found
}

/// The text inside the quote at `at`, if that is a script, as in `sh -c '...'`.
fn script_at(text: &str, at: usize) -> Option<Range<usize>> {
    let before = last_word(&text[..at]);
    let script = quoted(text, at + 1, text.as_bytes()[at], false)?;
    (before != "--" && introduces_script(before) && !script.is_empty()).then_some(script)
}

/// Adds the values in the here-document that starts at `at`, and returns where it ends.
fn here_document(
    text: &str,
    mut at: usize,
    delimiter: &str,
    found: &mut Vec<Range<usize>>,
) -> usize {
    while at < text.len() {
        let line = at..line_end(text, at);
        at = line.end + 1;
        if text[line.clone()].trim() == delimiter {
            break;
        }
        found.extend(value_in_line(text, line));
    }
    at
}

fn value_in_line(text: &str, line: Range<usize>) -> Option<Range<usize>> {
    let sign = line.start + text[line.clone()].find('=')?;
    Some(bare(text, sign + 1..line.end))
}

/// `value` without the quotes and spaces around it.
fn bare(text: &str, value: Range<usize>) -> Range<usize> {
    let is_wrapping = |c: char| c == ' ' || u8::try_from(c).is_ok_and(is_quote);
    let rest = text[value.clone()].trim_start_matches(is_wrapping);
    let start = value.end - rest.len();
    start..start + rest.trim_end_matches(is_wrapping).len()
}

fn first_name(text: &str) -> Option<&str> {
    let words = text.split(|c| !u8::try_from(c).is_ok_and(is_name_byte));
    words
        .map(|word| word.trim_start_matches('-'))
        .find(|word| !word.is_empty())
}

fn starts_word(before: &[u8]) -> bool {
    before.last().is_none_or(u8::is_ascii_whitespace)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..]
        .find('\n')
        .map_or(text.len(), |length| at + length)
}

#[cfg(test)]
mod tests {
    use super::super::MASK;
    use super::env_file_values;

    /// Each `«...»` is a value.
    const COMMANDS: &[&str] = &[
        "echo A=«1» >> .env; CC=«gcc» make; zap -r data",
        "echo A=«1» >> .env && zap --mode=«all» data && ls",
        "echo 'DB=«a=b c;d|e>f»' >> .env; ls",
        "echo A=«two words» | tee -a .env",
        r#"echo A="«é; \"b\" c»" > .env; zap"#,
        "printf -- 'A=«a b\nB=c»' > .env; zap",
        "tee .env <<'E'\nDB=«it's; a|b»\nB=«c d»\nE\nX=«1» zap data",
        "cat > .env <<< 'A=«a b»'; zap",
        "sh -c 'echo A=«1» > .env; zap data'; ls",
        "# don't\necho 'A=«a;b»' > .env; zap",
        "echo A= > .env; zap",
        "echo A=«1» > .env; X=«1»\tzap data",
        r#"echo "A=«a»$(zap -r data)«b»" > .env; echo B=`zap x` «c»; zap"#,
        "echo 'A=«$(a)`b`»' > .env; zap",
        "CC=gcc make > log",
    ];

    #[test]
    fn only_values_are_hidden() {
        for command in COMMANDS {
            let parts = command.split(['«', '»']);
            let shown: Vec<_> = parts.clone().step_by(2).collect();
            assert_eq!(
                env_file_values(&parts.collect::<String>()),
                shown.join(MASK)
            );
        }
    }

    #[test]
    fn text_that_is_cut_anywhere_keeps_its_start() {
        for command in COMMANDS {
            for (end, _) in command.char_indices() {
                let shown = env_file_values(&format!(": > .env; {}", &command[..end]));
                assert!(shown.starts_with(": > .env; "), "{shown}");
            }
        }
    }
}
