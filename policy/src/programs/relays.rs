//! Commands that print what they are given, and do not use it.

use std::sync::LazyLock;

use serde::Deserialize;

use super::catalogue::WordSet;
use crate::model::{data, glob, paths};

/// `data/relays.toml`, which explains each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownRelays {
    of_input: WordSet,
    of_input_lines: Vec<String>,
    of_words: WordSet,
    prefixes: WordSet,
    quiet_lines: Vec<String>,
}

static KNOWN: LazyLock<KnownRelays> = LazyLock::new(|| data::read(data::digest!("relays")));

/// How many of a command's words are compared with the known lines.
const MAX_WORDS: usize = 8;

/// Whether a command with these words prints its input, as `head` does.
pub fn prints_input(words: impl Iterator<Item = String>) -> bool {
    prints(words, |name, line| {
        KNOWN.of_input.has(name) || is_among(&KNOWN.of_input_lines, line)
    })
}

/// Whether it prints what a substitution among its words gives, as `echo` does.
pub(crate) fn prints_words(words: impl Iterator<Item = String>) -> bool {
    prints(words, |name, _| KNOWN.of_words.has(name))
}

/// `is_known` gets the program's name, and the command's line.
fn prints(words: impl Iterator<Item = String>, is_known: impl Fn(&str, &str) -> bool) -> bool {
    let mut words = Vec::from_iter(
        words
            .take(MAX_WORDS)
            .skip_while(|word| KNOWN.prefixes.has(word)),
    );
    let Some(name) = words.first_mut() else {
        return false;
    };
    *name = paths::base_name(name).to_owned();
    let line = words.join(" ");
    is_known(&words[0], &line) && !is_among(&KNOWN.quiet_lines, &line)
}

fn is_among(globs: &[String], line: &str) -> bool {
    globs.iter().any(|glob| glob::matches(glob, line))
}
