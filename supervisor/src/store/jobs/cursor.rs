//! A place in a job's output.

use anyhow::{Context, Result, ensure};

use super::Job;

/// How many bytes of stdout and of stderr lie before the place, dropped ones included.
#[derive(Clone, Copy, Default)]
pub struct Cursor(pub [u64; 2]);

impl Cursor {
    /// With no text, the start. A cursor names its job, since that of a restarted server's
    /// predecessor would skip output.
    pub fn parse(text: Option<&str>, job: &Job) -> Result<Self> {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return Ok(Self::default());
        };
        let place = |hex| u64::from_str_radix(hex, 16).ok();
        let parts = match text.split('.').collect::<Vec<_>>()[..] {
            [id, stdout, stderr] => Some(id).zip(place(stdout).zip(place(stderr))),
            _ => None,
        };
        let (id, places) = parts
            .with_context(|| format!("{text:?} is no cursor; give the `cursor` of a reply"))?;
        ensure!(
            id == job.id,
            "that cursor belongs to job {id:?}, not to {}",
            job.id
        );
        Ok(Self(places.into()))
    }

    pub fn text(self, job: &Job) -> String {
        format!("{}.{:x}.{:x}", job.id, self.0[0], self.0[1])
    }
}
