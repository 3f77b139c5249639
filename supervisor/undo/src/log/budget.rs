//! The only place that deletes from the store: whole steps by age, single versions for room.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use execgate_gate::sys::trace::Harmless;
use hashbrown::HashMap;
use rustix::fs::statvfs;
use serde::Serialize;

use super::clock::TICKS_PER_SECOND;
use super::step::{Progress, Step};
use super::store::Store;
use super::tally::{self, Held};
use crate::files::now;
use crate::model::{Content, Loss, Role, SECOND, StepId, Tick};

/// Giving up a file of one block never makes room worth having.
pub const TINY_BYTES: u64 = 4096;
const LARGE_BYTES: u64 = 1 << 20;
const AMPLE_BYTES: u64 = 10 << 30;
const MAX_FLOOR_BYTES: u64 = 512 << 20;

#[derive(Clone, Copy)]
pub struct Budget {
    /// For copies and deleted files together.
    pub max_bytes: Option<u64>,
    pub max_copy_bytes: Option<u64>,
    /// Without `max_bytes`, copies may take this or a tenth of the disk.
    pub least_for_copies: u64,
    pub max_age: Duration,
}

impl Budget {
    /// For an undo, which has to keep all that it replaces.
    pub const UNLIMITED: Self = Self {
        max_bytes: None,
        max_copy_bytes: None,
        least_for_copies: u64::MAX,
        max_age: Duration::MAX,
    };

    /// What the budget counts of `held`, and how much that may be.
    fn usage(&self, held: Held, disk: Space) -> (u64, u64) {
        match self.max_bytes {
            Some(most) => (held.copied.saturating_add(held.linked), most),
            None => (held.copied, self.least_for_copies.max(disk.size / 10)),
        }
    }
}

/// The room on one file system.
#[derive(Clone, Copy)]
pub struct Space {
    pub free: u64,
    pub size: u64,
}

impl Space {
    /// A file system that tells no size has room for everything.
    pub fn at(path: &Path) -> Self {
        let disk = path.ancestors().find_map(|above| statvfs(above).ok());
        let bytes = |blocks: u64, each: u64| blocks.saturating_mul(each);
        match disk.filter(|disk| disk.f_blocks > 0) {
            Some(disk) => Self {
                free: bytes(disk.f_bavail, disk.f_frsize),
                size: bytes(disk.f_blocks, disk.f_frsize),
            },
            None => Self {
                free: u64::MAX,
                size: 0,
            },
        }
    }

    /// With less free than this, the disk is nearly full.
    pub fn ample(self) -> u64 {
        (self.size / 10).min(AMPLE_BYTES)
    }

    /// With less free than this, it is about to run out. No copy is made that would pass it.
    pub fn floor(self) -> u64 {
        (self.size / 20).min(MAX_FLOOR_BYTES)
    }

    /// From this size on, giving up one file helps a disk that is nearly full.
    pub fn large(self) -> u64 {
        (self.ample() / 100).max(LARGE_BYTES)
    }
}

#[derive(Default, Serialize)]
pub struct Pruned {
    pub removed: usize,
    pub bytes: u64,
}

/// Those that come first go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Remakeable,
    /// There are older and newer versions of the file, or this one only serves a merge.
    InBetween,
    OnlyCopy,
    TakenAwayByUndo,
    Tiny,
}

struct StoredVersion<'a> {
    step: &'a Step,
    name: &'a PathBuf,
    bytes: u64,
    is_link: bool,
    worth: Worth,
}

/// The stored versions of ended steps, least valuable first.
fn by_worth(steps: &[Step]) -> Vec<StoredVersion<'_>> {
    let (mut all, mut versions_of) = (Vec::new(), HashMap::<&Path, Vec<usize>>::new());
    for step in steps.iter().filter(|step| step.progress != Progress::Open) {
        for change in &step.outcome().changes {
            for (version, is_old) in [(&change.before, true), (&change.after, false)] {
                let Some((version, name)) =
                    version.as_ref().and_then(|it| Some((it, it.stored_as()?)))
                else {
                    continue;
                };
                let bytes = match version.status.size {
                    size @ ..=TINY_BYTES => size.next_multiple_of(TINY_BYTES),
                    _ => step
                        .folder
                        .join(name)
                        .metadata()
                        .map_or(0, |it| it.blocks() * 512),
                };
                let worth = match change.role {
                    Role::Remakeable => Worth::Remakeable,
                    _ if bytes <= TINY_BYTES => Worth::Tiny,
                    _ if !is_old => Worth::InBetween,
                    _ if step.header.actor.takes_back() => Worth::TakenAwayByUndo,
                    _ => Worth::OnlyCopy,
                };
                if worth == Worth::OnlyCopy {
                    versions_of.entry(&change.path).or_default().push(all.len());
                }
                let is_link = matches!(version.content, Content::Link(_));
                all.push(StoredVersion {
                    step,
                    name,
                    bytes,
                    is_link,
                    worth,
                });
            }
        }
    }
    for versions in versions_of.values() {
        let middle = versions.get(1..versions.len() - 1).unwrap_or_default();
        middle
            .iter()
            .for_each(|&at| all[at].worth = Worth::InBetween);
    }
    all.sort_by_key(|one| (one.worth, Reverse(one.bytes)));
    all
}

