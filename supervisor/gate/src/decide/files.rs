//! Deciding on a change to files.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use execgate_policy::{Action, Decision, FileChange, MatchedRule};
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

use super::active::ActivePolicy;
use super::hidden;
use crate::proc::file_call::FileCall;
use crate::proc::files;
use crate::proc::place::Place;
use crate::proc::rights::Rights;
use crate::proc::view::{self, ProcessView, lossy};

pub const CONFINE_RULE: &str = "confine";
const CONFINED: &str = "`[confine]` in the policy lets nothing be written there. Work in the workspace \
    or a temp folder, or ask the user to add the folder to `writable`, or to set \
    `package_caches = true` for a cache.";

pub fn decide(active: &ActivePolicy, call: &FileCall, caller: &ProcessView) -> Decision {
    let context = &active.context(caller);

    // The index has to know a guarded program before it is moved or changed. Folders and symlinks have
    // execute bits too, so changing one of those also starts the scan.
    let may_be_program =
        |(place, _): (&Place, _)| place.status.is_some_and(|file| file.stx_mode & 0o111 != 0);
    if matches!(call, FileCall::Unseen(_)) || call.places().any(may_be_program) {
        active.index().scan(&active.policy);
    }
    let shared = call.places().filter(|(place, _)| place.is_shared);
    shared.fold(
        hidden::decide(active, call, caller),
        |strictest, (place, with_contents)| {
            let change = FileChange::new(&place.path, with_contents);
            let decision = match active.policy.decide(&Action::FileChange(&change), context) {
                Decision::Allow => Decision::Allow,
                _ if !with_contents && is_own_bookkeeping(active, call, &place.path, caller) => {
                    Decision::Allow
                }
                decision @ (Decision::Warn(_) | Decision::Ask(_) | Decision::Deny(_)) => decision,
            };
            strictest
                .strictest(decision)
                .strictest(confinement(&active.rights, call, place))
        },
    )
}

/// Whether an execgate in the tree is writing its jobs or logs, or making a folder for them.
fn is_own_bookkeeping(
    active: &ActivePolicy,
    call: &FileCall,
    path: &Path,
    caller: &ProcessView,
) -> bool {
    let is_shared = |start: &PathBuf| {
        path.as_os_str()
            .as_bytes()
            .starts_with(start.as_os_str().as_bytes())
            || matches!(call, FileCall::Create { .. }) && start.starts_with(path)
    };
    active.shared.iter().any(is_shared) && is_execgate(caller)
}

pub(super) fn is_execgate(caller: &ProcessView) -> bool {
    let has_spoken = |file| {
        caller
            .roles
            .is_some_and(|roles| roles.lock().execgates.contains(&file))
    };
    view::execgate_file(caller.pid).is_some_and(has_spoken)
}

/// Landlock says only "Permission denied", so what it is sure to refuse is refused here, with the
/// reason. Whatever is let through is still Landlock's to judge.
fn confinement(rights: &Rights, call: &FileCall, place: &Place) -> Decision {
    let folder = || place.path.parent().unwrap_or(&place.path);
    let written = match call {
        _ if rights.may_write(&place.path) || place.is_descriptor => None,
        FileCall::Write { .. } => Some(place.path.as_path()),
        FileCall::Remove(_) | FileCall::Move { .. } => Some(folder()),
        FileCall::Create { .. } => place.status.is_none().then(folder),
        FileCall::ChangeAccess(_) | FileCall::Read(_) | FileCall::Open(_) | FileCall::Unseen(_) => {
            None
        }
    };
    let Some(written) = written else {
        return Decision::Allow;
    };
    // Python tries to cache each module that it imports, and does not mind failing. A refusal would
    // only be noise.
    let is_optional = place.path.iter().any(|part| part == "__pycache__");
    let is_permitted = || {
        rights.act(|| faccessat(AT_FDCWD, written, AccessFlags::W_OK, AtFlags::AT_EACCESS).is_ok())
    };
    if is_optional || is_writable_by_another_path(rights, &place.path) || !is_permitted() {
        return Decision::Allow;
    }
    Decision::Deny(MatchedRule::new(CONFINE_RULE, CONFINED, &[lossy(&place.path)]).into())
}

/// Landlock knows a folder by its inode, and so also where it is mounted again.
fn is_writable_by_another_path(rights: &Rights, path: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| files::identity(&file));
    let above: Vec<_> = path.ancestors().filter_map(identity).collect();
    let covers = |roots: &Vec<PathBuf>| {
        roots
            .iter()
            .filter_map(|root| identity(root))
            .any(|root| above.contains(&root))
    };
    rights.writable.iter().all(covers)
}
