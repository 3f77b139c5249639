//! Masks what a shell prints, and changes nothing else about it.
//!
//! ```text
//! agent ── stand-in ─┬─ shell ──▶ pipes or a terminal ─┐
//!                    └─ pump ◀─────────────────────────┘ ──▶ the agent's streams
//! ```
//!
//! All three stay in the session and the process group that the agent chose. The stand-in exits as
//! the shell did, once the shell's output has been passed on: an agent may stop reading at the exit.
//! The pump goes on until the streams end, so `server &` can still write.

mod terminal;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::thread;

use anyhow::{Context, Result};
use execgate_gate::sys::inherited::Descriptors;
use execgate_gate::sys::process::{ChildChange, Exit, fork, next_change};
use execgate_gate::sys::trace::Harmless;
use execgate_gate::sys::{exit, signal};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getppid, setsid};

use super::capture::{CaptureNote, Pump};
use super::masks::{Explaining, Masks};
use crate::output::lines;
use crate::output::printer::{has_one_output, warn};
use crate::secrets::Secrets;
use crate::store::jobs::Stream;
use terminal::{InnerTerminal, Typing};

/// What the stand-in asks once the shell has exited. Any other byte asks after that signal.
const FLUSH: u8 = 0;
const STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Calls `shell` in a child whose `outputs` are masked, and returns its exit status.
pub fn run(
    masks: Masks,
    outputs: &[RawFd],
    is_typed_into: bool,
    shell: impl FnOnce() -> Result<u8>,
) -> Result<u8> {
    // An agent may keep its own keys from its commands, and `ps e` still shows them.
    Secrets::current().learn_environment(getppid(), |_| true);
    let signals = signal::capture_all()?;
    let mut inherited = Descriptors::list()?;
    let explaining = match is_typed_into {
        true => Explaining::BeforeMask,
        false => Explaining::AtEnd,
    };
    let mut pump = Pump::without_logs(masks, explaining);
    let (streams, mut terminal) = connect(&mut pump, outputs)?;
    let typing = terminal.as_mut().and_then(|it| it.typing.take());
    let (link, pumps_end) = lines::pair()?;

    let (_, (mut link, streams, terminal)) = fork((link, streams, terminal), || {
        let served =
            (inherited.release(&[])).and_then(|()| serve(pump, typing, pumps_end, &signals));
        served.map_or(exit::FAILED, |()| 0)
    })
    .context("cannot start the process that masks secrets")?;
    let stand_in = Pid::this();
    let (shell, ()) = fork((), || {
        let ended = take_over(streams, stand_in).and_then(|()| shell());
        ended.unwrap_or_else(|error| {
            warn(&format!("{error:#}"));
            exit::FAILED
        })
    })?;
    inherited.release(&[])?;

    let ended = stand_in_for(shell, &signals, &mut link)?;
    let lacks_output = ask(&mut link, FLUSH);
    drop(terminal);
    if let Some(number) = ended.signal {
        // The caller sees the shell's death as it would bare, but no core of ours.
        prctl::set_dumpable(false)?;
        signal::take_default_action(number);
    }
    Ok(ended.status.max(lacks_output.into()))
}

/// Gives the pump its channels. Returns what replaces the shell's stdin, stdout and stderr.
fn connect(
    pump: &mut Pump,
    outputs: &[RawFd],
) -> io::Result<([Option<OwnedFd>; 3], Option<InnerTerminal>)> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let (mut streams, mut terminal) = ([None, None, None], None);
    let both: [(RawFd, BorrowedFd); 2] = [(1, stdout.as_fd()), (2, stderr.as_fd())];
    for (stream, (number, outer)) in Stream::BOTH.into_iter().zip(both) {
        if !outputs.contains(&number) {
            continue;
        }
        // Where a sandbox allows no new terminal, a pipe has to do.
        let inner = || {
            outer
                .is_terminal()
                .then(|| InnerTerminal::open(outer).ok())?
        };
        let sink = if let Some(first) = streams[1].as_ref().filter(|_| has_one_output()) {
            OwnedFd::try_clone(first)?
        } else if let Some((inner, master, slave)) = terminal.is_none().then(inner).flatten() {
            streams[0] = inner
                .typing
                .as_ref()
                .map(|_| slave.try_clone())
                .transpose()?;
            pump.add(stream, master, Some(outer.try_clone_to_owned()?))?;
            terminal = Some(inner);
            slave
        } else {
            pump.pipe(stream, Some(outer.try_clone_to_owned()?))?
        };
        streams[1 + stream as usize] = Some(sink);
    }
    Ok((streams, terminal))
}

