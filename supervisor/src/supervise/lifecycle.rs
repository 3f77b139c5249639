//! A command's life: it runs, may detach or be ended, its main process exits, its tree is gone.

use std::time::{Duration, Instant};

use execgate_gate::decide::UNREADABLE_RULE;
use execgate_gate::proc::process;
use execgate_gate::sys::exit;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::printable;
use nix::unistd::{Pid, setsid};

use super::capture::CaptureNote;
use super::ending::Ending;
use super::foreground_link::SupervisorMessage;
use super::meters::memory_news;
use super::plan::Io;
use super::supervisor::Supervisor;
use super::terminal::Terminal;
use crate::config::callback;
use crate::report::reply::Reply;
use crate::store::jobs::{self, JobStatus, JobWriter};

/// What exits this soon after the main process, such as the reader of a `>(...)`, is part of the
/// command and not a leftover.
const STRAGGLER_TIME: Duration = Duration::from_millis(100);
/// Refusals in a job are stored at most this often.
const SLOW_TICK: Duration = Duration::from_millis(500);
/// The last output is awaited this long, once the caller has gone or has cancelled the command.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);
/// So many leftovers are named in the record. Parents come first, and lead to the rest.
const MAX_LEFT_RUNNING: usize = 256;
/// What a shell exits with when it cannot write its output.
const WRITE_FAILED: u8 = 1;

/// A point at which the caller or the record is told, once the output so far is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Milestone {
    Detach,
    /// The main process has exited and others run on.
    Leftovers,
    Finish,
}

#[derive(Default)]
pub struct Progress {
    pub main_status: Option<u8>,
    pub is_childless: bool,
    pub is_finished: bool,
    pub is_cancelled: bool,
    /// Whether a child has exited since the tree was last looked at.
    has_exits: bool,
    leftovers_at: Option<Instant>,
    flushing: Option<(Milestone, Instant)>,
    save_at: Option<Instant>,
    is_job: bool,
    /// Whether the caller's streams failed to take some of the output.
    lacks_output: bool,
    /// The children that were there when the leftovers were told to end.
    ending_leftovers: Vec<Pid>,
    /// The highest exit status among those.
    leftovers_status: Option<u8>,
}

impl Progress {
    pub fn on_exit(&mut self, pid: Pid, status: u8, is_main: bool) {
        self.has_exits = true;
        if self.ending_leftovers.contains(&pid) {
            self.leftovers_status = self.leftovers_status.max(Some(status));
        }
        if is_main {
            self.main_status = Some(status);
            self.leftovers_at = Some(Instant::now() + STRAGGLER_TIME);
        }
    }
}

