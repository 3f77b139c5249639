//! Deletes the logs of ended jobs, oldest first, to keep within their budget or to free the disk.
//!
//! A job adds its size to a running sum when it ends. Only when that sum is too high are the records
//! read, and the sum is then put right.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use execgate_gate::sys::trace::Harmless;
use execgate_undo::log::Space;

use super::{Job, Stream};
use crate::output::files::Patience;

const SUM: &str = "log-bytes";

struct EndedLogs {
    job: Job,
    bytes: u64,
    budget: u64,
}

impl Job {
    pub(super) fn log_files(&self) -> [PathBuf; 3] {
        let [stdout, stderr] = Stream::BOTH.map(|stream| self.log(stream));
        [stdout, stderr, self.tails()]
    }

    /// The room that its output takes.
    pub fn log_bytes(&self) -> u64 {
        let size = |path| fs::symlink_metadata(path).map_or(0, |file| file.len());
        self.log_files().map(size).iter().sum()
    }
}

/// Newest first. The records of earlier releases have no budget, so their logs stay.
fn ended_logs(state_dir: &Path) -> Vec<EndedLogs> {
    let of_job = |job: Job| {
        let bytes = Some(job.log_bytes()).filter(|&bytes| bytes > 0)?;
        let record = job.read().ok().filter(|it| !it.is_supervised())?.record;
        let (ended, budget) = (record.ended_at.or(record.started_at), record.log_budget?);
        Some((ended, EndedLogs { job, bytes, budget }))
    };
    let jobs = Job::all(state_dir).unwrap_or_default();
    let mut all: Vec<_> = jobs.into_iter().filter_map(of_job).collect();
    all.sort_by_key(|(ended, _)| *ended);
    all.into_iter().rev().map(|(_, logs)| logs).collect()
}

impl EndedLogs {
    fn delete(&self) {
        for path in self.job.log_files().iter().filter(|path| path.exists()) {
            fs::remove_file(path).or_log("deleting an old job's log");
        }
    }
}

/// Replaces the sum with what `change` makes of it.
fn change_sum(state_dir: &Path, change: impl FnOnce(u64) -> u64) {
    let mut options = File::options();
    let options = options.read(true).write(true).create(true).mode(0o600);
    let Ok(file) = options.open(super::folder(state_dir).join(SUM)) else {
        return;
    };
    Patience::default().with_lock(&file, || {
        let mut sum = [0; 8];
        file.read_at(&mut sum, 0).or_log("reading the logs' size");
        let sum = change(u64::from_le_bytes(sum));
        file.write_all_at(&sum.to_le_bytes(), 0)
            .or_log("storing the logs' size");
    });
}

/// Counts the logs of a job that has just ended, and whose supervisor still holds it.
pub fn count(state_dir: &Path, job: &Job, budget: u64) {
    let own = job.log_bytes();
    if own == 0 {
        return;
    }
    change_sum(state_dir, |sum| {
        if sum.saturating_add(own) <= budget {
            return sum + own;
        }
        let (mut newer, mut kept) = (own, own);
        for logs in ended_logs(state_dir) {
            newer += logs.bytes;
            // A log is held to its own policy's budget, less a tenth so that the next ones fit.
            match newer > logs.budget - logs.budget / 10 {
                true => logs.delete(),
                false => kept += logs.bytes,
            }
        }
        kept
    });
}

/// Deletes logs until `wanted` bytes of the disk are free, unless that would not even free `needed`.
pub fn give_way(state_dir: &Path, wanted: u64, needed: u64) {
    change_sum(state_dir, |sum| {
        if sum == 0 || Space::at(state_dir).free.saturating_add(sum) < needed {
            return sum;
        }
        let mut all = ended_logs(state_dir);
        while let Some(oldest) = all.pop_if(|_| Space::at(state_dir).free < wanted) {
            oldest.delete();
        }
        all.iter().map(|logs| logs.bytes).sum()
    });
}
