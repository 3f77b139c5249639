//! Ending steps, and handing over to the next one what is still going on.

use execgate_gate::proc::process::{self, Snapshot};
use execgate_gate::sys::trace::Harmless;
use execgate_undo::capture::{Recorder, Touchers};
use execgate_undo::model::Actor;

use super::actors::{HARNESS, OriginId, is_same};
use super::open_files::{Writers, all_remain};
use super::{OpenStep, TreeSteps};
use crate::outermost::changes::Changed;
use crate::outermost::{self, Request, StepRequest};

impl TreeSteps {
    /// Only a step with an unsettled name needs to know what is open.
    fn writers_for(&self, is_meant: impl Fn(&OpenStep) -> bool) -> Writers {
        match self
            .steps
            .iter()
            .any(|step| is_meant(step) && !step.recorder.is_settled())
        {
            true => Writers::of_tree(),
            false => Writers::default(),
        }
    }

    /// Ends a step whose processes go on, and returns the index of the step that follows it.
    pub(super) fn cut(&mut self, at: usize, writers: &Writers) -> usize {
        let mut step = self.steps.remove(at);
        let header = &step.recorder.header;
        let next = self.step_of(step.origin, header.actor, header.into());
        step.recorder
            .hand_over(&mut self.steps[next].recorder, &writers.files(), |_, _| {
                false
            });
        self.end(step, true);
        next
    }

    pub(super) fn cut_where(&mut self, is_due: impl Fn(&Recorder) -> bool) {
        while let Some(at) = self.steps.iter().position(|step| is_due(&step.recorder)) {
            self.cut(at, &Writers::of_tree());
        }
    }

    /// The harness's step ends at each command. One with a file open ends once that is closed.
    pub(super) fn close_harness_steps(&mut self) {
        for step in self.steps.iter_mut().filter(|step| step.origin == HARNESS) {
            step.is_closing = true;
        }
        self.end_closed_steps();
    }

    pub(super) fn end_closed_steps(&mut self) {
        let is_held = |step: &OpenStep| step.holds.as_ref().is_some_and(all_remain);
        if self
            .steps
            .iter()
            .all(|step| !step.is_closing || is_held(step))
        {
            return;
        }
        let writers = self.writers_for(|step| step.is_closing);
        let open = writers.files();
        for step in self.steps.iter_mut().filter(|step| step.is_closing) {
            step.recorder.note_taken(&open);
        }
        self.cut_where(|step| step.has_strays());
        let is_due = |step: &mut OpenStep| step.is_closing && !step.recorder.is_busy(&open);
        for step in Vec::from_iter(self.steps.extract_if(.., is_due)) {
            self.end(step, false);
        }
        for step in self.steps.iter_mut().filter(|step| step.is_closing) {
            step.recorder.settle(|| Some(open.clone()));
            step.holds = step.recorder.waits_only_for(&open);
        }
    }

    /// Counts the highest living process of `family` among what the command has left running,
    /// unless it is in `except`. Returns whether there is one.
    pub(super) fn adopt(&mut self, id: OriginId, family: &[Snapshot], except: &[Snapshot]) -> bool {
        let origin = self.origins.get(id);
        if family
            .iter()
            .any(|one| origin.left.iter().any(|left| is_same(left, one)))
        {
            return true;
        }
        let is_candidate =
            |one: &&Snapshot| !except.iter().any(|other| is_same(one, other)) && one.is_running();
        let Some(&top) = family
            .iter()
            .rfind(is_candidate)
            .filter(|top| self.wakeups.watch(top.pid))
        else {
            return false;
        };
        origin.left.push(top);
        true
    }

    /// Ends a command's steps. What the processes did that outlive it, other than those in
    /// `except`, goes to a background step.
    pub(super) fn end_command_steps(
        &mut self,
        id: OriginId,
        except: &[Snapshot],
        is_tree_gone: bool,
    ) {
        let is_own =
            |step: &OpenStep| step.origin == id && step.recorder.header.actor == Actor::Command;
        let writers = if is_tree_gone {
            Writers::default()
        } else {
            self.writers_for(is_own)
        };
        let families = std::mem::take(&mut self.origins.get(id).families);
        self.callers.retain(|_, known| known.origin != id);
        let is_left: Vec<_> = families
            .iter()
            .map(|family| !is_tree_gone && self.adopt(id, family, except))
            .collect();
        for mut step in Vec::from_iter(self.steps.extract_if(.., |step| is_own(step))) {
            // A shell opens a log for the server that it starts, and exits.
            let mut open = step.recorder.own_among(&writers.files());
            open.retain(|file, _| self.adopt_any(id, &writers.of_file[file], except));
            if !self.origins.get(id).left.is_empty() {
                let header = &step.recorder.header;
                let next = self.step_of(id, Actor::Background, header.into());
                let is_left = |process: u32| is_left.get(process as usize) == Some(&true);
                let is_theirs = |Touchers { first, last }, is_open| {
                    is_left(first) && is_left(last) || is_open && first == last
                };
                step.recorder
                    .hand_over(&mut self.steps[next].recorder, &open, is_theirs);
                self.ask_for_round();
            }
            self.end(step, false);
        }
        self.unlock(id, Actor::Command);
    }

