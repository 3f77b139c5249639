//! Hooks in the system's settings, which Gemini CLI reads only if nobody but root could change them.

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use serde::Deserialize;

use super::{OPEN_FILE, Prepared};
use crate::config::paths::{path_var, resolve};
use crate::config::this_program;
use crate::integrations::hook::install;
use crate::outermost::hook_folders::{HookPlace, ROOTS_FOLDER};

const OTHERS_WRITE: u32 = 0o022;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SystemFile {
    /// Names the file.
    pub(super) variable: String,
    /// Without that, the file is beside the one that this names, or else in `folder`.
    beside_variable: String,
    folder: PathBuf,
    /// A file with only the hooks, which the packages put under execgate's prefix.
    packaged: PathBuf,
}

impl SystemFile {
    /// Root gets a copy of the system's file with the hooks added. Others get the packaged file.
    pub(super) fn deliver(
        &self,
        name: &str,
        hooks_in: impl Fn(&str) -> Result<String>,
        to: &mut Prepared,
    ) -> Result<()> {
        let beside = || Some(path_var(&self.beside_variable)?.with_file_name(name));
        let systems = path_var(&self.variable).or_else(beside);
        let systems = systems.unwrap_or_else(|| self.folder.join(name));
        // Left in force, such a file gets the harness's own complaint.
        ensure!(
            !systems.exists() || is_roots(&systems),
            "others than root can change {}",
            systems.display()
        );
        let file = if Uid::effective().is_root() && is_roots(ROOTS_FOLDER.as_ref()) {
            let copy = to.make_folder(HookPlace::Roots)?.join(name);
            write_copy(&systems, &copy, hooks_in)
                .with_context(|| format!("cannot add to a copy of {}", systems.display()))?;
            copy
        } else {
            let program = resolve(this_program::path()?.as_ref());
            let packaged = program.ancestors().nth(2).map(|at| at.join(&self.packaged));
            let usable = packaged.filter(|file| !systems.exists() && is_roots(file));
            usable.context("it takes hooks for one run only from a file that root owns")?
        };
        to.set(&self.variable, file);
        Ok(())
    }
}

/// The copy can be read by the same users as the original, which may hold secrets.
fn write_copy(original: &Path, copy: &Path, edit: impl Fn(&str) -> Result<String>) -> Result<()> {
    let text = edit(&install::read(original)?)?;
    let (mode, group) =
        fs::metadata(original).map_or((OPEN_FILE, 0), |old| (old.mode(), old.gid()));
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(copy)?;
    file.write_all(text.as_bytes())?;
    fchown(&file, None, Some(group))?;
    Ok(file.set_permissions(Permissions::from_mode(mode))?)
}

/// Whether the path exists, and only root can change it or a folder above it.
fn is_roots(path: &Path) -> bool {
    let is_roots = |path: &Path| {
        fs::metadata(path).is_ok_and(|found| found.uid() == 0 && found.mode() & OTHERS_WRITE == 0)
    };
    resolve(path).ancestors().all(is_roots)
}
