//! Finding a version's content, and what later steps did to a path.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::disk::{Disk, Source};
use crate::files::content::{MAX_TEXT_BYTES, digest_of};
use crate::log::{Log, Step};
use crate::model::{Change, Content, Digest, Loss, Nanos, Status, StepId, Tick, Version, paths};

/// A version that is not stored itself is looked for among so many later ones.
const MAX_CANDIDATES: usize = 8;

/// The indexes read every step from `since` on, so they are made only when they are needed.
pub struct Versions<'a> {
    pub log: &'a Log,
    pub disk: &'a dyn Disk,
    since: Tick,
    by_path: OnceCell<HashMap<&'a Path, Vec<(&'a Step, &'a Change)>>>,
    /// Where each file or folder was moved to, oldest move first.
    moves: OnceCell<HashMap<&'a Path, Vec<(StepId, &'a Path)>>>,
    stand_ins: OnceCell<HashMap<(u64, Nanos), Tick>>,
}

/// A folder is known by its birth, since its change time moves with what is in it.
fn identity(status: &Status) -> (u64, Nanos) {
    (
        status.inode,
        if status.is_folder() {
            status.born
        } else {
            status.changed
        },
    )
}

impl<'a> Versions<'a> {
    pub fn new(log: &'a Log, disk: &'a dyn Disk, since: Tick) -> Self {
        Self {
            log,
            disk,
            since,
            by_path: OnceCell::new(),
            moves: OnceCell::new(),
            stand_ins: OnceCell::new(),
        }
    }

    fn changes(&self) -> impl Iterator<Item = (&'a Step, &'a Change)> {
        let steps = self
            .log
            .steps
            .iter()
            .filter(|step| step.last() >= self.since);
        steps.flat_map(|step| {
            step.outcome()
                .changes
                .iter()
                .map(move |change| (step, change))
        })
    }

    /// The changes to `path` after the tick `at`, oldest first.
    pub fn later(&self, path: &Path, at: Tick) -> &[(&'a Step, &'a Change)] {
        let by_path = self.by_path.get_or_init(|| {
            let mut by_path = HashMap::<_, Vec<_>>::new();
            for (step, change) in self.changes() {
                change
                    .paths()
                    .for_each(|path| by_path.entry(path).or_default().push((step, change)));
            }
            by_path
                .values_mut()
                .for_each(|all| all.sort_by_key(|(_, change)| change.at));
            by_path
        });
        let all = by_path.get(path).map_or(&[][..], Vec::as_slice);
        &all[all.partition_point(|(_, change)| change.at <= at)..]
    }

    /// The changes to `path` by steps that began after `step`. Any that found the file while `step` had
    /// it found only that step's work, which is what is there again once they are undone.
    pub fn since_start_of(
        &self,
        step: &Step,
        path: &Path,
    ) -> impl Iterator<Item = (&'a Step, &'a Change)> {
        let later = self.later(path, step.id.0).iter().copied();
        later.filter(|(other, _)| other.id > step.id && other.shares_clock_with(step))
    }

