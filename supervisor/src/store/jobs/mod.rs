//! Jobs: one folder each under the state folder, with a record, the output and a control pipe.

mod budget;
mod changes;
mod cursor;
mod ending;
mod log;
mod record;
pub(super) mod spare;
mod survivors;
mod tails;
pub mod typing;
mod until;
mod writer;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, bail, ensure};
use execgate_gate::sys::trace::Harmless;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde::{Deserialize, Serialize};

use crate::output::files::is_locked;
pub use budget::give_way;
pub use changes::{Bell, Changes};
pub use cursor::Cursor;
pub use ending::{GRACE, MAX_GRACE, end_task, terminate_task};
use execgate_gate::proc::files::open_regular;
use execgate_policy::JobSettings;
pub use log::{Log, Piece};
pub use record::{Denial, JobRecord, JobStatus, VERSION};
use record::{boot_id, pid_namespace};
pub use survivors::{JOB_VARIABLE, in_workspace as processes_in_workspace};
pub use tails::{MAX_RING_BYTES, Tail, TailWriter};
pub use until::{Until, Waited};
pub use writer::{JobWriter, is_unwritable};

const RECORD: &str = "record.json";
const CONTROL: &str = "control";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];
}

/// What can be asked of a job's supervisor.
#[derive(Serialize, Deserialize)]
pub enum Control {
    Kill,
    /// Like `Kill`, with this grace.
    EndWithin(Duration),
    Signal(i32),
    /// Its task has been ended, with this line.
    Terminate(String),
    Input(String),
    Keys(Vec<typing::Stroke>),
    /// Asks, at this time since boot, that the screen be stored.
    Show(Duration),
}

fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("jobs")
}

#[derive(Clone)]
pub struct Job {
    pub id: String,
    folder: PathBuf,
}

/// A record as it was read.
pub struct Seen {
    pub record: JobRecord,
    /// Present while the supervisor lives; its lock can be had once the record has changed.
    locked: Option<File>,
}

/// A record of this version is not damaged, and is left alone.
#[derive(Debug)]
struct NewerRecord(u64);

impl fmt::Display for NewerRecord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "its version, {}, needs a newer execgate", self.0)
    }
}

impl Seen {
    pub fn is_supervised(&self) -> bool {
        self.locked.is_some()
    }
}

impl Job {
    pub fn at(state_dir: &Path, id: &str) -> Self {
        let spare = (id.starts_with(spare::ID_PREFIX)).then(|| spare::folder(state_dir));
        Self {
            id: id.to_owned(),
            folder: spare
                .flatten()
                .unwrap_or_else(|| folder(state_dir))
                .join(id),
        }
    }

