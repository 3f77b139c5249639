//! Which of some values a person has committed. The log tells the agent's commits from theirs.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;

use execgate_gate::proc::rights::Rights;

use crate::git::{Walk, is_made_since, last_commits, values_in_commits};
use crate::log::{Progress, Step, Store};
use crate::model::{Role, SECOND};

/// So many of a person's commits are searched. The agent may have rebased the newest of them away.
const MAX_SEARCHED: usize = 8;

/// Those of `values` that are in the last commit, and in one that is not the agent's. None if there is
/// no such commit. `first` is a pathspec for the files to search first.
pub fn committed_values(
    store: Option<&Store>,
    git_folder: &Path,
    values: &[String],
    first: &str,
    rights: &Rights,
) -> Option<BTreeSet<String>> {
    let commits = last_commits(git_folder, Walk::FirstParents, rights);
    let (last, _) = commits.first()?;
    let found = values_in_commits(git_folder, &[last], values, first, rights);
    let Some(store) = store.filter(|_| !found.is_empty()) else {
        return Some(found);
    };
    let log = store.load().unwrap_or_default();
    let steps = Vec::from_iter(log.steps.iter().map(|step| (step, OnceCell::new())));
    let is_persons = |(id, second): &&(String, i64)| {
        !steps.iter().any(|(step, known)| {
            is_made_since(git_folder, id, *second, step.header.started)
                && (step.progress == Progress::Open
                    || *second <= step.time_at(step.last()) / SECOND)
                && *known.get_or_init(|| may_have_committed(step))
        })
    };
    let (base, _) = commits.iter().find(is_persons)?;
    if base == last {
        return Some(found);
    }
    let mut searched = BTreeSet::from([base.as_str()]);
    let earlier = last_commits(git_folder, Walk::Reflog, rights);
    for (id, _) in earlier.iter().filter(is_persons) {
        if searched.insert(id) && searched.len() == MAX_SEARCHED {
            break;
        }
    }
    let (searched, found) = (Vec::from_iter(searched), Vec::from_iter(found));
    Some(values_in_commits(
        git_folder, &searched, &found, first, rights,
    ))
}

fn may_have_committed(step: &Step) -> bool {
    // Until a step has ended, its refs are listed as files.
    let mut has_sign = false;
    let rest = step.scan(&mut |change| {
        has_sign |= matches!(change.role, Role::GitState | Role::GitRepository(_))
    });
    (has_sign || !rest.refs.is_empty()) && !step.header.actor.takes_back()
}
