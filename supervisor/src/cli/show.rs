//! `execgate show`: print an old version of a file.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use execgate_undo::verbs::{Selection, ShowRequest};

use super::changes::{WorkspaceOption, resolve_folders};
use crate::outermost::changes;
use crate::output::printer::{StrictStream, print};
use crate::output::text::printable_lines;

#[derive(clap::Args)]
pub struct ShowArgs {
    path: PathBuf,
    /// Print it as it was before this step [default: the last one that changed it]
    #[arg(long, value_name = "ID")]
    step: Option<String>,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

pub fn main(args: ShowArgs) -> Result<u8> {
    let selection = Selection {
        steps: Vec::from_iter(args.step),
        paths: vec![resolve_folders(&args.path).into()],
        ..args.workspace.selection()
    };
    let request = ShowRequest { selection };
    // What the agent wrote must not be able to drive a terminal. Anything else gets the exact bytes.
    if io::stdout().is_terminal() {
        let mut content = Vec::new();
        changes::show(&request, &mut content)?;
        print(&printable_lines(&String::from_utf8_lossy(&content)))?;
        return Ok(0);
    }
    let mut out = StrictStream(io::stdout().lock());
    let shown = changes::show(&request, &mut out).and_then(|()| Ok(out.flush()?));
    let is_unread = |error: &anyhow::Error| {
        error
            .downcast_ref()
            .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    shown
        .or_else(|error| {
            if is_unread(&error) {
                Ok(())
            } else {
                Err(error)
            }
        })
        .map(|()| 0)
}
