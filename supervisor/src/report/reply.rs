//! A call's result: the record with a bounded head and tail of the output.

use std::io::{self, Write};

use anyhow::Context;
use execgate_gate::sys::trace::Harmless;
use execgate_undo::model::ChangeCounts;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::excerpt::Excerpt;
use crate::config::this_program;
use crate::output::printer::{self, Printer};
use crate::output::screen;
use crate::output::text::json_line;
use crate::store::jobs::{Cursor, Denial, Job, JobRecord, JobStatus, Log, Stream, Until, Waited};

// A reply in JSON. The doc comments are what an MCP client's model reads.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReplyBody {
    /// completed, blocked (nothing ran), background (it goes on as a job), timeout, killed, lost, or terminated (the task is over).
    #[schemars(with = "String")]
    pub status: JobStatus,
    pub exit_code: Option<u8>,
    /// The start and end, if it is long.
    pub stdout: String,
    pub stderr: String,
    pub job_id: Option<String>,
    /// Give it as `since` to get only later output.
    #[serde(default)]
    pub cursor: Option<String>,
    /// The line, or the event, that was waited for.
    #[serde(default)]
    pub matched: Option<String>,
    /// What the policy refused, and what to do instead.
    pub denials: Vec<Denial>,
    pub denials_omitted: u64,
    /// How many files it deleted, modified or moved, which can be undone, and how many were not kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangeCounts>,
    pub message: Option<String>,
    pub prompt: Option<String>,
    /// With tty, the text that a person would see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
    pub leftovers: bool,
    pub leftovers_exit_code: Option<u8>,
    pub truncated: bool,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    pub stdout_file: Option<String>,
    pub stderr_file: Option<String>,
    pub output_error: Option<String>,
    pub command: String,
    pub cwd: String,
    pub task: Option<String>,
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
}

pub struct Reply {
    pub record: JobRecord,
    job: Option<Job>,
    stdout: Excerpt,
    stderr: Excerpt,
    /// Whether the logs are there, but could not be read.
    is_unread: bool,
    matched: Option<String>,
    /// What has become of a wait for a reason.
    news: Option<String>,
}

impl Reply {
    pub fn new(record: JobRecord, job: Option<Job>) -> Self {
        let mut reply = Self::without_output(record, job);
        let Some(job) = &reply.job else {
            return reply;
        };
        if !job.exists() {
            reply.record.output_error =
                Some("execgate: the output is lost: its job's folder was removed".to_owned());
        }
        match job.logs() {
            Ok(logs) => reply.take_output(&logs, Cursor::default()),
            Err(error) => reply.miss_output(&error),
        }
        reply
    }

    /// A reply with the output after `since`, for a caller that has waited for `until`, if anything.
    pub fn after_wait(mut waited: Waited, job: Job, since: Cursor, until: Option<&Until>) -> Self {
        waited.record.screen = job.present_screen(&waited.record);
        let mut reply = Self::without_output(waited.record, Some(job));
        reply.take_output(&waited.logs, since);
        reply.news = until.map(|until| until.news(waited.matched.is_some()));
        reply.matched = waited.matched;
        reply
    }

    fn take_output(&mut self, logs: &[Log; 2], since: Cursor) {
        let Some(job) = &self.job else { return };
        let excerpt = |stream| {
            let at = stream as usize;
            Excerpt::of(&logs[at], &job.log(stream), since.0[at], &self.record)
        };
        match Stream::BOTH.map(excerpt) {
            [Ok(stdout), Ok(stderr)] => (self.stdout, self.stderr) = (stdout, stderr),
            [Err(error), _] | [_, Err(error)] => {
                [self.stdout.end, self.stderr.end] = since.0;
                self.miss_output(&error);
            }
        }
    }

    fn miss_output(&mut self, error: &io::Error) {
        self.record.output_error = Some(format!("execgate: cannot read the output: {error}"));
        self.is_unread = true;
    }

    /// A reply for a caller that has been given the output as it came.
    pub fn without_output(record: JobRecord, job: Option<Job>) -> Self {
        Self {
            record,
            job,
            stdout: Excerpt::default(),
            stderr: Excerpt::default(),
            is_unread: false,
            matched: None,
            news: None,
        }
    }

