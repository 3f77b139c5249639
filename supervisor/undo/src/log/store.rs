//! The store's folder: beginning steps, ending them and reading them.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use execgate_gate::sys::trace::Harmless;
use hashbrown::HashSet;
use rustix::fs::CWD;
use rustix::process::geteuid;

use super::Log;
use super::Space;
use super::clock::{Clock, boot_id};
use super::journal::{self, JournalWriter, Record, Summary};
use super::step::{CLAIM, Progress, Replayed, Step, stored_names};
use super::tally::{self, Held, Tally};
use crate::files::{create, now};
use crate::model::{Content, Header, Outcome, StepId, paths};

/// So many items fit in one record.
const ITEMS_PER_RECORD: usize = 100_000;
const BLOCK_BYTES: u64 = 4096;
/// A supervisor ends a claimed step at its next tick, which on a busy machine can come late.
const CLAIM_PATIENCE: Duration = Duration::from_secs(20);
const UNDO_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Store {
    pub(super) folder: PathBuf,
    /// Where steps go while `folder` is full or read-only.
    spare: Option<PathBuf>,
    give_way: Option<Arc<GiveWay>>,
}

/// Deletes what is worth less than any kept version, until its first argument's bytes are free. It
/// deletes nothing if that would leave less free than its second.
pub type GiveWay = dyn Fn(u64, u64) + Send + Sync;

/// A step that has begun. It counts as live for as long as its journal's writer exists.
pub struct NewStep {
    pub id: StepId,
    pub folder: PathBuf,
    pub journal: JournalWriter,
    pub clock: Clock,
}

impl Store {
    /// `spare` may lie in a folder that all users share.
    pub fn new(folder: PathBuf, spare: Option<PathBuf>) -> Self {
        Self {
            folder,
            spare,
            give_way: None,
        }
    }

    pub fn before_any_version(self, give_way: Arc<GiveWay>) -> Self {
        Self {
            give_way: Some(give_way),
            ..self
        }
    }

