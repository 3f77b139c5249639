//! The policy's answers.

use super::matched_rule::MatchedRule;

/// What is to become of an action, with the rule that says so.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub enum Decision {
    /// It goes ahead.
    #[default]
    Allow,
    /// It goes ahead, and the match is logged.
    Warn(Box<MatchedRule>),
    /// It goes ahead only if a person approves.
    Ask(Box<MatchedRule>),
    /// It is refused.
    Deny(Box<MatchedRule>),
}

impl Decision {
    /// The stricter of two, where allow < warn < ask < deny. `self` wins a tie.
    #[must_use]
    pub fn strictest(self, other: Self) -> Self {
        if other.rank() > self.rank() {
            other
        } else {
            self
        }
    }

    /// The match behind it. Only `Allow` has none.
    pub fn rule(&self) -> Option<&MatchedRule> {
        match self {
            Self::Allow => None,
            Self::Warn(rule) | Self::Ask(rule) | Self::Deny(rule) => Some(rule),
        }
    }

    pub(crate) fn rule_mut(&mut self) -> Option<&mut MatchedRule> {
        match self {
            Self::Allow => None,
            Self::Warn(rule) | Self::Ask(rule) | Self::Deny(rule) => Some(rule),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Allow => 0,
            Self::Warn(_) => 1,
            Self::Ask(_) => 2,
            Self::Deny(_) => 3,
        }
    }
}

/// The decision on shell text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandDecision {
    /// The strictest decision on anything that the text could run.
    pub decision: Decision,
    /// Which part only run time can tell, if any. A denied command has none.
    pub deferred: Option<String>,
    /// Every invocation that matched an asking rule, in order. Empty unless the decision is `Ask`.
    pub asks: Vec<MatchedRule>,
}
