//! A harness's rule, in the terms that all harnesses share.

use super::file_pattern::FilePattern;
use super::pattern::CommandPattern;
use super::sandbox::SandboxReads;
use crate::load::error::LoadError;
use crate::model::Location;

/// Each rule is compared with each one that can override it.
const MAX_RULES: usize = 5000;
pub(super) const OTHER_TOOL: &str = "it is about neither commands nor files";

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

pub(super) struct HarnessRule<Pattern = CommandPattern> {
    pub location: Location,
    /// The pattern as its author would know it.
    pub written: String,
    pub pattern: Pattern,
    pub permission: Permission,
    pub priority: i64,
    pub message: Option<String>,
    /// Commands that its author says it matches, and does not match.
    pub matches: Vec<String>,
    pub misses: Vec<String>,
}

impl<Pattern> HarnessRule<Pattern> {
    pub fn new(
        location: Location,
        written: &str,
        pattern: Pattern,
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

/// Something in a harness's file that the imported policy does not hold, or holds differently.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    /// Where it is written.
    pub location: Location,
    /// What is written there.
    pub entry: String,
    /// Why it is left out, or how it differs.
    pub reason: String,
}

/// What the files read so far hold.
#[derive(Default)]
pub(super) struct Found {
    pub rules: Vec<HarnessRule>,
    pub file_rules: Vec<HarnessRule<FilePattern>>,
    pub sandbox: SandboxReads,
    /// How many entries allow something, beside those among the rules.
    pub other_allows: usize,
    pub omissions: Vec<Omission>,
    pub notes: Vec<Omission>,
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

    /// Leaves out an entry. One that allows is no loss, since the policy allows what it does not name.
    pub fn pass_over(
        &mut self,
        location: Location,
        entry: &str,
        permission: Permission,
        reason: &str,
    ) {
        match permission {
            Permission::Allow => self.other_allows += 1,
            Permission::Ask | Permission::Deny => self.omit(location, entry, reason),
        }
    }

    pub fn allows(&self) -> usize {
        let of_files = self.file_rules.iter().map(|rule| rule.permission);
        let all = self
            .rules
            .iter()
            .map(|rule| rule.permission)
            .chain(of_files);
        self.other_allows + all.filter(|it| *it == Permission::Allow).count()
    }

    pub fn has_more_than_allows(&self) -> bool {
        let all = self.rules.len() + self.file_rules.len() + self.other_allows;
        all > self.allows() || !self.omissions.is_empty()
    }

    /// One faulty rule does not keep the others out.
    pub fn omit_faulty(&mut self, location: Location, entry: &str, fault: &str) {
        (self.first_fault).get_or_insert_with(|| LoadError::new(&location, fault));
        self.omit(location, entry, fault);
    }

    /// Files with faulty rules and no other are probably not this harness's.
    pub fn check_sound(&mut self) -> Result<(), LoadError> {
        let is_empty = self.rules.is_empty() && self.file_rules.is_empty();
        let fault = self.first_fault.take().filter(|_| is_empty);
        fault.map_or(Ok(()), Err)
    }

    pub fn check_size(&self) -> Result<(), LoadError> {
        let of_files = self.file_rules.iter().map(|rule| &rule.location);
        let mut all = self.rules.iter().map(|rule| &rule.location).chain(of_files);
        all.nth(MAX_RULES).map_or(Ok(()), |location| {
            let message = format!("there are more rules than the limit of {MAX_RULES}");
            Err(LoadError::new(location, &message))
        })
    }
}
