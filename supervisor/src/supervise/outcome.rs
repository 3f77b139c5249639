//! How a command has ended, and what its caller is told beside that.

use std::time::Instant;

use execgate_gate::decide::UNREADABLE_RULE;
use execgate_gate::proc::process::Snapshot;
use execgate_gate::sys::exit;
use jiff::Timestamp;
use nix::unistd::Pid;

use super::leftovers::shared_server_warnings;
use super::meters::memory_news;
use super::plan::Io;
use super::supervisor::Supervisor;
use crate::config::callback;
use crate::output::time::clock;
use crate::report::landed;
use crate::report::reply::Reply;
use crate::store::jobs::JobStatus;

/// What a shell exits with when it cannot write its output.
const WRITE_FAILED: u8 = 1;

impl Supervisor {
    /// Decides how the command has ended.
    pub(super) fn settle(&mut self) {
        let status = match &self.ending {
            _ if self.sink.ended.is_some() => JobStatus::Terminated,
            Some(ending) => ending.status,
            None if self.sink.blocked.is_some() => JobStatus::Blocked,
            None => JobStatus::Completed,
        };
        let exit_status = match status == JobStatus::Killed && self.record.leftovers {
            true => self.progress.leftovers.status,
            false => self.progress.main_status,
        };
        self.record.finish(status, exit_status);
        self.record.message = match status {
            JobStatus::Terminated => self.sink.ended.clone(),
            // Elsewhere the caller has had the line from the refused process.
            JobStatus::Blocked if matches!(self.io, Io::Capture | Io::Terminal) => {
                self.sink.blocked.clone()
            }
            JobStatus::Timeout => Some("execgate: the time limit was reached".to_owned()),
            _ => None,
        };
        if status == JobStatus::Completed {
            self.mark_hidden_failure();
        }
        let changed = &mut self.sink.steps.changed;
        let held = changed.held_notice().filter(|_| self.io != Io::Inherit);
        let memory = memory_news(self.sink.history.meters.of_tree());
        let written = Vec::from_iter(std::mem::take(&mut changed.written));
        let landed = landed::news(&written, |note| self.sink.history.on_secrets(note));
        let notices = changed.warnings.drain(..).chain(held).chain(memory);
        for notice in notices.chain(landed) {
            self.record.add_notice(&notice);
        }
    }

    /// Fails a command that has lost output or, if so asked, one that got over a refusal.
    fn mark_hidden_failure(&mut self) {
        let record = &mut self.record;
        let is_success = record.exit_code == Some(0);
        let is_cut_off = record.exit_code == Some(exit::signalled(libc::SIGPIPE));
        if self.progress.lacks_output && (is_success || is_cut_off) {
            (record.exit_code, record.signal) = (Some(WRITE_FAILED), None);
        } else if self.fails_on_refusal && is_success && !self.sink.denials.is_empty() {
            let count = self.sink.denials.len() as u64 + self.sink.denials_omitted;
            record.exit_code = Some(exit::BLOCKED);
            record.message = Some(format!(
                "execgate: it exited 0 after {count} refusal(s), which --fail-on-refusal makes a failure"
            ));
        }
    }

    pub(super) fn failure_to_start(&mut self) -> Option<String> {
        let first = self
            .sink
            .denials
            .first()
            .filter(|_| self.sink.blocked.is_some());
        let unreadable = first.filter(|denial| denial.rule == UNREADABLE_RULE);
        unreadable
            .map(|denial| denial.message.clone())
            .or_else(|| self.main.failure())
    }

    pub(super) fn announce(&mut self) {
        if self.on_finish.is_empty() {
            return;
        }
        let job = self.job.as_ref().map(|writer| writer.job.clone());
        match callback::start(
            &self.on_finish,
            &Reply::new(self.record.clone().redacted(), job).body(),
        ) {
            Ok(id) => self.sink.callbacks.push(Pid::from_raw(id.cast_signed())),
            Err(error) => {
                self.record.message =
                    Some(format!("execgate: cannot run [jobs] on_finish: {error}"));
                self.save();
            }
        }
    }

    /// Puts the news of what is `running` into the message, in place of the last such news.
    pub(super) fn report_on(&mut self, running: &[Snapshot]) {
        let mut news = Vec::new();
        if !running.is_empty() {
            news.extend(shared_server_warnings(running));
        }
        if let Some(at) = self.timeout_at.filter(|_| self.record.leftovers) {
            let left = at.saturating_duration_since(Instant::now());
            news.push(format!(
                "execgate: --timeout will end what it left running at {}, {:.0} s after the command exited.",
                clock(Timestamp::now().checked_add(left).unwrap_or(Timestamp::MAX)),
                left.as_secs_f64().ceil(),
            ));
        }
        if let (JobStatus::Completed, Some(code @ 1..)) =
            (self.record.status, self.record.leftovers_exit_code)
        {
            news.push(format!(
                "execgate: what it left running ended with exit code {code}."
            ));
        }
        let message = self.record.message.take().unwrap_or_default();
        let lasting = message
            .lines()
            .filter(|line| !self.progress.news.iter().any(|old| old == line));
        let lines: Vec<_> = lasting.chain(news.iter().map(String::as_str)).collect();
        self.record.message = (!lines.is_empty()).then(|| lines.join("\n"));
        self.progress.news = news;
    }
}
