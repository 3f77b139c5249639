//! Steps that had one file open at the same time. Each has seen the others' writes, so what one left is
//! not what the next found, though nobody else came between. Going back together, they count as one.
//!
//! ```text
//! one command   opens ci.log   writes a              writes a   closes
//! another                      opens      writes b   closes
//! ```
//!
//! The file is compared with what the last to close it left, and gets what the first to open it found.
//! That would take the others' writes back too, so it is a conflict if one of them is to stay. A step that
//! moved or deleted the file meanwhile only puts it back under its name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hashbrown::HashSet;

use super::Pick;
use crate::log::{Log, Step};
use crate::model::{Change, Content, FILE_CLOCK_LAG, Nanos, Status, StepId, Version, database};

#[derive(Default)]
pub struct Overlaps<'a> {
    /// For the change that found the file first, the one that left it last.
    last: BTreeMap<Pick<'a>, Pick<'a>>,
    /// For the same, the one that deleted or replaced it meanwhile.
    ender: BTreeMap<Pick<'a>, Pick<'a>>,
    /// The others, which go back with the first.
    covered: BTreeSet<Pick<'a>>,
    /// Those of the others that moved the file.
    movers: BTreeSet<Pick<'a>>,
    /// For a first one, a step that shared its file and is to stay.
    staying: BTreeMap<Pick<'a>, StepId>,
    /// The `-wal`, `-shm` and `-journal` of each step's databases.
    side_files: BTreeMap<(StepId, &'a Path), Vec<(Pick<'a>, &'a Change)>>,
}

/// The time for which one step had one file.
#[derive(Clone, Copy)]
struct Span<'a> {
    pick: Pick<'a>,
    change: &'a Change,
    file: &'a Status,
    /// None if the step made the file.
    found: Option<&'a Status>,
    /// Whether the step deleted or replaced the file.
    is_ender: bool,
}

impl<'a> Span<'a> {
    /// A change that replaces a file has two.
    fn of(pick: Pick<'a>, change: &'a Change) -> impl Iterator<Item = Self> {
        let span = |file, found, is_ender| Self {
            pick,
            change,
            file,
            found,
            is_ender,
        };
        let [old, new] = [&change.before, &change.after].map(|side| {
            let status = side.as_ref().map(|it| &it.status);
            status.filter(|it| it.is_file() && it.links <= 1 && it.changed > 0)
        });
        // An old file can come to a name that is new.
        let is_made =
            |new: &&Status| new.born.saturating_add(FILE_CLOCK_LAG) >= pick.step.header.started;
        let both = match is_in_place(change) {
            true => [
                old.zip(new).map(|(old, new)| span(new, Some(old), false)),
                None,
            ],
            false => [
                old.map(|old| span(old, Some(old), true)),
                new.filter(is_made).map(|new| span(new, None, false)),
            ],
        };
        both.into_iter().flatten()
    }

    /// Whether the file can be given back what this step found.
    fn is_kept(&self) -> bool {
        self.change.before.as_ref().is_none_or(|old| {
            old.stored_as().is_some() || old.content == Content::Prefix || old.digest.is_some()
        })
    }

    fn identity(&self) -> ((u64, u64), Nanos) {
        (self.file.number(), self.file.born)
    }
}

fn is_in_place(change: &Change) -> bool {
    let sides = change.before.as_ref().zip(change.after.as_ref());
    sides.is_some_and(|(old, new)| old.status.is_same_file(&new.status))
}

/// The change time and size of a file. For a database, the newest of those times and all those sizes.
type Age = (Nanos, u64);

