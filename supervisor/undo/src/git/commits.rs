//! Questions about commits, which the report asks.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;

use execgate_gate::proc::rights::Rights;
use rustix::fs::CWD;

use super::objects::{id_like, passing_over_broken_refs, reached_objects};
use crate::files::status_at;
use crate::model::{FILE_CLOCK_LAG, Nanos, SECOND};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Git still has it, until it next prunes.
    Unreached,
    Pruned,
}

fn lines(ids: &[&str]) -> String {
    ids.iter().map(|id| format!("{id}\n")).collect()
}

/// The first parent, the second in which it was made, and the subject.
pub type Description = (Option<String>, i64, String);

/// Describes each of these commits that the repository has.
pub fn describe_commits(
    git_folder: &Path,
    rights: &Rights,
    ids: &[&str],
) -> io::Result<HashMap<String, Description>> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let format = "--format=%H%x00%P%x00%ct%x00%s";
    let arguments = [
        "rev-list",
        "--no-walk",
        "--ignore-missing",
        format,
        "--stdin",
    ];
    let git = passing_over_broken_refs(git_folder, rights);
    let output = git.stream(&arguments, &lines(ids), |output| {
        let mut bytes = Vec::new();
        output.read_to_end(&mut bytes).map(|_| bytes)
    })?;
    let commit = |line: &str| {
        let (id, rest) = line.split_once('\0')?;
        let (parents, rest) = rest.split_once('\0')?;
        let (second, subject) = rest.split_once('\0')?;
        let parent = parents.split_whitespace().next().map(str::to_owned);
        Some((
            id.to_owned(),
            (parent, second.parse().unwrap_or(0), subject.to_owned()),
        ))
    };
    let output = String::from_utf8_lossy(&output);
    Ok(output.lines().filter_map(commit).collect())
}

/// Whether a commit that is dated `second` was made at `time` or later.
pub fn is_made_since(git_folder: &Path, id: &str, second: i64, time: Nanos) -> bool {
    // Within that second, only its file can tell.
    let written = || {
        let (folder, name) = id.split_at_checked(2)?;
        let file = git_folder.join("objects").join(folder).join(name);
        Some(status_at(CWD, &file).ok()??.modified)
    };
    second > time / SECOND
        || second == time / SECOND && written().is_none_or(|it| it + FILE_CLOCK_LAG >= time)
}

/// Those of these commits that no ref leads to.
pub fn unreached_commits(
    git_folder: &Path,
    rights: &Rights,
    ids: &[&str],
) -> io::Result<HashMap<String, Standing>> {
    let present = describe_commits(git_folder, rights, ids)?;
    let arguments = ["rev-list", "--ignore-missing", "--stdin", "--not", "--all"];
    let git = passing_over_broken_refs(git_folder, rights);
    let output = git.output(&arguments, &lines(ids))?;
    let unreached: HashSet<_> = output.lines().collect();
    let standing = |&id: &&str| match present.contains_key(id) {
        true => (unreached.contains(id)).then(|| (id.to_owned(), Standing::Unreached)),
        false => Some((id.to_owned(), Standing::Pruned)),
    };
    Ok(ids.iter().filter_map(standing).collect())
}

/// Whether each file that came with `commit` or its unreached ancestors is in another commit, is
/// staged, or is what `in_work_tree` opens under its name. Only a yes is certain.
pub fn has_all_files_of(
    git_folder: &Path,
    rights: &Rights,
    commit: &str,
    in_work_tree: &dyn Fn(&Path) -> Option<(File, u64)>,
) -> bool {
    let only_files = "--filter=object:type=blob";
    let arguments = [
        "rev-list",
        "--objects",
        only_files,
        "--stdin",
        "--not",
        "--all",
    ];
    let git = passing_over_broken_refs(git_folder, rights);
    let (Ok(listed), Ok(reached)) = (
        git.output(&arguments, &lines(&[commit])),
        reached_objects(git_folder, rights),
    ) else {
        return false;
    };
    // A commit's line has no name.
    let mut files = listed.lines().filter_map(|line| line.split_once(' '));
    files.all(|(id, name)| {
        let on_disk =
            || in_work_tree(name.as_ref()).and_then(|(file, length)| id_like(id, &file, length));
        reached.contains(id) || on_disk().as_deref() == Some(id)
    })
}
