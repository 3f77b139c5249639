//! Why a policy cannot be used, said so that it can be repaired.

use std::ops::Range;

use execgate_rule_keys::Severity;

use super::source::Source;
use crate::model::Location;
use crate::model::spelling::unknown;
use crate::model::text::printable;
use crate::rules::reason::Reason;

/// A policy that cannot be loaded. Its text gives the file, the line and the repair.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {message}")]
pub struct LoadError {
    /// The policy's name.
    pub file: String,
    /// The line at fault, from 1.
    pub line: usize,
    /// What is wrong, and how to repair it.
    pub message: String,
}

impl LoadError {
    pub(crate) fn new(at: &Location, message: &str) -> Self {
        Self {
            file: at.file.clone(),
            line: at.line,
            message: printable(message),
        }
    }
}

/// Turns byte positions in one policy file into lines and errors.
pub(crate) struct Lines<'a> {
    pub name: &'a str,
    breaks: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn of(source: &'a Source) -> Self {
        let breaks = source.body().match_indices('\n').map(|(at, _)| at);
        Self {
            name: &source.name,
            breaks: breaks.collect(),
        }
    }

    pub fn location(&self, span: &Range<usize>) -> Location {
        Location {
            file: self.name.to_owned(),
            line: self.line(span),
        }
    }

    pub fn reason(
        &self,
        id: impl Into<String>,
        message: impl Into<String>,
        span: &Range<usize>,
    ) -> Reason {
        Reason {
            id: id.into(),
            message: message.into(),
            location: self.location(span),
            severity: Severity::Deny,
        }
    }

    pub fn line(&self, span: &Range<usize>) -> usize {
        self.breaks.partition_point(|&at| at < span.start) + 1
    }

    pub fn error(&self, span: Range<usize>, message: impl AsRef<str>) -> LoadError {
        LoadError::new(&self.location(&span), message.as_ref())
    }

    /// Words an error of the TOML reader, adding the repair where it gives none.
    pub fn toml_error(&self, error: &toml::de::Error, text: &str) -> LoadError {
        let span = error.span().unwrap_or(0..0);
        let said = error.message().trim();
        let line = text.lines().nth(self.line(&span) - 1).unwrap_or_default();
        let shown: String = line.trim().chars().take(80).collect();
        let message = if let Some(rest) = said.strip_prefix("unknown ") {
            let mut quoted = rest.split('`').skip(1).step_by(2);
            let given = quoted.next().unwrap_or_default();
            let what = if rest.starts_with("field") {
                "key"
            } else {
                "value"
            };
            unknown(what, given, &quoted.collect::<Vec<_>>())
        } else if said.contains("escape") {
            format!(
                "{said} in `{shown}`; put a pattern in 'single quotes' or double its backslashes"
            )
        } else if line.contains(['“', '”', '‘', '’']) {
            format!("{said} in `{shown}`; replace the curly quotes with straight ones")
        } else if line.contains('\u{a0}') {
            format!("`{shown}` holds a no-break space; replace it with a plain one")
        } else if line.starts_with("```") {
            "this line is a Markdown fence; remove it and the one at the end".to_owned()
        } else if text.contains('\0') {
            "the file holds NUL bytes, as UTF-16 does; save it as UTF-8".to_owned()
        } else {
            format!("{said}; correct `{shown}`")
        };
        self.error(span, message)
    }
}