    /// See [`GiveWay`].
    pub(crate) fn make_way(&self, wanted: u64, needed: u64) {
        if let Some(give_way) = &self.give_way
            && Space::at(&self.folder).free < wanted
        {
            give_way(wanted, needed);
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn own_spare(&self) -> Option<&Path> {
        let is_own = |found: fs::Metadata| found.is_dir() && found.uid() == geteuid().as_raw();
        let spare = self.spare.as_deref();
        spare.filter(|spare| spare.symlink_metadata().is_ok_and(is_own))
    }

    fn step_folders(&self, is_meant: impl Fn(StepId) -> bool) -> Result<Vec<(StepId, PathBuf)>> {
        let mut found = Vec::new();
        for folder in [&*self.folder].into_iter().chain(self.own_spare()) {
            let entries = match fs::read_dir(folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entries => entries.with_context(|| format!("cannot list {}", folder.display()))?,
            };
            let step = |entry: fs::DirEntry| {
                let id = entry.file_name().to_str()?.parse().ok()?;
                is_meant(id).then(|| (id, entry.path()))
            };
            found.extend(entries.flatten().filter_map(step));
        }
        Ok(found)
    }

    pub fn step(&self, id: StepId) -> Option<Step> {
        Step::read(id, self.folder.join(id.to_string())).ok()?
    }

    /// The other steps that have changed something since `own` began.
    pub fn others_since(&self, own: StepId, header: &Header) -> impl Iterator<Item = Step> + use<> {
        let since = own.0;
        let is_alone = tally::read(&self.folder)
            .is_some_and(|tally| tally.last <= since && tally.open == [own]);
        let is_meant = |id| id > own || header.beside.contains(&id);
        let folders = (!is_alone)
            .then(|| self.step_folders(is_meant).ok())
            .flatten();
        let steps = folders
            .into_iter()
            .flatten()
            .filter_map(|(id, folder)| Step::read(id, folder).ok()?);
        steps.filter(move |step| step.last() > since)
    }

    pub fn load(&self) -> Result<Log> {
        let (mut steps, mut too_new) = (Vec::new(), Vec::new());
        for (id, folder) in self.step_folders(|_| true)? {
            match Step::read(id, folder) {
                Ok(step) => steps.extend(step.and_then(|step| self.recover(step))),
                Err(why) => too_new.push((id, format!("cannot read step {id}: {why}"))),
            }
        }
        let mut log = Log::new(steps);
        log.too_new = too_new;
        Ok(log)
    }

    /// Ends a step whose supervisor has died, before later changes can be taken for its own.
    fn recover(&self, step: Step) -> Option<Step> {
        let end = || {
            let file = File::options()
                .write(true)
                .open(step.folder.join(journal::FILE))?;
            tally::lock(&file, Duration::from_millis(100))?;
            // Its supervisor may have ended it, or another reader, since we looked.
            if journal::read_summary(
                &File::open(step.folder.join(journal::FILE))?,
                file.metadata()?.len(),
            )
            .is_some()
            {
                return file.unlock();
            }
            let Replayed {
                outcome,
                length,
                known,
            } = step.replay(true)?;
            file.set_len(length)?;
            let mut journal = JournalWriter::resume(file, length);
            let is_empty = outcome.changes.is_empty()
                && outcome.gaps.len() == 1
                && !step.has_no_record(length);
            self.end(
                step.id,
                &step.folder,
                &mut journal,
                Some(&outcome).filter(|_| !is_empty),
                |name| known.contains(name),
            )
            .map(drop)
        };
        if step.progress != Progress::Abandoned || !step.is_current() || end().is_err() {
            return Some(step);
        }
        Step::read(step.id, step.folder).ok()?
    }

    /// Changes the tally, after making sure that its clock is right for this boot.
    pub(super) fn update_tally(&self, change: impl FnOnce(&mut Tally)) -> Tally {
        tally::update(&self.folder, |found| {
            let is_lost = found.is_none();
            let mut tally = found.unwrap_or_default();
            let offset = tally.offset;
            if is_lost || tally.boot != boot_id() || (Clock { offset }).now() < tally.last {
                let steps = self.step_folders(|_| true).unwrap_or_default().into_iter();
                let steps: Vec<_> = steps
                    .filter_map(|(id, folder)| Step::read(id, folder).ok()?)
                    .collect();
                let last = steps
                    .iter()
                    .map(Step::last)
                    .chain((!is_lost).then_some(tally.last))
                    .max();
                (tally.boot, tally.offset) = (boot_id().to_owned(), Clock::after(last).offset);
                if is_lost {
                    tally.held = Self::count(&steps);
                    let open = steps.iter().filter(|step| step.progress != Progress::Ended);
                    tally.open = open.map(|step| step.id).collect();
                }
            }
            let offset = tally.offset;
            tally.last = Clock { offset }.now();
            change(&mut tally);
            tally
        })
    }

    /// Sets `header.started`, and makes the step's folder and journal.
    pub fn begin(&self, header: &mut Header) -> io::Result<NewStep> {
        let private = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
        // If that fails, so does making the step in it, and the spare store is tried.
        private(&self.folder).or_log("making the store");
        let mut made = Err(io::ErrorKind::NotFound.into());
        let tally = self.update_tally(|tally| {
            let (offset, open) = (tally.offset, &mut tally.open);
            (header.started, header.beside) = (now(), open.clone());
            made = begin_in(&self.folder, header, Clock { offset });
            if made.is_err()
                && let Some(spare) = &self.spare
            {
                let spare = private(spare).ok().and(self.own_spare());
                if let Some(Ok(step)) = spare.map(|spare| begin_in(spare, header, Clock { offset }))
                {
                    made = Ok(step);
                }
            }
            open.extend(made.as_ref().map(|step| step.id));
        });
        let own = made.as_ref().ok().map(|step| step.id);
        for id in tally.open.into_iter().filter(|&id| Some(id) != own) {
            if self
                .step(id)
                .and_then(|step| self.recover(step))
                .is_none_or(|step| step.progress != Progress::Open)
            {
                self.update_tally(|tally| tally.open.retain(|&other| other != id));
            }
        }
        made
    }

    /// Appends a step's net effect, and deletes the known files that it stored in vain. With no
    /// outcome, the step is deleted. Returns how much space its deleted files still take.
    pub fn end(
        &self,
        id: StepId,
        folder: &Path,
        journal: &mut JournalWriter,
        outcome: Option<&Outcome>,
        is_known: impl Fn(&Path) -> bool,
    ) -> io::Result<u64> {
        let mut held = Held::default();
        let done = match outcome {
            None => fs::remove_dir_all(folder),
            Some(outcome) => {
                held = Held::of(id, outcome);
                delete_unlisted(folder, outcome, is_known);
                write_effect(journal, outcome, id)
            }
        };
        self.update_tally(|tally| {
            tally.open.retain(|&other| other != id);
            tally.held.add(held);
        });
        done.map(|()| held.linked)
    }

    /// Has the supervisors of open steps end them, and waits for that.
    pub fn claim(&self, steps: &[&Step]) -> Result<()> {
        for step in steps {
            match create(CWD, &step.folder.join(CLAIM)) {
                Err(error)
                    if step.folder.exists() && error.kind() != io::ErrorKind::AlreadyExists =>
                {
                    return Err(error).with_context(|| format!("cannot end step {}", step.id));
                }
                _ => {}
            }
        }
        let start = Instant::now();
        for step in steps {
            let now = || Step::read(step.id, step.folder.clone()).ok().flatten();
            while now().is_some_and(|step| step.progress == Progress::Open) {
                let id = step.id;
                ensure!(
                    start.elapsed() < CLAIM_PATIENCE,
                    "step {id} is still open, and its supervisor does not answer"
                );
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        Ok(())
    }

    /// Does `work` while no other undo runs, or two would take back the same step.
    pub fn alone<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let lock = File::open(&self.folder).ok();
        let locked = lock
            .iter()
            .try_for_each(|folder| tally::lock(folder, UNDO_PATIENCE));
        locked.context("another undo is still running")?;
        let done = work();
        // Closing is not enough: a child forked meanwhile shares the lock.
        lock.iter().try_for_each(File::unlock)?;
        done
    }
}

impl NewStep {
    /// Whether an undo waits for this step to end.
    pub fn is_claimed(&self) -> bool {
        self.folder.join(CLAIM).exists()
    }
}

fn begin_in(store: &Path, header: &Header, clock: Clock) -> io::Result<NewStep> {
    let (id, folder) = loop {
        let id = StepId(clock.now());
        let folder = store.join(id.to_string());
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => break made.map(|()| (id, folder))?,
        }
    };
    // Nobody may see a journal that lacks its header or its lock.
    let draft = folder.join("draft");
    let journal = create(CWD, &draft).and_then(|file| {
        file.try_lock()?;
        let journal = JournalWriter::new(file, header)?;
        fs::rename(&draft, folder.join(journal::FILE)).map(|()| journal)
    });
    let journal = journal.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
    Ok(NewStep {
        id,
        folder,
        journal,
        clock,
    })
}

impl Held {
    /// By the versions' sizes, so that a file with holes counts for too much until the next trim.
    fn of(id: StepId, outcome: &Outcome) -> Self {
        let mut held = Self {
            oldest: Some(id),
            ..Self::default()
        };
        for version in outcome.stored() {
            let bytes = version.status.size.next_multiple_of(BLOCK_BYTES);
            held.largest = held.largest.max(bytes);
            match matches!(version.content, Content::Link(_)) {
                true => held.linked += bytes,
                false => held.copied += bytes,
            }
        }
        held
    }
}

fn delete_unlisted(folder: &Path, outcome: &Outcome, is_known: impl Fn(&Path) -> bool) {
    let names = outcome.stored().filter_map(|version| version.stored_as());
    let listed: HashSet<&[u8]> = names.map(|name| paths::bytes(name)).collect();
    for name in
        stored_names(folder).filter(|name| !listed.contains(paths::bytes(name)) && is_known(name))
    {
        // What stays behind goes with the step.
        fs::remove_file(folder.join(name)).or_log("removing a needless version");
    }
}

fn write_effect(journal: &mut JournalWriter, outcome: &Outcome, id: StepId) -> io::Result<()> {
    let Outcome { changes, refs, .. } = outcome;
    let ticks = changes
        .iter()
        .map(|one| one.at)
        .chain(refs.iter().map(|one| one.at));
    let summary = Summary {
        start: journal.length(),
        last: ticks.max().unwrap_or(id.0),
        has_leader: outcome.leader.is_some(),
    };
    let took_back = outcome
        .took_back
        .iter()
        .flatten()
        .flat_map(|(step, items)| {
            let parts = items.chunks(ITEMS_PER_RECORD);
            parts.map(|items| Record::TookBack(*step, items.to_vec()))
        });
    let mut records = (changes.iter().map(|one| Record::Change(one.clone().into())))
        .chain(refs.iter().map(|one| Record::Ref(one.clone().into())))
        .chain(outcome.gaps.iter().cloned().map(Record::Gap))
        .chain(
            outcome
                .leader
                .clone()
                .map(|leader| Record::Leader(leader, outcome.job.clone())),
        )
        .chain(took_back)
        .chain([Record::End(summary)]);
    records.try_for_each(|record| journal.push_batched(&record))?;
    journal.flush()
}
