//! Everything between the fork of the foreground process and the supervisor's loop. Until this has succeeded,
//! nothing has run.

use std::collections::HashMap;
use std::env;
use std::fs::File;
use std::os::fd::RawFd;
use std::time::Instant;

use anyhow::{Context, Result};
use execgate_gate::launch::Launcher;
use execgate_gate::launch::confine::Account;
use execgate_gate::proc::process::Snapshot;
use execgate_gate::proc::usage::SUPERVISOR_NAME;
use execgate_gate::sys::inherited::Descriptors;
use execgate_gate::sys::trace::Harmless;
use jiff::Timestamp;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{self, Pid};
use rustix::io::fcntl_dupfd_cloexec;

use super::capture::Pump;
use super::enforcer;
use super::foreground_link::{ForegroundLink, SupervisorMessage};
use super::lifecycle::Progress;
use super::masks::Masks;
use super::plan::{Io, Plan};
use super::supervisor::Supervisor;
use super::terminal::{self, Terminal};
use crate::config::policy_stamp::PolicyStamp;
use crate::config::setup::Setup;
use crate::config::{confine, task, workspace};
use crate::outermost::job_owner;
use crate::output::lines;
use crate::output::text::clip;
use crate::secrets::Secrets;
use crate::store::jobs::{self, JobRecord, JobStatus, JobWriter};

const MAX_DESCRIPTION_BYTES: usize = 4096;
/// Enough for all that the gate holds open, with its caches full.
const USUAL_DESCRIPTORS: u64 = 1024;

pub enum Started {
    Running(Box<Supervisor>),
    /// Nothing may run.
    Refused(Box<JobRecord>),
}

