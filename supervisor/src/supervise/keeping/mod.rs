//! Keeps what the tree destroys: which step a call belongs to, and when a step ends.
//!
//! ```text
//! the harness writes a.py      step 1, the harness's; it ends when a command starts
//! sed -i ... a.py; server &    step 2, the command's; it ends with the command's first process
//! the server writes db         step 3, in the background; it ends with the server
//! ```
//!
//! What the server did before its command ended is handed over from step 2 to step 3. A step also
//! ends early, and goes on as another, when someone else has changed one of its files or an undo
//! asks for it.

mod actors;
mod calls;
mod ending;
mod open_files;
mod places;
mod requests;
mod sealing;
mod space;
mod temp_files;
mod wakeups;

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use execgate_gate::decide::{AgentCommand, Author, Keeping};
use execgate_gate::proc::file_call::{FileCall, Writing};
use execgate_gate::proc::process::Snapshot;
use execgate_gate::proc::rights::Rights;
use execgate_policy::Unkept;
use execgate_undo::capture::{Caller, Intent, Kept, OpenFiles, Recorder, Target};
use execgate_undo::log::{Budget, Store};
use execgate_undo::model::{Actor, Header};
use nix::unistd::Pid;

use crate::config::paths::resolve;
use crate::config::setup::Setup;
use crate::outermost::changes::Changed;
use crate::outermost::{self, Request, StepRequest};
use crate::recording::command_text;
use crate::store::steps;
use actors::{HARNESS, Origin, OriginId, Origins, Setting};
use calls::{Call, target_of};
use open_files::Writers;
use places::{Family, PlaceSettings, Places};
use requests::Protection;
use sealing::Seals;
use space::SpaceWatch;
use temp_files::TempFiles;
use wakeups::Wakeups;

/// What a step has left is noted so soon after a call, or as soon as its share of the time allows.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
/// Looking for open files takes at most one part in so many of the time.
const LOOKING_SHARE: u32 = 50;
/// The same for reading what has been written, which mostly has to be done anyway.
const READING_SHARE: u32 = 5;
/// An undo that has claimed a step waits at most so long to be noticed.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const MAX_KNOWN_CALLERS: usize = 256;

/// A step that calls may still be added to.
struct OpenStep {
    origin: OriginId,
    recorder: Recorder,
    /// It takes no more calls, and ends once its files are closed.
    is_closing: bool,
    /// Those files, if it waits for nothing else.
    holds: Option<OpenFiles>,
}

/// What has been worked out about a thread, until it execs.
struct KnownCaller {
    author: Arc<Author>,
    origin: OriginId,
    family: Rc<Family>,
    /// Its index in the origin's `families`.
    process: Option<u32>,
}

/// Only the outermost supervisor is given file calls and requests.
pub struct TreeSteps {
    store: Store,
    budget: Budget,
    is_enabled: bool,
    refuses_unkept: bool,
    protection: Protection,
    is_one_command: bool,
    is_inner: bool,
    /// The task, workspace and rights of a command until its first call tells more.
    default_header: Header,
    place_settings: PlaceSettings,
    /// For each workspace.
    places: Vec<(String, Places)>,
    temp: TempFiles,
    origins: Origins,
    steps: Vec<OpenStep>,
    seals: Seals,
    callers: HashMap<Pid, KnownCaller>,
    last_origin: OriginId,
    wakeups: Wakeups,
    space: SpaceWatch,
    next_round: Option<Instant>,
    last_round: Instant,
    last_call: Instant,
    pause: Duration,
    least_pause: Duration,
    /// All that the tree's ended steps have changed, and what nobody has been told of it.
    pub changed: Changed,
}

