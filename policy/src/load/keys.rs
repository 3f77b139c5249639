//! A `[[rule]]` as it is written, and what can be told from that alone.
//!
//! `build.rs` shares this file, so it may use nothing else of the crate.

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use toml::Spanned;

/// A `[[rule]]`, or one of the tables of conditions inside it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Keys {
    pub id: Option<String>,
    pub message: Option<String>,
    pub refuses: Vec<Spanned<String>>,
    pub permits: Vec<Spanned<String>>,
    pub program: Words,
    pub subcommand: Words,
    pub flags: Words,
    pub operands: Words,
    pub max_operands: Option<usize>,
    pub paths: Words,
    pub trees: Words,
    pub writes: Words,
    pub moves: Words,
    pub redirects: Words,
    pub text: Option<String>,
    pub parent: Words,
    pub under: Words,
    pub code_from: Words,
    pub has_input: Option<bool>,
    pub unfiltered: Option<bool>,
    pub forks_itself: Option<bool>,
    pub any: Vec<Keys>,
    pub all: Vec<Keys>,
    pub unless: Vec<Keys>,
}

/// Something without which a rule cannot match.
#[derive(Deserialize, Serialize, PartialEq)]
pub(crate) enum Trigger {
    Program(String),
    Writing,
    /// A fork bomb, or code from a watched program.
    TextOnly,
    Anything,
}

/// What has to be known of a rule before an invocation meets it.
#[derive(Deserialize, Serialize)]
pub(crate) struct Outline {
    pub id: String,
    pub triggers: Vec<Trigger>,
    /// The programs that some `code_from` names.
    pub code_sources: Vec<String>,
}

impl Keys {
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
pub(crate) struct Words(pub Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Words {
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
