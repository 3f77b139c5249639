//! Looking at old versions without restoring them: `show`, and `undo --into`.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use serde::{Deserialize, Serialize};

use super::{FileNames, Insider, PathProblem, Selection, UndoResult, UndoneStep, text_of};
use crate::apply::{Editor, LiveDisk, carry_out};
use crate::files::PathWalker;
use crate::log::{Progress, Step, Store};
use crate::model::{Change, Kind, Role, Version, database, paths};
use crate::plan::{Action, Choice, DatabaseChange, Operation, Source, Versions};

/// What lay outside the workspace goes into a folder of this name.
const OUTSIDE: &str = "outside-the-workspace";
const SECRET: &str = "it holds secrets, so only the user can look at its old versions; `execgate undo` can still put it back";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct ShowRequest {
    /// With one path, and at most one step.
    pub selection: Selection,
}

/// Writes a file as it was before a step, by default the last one that changed it.
pub fn show(
    store: &Store,
    request: &ShowRequest,
    insider: Option<&Insider>,
    out: &mut dyn Write,
) -> Result<()> {
    let (log, path) = (
        store.load()?,
        request.selection.paths().pop().unwrap_or_default(),
    );
    let (scope, name) = (request.selection.scope(&log, insider)?, path.display());
    let is_it = |change: &&Change| {
        let is_of_it = change.role == Role::Database && database::main_file(&change.path) == path;
        change.role != Role::UnchangedDatabase && change.paths().any(|own| own == path) || is_of_it
    };
    let changes = scope.iter().flat_map(|&step| {
        step.outcome()
            .changes
            .iter()
            .filter(is_it)
            .map(move |change| (step, change))
    });
    // What was under this name comes before what was moved to it.
    let newest = changes.max_by_key(|(step, change)| {
        (
            step.last().min(change.at),
            step.id,
            change.path == path && change.before.is_some(),
        )
    });
    let Some((step, change)) = newest else {
        bail!("no step that is meant has changed {name}; `execgate changes` lists the steps");
    };
    let old = step
        .outcome()
        .changes
        .iter()
        .find(|own| own.path == path && own.before.is_some())
        .unwrap_or(change);
    let version = old
        .before
        .as_ref()
        .with_context(|| format!("{name} did not exist before step {}", step.id))?;
    ensure!(
        !version.status.is_folder(),
        "{name} was a folder; `execgate changes {name}` lists what was in it"
    );
    ensure!(
        !is_withheld(&old.path, &FileNames::of(&log), insider),
        "{name}: {SECRET}"
    );
    let disk = LiveDisk::new(step.header.rights.clone(), PathWalker::default());
    let versions = Versions::new(&log, &disk, step.id.0);
    if let Some(database) = DatabaseChange::of(step, old).filter(|it| it.found_wal().is_some()) {
        let sources = database.sources_before(&versions);
        disk.write_database(
            &sources.with_context(|| format!("{name} was not kept"))?,
            out,
        )?;
        return Ok(());
    }
    let source = versions.find(step, old, version);
    match source.with_context(|| format!("{name} was not kept"))? {
        Source::Target(target) => out.write_all(paths::bytes(&target))?,
        Source::Nothing => {}
        source @ (Source::Stored { .. } | Source::Disk { .. } | Source::Text(_)) => {
            let (file, length) = disk.open(&source)?;
            io::copy(&mut file.take(length), out)?;
        }
    }
    Ok(())
}

fn is_withheld(path: &Path, names: &FileNames, insider: Option<&Insider>) -> bool {
    insider.is_some_and(|asker| names.all(path).iter().any(|name| (asker.is_secret)(name)))
}

/// Where the old version of `change` goes in `folder`.
fn place_in(folder: &Path, step: &Step, change: &Change) -> PathBuf {
    let mut place = folder.to_owned();
    match change.path.strip_prefix(&step.header.workspace) {
        _ if step.progress == Progress::Unreadable => place.extend(change.path.file_name()),
        Ok(inside) => place.extend(paths::names(inside)),
        Err(_) => place.extend(
            [OUTSIDE.as_ref()]
                .into_iter()
                .chain(paths::names(&change.path)),
        ),
    }
    place
}