pub fn start(
    setup: Setup,
    mut plan: Plan,
    foreground: &File,
    inherited: &mut Descriptors,
) -> Result<Started> {
    prctl::set_child_subreaper(true).context("this kernel has no PR_SET_CHILD_SUBREAPER")?;
    prctl::set_name(SUPERVISOR_NAME)?;
    let callers_session = unistd::getsid(None)?;
    if plan.io != Io::Inherit {
        unistd::setsid()?;
    }
    let masks =
        (plan.io != Io::Inherit).then(|| Masks::new(&setup, &plan.command, &plan.description));
    let mut record = new_record(&setup, &plan);
    if record.tty {
        let own = || job_owner::name(setup.task.as_deref(), setup.policy.hash());
        record.owner = Some(job_owner::of_this_process()?.unwrap_or_else(own));
        record.screen = Some(String::new());
        terminal::describe(&mut plan.command);
    }
    let (state_dir, jobs) = (
        setup.state_dir.clone(),
        setup.policy.settings().jobs.clone(),
    );
    // `exec` has set them already, beneath its session's.
    if !matches!(plan.io, Io::Capture | Io::Terminal) {
        plan.command.envs(&setup.policy.settings().env);
    }
    // An inner execgate would take it from another folder, or in place of the option.
    if workspace::from_variable().is_some() {
        plan.command.env(workspace::VARIABLE, &setup.workspace);
    }
    // An inner execgate would take any other name for that of a part.
    if let (Some(_), Some(task)) = (env::var_os(task::VARIABLE), &setup.task) {
        plan.command.env(task::VARIABLE, task);
    }
    let user = plan.account.as_ref().map(Account::credentials);
    let (confinement, rights) = confine::prepare(&setup, user)?;
    let (mut sink, admitted) = enforcer::admit(setup, &plan, rights)?;
    let Some((admitted, filtering)) = admitted else {
        let status = if sink.ended.is_some() {
            JobStatus::Terminated
        } else {
            JobStatus::Blocked
        };
        record.finish(status, None);
        record.message = sink.ended.take().or(sink.blocked.take());
        sink.history.on_outcome(&record);
        record.denials = sink.denials.clone();
        return Ok(Started::Refused(record.into()));
    };

    let mut job = match plan.io {
        Io::Inherit => None,
        // A harness's shell still works where no job can be kept; it only cannot detach.
        Io::Relay => JobWriter::create(&state_dir, &mut record).ok(),
        Io::Capture | Io::Terminal => Some(JobWriter::create_anywhere(&state_dir, &mut record)?),
    };
    if let Some(writer) = &job {
        plan.command.env(jobs::JOB_VARIABLE, &writer.job.id);
    }
    let launched = (|| {
        let pump = masks
            .map(|masks| Pump::new(&plan, masks, job.as_mut(), &jobs))
            .transpose();
        let (pump, streams) = pump.context("cannot set up the command's output")?.unzip();
        let (command, account) = (&mut plan.command, plan.account.as_ref());
        let streams = streams.unwrap_or_default();
        let main = Launcher {
            command,
            session: plan.io.session(),
            streams,
            filtering,
            confinement,
            account,
        }
        .spawn()?;
        // Each inner execgate and indexed program takes a descriptor. The tree keeps its own limit.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most).or_log("raising the limit on open files");
        // Once there is a second thread, the kernel takes some 10 ms for each doubling of the table.
        let highest = RawFd::try_from(most.min(USUAL_DESCRIPTORS) - 1)?;
        fcntl_dupfd_cloexec(foreground, highest).or_log("making room for descriptors");
        let enforcer = admitted.begin(&main, &plan, &mut sink)?;
        inherited.release(&[])?;
        anyhow::Ok((main, enforcer, pump.map(Pump::start).transpose()?))
    })();
    let (main, enforcer, capture) = launched.inspect_err(|_| {
        if let Some(writer) = &job {
            writer
                .job
                .remove()
                .or_log("removing a job that did not start");
        }
    })?;

    record.pid = main.pid.as_raw();
    if job.is_some() {
        record.start_ticks = Snapshot::of(main.pid).map_or(0, |main| main.started);
    }
    if let Some(id) = record.job_id.clone().filter(|_| plan.until.is_some()) {
        lines::send(foreground, &SupervisorMessage::Started(id)).or_log("naming the job");
    }
    let after = |delay| Instant::now().checked_add(delay);
    let background_after = plan.background_after.filter(|_| job.is_some());
    Ok(Started::Running(Box::new(Supervisor {
        enforcer,
        sink,
        io: plan.io,
        callers_session,
        foreground: Some(ForegroundLink::new(foreground.try_clone()?)),
        main,
        record,
        job,
        terminal: capture
            .as_ref()
            .and_then(|c| c.terminal.clone())
            .map(Terminal::new),
        capture,
        state_dir,
        on_finish: jobs.on_finish,
        fails_on_refusal: plan.fails_on_refusal,
        background_after,
        detach_at: background_after.and_then(after),
        timeout_at: plan.timeout.and_then(after),
        ending: None,
        progress: Progress::default(),
        witnessed: HashMap::new(),
    })))
}

fn new_record(setup: &Setup, plan: &Plan) -> JobRecord {
    let cwd = plan.command.get_current_dir().map(Into::into);
    let cwd = cwd.or_else(|| env::current_dir().ok());
    let mut command = plan.description.clone();
    Secrets::current().mask_texts((plan.io != Io::Inherit).then_some(&mut command));
    JobRecord {
        version: jobs::VERSION,
        command: clip(&command, MAX_DESCRIPTION_BYTES).to_owned(),
        cwd: cwd.unwrap_or_default().display().to_string(),
        task: setup.task.clone(),
        workspace: Some(setup.workspace.display().to_string()),
        policy: Some(PolicyStamp::of(&setup.policy)),
        started_at: Some(Timestamp::now()),
        tty: plan.io == Io::Terminal,
        reply_bytes: setup.policy.settings().jobs.reply_bytes,
        log_budget: (plan.io != Io::Inherit).then_some(setup.policy.settings().jobs.max_log_bytes),
        supervisor_pid: Pid::this().as_raw(),
        ..JobRecord::default()
    }
}
