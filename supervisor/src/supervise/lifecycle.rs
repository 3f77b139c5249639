//! A command's life: it runs, may detach or be ended, its main process exits, its tree is gone.

use std::time::{Duration, Instant};

use execgate_gate::proc::process;
use execgate_gate::sys::trace::Harmless;
use nix::unistd::setsid;

use super::capture::CaptureNote;
use super::collecting::overtime;
use super::foreground_link::SupervisorMessage;
use super::leftovers::Leftovers;
use super::plan::Io;
use super::supervisor::Supervisor;
use super::terminal::Terminal;
use crate::secrets::Secrets;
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
    pub lacks_output: bool,
    pub leftovers: Leftovers,
    /// The lines of the record's message that hold only until the next milestone.
    pub news: Vec<String>,
}

impl Progress {
    pub fn on_exit(&mut self, status: u8, is_main: bool) {
        self.has_exits = true;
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
            self.end_within(jobs::GRACE, JobStatus::Timeout, Some(libc::SIGTERM));
        }
        if take_due(&mut self.progress.save_at) {
            self.save();
        }
        if let Some(foreground) = &mut self.foreground
            && take_due(&mut foreground.wake_at)
        {
            foreground.wake();
        }
        let is_stuck = self.follow_ending(now);
        let is_prompting = self.look_for_prompt(now);
        if self.progress.leftovers_at.is_some_and(|at| at <= now) {
            self.reap();
        }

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
            self.progress.leftovers.count_afresh(&self.sink.callbacks);
            self.approach(Milestone::Leftovers);
        } else if (take_due(&mut self.detach_at) || is_prompting)
            && self.foreground.is_some()
            && self.progress.main_status.is_none()
        {
            let is_collecting = !is_prompting && self.sink.has_waited_for_job;
            match self.background_after.take_if(|_| is_collecting) {
                Some(threshold) => self.detach_at = Some(now + overtime(threshold)),
                None => self.approach(Milestone::Detach),
            }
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
        self.follow_task();
    }

    fn look_for_prompt(&mut self, now: Instant) -> bool {
        let Some(terminal) = self.terminal.as_mut().filter(|t| t.next_look <= now) else {
            return false;
        };
        let prompt = terminal.look().filter(|_| !self.record.status.is_over());
        let is_optional = prompt.as_ref().is_some_and(|p| p.is_optional);
        let line = prompt.map(|prompt| prompt.line);
        if line != self.record.prompt || is_optional != self.record.is_prompt_optional {
            (self.record.prompt, self.record.is_prompt_optional) = (line, is_optional);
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
                (CaptureNote::Flushed, None) | (CaptureNote::Ended, _) => {}
                (CaptureNote::Explained(line), _) => {
                    self.record.about_masks = Some(line);
                    self.save();
                }
                (CaptureNote::Drawn, _) => {
                    let is_prompting = self.record.prompt.is_some();
                    (self.terminal.iter_mut()).for_each(|it| it.on_output(is_prompting));
                }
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
            Secrets::current().mask_texts([&mut self.record.command]);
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
        self.note_what_runs(milestone);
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

    fn note_what_runs(&mut self, milestone: Milestone) {
        let (callbacks, leftovers) = (&self.sink.callbacks, &self.progress.leftovers);
        let running = match milestone {
            Milestone::Detach | Milestone::Leftovers => process::descendants(callbacks),
            Milestone::Finish => Vec::new(),
        };
        self.record.leftovers_exit_code = leftovers.status.filter(|_| self.record.leftovers);
        self.record.leftovers = milestone == Milestone::Leftovers;
        self.record.left_running.clear();
        if self.record.leftovers {
            let named = running.iter().take(MAX_LEFT_RUNNING);
            (self.record.left_running).extend(named.map(|p| (p.pid.as_raw(), p.started)));
        }
        self.report_on(&running);
    }

    fn dismiss_foreground(&mut self, report: &SupervisorMessage) {
        if let Some(foreground) = self.foreground.take() {
            // The foreground reads the logs of a finished command, which `jobs prune` must not take yet.
            foreground.finish(report, self.progress.is_finished && self.job.is_some());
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