/// Writes the oldest chosen version of each path into `folder`, and replaces nothing there.
pub(super) fn write_into(
    folder: &Path,
    choice: &Choice,
    versions: &Versions,
    is_dry_run: bool,
    insider: Option<&Insider>,
) -> Result<UndoResult> {
    // The policy has to be asked about the very path that is written.
    let is_plain = |part| matches!(part, Component::RootDir | Component::Normal(_));
    ensure!(
        folder.is_absolute() && folder.components().all(is_plain),
        "the folder's path is not resolved"
    );
    let rights = insider
        .map(|asker| asker.rights.clone())
        .unwrap_or_default();
    let exists = |path: &Path| rights.act(|| path.symlink_metadata().is_ok());
    let mut changes: Vec<_> = choice
        .picks
        .iter()
        .filter_map(|pick| Some((pick.step, pick.change()?)))
        .collect();
    changes.sort_by_key(|(_, change)| (change.at, change.before.is_none()));
    let mut oldest = BTreeMap::<PathBuf, Option<(&Step, &Change, &Version)>>::new();
    for &(step, change) in &changes {
        oldest
            .entry(place_in(folder, step, change))
            .or_insert(change.before.as_deref().map(|old| (step, change, old)));
    }
    let steps = choice
        .steps
        .iter()
        .rev()
        .filter_map(|&id| versions.log.step(id));
    let mut result = UndoResult {
        dry_run: is_dry_run,
        undone: steps.map(UndoneStep::of).collect(),
        ..UndoResult::default()
    };
    let (mut actions, names) = (BTreeMap::new(), FileNames::of(versions.log));
    // Deepest first, so that a name which was a file and also a folder is a folder here.
    for (mut path, (step, change, old)) in oldest
        .into_iter()
        .rev()
        .filter_map(|(path, old)| Some((path, old?)))
    {
        let action = match (old.status.kind(), versions.find(step, change, old)) {
            (Kind::Folder, _) => continue,
            _ if is_withheld(&change.path, &names, insider) => {
                result.failed.push(PathProblem::new(&change.path, SECRET));
                continue;
            }
            (_, Ok(source)) => Action::Put {
                source,
                wanted: old.status,
                replaces: false,
            },
            (_, Err(loss)) => {
                result.unkept.push(PathProblem::new(&change.path, loss));
                continue;
            }
        };
        if actions.contains_key(&path) {
            path.as_mut_os_string().push(format!("~{}", step.id));
        }
        let is_missing = |above: &&Path| !actions.contains_key(*above) && !exists(above);
        let missing = Vec::from_iter(
            path.ancestors()
                .skip(1)
                .take_while(is_missing)
                .map(PathBuf::from),
        );
        actions.extend(
            missing
                .into_iter()
                .map(|above| (above, Action::MakeFolder(0o777))),
        );
        result.restored.push(text_of(&path));
        actions.insert(path, action);
    }
    result.restored.reverse();
    if let Some(why) = insider.and_then(|asker| {
        actions
            .keys()
            .find_map(|path| (asker.protection)(path, false))
    }) {
        bail!("{why}");
    }
    if let Some(path) = result.restored.iter().find(|path| exists(path.as_ref())) {
        bail!("{path} is there already, and --into replaces nothing; name an empty folder");
    }
    let operations = Vec::from_iter(
        actions
            .into_iter()
            .map(|(path, action)| Operation { path, action })
            .filter(|_| !is_dry_run),
    );
    for (path, error) in carry_out(&operations, &mut Editor::new(rights, None), &mut |_, _| {}) {
        result
            .restored
            .retain(|done| !Path::new(done).starts_with(&path));
        result.failed.push(PathProblem::new(&path, error));
    }
    result.restored_count = result.restored.len();
    Ok(result)
}
