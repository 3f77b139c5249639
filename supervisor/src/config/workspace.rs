//! Which folder is the agent's project.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use execgate_policy::TEMP_FOLDERS;

pub const VARIABLE: &str = "EXECGATE_WORKSPACE";
const PROJECT_VARIABLES: &str = include_str!("project_variables.txt");

/// The folder that `EXECGATE_WORKSPACE` names.
pub fn from_variable() -> Option<PathBuf> {
    super::paths::path_var(VARIABLE)
}

/// The option's folder, else the variable's, else the enclosing execgate's, else the current one.
pub fn choose(option: Option<&Path>, enclosing: Option<&Path>) -> Result<PathBuf> {
    let given = option.map(PathBuf::from).or_else(from_variable);
    match (given, enclosing) {
        // A sandbox may hide it from this process.
        (Some(given), Some(enclosing)) if given == enclosing => Ok(given),
        (Some(given), _) => {
            let source = option.map_or(VARIABLE, |_| "--workspace");
            let named = || format!("cannot use {} as the workspace ({source})", given.display());
            let folder = fs::canonicalize(&given).with_context(named)?;
            ensure!(folder.is_dir(), "{}: it is not a folder", named());
            Ok(folder)
        }
        (None, Some(enclosing)) => Ok(enclosing.to_owned()),
        // Unlike `getcwd`, this has an answer in a deleted folder, so the agent can still leave.
        (None, None) => fs::read_link("/proc/self/cwd").context("execgate needs /proc"),
    }
}

/// The workspace of a shim or hook, which a harness starts wherever the agent happens to be:
/// `EXECGATE_WORKSPACE`, else a project folder that the harness has `named` or put in a variable,
/// else the root of the repository around `cwd`, else `cwd`. None stands for the current folder.
pub fn for_harness(
    named: impl IntoIterator<Item = PathBuf>,
    cwd: Option<&Path>,
) -> Option<PathBuf> {
    let names = PROJECT_VARIABLES.lines().filter(|l| !l.starts_with('#'));
    let variables = names.filter_map(env::var_os).map(PathBuf::from);
    // The agent may have removed any of them.
    let is_there = |folder: &PathBuf| folder.is_dir();
    from_variable()
        .or_else(|| named.into_iter().chain(variables).find(is_there))
        .or_else(|| {
            let start = cwd.map_or(Path::new("/proc/self/cwd"), Path::new);
            let start = start.canonicalize().or_else(|_| fs::read_link(start));
            repository_root(&start.ok().or(cwd.map(PathBuf::from))?)
        })
        .or_else(|| cwd.map(PathBuf::from).filter(is_there))
}

/// A repository of dotfiles, or one made in a folder that everything shares, is nobody's project.
pub fn repository_root(start: &Path) -> Option<PathBuf> {
    let root = start.ancestors().find(|at| at.join(".git").exists())?;
    (!holds_shared_folder(root)).then(|| root.to_owned())
}

/// Whether the resolved `folder` is, or lies above, the home folder or a temp folder.
pub fn holds_shared_folder(folder: &Path) -> bool {
    let shared = TEMP_FOLDERS.into_iter().map(PathBuf::from);
    let shared = shared.chain(env::home_dir()).chain([env::temp_dir()]);
    shared
        .map(|path| path.canonicalize().unwrap_or(path))
        .any(|path| path.starts_with(folder))
}
