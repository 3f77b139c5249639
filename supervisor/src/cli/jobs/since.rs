//! The option with which every reply about a job can leave out what the caller has had.

use anyhow::Result;

use crate::store::jobs::{Cursor, Job};

#[derive(clap::Args)]
pub struct Since {
    /// Take only the output after the reply that had this cursor
    #[arg(long, value_name = "CURSOR", requires = "id")]
    since: Option<String>,
}

impl Since {
    pub fn cursor(&self, job: &Job) -> Result<Cursor> {
        Cursor::parse(self.since.as_deref(), job)
    }
}
