//! Telling the agent that a command has left a secret in a file which could be committed.

use std::path::PathBuf;

use execgate_policy::quote;

use crate::outermost::{self, Request};
use crate::output::text::relative;
use crate::secrets::Secrets;
use crate::store::history::SecretsNote;

/// The agent waits for the search. The task's report goes through all files.
const MAX_SEARCHED_FILES: usize = 2000;
const NAMED_FILES: usize = 5;

/// What the agent is told of the `written` files, if anything. `record` gets the note for the
/// history, unless an enclosing supervisor takes it.
pub fn news(written: &[PathBuf], record: impl FnOnce(SecretsNote)) -> Option<String> {
    let secrets = (!written.is_empty()).then(Secrets::current)?;
    let landed = secrets.landed_in(written, MAX_SEARCHED_FILES);
    let workspace = secrets.workspace()?.to_string_lossy();
    let named = landed.iter().take(NAMED_FILES).map(|(path, names)| {
        let names = Vec::from_iter(names.iter().map(String::as_str)).join(", ");
        format!("{} ({names})", quote(relative(path, &workspace)))
    });
    let named = named.reduce(|all, one| format!("{all}, {one}"))?;
    let more = match landed.len().saturating_sub(NAMED_FILES) {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let note = || SecretsNote {
        landed: landed.clone(),
        ..SecretsNote::default()
    };
    if outermost::try_ask::<()>(&Request::Secrets(note())).is_none() {
        record(note());
    }
    Some(format!(
        "the real value of a secret is now in {named}{more}, where it could be committed. \
         Take it out and read the variable instead, or have git ignore the file."
    ))
}
