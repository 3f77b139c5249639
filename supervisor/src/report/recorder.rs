//! What follows a decision: the audit entry, the retry count, the alerts and the line for the agent.

use std::path::PathBuf;

use anyhow::{Context, Result};
use execgate_gate::decide::{
    CONFINE_RULE, DecidedAt, Incident, Origin, UNKEPT_RULE, fresh_command_key,
};
use execgate_policy::{MatchedRule, printable};

use crate::config::setup::Setup;
use crate::report::alerts::Alerts;
use crate::report::task::history_writer;
use crate::store::audit::{
    AuditEntry, AuditWriter, EntryContext, GapMarker, LoggedVerdict, Notice,
};
use crate::store::history::HistoryWriter;
use crate::store::tasks::{Tally, Task};

/// Refusals of what a tool does in passing, which say nothing of the agent's intent.
const NO_ATTEMPTS: [&str; 2] = [CONFINE_RULE, UNKEPT_RULE];

/// What came of a refusal.
#[derive(Clone, Debug)]
pub struct RecordedRefusal {
    /// The whole line for the agent, with no newline.
    pub line: String,
    /// Whether the task is ended.
    pub ended: bool,
    /// The alert commands that were started, for the caller to reap.
    pub callbacks: Vec<u32>,
}

/// The log, retry count and alerts of one supervisor or hook. No call waits without bound.
pub struct Recorder {
    scope: EntryContext,
    log: AuditWriter,
    log_allowed: bool,
    /// Whether an entry has failed to be written.
    has_gap: bool,
    state_dir: PathBuf,
    history: Option<HistoryWriter>,
    task: Option<Task>,
    /// The key that stands for all others, in a supervisor of one command.
    only_command: Option<String>,
    max_retries: u32,
    alerts: Alerts,
}

impl Recorder {
    /// Touches no file until there is something to record. With no task, nothing is counted.
    pub fn new(setup: &Setup) -> Self {
        let settings = setup.policy.settings();
        Self {
            scope: EntryContext {
                task: setup.task.clone(),
                policy: setup.policy.hash().to_owned(),
                workspace: setup.workspace.to_string_lossy().into_owned(),
            },
            log: AuditWriter::new(&setup.audit_file, &settings.audit),
            log_allowed: setup.audit_allowed,
            has_gap: false,
            state_dir: setup.state_dir.clone(),
            history: history_writer(setup),
            task: (setup.task.as_deref()).map(|id| Task::new(&setup.state_dir, id)),
            only_command: None,
            max_retries: settings.max_retries,
            alerts: Alerts::new(&settings.alerts),
        }
    }

    /// Opens the log now: to fail before anything runs, and to get at stdio before it is closed.
    pub fn open_log(&mut self) -> Result<()> {
        (self.log.open())
            .with_context(|| format!("cannot open the audit log {}", self.log.path().display()))
    }

    /// Logs, counts and alerts. The agent command with the key `command` counts once for each rule
    /// and program. What could not be done is said in the line.
    pub fn refused(
        &mut self,
        refusal: &MatchedRule,
        layer: DecidedAt,
        origin: &Origin,
        command: &str,
    ) -> RecordedRefusal {
        let command = self.only_command.as_deref().unwrap_or(command);
        let counts = self.max_retries > 0
            && refusal.is_attempt()
            && !NO_ATTEMPTS.contains(&refusal.rule.as_str());
        let task = self.task.as_mut().filter(|_| counts);
        let tally = task
            .map(|task| task.refuse(&refusal.rule, &refusal.program, command, self.max_retries));

        let mut entry = AuditEntry::new(&self.scope, layer, &refusal.argv, origin);
        entry.set_rule(LoggedVerdict::Deny, refusal);
        entry.command_key = Some(command.to_owned());
        entry.task_ended = tally.as_ref().is_some_and(|tally| tally.ended_now);

        let mut outcome = RecordedRefusal {
            line: refusal.to_string(),
            ended: tally.as_ref().is_some_and(|tally| tally.ended),
            callbacks: Vec::new(),
        };
        let mut faults = Vec::new();
        if let Some(tally) = tally {
            outcome.line += &warning(&tally);
            faults.extend(tally.saved.err());
        }
        faults.extend(self.append(&mut entry).err());
        for callback in self.alerts.raise(&mut entry) {
            match callback {
                Ok(pid) => outcome.callbacks.push(pid),
                Err(fault) => faults.push(fault),
            }
        }
        for fault in faults {
            outcome.line += &printable(&format!(" [{fault:#}]"));
        }
        outcome
    }

    /// Whether every allowed exec is to be logged.
    pub fn logs_allowed(&self) -> bool {
        self.log_allowed
    }

    /// Logs something that went ahead: under a warning, unverified, or because all are logged.
    /// Only the first failure is returned, so that it is said once.
    pub fn passed(&mut self, incident: &Incident) -> Result<()> {
        let Incident {
            layer,
            argv,
            origin,
            ..
        } = incident;
        let warning = incident.decision.rule();
        if warning.is_none() && !self.log_allowed && origin.verified {
            return Ok(());
        }
        let mut entry = AuditEntry::new(&self.scope, *layer, argv, origin);
        entry.command_key = Some(
            self.only_command
                .as_ref()
                .unwrap_or(&incident.command)
                .clone(),
        );
        if let Some(rule) = warning {
            entry.set_rule(LoggedVerdict::Warn, rule);
        }
        let was_whole = !self.has_gap;
        match self.append(&mut entry) {
            Err(fault) if was_whole => Err(fault.context("entries are being lost")),
            Ok(()) | Err(_) => Ok(()),
        }
    }

    fn append(&mut self, entry: &mut AuditEntry) -> Result<()> {
        let written = self.log.append(entry);
        if written.is_err() && !std::mem::replace(&mut self.has_gap, true) {
            let _ = GapMarker::of(self.log.path(), &self.state_dir).set();
        }
        written.with_context(|| format!("cannot write the audit log {}", self.log.path().display()))
    }

    /// Logs a question, an answer, a reset or an undo.
    pub fn note(&mut self, kind: LoggedVerdict, notice: &Notice) -> Result<()> {
        if let Some(history) = &self.history {
            history.add_notice(kind, notice);
        }
        self.append(&mut AuditEntry::of_notice(&self.scope, kind, notice))
    }

    /// Notes that an agent command started. The same key twice in a row is one command.
    pub fn command_started(&mut self, command: &str) {
        if let Some(task) = self.task.as_mut().filter(|_| self.max_retries > 0) {
            task.start(self.only_command.as_deref().unwrap_or(command));
        }
    }

    /// Notes that a command started, to which everything recorded from now on belongs.
    pub fn start_only_command(&mut self) {
        let key = fresh_command_key();
        self.command_started(&key);
        self.only_command = Some(key);
    }

    /// Whether this recorder has seen counts that may still lapse. Touches no file.
    pub fn is_counting(&self) -> bool {
        self.task.as_ref().is_some_and(Task::is_counting)
    }

    /// The message for the agent, if the task has been ended.
    pub fn ended(&self) -> Result<Option<String>> {
        self.task.as_ref().map_or(Ok(None), Task::ended)
    }
}

fn warning(tally: &Tally) -> String {
    match tally.tries_left {
        _ if tally.ended => " (Too many retries: the task is ended.)".to_owned(),
        1 => " (1 try left: trying this again ends the task.)".to_owned(),
        left => format!(" ({left} tries left: the last one ends the task.)"),
    }
}