    /// Adopts one of `processes` that began during the command, as the harness did not, and is no other's.
    fn adopt_any(&mut self, id: OriginId, processes: &[Snapshot], except: &[Snapshot]) -> bool {
        let first = self.origins.get(id).first;
        let is_younger = |one: &&Snapshot| {
            first.is_none_or(|first| (first.started, first.pid) < (one.started, one.pid))
        };
        let is_anothers = |one: &&Snapshot| {
            let nearest = process::up_from(**one).find_map(|above| self.origins.led_by(&above));
            nearest.is_some_and(|other| other != id)
        };
        let own = Vec::from_iter(
            processes
                .iter()
                .filter(is_younger)
                .filter(|one| !is_anothers(one)),
        );
        own.into_iter().any(|&one| self.adopt(id, &[one], except))
    }

    pub(super) fn end_command(&mut self, id: OriginId, is_tree_gone: bool) {
        self.end_command_steps(id, &[], is_tree_gone);
        self.origins.get(id).is_running = false;
        // Without the list, a later command only keeps more than it has to.
        self.temp
            .on_end(id)
            .or_log("listing a command's temp files");
        self.close_harness_steps();
        // A command that outlasts a later one is a server or a watcher, as far as undo can tell.
        let earlier = self.origins.iter().filter(|(other, one)| {
            (HARNESS + 1..id).contains(other) && one.is_running && !one.is_job
        });
        let own = self
            .origins
            .iter()
            .find(|(other, _)| *other == id)
            .and_then(|(_, one)| one.command.as_ref().map(|it| it.key.clone()));
        let is_beside =
            |one: &super::Origin| one.command.as_ref().map(|it| &it.key) != own.as_ref();
        for other in Vec::from_iter(
            earlier
                .filter(|(_, one)| is_beside(one))
                .map(|(other, _)| other),
        ) {
            self.mark_as_job(other, None);
        }
    }

    pub(super) fn mark_as_job(&mut self, id: OriginId, job: Option<String>) {
        let origin = self.origins.get(id);
        (origin.is_job, origin.job) = (true, job);
        self.renew_leader(id);
    }

    /// Ends the background steps of a command, unless something still has one of their files open.
    pub(super) fn end_background(&mut self, id: OriginId, is_tree_gone: bool) {
        let is_own =
            |step: &OpenStep| step.origin == id && step.recorder.header.actor == Actor::Background;
        let writers = if is_tree_gone {
            Writers::default()
        } else {
            self.writers_for(is_own)
        };
        let own = self.steps.iter().filter(|step| is_own(step));
        let open = Vec::from_iter(own.flat_map(|step| step.recorder.own_among(&writers.files())));
        if open
            .iter()
            .any(|(file, _)| self.adopt_any(id, &writers.of_file[file], &[]))
        {
            return self.renew_leader(id);
        }
        for step in Vec::from_iter(self.steps.extract_if(.., |step| is_own(step))) {
            self.end(step, false);
        }
        self.unlock(id, Actor::Background);
    }

    fn renew_leader(&mut self, id: OriginId) {
        let origin = self.origins.get(id);
        for step in self.steps.iter_mut().filter(|step| step.origin == id) {
            if let Some((leader, job)) = origin.leader(step.recorder.header.actor) {
                step.recorder.note_leader(leader, job);
            }
        }
    }

    pub(super) fn on_exits(&mut self) {
        for pid in self.wakeups.take_exits() {
            let is_meant = |one: &super::Origin| one.tops().any(|process| process.pid == pid);
            for id in Vec::from_iter(
                self.origins
                    .iter()
                    .filter(|(_, one)| is_meant(one))
                    .map(|(id, _)| id),
            ) {
                let origin = self.origins.get(id);
                if origin.left.extract_if(.., |left| left.pid == pid).count() == 0 {
                    if origin.is_running {
                        self.end_command(id, false);
                    }
                } else if origin.left.is_empty() {
                    self.end_background(id, false);
                } else {
                    self.renew_leader(id);
                }
            }
        }
    }

    /// The supervisor's own command goes on as a job.
    pub fn on_detach(&mut self, job: Option<String>) {
        if self.is_inner && self.is_one_command {
            outermost::tell(&Request::Steps(StepRequest::Detach(job)));
        } else if self.is_one_command {
            self.mark_as_job(HARNESS + 1, job);
        }
    }

    /// The main process has ended, and perhaps all others. What it left running is the job `job`.
    pub fn on_end(&mut self, job: Option<String>, is_tree_gone: bool) {
        if self.is_inner {
            let own = self.is_one_command.then(|| {
                outermost::try_ask::<Changed>(&Request::Steps(StepRequest::End {
                    job,
                    is_tree_gone,
                }))
            });
            return own.flatten().iter().for_each(|own| self.changed.merge(own));
        }
        self.on_exits();
        for id in Vec::from_iter(
            self.origins
                .iter()
                .filter(|(_, one)| is_tree_gone || one.first.is_none())
                .map(|(id, _)| id),
        ) {
            self.end_origin(id, job.clone(), is_tree_gone);
        }
        for step in Vec::from_iter(self.steps.extract_if(.., |_| is_tree_gone)) {
            self.end(step, false);
        }
        self.finish_seals();
    }

    pub(super) fn end_origin(&mut self, id: OriginId, job: Option<String>, is_tree_gone: bool) {
        let origin = self.origins.get(id);
        if id == HARNESS {
            return self.close_harness_steps();
        }
        if origin.is_running {
            origin.job = job;
            self.end_command(id, is_tree_gone);
        }
        if is_tree_gone {
            self.origins.get(id).left.clear();
            self.end_background(id, true);
        }
    }
}
