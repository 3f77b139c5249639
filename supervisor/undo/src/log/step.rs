//! One step, as it is read from its folder.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::journal::{self, Record, Summary};
use super::observer::Observer;
use super::version1;
use crate::files::{PathWalker, open_to_read, status_at, status_of};
use crate::model::{
    Actor, Change, Content, Header, Loss, Nanos, Outcome, Role, SECOND, StepId, TICK, Tick,
    Version, paths,
};

const MAX_HEADER_BYTES: u64 = 1 << 20;
/// The versions that have left the store, one line of JSON each.
const LOSSES: &str = "losses";
/// An empty file by which an undo asks a step's supervisor to end the step.
pub const CLAIM: &str = "claimed";
/// After a supervisor's last record, a call that it had let go may still write for so long.
const SETTLING_TIME: Nanos = SECOND;
const BROKEN_OFF: &str =
    "its journal breaks off: the supervisor was killed, or the store is full or damaged";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Its supervisor may still add to it.
    Open,
    Ended,
    /// It never ended, and its supervisor is gone.
    Abandoned,
    /// Its journal is lost, so that only its files are left.
    Unreadable,
}

pub struct Step {
    pub id: StepId,
    pub header: Header,
    pub progress: Progress,
    /// Whether its journal is locked. That lasts as long as the processes that made the changes.
    pub is_live: bool,
    pub folder: PathBuf,
    pub(super) is_marked_undone: bool,
    pub(super) summary: Option<Summary>,
    layout: Layout,
    outcome: OnceCell<Outcome>,
}

enum Layout {
    /// Its records start after so many bytes.
    Current(u64),
    Version1,
    Unknown,
}

#[derive(Debug, thiserror::Error)]
#[error("version {0} is newer than this execgate reads ({newest}); upgrade execgate", newest = journal::VERSION)]
pub struct TooNew(u32);

#[derive(Deserialize, Serialize)]
struct LostVersion {
    #[serde(with = "paths::raw")]
    name: PathBuf,
    why: Loss,
}

pub(super) struct Replayed {
    pub outcome: Outcome,
    /// How much of the journal is sound.
    pub length: u64,
    /// The stored files that it mentions.
    pub known: HashSet<PathBuf>,
}

fn is_locked(journal: &File) -> bool {
    // Closing is not enough to unlock: a child forked meanwhile shares the lock.
    let tried = journal.try_lock_shared().map(|()| journal.unlock());
    matches!(tried, Err(TryLockError::WouldBlock))
}

/// A name in the step's folder. It ends like the file's own, for when the journal is lost. ext4
/// searches a folder's block name by name, and long names make that search short.
pub fn stored_name(number: u32, kind: char, path: &Path) -> PathBuf {
    const MAX_NAME_BYTES: usize = 200;
    let own = paths::names(path)
        .next_back()
        .unwrap_or_default()
        .as_bytes();
    let own = &own[own.len().saturating_sub(MAX_NAME_BYTES)..];
    OsString::from_vec([format!("0000000000{number:010}{kind}-").as_bytes(), own].concat()).into()
}

/// The names of the versions in a step's folder, which start with a digit.
pub(super) fn stored_names(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.map(|entry| PathBuf::from(entry.file_name()));
    names.filter(|name| paths::bytes(name).first().is_some_and(u8::is_ascii_digit))
}

impl Step {
    /// An ended step that is in no store.
    pub fn new(id: StepId, header: Header, outcome: Outcome) -> Self {
        Self {
            id,
            header,
            progress: Progress::Ended,
            is_live: false,
            folder: id.to_string().into(),
            is_marked_undone: false,
            summary: None,
            layout: Layout::Unknown,
            outcome: outcome.into(),
        }
    }