fn total<'a>(steps: &[Step], versions: impl Iterator<Item = &'a StoredVersion<'a>>) -> Held {
    let mut held = Held {
        oldest: steps.first().map(|step| step.id),
        ..Held::default()
    };
    for &StoredVersion { bytes, is_link, .. } in versions {
        let (copied, linked) = if is_link { (0, bytes) } else { (bytes, 0) };
        held.add(Held {
            copied,
            linked,
            largest: bytes,
            oldest: None,
        });
    }
    held
}

impl Store {
    pub(super) fn count(steps: &[Step]) -> Held {
        let oldest = steps.iter().map(|step| step.id).min();
        Held {
            oldest,
            ..total(steps, by_worth(steps).iter())
        }
    }

    /// Applies the budget when a step has ended. Mostly the tally shows that nothing has to go.
    /// Returns whether anything went.
    pub fn tidy(&self, budget: &Budget) -> bool {
        let Some(tally) = tally::read(&self.folder) else {
            return false;
        };
        let disk = Space::at(&self.folder);
        let (used, most) = budget.usage(tally.held, disk);
        // A little late, so that the steps are not listed each time that one expires.
        let overdue = budget.max_age.saturating_add(budget.max_age / 100);
        let is_overdue = tally
            .held
            .oldest
            .is_some_and(|id| is_older(id, tally.last, overdue));
        let has_pruned =
            (used > most || is_overdue) && self.prune(budget).is_ok_and(|it| it.bytes > 0);
        self.make_room(disk.ample(), disk.large()) || has_pruned
    }

    /// Whether an ended step holds a version of at least this size.
    fn holds_any_of(&self, bytes: u64) -> bool {
        self.held().0 >= bytes.max(TINY_BYTES + 1)
    }

    /// The size of the largest version that ended steps hold, and of all together.
    pub fn held(&self) -> (u64, u64) {
        let held = tally::read(&self.folder).unwrap_or_default().held;
        (held.largest, held.copied.saturating_add(held.linked))
    }

    /// The room that the versions of each task's ended steps take.
    pub fn held_by_task(&self) -> Result<HashMap<String, u64>> {
        let (steps, mut held) = (self.load()?.steps, HashMap::new());
        held.extend(
            steps
                .iter()
                .filter_map(|step| Some((step.header.task.clone()?, 0))),
        );
        for version in by_worth(&steps) {
            let task = version.step.header.task.as_ref();
            if let Some(bytes) = task.and_then(|task| held.get_mut(task)) {
                *bytes += version.bytes;
            }
        }
        Ok(held)
    }

    /// Gives up versions of at least `least` bytes until `wanted` bytes are free. Returns whether
    /// any went.
    pub fn make_room(&self, wanted: u64, least: u64) -> bool {
        let lacking = || wanted.saturating_sub(Space::at(&self.folder).free);
        if lacking() == 0 {
            return false;
        }
        self.drop_spare_copies();
        if !self.holds_any_of(least) {
            return false;
        }
        self.make_way(wanted, 0);
        let log = self.load().ok();
        let may_go = |one: &StoredVersion| {
            let is_helpful =
                one.worth == Worth::Remakeable || one.bytes >= least.max(TINY_BYTES + 1);
            is_helpful && one.step.folder.starts_with(&self.folder)
        };
        log.is_some_and(|log| {
            self.drop_versions(
                &log.steps,
                by_worth(&log.steps),
                lacking(),
                may_go,
                Loss::NoSpace,
            ) > 0
        })
    }

    /// Gives up `excess` bytes of the `versions` of `steps`, or all that may go. Returns how many.
    fn drop_versions(
        &self,
        steps: &[Step],
        mut versions: Vec<StoredVersion>,
        excess: u64,
        may_go: impl Fn(&StoredVersion) -> bool,
        why: Loss,
    ) -> u64 {
        let mut freed = 0;
        versions.retain(|one| {
            let goes = freed < excess && may_go(one);
            if goes {
                // A version that goes without its note still shows as missing.
                one.step
                    .give_up(one.name, why)
                    .or_log("giving up a version");
                freed += one.bytes;
            }
            !goes
        });
        self.update_tally(|tally| tally.held = total(steps, versions.iter()));
        freed
    }

