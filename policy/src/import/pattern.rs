//! The commands that a harness's rule is about, whichever way it spelt them.

use super::regex_words::{self, END};
use crate::model::glob;
use crate::model::text::quote;
use crate::programs::catalogue;

/// Holds the place of a star that is meant literally while a pattern is split into words.
const LITERAL_STAR: &str = "\u{f8ff}";

#[derive(Clone, Copy)]
pub(super) enum Wildcards {
    None,
    /// `\*` is a star itself.
    Star,
    StarAndQuestionMark,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum CommandPattern {
    Everything,
    Words(WordPattern),
    /// Matched from the start of the command.
    Regex(String),
    Unreadable,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct WordPattern {
    /// For each word, globs of which one must match. Their only brackets escape one character.
    pub words: Vec<Vec<String>>,
    /// More words may follow.
    pub is_open: bool,
}

/// How much of a command's text a pattern reaches over.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Invocation,
    /// It has a pipe or a redirection.
    Pipeline,
    SeveralCommands,
}

impl CommandPattern {
    pub fn glob(written: &str, wildcards: Wildcards) -> Self {
        let written = match wildcards {
            Wildcards::Star => written.replace(r"\*", LITERAL_STAR),
            Wildcards::None | Wildcards::StarAndQuestionMark => written.to_owned(),
        };
        // To `shlex`, a `#` starts a comment.
        let split = shlex::split(&written).filter(|_| !written.contains('#'));
        let split = split.unwrap_or_else(|| written.split_whitespace().map(Into::into).collect());
        let words = split
            .iter()
            .flat_map(|word| around_pipes(word))
            .map(|word| {
                let escaped = match wildcards {
                    Wildcards::None => glob::escape(word),
                    Wildcards::Star => word.replace('[', "[[]").replace('?', "[?]"),
                    Wildcards::StarAndQuestionMark => word.replace('[', "[[]"),
                };
                vec![escaped.replace(LITERAL_STAR, "[*]")]
            });
        Self::of_words(words.collect(), false)
    }

    /// Literal words, each one of several, that start a command.
    pub fn prefix(words: &[Vec<String>]) -> Self {
        let escaped = |choices: &Vec<String>| choices.iter().map(|it| glob::escape(it)).collect();
        Self::of_words(words.iter().map(escaped).collect(), true)
    }

    /// A regular expression that only lists words is read as those words.
    pub fn regex(written: &str) -> Vec<Self> {
        let written = written.strip_prefix('^').unwrap_or(written);
        let Some(globs) = regex_words::globs(written) else {
            return vec![Self::Regex(written.to_owned())];
        };
        let mut patterns: Vec<Self> = Vec::new();
        for glob in globs {
            let words = glob.trim_end_matches(END).split_whitespace();
            let words = words.map(|word| vec![word.to_owned()]).collect();
            let pattern = Self::of_words(words, !glob.ends_with(END));
            if !patterns.iter_mut().any(|earlier| earlier.absorb(&pattern)) {
                patterns.push(pattern);
            }
        }
        patterns
    }

    /// Makes it match what `other` does too, if that takes no more than a choice for one word.
    fn absorb(&mut self, other: &Self) -> bool {
        let (Self::Words(own), Self::Words(other)) = (&mut *self, other) else {
            return self == other;
        };
        if own.words.len() != other.words.len() || own.words[0][0].starts_with('*') {
            return false;
        }
        let is_covered = |at: &usize| own.words[*at].contains(&other.words[*at][0]);
        let new = Vec::from_iter((0..own.words.len()).filter(|at| !is_covered(at)));
        let has_choice_elsewhere =
            |at| (own.words.iter().enumerate()).any(|(i, word)| i != at && word.len() > 1);
        match new[..] {
            [] => own.is_open || !other.is_open,
            [at] if own.is_open == other.is_open && !has_choice_elsewhere(at) => {
                own.words[at].extend_from_slice(&other.words[at]);
                true
            }
            _ => false,
        }
    }

    pub fn opened(self) -> Self {
        match self {
            Self::Words(pattern) => Self::of_words(pattern.words, true),
            Self::Everything | Self::Regex(_) | Self::Unreadable => self,
        }
    }

