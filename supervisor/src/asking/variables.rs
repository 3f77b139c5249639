//! The variables that choose a target, as a person is shown them.

use execgate_policy::{AskedInvocation, is_shown_variable};

use super::need::spelt;
use crate::secrets::redact::{self, MASK};

/// Their names and values, with no secret in them.
pub fn shown_variables(asked: &AskedInvocation) -> impl Iterator<Item = (String, String)> {
    (asked.variables.iter()).map(|(name, value)| (name.clone(), shown_value(name, &spelt(value))))
}

/// The name of a file may come first, as in `.env:PGHOST`.
fn shown_value(name: &str, value: &str) -> String {
    match is_shown_variable(name.rsplit(':').next().unwrap_or(name)) {
        true => redact::address(value),
        false => MASK.to_owned(),
    }
}