impl TreeSteps {
    /// `command` is the text of the supervisor's only command, if it has no agent.
    pub fn new(setup: &Setup, rights: Rights, command: Option<&str>) -> Self {
        let settings = &setup.policy.settings().undo;
        let temp = std::env::var_os("TMPDIR")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute());
        if let Some(text) = command.filter(|_| setup.enclosing.is_some()) {
            outermost::tell(&Request::Steps(StepRequest::Begin(text.to_owned())));
        }
        let own = [
            setup.state_dir.clone(),
            setup.audit_file.clone(),
            setup.inner_state_dir(&rights),
        ];
        Self {
            store: steps::store(&setup.state_dir),
            budget: steps::budget(settings),
            is_enabled: settings.enabled && setup.enclosing.is_none(),
            refuses_unkept: settings.unkept == Unkept::Refuse,
            protection: Protection::of(setup),
            is_one_command: command.is_some(),
            is_inner: setup.enclosing.is_some(),
            default_header: Header {
                task: setup.task.clone(),
                workspace: setup.workspace.to_string_lossy().into_owned(),
                rights,
                ..Header::default()
            },
            place_settings: PlaceSettings {
                home: setup.home.clone(),
                own: own.into(),
                temp: temp.as_deref().map(resolve),
                globs: settings.skip.clone(),
            },
            places: Vec::new(),
            temp: TempFiles::new(
                &setup.state_dir,
                setup.task.as_deref().filter(|_| command.is_some()),
            ),
            origins: Origins::new(),
            steps: Vec::new(),
            seals: Seals::default(),
            callers: HashMap::new(),
            last_origin: HARNESS,
            wakeups: Wakeups::default(),
            space: SpaceWatch::default(),
            next_round: None,
            last_round: Instant::now(),
            last_call: Instant::now(),
            pause: FIRST_PAUSE,
            least_pause: FIRST_PAUSE,
            changed: Changed::default(),
        }
    }

    pub fn on_command(&mut self, command: &Arc<AgentCommand>) {
        if !self.is_enabled {
            return;
        }
        self.on_exits();
        self.close_harness_steps();
        let first = (!self.is_one_command)
            .then(|| Snapshot::of(command.pid))
            .flatten();
        let mut origin = Origin::new(Some(command.text.clone()), Some(Arc::clone(command)), first);
        origin.is_running = self.is_one_command || self.wakeups.watch(command.pid);
        let id = self.origins.add(origin, &self.seals.origins());
        for path in open_files::inherited(command.pid) {
            self.wait_for_seals_at([Target::at(&path)].into_iter());
            self.keep_inherited(id, &Target::at(&path));
        }
        self.look_at_space(0);
    }

    /// Keeps a file that a command was given open, and can write with no call that is routed.
    fn keep_inherited(&mut self, origin: OriginId, target: &Target) {
        let header = self.default_header.clone();
        let at = self.step_of(origin, Actor::Command, (&header).into());
        let places = self.places_for(at);
        let (step, places, mut kept) = (
            &mut self.steps[at].recorder,
            &mut self.places[places].1,
            Kept::default(),
        );
        if target.status.is_some()
            && places
                .worth(target, &Family::new(Vec::new()), step, &self.temp)
                .is_recorded()
        {
            step.keep(target, Intent::Write(Writing::MayWrite), &mut kept);
            kept.slow.iter().for_each(|copy| copy.finish());
            self.ask_for_round();
        }
    }

    pub fn keep(&mut self, call: &FileCall, author: &Arc<Author>) -> Keeping {
        if !self.is_enabled {
            return Keeping::Done;
        }
        let (origin, family, caller) = self.identify(author);
        let actor = self.origins.get(origin).actor_of(&author.lineage);
        if actor == Actor::Background {
            self.adopt(origin, &family.processes, &[]);
        }
        let targets = || call.places().map(|(place, _)| target_of(place));
        self.wait_for_seals_at(targets());
        let mut at = self.step_of(origin, actor, (&**author).into());
        for (_, other) in (0..).zip(&mut self.steps).filter(|(other, _)| *other != at) {
            for (place, is_whole) in call.places() {
                let target = (&target_of(place), is_whole);
                other
                    .recorder
                    .make_way((caller.thread, call), target, Writers::all_files_of_tree);
            }
        }
        self.steps[at].recorder.on_call(caller);
        let step = &mut self.steps[at].recorder;
        targets().for_each(|target| step.note_taken_at(&target, || Writers::of_tree().files()));
        if targets().any(|target| step.is_overtaken(&target) || step.is_crossed(call, &target)) {
            at = self.cut(at, &Writers::of_tree());
            self.wait_for_seals_at(targets());
            self.steps[at].recorder.on_call(caller);
        }
        let places = self.places_for(at);
        let (step, places) = (&mut self.steps[at].recorder, &mut self.places[places].1);
        let (temp, kept) = (&mut self.temp, Kept::default());
        let (family, held) = (&*family, step.stored_bytes >> 20);
        let mut recording = Call {
            step,
            places,
            temp,
            family,
            origin,
            kept,
        };
        recording.record(call);
        let (Kept { loss, slow }, has_more) = (recording.kept, step.stored_bytes >> 20 != held);
        if !step.is_settled() {
            (self.pause, self.last_call) = (self.least_pause, Instant::now());
            self.ask_for_round();
        }
        match call {
            FileCall::Write {
                how: Writing::Allocates(bytes),
                file,
            } => {
                let device = |target: Target| target.status.map(|it| it.device);
                if device(target_of(file)) == device(Target::at(self.store.folder())) {
                    self.look_at_space(*bytes);
                }
            }
            _ if has_more => self.look_at_space(0),
            _ => {}
        }

        let refuses = self.refuses_unkept;
        let reason = |loss| format!("The old file cannot be kept for undo: {loss}.");
        match loss {
            Some(loss) if refuses => Keeping::Refuse(reason(loss)),
            _ if slow.is_empty() => Keeping::Done,
            _ => Keeping::Slow(Box::new(move || {
                let losses = Vec::from_iter(slow.iter().filter_map(|copy| copy.wait().err()));
                losses
                    .first()
                    .filter(|_| refuses)
                    .map_or(Ok(()), |&loss| Err(reason(loss)))
            })),
        }
    }

    /// The index in `places` for a step's workspace.
    fn places_for(&mut self, step: usize) -> usize {
        let workspace = &self.steps[step].recorder.header.workspace;
        self.places
            .iter()
            .position(|(known, _)| known == workspace)
            .unwrap_or_else(|| {
                self.places.push((
                    workspace.clone(),
                    Places::new(&self.place_settings, workspace.as_ref()),
                ));
                self.places.len() - 1
            })
    }

    fn identify(&mut self, author: &Arc<Author>) -> (OriginId, Rc<Family>, Caller) {
        let known = self
            .callers
            .remove(&author.thread)
            .filter(|known| Arc::ptr_eq(&known.author, author));
        let mut known = known.unwrap_or_else(|| {
            let origin = self.origins.of(author);
            let family =
                Family::new(self.origins.get(origin).family(&author.lineage).to_vec()).into();
            KnownCaller {
                author: Arc::clone(author),
                origin,
                family,
                process: None,
            }
        });
        // The last caller's command may have ended, and must not be blamed for this call.
        if std::mem::replace(&mut self.last_origin, known.origin) != known.origin {
            self.on_exits();
        }
        let origin = self.origins.get(known.origin);
        origin.command = origin.command.take().or_else(|| author.command.clone());
        if known.process.is_none() && origin.is_running && known.origin != HARNESS {
            known.process = u32::try_from(origin.families.len()).ok();
            origin.families.push(known.family.processes.clone());
        }
        let caller = Caller {
            thread: author.thread.as_raw(),
            process: known.process.unwrap_or(u32::MAX),
        };
        let found = (known.origin, Rc::clone(&known.family), caller);
        if self.callers.len() >= MAX_KNOWN_CALLERS {
            self.callers.clear();
        }
        self.callers.insert(author.thread, known);
        found
    }

    /// The index of the step for such calls, which is begun if need be.
    fn step_of(&mut self, id: OriginId, actor: Actor, setting: Setting) -> usize {
        let Setting {
            task,
            workspace,
            rights,
        } = setting;
        let workspace = workspace.to_string_lossy();
        let is_it = |step: &OpenStep| {
            let header = &step.recorder.header;
            (
                step.origin,
                header.actor,
                &*header.workspace,
                &header.rights,
            ) == (id, actor, &*workspace, rights)
                && header.task.as_deref() == task
                && !step.is_closing
        };
        self.steps.iter().position(is_it).unwrap_or_else(|| {
            let origin = self.origins.get(id);
            let header = Header {
                actor,
                task: task.map(str::to_owned),
                workspace: workspace.into_owned(),
                part_key: origin.part_key.clone(),
                command: origin.text.as_deref().map(command_text::for_people),
                command_key: origin.command.as_ref().map(|command| command.key.clone()),
                owner: (id != HARNESS).then(|| format!("{}-{actor:?}", origin.name)),
                rights: rights.clone(),
                ..self.default_header.clone()
            };
            tracing::debug!(
                origin = id,
                ?actor,
                workspace = header.workspace,
                "step begun"
            );
            let mut recorder = Recorder::new(self.store.clone(), header, self.budget);
            origin
                .leader(actor)
                .into_iter()
                .for_each(|(leader, job)| recorder.note_leader(leader, job));
            self.steps.push(OpenStep {
                origin: id,
                recorder,
                is_closing: false,
                holds: None,
            });
            self.steps.len() - 1
        })
    }

    /// Readable when [`Self::on_ready`] is due.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.wakeups.descriptor()
    }

    pub fn on_ready(&mut self) {
        self.on_exits();
        if self.wakeups.take_ring() {
            self.collect_seals(&[]);
        }
        if !self.wakeups.take_alarm() {
            return;
        }
        let now = Instant::now();
        if self.space.next_look.is_some_and(|at| at <= now) {
            self.look_at_space(0);
        }
        if self.next_round.take_if(|at| *at <= now).is_some() {
            // While calls keep coming, most files would only be touched again.
            let calm = (self.last_call + self.least_pause).min(self.last_round + LONGEST_PAUSE);
            if now < calm {
                self.next_round = Some(calm);
            } else {
                self.last_round = now;
                self.settle();
            }
        }
        for at in self.next_round.into_iter().chain(self.space.next_look) {
            self.wakeups.wake_by(at);
        }
    }

    fn ask_for_round(&mut self) {
        let at = Instant::now() + self.pause;
        self.wakeups.wake_by(
            *self
                .next_round
                .insert(self.next_round.map_or(at, |planned| planned.min(at))),
        );
    }

    fn look_at_space(&mut self, coming: u64) {
        // What a step holds cannot be given up while it is being sealed.
        if !self.seals.origins().is_empty() && space::may_run_short(&self.store, coming) {
            self.finish_seals();
        }
        let mut steps: Vec<_> = self
            .steps
            .iter_mut()
            .map(|step| &mut step.recorder)
            .collect();
        self.space.look(&self.store, &mut steps, coming);
        self.space
            .next_look
            .into_iter()
            .for_each(|at| self.wakeups.wake_by(at));
    }

    /// Notes what the open steps have left, and ends those that are due.
    fn settle(&mut self) {
        let (writers, mut has_progress) = (std::cell::OnceCell::new(), false);
        let (start, mut looking) = (Instant::now(), Duration::ZERO);
        let mut find = || {
            writers.get_or_init(|| {
                let (start, found) = (Instant::now(), Writers::of_tree());
                looking = start.elapsed();
                found
            })
        };
        for step in self
            .steps
            .iter_mut()
            .filter(|step| !step.recorder.is_settled() && step.holds.is_none())
        {
            has_progress |= step.recorder.settle(|| find().all_files());
        }
        if writers.get().is_some() {
            let pause = (looking * LOOKING_SHARE).max(start.elapsed() * READING_SHARE);
            self.least_pause = pause.clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
        if self.steps.iter().any(|step| step.is_closing) {
            self.end_closed_steps();
        }
        self.cut_where(|step| step.is_claimed() || step.is_bloated() || step.has_strays());
        if self.steps.iter().any(|step| step.recorder.id().is_some()) {
            let next = if has_progress {
                self.least_pause
            } else {
                self.pause * 2
            };
            self.pause = next.clamp(self.least_pause, LONGEST_PAUSE);
            self.ask_for_round();
        }
    }
}
