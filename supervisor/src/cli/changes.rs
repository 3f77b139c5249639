//! `execgate changes`: what commands deleted, modified, moved or created.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use execgate_undo::log::Budget;
use execgate_undo::model::StepId;
use execgate_undo::verbs::ListRequest;
use execgate_undo::verbs::Selection;

use crate::config::paths::resolve;
use crate::config::setup::{CommonOptions, Setup};
use crate::config::workspace;
use crate::outermost::changes;
use crate::output::printer::{print, warn};
use crate::output::text::json_line;
use crate::output::text::size;
use crate::report::changes::{Detail, Palette, describe_listing};
use crate::report::task::known_task;
use crate::store::steps;

/// How many steps a person is shown unasked.
const RECENT_STEPS: usize = 10;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct ChangesArgs {
    #[command(subcommand)]
    action: Option<ChangesAction>,
    #[command(flatten)]
    steps: StepOptions,
    /// Show what each step did to the lines of each text file
    #[arg(long)]
    diff: bool,
    /// List at most this many steps [default: 10, or all with --json or --task]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// List only the steps that changed these files or folders, in any workspace
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

// Options that several verbs share. As doc comments, these would be their help.
#[derive(clap::Args)]
pub struct WorkspaceOption {
    /// The agent's project folder [default: $EXECGATE_WORKSPACE, else the one that the current folder lies in]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct StepOptions {
    #[command(flatten)]
    workspace: WorkspaceOption,
    /// A step, as `execgate changes` names it; may be given several times
    #[arg(long, value_name = "ID", conflicts_with = "task")]
    step: Vec<String>,
    /// Every step of a task; `last` is the newest one
    #[arg(long, value_name = "ID")]
    task: Option<String>,
}

impl WorkspaceOption {
    pub fn selection(self) -> Selection {
        changes::select(
            self.workspace.or_else(workspace::from_variable).as_deref(),
            Vec::new(),
            None,
        )
    }
}

impl StepOptions {
    /// `--step A B` names two steps, so a word after a step's id that is one too is no path.
    pub fn selection(self, words: &[PathBuf]) -> Result<Selection> {
        let id = |word: &PathBuf| {
            word.to_str()?
                .parse::<StepId>()
                .ok()
                .filter(|_| !self.step.is_empty())
        };
        let known = self
            .step
            .iter()
            .filter_map(|step| step.parse::<StepId>().ok())
            .next();
        let is_step = |word: &&PathBuf| {
            id(word)
                .zip(known)
                .is_some_and(|(id, known)| id.is_near(known))
        };
        let (steps, paths): (Vec<_>, Vec<_>) = words.iter().partition(is_step);
        let more = steps.iter().map(|word| word.to_string_lossy().into_owned());
        Ok(Selection {
            steps: self.step.iter().cloned().chain(more).collect(),
            task: (self
                .task
                .map(|name| known_task(&name, self.workspace.workspace.as_deref())))
            .transpose()?,
            paths: paths
                .iter()
                .map(|path| resolve_folders(path).into())
                .collect(),
            ..self.workspace.selection()
        })
    }
}

/// A symlink that is named means itself.
pub fn resolve_folders(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolve(&Path::new(".").join(folder)).join(name),
        _ => resolve(path),
    }
}

#[derive(clap::Subcommand)]
enum ChangesAction {
    /// Delete kept files for good: by default those past the policy's keep_days and max_bytes
    Prune(PruneArgs),
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct PruneArgs {
    /// Every step, in every workspace
    #[arg(long)]
    all: bool,
    /// The steps that are older than this
    #[arg(long, value_name = "SECONDS")]
    older_than: Option<u64>,
    /// One step
    #[arg(long, value_name = "ID")]
    step: Option<String>,
}

pub fn main(args: ChangesArgs) -> Result<u8> {
    if let Some(ChangesAction::Prune(which)) = args.action {
        return prune(which, args.json);
    }
    let selection = args.steps.selection(&args.paths)?;
    let is_all = args.json || selection.task.is_some() || !selection.steps.is_empty();
    let detail = match args.diff || !selection.steps.is_empty() || !selection.paths.is_empty() {
        true => Detail::EveryFile,
        false => Detail::ByFolder,
    };
    let listing = changes::list(&ListRequest {
        selection,
        with_diffs: args.diff,
        limit: args.limit.or((!is_all).then_some(RECENT_STEPS)),
    })?;
    listing.warnings.iter().for_each(|warning| warn(warning));
    match args.json {
        true => print(&json_line(&listing.steps)?)?,
        false => print(&describe_listing(&listing, detail, Palette::for_stdout()))?,
    }
    Ok(0)
}

fn prune(which: PruneArgs, as_json: bool) -> Result<u8> {
    let setup = Setup::load(&CommonOptions::default())?;
    ensure!(
        setup.enclosing.is_none(),
        "kept files can be deleted only from outside execgate"
    );
    let store = steps::store(&setup.state_dir);
    let pruned = match (which.step, which.older_than.or(which.all.then_some(0))) {
        (Some(id), _) => store.remove(&id)?,
        (None, Some(seconds)) => store.prune(&Budget {
            max_age: Duration::from_secs(seconds),
            ..Budget::UNLIMITED
        })?,
        (None, None) => store.prune(&steps::budget(&setup.policy.settings().undo))?,
    };
    match as_json {
        true => print(&json_line(&pruned)?)?,
        false => print(&format!(
            "deleted {} step(s), {}\n",
            pruned.removed,
            size(pruned.bytes)
        ))?,
    }
    Ok(0)
}
