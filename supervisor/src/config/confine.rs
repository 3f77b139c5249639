//! From `[gate]` and `[confine]` to what the tree gives up.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use execgate_gate::launch::confine::{Confinement, landlock_gaps};
use execgate_gate::proc::rights::{Credentials, Rights};
use execgate_gate::sys;
use execgate_policy::{Confine, TEMP_FOLDERS};

use super::paths;
use super::setup::Setup;
use super::writable::{main_git_folder, package_caches};
use crate::output::printer::warn;

/// Also returns what that leaves to a tree which runs as `user`.
pub fn prepare(setup: &Setup, user: Option<Credentials>) -> Result<(Confinement, Rights)> {
    let (settings, enclosing) = (setup.policy.settings(), setup.enclosing.as_ref());
    let mut confinement = Confinement::new(&settings.gate, enclosing.is_some())?;
    let mut rights = Rights {
        user,
        writable: Vec::new(),
    };
    let is_inherited = enclosing.is_some_and(|around| around.policy == setup.policy.sources());
    for confine in settings.confine.iter().filter(|_| !is_inherited) {
        confinement.keep_only(&confine.keep_caps);
        if confine.limit_writes {
            let writable = writable_paths(confine, setup, &rights)?;
            confinement.limit_writes(&writable)?;
            rights.writable.push(writable);
        }
    }
    Ok((confinement, rights))
}

fn writable_paths(confine: &Confine, setup: &Setup, rights: &Rights) -> Result<Vec<PathBuf>> {
    let version = sys::process::landlock_version().map_err(|error| {
        anyhow!(
            "[confine] limit_writes needs Landlock, which this kernel does not offer ({error}); \
             enable it, or set limit_writes = false"
        )
    })?;
    let mut writable = vec![setup.workspace.clone(), paths::resolve(&env::temp_dir())];
    writable.extend(TEMP_FOLDERS.map(|folder| paths::resolve(Path::new(folder))));
    writable.extend(main_git_folder(&setup.workspace));
    let expand = |listed: &PathBuf| paths::expand(listed, &setup.workspace, setup.home.as_deref());
    let caches = setup
        .home
        .iter()
        .filter(|_| confine.package_caches)
        .flat_map(|home| package_caches(home, rights));
    let optional = confine.writable_if_present.iter().map(expand).chain(caches);
    writable.extend(optional.filter_map(|path| path.canonicalize().ok()));
    for path in confine.writable.iter().map(expand) {
        let missing = || {
            format!(
                "[confine] writable: cannot use {} (`writable_if_present` may be missing)",
                path.display()
            )
        };
        writable.push(path.canonicalize().with_context(missing)?);
    }
    // Other protected paths are only where a policy could be put for a later run.
    let is_policy = |path: &Path| {
        setup
            .policy
            .sources()
            .iter()
            .any(|s| Path::new(&s.name) == path)
    };
    let is_in_use = |path: &&PathBuf| {
        path.ancestors().take(2).any(|at| at == setup.state_dir)
            || **path == setup.audit_target
            || is_policy(path)
    };
    for protected in setup.protected.iter().filter(is_in_use) {
        let overlaps = |path: &&PathBuf| protected.starts_with(path) || path.starts_with(protected);
        if let Some(path) = writable.iter().find(overlaps) {
            bail!(
                "[confine] cannot protect {} while {} is writable; move one of them",
                protected.display(),
                path.display()
            );
        }
    }
    let gaps = landlock_gaps(version);
    if !gaps.is_empty() {
        warn(&format!(
            "Landlock ABI {version} confines only in part: {}",
            gaps.join("; ")
        ));
    }
    Ok(writable)
}
