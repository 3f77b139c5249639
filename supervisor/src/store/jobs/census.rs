//! What a job's folder tells without its record being read.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::writer::NEXT_RECORD;
use super::{Job, RECORD};

impl Job {
    /// False only if nothing of it runs. Room for a next record is set aside until the last one.
    pub fn may_run(&self) -> bool {
        self.folder.join(NEXT_RECORD).exists()
    }

    /// The room that its output takes on disk.
    pub fn log_bytes(&self) -> u64 {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let logs =
            files.filter(|file| file.file_name() != RECORD && file.file_name() != NEXT_RECORD);
        logs.filter_map(|log| Some(log.metadata().ok()?.blocks() * 512))
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use crate::store::jobs::{JobRecord, JobStatus, JobWriter};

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
