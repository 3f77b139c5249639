//! Reads the steps that release 55c36f5 stored, whose journals have version 1. It writes nothing.
//!
//! Such a journal lists the calls that were about to happen, and at its end what they left.
//! `mv d e; rm e/f` gives these records, which [`replay`] follows and [`effect`] sums up:
//!
//! ```text
//! Touch d, Move d e, Outcome d true     d has moved to e
//! Touch e/f, linked as file 2           what began as d/f is about to be removed
//! After e, After e/f none, After d none
//! End
//! ```
//!
//! Beside `journal`, a step's folder holds links named by a number of 40 digits, copies named
//! `N.copy`, and the empty files `undone` and `dropped`.

mod effect;
mod journal;
mod names;
mod replay;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use execgate_gate::proc::rights::Rights;
use rustix::fs::CWD;
use serde::Deserialize;

use crate::files::open_to_read;
use crate::model::TICK;
use crate::model::{Actor, Change, Header, Nanos, Outcome, StepId};
use effect::Effect;
use journal::Record;
use names::NodeId;
use replay::Replay;

const MAX_HEADER_BYTES: u64 = 1 << 20;
const BROKEN_OFF: &str =
    "its journal breaks off: the supervisor was killed, or the store is full or damaged";

/// `line` is the first of the journal.
pub(super) fn header(line: &[u8]) -> Result<Header> {
    #[derive(Deserialize)]
    struct Line {
        version: u32,
        started: Nanos,
        workspace: String,
        task: Option<String>,
        command: Option<String>,
        command_key: Option<String>,
        rights: Rights,
        undoes: Vec<StepId>,
        is_redo: bool,
    }
    let line: Line = serde_json::from_slice(line).context("its header is damaged")?;
    ensure!(line.version == 1, "its version is {}", line.version);
    let actor = match (&line.undoes[..], &line.command) {
        ([], Some(_)) => Actor::Command,
        ([], None) => Actor::Harness,
        // The step that was undone first stays so, and this one stands for it.
        _ if line.is_redo => Actor::Command,
        _ => Actor::Undo,
    };
    Ok(Header {
        beside: Vec::new(),
        started: line.started,
        actor,
        workspace: line.workspace,
        task: line.task,
        part_key: None,
        command: line.command,
        command_key: line.command_key,
        owner: None,
        rights: line.rights,
        undoes: line.undoes,
    })
}

/// `folder` is the step's. For an undo, the steps that it took back are read too.
pub(super) fn outcome(folder: &Path) -> Result<Outcome> {
    let (header, replay) = read(folder)?;
    let Effect {
        changes, mut gaps, ..
    } = Effect::of(&replay, folder, header.started);
    let changes: Vec<_> = changes.into_iter().map(|(change, _)| change).collect();
    gaps.extend((!replay.has_ended).then(|| BROKEN_OFF.to_owned()));
    let taken_from = |&id: &StepId| {
        let other = Some(folder.with_file_name(id.to_string())).filter(|it| !is_undone(it))?;
        Some((id, taken_back(id, &other, &replay, &changes).ok()?))
    };
    let has_taken_back = header.actor.takes_back() && replay.has_ended;
    let took_back = has_taken_back.then(|| header.undoes.iter().filter_map(taken_from).collect());
    Ok(Outcome {
        changes,
        gaps,
        took_back,
        ..Outcome::default()
    })
}

/// Whether an undo of version 1 has taken back all of the step.
pub(super) fn is_undone(folder: &Path) -> bool {
    folder.join("undone").exists()
}

pub(super) fn is_finished(folder: &Path) -> bool {
    open(folder).is_ok_and(|mut file| {
        file.seek(SeekFrom::End(-journal::END_BYTES)).is_ok()
            && matches!(journal::read(&mut file), Some((_, Record::End { .. })))
    })
}

fn open(folder: &Path) -> io::Result<File> {
    open_to_read(CWD, &folder.join("journal"))
}

fn read(folder: &Path) -> Result<(Header, Replay)> {
    let id: StepId = folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .parse()?;
    let (mut journal, mut line) = (BufReader::new(open(folder)?), Vec::new());
    let mut start = journal.by_ref().take(MAX_HEADER_BYTES);
    start.read_until(b'\n', &mut line)?;
    Ok((header(&line)?, Replay::of(id.0, journal)))
}

/// The items of the step `id` that `undo` put back, which itself made the changes `edits`.
fn taken_back(id: StepId, folder: &Path, undo: &Replay, edits: &[Change]) -> Result<Vec<u32>> {
    let (header, replay) = read(folder)?;
    let began = id.0.cast_signed().saturating_mul(TICK);
    let edits = edits
        .iter()
        .filter_map(|it| Some((it.left_at(), it.after.as_ref()?.status)));
    let edits: HashMap<_, _> = edits.collect();
    let is_back_at = |change: &Change, path: &Path| {
        // An undo did not note a folder that it only moved back, or gave its old mode.
        let folder = change
            .before
            .as_ref()
            .map(|it| it.status)
            .filter(|it| it.is_folder());
        let both = folder.zip(edits.get(path));
        undo.restored
            .get(path)
            .is_some_and(|&before| before <= began)
            || both.is_some_and(|(old, now)| (old.number(), old.mode) == (now.number(), now.mode))
    };
    let changes = Effect::of(&replay, folder, header.started).changes;
    let is_back = |(change, node): &&(Change, NodeId)| {
        let places = [&change.path, &home(&replay, *node)];
        change.before.is_some() && places.iter().any(|path| is_back_at(change, path))
    };
    // What the step made in the place of an old thing went when that came back.
    let back: HashSet<_> = changes.iter().filter(is_back).map(|it| it.1).collect();
    let items = (0..).zip(&changes).filter(|(_, it)| back.contains(&it.1));
    Ok(items.map(|(item, _)| item).collect())
}

/// Where an old node belongs while the folders above it stay where the step moved them.
fn home(replay: &Replay, node: NodeId) -> PathBuf {
    let names = &replay.names;
    let (mut folder, mut inside) = (names[node].first.0, vec![&names[node].first.1]);
    while names.is_gone(folder) {
        inside.push(&names[folder].first.1);
        folder = names[folder].first.0;
    }
    let mut path = names.path_now(folder);
    path.extend(inside.into_iter().rev());
    path
}
