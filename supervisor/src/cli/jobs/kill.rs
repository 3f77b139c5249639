//! `execgate jobs kill`.

use anyhow::Result;

use super::{find, show};
use crate::config::setup::CommonOptions;

#[derive(clap::Args)]
pub struct KillArgs {
    id: String,
}

pub fn main(args: &KillArgs, options: &CommonOptions) -> Result<()> {
    let job = find(&args.id, options)?;
    let record = job.kill()?;
    show(job, record, options)
}
