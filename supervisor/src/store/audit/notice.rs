//! Entries that are no decision of the policy: questions, answers, resets and undos.

use std::collections::BTreeMap;

use execgate_gate::decide::{DecidedAt, Origin};

use super::entry::{AuditEntry, EntryContext, LoggedVerdict};
use crate::secrets::redact;

/// Something to log with `Recorder::note`. Secrets in it are redacted.
#[derive(Default)]
pub struct Notice<'a> {
    /// The task that it is about, if that is not the recorder's.
    pub task: Option<&'a str>,
    /// The part of the task that it is about, for the history.
    pub part: Option<&'a str>,
    /// The approval or the step.
    pub id: Option<&'a str>,
    /// Who answered.
    pub by: Option<&'a str>,
    pub rule: Option<&'a str>,
    /// The rule's message, the reason for an answer, or what was done.
    pub message: Option<&'a str>,
    /// The invocation that was asked about, or the paths that were restored.
    pub argv: &'a [String],
    /// Where that invocation would run.
    pub cwd: Option<&'a str>,
    /// The variables that choose its target, as the question showed them.
    pub variables: BTreeMap<String, String>,
}

impl AuditEntry {
    /// An entry of this process, for a `kind` that is not a decision.
    pub fn of_notice(scope: &EntryContext, kind: LoggedVerdict, notice: &Notice) -> Self {
        let origin = Origin {
            pid: Some(std::process::id()),
            cwd: notice.cwd.map(str::to_owned),
            ..Origin::default()
        };
        let plain = Self::new(scope, DecidedAt::Static, notice.argv, &origin);
        Self {
            verdict: kind,
            layer: None,
            task: notice.task.map(str::to_owned).or(plain.task.clone()),
            id: notice.id.map(str::to_owned),
            by: notice.by.map(redact::text),
            rule: notice.rule.map(str::to_owned),
            message: notice.message.map(redact::text),
            variables: notice.variables.clone(),
            ..plain
        }
    }
}
