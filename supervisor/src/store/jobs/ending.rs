//! Ending and signalling jobs from outside. A job's supervisor does the work, unless it is gone.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use execgate_gate::nesting::is_within;
use execgate_gate::proc::process::{self, Snapshot};
use execgate_gate::proc::usage::SUPERVISOR_NAME;
use execgate_gate::sys::trace::Harmless;
use nix::unistd::Pid;

use super::record::{JobRecord, JobStatus, pid_namespace};
use super::survivors::Survivors;
use super::{Control, Job, Seen};

/// The usual time between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(5);
pub const MAX_GRACE: Duration = Duration::from_secs(24 * 60 * 60);
/// SIGKILL takes a moment, unless a process is stuck in the kernel.
const END_LIMIT: Duration = Duration::from_secs(15);
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
const LEAVING_TIME: Duration = Duration::from_secs(1);
const ROUND: Duration = Duration::from_millis(10);

/// A job whose processes have been sent SIGTERM. Several can be, before any is waited for.
pub struct EndingJob {
    job: Job,
    before: JobRecord,
    survivors: Option<Survivors>,
    forced_at: Instant,
}

impl Job {
    pub fn ask_to_end(&self, grace: Duration) -> Result<EndingJob> {
        let seen = self.read_or_salvage()?;
        seen.wake_supervisor();
        // A supervisor that knows no grace drops the first request.
        for control in [Control::EndWithin(grace), Control::Kill] {
            self.request(&control).or_log("asking a job to end");
        }
        Ok(EndingJob {
            job: self.clone(),
            survivors: self.signal_survivors(&seen, libc::SIGTERM)?,
            before: seen.record,
            forced_at: Instant::now() + grace,
        })
    }

    /// Sends a signal to each of the job's processes, and returns once it is sent.
    pub fn signal(&self, signal: i32) -> Result<JobRecord> {
        let before = self.read_or_salvage()?;
        if !before.is_supervised() {
            self.signal_survivors(&before, signal)?;
            return Ok(before.record);
        }
        self.request(&Control::Signal(signal))
            .or_log("asking for a job to be signalled");
        let is_sent = |record: &JobRecord| record.signals > before.record.signals;
        let after = self.watch(Instant::now() + ANSWER_LIMIT, &before.record, is_sent)?;
        after.with_context(|| {
            format!(
                "the supervisor of job {} has not sent the signal: it is busy, or older than --signal",
                self.id
            )
        })
    }

    /// A supervisor stays for a moment after its last record. Returns whether the job has none.
    pub fn outwait_supervisor(&self) -> bool {
        let seen = self.wait(Some(LEAVING_TIME), JobRecord::goes_on);
        seen.is_ok_and(|seen| !seen.is_supervised())
    }

    /// None unless the supervisor has died before the job's processes.
    fn signal_survivors(&self, seen: &Seen, signal: i32) -> Result<Option<Survivors>> {
        if seen.is_supervised() || !seen.may_have_processes() {
            return Ok(None);
        }
        let mut survivors = Survivors::of(&self.id, &seen.record)?;
        survivors.iter_mut().for_each(|found| found.signal(signal));
        Ok(survivors)
    }

    /// The record once `is_done` holds or the supervisor is gone. None at the deadline.
    fn watch(
        &self,
        deadline: Instant,
        before: &JobRecord,
        is_done: impl Fn(&JobRecord) -> bool,
    ) -> Result<Option<JobRecord>> {
        loop {
            let seen = match self.read_or_salvage() {
                // The caller of an attached command removes its folder.
                Err(_) if !self.exists() => {
                    return Ok(Some(JobRecord {
                        status: JobStatus::Killed,
                        leftovers: false,
                        ..before.clone()
                    }));
                }
                seen => seen?,
            };
            if !seen.is_supervised() || is_done(&seen.record) {
                return Ok(Some(seen.record));
            }
            if Instant::now() >= deadline {
                return Ok(None);
            }
            seen.wake_supervisor();
            thread::sleep(ROUND);
        }
    }
}

impl EndingJob {
    /// Returns once the job's whole tree is gone.
    pub fn wait(self) -> Result<JobRecord> {
        let job = &self.job;
        let Some(record) = job.watch(self.forced_at + END_LIMIT, &self.before, is_gone)? else {
            bail!("job {} has processes that will not end", job.id);
        };
        // It may stay longer for a caller that is stopped, and has yet to read the output.
        job.outwait_supervisor();
        let seen = Seen {
            record,
            locked: None,
        };
        let survivors = match self.survivors {
            None => job.signal_survivors(&seen, libc::SIGTERM)?,
            asked => asked,
        };
        if let Some(survivors) = survivors {
            survivors.kill_at(self.forced_at, &seen.record)?;
        }
        Ok(seen.record)
    }
}

impl Seen {
    pub fn may_have_processes(&self) -> bool {
        self.is_supervised() || self.record.status == JobStatus::Lost || self.record.leftovers
    }

    /// The supervisor's process, if it lives and can be seen from here.
    pub fn supervisor(&self) -> Option<Snapshot> {
        let is_visible = self.is_supervised() && self.record.pid_namespace == pid_namespace();
        Snapshot::of(Pid::from_raw(self.record.supervisor_pid)).filter(|_| is_visible)
    }

    /// A stopped supervisor reads no request, and one inside a stopped one gets no further.
    pub fn wake_supervisor(&self) {
        let is_supervisor = |pid| process::name(pid).as_bytes() == SUPERVISOR_NAME.to_bytes();
        (self.supervisor().into_iter().flat_map(process::up_from))
            .filter(|process| process.is_stopped && is_supervisor(process.pid))
            .for_each(|process| process.signal(libc::SIGCONT));
    }
}

fn is_gone(record: &JobRecord) -> bool {
    !record.goes_on()
}

/// Asks every job of an ended task to end, and returns those jobs.
pub fn terminate_task(state_dir: &Path, task: &str, line: &str) -> Vec<Job> {
    let control = Control::Terminate(crate::output::text::clip(line, 600).to_owned());
    let is_tasks =
        |seen: Seen| seen.is_supervised() && is_within(seen.record.task.as_deref(), Some(task));
    let jobs = Job::all(state_dir).unwrap_or_default().into_iter();
    jobs.filter(|job| {
        job.may_run() && job.read().is_ok_and(is_tasks) && job.request(&control).is_ok()
    })
    .collect()
}

/// Ends every job of an ended task, and waits until they are gone.
pub fn end_task(state_dir: &Path, task: &str) {
    let line = "execgate: the task was ended for retrying a blocked command";
    let deadline = Instant::now() + GRACE + END_LIMIT;
    for job in terminate_task(state_dir, task, line) {
        job.watch(deadline, &JobRecord::default(), is_gone)
            .or_log("waiting for a job to end");
    }
}
