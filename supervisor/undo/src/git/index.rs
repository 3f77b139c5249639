//! Tells a change to what git has staged from the rewrite that `git status` does.

use std::io::{self, BufRead};
use std::path::Path;

use execgate_gate::proc::rights::Rights;
use xxhash_rust::xxh3::Xxh3Default;

use super::process::Git;

const ASSUME_UNCHANGED: u32 = 1 << 15;
const INTENT_TO_ADD: u32 = 1 << 29;
const SKIP_WORKTREE: u32 = 1 << 30;

/// A digest of the paths, modes, ids, stages and flags in an index that lies in its git folder.
/// None if it cannot be read.
pub fn staged(index: &Path, rights: &Rights) -> Option<u64> {
    // Git takes a missing index for an empty one.
    let git_folder = index.parent().filter(|_| index.is_file())?;
    let git = Git::new(git_folder, rights).with_variable("GIT_INDEX_FILE", index);
    // Only `--debug` tells an intent to add from an empty file.
    let arguments = ["ls-files", "--stage", "--debug", "-z"];
    git.stream(&arguments, "", digest_entries).ok()
}

fn digest_entries(output: &mut dyn BufRead) -> io::Result<u64> {
    let (mut hasher, mut entry) = (Xxh3Default::new(), Vec::new());
    while output.read_until(0, &mut entry)? > 0 {
        let flags = read_flags(output)? & (ASSUME_UNCHANGED | INTENT_TO_ADD | SKIP_WORKTREE);
        hasher.update(&entry);
        hasher.update(&flags.to_le_bytes());
        entry.clear();
    }
    Ok(hasher.digest())
}

/// Passes over the lines of cached file status after an entry, which end with its flags in hex.
fn read_flags(output: &mut dyn BufRead) -> io::Result<u32> {
    for line in output.lines() {
        if let Some((_, flags)) = line?.split_once("\tflags: ") {
            return u32::from_str_radix(flags, 16).map_err(io::Error::other);
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
