//! From options and environment to the policy and places that a verb works with.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::Context as _;
use execgate_gate::nesting::{self, ScopeSettings};
use execgate_gate::proc::rights::Rights;
use execgate_policy::{Context, Host, Policy, Source};
use nix::unistd::Uid;

use super::paths::{expand, on_path, path_var, resolve, user_policy, xdg_folder};
use super::policy_files::{self, SYSTEM_POLICY};
use super::workspace;

pub const SESSIONS: &str = "sessions";
pub const INNER_SESSIONS: &str = "inner-sessions";
/// Everything that execgate relies on in a state folder.
const STATE_ENTRIES: [&str; 8] = [
    SESSIONS,
    INNER_SESSIONS,
    "jobs",
    "tasks",
    super::paths::STEPS_FOLDER,
    "history",
    "approvals",
    "audit.jsonl",
];
/// Every change to a file is compared with each protected path.
const MAX_PROTECTED_LOGS: u32 = 16;

// The options that every verb with a policy takes. As a doc comment, this would be their help.
#[derive(clap::Args, Clone, Default)]
pub struct CommonOptions {
    /// The policy file [default: $EXECGATE_POLICY, the user's config file, or the built-in policy]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// The agent's project folder [default: $EXECGATE_WORKSPACE, else the current folder]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Calls that share a task share its retry count [default: $EXECGATE_TASK]
    #[arg(long, value_name = "ID")]
    pub task: Option<String>,
    /// The audit log [default: audit.jsonl in the state folder]
    #[arg(long, value_name = "FILE")]
    pub audit: Option<PathBuf>,
    /// Log allowed execs as well as refusals
    #[arg(long)]
    pub audit_allowed: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// A policy that was read earlier, used in place of any file.
    #[arg(skip)]
    pub pinned: Option<Vec<Source>>,
}

pub struct Setup {
    pub policy: Policy,
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub audit_file: PathBuf,
    /// The same, with symlinks resolved.
    pub audit_target: PathBuf,
    /// Whether the option or the policy named the audit log.
    pub audit_chosen: bool,
    pub audit_allowed: bool,
    pub task: Option<String>,
    /// The policy files, the state folder and the audit log.
    pub protected: Vec<PathBuf>,
    /// The execgate that this process runs under.
    pub enclosing: Option<ScopeSettings>,
}

impl Setup {
    /// Where an execgate inside the tree keeps its state. With limited rights it cannot use ours.
    pub fn inner_state_dir(&self, rights: &Rights) -> PathBuf {
        let user = rights
            .user
            .as_ref()
            .map_or(Uid::effective().as_raw(), |user| user.uid);
        match rights.is_limited() {
            true => format!("/tmp/execgate-{user}").into(),
            false => self.state_dir.clone(),
        }
    }

    pub fn load(options: &CommonOptions) -> anyhow::Result<Self> {
        Self::load_under(options, nesting::describe()?)
    }

    pub fn load_under(
        options: &CommonOptions,
        enclosing: Option<ScopeSettings>,
    ) -> anyhow::Result<Self> {
        let chosen = options
            .policy
            .clone()
            .or_else(|| path_var("EXECGATE_POLICY"));
        let around = enclosing
            .as_ref()
            .map(|enclosing| enclosing.workspace.as_path());
        let workspace = workspace::choose(options.workspace.as_deref(), around)?;
        let policy = match &options.pinned {
            Some(sources) => Policy::from_sources(sources)?,
            None => policy_files::load(chosen.as_deref(), &workspace, enclosing.as_ref())?,
        };
        let home = env::home_dir().map(|home| resolve(&home));
        let state_dir = state_dir_under(enclosing.as_ref())?;
        let audit = &policy.settings().audit;
        let written = audit
            .file
            .as_deref()
            .map(|file| expand(file, &state_dir, home.as_deref()));
        let audit_file = options
            .audit
            .as_deref()
            .map(path::absolute)
            .transpose()?
            .or(written);
        let audit_chosen = audit_file.is_some();
        let audit_file = audit_file.unwrap_or_else(|| state_dir.join("audit.jsonl"));

        let audit_target = match audit_chosen || audit_file.is_symlink() {
            true => resolve(&audit_file),
            false => audit_file.clone(),
        };

        let mut protected = protected_state(&state_dir, &workspace, audit.keep);
        protected.push(PathBuf::from(SYSTEM_POLICY));
        protected.extend(
            user_policy()
                .iter()
                .chain(&chosen)
                .map(|file| resolve(file)),
        );
        protected.extend(approver_files(&policy.settings().approvals.command));
        for file in policy_files::protected(&policy) {
            if !protected.contains(&file) {
                protected.push(file);
            }
        }
        // `/dev/stderr` and the like are every command's to write.
        let is_device = audit_file.starts_with("/dev") && !audit_file.starts_with("/dev/shm");
        protected.extend((!is_device).then(|| audit_target.clone()));
        // A policy or log on a pipe or a terminal is nothing that a command could change.
        let is_stream = |p: &PathBuf| fs::metadata(p).is_ok_and(|m| !m.is_file() && !m.is_dir());
        protected.retain(|path| !is_stream(path) && !path.starts_with("/proc"));

        super::secret_scope::announce(&policy, &workspace, &state_dir, enclosing.as_ref());
        Ok(Self {
            audit_allowed: options.audit_allowed || audit.allowed,
            task: super::task::choose(options.task.as_deref(), enclosing.as_ref()),
            policy,
            workspace,
            home,
            state_dir,
            audit_file,
            audit_target,
            audit_chosen,
            protected,
            enclosing,
        })
    }

