//! Waits for a job to end, to ask for input, or to give the caller some other reason to go on.

mod lines;
mod ports;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use regex::bytes::Regex;

use super::changes::Changes;
use super::record::pid_namespace;
use super::{Cursor, Job, JobRecord, JobStatus, Log};
use lines::LineSearch;

/// Nothing announces a new listener. It is looked for after each piece of output, and else at pauses of
/// a tenth of the time that the job has been quiet, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub enum Until {
    Line(Regex),
    Port(u16),
    Output,
}

/// How a job stood when a wait ended. A reply made from `logs` holds nothing that was not searched.
pub struct Waited {
    pub record: JobRecord,
    pub logs: [Log; 2],
    /// The line, or else what happened.
    pub matched: Option<String>,
}

impl Waited {
    /// `record` has to be read first: if it says that the job is over, the logs are whole.
    pub fn at_once(job: &Job, record: JobRecord) -> Result<Self> {
        Ok(Self {
            record,
            logs: job.logs().context("cannot read the output")?,
            matched: None,
        })
    }
}

impl Until {
    /// What has become of the wait, for a caller whose job goes on.
    pub fn news(&self, is_met: bool) -> String {
        match (self, is_met) {
            (Self::Line(_), true) => "a line matched".to_owned(),
            (Self::Line(_), false) => "no line has matched yet".to_owned(),
            (Self::Output, true) => "there is new output".to_owned(),
            (Self::Output, false) => "there is no new output".to_owned(),
            (Self::Port(port), true) => format!("port {port} is open"),
            (Self::Port(port), false) if ports::listeners(*port).is_empty() => {
                format!("port {port} is not open yet")
            }
            (Self::Port(port), false) => {
                format!("port {port} is held by a process that is not this job's")
            }
        }
    }
}

impl Job {
    /// Sleeps until the job has ended or asks for input, or until `deadline`.
    pub fn wait_for_result(&self, deadline: Option<Instant>) -> Result<Waited> {
        let limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let is_done = |record: &JobRecord| record.status.is_over() || record.prompt.is_some();
        Waited::at_once(self, self.wait(limit, is_done)?.record)
    }

    /// Sleeps until `until` holds for what came after `since`, the job's last process has ended or it
    /// asks something new, or until `deadline`.
    pub fn wait_until(
        &self,
        until: &Until,
        since: Cursor,
        deadline: Option<Instant>,
    ) -> Result<Waited> {
        let changes = Changes::of(self)?;
        let logs = self.logs()?;
        let [stdout, stderr] = [0, 1].map(|at| LineSearch::new(&logs[at], since.0[at]));
        let mut searches = [stdout?, stderr?];
        let (mut ends, mut quiet_since, mut is_prompt_unseen) = (since.0, Instant::now(), None);
        loop {
            // The record is read first: if it says that the job is over, the logs are whole.
            let (seen, logs, now) = (self.read_or_salvage()?, self.logs()?, Instant::now());
            let goes_on = seen.is_supervised() && seen.record.goes_on();
            let mut record = seen.record;
            let earlier = std::mem::replace(&mut ends, logs.each_ref().map(Log::end));
            quiet_since = if earlier == ends { quiet_since } else { now };
            let has_news = (ends.iter().zip(since.0)).any(|(&end, since)| end > since);
            // A prompt from before the cursor is one that the caller has seen.
            let asks = record.needs_input() && is_prompt_unseen.unwrap_or(has_news);
            is_prompt_unseen = Some(!record.needs_input());
            let is_last = !goes_on || asks || deadline.is_some_and(|deadline| deadline <= now);

            let (mut matched, mut next_look) = (None, None);
            match until {
                Until::Line(pattern) => {
                    for (search, log) in searches.iter_mut().zip(&logs) {
                        matched = matched.or(search.look(log, pattern, is_last)?);
                    }
                    next_look = searches.iter().filter_map(|search| search.ripe_at).min();
                }
                Until::Port(port) if goes_on => {
                    ensure!(
                        record.pid_namespace == pid_namespace(),
                        "the ports of job {} cannot be seen from this pid namespace",
                        self.id
                    );
                    let is_open = ports::is_open(*port, Pid::from_raw(record.supervisor_pid));
                    matched = is_open.then(|| format!("port {port}"));
                    let pause = ((now - quiet_since) / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    next_look = Some(now + pause);
                }
                Until::Port(_) => {}
                Until::Output => matched = has_news.then(|| "output".to_owned()),
            }
            if matched.is_some() || is_last {
                if goes_on {
                    // What the main process has left running is what the caller waits for.
                    record.status = JobStatus::Background;
                }
                return Ok(Waited {
                    record,
                    logs,
                    matched,
                });
            }
            changes.sleep([deadline, next_look].into_iter().flatten().min());
        }
    }
}
