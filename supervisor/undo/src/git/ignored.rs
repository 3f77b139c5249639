//! Which files git would leave out of a commit.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use execgate_gate::proc::rights::Rights;

use super::process::Git;

const TIME_LIMIT: Duration = Duration::from_secs(1);
/// A tracked file is not ignored, but git goes through the whole index for each path to find out.
const MAX_LOOKED_UP: usize = 64;

/// Those of the absolute `paths` that the repository at `root` is known to ignore.
pub fn ignored_paths(root: &Path, paths: &[String], rights: &Rights) -> BTreeSet<String> {
    let folder = root.join(".git");
    let git = Git::new(&folder, rights).with_variable("GIT_WORK_TREE", root);
    let mut arguments = vec!["check-ignore", "-z", "--stdin"];
    arguments.extend((paths.len() > MAX_LOOKED_UP).then_some("--no-index"));
    let mut ignored = BTreeSet::new();
    let collect = |output: &mut dyn BufRead| {
        let listed = output.split(0).map_while(Result::ok);
        ignored.extend(listed.flat_map(String::from_utf8));
        Ok(())
    };
    // Git also fails when it ignores none.
    let git = git.with_time_limit(TIME_LIMIT);
    git.stream(&arguments, &paths.join("\0"), collect).ok();
    ignored
}
