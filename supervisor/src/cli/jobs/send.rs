//! `execgate jobs send`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use execgate_policy::MatchedRule;

use super::since::Since;
use super::{find, show};
use crate::config::setup::CommonOptions;
use crate::outermost::job_owner;
use crate::secrets::{MASK_START, Secrets};
use crate::store::jobs::typing::Stroke;
use crate::store::jobs::{Control, Job, JobRecord};

const SEND_LIMIT: Duration = Duration::from_secs(15);
/// The program's next question or its end is awaited this long, so that the reply shows the effect.
const EFFECT_TIME: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct SendArgs {
    id: String,
    /// What to type before Enter
    #[arg(allow_hyphen_values = true, required_unless_present = "keys")]
    text: Option<String>,
    /// Press keys: enter, tab, space, up, down, escape, ctrl-c, ctrl-d, ...
    #[arg(long = "key", value_name = "NAME", num_args = 1.., conflicts_with_all = ["text", "no_newline"])]
    keys: Vec<Stroke>,
    /// Do not press Enter
    #[arg(long)]
    no_newline: bool,
    #[command(flatten)]
    since: Since,
}

pub fn main(args: SendArgs, options: &CommonOptions) -> Result<()> {
    let job = find(&args.id, options)?;
    let since = args.since.cursor(&job)?;
    let input = match args.text {
        Some(text) if args.no_newline => Control::Input(text),
        Some(text) => Control::Input(text + "\n"),
        None => Control::Keys(args.keys),
    };
    let record = send(&job, &input)?;
    show(job, record, since, options)
}

fn send(job: &Job, input: &Control) -> Result<JobRecord> {
    let seen = job.read()?;
    let before = &seen.record;
    ensure!(
        !before.status.is_over(),
        "job {} has ended ({})",
        job.id,
        before.status.name()
    );
    ensure!(
        before.tty,
        "job {} has no terminal to type into; start it with --tty",
        job.id
    );
    job_owner::ensure_may_type(&job.id, before)?;
    if let (Control::Input(text), Some(workspace)) = (input, &before.workspace)
        && text.contains(MASK_START)
        && let Some(name) = Secrets::of_workspace(workspace.as_ref()).mask_in(text)
    {
        anyhow::bail!(MatchedRule::of_mask(&name, &[]).message);
    }
    seen.wake_supervisor();
    let ended = || format!("job {} has ended", job.id);
    job.request(input).ok().with_context(ended)?;
    // Once it is taken, a `wait` no longer sees the prompt that it answers.
    let is_taken = |record: &JobRecord| record.inputs > before.inputs;
    let record = job.wait(Some(SEND_LIMIT), is_taken)?.record;
    ensure!(is_taken(&record), "job {} has not taken the input", job.id);
    let has_effect = |record: &JobRecord| record.prompt.is_some() || record.status.is_over();
    // The caller of an attached command removes its folder when it ends.
    Ok(job
        .wait(Some(EFFECT_TIME), has_effect)
        .map_or(record, |seen| seen.record))
}
