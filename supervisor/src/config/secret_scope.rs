//! Whose secrets this process hides. Loading a `Setup` settles that, so nothing that is logged
//! afterwards can be missed.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use execgate_gate::nesting::ScopeSettings;
use execgate_policy::{Policy, SecretSettings};

static ANNOUNCED: Mutex<Option<SecretScope>> = Mutex::new(None);

#[derive(Clone, Default, PartialEq)]
pub struct SecretScope {
    pub settings: SecretSettings,
    pub workspace: Option<PathBuf>,
    /// The outermost supervisor's.
    pub state_dir: Option<PathBuf>,
    pub is_inside_tree: bool,
}

pub fn announce(
    policy: &Policy,
    workspace: &Path,
    state_dir: &Path,
    enclosing: Option<&ScopeSettings>,
) {
    *ANNOUNCED.lock().unwrap_or_else(PoisonError::into_inner) = Some(SecretScope {
        settings: policy.settings().secrets.clone(),
        workspace: Some(workspace.to_owned()),
        state_dir: Some(
            enclosing
                .map_or(state_dir, |around| &around.state_dir)
                .to_owned(),
        ),
        is_inside_tree: enclosing.is_some(),
    });
}

/// The scope that was announced since the last call.
pub fn take() -> Option<SecretScope> {
    ANNOUNCED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take()
}