fn take_over([stdin, stdout, stderr]: [Option<OwnedFd>; 3], stand_in: Pid) -> Result<()> {
    // SIGKILL is the one signal that the stand-in cannot pass on.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    anyhow::ensure!(getppid() == stand_in, "the command was killed");
    stdin.map(dup2_stdin).transpose()?;
    stdout.map(dup2_stdout).transpose()?;
    stderr.map(dup2_stderr).transpose()?;
    Ok(())
}

/// Passes on each signal that was sent to this process alone, until the shell has ended.
fn stand_in_for(shell: Pid, signals: &SignalFd, link: &mut File) -> Result<Exit> {
    let mut is_to_stop = false;
    loop {
        let mut ready = [PollFd::new(signals.as_fd(), PollFlags::POLLIN)];
        poll(&mut ready, PollTimeout::NONE).or_log("waiting for the shell");
        while let Some(caught) = signals.read_signal()? {
            let number = caught.ssi_signo.cast_signed();
            is_to_stop |= STOPS.contains(&number);
            // Asking a pump that is gone raises SIGPIPE.
            let is_ours = number == libc::SIGCHLD || caught.ssi_pid == std::process::id();
            // The kernel signals a group's newest member first, so by now the pump has its copy.
            if !is_ours && !ask(link, u8::try_from(number)?) {
                signal::send(shell, number).or_log("passing a signal on");
            }
        }
        while let Some((pid, change)) = next_change()? {
            match change {
                ChildChange::Ended(exit) if pid == shell => return Ok(exit),
                // Whoever stops the shell by its own pid would not continue this process.
                ChildChange::Stopped(number) if pid == shell && is_to_stop => {
                    is_to_stop = false;
                    signal::take_default_action(number);
                }
                _ => {}
            }
        }
    }
}

/// False also if the pump is gone.
fn ask(link: &mut File, question: u8) -> bool {
    let mut answer = [0];
    let asked = link.write_all(&[question]);
    asked.and_then(|()| link.read_exact(&mut answer)).is_ok() && answer == [1]
}

/// The pump's process. It answers whether it got a signal too, and whether a flush lost output.
fn serve(pump: Pump, typing: Option<Typing>, link: File, signals: &SignalFd) -> io::Result<()> {
    let capture = pump.start()?;
    if let Some(typing) = typing {
        let link = link.try_clone()?;
        thread::Builder::new().spawn(move || typing.run(&link))?;
    }
    let (mut link, mut witnessed) = (Some(link), Vec::new());
    let (mut has_ended, mut lacks_output) = (false, false);
    while link.is_some() || !has_ended {
        let watched = [capture.notes.as_fd()]
            .into_iter()
            .chain(link.iter().map(File::as_fd));
        let mut ready = Vec::from_iter(watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        poll(&mut ready, PollTimeout::NONE).or_log("waiting for the stand-in");
        let is_asked = ready.get(1).is_some_and(|link| link.any() == Some(true));
        let mut answer = None;
        for note in capture.notes.take_all() {
            match note {
                CaptureNote::Flushed => answer = Some(lacks_output),
                CaptureNote::Undelivered(_) => lacks_output = true,
                CaptureNote::Ended => has_ended = true,
                CaptureNote::Drawn | CaptureNote::Dropping(_) | CaptureNote::Explained(_) => {}
            }
        }
        let Some(open) = &mut link else { continue };
        let mut question = [FLUSH];
        match is_asked.then(|| open.read_exact(&mut question)) {
            Some(Err(_)) => {
                link = None;
                // What is sent to the group from now on is meant for what the shell has left.
                setsid().or_log("leaving the shell's session");
                continue;
            }
            Some(Ok(())) if question == [FLUSH] => capture.flush(false),
            Some(Ok(())) => {
                witnessed.extend(
                    std::iter::from_fn(|| signals.read_signal().ok()?).map(|it| it.ssi_signo),
                );
                answer = Some(witnessed.contains(&question[0].into()));
                witnessed.retain(|&number| number != u32::from(question[0]));
            }
            None => {}
        }
        if let Some(answer) = answer {
            open.write_all(&[answer.into()])
                .or_log("answering the stand-in");
        }
    }
    Ok(())
}
