//! Finding the secrets that have landed in files which could be committed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use execgate_gate::proc::files::open_regular;

use super::git::GitQuestion;
use super::{Secrets, masker};

/// So many files are read sooner than git can say which of them it ignores.
const FEW_FILES: usize = 64;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
/// A file with a NUL byte this early is no text, and is not read further.
const START_BYTES: u64 = 8 << 10;

impl Secrets {
    /// Those of `paths` that hold secrets, with their names. Only the workspace's ordinary files
    /// count that git does not ignore, and of those the `most` that lie least deep.
    pub fn landed_in(&self, paths: &[PathBuf], most: usize) -> BTreeMap<String, BTreeSet<String>> {
        let search = (!paths.is_empty()).then(|| self.search());
        let Some(search) = search.filter(|search| !search.is_empty()) else {
            return BTreeMap::new();
        };
        let is_ordinary = |path: &&str| self.0.files.is_ordinary(path.as_ref());
        let paths = paths.iter().filter_map(|path| path.to_str());
        let mut paths = Vec::from_iter(paths.filter(is_ordinary).map(str::to_owned));
        paths.sort_unstable();
        paths.dedup();
        let are_few = paths.len() <= FEW_FILES;
        if !are_few {
            let ignored = self.ignored(paths.clone());
            paths.retain(|path| !ignored.contains(path));
            paths.sort_by_cached_key(|path| path.matches('/').count());
        }
        let (mut landed, mut left, mut content) = (BTreeMap::new(), MAX_TOTAL_BYTES, Vec::new());
        for path in paths.into_iter().take(most) {
            if read_text(path.as_ref(), left.min(MAX_FILE_BYTES), &mut content).is_ok() {
                left = left.saturating_sub(content.len() as u64);
                let is_shown = |secret: &_| self.is_committed(secret);
                let (_, names) = masker::mask_whole(&search, &content, &is_shown);
                landed.extend((!names.is_empty()).then_some((path, names)));
            }
        }
        if are_few && !landed.is_empty() {
            let ignored = self.ignored(landed.keys().cloned().collect());
            landed.retain(|path, _| !ignored.contains(path));
        }
        landed
    }

    fn ignored(&self, paths: Vec<String>) -> BTreeSet<String> {
        self.ask_git(GitQuestion::Ignored(paths))
            .unwrap_or_default()
    }
}

/// Git stores a symlink, and not what it leads to.
fn read_text(path: &Path, limit: u64, content: &mut Vec<u8>) -> io::Result<()> {
    content.clear();
    if path.is_symlink() {
        return Ok(());
    }
    let mut file = open_regular(path)?.take(limit);
    let length = file.by_ref().take(START_BYTES).read_to_end(content)?;
    if length as u64 == START_BYTES && !content.contains(&0) {
        file.read_to_end(content)?;
    }
    Ok(())
}
