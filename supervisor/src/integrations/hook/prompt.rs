//! Marks each of the user's prompts, so that `undo --to prompt-3` goes back to before the third.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, ensure};
use execgate_gate::nesting;
use execgate_undo::verbs::MarkName;
use serde_json::Value;

use super::HookOptions;
use super::harness::Harness;
use super::input::{parse_event, text};
use super::prepare::{ADDED_FLAG, RUN_VARIABLE};
use super::session::{HookSession, variable};
use crate::config::setup::Setup;
use crate::outermost::changes;
use crate::output::files::{create_private_folder, name_hash};

const NAME_BYTES: usize = 8;

pub fn mark(harness: &'static Harness, input: &[u8], given: HookOptions) -> Result<()> {
    let (_, input) = parse_event(harness, &harness.prompt, input)?;
    ensure!(input.is_object(), "the hook's input is not an event");
    // Under a plain hook nothing is kept, so there would be nothing to go back to.
    let is_gated = given.is_rewriting || nesting::describe()?.is_some();
    if !is_gated || !is_from_user(harness, &input) {
        return Ok(());
    }
    let session = HookSession::read(harness, &input);
    let setup = Setup::load(&session.complete(given.common, session.folder.as_deref()))?;
    if setup.policy.settings().undo.enabled && is_the_marker(&setup.state_dir) {
        let selection = changes::select(Some(&setup.workspace), Vec::new(), setup.task);
        changes::mark(MarkName::NextPrompt, selection)?;
    }
    Ok(())
}

/// A prepared run calls the hook that it added and any that are installed, side by side. Whichever
/// comes first leaves a hash of its arguments, and marks all of the run's prompts.
fn is_the_marker(state_dir: &Path) -> bool {
    let Some(run) = variable(RUN_VARIABLE) else {
        return true;
    };
    let arguments = Vec::from_iter(env::args().skip(1));
    let own = name_hash(arguments.join("\0").as_bytes(), NAME_BYTES);
    let folder = state_dir.join("tasks");
    let name = format!("{}.marker", name_hash(run.as_bytes(), NAME_BYTES));
    let first = create_private_folder(&folder).and_then(|()| first_claim(&folder.join(name), &own));
    match first {
        Ok(first) => first == own.as_bytes(),
        Err(_) => arguments.iter().any(|word| word == ADDED_FLAG),
    }
}

/// All claims have one length. Of two that are appended at once, both callers see the same one first.
fn first_claim(path: &Path, own: &str) -> io::Result<Vec<u8>> {
    let mut file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    if file.metadata()?.len() == 0 {
        file.write_all(own.as_bytes())?;
    }
    let mut first = vec![0; own.len()];
    file.read_exact_at(&mut first, 0)?;
    Ok(first)
}

/// A harness also prompts its subagents, and itself. Counting those would upset the numbers.
fn is_from_user(harness: &Harness, input: &Value) -> bool {
    let prompt = text(&input["prompt"]).unwrap_or_default().trim_start();
    let is_own = (harness.own_prompts.iter()).any(|start| prompt.starts_with(start));
    !is_own && text(&input["agent_id"]).is_none()
}
