//! Ending a step: its net effect goes into the journal, and a summary to whoever asked.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::saving::{LARGE_BYTES, spare_name};
use super::{OpenFiles, Recorder};
use crate::files::{PathWalker, content, status_of};
use crate::log::Observer;
use crate::log::journal::JournalWriter;
use crate::model::{
    Change, ChangeCounts, ChangeKind, Content, Loss, Outcome, RefChange, Role, Status, StepId, Tick,
};

/// With more copies than this, one sync of the whole file system is quicker than one of each.
const MAX_SINGLE_SYNCS: usize = 16;

/// Is shown a step's changes, and its folder in the store.
pub type Onlooker<'a> = &'a dyn Fn(&[Change], &Path);

/// What there is to tell of a step that has ended.
#[derive(Default)]
pub struct Ended {
    pub counts: ChangeCounts,
    /// Why files were not kept, and why more may have changed.
    pub warnings: Vec<String>,
    /// The space that its deleted files still take.
    pub held: u64,
    /// Some of the ordinary files that it made, changed or moved.
    pub written: Vec<PathBuf>,
    /// While this exists, the step counts as live.
    pub lock: Option<JournalWriter>,
}

impl Recorder {
    /// Waits until all that has been kept so far is on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.finish_copies();
        let Some((step, folder)) = &mut self.step else {
            return Err(io::Error::other(Loss::StoreFailed));
        };
        step.journal.flush()?;
        let befores = self
            .draft
            .slots
            .iter()
            .filter_map(|slot| slot.before.as_ref());
        let copies: Vec<_> = befores
            .filter(|old| matches!(old.content, Content::Copy(_)))
            .collect();
        if copies.len() > MAX_SINGLE_SYNCS {
            return Ok(rustix::fs::syncfs(folder)?);
        }
        let copies = copies
            .iter()
            .filter_map(|old| Some(step.folder.join(old.stored_as()?)));
        for path in copies
            .chain([step.folder.clone()])
            .chain(step.folder.parent().map(Into::into))
        {
            File::open(path)?.sync_all()?;
        }
        step.journal.file().sync_data()
    }

    /// Fixes the tick at which the step ends, so that no step which begins later counts as earlier.
    pub fn close(&mut self) -> Tick {
        let now = self.step.as_ref().map_or(0, |(step, _)| step.clock.now());
        *self.closed_at.get_or_insert(now)
    }

    /// Ends the step. One that changed nothing leaves nothing.
    pub fn end(self) -> Ended {
        self.end_with(Vec::new(), None, &|_, _| {})
    }

    /// Ends the step and applies the budget, which on a full disk can take from this step too.
    pub fn end_and_tidy(self, look: Onlooker) -> Ended {
        let (store, budget, id) = (self.store.clone(), self.budget, self.id());
        let ended = self.end_with(Vec::new(), None, look);
        let has_dropped = ended.lock.is_some() && store.tidy(&budget);
        let Some(step) = id.filter(|_| has_dropped).and_then(|id| store.step(id)) else {
            return ended;
        };
        let mut now = Ended::of(step.outcome());
        let links = step
            .outcome()
            .stored()
            .filter(|version| matches!(version.content, Content::Link(_)));
        (now.counts.step, now.held) = (ended.counts.step, links.map(|link| link.status.size).sum());
        Ended {
            lock: ended.lock,
            ..now
        }
    }

    /// For an undo, which moves refs through git and knows what it took back.
    pub fn end_with(
        mut self,
        refs: Vec<RefChange>,
        took_back: Option<Vec<(StepId, Vec<u32>)>>,
        look: Onlooker,
    ) -> Ended {
        self.finish_copies();
        let at = self.close();
        let folder = self.folder().unwrap_or_default();
        self.repositories.settle(at, &self.header.rights, |_| true);
        self.unsettle_redated();
        self.confirm_moves(|_| true);
        self.note_taken(&OpenFiles::new());
        let mut observer = Observer::new(PathWalker::insistent(), &self.header, self.folder());
        self.draft.settle_all(&mut observer, |_| true);
        self.set_spare_copies_aside(&folder);
        let mut outcome = Outcome {
            took_back,
            ..std::mem::take(&mut self.draft.outcome)
        };
        outcome.changes = std::mem::take(&mut self.draft).into_changes(&folder, &self.header);
        outcome.refs = self.repositories.take_refs(&mut outcome.changes);
        outcome
            .refs
            .extend(refs.into_iter().map(|change| RefChange { at, ..change }));
        let mut walker = PathWalker::default();
        for change in &mut outcome.changes {
            self.check_append(change, &mut walker);
        }

        look(&outcome.changes, &folder);
        let mut ended = Ended::of(&outcome);
        let is_empty = outcome.items().is_empty()
            && outcome.gaps.is_empty()
            && outcome.took_back.is_none()
            && self.header.actor != crate::model::Actor::Mark;
        let store = self.store.folder().display();
        if self.is_in_spare_store() && outcome.stored().next().is_some() {
            ended.warnings.push(format!(
                "{store} cannot be written, so undo has these changes only in memory, \
                 until the machine or the sandbox stops"
            ));
        }
        if let Some((mut step, _)) = self.step {
            match self.store.end(
                step.id,
                &folder,
                &mut step.journal,
                Some(&outcome).filter(|_| !is_empty),
                |_| true,
            ) {
                Ok(held) => ended.held = held,
                Err(error) => ended.warnings.push(format!(
                    "files may not be kept for undo, since {store} cannot be written: {error}"
                )),
            }
            (ended.counts.step, ended.lock) = Some((step.id.to_string(), step.journal))
                .filter(|_| !is_empty)
                .unzip();
        }
        ended
    }

    /// A large file that was opened and not written need not be copied again by the next step.
    fn set_spare_copies_aside(&self, folder: &Path) {
        for slot in &self.draft.slots {
            if let (Some(old), Some(Some(new))) = (&slot.before, &slot.after)
                && let Content::Copy(name) = &old.content
                && old.status.size > LARGE_BYTES
                && new.status.is_untouched_since(&old.status)
            {
                self.store
                    .keep_spare_copy(&folder.join(name), &spare_name(&old.status));
            }
        }
    }

    /// Checks that an append was only that.
    fn check_append(&self, change: &mut Change, walker: &mut PathWalker) {
        let path = change.after_path.as_ref().unwrap_or(&change.path);
        let old = change
            .before
            .as_mut()
            .filter(|old| old.content == Content::Prefix);
        let (Some(old), Some(new)) = (old, &change.after) else {
            return;
        };
        let file = self.header.rights.act(|| walker.open(path)).ok();
        // What another has done to it since is not this step's loss.
        let is_as_left = |now: Status| now.is_same_file(&old.status) && now.looks_like(&new.status);
        let file = file.filter(|file| status_of(file).is_ok_and(is_as_left));
        let is_intact = |file: File| {
            old.digest.is_none() || content::digest(&file, old.status.size).ok() == old.digest
        };
        if new.status.size < old.status.size || !file.is_none_or(is_intact) {
            old.content = Content::Lost(Loss::WrittenUnseen);
        }
    }
}

