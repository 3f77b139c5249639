//! One question and its answer, as stored. `docs/asking.md` describes the fields.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use execgate_policy::{AuditSettings, printable};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::output::files::parse_versioned;
use crate::output::text::{assignment, quote_words};
use crate::store::audit::{AuditEntry, AuditWriter, EntryContext, LoggedVerdict, Notice};
use crate::store::history::HistoryWriter;

/// The stored format's version.
pub const VERSION: u32 = 1;
/// How long an unanswered question, or an approval for a whole task, lasts.
const LONG_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// How long any other answer lasts.
const SHORT_LIFE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ApprovalRecord {
    pub version: u32,
    #[serde(flatten)]
    pub shown: ShownQuestion,
    pub key: QuestionKey,
    pub expires: Timestamp,
    /// Whether a caller waits for the answer.
    pub held: bool,
    pub answer: Option<GivenAnswer>,
    pub log: LogTarget,
}

/// What a yes is for.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct QuestionKey {
    /// The SHA-256 of each invocation's exact words, folder, text and variables, in hex.
    pub digest: String,
    /// How often each of them runs.
    pub counts: Vec<usize>,
    /// The same digest of each alone.
    #[serde(default)]
    pub subjects: Vec<String>,
}

/// What a person is shown, with secrets redacted.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ShownQuestion {
    pub id: String,
    pub task: Option<String>,
    /// The part of that task whose command asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    pub time: Timestamp,
    #[serde(flatten)]
    pub first: ShownInvocation,
    /// The command's other invocations that the same answer covers.
    pub others: Vec<ShownInvocation>,
    /// The caller's ancestors, nearest first.
    pub started_by: Vec<String>,
    /// Whether some of it was too long to show.
    pub truncated: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ShownInvocation {
    pub rule: String,
    pub message: String,
    pub argv: Vec<String>,
    pub cwd: Option<String>,
    /// The shell text around it, where its words alone do not say what it does.
    pub text: Option<String>,
    /// The variables that choose what it acts on.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct GivenAnswer {
    pub choice: Choice,
    pub by: String,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Once,
    Task,
    No,
    /// A harness is putting the question itself, and starts the command only on a yes.
    Prompt,
}

/// The asker's audit log, for an answer that comes when the asker is gone.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LogTarget {
    pub file: PathBuf,
    pub max_bytes: u64,
    pub keep: u32,
    pub policy: String,
    pub workspace: String,
}

impl ApprovalRecord {
    pub fn new(shown: ShownQuestion, key: QuestionKey, log: LogTarget) -> Self {
        Self {
            version: VERSION,
            expires: shown.time + LONG_LIFE,
            shown,
            key,
            held: false,
            answer: None,
            log,
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let record: Self = parse_versioned(bytes, VERSION)?;
        // The id and the digest become part of a file's name, so they must hold no slash or dot.
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        ensure!(
            is_plain(&record.shown.id) && is_plain(&record.key.digest),
            "damaged"
        );
        Ok(record)
    }

    pub fn choice(&self) -> Option<Choice> {
        self.answer.as_ref().map(|answer| answer.choice)
    }

    pub fn set_answer(&mut self, answer: GivenAnswer) {
        self.expires = Timestamp::now()
            + match answer.choice {
                Choice::Task => LONG_LIFE,
                Choice::Once | Choice::No | Choice::Prompt => SHORT_LIFE,
            };
        self.answer = Some(answer);
    }

    pub(super) fn add_answer_to_history(&self, answer: &GivenAnswer, state_dir: &Path) {
        let notice = self.shown.notice(Some(&answer.by), answer.remark());
        HistoryWriter::new(state_dir, None, self.log.workspace.as_ref())
            .add_notice(answer.verdict(), &notice);
    }

    pub(super) fn log_answer(&self, answer: &GivenAnswer) -> Result<()> {
        let target = &self.log;
        let settings = AuditSettings {
            max_bytes: target.max_bytes,
            keep: target.keep,
            ..AuditSettings::default()
        };
        let context = EntryContext {
            task: None,
            policy: target.policy.clone(),
            workspace: target.workspace.clone(),
        };
        let notice = self.shown.notice(Some(&answer.by), answer.remark());
        let mut entry = AuditEntry::of_notice(&context, answer.verdict(), &notice);
        (AuditWriter::new(&target.file, &settings).append(&mut entry))
            .with_context(|| format!("cannot write the audit log {}", target.file.display()))
    }
}

impl GivenAnswer {
    pub fn verdict(&self) -> LoggedVerdict {
        match self.choice {
            Choice::Once | Choice::Task | Choice::Prompt => LoggedVerdict::Approve,
            Choice::No => LoggedVerdict::Reject,
        }
    }

    /// What the log says of it.
    pub fn remark(&self) -> &str {
        self.reason.as_deref().unwrap_or(match self.choice {
            Choice::Once | Choice::Prompt => "approved once",
            Choice::Task => "approved for the task",
            Choice::No => "denied",
        })
    }
}

impl ShownQuestion {
    /// Its entry for the audit log.
    pub fn notice<'a>(&'a self, by: Option<&'a str>, message: &'a str) -> Notice<'a> {
        Notice {
            task: self.task.as_deref(),
            part: self.part.as_deref(),
            id: Some(&self.id),
            by,
            rule: Some(&self.first.rule),
            message: Some(message),
            argv: &self.first.argv,
            cwd: self.first.cwd.as_deref(),
            variables: self.first.variables.clone(),
        }
    }

    /// All of it for a person: labelled lines that hold no control character.
    pub fn summary(&self) -> String {
        let mut lines = String::new();
        let mut line = |label: &str, text: &str| {
            lines += &format!("{label:<10} {}\n", printable(text));
        };
        for invocation in [&self.first].into_iter().chain(&self.others) {
            line("command", &quote_words(&invocation.argv));
            for text in invocation.text.iter().flat_map(|text| text.split('\n')) {
                line("  within", text);
            }
            for variable in &invocation.variables {
                line("  with", &assignment(variable));
            }
            let unknown = "(unknown)";
            line("  folder", invocation.cwd.as_deref().unwrap_or(unknown));
            let rule = format!("{}: {}", invocation.rule, invocation.message);
            line("  rule", &rule);
        }
        if self.truncated {
            line("warning", "it is too long, and part of it is not shown");
        }
        line("started by", &self.started_by.join(" < "));
        if let Some(task) = &self.task {
            line("task", task);
        }
        lines
    }
}