    pub fn find(state_dir: &Path, id: &str) -> Result<Self> {
        let job = Self::at(state_dir, id);
        let is_id = !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric());
        if !is_id || !job.exists() {
            bail!(
                "there is no job {id:?} in {}; see `execgate jobs list`",
                state_dir.display()
            );
        }
        Ok(job)
    }

    pub fn all(state_dir: &Path) -> Result<Vec<Self>> {
        let mut listings = Vec::new();
        for jobs in [folder(state_dir)]
            .into_iter()
            .chain(spare::folder(state_dir))
        {
            match fs::read_dir(&jobs) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                entries => listings
                    .push(entries.with_context(|| format!("cannot list {}", jobs.display()))?),
            }
        }
        let ids = listings
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        Ok(ids
            .filter_map(|id| Self::find(state_dir, &id).ok())
            .collect())
    }

    pub fn log(&self, stream: Stream) -> PathBuf {
        self.folder.join(if stream == Stream::Stdout {
            "stdout"
        } else {
            "stderr"
        })
    }

    pub fn tails(&self) -> PathBuf {
        self.folder.join("tails")
    }

    pub fn exists(&self) -> bool {
        self.folder.join(RECORD).exists()
    }

    /// False only if nothing of it runs. This reads no record: room for the last one is set aside
    /// until that is written.
    pub fn may_run(&self) -> bool {
        self.folder.join(writer::RESERVE).exists()
    }

    pub fn read(&self) -> Result<Seen> {
        let path = self.folder.join(RECORD);
        self.read_at(&path)
            .with_context(|| format!("cannot read {}", path.display()))
    }

    /// Like [`Self::read`], but a damaged record is stood in for by what the folder still tells.
    pub fn read_or_salvage(&self) -> Result<Seen> {
        let error = match self.read() {
            Err(error) if self.exists() && !error.is::<NewerRecord>() => error,
            read => return read,
        };
        let path = self.folder.join(RECORD);
        let locked = open_regular(&path).ok().filter(is_locked);
        let changed = fs::symlink_metadata(&path).and_then(|file| file.modified());
        let record = JobRecord {
            version: VERSION,
            job_id: Some(self.id.clone()),
            status: match locked {
                Some(_) => JobStatus::Background,
                None => JobStatus::Lost,
            },
            started_at: changed.ok().and_then(|time| time.try_into().ok()),
            message: Some(format!("execgate: {error:#}")),
            reply_bytes: JobSettings::default().reply_bytes,
            boot_id: boot_id(),
            pid_namespace: pid_namespace(),
            ..JobRecord::default()
        };
        Ok(Seen { record, locked })
    }

    fn read_at(&self, path: &Path) -> Result<Seen> {
        let (file, is_supervised) = loop {
            let file = open_regular(path)?;
            let is_supervised = is_locked(&file);
            // A record is also unlocked once a newer one has replaced it.
            if is_supervised || file.metadata()?.ino() == fs::metadata(path)?.ino() {
                break (file, is_supervised);
            }
        };
        let stored: serde_json::Value = serde_json::from_reader(io::BufReader::new(&file))?;
        let version = stored["version"].as_u64().context("it has no version")?;
        ensure!(version <= VERSION.into(), NewerRecord(version));
        let mut record: JobRecord = serde_json::from_value(stored)?;
        if !is_supervised && !record.status.is_over() {
            let restarted = record.boot_id != boot_id();
            let cause = if restarted {
                "the machine restarted"
            } else {
                "its supervisor died"
            };
            record.status = JobStatus::Lost;
            record.message = Some(format!("execgate: job {} is lost: {cause}", self.id));
            (record.exit_code, record.prompt) = (None, None);
        }
        if !is_supervised && record.log_budget.is_some() && !self.log(Stream::Stdout).exists() {
            let why =
                "execgate: its output has been deleted to make room; see [jobs] max_log_bytes";
            record.output_error = Some(why.to_owned());
        }
        Ok(Seen {
            record,
            locked: is_supervised.then_some(file),
        })
    }

    /// Sleeps until `is_done` holds, the supervisor is gone, or `limit` has passed.
    pub fn wait(
        &self,
        limit: Option<Duration>,
        is_done: impl Fn(&JobRecord) -> bool,
    ) -> Result<Seen> {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        loop {
            let seen = self.read_or_salvage()?;
            let Some(file) = seen.locked.as_ref().filter(|_| !is_done(&seen.record)) else {
                return Ok(seen);
            };
            let Some(deadline) = deadline else {
                file.lock_shared()?;
                continue;
            };
            let (file, (changed, change)) = (file.try_clone()?, mpsc::channel());
            thread::spawn(move || changed.send(file.lock_shared()));
            match change.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(locked) => locked?,
                Err(_) => return Ok(seen),
            }
        }
    }

    /// Sends a request to the supervisor. Fails at once if there is none.
    pub fn request(&self, control: &Control) -> io::Result<()> {
        let mut options = File::options();
        let mut pipe = options
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(self.folder.join(CONTROL))?;
        if matches!(
            control,
            Control::Input(_) | Control::Keys(_) | Control::Show(_)
        ) {
            // Input can be longer than a pipe writes in one piece.
            fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
            pipe.lock()?;
        }
        pipe.write_all(format!("{}\n", serde_json::to_string(control)?).as_bytes())
    }

    pub fn remove(&self) -> io::Result<()> {
        // The record goes first, so that nobody finds half a job.
        fs::remove_file(self.folder.join(RECORD)).or_log("removing a job's record");
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}
