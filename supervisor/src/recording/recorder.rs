//! What follows a decision: the audit entry, the retry count, the alerts and the line for the agent.

use std::path::PathBuf;

use anyhow::{Context, Result};
use execgate_gate::decide::{DecidedAt, Incident, Origin, fresh_command_key};
use execgate_gate::sys::trace::Harmless;
use execgate_policy::{MatchedRule, printable};

use crate::config::setup::Setup;
use crate::recording::alerts::Alerts;
use crate::recording::history::history_writer;
use crate::recording::retries::{self, Retries};
use crate::store::audit::{
    AuditEntry, AuditWriter, EntryContext, GapMarker, LoggedVerdict, Notice,
};
use crate::store::history::HistoryWriter;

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
    retries: Retries,
    /// In a supervisor of one command, everything is recorded under this key.
    only_command: Option<String>,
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
            retries: Retries::new(setup),
            only_command: None,
            alerts: Alerts::new(&settings.alerts),
        }
    }

    /// Opens the log now, so that a bad path fails before anything runs. A log on stdout or stderr
    /// must also be opened before the supervisor closes those.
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
        let tally = self.retries.count(refusal, command);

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
            outcome.line += &retries::warning(&tally);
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
            GapMarker::of(self.log.path(), &self.state_dir)
                .set()
                .or_log("marking a gap in the audit log");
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
        self.retries
            .command_started(self.only_command.as_deref().unwrap_or(command));
    }

    /// Notes that a command started, to which everything recorded from now on belongs.
    pub fn start_only_command(&mut self) {
        let key = fresh_command_key();
        self.command_started(&key);
        self.only_command = Some(key);
    }

    /// Whether this recorder has seen counts that may still lapse. Touches no file.
    pub fn is_counting(&self) -> bool {
        self.retries.is_counting()
    }

    /// The message for the agent, if the task has been ended.
    pub fn ended(&self) -> Result<Option<String>> {
        self.retries.ended()
    }
}
