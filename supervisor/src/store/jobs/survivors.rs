//! Finds and ends what is left of a job whose supervisor is gone.

use std::collections::HashSet;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use execgate_gate::proc::process::{self, Snapshot};
use nix::unistd::Pid;

use super::Job;
use super::record::{JobRecord, JobStatus, boot_id, pid_namespace};
use crate::config::workspace::holds_shared_folder;

/// Holds the job's id in the environment of its processes. A daemon keeps nothing else of its
/// origin.
pub const JOB_VARIABLE: &str = "EXECGATE_JOB";
const PATIENCE: Duration = Duration::from_secs(5);
const ROUND: Duration = Duration::from_millis(10);

/// The processes of a job whose supervisor is gone.
pub struct Survivors {
    id: String,
    search: Search,
    signalled: Vec<Snapshot>,
}

impl Survivors {
    /// None if the job can have none.
    pub fn of(id: &str, record: &JobRecord) -> Result<Option<Self>> {
        if record.boot_id != boot_id() {
            return Ok(None);
        }
        ensure!(
            record.pid_namespace == pid_namespace(),
            "job {id} is lost, and what it started cannot be seen from this pid namespace; \
             if its container still runs, repeat this there"
        );
        // The record may be a copy of one whose supervisor lives.
        let main = Snapshot::of(Pid::from_raw(record.pid));
        let is_copy = main.is_some_and(|main| main.parent.as_raw() == record.supervisor_pid);
        Ok((!is_copy).then(|| Self {
            id: id.to_owned(),
            search: Search::new(id, record),
            signalled: Vec::new(),
        }))
    }

    /// Signals what is certainly the job's.
    pub fn signal(&mut self, signal: i32) {
        self.signalled = self.search.find();
        for process in &self.signalled {
            process.signal(signal);
            if signal == libc::SIGTERM {
                process.signal(libc::SIGCONT);
            }
        }
    }

    /// Kills what has not ended by `time`. Fails, naming them, if any that may be the job's are left.
    pub fn kill_at(mut self, time: Instant, record: &JobRecord) -> Result<()> {
        while Instant::now() < time && self.signalled.iter().any(Snapshot::is_running) {
            thread::sleep(ROUND);
        }
        let deadline = Instant::now() + PATIENCE;
        self.signal(libc::SIGKILL);
        while !self.signalled.is_empty() && Instant::now() < deadline {
            thread::sleep(ROUND);
            self.signal(libc::SIGKILL);
        }
        let id = &self.id;
        ensure!(
            self.signalled.is_empty(),
            "job {id} is lost, and these of its processes will not end: {}",
            names(&self.signalled)
        );
        let doubtful: Vec<_> = process::all()
            .filter(|p| is_in_session(p, record))
            .collect();
        // If another process has the main one's id, the session is that one's.
        ensure!(
            doubtful.is_empty() || Snapshot::of(Pid::from_raw(record.pid)).is_some(),
            "job {id} is lost; these processes may be its own, and were left running: {}",
            names(&doubtful)
        );
        Ok(())
    }
}

/// What runs of the jobs that were started in `workspace`, or in a project's folder around it. An
/// `exec` takes its current folder as the workspace, so an agent that has moved has another.
pub fn in_workspace(state_dir: &Path, workspace: &Path) -> Vec<Snapshot> {
    let of_job = |job: Job| {
        let record = job.read().ok()?.record;
        let may_run =
            record.leftovers || matches!(record.status, JobStatus::Background | JobStatus::Lost);
        let cwd = Path::new(&record.cwd);
        let is_here = || {
            (is_within(cwd, workspace) || is_within(workspace, cwd))
                && record.boot_id == boot_id()
                && record.pid_namespace == pid_namespace()
        };
        (may_run && is_here()).then(|| Search::new(&job.id, &record).find())
    };
    let jobs = Job::all(state_dir).unwrap_or_default();
    let jobs = jobs.into_iter().filter(Job::may_run);
    jobs.filter_map(of_job).flatten().collect()
}

/// The home folder and its like hold many projects.
fn is_within(folder: &Path, project: &Path) -> bool {
    folder == project || folder.starts_with(project) && !holds_shared_folder(project)
}

fn is_in_session(p: &Snapshot, record: &JobRecord) -> bool {
    // A terminal's session is led by the supervisor.
    let leader = if record.tty {
        record.supervisor_pid
    } else {
        record.pid
    };
    let is_member = [record.pid, leader].contains(&p.session.as_raw())
        && p.pid.as_raw() != record.supervisor_pid;
    record.pid > 0 && is_member && p.is_running()
}

struct Search {
    marker: String,
    known: HashSet<(i32, u64)>,
    session: Option<Pid>,
}

impl Search {
    fn new(id: &str, record: &JobRecord) -> Self {
        let mut search = Self {
            marker: format!("{JOB_VARIABLE}={id}"),
            known: record.left_running.iter().copied().collect(),
            session: None,
        };
        search.known.insert((record.pid, record.start_ticks));
        // No id is reused while a session has it, so one certain member vouches for the others.
        let member = search.find().into_iter().find(|p| is_in_session(p, record));
        search.session = member.map(|member| member.session);
        search
    }

    /// The job's running processes. They are remembered, since killing a parent orphans a child.
    fn find(&mut self) -> Vec<Snapshot> {
        let key = |p: &Snapshot| (p.pid.as_raw(), p.started);
        let mut found = process::families(|p| {
            self.known.contains(&key(p)) || Some(p.session) == self.session || self.is_marked(p)
        });
        found.retain(|p| p.pid != Pid::this() && p.is_running());
        self.known.extend(found.iter().map(key));
        found
    }

    fn is_marked(&self, candidate: &Snapshot) -> bool {
        let environment = process::read(candidate.pid, "environ").unwrap_or_default();
        (environment.split(|&byte| byte == 0)).any(|entry| entry == self.marker.as_bytes())
    }
}

fn names(processes: &[Snapshot]) -> String {
    let name = |p: &Snapshot| {
        let name = process::read(p.pid, "comm").unwrap_or_default();
        format!("{} ({})", p.pid, name.trim_ascii().escape_ascii())
    };
    processes.iter().map(name).collect::<Vec<_>>().join(", ")
}
