//! A rule that matched, and what it matched.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::asked::AskedInvocation;
use super::bytes;
use super::paths::base_name;
use super::text::{printable, quote};

/// The ids of the refusals that the engine makes itself, and no conditions.
pub(crate) mod ids {
    pub const ALLOWLIST: &str = "allowlist";
    pub const DEFERRED: &str = "deferred";
    pub const DISABLED: &str = "disabled";
    pub const HIDE: &str = "hide";
    pub const LIMIT: &str = "limit";
    pub const MASK: &str = "mask";
    pub const OWN_FILES: &str = "core.execgate";
    pub const SIGNAL: &str = "host.signal";
    pub const SYNTAX: &str = "syntax";

    pub fn is_of_hide(id: &str) -> bool {
        id.split(':').next() == Some(HIDE)
    }
}

/// The most of an invocation that a refusal's line shows, in characters.
const SHOWN_INVOCATION: usize = 200;

/// A rule that matched, and what it matched. The [`crate::Decision`] that holds it says whether it
/// warns, asks or refuses. It displays as the line for a refusal, which starts `execgate: blocked`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub struct MatchedRule {
    /// The rule's id. Each list entry is a rule of its own.
    pub rule: String,
    /// What to do instead.
    pub message: String,
    /// The plain name of the program that matched.
    pub program: String,
    /// The invocation that matched.
    pub argv: Vec<String>,
    /// Whether it was found in shell text, as opposed to being the exec itself.
    pub in_text: bool,
    /// The bytes of the checked command that hold the offending words.
    pub span: Option<Range<usize>>,
    /// Where the rule is written.
    pub location: Option<Location>,
    /// For a refusal by the allowlist, an `allowed_commands` entry that would allow the program.
    pub missing_entry: Option<String>,
    /// For a question, everything that any file asks about.
    #[serde(skip)]
    pub asked: Vec<AskedInvocation>,
    /// The id under which a person can still approve it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// Whether it is a question to which nobody has said no.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unanswered: bool,
}

/// A line of a policy file or of a built-in pack.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub struct Location {
    /// The policy's name, or `pack NAME`.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
}

impl MatchedRule {
    /// A match of `rule` by `argv`.
    pub fn new(rule: &str, message: &str, argv: &[String]) -> Self {
        let program = argv.first().map(|word| base_name(word));
        Self {
            rule: rule.to_owned(),
            message: message.to_owned(),
            program: program.unwrap_or_default().to_owned(),
            argv: argv.to_vec(),
            ..Self::default()
        }
    }

    /// Whether the agent tried something forbidden, which counts toward ending its task. A syntax
    /// error, a limit, a mask, a disabled shell and an unanswered question do not. Nor does a hidden
    /// file, which any search may run into.
    pub fn is_attempt(&self) -> bool {
        !self.is_unanswered
            && !ids::is_of_hide(&self.rule)
            && ![ids::DISABLED, ids::LIMIT, ids::MASK, ids::SYNTAX].contains(&self.rule.as_str())
    }

    /// Takes the matcher's stand-ins for stray bytes out of it.
    pub(crate) fn make_readable(&mut self) {
        self.argv
            .iter_mut()
            .chain([&mut self.program, &mut self.message])
            .for_each(bytes::make_readable);
    }
}

impl fmt::Display for MatchedRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = self.argv.iter().take(SHOWN_INVOCATION);
        let mut shown = words
            .map(|word| shown_word(word))
            .collect::<Vec<_>>()
            .join(" ");
        if let Some((cut, _)) = shown.char_indices().nth(SHOWN_INVOCATION) {
            shown.replace_range(cut.., "...");
        }
        let shown = if shown.is_empty() {
            "the command".to_owned()
        } else {
            format!("`{shown}`")
        };
        let line = format!(
            "execgate: blocked {shown} by rule {}: {}",
            self.rule,
            self.message.trim()
        );
        f.write_str(&printable(&line))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Quotes only a word that would not read as one, so that `$x` and `*` stay as they were written.
fn shown_word(word: &str) -> Cow<'_, str> {
    if word.is_empty() || word.contains(|c: char| c.is_whitespace() || "'\"`;&|\\".contains(c)) {
        quote(word)
    } else {
        word.into()
    }
}
