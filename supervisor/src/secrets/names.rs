//! Knowing a secret by its name, its shape or its place in a command. The knowledge is in `data/secrets.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::data::built_in;

pub static KNOWN: LazyLock<SecretPatterns> = LazyLock::new(|| built_in!("secrets"));

/// The shortest word that is taken for a token.
const MIN_TOKEN: usize = 20;
/// The longest word that is taken for a name.
const MAX_NAME: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretPatterns {
    pub public_words: Vec<String>,
    pub placeholder_words: Vec<String>,
    pub plain_words: Vec<String>,
    pub file_endings: Vec<String>,
    pub stage_words: Vec<String>,
    pub credential_fields: Vec<String>,
    pub dotenv_files: Vec<String>,
    pub template_words: Vec<String>,
    pub source_endings: Vec<String>,
    pub skipped_folders: Vec<String>,
    pub home_files: Vec<String>,
    pub profiles: Vec<String>,
    pub public_files: Vec<String>,
    pub path_variables: Vec<String>,
    pub sensitive_files: Vec<String>,
    words: Vec<String>,
    last_words: Vec<String>,
    inner_words: Vec<String>,
    pointing_words: Vec<String>,
    sure_last_words: Vec<String>,
    unsure_last_words: Vec<String>,
    harmless_last_words: Vec<String>,
    harmless_names: Vec<String>,
    schemes: Vec<String>,
    token_prefixes: Vec<String>,
    programs: Vec<SecretTaker>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SecretTaker {
    after: Vec<String>,
    flags: Vec<String>,
    attached: Vec<String>,
    logins: Vec<String>,
    pairs: Option<Pairs>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Pairs {
    All,
    Secret,
}

pub fn is_in(list: &[String], word: &str) -> bool {
    list.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// Whether the value that goes with `name` is a secret.
pub fn is_secret_name(name: &str) -> bool {
    secret_parts_of(name).is_some()
}

/// The words of a secret's name. None for any other.
fn secret_parts_of(name: &str) -> Option<Vec<String>> {
    if name.len() > MAX_NAME || is_in(&KNOWN.harmless_names, name) {
        return None;
    }
    let parts = parts_of(name);
    let last = parts.last()?;
    let is_secret = !is_in(&KNOWN.harmless_last_words, last)
        && (is_in(&KNOWN.last_words, last)
            || parts.iter().rev().any(|part| ends_in_secret_word(part)));
    is_secret.then_some(parts)
}

/// Whether `name` leaves no doubt, as `DB_PASSWORD` does, and `CACHE_KEY` or `TOKEN_MODEL` do not.
pub fn is_surely_secret_name(name: &str) -> bool {
    secret_parts_of(name).is_some_and(|parts| {
        let ends_in = |words| parts.last().is_some_and(|last| is_in(words, last));
        !ends_in(&KNOWN.unsure_last_words)
            && (ends_in_secret_word(&parts.concat()) || ends_in(&KNOWN.sure_last_words))
    })
}

/// Whether `name` is that of a key, with more words after it.
pub fn is_qualified_secret_name(name: &str) -> bool {
    let parts = parts_of(name);
    let is_other = |part: &String| {
        is_in(&KNOWN.pointing_words, part) || is_in(&KNOWN.harmless_last_words, part)
    };
    let mut from_key = parts
        .iter()
        .skip(1)
        .skip_while(|part| !is_in(&KNOWN.inner_words, part));
    from_key.next().is_some() && !from_key.any(is_other)
}

fn ends_in_secret_word(text: &str) -> bool {
    KNOWN.words.iter().any(|word| text.ends_with(word))
}

/// The words of a name, in lower case.
pub fn parts_of(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut after_lowercase = false;
    for c in name.chars() {
        if after_lowercase && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lowercase = c.is_ascii_lowercase();
        spaced.push(c.to_ascii_lowercase());
    }
    let parts = spaced.split(|c: char| !c.is_ascii_alphabetic());
    parts
        .filter(|part| !part.is_empty())
        .map(Into::into)
        .collect()
}

/// Whether `word` comes before the credential in an `Authorization` header.
pub fn is_scheme(word: &str) -> bool {
    is_in(&KNOWN.schemes, word)
}

/// Whether `word` has the shape of a well-known kind of token.
pub fn is_token(word: &str) -> bool {
    // `npm_config_registry_name` is not one: random text has a digit or a capital.
    word.len() >= MIN_TOKEN
        && (KNOWN.token_prefixes.iter()).any(|prefix| word.starts_with(prefix))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

/// Where in a word a secret starts.
#[derive(Clone, Copy)]
pub enum SecretPosition {
    /// At this byte.
    At(usize),
    /// After the first colon from this byte on.
    Login(usize),
}

/// Follows the words of one command, and says which hold a secret by their position.
#[derive(Default)]
pub struct SecretCommand {
    /// The programs whose `after` has begun to match, each with the number of words matched.
    programs: Vec<(&'static SecretTaker, usize)>,
    next: Option<SecretPosition>,
}

impl SecretCommand {
    /// Takes the next word.
    pub fn push(&mut self, word: &str) -> Option<SecretPosition> {
        // A flag that takes no value after all is followed by another flag.
        let is_flag = word.starts_with("--") || (word.starts_with('-') && word.len() == 2);
        if let Some(place) = self.next.take().filter(|_| !is_flag) {
            return Some(place);
        }
        let is_name = word.bytes().all(is_name_byte);
        let is_option = word.starts_with('-');
        if word.eq_ignore_ascii_case("bearer") || (is_option && is_name && is_secret_name(word)) {
            self.next = Some(SecretPosition::At(0));
            return None;
        }
        let place = self.by_program(word);
        if !is_option {
            self.advance(word.rsplit('/').next().unwrap_or(word));
        }
        place
    }

    fn by_program(&mut self, word: &str) -> Option<SecretPosition> {
        let active = self.programs.iter();
        for (program, _) in active.filter(|(program, seen)| *seen == program.after.len()) {
            let flag_in = |flags: &[String]| flags.iter().find_map(|flag| value_of(flag, word));
            let place: fn(usize) -> SecretPosition = match flag_in(&program.logins) {
                Some(_) => SecretPosition::Login,
                None => SecretPosition::At,
            };
            match flag_in(&program.logins).or_else(|| flag_in(&program.flags)) {
                Some(at) if at < word.len() => return Some(place(at)),
                Some(_) => self.next = Some(place(0)),
                None => {}
            }
            if let Some(at) = flag_in(&program.attached).filter(|&at| at < word.len()) {
                return Some(SecretPosition::At(at));
            }
            let is_pair = |pairs| match pairs {
                // Not a session's name, as in `set-environment -t main NAME VALUE`.
                Pairs::All if !word.contains(|c: char| c.is_lowercase()) => {
                    word.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
                }
                Pairs::All | Pairs::Secret => {
                    !word.starts_with('-') && !word.contains('=') && is_secret_name(word)
                }
            };
            if program.pairs.is_some_and(is_pair) {
                self.next = Some(SecretPosition::At(0));
            }
        }
        None
    }

    fn advance(&mut self, name: &str) {
        for (program, seen) in &mut self.programs {
            *seen += usize::from(program.after.get(*seen).is_some_and(|word| word == name));
        }
        for program in KNOWN.programs.iter().filter(|known| known.after[0] == name) {
            if !(self.programs.iter()).any(|(active, _)| std::ptr::eq(*active, program)) {
                self.programs.push((program, 1));
            }
        }
    }
}

/// Where the value starts if `word` is `flag`, perhaps last in a bundle, or has its value attached.
fn value_of(flag: &str, word: &str) -> Option<usize> {
    match word.strip_prefix(flag) {
        Some(rest) if rest.starts_with('=') => Some(flag.len() + 1),
        Some(rest) => (rest.is_empty() || flag.len() == 2).then_some(flag.len()),
        None => {
            let letters = word.strip_prefix('-')?;
            let is_bundle = letters.bytes().all(|b| b.is_ascii_alphabetic());
            (is_bundle && flag.len() == 2 && letters.ends_with(&flag[1..])).then_some(word.len())
        }
    }
}

/// Whether `byte` can be part of a name or a token.
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}
