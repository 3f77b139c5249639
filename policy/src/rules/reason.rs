//! What a match is reported as.

use execgate_rule_keys::Severity;

use crate::model::{Location, MatchedRule};
use crate::programs::invocation::Invocation;

/// What a list entry or a rule says when it matches.
#[derive(Debug)]
pub(crate) struct Reason {
    pub id: String,
    pub message: String,
    pub location: Location,
    /// As the rule gives it. The file's `[actions]` come first.
    pub severity: Severity,
}

impl Reason {
    pub fn refusal(&self, argv: &[String]) -> MatchedRule {
        MatchedRule {
            location: Some(self.location.clone()),
            ..MatchedRule::new(&self.id, &self.message, argv)
        }
    }

    pub fn refuse(&self, invocation: &Invocation) -> Box<MatchedRule> {
        let span = Some(invocation.span()).filter(|span| !span.is_empty());
        Box::new(MatchedRule {
            span,
            program: invocation.name().to_owned(),
            ..self.refusal(&invocation.shown())
        })
    }
}
