//! Starts the tree's first process behind the filter.
//!
//! For `execgate run claude`, the supervisor forks. The child loads the filter and sends its listener
//! back over a socket, or else waits to be traced. It then gives up what `confine` says and execs
//! `claude`, which is the first call that the gate judges.
//!
//! The child logs nothing: its stderr is the program's, and the gate may not be answering yet.

pub mod confine;

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use execgate_policy::{Backend, WatchedSignals, printable};
use nix::sys::prctl;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use nix::unistd::{self, Pid};
use serde::{Deserialize, Serialize};

use crate::intercept::{Gate, Intake};
use crate::nesting::Tree;
use crate::proc::privileges::Privileges;
use crate::routes::{self, Extras};
use crate::sys::seccomp::{self, Listener, receive_with_descriptor, send_with_descriptor};
use crate::sys::{self, exit};
use confine::{Account, Confinement};

/// What decides which calls a tree's filter routes.
#[derive(Clone, Copy)]
pub struct Routing {
    pub signals: WatchedSignals,
    /// Whether the policy hides files.
    pub reads: bool,
    pub privileges: Privileges,
}

impl Routing {
    fn extras(self) -> Extras {
        Extras {
            every_kill: self.signals == WatchedSignals::All,
            id_changes: self.privileges.loses_other_users(),
            reads: self.reads,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Filtering {
    Own(Backend, Routing),
    /// The enclosing execgate's filter applies. If signals are given, a second filter sends every
    /// `kill` to the enclosing supervisor, which traces this tree.
    Enclosing(WatchedSignals),
    /// The same, and a third filter sends it every read.
    EnclosingWithReads,
}

/// The session that the first process runs in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Session {
    /// The session of execgate's caller, with the streams left as they were.
    Callers,
    Own,
    /// The supervisor's, in the foreground of that session's terminal, which is its stdin.
    Foreground,
}

/// What the new process tells the supervisor.
#[derive(Serialize, Deserialize)]
enum LaunchReport {
    /// The listener comes with this message.
    Listening {
        killable: bool,
    },
    /// It waits to be traced. If it has tried user-notify first, this is why that failed.
    WantsTracer(Option<String>),
    Failed(String),
}

pub struct Launcher<'a> {
    pub command: &'a mut Command,
    pub session: Session,
    /// New stdin, stdout and stderr.
    pub streams: [Option<OwnedFd>; 3],
    pub filtering: Filtering,
    pub confinement: Confinement,
    pub account: Option<&'a Account>,
}

pub struct MainProcess {
    pub pid: Pid,
    line: OwnedFd,
}

fn report(line: &OwnedFd, progress: &LaunchReport, fd: Option<OwnedFd>) -> io::Result<()> {
    send_with_descriptor(line, &serde_json::to_vec(progress)?, fd)
}

impl Launcher<'_> {
    pub fn spawn(self) -> Result<MainProcess> {
        let (line, child_line) = socketpair(
            AddressFamily::Unix,
            SockType::SeqPacket,
            None,
            SockFlag::SOCK_CLOEXEC,
        )?;
        let child = move || {
            self.become_main(&child_line).unwrap_or_else(|error| {
                // If this fails the supervisor is gone, and there is nobody left to tell.
                let _ = report(
                    &child_line,
                    &LaunchReport::Failed(format!("{error:#}")),
                    None,
                );
                exit::FAILED
            })
        };
        let (pid, line) = sys::process::fork(line, child).context("cannot start a process")?;
        Ok(MainProcess { pid, line })
    }