    /// The name that `step` left, and each that later moves of it, or of a folder above it, have made of that.
    pub fn trail(&self, path: &Path, step: &Step) -> impl Iterator<Item = PathBuf> {
        let all = self.moves.get_or_init(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            for (step, moved) in self.changes().filter(|(_, change)| change.is_move) {
                let moves = all.entry(&*moved.path).or_default();
                moves.push((step.id, moved.left_at()));
            }
            all
        });
        let next = move |(since, path): &(StepId, PathBuf)| {
            let next_move = |mover: &Path| {
                let moves = all.get(mover)?;
                let &(id, to) = moves.get(moves.partition_point(|(id, _)| id <= since))?;
                Some((id, paths::rebased(path, mover, to)))
            };
            let movers = path.ancestors().take_while(|_| !all.is_empty());
            movers.filter_map(next_move).min_by_key(|&(id, _)| id)
        };
        std::iter::successors(Some((step.id, path.to_owned())), next).map(|(_, path)| path)
    }

    /// Whether this stands for what was there at the tick `at`: since then an undo has left it just
    /// so, or a step has made the folder anew.
    pub fn is_stand_in(&self, status: &Status, at: Tick) -> bool {
        let all = self.stand_ins.get_or_init(|| {
            let meant = self
                .changes()
                .filter(|(step, change)| match change.folders() {
                    Some((old, new)) => !old.is_same_file(new),
                    None => step.header.actor.takes_back(),
                });
            // Only a server's step can have another step's changes in its midst.
            let made = |(step, change): (&Step, &Change)| {
                let at = if step.is_servers() {
                    change.at
                } else {
                    step.id.0
                };
                Some((identity(&change.after.as_ref()?.status), at))
            };
            meant.filter_map(made).collect()
        });
        all.get(&identity(status)).is_some_and(|&made| made > at)
    }

    /// The content that `step` holds for `version`. A deleted file that someone has written to
    /// since has another length or time than `version`, and its source says so with `Some`.
    pub fn stored(&self, step: &Step, version: &Version) -> Result<(Source, Option<Status>), Loss> {
        let (name, is_link) = match &version.content {
            Content::Copy(name) => (name, false),
            Content::Link(name) => (name, true),
            Content::Target(target) => return Ok((Source::Target(target.clone()), None)),
            Content::Lost(loss) => return Err(*loss),
            Content::NotStored if !version.status.is_file() => return Ok((Source::Nothing, None)),
            Content::NotStored | Content::Prefix | Content::Wal(_) => return Err(Loss::Vanished),
        };
        // A name from a damaged journal must not lead out of the step's folder.
        let file = step.folder.join(name.file_name().ok_or(Loss::Missing)?);
        let found = self
            .disk
            .stored(&file)
            .filter(Status::is_file)
            .ok_or(Loss::Missing)?;
        let altered = Some(found).filter(|found| is_link && !found.looks_like(&version.status));
        let length = altered.map_or(version.status.size, |found| found.size);
        if found.size < length {
            return Err(Loss::Missing);
        }
        let (step, is_in_use) = (step.id, altered.is_some());
        Ok((
            Source::Stored {
                step,
                file: file.into(),
                length,
                is_link,
                is_in_use,
            },
            altered,
        ))
    }

    /// Like [`Self::stored`], and a copy is read to see that it is not damaged.
    pub fn verified(
        &self,
        step: &Step,
        version: &Version,
    ) -> Result<(Source, Option<Status>), Loss> {
        let (source, altered) = self.stored(step, version)?;
        let is_copy = matches!(version.content, Content::Copy(_));
        match is_copy && version.digest.is_some() && self.digest(&source) != version.digest {
            true => Err(Loss::Missing),
            false => Ok((source, altered)),
        }
    }

    /// Exactly the content of one side of `change`, be it stored by a later step or still on disk.
    pub fn find(&self, step: &Step, change: &Change, version: &Version) -> Result<Source, Loss> {
        let why = match self.verified(step, version) {
            Ok((source, None)) => return Ok(source),
            Ok((_, Some(_))) => Loss::WrittenLater,
            Err(why) => why,
        };
        let moved = self.trail(change.left_at(), step).skip(1);
        let places = change.paths().map(PathBuf::from);
        let places = Vec::from_iter(places.chain(moved.take(MAX_CANDIDATES)));
        let length = version.status.size;
        let later = places
            .iter()
            .flat_map(|path| self.later(path, change.at).iter().take(MAX_CANDIDATES));
        // What another user's step has kept may be closed to this one's.
        let later = later.filter(|(other, _)| other.header.rights.user == step.header.rights.user);
        let stored = later.filter_map(|(step, later)| {
            let (source, altered) = self.stored(step, later.before.as_ref()?).ok()?;
            Some((source, altered.unwrap_or(later.before.as_ref()?.status)))
        });
        let on_disk = places.iter().filter_map(|path| {
            let (found, path) = (self.disk.version(path).ok()??, path.to_owned());
            Some((Source::Disk { path, length }, found.status))
        });
        let is_it = |(source, found): &(Source, Status)| match version.digest {
            _ if !found.is_file() || found.size < length => false,
            Some(digest) => self.digest(source) == Some(digest),
            None if version.content == Content::Prefix => true,
            None => found.looks_like(&version.status) && found.inode == version.status.inode,
        };
        let mut candidates = stored
            .chain(on_disk)
            .map(|(source, found)| (source.cut(length), found));
        candidates.find(is_it).map(|(source, _)| source).ok_or(why)
    }

    pub fn digest(&self, source: &Source) -> Option<Digest> {
        match source {
            Source::Stored { .. } | Source::Disk { .. } => self.disk.digest(source),
            Source::Text(text) => Some(digest_of(text)),
            Source::Target(_) | Source::Nothing => None,
        }
    }

    pub fn text(&self, source: &Source) -> Option<Vec<u8>> {
        match source {
            Source::Stored { .. } | Source::Disk { .. } => self.disk.text(source),
            Source::Text(text) => Some(text.to_vec()),
            Source::Target(_) | Source::Nothing => None,
        }
    }

    /// One side of `change`, if it is text.
    pub fn text_of(&self, step: &Step, change: &Change, version: &Version) -> Option<Vec<u8>> {
        (version.status.is_file() && version.status.size <= MAX_TEXT_BYTES).then_some(())?;
        self.text(&self.find(step, change, version).ok()?)
    }

    /// Whether two sources hold the same. What cannot be read is the same as nothing.
    pub fn are_equal(&self, one: &Source, other: &Source) -> bool {
        let is_equal = |digest| Some(digest) == self.digest(other);
        one == other
            || one.length().is_some()
                && one.length() == other.length()
                && self.digest(one).is_some_and(is_equal)
    }
}

impl Source {
    pub fn length(&self) -> Option<u64> {
        match self {
            Self::Stored { length, .. } | Self::Disk { length, .. } => Some(*length),
            Self::Text(text) => Some(text.len() as u64),
            Self::Target(_) | Self::Nothing => None,
        }
    }

    /// Its first `most` bytes.
    pub fn cut(mut self, most: u64) -> Self {
        match &mut self {
            Self::Stored {
                length, is_link, ..
            } => {
                *is_link &= *length <= most;
                *length = most.min(*length);
            }
            Self::Disk { length, .. } => *length = most.min(*length),
            Self::Text(text) => {
                *text = text
                    .iter()
                    .copied()
                    .zip(0..most)
                    .map(|(byte, _)| byte)
                    .collect()
            }
            Self::Target(_) | Self::Nothing => {}
        }
        self
    }
}
