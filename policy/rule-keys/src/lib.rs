//! A `[[rule]]` as it is written, and what can be told from that alone.
//!
//! It is a crate so that the build script can outline the packs, which spares every start from
//! reading their rules.
#![forbid(unsafe_code)]

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use toml::Spanned;

/// A `[[rule]]`, or one of the tables of conditions inside it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleKeys {
    pub id: Option<String>,
    pub message: Option<String>,
    pub action: Option<Severity>,
    pub refuses: Vec<Spanned<String>>,
    pub permits: Vec<Spanned<String>>,
    pub pipeline: Option<String>,
    pub program: OneOrMore,
    pub subcommand: OneOrMore,
    pub flags: OneOrMore,
    pub operands: OneOrMore,
    pub max_operands: Option<usize>,
    pub paths: OneOrMore,
    pub trees: OneOrMore,
    pub reads: OneOrMore,
    pub edits: OneOrMore,
    pub writes: OneOrMore,
    pub moves: OneOrMore,
    pub mirrors: OneOrMore,
    pub redirects: OneOrMore,
    pub text: Option<String>,
    pub in_script: Option<String>,
    pub statement: OneOrMore,
    pub every_row: Option<bool>,
    pub by_tool: Option<bool>,
    pub by_agent: Option<bool>,
    pub in_temp_clone: Option<bool>,
    pub names_files: Option<bool>,
    pub parent: OneOrMore,
    pub under: OneOrMore,
    pub code_from: OneOrMore,
    pub shows_output: Option<bool>,
    pub has_input: Option<bool>,
    pub unfiltered: Option<bool>,
    pub forks_itself: Option<bool>,
    pub any: Vec<RuleKeys>,
    pub all: Vec<RuleKeys>,
    pub unless: Vec<RuleKeys>,
    pub ask_unless: Vec<RuleKeys>,
}

/// What a match leads to: the value of `action`, or of an entry in `[actions]`. Mildest first.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warn,
    Ask,
    #[default]
    Deny,
}

/// An `[[allow]]` entry.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AllowKeys {
    pub program: OneOrMore,
    #[serde(default)]
    pub parent: OneOrMore,
}

/// Something without which a rule cannot match.
#[derive(Deserialize, Serialize, PartialEq)]
pub enum Trigger {
    Program(String),
    Writing,
    DatabaseClient,
    /// A fork bomb, or code from a watched program.
    TextOnly,
    Anything,
}

/// What has to be known of a rule before an invocation meets it.
#[derive(Deserialize, Serialize)]
pub struct Outline {
    pub id: String,
    pub triggers: Vec<Trigger>,
    /// The programs that some `code_from` names.
    pub code_sources: Vec<String>,
}

impl RuleKeys {
    pub fn outline(&self) -> Outline {
        Outline {
            id: self.id.clone().unwrap_or_default(),
            triggers: self.triggers(),
            code_sources: self.code_sources(),
        }
    }

    fn triggers(&self) -> Vec<Trigger> {
        if !self.program.0.is_empty() {
            let names = self.program.0.iter().map(|name| name.to_lowercase());
            names.map(Trigger::Program).collect()
        } else if !self.writes.0.is_empty() || !self.redirects.0.is_empty() {
            vec![Trigger::Writing]
        } else if !self.statement.0.is_empty() || self.every_row.is_some() {
            vec![Trigger::DatabaseClient]
        } else if self.forks_itself == Some(true) || !self.code_from.0.is_empty() {
            vec![Trigger::TextOnly]
        } else {
            let is_narrow =
                |found: &Vec<_>| !found.is_empty() && !found.contains(&Trigger::Anything);
            let of_any = self.any.iter().flat_map(Self::triggers).collect();
            let mut choices = self.all.iter().map(Self::triggers).chain([of_any]);
            choices.find(is_narrow).unwrap_or(vec![Trigger::Anything])
        }
    }

    fn code_sources(&self) -> Vec<String> {
        let inner = self.any.iter().chain(&self.all).chain(&self.unless);
        let own = self.code_from.0.iter().cloned();
        own.chain(inner.flat_map(Self::code_sources)).collect()
    }
}

/// A string, or a list of strings.
#[derive(Default)]
pub struct OneOrMore(pub Vec<String>);

impl<'de> Deserialize<'de> for OneOrMore {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for OneOrMore {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Self, E> {
        Ok(Self(vec![word.trim().to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(word) = list.next_element::<String>()? {
            self.0.extend(Self::default().visit_str(&word)?.0);
        }
        if self.0.is_empty() {
            return Err(de::Error::custom("an empty list matches nothing"));
        }
        Ok(self)
    }
}