    /// Deletes the steps that are too old, and then the versions that the budget has no room for.
    pub fn prune(&self, budget: &Budget) -> Result<Pruned> {
        let (mut steps, mut pruned) = (self.load()?.steps, Pruned::default());
        let tick = self.update_tally(|_| {}).last;
        let wall_age = |step: &Step| {
            Duration::from_secs(
                now()
                    .saturating_sub(step.header.started)
                    .max(0)
                    .unsigned_abs()
                    / SECOND.unsigned_abs(),
            )
        };
        // Either clock alone could be wrong.
        let has_expired = |step: &mut Step| {
            !step.is_live
                && is_older(StepId(step.last()), tick, budget.max_age)
                && wall_age(step) >= budget.max_age
        };
        for step in steps.extract_if(.., has_expired) {
            pruned.bytes +=
                delete(&step.folder).with_context(|| format!("cannot delete step {}", step.id))?;
            pruned.removed += 1;
        }
        self.drop_spare_copies();
        // The next step may have begun while this one was sealed.
        let newest = steps.iter().rfind(|step| step.progress != Progress::Open);
        let (disk, newest) = (Space::at(&self.folder), newest.map(|step| step.id));
        let counts = |one: &StoredVersion| budget.max_bytes.is_some() || !one.is_link;
        let is_newest = |one: &StoredVersion| Some(one.step.id) == newest;
        let versions = by_worth(&steps);
        let bytes = |is_meant: &dyn Fn(&StoredVersion) -> bool| -> u64 {
            versions
                .iter()
                .filter(|one| counts(one) && is_meant(one))
                .map(|one| one.bytes)
                .sum()
        };
        let (_, most) = budget.usage(Held::default(), disk);
        // By default, a step that is too large by itself gives way after the next, and empties nothing.
        let used = bytes(&|_| true)
            - Some(bytes(&is_newest))
                .filter(|&own| own > most && budget.max_bytes.is_none())
                .unwrap_or(0);
        // A little more than is needed, so that the next steps fit.
        let excess = if used > most {
            used - (most - most / 20)
        } else {
            0
        };
        let spares_tiny = bytes(&|one| one.worth == Worth::Tiny) <= most.max(LARGE_BYTES);
        let may_go = |one: &StoredVersion| {
            counts(one) && !is_newest(one) && !(spares_tiny && one.worth == Worth::Tiny)
        };
        pruned.bytes += self.drop_versions(&steps, versions, excess, may_go, Loss::Dropped);
        Ok(pruned)
    }

    /// Deletes one step, even one that cannot be read.
    pub fn remove(&self, id: &str) -> Result<Pruned> {
        let (log, missing) = (self.load()?, || format!("there is no step {id:?}"));
        let step = log.step(id.parse().with_context(missing)?);
        ensure!(
            !step.is_some_and(|step| step.is_live),
            "step {id} is still running"
        );
        let folder = step.map_or_else(|| self.folder.join(id), |step| step.folder.clone());
        ensure!(folder.exists(), missing());
        let bytes = delete(&folder).with_context(|| format!("cannot delete step {id}"))?;
        Ok(Pruned { removed: 1, bytes })
    }

    /// Where a large copy waits that turned out needless, for the next step that opens its file.
    pub fn spare_copies(&self) -> PathBuf {
        self.folder.join("spare")
    }

    /// It takes the place of any earlier one, so that they cannot add up.
    pub fn keep_spare_copy(&self, copy: &Path, name: &str) {
        let spare = self.spare_copies().join(name);
        if !spare.exists() {
            self.drop_spare_copies();
            // Without it, the next step only has to copy again.
            fs::create_dir(self.spare_copies())
                .and_then(|()| fs::hard_link(copy, spare))
                .or_log("keeping a spare copy");
        }
    }

    fn drop_spare_copies(&self) {
        // Mostly there are none.
        fs::remove_dir_all(self.spare_copies()).or_log("dropping spare copies");
    }
}

fn is_older(step: StepId, now: Tick, age: Duration) -> bool {
    now.saturating_sub(step.0) / TICKS_PER_SECOND >= age.as_secs()
}

/// Returns the space that the folder took.
fn delete(folder: &Path) -> io::Result<u64> {
    let files = fs::read_dir(folder)?
        .flatten()
        .filter_map(|entry| entry.metadata().ok());
    let bytes = files.map(|file| file.blocks() * 512).sum();
    fs::remove_dir_all(folder).map(|()| bytes)
}
