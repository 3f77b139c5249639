//! `execgate mark`: name this moment.

use anyhow::{Result, ensure};
use execgate_policy::{is_control, quote};
use execgate_undo::verbs::MarkName;
use jiff::ZonedDateTime;

use super::changes::WorkspaceOption;
use crate::config::this_program;
use crate::outermost::changes;
use crate::output::printer::print;
use crate::output::time::parse_moment;

const MAX_NAME_BYTES: usize = 200;

#[derive(clap::Args)]
pub struct MarkArgs {
    /// A name for `execgate undo --to NAME`. If it is used again, the newest mark counts
    name: String,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

pub fn main(MarkArgs { name, workspace }: MarkArgs) -> Result<u8> {
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(is_control),
        "a mark's name is one line of 1 to {MAX_NAME_BYTES} bytes"
    );
    ensure!(
        parse_moment(&name, &ZonedDateTime::now()).is_none(),
        "`undo --to` would read {name:?} as a time; choose another name"
    );
    let name = changes::mark(MarkName::Given(name), workspace.selection())?;
    print(&format!(
        "`{} undo --to {}` goes back to this moment.\n",
        this_program::command(),
        quote(&name)
    ))?;
    Ok(0)
}
