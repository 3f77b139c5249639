//! A harness's rule, in the terms that all harnesses share.

use super::pattern::CommandPattern;
use crate::load::error::LoadError;
use crate::model::Location;

/// Each rule is compared with each one that can override it.
const MAX_RULES: usize = 5000;
pub(super) const OTHER_TOOL: &str = "it is not about shell commands";

/// What a harness does with a command that matches. Mildest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Permission {
    Allow,
    Ask,
    Deny,
}

impl Permission {
    /// Reads any harness's word for it, since people mix them up.
    pub fn named(word: &str) -> Result<Self, String> {
        match word.trim().to_lowercase().as_str() {
            "allow" => Ok(Self::Allow),
            "ask" | "ask_user" | "prompt" => Ok(Self::Ask),
            "deny" | "forbidden" => Ok(Self::Deny),
            _ => Err(format!("`{word}` is no word for allow, ask or deny")),
        }
    }
}

pub(super) struct HarnessRule {
    pub location: Location,
    /// The pattern as its author would know it.
    pub written: String,
    pub pattern: CommandPattern,
    pub permission: Permission,
    pub priority: i64,
    pub message: Option<String>,
    /// Commands that its author says it matches, and does not match.
    pub matches: Vec<String>,
    pub misses: Vec<String>,
}

impl HarnessRule {
    pub fn new(
        location: Location,
        written: &str,
        pattern: CommandPattern,
        permission: Permission,
    ) -> Self {
        Self {
            location,
            written: written.to_owned(),
            pattern,
            permission,
            priority: 0,
            message: None,
            matches: Vec::new(),
            misses: Vec::new(),
        }
    }

    pub fn omitted(&self, reason: &str) -> Omission {
        Omission {
            location: self.location.clone(),
            entry: self.written.clone(),
            reason: reason.to_owned(),
        }
    }
}

/// Something in a harness's file that the imported policy does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    /// Where it is written.
    pub location: Location,
    /// What is written there.
    pub entry: String,
    /// Why it is left out.
    pub reason: String,
}

/// What the files read so far hold.
#[derive(Default)]
pub(super) struct Found {
    pub rules: Vec<HarnessRule>,
    pub omissions: Vec<Omission>,
    first_fault: Option<LoadError>,
}

impl Found {
    pub fn omit(&mut self, location: Location, entry: &str, reason: &str) {
        self.omissions.push(Omission {
            location,
            entry: entry.to_owned(),
            reason: reason.to_owned(),
        });
    }

    /// One faulty rule does not keep the others out.
    pub fn omit_faulty(&mut self, location: Location, entry: &str, fault: &str) {
        (self.first_fault).get_or_insert_with(|| LoadError::new(&location, fault));
        self.omit(location, entry, fault);
    }

    /// Files with faulty rules and no other are probably not this harness's.
    pub fn check_sound(&mut self) -> Result<(), LoadError> {
        let fault = self.first_fault.take().filter(|_| self.rules.is_empty());
        fault.map_or(Ok(()), Err)
    }

    pub fn check_size(&self) -> Result<(), LoadError> {
        self.rules.get(MAX_RULES).map_or(Ok(()), |rule| {
            let message = format!("there are more rules than the limit of {MAX_RULES}");
            Err(LoadError::new(&rule.location, &message))
        })
    }
}
