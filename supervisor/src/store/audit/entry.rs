//! One line of the audit log.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use execgate_gate::decide::{DecidedAt, ExecFacts, Origin, Relative};
use execgate_policy::{MatchedRule, base_name};
use jiff::Timestamp;
use nix::unistd::{Uid, User, gethostname};
use serde::{Deserialize, Serialize};

use crate::output::text::{clip, json_line, quote_command};
use crate::secrets::redact;

/// The format's version.
pub const VERSION: u32 = 1;
/// The longest line in a log file. The largest wrapper script of a known harness fits.
pub const MAX_LINE: usize = 64 << 10;

/// What was decided or, from `Ask` on, what a [`super::Notice`] tells of.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LoggedVerdict {
    /// It ran.
    Allow,
    /// It ran, and a rule that only warns matched it.
    Warn,
    /// It was refused.
    Deny,
    /// A person was asked.
    Ask,
    /// The answer was yes.
    Approve,
    /// The answer was no, or none came.
    Reject,
    /// A task's retry counts were cleared.
    Reset,
    /// Files were restored.
    Undo,
}

impl LoggedVerdict {
    /// Whether the policy decided it, so that another policy can decide it again.
    pub fn is_decision(self) -> bool {
        match self {
            Self::Allow | Self::Warn | Self::Deny => true,
            Self::Ask | Self::Approve | Self::Reject | Self::Reset | Self::Undo => false,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// One decision or notice. `docs/audit.md` describes the fields.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct AuditEntry {
    pub version: u32,
    pub time: Timestamp,
    pub verdict: LoggedVerdict,
    pub layer: Option<DecidedAt>,
    pub task: Option<String>,
    pub pid: Option<u32>,
    pub parent: Option<u32>,
    pub cwd: Option<String>,
    pub program: Option<String>,
    pub argv: Vec<String>,
    pub rule: Option<String>,
    pub message: Option<String>,
    pub policy: String,
    pub workspace: String,
    #[serde(flatten)]
    pub writer: WrittenBy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec: Option<ExecFacts>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unverified: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_ended: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_before: u64,
}

/// Where an entry was written. The first release's entries do not say.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct WrittenBy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execgate_version: Option<String>,
}

static THIS_PROCESS: LazyLock<WrittenBy> = LazyLock::new(|| {
    let (host, uid) = (gethostname().ok(), Uid::current());
    let account = User::from_uid(uid).ok().flatten();
    WrittenBy {
        host: host.map(|name| name.to_string_lossy().into_owned()),
        user: Some(account.map_or_else(|| uid.to_string(), |account| account.name)),
        execgate_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
    }
});

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What every entry of one supervisor has in common.
pub struct EntryContext {
    pub task: Option<String>,
    pub policy: String,
    pub workspace: String,
}

impl AuditEntry {
    /// An entry that allows `argv`, with its secrets redacted.
    pub fn new(scope: &EntryContext, layer: DecidedAt, argv: &[String], origin: &Origin) -> Self {
        let exec = origin.exec.as_ref().map(|exec| ExecFacts {
            argv: (exec.argv.as_deref())
                .filter(|own| *own != argv)
                .map(redact::words),
            called: exec.called.clone(),
            names: exec.names.clone(),
            is_agent: exec.is_agent,
            interpreter: exec.interpreter.as_ref().map(redacted),
            ancestors: exec.ancestors.iter().map(redacted).collect(),
        });
        Self {
            version: VERSION,
            time: Timestamp::now(),
            verdict: LoggedVerdict::Allow,
            layer: Some(layer),
            task: scope.task.clone(),
            pid: origin.pid,
            parent: origin.parent,
            cwd: origin.cwd.clone(),
            program: origin.program.clone(),
            argv: redact::words(argv),
            rule: None,
            message: None,
            policy: scope.policy.clone(),
            workspace: scope.workspace.clone(),
            writer: THIS_PROCESS.clone(),
            command_key: None,
            id: None,
            by: None,
            variables: BTreeMap::new(),
            command: origin.command.as_deref().map(redact::text),
            exec,
            unverified: origin.exec.is_some() && !origin.verified,
            task_ended: false,
            truncated: false,
            lost_before: 0,
        }
    }

    /// Makes it the entry of a rule that matched.
    pub fn set_rule(&mut self, verdict: LoggedVerdict, rule: &MatchedRule) {
        self.verdict = verdict;
        self.rule = Some(rule.rule.clone());
        self.message = Some(redact::text(&rule.message));
        self.program.get_or_insert_with(|| rule.program.clone());
    }

    /// The plain name by which the program was called.
    pub fn name(&self) -> &str {
        base_name(self.argv.first().map_or("", String::as_str))
    }

    /// What was judged, as shell text.
    pub fn invocation(&self) -> String {
        match &self.command {
            Some(command) if self.argv.is_empty() => command.clone(),
            Some(_) | None => quote_command(&self.variables, &self.argv),
        }
    }

    /// The entry as a line of at most `limit` bytes, shortened as little as it takes.
    pub fn line(&mut self, limit: usize) -> serde_json::Result<String> {
        let mut line = json_line(self)?;
        let mut room = limit;
        while line.len() > limit && room > 0 {
            room /= 2;
            self.shorten(room);
            line = json_line(self)?;
        }
        Ok(line)
    }

    /// Cuts each field to `room` bytes.
    fn shorten(&mut self, room: usize) {
        self.truncated = true;
        let optional = [
            &mut self.task,
            &mut self.cwd,
            &mut self.program,
            &mut self.rule,
            &mut self.message,
            &mut self.command,
            &mut self.id,
            &mut self.by,
        ];
        let texts = optional.into_iter().flatten();
        self.variables.retain(|_, value| value.len() < room);
        for text in texts.chain([&mut self.workspace]) {
            text.truncate(clip(text, room).len());
        }
        shorten_words(&mut self.argv, room);
        if let Some(exec) = &mut self.exec {
            exec.called.truncate(clip(&exec.called, room).len());
            shorten_words(&mut exec.names, room);
            shorten_words(exec.argv.as_mut().unwrap_or(&mut Vec::new()), room);
            exec.ancestors.truncate(room / Relative::MAX_WORD_BYTES);
            exec.interpreter
                .take_if(|_| room < Relative::MAX_WORD_BYTES);
        }
    }
}

fn shorten_words(words: &mut Vec<String>, mut room: usize) {
    words.retain_mut(|word| {
        let keep = room > 0;
        word.truncate(clip(word, room).len());
        room = room.saturating_sub(word.len() + r#""","#.len());
        keep
    });
}

fn redacted(relative: &Relative) -> Relative {
    Relative {
        argv: redact::words(&relative.argv),
        ..relative.clone()
    }
}