impl<'a> Overlaps<'a> {
    pub fn among(picks: &[Pick<'a>], log: &'a Log) -> Self {
        let (mut all, others) = (Self::default(), beside(picks, log));
        if others.is_empty() && picks.iter().all(|pick| pick.step.id == picks[0].step.id) {
            return all;
        }
        let mut spans = Vec::new();
        let agents =
            (picks.iter().chain(&others)).filter(|pick| !pick.step.header.actor.takes_back());
        for (pick, change) in agents.filter_map(|&pick| Some((pick, pick.change()?))) {
            let main = database::main_file(&change.path);
            if change.role.is_database() && main != change.path {
                all.side_files
                    .entry((pick.step.id, main))
                    .or_default()
                    .push((pick, change));
            } else if !change.role.is_gits() {
                spans.extend(Span::of(pick, change));
            }
        }
        spans.sort_by_key(|it| {
            (
                it.identity(),
                it.found.map(|found| (found.changed, found.size)),
                it.pick,
            )
        });
        for spans in spans.chunk_by(|one, other| one.identity() == other.identity()) {
            all.join(spans, &others);
        }
        all
    }

    /// `spans` are of one file, in the order in which they began.
    fn join(&mut self, spans: &[Span<'a>], others: &[Pick<'a>]) {
        let stays = |span: &Span<'a>| others.binary_search(&span.pick).is_ok();
        let (mut first, mut last) = (spans[0], spans[0]);
        for &next in &spans[1..] {
            let is_mover = next.change.is_move && !next.is_ender;
            if stays(&first)
                || first.is_ender
                || !first.is_kept()
                || is_mover && (stays(&next) || next.change.role.is_database())
                || !self.began_during(&next, &last)
                || !self.has_older_side_files(&first, &next)
            {
                if stays(&last) && !stays(&next) && self.has_outlasted(&next, &last) {
                    self.staying.insert(next.pick, last.pick.step.id);
                }
                (first, last) = (next, next);
            } else if stays(&next) {
                self.staying.insert(first.pick, next.pick.step.id);
            } else if next.is_ender {
                self.add_to(&first, &next);
                (first, last) = (next, next);
            } else {
                self.add_to(&first, &next);
                // A writer that ended unseen may have added nothing since the move.
                let is_unknown = last.change.after.as_ref().is_some_and(|it| it.is_unknown());
                if is_mover && is_unknown || self.age_left(&next) > self.age_left(&last) {
                    last = next;
                    let members = self.members(&next);
                    for (own, change) in self.members(&first) {
                        let same = members.iter().find(|(_, it)| it.path == change.path);
                        self.last
                            .insert(own, same.map_or(next.pick, |(pick, _)| *pick));
                    }
                }
            }
        }
    }

    /// Leaves the content of the files of `next` to `first`.
    fn add_to(&mut self, first: &Span<'a>, next: &Span<'a>) {
        let firsts = self.members(first);
        for (pick, change) in self.members(next) {
            let own = match pick == next.pick {
                true => Some(first.pick),
                false => {
                    (firsts.iter()).find_map(|(own, it)| (it.path == change.path).then_some(*own))
                }
            };
            let is_replaced = !is_in_place(change);
            match own {
                Some(own) if next.is_ender && is_replaced && change.before.is_some() => {
                    self.ender.insert(own, pick);
                }
                // Nothing else would take this side file away.
                _ if is_replaced && change.after.is_some() && (own.is_none() || next.is_ender) => {}
                _ if change.is_move => self.movers.extend([pick]),
                _ => self.covered.extend([pick]),
            }
        }
    }

    /// Whether `next` found the file while `other`, which had it first, still did.
    fn began_during(&self, next: &Span<'a>, other: &Span<'a>) -> bool {
        let Some(found) = next.found else {
            return false;
        };
        let (begin, end) = (self.age(next, |it| &it.before), self.age_left(other));
        let is_during = begin.0 < end.0 || begin.0 == end.0 && begin.1 != end.1;
        // Once an undo has taken a `-wal` away, a database looks older than the step that made that.
        let is_after = next.change.role.is_database()
            && end.0.saturating_add(FILE_CLOCK_LAG) < next.pick.step.header.started;
        is_during
            && !is_after
            && next.pick.step.shares_clock_with(other.pick.step)
            && [found, next.file]
                .iter()
                .all(|it| it.access() == other.file.access())
    }

    /// Whether `next` began while another command had the file, and went on writing after that.
    fn has_outlasted(&self, next: &Span<'a>, other: &Span<'a>) -> bool {
        let command = |it: &Span<'a>| &it.pick.step.header.command;
        !(next.is_ender || other.is_ender || next.change.is_move)
            && command(next) != command(other)
            && self.began_during(next, other)
            && self.age_left(next) > self.age_left(other)
    }

    /// Its own change, and those to its side files.
    fn members(&self, span: &Span<'a>) -> Vec<(Pick<'a>, &'a Change)> {
        let sides = self
            .side_files
            .get(&(span.pick.step.id, &*span.change.path));
        [(span.pick, span.change)]
            .into_iter()
            .chain(sides.into_iter().flatten().copied())
            .collect()
    }

    fn age(&self, span: &Span<'a>, side: fn(&Change) -> &Option<Box<Version>>) -> Age {
        let members = self
            .members(span)
            .into_iter()
            .filter(|(_, it)| !database::is_index(&it.path));
        let all = members.filter_map(|(_, change)| side(change).as_ref());
        all.fold((0, 0), |(time, size), it| {
            (
                time.max(it.status.changed),
                size.saturating_add(it.status.size),
            )
        })
    }

    fn age_left(&self, span: &Span<'a>) -> Age {
        self.age(span, |it| &it.after)
    }

    /// Whether all that `first` has kept of a database is from before `next`.
    fn has_older_side_files(&self, first: &Span<'a>, next: &Span<'a>) -> bool {
        let sides = self.members(first).into_iter().skip(1);
        let mut kept = sides.filter_map(|(_, change)| change.before.as_ref());
        kept.all(|old| {
            old.status.changed.saturating_add(FILE_CLOCK_LAG) < next.pick.step.header.started
        })
    }

    /// A step that is to stay, and would lose its writes if `pick` went back.
    pub fn shared_with(&self, pick: Pick<'a>) -> Option<StepId> {
        self.staying.get(&pick).copied()
    }

    /// The change whose `after` is what `pick` has to find.
    pub fn last_of(&self, pick: Pick<'a>) -> Pick<'a> {
        self.last.get(&pick).copied().unwrap_or(pick)
    }

    /// The file that `pick` still had when another took it away.
    pub fn taken_from(&self, pick: Pick<'a>) -> Option<&'a Version> {
        self.ender.get(&pick)?.change()?.before.as_deref()
    }

    /// Whether `pick` only has to move its file back, since another change sees to the content.
    pub fn only_moves(&self, pick: Pick<'a>) -> bool {
        self.movers.contains(&pick)
    }

    pub fn is_ender(&self, pick: Pick<'a>) -> bool {
        self.ender.values().any(|&it| it == pick)
    }

    pub fn covers(&self, pick: Pick<'a>) -> bool {
        self.covered.contains(&pick)
    }
}

/// The changes that stand and are not picked, of the steps that ran while `picks` were made. Sorted.
fn beside<'a>(picks: &[Pick<'a>], log: &'a Log) -> Vec<Pick<'a>> {
    let left = picks
        .iter()
        .filter_map(|pick| pick.change()?.after.as_ref());
    let until = left
        .map(|it| it.status.changed.saturating_add(FILE_CLOCK_LAG))
        .max();
    let firsts = picks
        .chunk_by(|one, other| one.step.id == other.step.id)
        .map(|own| own[0].step);
    let since = firsts.clone().map(|step| step.id.0).min();
    let earlier: HashSet<_> = firsts.flat_map(|step| &step.header.beside).collect();
    let ran_then = |step: &&Step| {
        Some(step.header.started) <= until
            && (Some(step.last()) >= since || earlier.contains(&step.id))
    };
    let picked: HashSet<_> = picks.iter().map(Pick::key).collect();
    let standing = |step| log.standing(step).map(move |item| Pick { step, item });
    let all = log.steps.iter().filter(ran_then).flat_map(standing);
    all.filter(|it| !picked.contains(&it.key())).collect()
}
