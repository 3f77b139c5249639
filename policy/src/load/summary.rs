//! The rules in force, described for people.

use std::collections::HashMap;

use execgate_rule_keys::Severity;
use serde::Serialize;
use toml::{Table, Value};

use super::source::Source;
use crate::model::Location;
use crate::model::matched_rule::ids;
use crate::rules::index::IndexedRule;
use crate::rules::layer::Layer;
use crate::rules::reason::Reason;
use crate::rules::severities::specificity;

/// A rule or list entry of a policy.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RuleSummary {
    /// As a refusal shows it.
    pub id: String,
    /// `deny`, `ask` or `warn`, after the file's `[actions]`.
    pub action: &'static str,
    /// The policy file that holds it, or chose its pack.
    pub file: String,
    /// Its line there. A pack's rule has none.
    pub line: Option<usize>,
    /// What the agent is told.
    pub message: String,
    /// A structured rule's conditions other than `unless`, as a TOML table.
    pub conditions: Option<String>,
    /// Its own `unless` tables, then the file's `[[except]]` tables that name it.
    pub exceptions: Vec<ExceptionSummary>,
    /// Commands that it matches.
    pub refuses: Vec<String>,
    /// Commands that it does not match.
    pub permits: Vec<String>,
}

/// A case in which a rule does not hold.
#[derive(Clone, Debug, Serialize)]
pub struct ExceptionSummary {
    /// As a TOML table.
    pub conditions: String,
    /// Where it is written.
    #[serde(flatten)]
    pub location: Location,
}

impl RuleSummary {
    /// Whether `key` is its id, a glob that matches it, or its pack's name.
    pub fn is_named_by(&self, key: &str) -> bool {
        specificity(key, &self.id).is_some()
    }
}

pub(super) fn of_layer(source: &Source, layer: &Layer) -> Vec<RuleSummary> {
    // A compiled rule no longer has its words, so they are read again.
    let top: Table = source.body().parse().unwrap_or_default();
    let id_of = |table: &Table| Some(table.get("id")?.as_str()?.to_owned());
    let own = tables(top.get("rule")).map(|table| (id_of(&table), table));
    let own: HashMap<_, _> = own.collect();
    let excepts: Vec<_> = tables(top.get("except")).zip(&layer.exceptions).collect();
    let added = |id: &str| {
        let naming = excepts.iter().filter(|(_, exception)| exception.names(id));
        Vec::from_iter(naming.map(|(table, exception)| exception_of(table, &exception.location)))
    };
    let plain = |reason: &Reason| RuleSummary {
        id: reason.id.clone(),
        action: action_name(layer.severity(reason)),
        file: source.name.clone(),
        line: Some(reason.location.line).filter(|_| reason.location.file == source.name),
        message: reason.message.clone(),
        ..RuleSummary::default()
    };

    let mut found = Vec::from_iter(layer.disabled.iter().map(|reason| RuleSummary {
        action: action_name(Severity::Deny),
        ..plain(reason)
    }));
    for listed in &layer.rules.all {
        let rule = listed.rule();
        let keys = match listed {
            IndexedRule::Own(_) => own.get(&Some(rule.reason.id.clone())).cloned(),
            IndexedRule::Packed(packed) => packed.keys(),
        };
        let mut keys = keys.unwrap_or_default();
        let unless = keys.remove("unless");
        let unless = tables(unless.as_ref()).map(|it| exception_of(&it, &rule.reason.location));
        let commands = |all: &[(String, usize)]| all.iter().map(|(text, _)| text.clone()).collect();
        found.push(RuleSummary {
            conditions: Some(conditions(&keys)),
            exceptions: unless.chain(added(&rule.reason.id)).collect(),
            refuses: commands(&rule.refuses),
            permits: commands(&rule.permits),
            ..plain(&rule.reason)
        });
    }
    let excusable = layer.blocked.values().chain(layer.hidden.reasons());
    found.extend(excusable.map(|reason| RuleSummary {
        exceptions: added(&reason.id),
        ..plain(reason)
    }));
    found.extend(
        layer
            .patterns
            .entries
            .iter()
            .map(|(_, reason)| plain(reason)),
    );
    found.extend(layer.protected.reasons().map(plain));
    let modes = [
        (
            layer.allowlist.is_some(),
            ids::ALLOWLIST,
            "Only the programs that this file lists may run.",
        ),
        (
            layer.refuses_deferred,
            ids::DEFERRED,
            "A command that only run time can judge is refused.",
        ),
    ];
    let in_force = modes.into_iter().filter(|(is_on, ..)| *is_on);
    found.extend(in_force.map(|(_, id, message)| RuleSummary {
        id: id.to_owned(),
        action: action_name(layer.severities.of(id, Severity::Deny)),
        file: source.name.clone(),
        message: message.to_owned(),
        ..RuleSummary::default()
    }));
    found.sort_by_cached_key(|rule| (rule.line, rule.line.map(|_| rule.id.clone())));
    found
}

fn tables(list: Option<&Value>) -> impl Iterator<Item = Table> {
    let items = list.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_table).cloned()
}

fn conditions(table: &Table) -> String {
    let mut table = table.clone();
    table
        .retain(|key, _| !["id", "message", "action", "refuses", "permits", "rule"].contains(&key));
    Value::Table(table).to_string()
}

fn exception_of(table: &Table, location: &Location) -> ExceptionSummary {
    ExceptionSummary {
        conditions: conditions(table),
        location: location.clone(),
    }
}

fn action_name(severity: Severity) -> &'static str {
    match severity {
        Severity::Warn => "warn",
        Severity::Ask => "ask",
        Severity::Deny => "deny",
    }
}