impl Supervisor {
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let progress = &self.progress;
        let milestones = match progress.flushing {
            Some((_, give_up_at)) => [Some(give_up_at).filter(|_| !self.caller_waits()), None],
            None => [self.detach_at, progress.leftovers_at],
        };
        let others = [
            self.timeout_at,
            self.sink.asker.next_look(),
            self.sink.history.meters.next_look(),
            progress.save_at,
            self.foreground
                .as_ref()
                .and_then(|foreground| foreground.wake_at),
            self.ending.as_ref().map(|ending| ending.next_round),
            self.terminal.as_ref().map(|terminal| terminal.next_look),
        ];
        milestones.into_iter().chain(others).flatten().min()
    }

    fn caller_waits(&self) -> bool {
        self.foreground.is_some() && !self.progress.is_cancelled
    }

    /// Does whatever is due.
    pub(super) fn advance(&mut self) {
        let now = Instant::now();
        let take_due = |at: &mut Option<Instant>| at.take_if(|at| *at <= now).is_some();
        self.follow_questions();
        self.sink.history.meters.look(now, &self.sink.callbacks);
        self.follow_sink(now);
        if take_due(&mut self.timeout_at) {
            self.end(JobStatus::Timeout, Some(libc::SIGTERM));
        }
        if take_due(&mut self.progress.save_at) {
            self.save();
        }
        if let Some(foreground) = &mut self.foreground
            && take_due(&mut foreground.wake_at)
        {
            foreground.wake();
        }
        let is_stuck = self.force_ending(now);
        let is_prompting = self.look_for_prompt(now);

        if let Some((milestone, give_up_at)) = self.progress.flushing {
            if !self.caller_waits() && give_up_at <= now {
                self.reach(milestone);
            }
        } else if self.is_tree_gone() {
            self.sink.follow_questions(true);
            self.approach(Milestone::Finish);
        } else if self.ending.is_some() {
            (self.detach_at, self.progress.leftovers_at) = (None, None);
            if is_stuck && !self.record.leftovers {
                self.approach(Milestone::Leftovers);
            }
        } else if take_due(&mut self.progress.leftovers_at) {
            self.approach(Milestone::Leftovers);
        } else if (take_due(&mut self.detach_at) || is_prompting)
            && self.foreground.is_some()
            && self.progress.main_status.is_none()
        {
            // A command that is collecting one job must not become another.
            if is_prompting || !self.sink.waits_for_job() {
                return self.approach(Milestone::Detach);
            }
            self.detach_at = self
                .background_after
                .and_then(|delay| now.checked_add(delay.max(SLOW_TICK)));
        }
    }

    /// Says that the audit log has failed: to the caller, or else in the record.
    fn tell_of_log(&mut self) {
        match (self.sink.log_fault.take(), &self.foreground) {
            (Some(fault), Some(foreground)) => foreground.warn(fault),
            (Some(fault), None) => {
                self.record.audit_error = Some(format!("execgate: {fault}"));
                self.save();
            }
            (None, _) => {}
        }
    }

    fn follow_questions(&mut self) {
        self.sink.follow_questions(false);
        for (supervisor, event) in self.sink.asker.outbox.drain(..) {
            if let Some(gate) = self.enforcer.gate() {
                gate.tree.tell(supervisor, &event);
            }
        }
    }

    fn follow_sink(&mut self, now: Instant) {
        self.tell_of_log();
        // An agent has no reply until it ends, which may be hours later.
        if let Some(foreground) = self.foreground.as_ref().filter(|_| self.io == Io::Inherit) {
            self.sink
                .steps
                .changed
                .warnings
                .drain(..)
                .for_each(|line| foreground.warn(line));
        }
        if self.progress.is_job && self.sink.denials.len() != self.record.denials.len() {
            self.progress.save_at.get_or_insert(now + SLOW_TICK);
        }
        let is_terminating = self
            .ending
            .as_ref()
            .is_some_and(|e| e.status == JobStatus::Terminated);
        if let Some(line) = self
            .sink
            .ended
            .as_ref()
            .filter(|_| !is_terminating)
            .cloned()
        {
            self.ending = Some(Ending::begin(
                JobStatus::Terminated,
                None,
                &self.sink.callbacks,
                self.callers_session,
            ));
            self.force_ending(Instant::now());
            if let Some(task) = &self.record.task {
                jobs::terminate_task(&self.state_dir, task, &line);
            }
        }
    }

    pub(super) fn end(&mut self, status: JobStatus, request: Option<i32>) {
        if self.ending.is_none() && !self.progress.is_childless {
            if self.record.leftovers {
                let children = process::children(Pid::this()).map(|child| child.pid);
                let own = children.filter(|pid| !self.sink.callbacks.contains(pid));
                self.progress.ending_leftovers = own.collect();
            }
            self.ending = Some(Ending::begin(
                status,
                request,
                &self.sink.callbacks,
                self.callers_session,
            ));
        }
    }

    /// Returns whether something has outlived every attempt to kill it.
    fn force_ending(&mut self, now: Instant) -> bool {
        let Some(ending) = self
            .ending
            .as_mut()
            .filter(|ending| ending.next_round <= now)
        else {
            return false;
        };
        let inner_supervisors = self.enforcer.inner_supervisors();
        !ending.force(&self.sink.callbacks, &inner_supervisors)
    }

    fn look_for_prompt(&mut self, now: Instant) -> bool {
        let Some(terminal) = self.terminal.as_mut().filter(|t| t.next_look <= now) else {
            return false;
        };
        let prompt = terminal.look().filter(|_| !self.record.status.is_over());
        self.record.is_prompt_optional = prompt.as_ref().is_some_and(|p| p.is_optional);
        let line = prompt.map(|prompt| prompt.line);
        if line != self.record.prompt {
            self.record.prompt = line;
            self.save();
        }
        self.record.prompt.is_some()
    }

    fn is_tree_gone(&mut self) -> bool {
        let progress = &mut self.progress;
        if progress.main_status.is_none() {
            return false;
        }
        let callbacks = &self.sink.callbacks;
        let must_look = std::mem::take(&mut progress.has_exits) && !callbacks.is_empty();
        progress.is_childless |= must_look && process::descendants(callbacks).is_empty();
        progress.is_childless
    }

    fn approach(&mut self, milestone: Milestone) {
        match &self.capture {
            Some(capture) => {
                capture.flush(milestone == Milestone::Finish);
                self.progress.flushing = Some((milestone, Instant::now() + FLUSH_PATIENCE));
            }
            None => self.reach(milestone),
        }
    }

    pub(super) fn on_capture(&mut self) {
        for note in self
            .capture
            .iter()
            .flat_map(|c| c.notes.take_all())
            .collect::<Vec<_>>()
        {
            match (note, self.progress.flushing) {
                (CaptureNote::Flushed, Some((milestone, _))) => self.reach(milestone),
                (CaptureNote::Flushed, None) => {}
                (CaptureNote::Drawn, _) => self.terminal.iter_mut().for_each(Terminal::on_output),
                (CaptureNote::Undelivered(error), _) => {
                    self.progress.lacks_output = true;
                    if let Some(foreground) = &self.foreground {
                        foreground.warn(format!("cannot write the command's output: {error}"));
                    }
                }
                (CaptureNote::Dropping(why), _) => {
                    self.record.output_error = Some(why);
                    self.save();
                }
            }
        }
    }

    fn reach(&mut self, milestone: Milestone) {
        self.progress.flushing = None;
        self.enforcer.read_events(&mut self.sink);
        if milestone == Milestone::Leftovers && self.job.is_none() {
            // The caller's process group and terminal are about to go.
            setsid().or_log("leaving the caller's session");
            JobWriter::create(&self.state_dir, &mut self.record)
                .map(|job| self.job = Some(job))
                .or_log("making a job of what was left running");
        }
        let (steps, job) = (&mut self.sink.steps, self.record.job_id.clone());
        match milestone {
            Milestone::Detach => steps.on_detach(job),
            Milestone::Leftovers | Milestone::Finish => {
                steps.on_end(job, milestone == Milestone::Finish);
                self.record.changes.clone_from(&steps.changed.counts);
            }
        }
        self.tell_of_log();
        let was_over = self.record.status.is_over();
        match milestone {
            Milestone::Detach => {
                tracing::debug!(job = self.record.job_id, "job detached");
                self.record.status = JobStatus::Background;
            }
            Milestone::Leftovers | Milestone::Finish if was_over => {}
            Milestone::Leftovers | Milestone::Finish => self.settle(),
        }
        self.sink.history.on_outcome(&self.record);
        self.record.leftovers = milestone == Milestone::Leftovers;
        self.record.left_running.clear();
        if self.record.leftovers {
            let left = process::descendants(&self.sink.callbacks).into_iter();
            let named = left
                .take(MAX_LEFT_RUNNING)
                .map(|p| (p.pid.as_raw(), p.started));
            self.record.left_running.extend(named);
        }
        self.progress.is_finished = milestone == Milestone::Finish;
        if let Some(why) = self
            .progress
            .is_finished
            .then(|| self.failure_to_start())
            .flatten()
        {
            if let Some(writer) = self.job.take() {
                writer
                    .job
                    .remove()
                    .or_log("removing a job that did not start");
            }
            return self.dismiss_foreground(&SupervisorMessage::Failed(why));
        }

        if let Some(writer) = self.job.as_mut().filter(|_| milestone != Milestone::Detach) {
            writer.restore().or_log("restoring a job's deleted folder");
        }

        let answer = self.record.status;
        // To a caller that still waits the command is complete, and what it left is the job.
        if self.record.leftovers && !self.progress.is_job && self.ending.is_none() {
            self.record.status = JobStatus::Background;
        }
        self.save();
        let reply = jobs::JobRecord {
            status: answer,
            ..self.record.clone()
        };
        self.dismiss_foreground(&SupervisorMessage::Done(reply.into()));
        if self.progress.is_job && !was_over && self.record.status.is_over() {
            self.announce();
        }
        self.progress.is_job = true;
    }

    fn dismiss_foreground(&mut self, report: &SupervisorMessage) {
        if let Some(foreground) = self.foreground.take() {
            // The foreground reads the logs of a finished command, which `jobs prune` must not take yet.
            foreground.finish(report, self.progress.is_finished && self.job.is_some());
        }
    }

    /// Decides how the command has ended.
    fn settle(&mut self) {
        let status = match &self.ending {
            _ if self.sink.ended.is_some() => JobStatus::Terminated,
            Some(ending) => ending.status,
            None if self.sink.blocked.is_some() => JobStatus::Blocked,
            None => JobStatus::Completed,
        };
        let exit_status = match status == JobStatus::Killed && self.record.leftovers {
            true => self.progress.leftovers_status,
            false => self.progress.main_status,
        };
        self.record.finish(status, exit_status);
        self.record.message = match status {
            JobStatus::Terminated => self.sink.ended.clone(),
            JobStatus::Timeout => Some("execgate: the time limit was reached".to_owned()),
            _ => None,
        };
        if status == JobStatus::Completed {
            self.mark_hidden_failure();
        }
        let changed = &mut self.sink.steps.changed;
        let held = changed.held_notice().filter(|_| self.io != Io::Inherit);
        let memory = memory_news(self.sink.history.meters.of_tree());
        for notice in changed.warnings.drain(..).chain(held).chain(memory) {
            let earlier = self
                .record
                .message
                .take()
                .map(|text| text + "\n")
                .unwrap_or_default();
            self.record.message = Some(format!("{earlier}execgate: {}", printable(&notice)));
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

    fn failure_to_start(&mut self) -> Option<String> {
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

    fn announce(&mut self) {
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

    pub(super) fn save(&mut self) {
        self.record.screen = self.terminal.as_ref().map(Terminal::screen);
        self.record.denials.clone_from(&self.sink.denials);
        self.record.denials_omitted = self.sink.denials_omitted;
        if let Some(writer) = &mut self.job {
            // If this fails the last record stays, and reads as lost once the supervisor is gone.
            writer.save(&self.record).or_log("saving a job's record");
        }
    }
}
