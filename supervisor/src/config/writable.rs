//! The places outside the workspace that ordinary work has to write to.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use execgate_gate::proc::files::{is_executable, open_regular};
use execgate_gate::proc::rights::Rights;
use execgate_gate::sys::trace::Harmless;
use serde::Deserialize;

use super::paths::expand;
use crate::config::data::built_in;

#[derive(Deserialize)]
struct Caches {
    cache: Vec<Cache>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Cache {
    programs: Vec<String>,
    folders: Vec<PathBuf>,
    files: Vec<PathBuf>,
    variables: Vec<String>,
    /// The variables that its paths start with, and their values when they are not set.
    defaults: BTreeMap<String, PathBuf>,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

impl Cache {
    fn place(&self, path: &Path, home: &Path) -> PathBuf {
        let moved = |(name, default): (&String, &PathBuf)| {
            let rest = path.strip_prefix(format!("${name}")).ok()?;
            Some(variable(name).unwrap_or_else(|| default.clone()).join(rest))
        };
        let in_cache_home =
            || Some(variable("XDG_CACHE_HOME")?.join(path.strip_prefix("~/.cache").ok()?));
        let path = self
            .defaults
            .iter()
            .find_map(moved)
            .or_else(in_cache_home)
            .unwrap_or_else(|| path.to_owned());
        expand(&path, home, Some(home))
    }

    fn is_installed(&self) -> bool {
        let search = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&search).any(|folder| {
            self.programs
                .iter()
                .any(|name| is_executable(&folder.join(name)))
        })
    }
}

/// Package managers' caches. A confined program could not make its own, so that is done here.
pub fn package_caches(home: &Path, rights: &Rights) -> Vec<PathBuf> {
    let all: Caches = built_in!("caches");
    let mut paths = Vec::new();
    for cache in all.cache {
        let placed = |paths: &[PathBuf]| {
            paths
                .iter()
                .map(|path| cache.place(path, home))
                .collect::<Vec<_>>()
        };
        let (mut folders, files) = (placed(&cache.folders), placed(&cache.files));
        folders.extend(cache.variables.iter().filter_map(|name| variable(name)));
        if cache.is_installed() {
            rights.act(|| {
                for folder in &folders {
                    fs::create_dir_all(folder).or_log("making a tool's cache folder");
                }
                for file in files.iter().filter(|file| !file.exists()) {
                    File::create_new(file).or_log("making a tool's cache file");
                }
            });
        }
        paths.extend(folders.into_iter().chain(files));
    }
    paths
}

/// The `.git` of the repository that `workspace` is a linked worktree of.
///
/// An earlier agent could have pointed the workspace's `.git` file anywhere, so the repository must
/// point back.
pub fn main_git_folder(workspace: &Path) -> Option<PathBuf> {
    let named_in = |file: &Path, prefix: &str| {
        let mut text = String::new();
        open_regular(file)
            .ok()?
            .take(8192)
            .read_to_string(&mut text)
            .ok()?;
        file.parent()?
            .join(text.strip_prefix(prefix)?.trim())
            .canonicalize()
            .ok()
    };
    let link = workspace.join(".git");
    let own = named_in(&link, "gitdir:").filter(|own| !own.starts_with(workspace))?;
    let shared = own
        .parent()
        .filter(|all| all.ends_with("worktrees"))?
        .parent()?;
    let is_repository = shared.join("objects").is_dir() && shared.join("HEAD").is_file();
    (is_repository && named_in(&own.join("gitdir"), "")? == link).then(|| shared.to_owned())
}
