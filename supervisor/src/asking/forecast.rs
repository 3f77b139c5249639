//! Says what would become of a question, by taking its first step without asking anyone.

use execgate_gate::decide::ScopedInvocation;
use execgate_policy::MatchedRule;

use super::need;
use super::state::{Circumstances, Event, Outcome, State, addressees, step};
use crate::config::setup::Setup;
use crate::store::approvals::ApprovalStore;

/// Whether `command`, which `rule` asks about, would be held or refused. If not, it would run
/// unattended. `has_answerer` is for an MCP client that can ask its user.
pub fn would_stop(setup: &Setup, command: &str, rule: &MatchedRule, has_answerer: bool) -> bool {
    let state_dir = (setup.enclosing.as_ref()).map_or(&setup.state_dir, |around| &around.state_dir);
    let (store, needs) = (ApprovalStore::new(state_dir), need::in_text(command, rule));
    let circumstances = Circumstances {
        has_watcher: store.has_watcher(),
        has_answerer,
        earlier_no: store
            .denial(&need::key(&needs))
            .and_then(|denial| denial.answer),
        ..Circumstances::default()
    };
    first_outcome(needs, circumstances) != Some(Outcome::Unattended)
}

/// Whether the question would be refused because there is nobody at all to put it to.
pub fn is_unanswerable(setup: &Setup, rule: &MatchedRule) -> bool {
    let needs = need::of_rule(rule);
    let circumstances = Circumstances {
        has_watcher: ApprovalStore::new(&setup.state_dir).has_watcher(),
        ..Circumstances::default()
    };
    addressees(&needs, false).is_empty()
        && first_outcome(needs, circumstances) == Some(Outcome::Unanswered(None))
}

/// Whether the policy alone lets it run. No watcher and no earlier answer is looked for.
pub fn runs_unattended(rule: &MatchedRule) -> bool {
    first_outcome(need::of_rule(rule), Circumstances::default()) == Some(Outcome::Unattended)
}

/// None if the caller would be held.
fn first_outcome(needs: Vec<ScopedInvocation>, circumstances: Circumstances) -> Option<Outcome> {
    match step(State::New(needs), Event::Put(circumstances)) {
        State::Settled(outcome) => Some(outcome),
        State::New(_) | State::Held(_) => None,
    }
}