    /// Removes the job's folder if nothing runs and this reply holds everything in it.
    pub fn drop_needless_job(&mut self) {
        let holds_all =
            !self.is_unread && self.stdout.is_exact_text() && self.stderr.is_exact_text();
        let is_over = matches!(
            self.record.status,
            JobStatus::Completed | JobStatus::Blocked
        );
        let is_needless = holds_all && is_over && !self.record.leftovers;
        if let Some(job) = self.job.take_if(|_| is_needless) {
            job.remove().or_log("removing a finished job");
            self.record.job_id = None;
        }
    }

    /// What the agent should know beyond the output and the exit status.
    pub fn notice(&self) -> Option<String> {
        let record = &self.record;
        let id = record.job_id.as_deref().unwrap_or("?");
        let jobs = |verb: &str| format!("`{} jobs {verb} {id}`", this_program::command());
        let news = self.news.as_ref().filter(|_| record.goes_on());
        let state = match record.status {
            _ if self.matched.is_some() && news.is_some() => {
                news.map(|news| format!("execgate: {news}. Still running as job {id}."))
            }
            _ if record.prompt.is_some() => Some(format!(
                "execgate: job {id} is waiting for input. Answer with `{} jobs send {id} TEXT`, \
                 then see the result with {}.",
                this_program::command(),
                jobs("wait")
            )),
            JobStatus::Running | JobStatus::Background => Some(format!(
                "execgate: still running as job {id}. Wait for its result with {}, read its \
                 output with {}, or end it with {}.",
                jobs("wait"),
                jobs("output"),
                jobs("kill")
            )),
            _ if record.leftovers && self.job.is_some() => Some(format!(
                "execgate: it left processes running as job {id}. End them with {}.",
                jobs("kill")
            )),
            _ => None,
        };
        let lines = [
            record.message.clone(),
            record.output_error.clone(),
            record.audit_error.clone(),
            record.about_masks.clone(),
            news.filter(|_| self.matched.is_none())
                .map(|news| format!("execgate: {news}")),
            state,
        ];
        let lines: Vec<_> = lines.into_iter().flatten().collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    pub fn body(&self) -> ReplyBody {
        let record = &self.record;
        let file = |stream| {
            self.job
                .as_ref()
                .map(|job| job.log(stream).display().to_string())
        };
        let mut stderr = String::from_utf8_lossy(&self.stderr.bytes).into_owned();
        // A caller that reads only the streams must still learn why its command did not run.
        if let (JobStatus::Blocked | JobStatus::Terminated, Some(line)) =
            (record.status, &record.message)
        {
            stderr = format!("{stderr}{line}\n");
        }
        ReplyBody {
            status: record.status,
            exit_code: record.exit_code.filter(|_| record.status.is_over()),
            stdout: String::from_utf8_lossy(&self.stdout.bytes).into_owned(),
            stderr,
            job_id: record.job_id.clone(),
            cursor: (self.job.as_ref())
                .map(|job| Cursor([self.stdout.end, self.stderr.end]).text(job)),
            matched: self.matched.clone(),
            denials: record.denials.clone(),
            denials_omitted: record.denials_omitted,
            changes: record.changes.clone(),
            message: self.notice(),
            prompt: record.prompt.clone(),
            screen: record.screen.clone(),
            leftovers: record.leftovers,
            leftovers_exit_code: record.leftovers_exit_code,
            truncated: self.stdout.is_cut || self.stderr.is_cut,
            stdout_bytes: self.stdout.total,
            stderr_bytes: self.stderr.total,
            stdout_file: file(Stream::Stdout),
            stderr_file: file(Stream::Stderr),
            output_error: record.output_error.clone(),
            command: record.command.clone(),
            cwd: record.cwd.clone(),
            task: record.task.clone(),
            started_at: record.started_at,
            ended_at: record.ended_at,
        }
    }

    /// Prints the reply. A reader that has gone away changes nothing about the result.
    pub fn print(&self, as_json: bool) -> anyhow::Result<()> {
        if as_json {
            return printer::print(&json_line(&self.body())?);
        }
        let (mut stdout, mut stderr) = (Printer::new(), printer::StrictStream(io::stderr()));
        stdout.bytes(&screen::readable(
            &self.stdout.bytes,
            self.record.screen.as_deref(),
        ))?;
        stdout.flush()?;
        match stderr.write_all(&self.stderr.bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => written.context("cannot write to stderr")?,
        }
        if let Some(notice) = self.notice() {
            let is_mid_line = self.stderr.bytes.last().is_some_and(|&byte| byte != b'\n');
            writeln!(stderr, "{}{notice}", if is_mid_line { "\n" } else { "" })
                .or_log("printing a notice");
        }
        Ok(())
    }
}