    fn of_words(mut words: Vec<Vec<String>>, mut is_open: bool) -> Self {
        while words.last().is_some_and(|word| is_gap(word)) {
            words.pop();
            is_open = true;
        }
        // `* rm -rf *` means wherever the program stands, the start included.
        if let [gap, next, ..] = &mut words[..]
            && is_gap(gap)
            && next.iter().all(|name| catalogue::find(name).is_listed())
        {
            next.iter_mut().for_each(|name| name.insert(0, '*'));
            words.remove(0);
        }
        match words.last() {
            None if is_open => Self::Everything,
            None => Self::Unreadable,
            Some(last) => {
                is_open |= last.iter().all(|glob| glob.ends_with('*'));
                Self::Words(WordPattern { words, is_open })
            }
        }
    }

    pub fn extent(&self) -> Extent {
        let extent = |text: &str, pipe: &str| {
            if text.contains("&&") || text.contains(';') || text.contains(&pipe.repeat(2)) {
                Extent::SeveralCommands
            } else if text.contains(pipe) || text.contains('>') {
                Extent::Pipeline
            } else {
                Extent::Invocation
            }
        };
        match self {
            Self::Everything | Self::Unreadable => Extent::Invocation,
            Self::Regex(regex) => extent(&outside_classes(regex), r"\|"),
            Self::Words(pattern) => {
                // A word with a space in it was quoted, and `\;` ends `find -exec`.
                let words = pattern.words.iter().flatten().map(String::as_str);
                let unquoted = words.filter(|word| !word.contains(' ') && *word != ";");
                extent(&unquoted.collect::<Vec<_>>().join(" "), "|")
            }
        }
    }

    /// A regular expression for a command's words, joined by spaces.
    pub fn to_regex(&self) -> Option<String> {
        let from_start = match self {
            Self::Everything | Self::Unreadable => return None,
            Self::Regex(regex) if has_outer_choice(regex) => format!("(?:{regex})"),
            Self::Regex(regex) => regex.clone(),
            Self::Words(WordPattern { words, is_open }) => {
                let words: Vec<_> = words.iter().map(|word| word_regex(word)).collect();
                let end = if *is_open { r"(?:\s|$)" } else { "$" };
                words.join(" ") + end
            }
        };
        // A match that starts at the program would count inside a commit message too.
        Some(match from_start.strip_prefix(".*") {
            Some(anywhere) => anywhere.trim_start_matches('?').to_owned(),
            None => format!("^{from_start}"),
        })
    }

    /// A command that it matches, where one can be made up.
    pub fn example(&self) -> Option<String> {
        let Self::Words(pattern) = self else {
            return None;
        };
        let pattern = pattern.split_at_stars();
        let word = |(at, choices): (usize, &Vec<String>)| match sample(&choices[0]) {
            word if word.is_empty() && choices[0].contains('*') => "x".to_owned(),
            word if word.starts_with(['|', '>', '~']) || word.starts_with("$HOME") => word,
            word if word.ends_with('/') && at == 0 => word + "x",
            word => quote(&word).into_owned(),
        };
        let mut words: Vec<_> = pattern.words.iter().enumerate().map(word).collect();
        // Some programs do nothing without an operand.
        let last_word = words.iter().rfind(|word| !word.starts_with('-'));
        let is_bare = last_word == words.first()
            || last_word.is_some_and(|name| catalogue::find(name).needs_operand);
        if pattern.is_open && is_bare {
            words.push("x".to_owned());
        }
        Some(words.join(" "))
    }

    /// False if no command can match both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let (Self::Words(own), Self::Words(other)) = (self, other) else {
            return match (self.program(), other.program()) {
                (Some(own), Some(other)) => may_be_same(&own, &other),
                _ => true,
            };
        };
        for (own, other) in own.words.iter().zip(&other.words) {
            if !may_be_same(own, other) {
                return false;
            }
            if own.iter().chain(other).any(|glob| glob.contains('*')) {
                return true;
            }
        }
        let has_room =
            |a: &WordPattern, b: &WordPattern| a.is_open || a.words.len() >= b.words.len();
        has_room(own, other) && has_room(other, own)
    }

    /// False if its program is nowhere in `text`, which is in lower case and has no quotes.
    pub fn may_be_in(&self, text: &str) -> bool {
        let is_there = |glob: &String| {
            let name = glob.rsplit('/').next().unwrap_or(glob).to_lowercase();
            name.split(['*', '?', '[', ']'])
                .all(|part| text.contains(part))
        };
        self.program().is_none_or(|all| all.iter().any(is_there))
    }

    /// Globs for its first word.
    pub fn program(&self) -> Option<Vec<String>> {
        match self {
            Self::Everything | Self::Unreadable => None,
            Self::Words(pattern) => pattern.words.first().cloned(),
            Self::Regex(regex) => {
                let spaced = regex.replace(r"\s+", " ");
                let (name, rest) = spaced.split_once(' ')?;
                let is_sure = !has_outer_choice(regex) && !rest.starts_with(['*', '?', '{']);
                choices_of_regex(name).filter(|_| is_sure)
            }
        }
    }
}

