//! Adding a hook's decisions to the history. Inside a supervised tree the history is out of reach,
//! so a hook there tells the outermost supervisor about its refusals.

use execgate_gate::decide::{DecidedAt, Incident, Origin};
use execgate_policy::{Decision, MatchedRule};

use crate::config::setup::Setup;
use crate::outermost::{self, Request};
use crate::recording::command_text::for_people;
use crate::store::history::{CommandStart, Happening, HistoryWriter, RuleMatch};

/// None inside a supervised tree.
pub fn history_writer(setup: &Setup) -> Option<HistoryWriter> {
    setup.enclosing.is_none().then(|| {
        HistoryWriter::new(&setup.state_dir, setup.task.clone(), &setup.workspace)
            .bounded_by(&setup.policy.settings().undo)
    })
}

/// Records a command that a hook has let pass as it is. A supervisor around it sees that itself.
pub fn record_hook_pass(setup: &Setup, key: &str, command: &str, decision: &Decision) {
    if let Some(writer) = history_writer(setup) {
        let start = CommandStart {
            command: for_people(command),
            pid: None,
        };
        writer.add(Some(key), Happening::Start(start));
        if let Some(warning) = hook_match(command, decision.clone()) {
            writer.add(Some(key), Happening::Match(warning));
        }
    }
}

pub fn record_hook_refusal(setup: &Setup, key: &str, command: &str, refusal: &MatchedRule) {
    if let Some(matched) = hook_match(command, Decision::Deny(refusal.clone().into())) {
        match history_writer(setup) {
            Some(writer) => writer.add(Some(key), Happening::Match(matched)),
            None => outermost::tell(&Request::HookRefused(key.to_owned(), matched.into())),
        }
    }
}

fn hook_match(command: &str, decision: Decision) -> Option<RuleMatch> {
    let incident = Incident {
        decision,
        layer: DecidedAt::Static,
        argv: Vec::new(),
        origin: Origin {
            command: Some(command.to_owned()),
            ..Origin::default()
        },
        command: String::new(),
        is_first: true,
        line: None,
    };
    RuleMatch::new(&incident, for_people)
}
