//! `execgate approvals`: see the open questions, or answer them as they come.

use anyhow::{Result, ensure};
use execgate_gate::nesting;
use execgate_gate::sys::exit;
use nix::unistd::{Uid, User};
use serde::Serialize;

use super::watch;
use crate::config::setup;
use crate::output::printer::{Printer, warn};
use crate::output::time::clock;
use crate::store::approvals::{ApprovalStore, Choice, GivenAnswer, ShownQuestion};

#[derive(clap::Args)]
pub struct ApprovalsArgs {
    #[command(subcommand)]
    action: ApprovalsAction,
}

#[derive(clap::Subcommand)]
enum ApprovalsAction {
    /// List the questions that nobody has answered
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Hold each command that needs approval, and answer with one key
    Watch,
}

#[derive(Serialize)]
struct ListedQuestion<'a> {
    #[serde(flatten)]
    shown: &'a ShownQuestion,
    held: bool,
}

pub fn main(args: ApprovalsArgs) -> Result<u8> {
    match args.action {
        ApprovalsAction::List { json } => list(json),
        ApprovalsAction::Watch => watch::run(own_store()?, |choice| {
            answer_as("approvals watch", choice, None)
        }),
    }
}

/// The store, for a verb that answers. This check only gives a clear message: it is the gate's
/// refusal of every write to the store that keeps a supervised program from answering.
pub fn own_store() -> Result<ApprovalStore> {
    ensure!(
        nesting::describe()?.is_none(),
        "nothing that execgate supervises can answer a question. \
         The user has to run this in a terminal of their own"
    );
    Ok(ApprovalStore::new(&setup::state_dir()?))
}

/// The answer of the user who runs `verb`.
pub fn answer_as(verb: &str, choice: Choice, reason: Option<String>) -> GivenAnswer {
    let user = User::from_uid(Uid::current()).ok().flatten();
    let name = user.map_or_else(|| Uid::current().to_string(), |user| user.name);
    GivenAnswer {
        choice,
        by: format!("{name} (execgate {verb})"),
        reason,
    }
}

fn list(as_json: bool) -> Result<u8> {
    let (open, faults) = ApprovalStore::new(&setup::state_dir()?).open_questions()?;
    faults.iter().for_each(|fault| warn(&format!("{fault:#}")));
    let listed = open.iter().map(|record| ListedQuestion {
        shown: &record.shown,
        held: record.held,
    });
    let mut out = Printer::new();
    if as_json {
        out.json(&listed.collect::<Vec<_>>())?;
    } else {
        for ListedQuestion { shown, held } in listed {
            let state = if held { "waiting" } else { "refused" };
            let (id, time) = (&shown.id, clock(shown.time));
            out.text(&format!(
                "{id}  {state} since {time}\n{}\n",
                shown.summary()
            ))?;
        }
    }
    out.flush()?;
    Ok(if faults.is_empty() { 0 } else { exit::FAILED })
}
