//! Folders for the hooks of one run. A process that prepares a harness inside the tree becomes that
//! harness, so it asks the supervisor for a folder, which can then be cleared up.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::PathBuf;
use std::{env, path};

use anyhow::Result;
use execgate_gate::proc::rights::Credentials;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub const HOOK_FOLDER_PREFIX: &str = "execgate-hooks-";
/// Unlike the temp folder, only root can write to it.
pub const ROOTS_FOLDER: &str = "/run";
/// The harness may be started as another user.
pub const OPEN_FOLDER: u32 = 0o755;

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Serialize)]
pub enum HookPlace {
    Temp,
    Roots,
}

/// They are removed when this is dropped.
#[derive(Default)]
pub struct HookFolders(Vec<TempDir>);

impl HookFolders {
    /// `user` is who will fill it, if that is someone else.
    pub fn make(&mut self, place: HookPlace, user: Option<&Credentials>) -> Result<PathBuf> {
        let parent = match place {
            HookPlace::Temp => path::absolute(env::temp_dir())?,
            HookPlace::Roots => ROOTS_FOLDER.into(),
        };
        let folder = TempDir::with_prefix_in(HOOK_FOLDER_PREFIX, parent)?;
        fs::set_permissions(&folder, Permissions::from_mode(OPEN_FOLDER))?;
        if let Some(user) = user.filter(|_| place == HookPlace::Temp) {
            lchown(&folder, Some(user.uid), Some(user.gid))?;
        }
        let path = folder.path().to_owned();
        self.0.push(folder);
        Ok(path)
    }
}
