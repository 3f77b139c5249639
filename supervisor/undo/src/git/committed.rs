//! Which of some values are in the files of some commits.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use execgate_gate::proc::rights::Rights;

use super::HEAD;
use super::process::Git;

/// Output waits for the answer. In a huge repository the search is cut short.
const TIME_LIMIT: Duration = Duration::from_secs(1);
const GREP: &str = "grep -F -I -h -o --no-color --no-line-number --no-column --no-textconv --no-recurse-submodules -f -";

const MAX_COMMITS: &str = "--max-count=2000";

/// A way of going back from the last commit.
#[derive(Clone, Copy)]
pub enum Walk {
    FirstParents,
    /// Through what was checked out before.
    Reflog,
}

/// Newest first, each with the second in which it was made.
pub fn last_commits(git_folder: &Path, walk: Walk, rights: &Rights) -> Vec<(String, i64)> {
    let walk = match walk {
        Walk::FirstParents => "--first-parent",
        Walk::Reflog => "--walk-reflogs",
    };
    let arguments = ["rev-list", walk, "--timestamp", MAX_COMMITS, HEAD, "--"];
    let listed = Git::new(git_folder, rights).output(&arguments, "");
    let commit = |line: &str| {
        let (second, id) = line.split_once(' ')?;
        Some((id.to_owned(), second.parse().ok()?))
    };
    listed
        .unwrap_or_default()
        .lines()
        .filter_map(commit)
        .collect()
}

/// `first` is a pathspec for the files that are most likely to hold a value. No value is empty or has
/// a line break.
pub fn values_in_commits(
    git_folder: &Path,
    commits: &[&str],
    values: &[String],
    first: &str,
    rights: &Rights,
) -> BTreeSet<String> {
    let git = Git::new(git_folder, rights);
    let mut found = BTreeSet::new();
    let mut search = |git: &Git, files: &[&str]| {
        let arguments = [&Vec::from_iter(GREP.split(' ')), commits, &["--"], files].concat();
        let collect = |output: &mut dyn BufRead| {
            found.extend(output.lines().map_while(Result::ok));
            Ok(())
        };
        // Git also fails when it finds nothing.
        git.stream(&arguments, &values.join("\n"), collect).ok();
    };
    search(&git, &[first]);
    search(&git.with_time_limit(TIME_LIMIT), &[]);
    found
}
