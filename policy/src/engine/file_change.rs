//! Decides on a change to a file. Every unlink comes here, so allowing one allocates nothing.

use super::strictest::Strictest;
use crate::model::matched_rule::ids;
use crate::model::{Context, Decision, FileChange, MatchedRule};
use crate::rules::layer::Layer;
use crate::rules::project_file;

const OWN_FILES: &str =
    "execgate's policy, state and log are the user's to change. Say what you need and ask.";

pub(crate) fn decide(layers: &[Layer], change: &FileChange, context: &Context) -> Decision {
    let of_path = |refusal| {
        Box::new(MatchedRule {
            argv: vec![change.path.to_string_lossy().into_owned()],
            ..refusal
        })
    };
    let touches_own_files = context.protected.iter().any(|own| {
        change.path.starts_with(own) || (change.with_contents && own.starts_with(change.path))
    });
    if touches_own_files || project_file::is_guarded(change.path, context) {
        return Decision::Deny(of_path(MatchedRule::new(ids::OWN_FILES, OWN_FILES, &[])));
    }
    let mut strictest = Strictest::default();
    for layer in layers {
        for reason in layer.protected.forbidding(change, context) {
            strictest.add(layer.severity(reason), || of_path(reason.refusal(&[])));
        }
    }
    strictest.decision
}
