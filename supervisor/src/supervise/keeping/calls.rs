//! From a file call, as the gate describes it, to what the recorder has to keep.

use execgate_gate::proc::file_call::FileCall;
use execgate_gate::proc::place::Place;
use execgate_undo::capture::{Intent, Kept, Recorder, Target};
use execgate_undo::files::status_from;

use super::actors::OriginId;
use super::places::{Family, Places, Worth};
use super::temp_files::TempFiles;

const DELETED: &str = "it changed an open file whose name had been deleted";
const IN_OWN_MOUNT: &str = "it changed files on a mount that only its sandbox has";

pub fn target_of(place: &Place) -> Target<'_> {
    let (folder, name) = place.at();
    Target {
        path: &place.path,
        folder,
        name,
        status: place.status.as_ref().map(status_from),
        is_remakeable: false,
    }
}

pub struct Call<'a> {
    pub step: &'a mut Recorder,
    pub places: &'a mut Places,
    pub temp: &'a mut TempFiles,
    pub family: &'a Family,
    pub origin: OriginId,
    pub kept: Kept,
}

impl Call<'_> {
    pub fn record(&mut self, call: &FileCall) {
        match call {
            FileCall::Remove(place) => {
                self.keep(place, Intent::Replace);
                // A folder's removal often fails, and is tried again once it is empty.
                if target_of(place)
                    .status
                    .is_some_and(|found| !found.is_folder())
                {
                    self.temp.forget(&place.path);
                }
            }
            FileCall::Write { file, how } => drop(self.keep(file, Intent::Write(*how))),
            FileCall::ChangeAccess(place) => drop(self.keep(place, Intent::Touch)),
            FileCall::Create { name, link_to } => {
                // Through a new name, wherever it lies, the old file can be written.
                if link_to
                    .as_ref()
                    .is_some_and(|file| self.keep(file, Intent::Touch))
                {
                    let target = self.judge(name).map(|(target, _)| target);
                    target
                        .inspect(|target| self.step.keep(target, Intent::Replace, &mut self.kept));
                } else {
                    self.keep(name, Intent::Replace);
                }
            }
            FileCall::Move {
                from,
                to,
                exchanges,
                ..
            } => self.relocate(from, to, *exchanges),
            FileCall::Read(_) | FileCall::Open(_) => {}
            FileCall::Unseen(why) => self.step.note_gap(why),
        }
    }

    /// None for a file that we cannot reach.
    fn judge<'p>(&mut self, place: &'p Place) -> Option<(Target<'p>, Worth)> {
        let target = Some(target_of(place)).filter(|_| !place.is_volatile)?;
        let worth = self
            .places
            .worth(&target, self.family, self.step, self.temp);
        if !place.is_shared && worth.is_recorded() {
            self.step.note_gap(if place.has_lost_name() {
                DELETED
            } else {
                IN_OWN_MOUNT
            });
        }
        place.is_shared.then_some((
            Target {
                is_remakeable: worth == Worth::Remakeable,
                ..target
            },
            worth,
        ))
    }

    /// Returns whether the step follows the file.
    fn keep(&mut self, place: &Place, intent: Intent) -> bool {
        let Some((target, worth)) = self.judge(place) else {
            return false;
        };
        match worth {
            Worth::LeftOut => {}
            Worth::OwnTemp => self.temp.claim(target.path, self.origin),
            Worth::Remakeable | Worth::Ordinary => self.step.keep(&target, intent, &mut self.kept),
        }
        worth.is_recorded()
    }

    fn relocate(&mut self, from: &Place, to: &Place, exchanges: bool) {
        let Some(((from, from_worth), (to, to_worth))) = self.judge(from).zip(self.judge(to))
        else {
            return;
        };
        if from.status.map(|it| it.number()) == to.status.map(|it| it.number()) {
            return;
        }
        // Cargo, for one, makes `target` under another name.
        let is_own = !from_worth.is_recorded() || !exchanges && self.step.has_made(&from);
        self.temp.forget(to.path);
        self.temp.on_move(from.path, to.path);
        if is_own && !to_worth.is_recorded() {
            if to_worth == Worth::OwnTemp {
                self.temp.claim(to.path, self.origin);
            }
            if from_worth.is_recorded() {
                self.step.announce_departure(&from);
            }
            return;
        }
        // What the step follows, it follows wherever it goes.
        self.step.keep(
            &to,
            if exchanges {
                Intent::Leave
            } else {
                Intent::Replace
            },
            &mut self.kept,
        );
        if from_worth.is_recorded() || exchanges {
            self.step.keep(&from, Intent::Leave, &mut self.kept);
            self.step.announce_move(&from, &to, exchanges);
        } else if from.status.is_some_and(|it| it.is_folder()) && to_worth == Worth::Ordinary {
            self.step.announce_arrival(from.path, &to);
        }
    }
}
