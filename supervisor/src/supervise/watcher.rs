//! `exec --until`: the foreground waits for the command as `jobs wait` would, and then has it detach.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Instant;

use anyhow::Result;
use execgate_gate::sys;
use execgate_gate::sys::trace::Harmless;

use super::foreground_link::ForegroundMessage;
use super::plan::Plan;
use crate::output::lines;
use crate::report::reply::Reply;
use crate::store::jobs::{Cursor, Job, JobRecord, JobStatus, Until, Waited};

pub struct Watcher {
    until: Until,
    state_dir: PathBuf,
    threshold: Option<Instant>,
    matched: Arc<OnceLock<String>>,
}

impl Watcher {
    pub fn of(plan: &Plan, state_dir: &Path) -> Option<Self> {
        Some(Self {
            until: plan.until.clone()?,
            state_dir: state_dir.to_owned(),
            threshold: (plan.background_after).and_then(|delay| Instant::now().checked_add(delay)),
            matched: Arc::default(),
        })
    }

    /// Starts to watch job `id`, whose supervisor listens on `line`. The supervisor stays until the
    /// line is closed, so the thread never owns it.
    pub fn start(&self, id: &str, line: Weak<File>) -> io::Result<()> {
        let job = Job::at(&self.state_dir, id);
        let (until, matched) = (self.until.clone(), Arc::clone(&self.matched));
        thread::Builder::new().spawn(move || {
            let waited = job.wait_until(&until, Cursor::default(), None);
            if let (Ok(Some(found)), Some(line)) = (waited.map(|it| it.matched), line.upgrade()) {
                matched.get_or_init(|| found);
                lines::send(&*line, &ForegroundMessage::Detach).or_log("asking to detach");
            }
        })?;
        Ok(())
    }

    /// The reply to a call whose supervisor has answered with `record`.
    pub fn reply(&self, record: JobRecord, job: Job) -> Result<Reply> {
        // After `server &` the main process has gone, and the server is still to be waited for.
        let is_left_running = record.leftovers && record.status == JobStatus::Completed;
        // So is a test watcher, which has become a job because it takes keys beside its work.
        let takes_keys = record.prompt.is_some() && !record.needs_input();
        let mut waited = match self.matched.get() {
            Some(matched) => Waited {
                matched: Some(matched.clone()),
                ..Waited::at_once(&job, record.clone())?
            },
            None if is_left_running || takes_keys => {
                sys::signal::restore_interrupts();
                job.wait_until(&self.until, Cursor::default(), self.threshold)?
            }
            None => job.wait_until(&self.until, Cursor::default(), Some(Instant::now()))?,
        };
        if is_left_running && waited.record.goes_on() {
            waited.record.status = JobStatus::Background;
        } else if !record.goes_on() {
            // It has ended, whatever a full disk has let its record say.
            waited.record = record;
        }
        Ok(Reply::after_wait(
            waited,
            job,
            Cursor::default(),
            Some(&self.until),
        ))
    }
}
