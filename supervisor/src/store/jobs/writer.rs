//! A job's folder, from the side of the supervisor that keeps it.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use execgate_gate::sys::trace::Harmless;
use nix::errno::Errno;
use nix::fcntl::posix_fallocate;
use nix::sys::stat::Mode;
use nix::unistd::{Uid, mkfifo};

use super::record::{JobRecord, boot_id, pid_namespace};
use super::{CONTROL, Job, RECORD, budget, spare};
use crate::output::files;
use crate::output::lines::LineReader;

const DRAFT: &str = "record.draft";
pub(super) const RESERVE: &str = "record.next";
/// Set aside for the last record, so that a job's result is stored even on a full disk.
const RESERVED_BYTES: i64 = 32 << 10;

pub struct JobWriter {
    pub job: Job,
    pub control: LineReader,
    /// Whether the job is in memory and not in the state folder.
    is_spare: bool,
    /// Holding the lock on the current record is how others know that the supervisor lives.
    /// Each new record releases the old one's lock, which wakes whoever waits for a change.
    locked: Option<File>,
    reserve: Option<File>,
    logs: Vec<(PathBuf, File)>,
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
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
        let reserve = create_private(&job.folder.join(RESERVE))?;
        if let Err(full @ (Errno::ENOSPC | Errno::EDQUOT)) =
            posix_fallocate(&reserve, 0, RESERVED_BYTES)
        {
            return Err(full.into());
        }
        let mut writer = Self {
            job,
            control: LineReader::new(control),
            is_spare: false,
            locked: None,
            reserve: Some(reserve),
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

    /// The logs of stdout and stderr, and the file of their tails.
    pub fn create_logs(&mut self) -> io::Result<[File; 3]> {
        let [stdout, stderr, tails] = self.job.log_files().map(|path| {
            let log = create_private(&path)?;
            let reader = File::open(&path)?;
            self.logs.push((path, reader));
            io::Result::Ok(log)
        });
        Ok([stdout?, stderr?, tails?])
    }

    /// Counts the logs of a job that has ended against their budget, which may delete older ones.
    pub fn retire(&self, state_dir: &Path, record: &JobRecord) {
        if let Some(budget) = record.log_budget {
            budget::count(state_dir, &self.job, budget);
        }
    }

    /// Puts the output back if the command has deleted the job's folder, as one that empties the home
    /// or temp folder does.
    pub fn restore(&mut self) -> io::Result<()> {
        if self.job.folder.exists() {
            return Ok(());
        }
        files::create_private_folder(&self.job.folder)?;
        self.reserve = None;
        for (path, mut log) in self.logs.drain(..) {
            io::copy(&mut log, &mut create_private(&path)?)?;
        }
        Ok(())
    }

    /// Replaces the record in one step.
    pub fn save(&mut self, record: &JobRecord) -> io::Result<()> {
        let reserve = self.reserve.take_if(|_| !record.goes_on());
        let name = if reserve.is_some() { RESERVE } else { DRAFT };
        let draft = self.job.folder.join(name);
        let file = reserve.map_or_else(|| create_private(&draft), Ok)?;
        let write = |record: &JobRecord| {
            let text = serde_json::to_vec(record)?;
            file.write_all_at(&text, 0)?;
            file.set_len(text.len() as u64)
        };
        // Only the refusals can outgrow the reserve, and the audit log has them too.
        write(record).or_else(|_| {
            write(&JobRecord {
                denials: Vec::new(),
                denials_omitted: record.denials_omitted + record.denials.len() as u64,
                ..record.clone()
            })
        })?;
        file.try_lock()?;
        fs::rename(&draft, self.job.folder.join(RECORD))?;
        self.locked = Some(file);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::jobs::JobStatus;

    #[test]
    fn a_job_may_run_until_its_last_record_even_if_its_supervisor_dies() {
        let state = tempfile::tempdir().unwrap();
        for (status, leftovers, may_run) in [
            (JobStatus::Background, false, true),
            (JobStatus::Killed, true, true),
            (JobStatus::Completed, false, false),
        ] {
            let mut record = JobRecord::default();
            let mut writer = JobWriter::create(state.path(), &mut record).unwrap();
            (record.status, record.leftovers) = (status, leftovers);
            writer.save(&record).unwrap();
            let job = writer.job.clone();
            drop(writer);
            assert_eq!(job.may_run(), may_run, "{status:?}");
        }
    }
}
