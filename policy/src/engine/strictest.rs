//! The strictest of the matches so far.

use execgate_rule_keys::Severity;

use crate::model::{Decision, MatchedRule};

#[derive(Default)]
pub(super) struct Strictest {
    pub decision: Decision,
    /// A value that only run time can tell might bring another match.
    pub is_unsure: bool,
}

impl Strictest {
    /// Whether a match of this severity would change it. Of equals, the first stands.
    pub fn yields_to(&self, severity: Severity) -> bool {
        match self.decision {
            Decision::Allow => true,
            Decision::Warn(_) => severity > Severity::Warn,
            Decision::Ask(_) => severity > Severity::Ask,
            Decision::Deny(_) => false,
        }
    }

    /// Whether nothing can change it any more.
    pub fn is_final(&self) -> bool {
        !self.yields_to(Severity::Deny)
    }

    /// Takes in a match, which is only described if it counts.
    pub fn add(&mut self, severity: Severity, describe: impl FnOnce() -> Box<MatchedRule>) {
        if self.yields_to(severity) {
            self.decision = match severity {
                Severity::Warn => Decision::Warn(describe()),
                Severity::Ask => Decision::Ask(describe()),
                Severity::Deny => Decision::Deny(describe()),
            };
        }
    }
}
