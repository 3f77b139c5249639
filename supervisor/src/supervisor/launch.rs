//! Starts the tree's first process behind the filter.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use execgate_policy::{Backend, WatchedSignals};
use nix::sys::prctl;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use nix::unistd::{self, Pid};
use serde::{Deserialize, Serialize};

use super::plan::Io;
use crate::confine::{Account, Confinement};
use crate::gate::filter::{self, Purpose};
use crate::gate::{Gate, Intake, Reach};
use crate::sys::seccomp::{self, Listener, receive_with_descriptor, send_with_descriptor};
use crate::text::printable;
use crate::{exit, sys};

#[derive(Clone, Copy)]
pub enum Filtering {
    Own(Backend, filter::Routes),
    /// The outer execgate's filter applies, plus one for these signals.
    Outer(WatchedSignals),
}

/// What the new process tells the supervisor.
#[derive(Serialize, Deserialize)]
enum Progress {
    /// The listener comes with this message.
    Listening {
        killable: bool,
    },
    /// It waits to be traced, having found user-notify unusable for this reason if it tried.
    WantsTracer(Option<String>),
    Failed(String),
}

pub struct Launch<'a> {
    pub command: &'a mut Command,
    pub io: Io,
    /// New stdin, stdout and stderr.
    pub streams: [Option<OwnedFd>; 3],
    pub filtering: Filtering,
    pub confinement: Confinement,
    pub account: Option<&'a Account>,
}

pub struct Main {
    pub pid: Pid,
    line: OwnedFd,
}

fn report(line: &OwnedFd, progress: &Progress, fd: Option<OwnedFd>) -> io::Result<()> {
    send_with_descriptor(line, &serde_json::to_vec(progress)?, fd)
}

impl Launch<'_> {
    pub fn spawn(self) -> Result<Main> {
        let (line, child_line) = socketpair(
            AddressFamily::Unix,
            SockType::SeqPacket,
            None,
            SockFlag::SOCK_CLOEXEC,
        )?;
        let parents_end = line.as_raw_fd();
        let child = move || {
            sys::process::close_in_child(parents_end);
            self.become_main(&child_line).unwrap_or_else(|error| {
                let _ = report(&child_line, &Progress::Failed(format!("{error:#}")), None);
                exit::FAILED
            })
        };
        Ok(Main {
            pid: sys::process::fork(child).context("cannot start a process")?,
            line,
        })
    }

    fn become_main(self, line: &OwnedFd) -> Result<u8> {
        prctl::set_dumpable(true)?;
        if self.io != Io::Inherit {
            unistd::setsid()?;
        }
        let [stdin, stdout, stderr] = &self.streams;
        if let (Io::Terminal, Some(terminal)) = (self.io, stdin) {
            sys::terminal::make_controlling(terminal)?;
        }
        stdin.as_ref().map(unistd::dup2_stdin).transpose()?;
        stdout.as_ref().map(unistd::dup2_stdout).transpose()?;
        stderr.as_ref().map(unistd::dup2_stderr).transpose()?;
        if !self.confinement.keeps_setuid {
            prctl::set_no_new_privs()?;
        }
        match self.filtering {
            Filtering::Own(backend, routes) => install(backend, routes, line)?,
            Filtering::Outer(WatchedSignals::None) => {}
            Filtering::Outer(signals) => {
                seccomp::load(filter::program(Purpose::TracedSignals(signals)))?
            }
        }
        self.confinement.enter(self.account)?;

        let error = sys::inherited::exec(self.command, self.io == Io::Inherit);
        let program = printable(&self.command.get_program().to_string_lossy());
        if error.raw_os_error() == Some(libc::ENOSYS) {
            bail!("cannot run {program}: the supervisor of this process is gone");
        }
        let _ = writeln!(io::stderr(), "execgate: cannot run {program}: {error}");
        Ok(if error.kind() == io::ErrorKind::NotFound {
            exit::NOT_FOUND
        } else {
            exit::BLOCKED
        })
    }
}

fn install(backend: Backend, routes: filter::Routes, line: &OwnedFd) -> Result<()> {
    let no_notify = match (backend != Backend::Ptrace).then(|| listen(routes)) {
        Some(Ok((listener, killable))) => {
            return Ok(report(
                line,
                &Progress::Listening { killable },
                Some(listener),
            )?);
        }
        Some(Err(error)) if backend == Backend::Notify => {
            return Err(error.context("seccomp user-notify is not available"));
        }
        Some(Err(error)) => Some(format!("{error:#}")),
        None => None,
    };
    report(line, &Progress::WantsTracer(no_notify), None)?;
    if receive_with_descriptor(line)?.0.is_empty() {
        bail!("the supervisor could not attach");
    }
    let program = filter::program(Purpose::Ptrace(routes.signals));
    seccomp::load(program).context("cannot load a seccomp filter")
}

fn listen(routes: filter::Routes) -> Result<(OwnedFd, bool)> {
    let program = filter::program(Purpose::Notify(routes));
    match seccomp::load_with_listener(program, true) {
        Ok(listener) => Ok((listener, true)),
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
            Ok((seccomp::load_with_listener(program, false)?, false))
        }
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Err(anyhow!(
            "another program holds this process tree's one listener"
        )),
        Err(error) => Err(error.into()),
    }
}

impl Main {
    fn progress(&self) -> Result<(Option<Progress>, Option<OwnedFd>)> {
        let (text, fd) = receive_with_descriptor(&self.line)?;
        Ok((serde_json::from_slice(&text).ok(), fd))
    }

    /// Waits for the new process to choose a back end.
    pub fn open_gate(&self, reach: Reach) -> Result<Gate> {
        match self.progress()? {
            (Some(Progress::Listening { killable }), Some(fd)) => {
                let listener = Listener::new(fd);
                Ok(Gate::new(
                    Intake::Notify { listener, killable },
                    reach,
                    self.pid,
                )?)
            }
            (Some(Progress::WantsTracer(no_notify)), _) => {
                let gate = Gate::new(Intake::Ptrace, reach, self.pid).map_err(|error| {
                    let notify = no_notify.map(|why| format!("user-notify ({why}) or "));
                    let notify = notify.unwrap_or_default();
                    anyhow!("cannot use {notify}ptrace ({error}); see `execgate doctor`")
                })?;
                send_with_descriptor(&self.line, b"traced", None)?;
                Ok(gate)
            }
            (Some(Progress::Failed(why)), _) => Err(anyhow!(why)),
            _ => Err(anyhow!(
                "the new process ended before its filter was in place"
            )),
        }
    }

    /// Once it has ended: why it could not start its program, if that is so.
    pub fn failure(&self) -> Option<String> {
        match self.progress().ok()?.0? {
            Progress::Failed(why) => Some(why),
            _ => None,
        }
    }
}
