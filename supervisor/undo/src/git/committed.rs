//! Which of some values are in the files of the last commit.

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

/// None if there is no commit. `first` is a pathspec for the files that are most likely to hold a
/// value. No value is empty or has a line break.
pub fn committed_values(
    git_folder: &Path,
    values: &[String],
    first: &str,
    rights: &Rights,
) -> Option<BTreeSet<String>> {
    let git = Git::new(git_folder, rights);
    git.output(&["rev-parse", "--verify", HEAD], "").ok()?;
    let mut found = BTreeSet::new();
    let mut search = |git: &Git, files: &[&str]| {
        let arguments = [&Vec::from_iter(GREP.split(' ')), &[HEAD, "--"][..], files].concat();
        let collect = |output: &mut dyn BufRead| {
            found.extend(output.lines().map_while(Result::ok));
            Ok(())
        };
        // Git also fails when it finds nothing.
        git.stream(&arguments, &values.join("\n"), collect).ok();
    };
    search(&git, &[first]);
    search(&git.with_time_limit(TIME_LIMIT), &[]);
    Some(found)
}
