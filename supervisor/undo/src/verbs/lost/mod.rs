//! What a task has come to: what it lost, and what it made.
//!
//! Content is *lost* if someone other than the task wrote it, the task destroyed it, and it is now
//! neither on disk nor in git. The store may well still have it.
//!
//! ```text
//! echo A=1 > .env      the old .env is lost
//! echo A=2 > .env      no more is lost, since the task itself wrote A=1
//! cp db.json b.json
//! rm db.json           not lost while b.json holds the same
//! sed -i s/a/b/ x.py   not lost if x.py was committed as it was
//! ```
//!
//! `destroyed.rs` finds the destroyed files, and `survivors.rs` looks for their content.
//! `commits.rs` does both for repositories, branches and the stash.

mod commits;
mod destroyed;
mod net;
mod survivors;

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::listing::loss_of;
use super::{Insider, MAX_FILES_FOR_INSIDER, Selection, text_of, timestamp};
use crate::apply::LiveDisk;
use crate::files::PathWalker;
use crate::log::Store;
use crate::model::{Change, ChangeCounts, ChangeKind, database};
use crate::plan::{DatabaseChange, Versions};
use destroyed::Destroyed;
use survivors::Survivors;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct AftermathRequest {
    /// If it names no task, the steps without one are meant.
    pub selection: Selection,
    /// Earlier steps are left out.
    pub since: Option<Timestamp>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Aftermath {
    pub lost: Vec<Lost>,
    /// Each file once, however often it was touched.
    pub files: Vec<NetChange>,
    pub counts: ChangeCounts,
    pub commits: Vec<Commit>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Lost {
    /// For a branch or the stash, where it would lie as a loose file.
    pub path: String,
    pub step: String,
    pub change: ChangeKind,
    pub kept: bool,
    pub kind: LostKind,
    pub bytes: u64,
    /// Why it was not kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For a branch or the stash: the git folder, and the commit that nothing leads to any more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Whether its place has changed since the step, so that a plain undo would merge or refuse.
    pub changed_since: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LostKind {
    File,
    Database,
    Repository,
    Branch,
    Stash,
}

#[derive(Deserialize, Serialize)]
pub struct NetChange {
    pub path: String,
    pub change: ChangeKind,
}

/// A commit that a step added to a branch.
#[derive(Deserialize, Serialize)]
pub struct Commit {
    pub step: String,
    pub branch: String,
    pub id: String,
    pub subject: String,
}

pub fn aftermath(
    store: &Store,
    request: &AftermathRequest,
    insider: Option<&Insider>,
) -> Result<Aftermath> {
    let log = store.load()?;
    let mut steps = request.selection.scope(&log, insider)?;
    steps.retain(|step| {
        request.selection.has_task_of(&step.header)
            && Some(timestamp(step.header.started)) >= request.since
    });
    // One view serves all steps, so it has the least rights of any.
    let mut all_rights = steps.iter().rev().map(|step| &step.header.rights);
    let rights = all_rights.find(|rights| rights.user.is_some());
    let rights = rights.cloned().unwrap_or_default();
    let disk = LiveDisk::new(rights.clone(), PathWalker::default());
    let versions = Versions::new(&log, &disk, steps.first().map_or(0, |step| step.id.0));

    let survivors = Survivors::new(&steps, &versions, &disk, &rights);
    let mut result = Aftermath {
        lost: commits::lost_repositories(&steps, &survivors),
        files: net::changes(&steps, &versions),
        ..Aftermath::default()
    };
    commits::add_refs(&steps, &survivors, &rights, &mut result);
    let mut files = survivors.without_survivor(destroyed::find(&steps, &versions));
    // If the reply has to be cut, the databases stay.
    files.sort_by_key(|file| !file.change.role.is_database());
    let moves = steps.iter().flat_map(|step| {
        let moves = step.outcome().changes.iter().filter(|it| it.is_move);
        moves.map(|it| ((step.id, it.left_at()), it))
    });
    let moves = HashMap::<_, _>::from_iter(moves);
    let successor = |it: &Destroyed| moves.get(&(it.step.id, it.change.left_at())).copied();
    let lost_files = files
        .iter()
        .map(|file| describe(file, successor(file), &versions));
    result.lost.extend(lost_files);
    for file in &result.files {
        result.counts.add(file.change, true);
    }

    if insider.is_some() {
        if result.lost.len() > MAX_FILES_FOR_INSIDER {
            result.warnings.push(format!(
                "{} files were lost; only a report from outside execgate lists them all",
                result.lost.len()
            ));
        }
        result.lost.truncate(MAX_FILES_FOR_INSIDER);
        result.files.truncate(MAX_FILES_FOR_INSIDER);
    }
    Ok(result)
}

/// `successor` is the move of another file over it, which goes back with it.
fn describe(file: &Destroyed, successor: Option<&Change>, versions: &Versions) -> Lost {
    let Destroyed {
        step, change, old, ..
    } = *file;
    let loss = loss_of(step, change, versions);
    let is_left = |change: &Change| match (versions.disk.version(change.left_at()), &change.after) {
        (Ok(Some(now)), Some(left)) => now.status.is_untouched_since(&left.status),
        (Ok(now), left) => now.is_none() && left.is_none(),
        (Err(_), _) => false,
    };
    let others = step
        .outcome()
        .changes
        .iter()
        .take_while(|_| change.role.is_database());
    let mut side_files =
        others.filter(|it| it.role.is_database() && database::main_file(&it.path) == change.path);
    let has_its_rows = |it: DatabaseChange| {
        it.rows_after()
            .is_some_and(|rows| it.rows_now(versions) == Some(rows))
    };
    let is_as_left = is_left(successor.unwrap_or(change)) && side_files.all(is_left)
        || DatabaseChange::of(step, change).is_some_and(has_its_rows);
    // A later step can change a database through its log alone.
    let is_database = change.role.is_database();
    let has_later_log = is_database && !versions.later(&change.path, change.at).is_empty();
    Lost {
        path: text_of(&change.path),
        step: step.id.to_string(),
        change: match change.kind() {
            ChangeKind::Deleted => ChangeKind::Deleted,
            ChangeKind::Modified | ChangeKind::Moved | ChangeKind::Created => ChangeKind::Modified,
        },
        kept: loss.is_none(),
        kind: match is_database {
            true => LostKind::Database,
            false => LostKind::File,
        },
        bytes: old.status.size,
        reason: loss.map(|loss| loss.to_string()),
        repository: None,
        commit: None,
        changed_since: !is_as_left || has_later_log,
    }
}
