//! Paths from variables, options and policies.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use execgate_gate::proc::files::is_executable;

/// Undo's store, in the state folder.
pub const STEPS_FOLDER: &str = "steps";

pub fn path_var(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// The first executable of this name on `PATH`.
pub fn on_path(program: &str) -> Option<PathBuf> {
    let search = env::var_os("PATH")?;
    let mut candidates = env::split_paths(&search).map(|folder| folder.join(program));
    candidates.find(|file| is_executable(file))
}

/// An XDG base folder. The specification says to ignore a relative one.
pub fn xdg_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let given = path_var(variable).filter(|folder| folder.is_absolute());
    Some(
        given
            .or_else(|| Some(env::home_dir()?.join(under_home)))?
            .join("execgate"),
    )
}

/// The user's own policy file, whether or not it exists.
pub fn user_policy() -> Option<PathBuf> {
    Some(xdg_folder("XDG_CONFIG_HOME", ".config")?.join("policy.toml"))
}

/// An absolute path with symlinks resolved as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path
        .ancestors()
        .filter(|start| start.exists())
        .find_map(|start| {
            let rest = path.strip_prefix(start).ok()?;
            Some(fs::canonicalize(start).ok()?.iter().chain(rest).collect())
        });
    resolved.unwrap_or(path)
}

/// A path from a policy: `~` is the home folder, and a relative one starts at `base`.
pub fn expand(path: &Path, base: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}
