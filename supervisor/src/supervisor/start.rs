//! Everything between the front's fork and the supervisor's loop. Until this has succeeded,
//! nothing has run.

use std::collections::HashMap;
use std::env;
use std::fs::File;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{self, Pid};

use super::capture::Pump;
use super::enforcer::Enforcer;
use super::front_line::FrontLine;
use super::launch::Launch;
use super::plan::{Io, Plan};
use super::prompt::Prompter;
use super::{Progress, Supervisor};
use crate::confine::Confinement;
use crate::gate::Reach;
use crate::jobs::{self, Keeper, Record, Status};
use crate::process::Snapshot;
use crate::setup::Setup;
use crate::sys::inherited::Descriptors;
use crate::text::clip;

const MAX_DESCRIPTION_BYTES: usize = 4096;

pub enum Start {
    Running(Box<Supervisor>),
    /// Nothing may run.
    Refused(Box<Record>),
}

pub fn start(
    setup: Setup,
    mut plan: Plan,
    front: &File,
    inherited: &mut Descriptors,
) -> Result<Start> {
    prctl::set_child_subreaper(true)?;
    // `pkill execgate` is meant for the front, which passes the signal on.
    prctl::set_name(c"gate-supervisor")?;
    let callers_session = unistd::getsid(None)?;
    if plan.io != Io::Inherit {
        unistd::setsid()?;
    }
    let mut record = new_record(&setup, &plan);
    let (state_dir, jobs) = (
        setup.state_dir.clone(),
        setup.policy.settings().jobs.clone(),
    );
    plan.command.envs(&setup.policy.settings().env);
    let confinement = Confinement::prepare(&setup)?;
    let hides_state = confinement.limits_writes() || plan.account.is_some();
    let (mut enforcer, filtering) = Enforcer::new(setup, &plan, hides_state)?;
    let Some(filtering) = filtering else {
        enforcer.leave();
        let books = enforcer.books();
        let status = if books.ended.is_some() {
            Status::Terminated
        } else {
            Status::Blocked
        };
        record.finish(status, None);
        record.message = books.ended.take().or(books.blocked.take());
        record.denials = books.denials.clone();
        return Ok(Start::Refused(record.into()));
    };

    let mut keeper = match (plan.io != Io::Inherit).then(|| Keeper::create(&state_dir, &mut record))
    {
        // A harness's shell still works where no job can be kept; it only cannot detach.
        Some(Err(_)) if plan.io == Io::Relay => {
            record.job_id = None;
            None
        }
        keeper => keeper.transpose()?,
    };
    let launched = (|| {
        let pump = keeper
            .as_mut()
            .map(|keeper| Pump::new(plan.io, keeper, &jobs))
            .transpose();
        let (pump, streams) = pump.context("cannot set up the command's output")?.unzip();
        let (command, io, account) = (&mut plan.command, plan.io, plan.account.as_ref());
        let streams = streams.unwrap_or_default();
        let main = Launch {
            command,
            io,
            streams,
            filtering,
            confinement,
            account,
        }
        .spawn()?;
        // Each inner execgate and indexed program takes a descriptor. The tree keeps its own limit.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        enforcer.begin(&main)?;
        inherited.release(&[])?;
        anyhow::Ok((main, pump.map(Pump::start).transpose()?))
    })();
    let (main, capture) =
        launched.inspect_err(|_| drop(keeper.as_ref().map(|k| k.job.remove())))?;

    record.pid = main.pid.as_raw();
    if keeper.is_some() {
        record.start_ticks = Snapshot::of(main.pid).map_or(0, |main| main.started);
    }
    let after = |delay| Instant::now().checked_add(delay);
    let background_after = plan.background_after.filter(|_| keeper.is_some());
    Ok(Start::Running(Box::new(Supervisor {
        enforcer,
        io: plan.io,
        callers_session,
        front: Some(FrontLine::new(front.try_clone()?)),
        main,
        record,
        keeper,
        capture,
        prompter: (plan.io == Io::Terminal).then(|| (Prompter::new(), Reach::own())),
        state_dir,
        on_finish: jobs.on_finish,
        background_after,
        detach_at: background_after.and_then(after),
        timeout_at: plan.timeout.and_then(after),
        ending: None,
        progress: Progress::default(),
        witnessed: HashMap::new(),
    })))
}

fn new_record(setup: &Setup, plan: &Plan) -> Record {
    Record {
        version: jobs::VERSION,
        command: clip(&plan.description, MAX_DESCRIPTION_BYTES).to_owned(),
        cwd: env::current_dir().unwrap_or_default().display().to_string(),
        task: setup.task.clone(),
        started_at: Some(Timestamp::now()),
        tty: plan.io == Io::Terminal,
        reply_bytes: setup.policy.settings().jobs.reply_bytes,
        supervisor_pid: Pid::this().as_raw(),

        ..Record::default()
    }
}