    /// How the protected paths start that an execgate inside the tree has to write to.
    pub fn shared_paths(&self) -> Vec<PathBuf> {
        shared_state(&self.state_dir)
            .chain([self.audit_target.clone()])
            .collect()
    }

    pub fn context<'a>(&'a self, host: &'a dyn Host) -> Context<'a> {
        Context {
            workspace: &self.workspace,
            home: self.home.as_deref(),
            protected: &self.protected,
            host,
        }
    }
}

/// The approver's program and scripts, which whoever could change them could make say yes.
/// Those of the system's packages are left out, so that they can be upgraded.
fn approver_files(command: &[String]) -> Vec<PathBuf> {
    let named = command.iter().filter(|word| word.contains('/'));
    let program = command.first().filter(|word| !word.contains('/'));
    let files = (named.map(PathBuf::from)).chain(program.and_then(|name| on_path(name)));
    let is_packaged = |file: &PathBuf| file.starts_with("/usr") && !file.starts_with("/usr/local");
    let files = files
        .filter(|file| file.is_file())
        .map(|file| resolve(&file));
    files.filter(|file| !is_packaged(file)).collect()
}

/// The state folder, for a verb that needs no policy.
pub fn state_dir() -> anyhow::Result<PathBuf> {
    state_dir_under(nesting::describe()?.as_ref())
}

fn state_dir_under(enclosing: Option<&ScopeSettings>) -> anyhow::Result<PathBuf> {
    // An inherited relative folder meant the enclosing execgate's current folder, not ours.
    let given =
        path_var("EXECGATE_STATE_DIR").filter(|folder| enclosing.is_none() || folder.is_absolute());
    let given = given.map(|folder| resolve(&folder));
    match (given, enclosing) {
        (Some(given), Some(enclosing)) if given != enclosing.state_dir => Ok(given),
        (_, Some(enclosing)) => Ok(enclosing.inner_state_dir.clone()),
        (Some(given), None) => Ok(given),
        (None, None) => xdg_folder("XDG_STATE_HOME", ".local/state")
            .map(|folder| resolve(&folder))
            .context("there is no home folder to keep state in; set EXECGATE_STATE_DIR"),
    }
}

/// How the paths in a state folder start that an execgate inside the tree has to write to.
pub fn shared_state(state_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let names = ["jobs", "tasks", INNER_SESSIONS, "audit.jsonl"].into_iter();
    names.map(|name| state_dir.join(name))
}

/// The whole state folder, unless other work goes on in it too.
fn protected_state(state_dir: &Path, workspace: &Path, logs_kept: u32) -> Vec<PathBuf> {
    if !workspace.starts_with(state_dir) && !workspace::holds_shared_folder(state_dir) {
        return vec![state_dir.to_owned()];
    }
    let older_logs =
        (1..=logs_kept.min(MAX_PROTECTED_LOGS)).map(|age| format!("audit.jsonl.{age}"));
    let names = STATE_ENTRIES
        .map(String::from)
        .into_iter()
        .chain(older_logs);
    names.map(|name| state_dir.join(name)).collect()
}
