//! Who judges the tree's execs: this supervisor's own gate, or an outer execgate's.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

use anyhow::{Context, Result};
use execgate_policy::WatchedSignals;
use nix::fcntl::OFlag;
use nix::unistd::{Pid, Uid, pipe2};

use super::launch::{Filtering, Main};
use super::plan::Plan;
use crate::gate::{Gate, Reach};
use crate::lines::LineReader;
use crate::outer::{self, Admission, Registration, Request, Surroundings};
use crate::referee::{Books, Event, Referee, Rules};
use crate::refusal::Recorder;
use crate::setup::Setup;

pub enum Enforcer {
    Own {
        referee: Box<Referee>,
        reach: Reach,
        /// Present once the main process exists.
        gate: Option<Box<Gate>>,
    },
    Outer {
        books: Box<Books>,
        /// None once the outer supervisor is gone.
        events: Option<LineReader>,
    },
}

impl Enforcer {
    /// Also says how to filter the tree, unless the plan may not start; then the books say why.
    pub fn new(
        mut setup: Setup,
        plan: &Plan,
        hides_state: bool,
    ) -> Result<(Self, Option<Filtering>)> {
        let surroundings = surroundings(&setup, plan, hides_state);
        let books = open_books(&mut setup, plan)?;
        match setup.outer {
            None => Ok(Self::own(setup, plan, surroundings, books)),
            Some(_) => Self::outer(setup, plan, surroundings, books),
        }
    }

    fn own(
        setup: Setup,
        plan: &Plan,
        surroundings: Surroundings,
        books: Books,
    ) -> (Self, Option<Filtering>) {
        let reach = Reach::own();
        let backend = plan.backend.unwrap_or(setup.policy.settings().gate.backend);
        let filtering = Filtering::Own(backend, reach.routes(setup.policy.watched_signals()));
        let rules = Rules {
            policy: setup.policy,
            workspace: setup.workspace,
            home: setup.home,
            protected: setup.protected,
            search_path: search_path(plan),
            index: OnceLock::new(),
        };
        let mut referee = Box::new(Referee::new(books, rules, surroundings, plan.is_command));
        let mut submitted = plan.submitted.iter();
        let admitted = referee.books.ended.is_none() && submitted.all(|text| referee.admit(text));
        let gate = None;
        (
            Self::Own {
                referee,
                reach,
                gate,
            },
            admitted.then_some(filtering),
        )
    }

    fn outer(
        setup: Setup,
        plan: &Plan,
        surroundings: Surroundings,
        books: Books,
    ) -> Result<(Self, Option<Filtering>)> {
        let (mut books, mut events) = (Box::new(books), None);
        if books.ended.is_some() {
            return Ok((Self::Outer { books, events }, None));
        }
        let (source, sink) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let admission: Admission = outer::ask(&Request::Register(Box::new(Registration {
            surroundings,
            home: setup.home,
            protected: setup.protected,
            search_path: search_path(plan),
            is_command: plan.is_command,
            submitted: plan.submitted.clone(),
            events: sink.as_raw_fd(),
            wants_allowed: books.logs_allowed(),
        })))?
        .context("the outer execgate is gone")?;
        events = Some(LineReader::new(File::from(source)));
        read_events(&mut events, &mut books);
        let signals = match admission.traces_signals {
            true => setup.policy.watched_signals(),
            false => WatchedSignals::None,
        };
        let filtering = admission.admitted.then_some(Filtering::Outer(signals));
        Ok((Self::Outer { books, events }, filtering))
    }

    pub fn begin(&mut self, main: &Main) -> Result<()> {
        if let Self::Own {
            referee,
            reach,
            gate,
        } = self
        {
            referee.begin(main.pid);
            *gate = Some(main.open_gate(*reach)?.into());
        }
        Ok(())
    }

    pub fn books(&mut self) -> &mut Books {
        match self {
            Self::Own { referee, .. } => &mut referee.books,
            Self::Outer { books, .. } => books,
        }
    }

    pub fn gate(&mut self) -> Option<(&mut Gate, &mut Referee)> {
        match self {
            Self::Own { referee, gate, .. } => Some((gate.as_mut()?, referee)),
            Self::Outer { .. } => None,
        }
    }

    pub fn read_events(&mut self) {
        if let Self::Outer { books, events } = self {
            read_events(events, books);
        }
    }

    pub fn inner_supervisors(&self) -> Vec<Pid> {
        match self {
            Self::Own { referee, .. } => referee.inner_supervisors(),
            Self::Outer { .. } => Vec::new(),
        }
    }

    /// Called when the tree is gone.
    pub fn leave(&self) {
        if matches!(self, Self::Outer { .. }) {
            let _ = outer::ask::<()>(&Request::Leave);
        }
    }
}

fn read_events(events: &mut Option<LineReader>, books: &mut Books) {
    match events.as_mut().and_then(LineReader::receive::<Event>) {
        Some(received) => received.iter().for_each(|event| books.enter(event)),
        None => *events = None,
    }
}

/// An inner execgate records only what the outer one does not.
fn open_books(setup: &mut Setup, plan: &Plan) -> Result<Books> {
    let mut is_covered = false;
    if let Some(outer) = &setup.outer {
        if setup.task == outer.task {
            setup.task = None;
        }
        let default_log = outer.inner_state_dir.join("audit.jsonl");
        let same_log = [&outer.audit_file, &default_log].contains(&&setup.audit_file);
        is_covered = same_log && setup.task.is_none() && setup.policy.sources() == outer.policy;
        if same_log {
            (setup.audit_file, setup.audit_allowed) = ("/dev/null".into(), false);
        }
    }
    let mut recorder = (!is_covered).then(|| Recorder::new(setup));
    let mut ended = None;
    if let Some(recorder) = &mut recorder {
        if setup.audit_chosen || setup.audit_allowed {
            recorder.open_log()?;
        }
        ended = recorder.ended()?;
        if plan.is_command && ended.is_none() {
            recorder.start_only_command();
        }
    }
    let mut books = Books::new(recorder, setup.task.is_some());
    books.ended = ended.map(|why| format!("execgate: {why}"));
    Ok(books)
}

fn surroundings(setup: &Setup, plan: &Plan, hides_state: bool) -> Surroundings {
    let user = plan
        .account
        .as_ref()
        .map_or_else(Uid::effective, |account| account.user.uid);
    Surroundings {
        policy: setup.policy.sources().to_vec(),
        workspace: setup.workspace.clone(),
        state_dir: setup
            .outer
            .as_ref()
            .map_or(&setup.state_dir, |outer| &outer.state_dir)
            .clone(),
        inner_state_dir: match hides_state {
            true => PathBuf::from(format!("/tmp/execgate-{user}")),
            false => setup.state_dir.clone(),
        },
        audit_file: setup.audit_file.clone(),
        task: setup.task.clone(),
        background_after: plan.background_after,
        inside_command: false,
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