    fn become_main(self, line: &OwnedFd) -> Result<u8> {
        prctl::set_dumpable(true)?;
        if self.session == Session::Own {
            unistd::setsid()?;
        }
        let [stdin, stdout, stderr] = &self.streams;
        if let (Session::Foreground, Some(terminal)) = (self.session, stdin) {
            unistd::setpgid(Pid::this(), Pid::this())?;
            // SIGTTOU is still blocked.
            unistd::tcsetpgrp(terminal, Pid::this())?;
        }
        stdin.as_ref().map(unistd::dup2_stdin).transpose()?;
        stdout.as_ref().map(unistd::dup2_stdout).transpose()?;
        stderr.as_ref().map(unistd::dup2_stderr).transpose()?;
        if !self.confinement.keeps_setuid {
            prctl::set_no_new_privs()?;
        }
        match self.filtering {
            Filtering::Own(backend, routing) => install(backend, routing, line)?,
            Filtering::Enclosing(WatchedSignals::None) => {}
            Filtering::Enclosing(WatchedSignals::ToEveryone | WatchedSignals::All) => {
                seccomp::load(routes::TRACED_KILLS)?
            }
            Filtering::EnclosingWithReads => {
                seccomp::load(routes::TRACED_KILLS)?;
                seccomp::load(routes::TRACED_READS)?
            }
        }
        self.confinement.enter(self.account)?;

        let error = sys::inherited::exec(self.command, self.session == Session::Callers);
        let program = printable(&self.command.get_program().to_string_lossy());
        if error.raw_os_error() == Some(libc::ENOSYS) {
            bail!("cannot run {program}: the supervisor of this process is gone");
        }
        // If stderr is closed, the exit status still says what happened.
        let _ = writeln!(io::stderr(), "execgate: cannot run {program}: {error}");
        Ok(if error.kind() == io::ErrorKind::NotFound {
            exit::NOT_FOUND
        } else {
            exit::BLOCKED
        })
    }
}

fn install(backend: Backend, routing: Routing, line: &OwnedFd) -> Result<()> {
    let no_notify = match (backend != Backend::Ptrace).then(|| listen(routing)) {
        Some(Ok((listener, killable))) => {
            return Ok(report(
                line,
                &LaunchReport::Listening { killable },
                Some(listener),
            )?);
        }
        Some(Err(error)) if backend == Backend::Notify => {
            return Err(error.context("seccomp user-notify is not available"));
        }
        Some(Err(error)) => Some(format!("{error:#}")),
        None => None,
    };
    report(line, &LaunchReport::WantsTracer(no_notify), None)?;
    if receive_with_descriptor(line)?.0.is_empty() {
        bail!("the supervisor could not attach");
    }
    seccomp::load(routes::ptrace_filter(routing.extras())).context("cannot load a seccomp filter")
}

fn listen(routing: Routing) -> Result<(OwnedFd, bool)> {
    let program = routes::notify_filter(routing.extras());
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

impl MainProcess {
    fn progress(&self) -> Result<(Option<LaunchReport>, Option<OwnedFd>)> {
        let (text, fd) = receive_with_descriptor(&self.line)?;
        Ok((serde_json::from_slice(&text).ok(), fd))
    }

    /// Waits for the new process to choose a back end.
    pub fn open_gate(&self, tree: Tree, privileges: Privileges) -> Result<Gate> {
        match self.progress()? {
            (Some(LaunchReport::Listening { killable }), Some(fd)) => {
                let listener = Listener::new(fd);
                Ok(Gate::new(
                    Intake::Notify { listener, killable },
                    tree,
                    privileges,
                    self.pid,
                )?)
            }
            (Some(LaunchReport::WantsTracer(no_notify)), _) => {
                let gate =
                    Gate::new(Intake::Ptrace, tree, privileges, self.pid).map_err(|error| {
                        let notify = no_notify.map(|why| format!("user-notify ({why}) or "));
                        let notify = notify.unwrap_or_default();
                        anyhow!("cannot use {notify}ptrace ({error}); see `execgate doctor`")
                    })?;
                send_with_descriptor(&self.line, b"traced", None)?;
                Ok(gate)
            }
            (Some(LaunchReport::Failed(why)), _) => Err(anyhow!(why)),
            _ => Err(anyhow!(
                "the new process ended before its filter was in place"
            )),
        }
    }

    /// Once it has ended: why it could not start its program, if that is so.
    pub fn failure(&self) -> Option<String> {
        match self.progress().ok()?.0? {
            LaunchReport::Failed(why) => Some(why),
            LaunchReport::Listening { .. } | LaunchReport::WantsTracer(_) => None,
        }
    }
}