impl Ended {
    pub const MAX_WRITTEN: usize = 20_000;

    fn of(outcome: &Outcome) -> Self {
        let mut ended = Self::default();
        let mut first_loss = None;
        for change in outcome.shown() {
            let loss = change.before.as_ref().and_then(|old| old.loss());
            ended.counts.add(change.kind(), loss.is_none());
            first_loss = first_loss.or(loss.map(|loss| (&change.path, loss)));
            let is_file = change.after.as_ref().is_some_and(|it| it.status.is_file());
            if is_file && change.role == Role::Ordinary && ended.written.len() < Self::MAX_WRITTEN {
                ended.written.push(change.left_at().to_owned());
            }
        }
        outcome
            .refs
            .iter()
            .for_each(|_| ended.counts.add(ChangeKind::Modified, true));
        ended.warnings.extend(
            first_loss.map(|(path, loss)| match ended.counts.unkept - 1 {
                0 => format!("{} was not kept for undo: {loss}", path.display()),
                more => format!(
                    "{} and {more} more were not kept for undo: {loss}",
                    path.display()
                ),
            }),
        );
        ended.warnings.extend(
            outcome
                .gaps
                .iter()
                .map(|why| format!("files may have changed that undo cannot bring back: {why}")),
        );
        ended
    }
}