    /// None if the folder has nothing to tell, as when it is just being made.
    pub(super) fn read(id: StepId, folder: PathBuf) -> Result<Option<Self>, TooNew> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let mut step = Self {
            progress: Progress::Unreadable,
            outcome: OnceCell::new(),
            folder,
            ..Self::new(id, Header::default(), Outcome::default())
        };
        let mut line = Vec::new();
        let journal = step.journal().ok().filter(|file| {
            let mut start = BufReader::with_capacity(1024, file.take(MAX_HEADER_BYTES));
            start.read_until(b'\n', &mut line).is_ok()
        });
        let version = serde_json::from_slice(&line).map(|it: Versioned| it.version);
        let read = match (&journal, version) {
            (Some(_), Ok(1)) => version1::header(&line).ok().map(|header| {
                (step.layout, step.is_marked_undone) =
                    (Layout::Version1, version1::is_undone(&step.folder));
                (header, version1::is_finished(&step.folder))
            }),
            (Some(file), Ok(journal::VERSION)) => {
                serde_json::from_slice(&line).ok().map(|header| {
                    step.layout = Layout::Current(line.len() as u64);
                    step.summary = status_of(file)
                        .ok()
                        .and_then(|it| journal::read_summary(file, it.size));
                    (header, step.summary.is_some())
                })
            }
            (Some(_), Ok(newer @ 3..)) => return Err(TooNew(newer)),
            _ => None,
        };
        let Some((journal, (header, has_ended))) = journal.zip(read) else {
            step.header.started = id.0.cast_signed().saturating_mul(TICK);
            return Ok((!step.outcome().changes.is_empty()).then_some(step));
        };
        step.is_live = is_locked(&journal);
        step.header = header;
        step.progress = match (has_ended, step.is_live) {
            (true, _) => Progress::Ended,
            (false, true) => Progress::Open,
            (false, false) => Progress::Abandoned,
        };
        Ok(Some(step))
    }

    /// Whether its journal is of the version that this release writes.
    pub(super) fn is_current(&self) -> bool {
        matches!(self.layout, Layout::Current(_))
    }

    pub fn is_live_now(&self) -> bool {
        self.journal().is_ok_and(|journal| is_locked(&journal))
    }

    fn journal(&self) -> io::Result<File> {
        open_to_read(CWD, &self.folder.join(journal::FILE))
    }

    pub fn change(&self, item: u32) -> Option<&Change> {
        self.outcome().changes.get(item as usize)
    }

    /// The tick of its last change.
    pub fn last(&self) -> Tick {
        let listed = || {
            let Outcome { changes, refs, .. } = self.outcome();
            let ticks = changes.iter().map(|one| one.at);
            ticks.chain(refs.iter().map(|one| one.at)).max()
        };
        let last = self.summary.map(|summary| summary.last).or_else(listed);
        last.unwrap_or_default().max(self.id.0)
    }

    /// What the wall clock said at a tick of this step.
    pub fn time_at(&self, tick: Tick) -> Nanos {
        let ticks = tick.saturating_sub(self.id.0).cast_signed();
        self.header
            .started
            .saturating_add(ticks.saturating_mul(TICK))
    }

    /// Whether the wall clock was not set between the two, so that change times tell the order.
    pub fn shares_clock_with(&self, other: &Self) -> bool {
        let offset = |it: &Self| {
            (it.header.started).saturating_sub(it.id.0.cast_signed().saturating_mul(TICK))
        };
        offset(self).abs_diff(offset(other)) < SECOND.unsigned_abs()
    }

    /// Whether a job or a background process made it.
    pub fn is_servers(&self) -> bool {
        let has_leader = || match self.layout {
            Layout::Current(_) | Layout::Unknown => self.outcome().leader.is_some(),
            Layout::Version1 => false,
        };
        self.header.actor == Actor::Background
            || self
                .summary
                .map_or_else(has_leader, |summary| summary.has_leader)
    }

    /// It is read when it is first needed.
    pub fn outcome(&self) -> &Outcome {
        self.outcome.get_or_init(|| {
            let mut changes = Vec::new();
            let rest = self.read_outcome(&mut |change| changes.push(change));
            Outcome { changes, ..rest }
        })
    }

    /// Shows `each` the changes in turn, without holding on to them. The result may lack them.
    pub fn scan(&self, each: &mut dyn FnMut(&Change)) -> Cow<'_, Outcome> {
        if self.summary.is_some() && self.outcome.get().is_none() {
            return Cow::Owned(self.read_outcome(&mut |change| each(&change)));
        }
        self.outcome().changes.iter().for_each(each);
        Cow::Borrowed(self.outcome())
    }

    /// Gives `each` the changes, and returns the rest.
    fn read_outcome(&self, each: &mut dyn FnMut(Change)) -> Outcome {
        let losses = self.losses();
        let mut give = |mut change: Change| {
            for version in [&mut change.before, &mut change.after]
                .into_iter()
                .flatten()
            {
                if let Some(&why) = version.stored_as().and_then(|name| losses.get(name)) {
                    version.content = Content::Lost(why);
                }
            }
            each(change);
        };
        let read = match (&self.layout, self.summary) {
            (Layout::Current(_), Some(summary)) => self.read_effect(summary.start, &mut give),
            (Layout::Current(_), None) => self.replay(false).map(|replayed| replayed.outcome),
            (Layout::Version1, _) => version1::outcome(&self.folder).map_err(io::Error::other),
            (Layout::Unknown, _) => Ok(self.orphans()),
        };
        let mut outcome = read.unwrap_or_else(|error| Outcome {
            gaps: vec![format!("its journal cannot be read: {error}")],
            ..Outcome::default()
        });
        std::mem::take(&mut outcome.changes)
            .into_iter()
            .for_each(give);
        outcome
    }

    fn records_from(&self, start: u64) -> io::Result<impl Iterator<Item = (Record, u64)>> {
        let mut journal = self.journal()?;
        journal.seek(SeekFrom::Start(start))?;
        Ok(journal::records(BufReader::new(journal)))
    }

    fn read_effect(&self, start: u64, each: &mut dyn FnMut(Change)) -> io::Result<Outcome> {
        let mut outcome = Outcome::default();
        for (record, _) in self.records_from(start)? {
            match record {
                Record::Change(change) => each(*change),
                Record::Ref(change) => outcome.refs.push(*change),
                Record::Gap(why) => outcome.gaps.push(why),
                Record::Leader(process, job) => {
                    (outcome.leader, outcome.job) = (Some(process), job)
                }
                Record::TookBack(step, items) => outcome
                    .took_back
                    .get_or_insert_default()
                    .push((step, items)),
                Record::End(_) => return Ok(outcome),
                Record::Found { .. }
                | Record::Touched(..)
                | Record::Kept(..)
                | Record::Leaving(_)
                | Record::Remaking(_)
                | Record::Moving { .. }
                | Record::Moved(..)
                | Record::Left(..)
                | Record::HandedOver(_) => break,
            }
        }
        outcome.gaps.push(BROKEN_OFF.to_owned());
        Ok(outcome)
    }

    /// Whether a journal that is sound for `length` bytes has only its header.
    pub(super) fn has_no_record(&self, length: u64) -> bool {
        matches!(self.layout, Layout::Current(start) if start == length)
    }

    /// Works out a step that has not ended. Only whoever `is_ending` it may add to its folder.
    pub(super) fn replay(&self, is_ending: bool) -> io::Result<Replayed> {
        let Layout::Current(mut length) = self.layout else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let (mut draft, mut known) = (Draft::default(), HashSet::new());
        for (record, bytes) in self.records_from(length)? {
            if let Record::Kept(_, content, _) | Record::Left(_, Some(Version { content, .. })) =
                &record
                && let Content::Copy(name) | Content::Link(name) = content
            {
                known.insert(name.clone());
            }
            draft.apply(record);
            length += bytes;
        }
        let (mut walker, mut deadline) = (PathWalker::default(), Nanos::MAX);
        if self.progress == Progress::Abandoned {
            draft.apply(Record::Gap(BROKEN_OFF.to_owned()));
            if stored_names(&self.folder).any(|name| !known.contains(&name)) {
                draft.apply(Record::Gap(format!(
                    "{} holds files that it does not list",
                    self.folder.display()
                )));
            }
            walker = PathWalker::insistent();
            deadline = status_of(self.journal()?)?
                .modified
                .saturating_add(SETTLING_TIME);
        }
        let (header, folder) = (&self.header, is_ending.then(|| self.folder.clone()));
        draft.settle_all(&mut Observer::new(walker, header, folder), |left| {
            left.changed <= deadline
        });
        let outcome = std::mem::take(&mut draft.outcome);
        let changes = draft.into_changes(&self.folder, &self.header);
        Ok(Replayed {
            outcome: Outcome { changes, ..outcome },
            length,
            known,
        })
    }

    /// Without a journal, the files in the folder are all that is known.
    fn orphans(&self) -> Outcome {
        let orphan = |name: PathBuf| {
            let path = self.folder.join(&name);
            let status = status_at(CWD, &path).ok()??;
            let content = Content::Link(name);
            Some(Change {
                at: self.id.0,
                path,
                after_path: None,
                before: Some(Box::new(Version {
                    content,
                    ..Version::of(status)
                })),
                after: None,
                is_move: false,
                role: Role::Ordinary,
            })
        };
        let (id, folder) = (self.id, self.folder.display());
        Outcome {
            changes: stored_names(&self.folder).filter_map(orphan).collect(),
            gaps: vec![format!(
                "its journal is lost, so nobody knows where its files in {folder} belong; \
                 `execgate undo --step {id} --into DIR` recovers them"
            )],
            ..Outcome::default()
        }
    }

    fn losses(&self) -> HashMap<PathBuf, Loss> {
        let file = open_to_read(CWD, &self.folder.join(LOSSES)).into_iter();
        let lines = file.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        let losses = lines.filter_map(|line| serde_json::from_str::<LostVersion>(&line).ok());
        losses.map(|lost| (lost.name, lost.why)).collect()
    }

    /// Deletes one stored version. The step goes on listing it, with this reason.
    pub fn give_up(&self, name: &Path, why: Loss) -> io::Result<()> {
        // First, since the note may need the room.
        fs::remove_file(self.folder.join(name))?;
        let name = name.to_owned();
        let mut line = serde_json::to_vec(&LostVersion { name, why })?;
        line.push(b'\n');
        let mut options = File::options();
        options.append(true).create(true).mode(0o600);
        options.open(self.folder.join(LOSSES))?.write_all(&line)
    }
}
