//! Questions about the objects that a repository has.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead};
use std::os::unix::fs::FileExt;
use std::path::Path;

use execgate_gate::proc::rights::Rights;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::process::Git;
use crate::model::RefValue;

/// How far back [`holds`] looks.
const NEWEST_COMMITS: &str = "--max-count=1000";
const MAX_BLOB_BYTES: u64 = 32 << 20;

/// Whether every object that the value reaches is there, or is promised by a partial clone's remote.
pub fn is_whole(git_folder: &Path, rights: &Rights, value: &RefValue) -> bool {
    let ids = match value {
        RefValue::Object(id) => format!("{id}\n"),
        RefValue::Stack(entries) => entries.iter().map(|(id, _)| format!("{id}\n")).collect(),
        RefValue::Symbolic(_) => return true,
    };
    // Like git's own check after a fetch, this stops at what the refs already reach.
    let arguments = [
        "rev-list",
        "--objects",
        "--quiet",
        "--exclude-promisor-objects",
        "--stdin",
        "--not",
        "--all",
    ];
    let git = passing_over_broken_refs(git_folder, rights);
    git.output(&arguments, &ids).is_ok()
}

/// Whether the repository around `folder` holds each content: a file, and the length that counts.
///
/// A yes is certain. A no is also given for a large file, one that a filter changes on its way into
/// git, and one that is neither staged nor in the newest commits of the refs.
pub fn holds(
    folder: &Path,
    rights: &Rights,
    contents: &mut dyn Iterator<Item = (File, u64)>,
) -> Vec<bool> {
    let mut candidates = folder.ancestors().map(|above| above.join(".git"));
    let git_folder = candidates.find(|candidate| candidate.exists());
    let reached = git_folder.and_then(|found| reached_objects(&found, rights).ok());
    let reached = reached.unwrap_or_default();
    let is_reached = |(file, length)| reached.get(&id_like(reached.iter().next()?, &file, length)?);
    contents.map(is_reached).map(|id| id.is_some()).collect()
}

/// The id that a file would have in the repository that `sample` is an id of.
pub(super) fn id_like(sample: &str, file: &File, length: u64) -> Option<String> {
    match sample.len() {
        40 => blob_id::<Sha1>(file, length),
        _ => blob_id::<Sha256>(file, length),
    }
}

pub(super) fn reached_objects(git_folder: &Path, rights: &Rights) -> io::Result<HashSet<String>> {
    let arguments = [
        "rev-list",
        "--objects",
        "--no-object-names",
        "--missing=allow-any",
        NEWEST_COMMITS,
        "--all",
        "--indexed-objects",
    ];
    let git = passing_over_broken_refs(git_folder, rights);
    git.stream(&arguments, "", |output| output.lines().collect())
}

pub(super) fn passing_over_broken_refs<'a>(git_folder: &'a Path, rights: &'a Rights) -> Git<'a> {
    Git::new(git_folder, rights).with_variable("GIT_REF_PARANOIA", "0")
}

fn blob_id<Hash: Digest>(file: &File, length: u64) -> Option<String> {
    let size = usize::try_from(length).ok();
    let mut content = vec![0; size.filter(|_| length <= MAX_BLOB_BYTES)?];
    file.read_exact_at(&mut content, 0).ok()?;
    let header = Hash::new_with_prefix(format!("blob {length}\0"));
    let id = header.chain_update(content).finalize();
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}
