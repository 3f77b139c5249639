//! Which of some values a person has committed. The log tells the agent's commits from theirs.

use std::collections::BTreeSet;
use std::path::Path;

use execgate_gate::proc::rights::Rights;

use crate::git::{last_commits, values_in_commit};
use crate::log::{Progress, Step, Store};
use crate::model::{RefChange, RefValue, Role, SECOND};

/// Those of `values` that are in the last commit, and were before the agent's commits began. None if
/// there is no commit from before those. `first` is a pathspec for the files to search first.
pub fn committed_values(
    store: Option<&Store>,
    git_folder: &Path,
    values: &[String],
    first: &str,
    rights: &Rights,
) -> Option<BTreeSet<String>> {
    let commits = last_commits(git_folder, rights);
    let (last, _) = commits.first()?;
    let found = values_in_commit(git_folder, last, values, first, rights);
    let Some(store) = store.filter(|_| !found.is_empty()) else {
        return Some(found);
    };
    let log = store.load().unwrap_or_default();
    let is_agents = |(id, second): &&(String, i64)| {
        (log.steps.iter()).any(|step| may_have_committed(step, id, *second))
    };
    let (own, _) = commits.iter().find(|commit| !is_agents(commit))?;
    Some(match own == last {
        true => found,
        false => values_in_commit(git_folder, own, &Vec::from_iter(found), first, rights),
    })
}

fn may_have_committed(step: &Step, id: &str, second: i64) -> bool {
    let is_during = step.header.started / SECOND <= second
        && (step.progress == Progress::Open || second <= step.time_at(step.last()) / SECOND);
    if !is_during || step.header.actor.takes_back() {
        return false;
    }
    // Refs are listed only once a step has ended, and not for a repository that it made.
    let mut has_sign = false;
    let rest = step.scan(&mut |change| {
        has_sign |= change.path.ends_with("COMMIT_EDITMSG") && change.after.is_some()
            || matches!(change.role, Role::GitRepository(_));
    });
    let moved_from = |change: &RefChange| match (&change.before, &change.after) {
        (Some(RefValue::Object(old)), Some(_)) => Some(old.clone()),
        _ => None,
    };
    let earlier = Vec::from_iter(rest.refs.iter().filter_map(moved_from));
    (has_sign || !earlier.is_empty()) && !earlier.iter().any(|old| old == id)
}
