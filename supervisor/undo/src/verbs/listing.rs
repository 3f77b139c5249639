//! What steps changed, as `changes` and `report` show it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::{FileNames, Insider, MAX_FILES_FOR_INSIDER, Selection, text_of, timestamp};
use crate::apply::LiveDisk;
use crate::files::PathWalker;
use crate::log::{Log, Progress, Step, Store};
use crate::model::{
    Actor, Change, ChangeCounts, ChangeKind, ChangedFolders, Content, Loss, RefChange, RefValue,
    Role, Version, database, paths,
};
use crate::plan::Versions;

const MAX_DIFF_FILE_BYTES: u64 = 1 << 20;
/// No more diffs are made for a step that has so much of them.
const MAX_DIFF_BYTES: usize = 8 << 20;
const DIFF_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct ListRequest {
    pub selection: Selection,
    pub with_diffs: bool,
    /// The most steps to list.
    pub limit: Option<usize>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Listing {
    /// Newest first.
    pub steps: Vec<StepSummary>,
    /// The names and times of the marks, oldest first.
    pub marks: Vec<(String, Timestamp)>,
    /// At most so many older steps are left out.
    pub omitted: usize,
    pub warnings: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct StepSummary {
    pub step: String,
    pub task: Option<String>,
    pub time: Timestamp,
    /// None for what the harness did by itself.
    pub command: Option<String>,
    pub command_key: Option<String>,
    /// See [`crate::model::Header::part_key`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_key: Option<String>,
    pub actor: Actor,
    /// The newest mark before it.
    pub mark: Option<String>,
    pub workspace: String,
    /// False if it may have changed more than `files`; `notes` say why.
    pub complete: bool,
    pub running: bool,
    pub undone: bool,
    /// The steps that it took back, if it is an undo.
    pub undoes: Vec<String>,
    pub notes: Vec<String>,
    pub counts: ChangeCounts,
    /// By path. From inside a supervised tree there may be fewer than `counts` has.
    pub files: Vec<ChangedFile>,
    pub refs: Vec<ChangedRef>,
}

#[derive(Deserialize, Serialize)]
pub struct ChangedFile {
    /// Where it was before the step.
    pub path: String,
    pub change: ChangeKind,
    pub kept: bool,
    /// Its old size, or that of a created file.
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folder: bool,
    /// Whether it is one of git's own files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub git: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// Why it was not kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The hunks of a unified diff, from the old content to what the step left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// A value is a commit's id, or the name of another ref. For the stash it is the newest entry's.
#[derive(Deserialize, Serialize)]
pub struct ChangedRef {
    pub repository: String,
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl ChangedRef {
    pub(super) fn new(
        repository: &Path,
        name: &str,
        from: Option<&RefValue>,
        to: Option<&RefValue>,
    ) -> Self {
        let text = |value: &RefValue| match value {
            RefValue::Object(text) | RefValue::Symbolic(text) => Some(text.clone()),
            RefValue::Stack(entries) => entries.first().map(|(id, _)| id.clone()),
        };
        Self {
            repository: text_of(repository),
            name: name.to_owned(),
            from: from.and_then(text),
            to: to.and_then(text),
        }
    }
}

impl ChangedFile {
    /// Whether its loss means that of a whole repository.
    pub fn is_repository_gone(&self) -> bool {
        self.change == ChangeKind::Deleted && self.path.ends_with("/.git/HEAD")
    }
}

/// `may_diff` is given every name that a file has had, and the two texts that are to be compared.
pub fn list(
    store: &Store,
    request: &ListRequest,
    insider: Option<&Insider>,
    may_diff: &dyn Fn(&[PathBuf], [&str; 2]) -> bool,
) -> Result<Listing> {
    let (log, paths) = (store.load()?, request.selection.paths());
    let names = FileNames::of(&log);
    let may_diff = |path: &Path, texts: [&str; 2]| may_diff(&names.all(path), texts);
    let with_diffs = request.with_diffs.then_some(&may_diff as &DiffCheck);
    let mut steps = request.selection.scope(&log, insider)?;
    let marks: Vec<_> = request.selection.marks(&log, insider).collect();
    let name = |mark: &Step| mark.header.command.clone().unwrap_or_default();
    let mut listing = Listing {
        marks: marks
            .iter()
            .map(|mark| (name(mark), timestamp(mark.header.started)))
            .collect(),
        warnings: log.too_new.iter().map(|(_, why)| why.clone()).collect(),
        ..Listing::default()
    };
    let mut room = insider.map_or(usize::MAX, |_| MAX_FILES_FOR_INSIDER);
    // One view serves all steps, so it has the least rights of any.
    let limited = steps
        .iter()
        .rev()
        .map(|step| &step.header.rights)
        .find(|rights| rights.user.is_some());
    let disk = LiveDisk::new(limited.cloned().unwrap_or_default(), PathWalker::default());
    let oldest = request
        .limit
        .filter(|_| paths.is_empty())
        .map_or(0, |limit| steps.len().saturating_sub(limit));
    let versions = Versions::new(&log, &disk, steps.get(oldest).map_or(0, |step| step.id.0));
    while request
        .limit
        .is_none_or(|limit| listing.steps.len() < limit)
        && let Some(step) = steps.pop()
    {
        let mut summary = summarise(&log, step, &paths, &versions, with_diffs, room);
        let earlier = marks[..marks.partition_point(|mark| mark.id < step.id)].last();
        summary.mark = earlier.map(|mark| name(mark));
        let has_more_to_say = !summary.complete || !summary.undoes.is_empty();
        if summary.counts.total() > 0 || has_more_to_say && paths.is_empty() {
            room -= summary.files.len();
            listing.steps.push(summary);
        }
    }
    listing.omitted = steps.len();
    Ok(listing)
}

fn summarise(
    log: &Log,
    step: &Step,
    paths: &[PathBuf],
    versions: &Versions,
    with_diffs: Option<&DiffCheck>,
    room: usize,
) -> StepSummary {
    let (header, mut folders) = (&step.header, ChangedFolders::default());
    step.scan(&mut |change| folders.add(change));
    let is_meant =
        |path: &Path| paths.is_empty() || paths.iter().any(|named| paths::lies_in(path, named));
    let (mut files, mut counts, mut diff_bytes) = (Vec::new(), ChangeCounts::default(), 0);
    counts.step = Some(step.id.to_string());
    // A moved folder has changed what lies in it too.
    let carries = |change: &Change| {
        change.moves_folder()
            && change
                .paths()
                .any(|end| paths.iter().any(|named| paths::lies_in(named, end)))
    };
    let outcome = step.scan(&mut |change| {
        let is_of_meant = change.role.is_database() && is_meant(database::main_file(&change.path));
        if !(folders.shows(change)
            && (change.paths().any(is_meant) || is_of_meant || carries(change)))
        {
            return;
        }
        let loss = loss_of(step, change, versions);
        counts.add(change.kind(), loss.is_none());
        let Some(version) = change
            .before
            .as_ref()
            .or(change.after.as_ref())
            .filter(|_| files.len() < room)
        else {
            return;
        };
        let wants_diff = with_diffs
            .filter(|_| diff_bytes < MAX_DIFF_BYTES && !is_gits(&change.path, change.role));
        let diff = wants_diff.and_then(|may_diff| diff(step, change, versions, may_diff));
        diff_bytes += diff.as_ref().map_or(0, String::len);
        files.push(ChangedFile {
            path: text_of(&change.path),
            change: change.kind(),
            kept: loss.is_none(),
            bytes: Some(version.status.size)
                .filter(|&size| !version.status.is_folder() && size < u64::MAX)
                .unwrap_or(0),
            folder: version.status.is_folder(),
            git: is_gits(&change.path, change.role),
            to: change.is_move.then(|| text_of(change.left_at())),
            reason: loss.map(|loss| loss.to_string()),
            diff,
        });
    });
    let refs = outcome
        .refs
        .iter()
        .filter(|change| is_meant(&change.path()));
    let describe = |one: &RefChange| {
        ChangedRef::new(
            &one.repository,
            &one.name,
            one.before.as_ref(),
            one.after.as_ref(),
        )
    };
    let refs: Vec<_> = refs.map(describe).collect();
    refs.iter()
        .for_each(|_| counts.add(ChangeKind::Modified, true));
    StepSummary {
        step: step.id.to_string(),
        task: header.task.clone(),
        part_key: header.part_key.clone(),
        time: timestamp(header.started),
        command: header.command.clone(),
        command_key: header.command_key.clone(),
        actor: header.actor,
        mark: None,
        workspace: header.workspace.clone(),
        complete: outcome.gaps.is_empty(),
        running: step.is_live || step.progress == Progress::Open,
        undone: log.is_undone(step),
        undoes: header.undoes.iter().map(ToString::to_string).collect(),
        notes: outcome.gaps.clone(),
        counts,
        files,
        refs,
    }
}

/// A git folder itself is shown like any other folder.
pub(super) fn is_gits(path: &Path, role: Role) -> bool {
    let is_inside = || paths::names(path).rev().skip(1).any(|name| name == ".git");
    !matches!(role, Role::GitRepository(_)) && role.is_gits() || is_inside()
}

/// Looks in the store, so that nothing is claimed that is not there.
pub(super) fn loss_of(step: &Step, change: &Change, versions: &Versions) -> Option<Loss> {
    /// To read a larger copy would make a listing slow. An undo reads them all.
    const MAX_VERIFIED_BYTES: u64 = 4096;
    let old = change.before.as_ref()?;
    let found = match &old.content {
        Content::NotStored
        | Content::Prefix
        | Content::Wal(_)
        | Content::Lost(Loss::LinkedBack) => return None,
        _ if old.status.size <= MAX_VERIFIED_BYTES => versions.verified(step, old),
        Content::Copy(_) | Content::Link(_) | Content::Target(_) | Content::Lost(_) => {
            versions.stored(step, old)
        }
    };
    // What a server goes on writing leaves it the same database.
    let later = Some(Loss::WrittenLater).filter(|_| !change.role.is_database());
    found.map_or_else(Some, |(_, altered)| altered.and(later))
}

type DiffCheck<'a> = dyn Fn(&Path, [&str; 2]) -> bool + 'a;

fn diff(step: &Step, change: &Change, versions: &Versions, may_diff: &DiffCheck) -> Option<String> {
    let is_unwritten = |old: &Version| old.content == Content::NotStored;
    change
        .before
        .as_ref()
        .is_none_or(|old| !is_unwritten(old))
        .then_some(())?;
    let side =
        |version: &Option<Box<Version>>| match version.as_ref().filter(|it| it.status.is_file()) {
            None => Some(String::new()),
            Some(file) if file.status.size > MAX_DIFF_FILE_BYTES => None,
            Some(file) => {
                Some(String::from_utf8_lossy(&versions.text_of(step, change, file)?).into_owned())
            }
        };
    let (old, new) = (side(&change.before)?, side(&change.after)?);
    may_diff(&change.path, [&old, &new]).then_some(())?;
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&old, &new);
    Some(diff.unified_diff().to_string()).filter(|hunks| !hunks.is_empty())
}