impl WordPattern {
    /// Whether a star stands before the end, where to a harness it reaches over several words.
    pub fn has_inner_star(&self) -> bool {
        let text = self.words.iter().map(|word| &*word[0]).collect::<String>();
        text.replace("[*]", "x").trim_end_matches('*').contains('*')
    }

    /// `push*--force` as the two words that it is meant for.
    pub fn split_at_stars(&self) -> Self {
        let is_name =
            |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '-');
        let split = |word: &Vec<String>| match word[0].split_once('*') {
            Some((head, rest)) if word.len() == 1 && is_name(head) && !sample(rest).is_empty() => {
                vec![vec![format!("{head}*")], vec![format!("*{rest}")]]
            }
            Some(_) | None => vec![word.clone()],
        };
        Self {
            words: self.words.iter().flat_map(split).collect(),
            is_open: self.is_open,
        }
    }
}

/// A pipe is a word of its own, with or without spaces around it.
fn around_pipes(word: &str) -> Vec<&str> {
    if !word.contains('|') || word.contains(' ') || word.contains("||") {
        return vec![word];
    }
    let parts = word.split('|').flat_map(|part| ["|", part]).skip(1);
    parts.filter(|part| !part.is_empty()).collect()
}

/// Whether a word is a lone star, which stands for any words.
pub(super) fn is_gap(word: &[String]) -> bool {
    matches!(word, [glob] if !glob.is_empty() && glob.chars().all(|c| c == '*'))
}

fn may_be_same(own: &[String], other: &[String]) -> bool {
    let fixed = |glob: &str| glob.find(['*', '?', '[']).unwrap_or(glob.len());
    let may_reach = |a: &str, b: &str| fixed(a) < a.len() && b.starts_with(&a[..fixed(a)]);
    let is_near = |a: &String, b: &String| a == b || may_reach(a, b) || may_reach(b, a);
    own.iter().any(|a| other.iter().any(|b| is_near(a, b)))
}

/// Rewrites a glob's wildcards and its other characters.
fn respell(glob: &str, star: &str, one: &str, literal: impl Fn(&str) -> String) -> String {
    let (mut spelt, mut chars) = (String::new(), glob.chars());
    while let Some(c) = chars.next() {
        match c {
            '*' => spelt.push_str(star),
            '?' => spelt.push_str(one),
            '[' => {
                spelt.extend(chars.next().map(|c| literal(&c.to_string())));
                chars.next();
            }
            _ => spelt.push_str(&literal(&c.to_string())),
        }
    }
    spelt
}

/// The shortest word that a glob matches.
pub(super) fn sample(glob: &str) -> String {
    respell(glob, "", "x", str::to_owned)
}

pub(super) fn word_regex(choices: &[String]) -> String {
    let literal = |text: &str| match text {
        "-" => text.to_owned(),
        _ => regex::escape(text),
    };
    let each = choices.iter().map(|glob| respell(glob, ".*", ".", literal));
    match &each.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        all => format!("(?:{})", all.join("|")),
    }
}

fn outside_classes(regex: &str) -> String {
    let pieces = regex.split('[').enumerate();
    let outside = pieces.map(|(at, piece)| match piece.split_once(']') {
        Some((_, after)) if at > 0 => after,
        _ => piece,
    });
    outside.collect()
}

/// Whether a regular expression has a `|` outside all groups.
fn has_outer_choice(regex: &str) -> bool {
    let (mut depth, mut is_escaped) = (0_usize, false);
    outside_classes(regex).chars().any(|c| {
        let is_live = !std::mem::replace(&mut is_escaped, false);
        match c {
            '\\' if is_live => is_escaped = true,
            '(' if is_live => depth += 1,
            ')' if is_live => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_live && c == '|' && depth == 0
    })
}

/// The words of `word` or `(one|other)`.
fn choices_of_regex(regex: &str) -> Option<Vec<String>> {
    let group = regex.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    let choices = match group {
        Some(group) => group.trim_start_matches("?:").split('|').collect(),
        None => vec![regex],
    };
    let literal = |choice: &str| {
        let is_plain = |c: char| c.is_alphanumeric() || "-_:/=@~".contains(c);
        let is_literal = !choice.is_empty() && choice.replace(r"\.", "").chars().all(is_plain);
        is_literal.then(|| choice.replace(r"\.", "."))
    };
    choices.into_iter().map(literal).collect()
}
