//! A job's folder, from the side of the supervisor that keeps it.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use execgate_gate::sys::trace::Harmless;
use nix::errno::Errno;
use nix::fcntl::posix_fallocate;
use nix::sys::stat::Mode;
use nix::unistd::{Uid, mkfifo};

use super::record::{JobRecord, boot_id, pid_namespace};
use super::{CONTROL, Job, RECORD, Stream, spare};
use crate::output::lines::LineReader;
use crate::store::files;

pub(super) const NEXT_RECORD: &str = "record.next";
/// Set aside for the next record, so that a full disk can still be reported.
const RESERVED_BYTES: i64 = 16 << 10;

pub struct JobWriter {
    pub job: Job,
    pub control: LineReader,
    /// Whether the job is in memory and not in the state folder.
    is_spare: bool,
    /// Holding the lock on the current record is how others know that the supervisor lives.
    /// Each new record releases the old one's lock, which wakes whoever waits for a change.
    locked: Option<File>,
    next: Option<File>,
    logs: Vec<(Stream, File)>,
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
}

impl JobWriter {
    /// Makes a folder for a new job and stores `record` there, with its id.
    pub fn create(state_dir: &Path, record: &mut JobRecord) -> Result<Self> {
        let jobs = super::folder(state_dir);
        let writer = prepare(&jobs).and_then(|()| Ok(Self::create_in(&jobs, 'j', record)?));
        let advice = "set EXECGATE_STATE_DIR to a folder of your own";
        writer.with_context(|| format!("cannot keep a job in {} ({advice})", jobs.display()))
    }

    /// Like [`Self::create`], but in memory if the state folder is full or read-only.
    pub fn create_anywhere(state_dir: &Path, record: &mut JobRecord) -> Result<Self> {
        Self::create(state_dir, record).or_else(|error| {
            let spare = is_unwritable(&error).then(|| spare::make_folder(state_dir));
            let writer = (spare.flatten())
                .and_then(|jobs| Self::create_in(&jobs, spare::ID_PREFIX, record).ok());
            Ok(Self {
                is_spare: true,
                ..writer.ok_or(error)?
            })
        })
    }

    fn create_in(jobs: &Path, id_prefix: char, record: &mut JobRecord) -> io::Result<Self> {
        let job = make_folder(jobs, id_prefix)?;
        record.job_id = Some(job.id.clone());
        (record.boot_id, record.pid_namespace) = (boot_id(), pid_namespace());
        Self::open(job.clone(), record).inspect_err(|_| {
            record.job_id = None;
            job.remove().or_log("removing a half-made job");
        })
    }

    fn open(job: Job, record: &JobRecord) -> io::Result<Self> {
        let control = job.folder.join(CONTROL);
        mkfifo(&control, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Open for writing too, so that it never reads as closed.
        let mut options = File::options();
        let control = options
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(control)?;
        let mut writer = Self {
            job,
            control: LineReader::new(control),
            is_spare: false,
            locked: None,
            next: None,
            logs: Vec::new(),
        };
        writer.save(record).map(|()| writer)
    }

    /// How much output the job may store, where the policy allows `cap`.
    pub fn output_cap(&self, cap: u64) -> u64 {
        match self.is_spare {
            true => cap.min(spare::MAX_OUTPUT_BYTES),
            false => cap,
        }
    }

    pub fn create_log(&mut self, stream: Stream) -> io::Result<File> {
        let log = create_private(&self.job.log(stream))?;
        self.logs.push((stream, File::open(self.job.log(stream))?));
        Ok(log)
    }

    /// Puts the output back if the command has deleted the job's folder, as one that empties the home
    /// or temp folder does.
    pub fn restore(&mut self) -> io::Result<()> {
        if self.job.folder.exists() {
            return Ok(());
        }
        files::create_private_folder(&self.job.folder)?;
        self.next = None;
        for (stream, mut log) in self.logs.drain(..) {
            io::copy(&mut log, &mut create_private(&self.job.log(stream))?)?;
        }
        Ok(())
    }

    /// Replaces the record in one step, and reserves room for the next.
    pub fn save(&mut self, record: &JobRecord) -> io::Result<()> {
        let next = self.job.folder.join(NEXT_RECORD);
        let mut file = self.next.take().map_or_else(|| create_private(&next), Ok)?;
        let text = serde_json::to_vec(record)?;
        file.write_all(&text)?;
        file.set_len(text.len() as u64)?;
        file.try_lock()?;
        fs::rename(&next, self.job.folder.join(RECORD))?;
        self.locked = Some(file);
        if !record.status.is_over() || record.leftovers {
            let reserve = self.next.insert(create_private(&next)?);
            let reserved = posix_fallocate(reserve, 0, RESERVED_BYTES);
            if let Err(full @ (Errno::ENOSPC | Errno::EDQUOT)) = reserved {
                return Err(full.into());
            }
        }
        Ok(())
    }
}

/// Whether the cause is a full disk or a read-only folder, rather than a wrong path.
pub fn is_unwritable(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let kinds = [
        StorageFull,
        QuotaExceeded,
        ReadOnlyFilesystem,
        PermissionDenied,
    ];
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| kinds.contains(&cause.kind()))
}

fn prepare(jobs: &Path) -> Result<()> {
    files::create_private_folder(jobs)?;
    for folder in jobs.ancestors().take(2) {
        let (metadata, user) = (fs::metadata(folder)?, Uid::effective());
        let is_safe =
            [0, user.as_raw()].contains(&metadata.uid()) || user.is_root() && folder != jobs;
        ensure!(is_safe, "{} belongs to another user", folder.display());
    }
    Ok(())
}

fn make_folder(jobs: &Path, id_prefix: char) -> io::Result<Job> {
    loop {
        // Short enough for a model to copy, and never all digits, so that JSON and YAML keep it text.
        let id = format!("{id_prefix}{:08x}", RandomState::new().hash_one(()) >> 32);
        let folder = jobs.join(&id);
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| Job { id, folder }),
        }
    }
}
