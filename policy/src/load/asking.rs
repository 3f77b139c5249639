//! Which file each question comes from, since a file's `[approvals]` cover only its own rules.

use std::ffi::OsString;

use super::error::Lines;
use super::file::PolicyFile;
use crate::model::{
    AskedInvocation, AskingTerms, Decision, Host, MatchedRule, Settings, Unattended,
};
use crate::rules::layer::Layer;
use crate::rules::targets::target_variables;

/// The terms of each of `files`.
pub(super) fn terms(files: &[(PolicyFile, Lines)], settings: &Settings) -> Vec<AskingTerms> {
    let refuses = |file: &PolicyFile| file.approvals.unattended == Some(Unattended::Refuse);
    let may_allow = !files.iter().any(|(file, _)| refuses(file));
    let of_file = |(file, lines): &(PolicyFile, Lines)| {
        let own = &file.approvals;
        AskingTerms {
            file: lines.name.to_owned(),
            command: (own.command.as_ref()).map_or(Vec::new(), |argv| argv.get_ref().clone()),
            timeout: settings.approvals.timeout,
            unattended: own.unattended.filter(|_| may_allow).unwrap_or_default(),
        }
    };
    files.iter().map(of_file).collect()
}

/// Makes an `Ask` list what every file asks about. `decide` gives the decision of some layers, and
/// `whole` is what a match that is not in shell text is about.
pub(super) fn complete(
    decision: &mut Decision,
    (layers, terms): (&[Layer], &[AskingTerms]),
    decide: impl Fn(&[Layer]) -> Decision,
    whole: impl Fn(&MatchedRule) -> AskedInvocation,
    host: &dyn Host,
) {
    let Decision::Ask(first) = decision else {
        return;
    };
    let mut all = Vec::new();
    for (at, terms) in terms.iter().enumerate() {
        let own = match layers {
            [_] => Decision::Ask(first.clone()),
            _ => decide(&layers[at..=at]),
        };
        let mut rule = match own {
            Decision::Allow | Decision::Warn(_) => continue,
            Decision::Ask(rule) => rule,
            Decision::Deny(_) => return *decision = own,
        };
        if rule.asked.is_empty() {
            rule.asked = vec![AskedInvocation {
                variables: target_variables(host, &rule.rule),
                ..whole(&rule)
            }];
        }
        all.extend(rule.asked.into_iter().map(|asked| AskedInvocation {
            terms: terms.clone(),
            ..asked
        }));
    }
    first.asked = all;
}

pub(super) fn words_of(rule: &MatchedRule) -> Vec<OsString> {
    rule.argv.iter().map(OsString::from).collect()
}
