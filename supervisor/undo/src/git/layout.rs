//! What each name in a git folder is for. See gitrepository-layout(5).

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Stores the values that [`super::read_refs`] gives.
    Refs,
    /// The lock of such a file.
    RefLock,
    Reflog,
    /// Objects, and the other stores that only grow until git prunes them.
    Objects,
    Index,
    /// Any other lock or pid file.
    Lock,
    /// All else, such as `config` and `MERGE_HEAD`.
    State,
}

/// What `git status` looks for to tell that an operation is under way.
const OPERATION_MARKS: [&str; 8] = [
    "BISECT_LOG",
    "BISECT_START",
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "REVERT_HEAD",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

/// Whether git would take `folder` for its own, whatever its name. A folder without a `HEAD` costs
/// one system call.
pub fn is_git_folder(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}

/// Whether this git folder belongs to a linked worktree, and so shares most refs with another.
pub(super) fn is_linked(git_folder: &Path) -> bool {
    git_folder.join("commondir").exists()
}

pub(super) fn has_reftable(git_folder: &Path) -> bool {
    git_folder.join("reftable").is_dir()
}

/// `inside` is relative to the nearest git folder.
pub fn part_of(inside: &Path) -> Part {
    let path = inside.as_os_str().as_bytes();
    match path.strip_suffix(b".lock").map(part_of_unlocked) {
        Some(Part::Refs) => Part::RefLock,
        Some(_) => Part::Lock,
        None => part_of_unlocked(path),
    }
}

fn part_of_unlocked(path: &[u8]) -> Part {
    match path {
        // The stash's reflog is the list of its entries.
        b"HEAD" | b"packed-refs" | b"packed-refs.new" | b"logs/refs/stash" => Part::Refs,
        b"index" => Part::Index,
        b"gc.pid" => Part::Lock,
        _ => match path.split(|&byte| byte == b'/').next().unwrap_or(path) {
            b"refs" | b"reftable" => Part::Refs,
            b"logs" => Part::Reflog,
            b"objects" | b"lfs" | b"rr-cache" => Part::Objects,
            // A shared index is written as `sharedindex_XXXXXX`, and then named for its content.
            top if top.starts_with(b"sharedindex") => Part::Objects,
            _ => Part::State,
        },
    }
}

/// Whether this file or ref makes git think that a merge, rebase, am, cherry-pick, revert or
/// bisect is under way.
pub fn marks_operation(inside: &Path) -> bool {
    OPERATION_MARKS.iter().any(|mark| inside.starts_with(mark))
}

/// Whether git only leaves it as a note of its last command, which the next one overwrites. An
/// editor that fetches in the background must not make an undo conflict.
pub fn is_note(path: &Path) -> bool {
    let notes = [
        "FETCH_HEAD",
        "ORIG_HEAD",
        "COMMIT_EDITMSG",
        "TAG_EDITMSG",
        "gc.log",
    ];
    notes.iter().any(|name| path.ends_with(name))
}
