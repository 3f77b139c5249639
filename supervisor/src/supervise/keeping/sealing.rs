//! A step is sealed, and the store pruned, on a thread of its own, since that can take seconds.
//!
//! Sealing reads what the step left at each name. So a call that would change one of those waits
//! for it, as does whoever asks about the step. All other calls go on.

use std::cell::LazyCell;
use std::io;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use execgate_gate::sys::trace::Harmless;
use execgate_undo::capture::{Ended, Footprint, Recorder, Target};
use execgate_undo::model::Actor;

use super::actors::{HARNESS, OriginId};
use super::wakeups::Bell;
use super::{OpenStep, TreeSteps};
use crate::outermost::changes::Changed;
use crate::secrets::Secrets;

#[derive(Default)]
pub struct Seals {
    /// Oldest first.
    under_way: Vec<Seal>,
    begun: u64,
    waiters: Vec<Waiter>,
}

type Awaited<T> = LazyCell<T, Box<dyn FnOnce() -> T>>;

struct Seal {
    number: u64,
    owner: Owner,
    /// None if its thread has panicked.
    footprint: Awaited<Option<Footprint>>,
    ended: Receiver<Ended>,
}

#[derive(Clone, Copy)]
struct Owner {
    origin: OriginId,
    actor: Actor,
    /// Whether others are to tell from the step that its processes still run.
    stays_live: bool,
}

/// Work that is due once the seals up to `last` are done: those of `origin`, or all.
struct Waiter {
    last: u64,
    origin: Option<OriginId>,
    work: Box<dyn FnOnce(&mut TreeSteps)>,
}

fn seal(recorder: Recorder, owner: Owner) -> Ended {
    let workspace = recorder.header.workspace.clone();
    let mut ended = recorder.end_and_tidy(&|changes, store| {
        Secrets::current()
            .note_displaced(workspace.as_ref(), changes, store)
            .or_log("noting where secret files went");
    });
    ended.lock.take_if(|_| !owner.stays_live);
    ended
}

impl Seals {
    /// Starts a thread that seals the step which it is sent.
    fn start(&mut self, owner: Owner, bell: Bell) -> io::Result<mpsc::Sender<Recorder>> {
        let (step, steps) = mpsc::channel::<Recorder>();
        let (result, ended) = mpsc::channel();
        let (names, footprint) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            // In this order, the bell rings last, even after a panic.
            let (_bell, result) = (bell, result);
            steps.recv().ok().and_then(|recorder| {
                names.send(recorder.footprint()).ok();
                result.send(seal(recorder, owner)).ok()
            })
        })?;
        self.begun += 1;
        self.under_way.push(Seal {
            number: self.begun,
            owner,
            footprint: LazyCell::new(Box::new(move || footprint.recv().ok())),
            ended,
        });
        Ok(step)
    }

    /// The origins that have yet to be told of a step.
    pub fn origins(&self) -> Vec<OriginId> {
        self.under_way
            .iter()
            .map(|seal| seal.owner.origin)
            .collect()
    }

    fn take_due_waiters(&mut self) -> Vec<Waiter> {
        let is_due = |waiter: &mut Waiter| {
            !self.under_way.iter().any(|seal| {
                seal.number <= waiter.last && waiter.origin.is_none_or(|it| it == seal.owner.origin)
            })
        };
        self.waiters.extract_if(.., is_due).collect()
    }
}

impl TreeSteps {
    /// With `stays_live`, others can tell from the step that its processes still run.
    pub(super) fn end(&mut self, mut step: OpenStep, stays_live: bool) {
        step.recorder.close();
        let owner = Owner {
            origin: step.origin,
            actor: step.recorder.header.actor,
            stays_live: stays_live && step.origin != HARNESS,
        };
        // A step that has stored nothing is not worth a thread.
        let bell = step.recorder.id().and_then(|_| self.wakeups.bell().ok());
        let unsent = match bell.and_then(|bell| self.seals.start(owner, bell).ok()) {
            Some(thread) => thread.send(step.recorder).err().map(|error| error.0),
            None => Some(step.recorder),
        };
        if let Some(recorder) = unsent {
            self.note_ended(owner, seal(recorder, owner));
        }
    }

    /// From now on, no step of this actor shows that it still runs.
    pub(super) fn unlock(&mut self, origin: OriginId, actor: Actor) {
        self.origins.get(origin).locks.remove(&actor);
        for Seal { owner, .. } in &mut self.seals.under_way {
            owner.stays_live &= (owner.origin, owner.actor) != (origin, actor);
        }
    }

    /// Does `work` once the steps that have ended so far are sealed: those of `origin`, or all.
    pub fn once_sealed(
        &mut self,
        origin: Option<OriginId>,
        work: impl FnOnce(&mut Self) + 'static,
    ) {
        let (last, work) = (self.seals.begun, Box::new(work));
        self.seals.waiters.push(Waiter { last, origin, work });
        self.collect_seals(&[]);
    }

    /// Waits for the seals that a change to one of `targets` would disturb.
    pub(super) fn wait_for_seals_at<'a>(&mut self, targets: impl Iterator<Item = Target<'a>>) {
        if self.seals.under_way.is_empty() {
            return;
        }
        let targets = Vec::from_iter(targets);
        let is_met = |seal: &&Seal| {
            seal.footprint
                .as_ref()
                .is_some_and(|it| targets.iter().any(|target| it.meets(target)))
        };
        let met = self.seals.under_way.iter().filter(is_met);
        let origins = Vec::from_iter(met.map(|seal| seal.owner.origin));
        self.collect_seals(&origins);
    }

    pub(super) fn finish_seals(&mut self) {
        self.collect_seals(&self.seals.origins());
    }

    /// Takes in the seals that are done, each origin's in their order, and waits for those of `awaited`.
    pub(super) fn collect_seals(&mut self, awaited: &[OriginId]) {
        for seal in std::mem::take(&mut self.seals.under_way) {
            let is_earlier = |other: &Seal| other.owner.origin == seal.owner.origin;
            let ended = match awaited.contains(&seal.owner.origin) {
                true => seal.ended.recv().map_err(TryRecvError::from),
                false if self.seals.under_way.iter().any(is_earlier) => Err(TryRecvError::Empty),
                false => seal.ended.try_recv(),
            };
            match ended {
                Ok(ended) => self.note_ended(seal.owner, ended),
                Err(TryRecvError::Empty) => self.seals.under_way.push(seal),
                // Its thread has panicked. The next reader ends the step from its journal.
                Err(TryRecvError::Disconnected) => {}
            }
        }
        for waiter in self.seals.take_due_waiters() {
            (waiter.work)(self);
        }
    }

    fn note_ended(&mut self, owner: Owner, ended: Ended) {
        let Ended {
            counts,
            warnings,
            held,
            written,
            lock,
        } = ended;
        tracing::debug!(
            origin = owner.origin,
            actor = ?owner.actor,
            step = counts.step,
            changes = counts.total(),
            "step ended"
        );
        let origin = self.origins.get(owner.origin);
        let lock = lock.filter(|_| owner.stays_live);
        origin.locks.extend(lock.map(|lock| (owner.actor, lock)));
        if counts.step.is_none() && counts.total() == 0 && warnings.is_empty() {
            return;
        }
        let mut changed = Changed {
            counts: Some(counts),
            warnings,
            held,
            written: written.into_iter().collect(),
        };
        origin.changed.merge(&changed);
        // An inner execgate puts them in its own reply.
        if origin.is_inner && owner.actor != Actor::Background {
            changed.warnings.clear();
            changed.written.clear();
        }
        self.changed.merge(&changed);
    }
}
