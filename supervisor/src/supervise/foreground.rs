//! The process that the caller started. It stands in for the command: it passes signals on,
//! stops when the command stops, and leaves when the command ends or detaches.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use execgate_gate::sys;
use execgate_gate::sys::inherited::Descriptors;
use execgate_gate::sys::trace::Harmless;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signalfd::SignalFd;
use nix::sys::termios::{SetArg, tcgetattr, tcsetattr};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::foreground_link::{CaughtSignal, ForegroundMessage, SupervisorMessage};
use super::plan::{Io, Plan};
use super::supervisor;
use super::watcher::Watcher;
use crate::config::setup::Setup;
use crate::output::lines::{self, LineReader};
use crate::output::printer::warn;
use crate::report::reply::Reply;
use crate::store::jobs::{self, Job, JobRecord, JobStatus};

const TERMINAL_SIGNALS: [i32; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGWINCH];

/// Runs `plan` under a supervisor until the caller can be answered.
pub fn supervise(setup: Setup, plan: Plan, keeps_stdout: bool) -> Result<Reply> {
    let (io, state_dir) = (plan.io, setup.state_dir.clone());
    let watcher = Watcher::of(&plan, &state_dir);
    // Nothing in the tree may trace this process or the supervisor: neither is filtered. An
    // inner execgate is, and the outer one has to read it.
    if setup.enclosing.is_none() {
        prctl::set_dumpable(false)?;
    }
    let mut inherited =
        Descriptors::list().context("cannot read /proc/self/fd; execgate needs /proc")?;
    if matches!(io, Io::Capture | Io::Terminal) {
        inherited.release_copies_of_output()?;
    }
    let signals = sys::signal::capture_all()?;
    let (line, supervisors_end) = lines::pair()?;
    let terminal = (io == Io::Inherit && io::stdin().is_terminal()).then(|| {
        let terminal = io::stdin().as_fd().try_clone_to_owned().ok()?;
        Some((tcgetattr(&terminal).ok()?, terminal))
    });
    let (supervisor, (line, terminal)) = sys::process::fork((line, terminal), || {
        supervisor::main(setup, plan, supervisors_end, &signals, &mut inherited)
    })
    .context("cannot start the supervisor")?;
    inherited.release(if keeps_stdout { &[1, 2] } else { &[2] })?;

    let mut line = LineReader::new(line);
    let (record, was_interrupted) = wait(&mut line, &signals, supervisor, watcher.as_ref())?;
    if let (JobStatus::Timeout | JobStatus::Terminated, Some(Some((mode, terminal)))) =
        (record.status, terminal)
    {
        // A full-screen program that was killed has left the terminal raw.
        tcsetattr(terminal, SetArg::TCSANOW, &mode).or_log("restoring the terminal's mode");
    }

    let job = record.job_id.as_ref().map(|id| Job::at(&state_dir, id));
    let mut reply = match (io, watcher, job) {
        (Io::Inherit | Io::Relay, _, job) => Reply::without_output(record, job),
        (Io::Capture | Io::Terminal, Some(watcher), Some(job)) => watcher.reply(record, job)?,
        (Io::Capture | Io::Terminal, _, job) => Reply::new(record, job),
    };
    reply.drop_needless_job();
    // Until now the supervisor has stayed, which keeps `jobs prune` away from the output.
    drop(line);
    let record = &reply.record;
    if record.status.is_over() && !record.leftovers {
        waitpid(supervisor, None).or_log("waiting for the supervisor to exit");
    }
    if let (JobStatus::Terminated, Some(task)) = (record.status, &record.task) {
        jobs::end_task(&state_dir, task);
    }
    sys::signal::restore_interrupts();
    // A shell ends a script on Ctrl-C only if its child died of it.
    if was_interrupted && !keeps_stdout && record.signal == Some(libc::SIGINT) {
        sys::signal::take_default_action(libc::SIGINT);
    }
    Ok(reply)
}

/// Returns the result, and whether Ctrl-C was typed meanwhile.
fn wait(
    line: &mut LineReader,
    signals: &SignalFd,
    supervisor: Pid,
    watcher: Option<&Watcher>,
) -> Result<(JobRecord, bool)> {
    let (mut was_interrupted, mut watchers_line) = (false, None);
    loop {
        let mut ready =
            [line.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut ready, PollTimeout::NONE).or_log("waiting for the supervisor");
        let has_report = ready[0].any().unwrap_or(false);
        while let Ok(Some(signal)) = signals.read_signal() {
            let number = signal.ssi_signo.cast_signed();
            let is_from_terminal =
                signal.ssi_code == libc::SI_KERNEL && TERMINAL_SIGNALS.contains(&number);
            was_interrupted |= is_from_terminal && number == libc::SIGINT;
            match number {
                // As PID 1 of a container, this process inherits every orphan outside the tree.
                libc::SIGCHLD => while let Ok(Some(_)) = sys::process::next_change() {},
                libc::SIGPIPE => {}
                _ if signal.ssi_pid.cast_signed() == supervisor.as_raw() => {}
                _ => lines::send(
                    line.source(),
                    &ForegroundMessage::Signal(CaughtSignal {
                        number,
                        sender: signal.ssi_pid,
                        is_from_terminal,
                    }),
                )
                .or_log("passing a signal to the supervisor"),
            }
        }
        if !has_report {
            continue;
        }
        let Some(reports) = line.receive::<SupervisorMessage>() else {
            let why = "execgate: the supervisor died, so nothing that it started can exec any more";
            return Ok((JobRecord::failed(JobStatus::Lost, why.to_owned()), false));
        };

        let mut last = None;
        for report in reports {
            match report {
                SupervisorMessage::Warning(text) => warn(&text),
                SupervisorMessage::Started(id) => {
                    let copy = watchers_line.insert(Arc::new(line.source().try_clone()?));
                    watcher.map_or(Ok(()), |it| it.start(&id, Arc::downgrade(copy)))?;
                }
                other => last = Some(other),
            }
        }
        match last {
            Some(SupervisorMessage::Stopped(signal)) => {
                sys::signal::take_default_action(signal);
                lines::send(line.source(), &ForegroundMessage::Resumed)
                    .or_log("reporting a resumption");
            }
            Some(SupervisorMessage::Done(record)) => return Ok((*record, was_interrupted)),
            Some(SupervisorMessage::Failed(why)) => bail!(why),
            Some(SupervisorMessage::Warning(_) | SupervisorMessage::Started(_)) | None => {}
        }
    }
}
