//! Who judges the tree's calls: this supervisor's own gate, or an enclosing execgate's.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::{env, io};

use anyhow::Result;
use execgate_gate::decide::{Event, Sink};
use execgate_gate::intercept::Gate;
use execgate_gate::launch::{Filtering, MainProcess, Routing};
use execgate_gate::nesting::{self, PolicyPlaces, Registration, ScopeSettings, Tree};
use execgate_gate::proc::privileges::Privileges;
use execgate_gate::proc::rights::Rights;
use execgate_policy::WatchedSignals;
use nix::fcntl::OFlag;
use nix::unistd::{Pid, pipe2};

use super::plan::Plan;
use super::sink::SupervisorSink;
use crate::config::paths::resolve;
use crate::config::setup::{Setup, shared_state};
use crate::config::spare;
use crate::output::lines::LineReader;

pub enum Enforcer {
    Own(Box<Gate>),
    /// With the pipe for its events, until it is gone.
    Enclosing(Option<LineReader>),
}

/// A plan that has passed the static check and can start.
pub enum Admitted {
    Own(Box<Tree>, Privileges),
    Enclosing(Option<LineReader>),
}

/// Also says how to filter the tree. If the plan may not start, the sink says why.
pub fn admit(
    mut setup: Setup,
    plan: &Plan,
    rights: Rights,
) -> Result<(SupervisorSink, Option<(Admitted, Filtering)>)> {
    let settings = scope_settings(&setup, plan, rights);
    let mut places = PolicyPlaces {
        home: setup.home.clone(),
        protected: setup.protected.clone(),
        shared: setup.shared_paths(),
        search_path: search_path(plan),
    };
    places.protected.push(spare::steps_folder(&setup.state_dir));
    if settings.inner_state_dir != setup.state_dir {
        let folder = resolve(&settings.inner_state_dir);
        places.shared.extend(shared_state(&folder));
        places.protected.push(folder);
    }
    // This takes from `setup` what an enclosing execgate records, so it has to come after those.
    let mut sink = SupervisorSink::open(&mut setup, settings.rights.clone(), plan)?;
    let signals = setup.policy.watched_signals();
    let reads = setup.policy.hides_files();
    if sink.has_ended() {
        return Ok((sink, None));
    }
    let now = plan
        .submitted
        .as_deref()
        .filter(|_| !plan.is_judged_at_exec);
    let at_exec = plan.submitted.clone().filter(|_| plan.is_judged_at_exec);
    if setup.enclosing.is_none() {
        let privileges = Privileges::own();
        let backend = plan.backend.unwrap_or(setup.policy.settings().gate.backend);
        let mut tree = Box::new(Tree::new(setup.policy, places, settings, plan.is_command));
        tree.check_at_exec(at_exec);
        let passes = now.iter().all(|text| tree.check(text, &mut sink));
        let filtering = Filtering::Own(
            backend,
            Routing {
                signals,
                reads,
                privileges,
            },
        );
        return Ok((
            sink,
            passes.then_some((Admitted::Own(tree, privileges), filtering)),
        ));
    }

    let (reading, writing) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    let traces_signals = nesting::register(Registration {
        settings,
        places,
        command: plan.is_command.then(|| plan.description.clone()),
        checked_at_exec: at_exec,
        events: writing.as_raw_fd(),
        wants_allowed: sink.wants_allowed(),
        has_answerer: plan.asking.answerer.is_some(),
    })?;
    let passes = now.map_or(Ok(true), nesting::check)?;
    let mut events = Some(LineReader::new(File::from(reading)));
    read_events(&mut events, &mut sink);
    if !passes {
        nesting::leave();
    }
    let filtering = match traces_signals {
        true if reads => Filtering::EnclosingWithReads,
        true => Filtering::Enclosing(signals),
        false => Filtering::Enclosing(WatchedSignals::None),
    };
    Ok((
        sink,
        passes.then_some((Admitted::Enclosing(events), filtering)),
    ))
}

impl Admitted {
    pub fn begin(
        self,
        main: &MainProcess,
        plan: &Plan,
        sink: &mut SupervisorSink,
    ) -> Result<Enforcer> {
        Ok(match self {
            Self::Own(tree, privileges) => {
                let mut gate = main.open_gate(*tree, privileges)?;
                gate.tree.begin(main.pid, &plan.description, sink);
                Enforcer::Own(gate.into())
            }
            Self::Enclosing(events) => Enforcer::Enclosing(events),
        })
    }
}

impl Enforcer {
    pub fn gate(&mut self) -> Option<&mut Gate> {
        match self {
            Self::Own(gate) => Some(gate),
            Self::Enclosing(_) => None,
        }
    }

    pub fn read_events(&mut self, sink: &mut SupervisorSink) {
        if let Self::Enclosing(events) = self {
            read_events(events, sink);
        }
    }

    pub fn inner_supervisors(&self) -> Vec<Pid> {
        match self {
            Self::Own(gate) => gate.tree.inner_supervisors(),
            Self::Enclosing(_) => Vec::new(),
        }
    }

    /// Called when the tree is gone.
    pub fn leave(&self) {
        if matches!(self, Self::Enclosing(_)) {
            nesting::leave();
        }
    }
}

fn read_events(events: &mut Option<LineReader>, sink: &mut SupervisorSink) {
    match events.as_mut().and_then(LineReader::receive::<Event>) {
        // The enclosing supervisor has already given the agent the line for a refusal.
        Some(received) => {
            for event in &received {
                sink.report(event);
            }
        }
        None => *events = None,
    }
}

fn scope_settings(setup: &Setup, plan: &Plan, rights: Rights) -> ScopeSettings {
    ScopeSettings {
        policy: setup.policy.sources().to_vec(),
        workspace: setup.workspace.clone(),
        state_dir: setup
            .enclosing
            .as_ref()
            .map_or(&setup.state_dir, |around| &around.state_dir)
            .clone(),
        inner_state_dir: setup.inner_state_dir(&rights),
        audit_file: setup.audit_file.clone(),
        task: setup.task.clone(),
        background_after: plan.background_after,
        rights,
        inside_command: false,
        preparing: plan.preparing,
    }
}

fn search_path(plan: &Plan) -> Vec<PathBuf> {
    let set = plan.command.get_envs().filter(|(name, _)| *name == "PATH");
    let lists = set
        .filter_map(|(_, list)| list.map(ToOwned::to_owned))
        .chain(env::var_os("PATH"));
    let folders = lists.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    folders
        .map(std::path::absolute)
        .filter_map(io::Result::ok)
        .collect()
}
