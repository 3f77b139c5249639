//! `execgate report`: the story of a task.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::workspace;
use crate::outermost::changes;
use crate::output::printer::{print, warn};
use crate::report::task;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The task, or `last` [default: the workspace's last one]
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// The agent's project folder [default: $EXECGATE_WORKSPACE, else the one that the current folder lies in]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// List everything in full, however many screens it takes
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print one self-contained page, with diffs
    #[arg(long, conflicts_with = "json")]
    html: bool,
}

pub fn main(args: ReportArgs) -> Result<u8> {
    let workspace = args.workspace.or_else(workspace::from_variable);
    let resolve = |name: String| task::known_task(&name, workspace.as_deref());
    let named = args.task.map(resolve).transpose()?;
    let selection = changes::select(workspace.as_deref(), Vec::new(), named);
    let here = changes::select(None, Vec::new(), None).folder;
    let (mut story, selection) = task::gather(selection)?;
    story.notes.iter().for_each(|note| warn(note));
    let text = if args.html {
        task::gather_diffs(&mut story, selection)?;
        task::as_page(&story)
    } else if args.json {
        task::as_json(&story)?
    } else {
        task::as_text(&story, &here, args.all)
    };
    print(&text).map(|()| 0)
}
