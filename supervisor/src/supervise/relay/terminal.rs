//! A terminal for the shell, in front of the one that its agent made.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use execgate_gate::sys::terminal::exchange_controlling;
use execgate_gate::sys::trace::Harmless;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::openpty;
use nix::sys::stat::fstat;
use nix::sys::termios::{
    LocalFlags, OutputFlags, SetArg, SpecialCharacterIndices, Termios, cfmakeraw, tcgetattr,
    tcgetsid, tcsetattr,
};
use nix::unistd::Pid;
use rustix::termios::{tcgetwinsize, tcsetwinsize};

use crate::supervise::capture::write_waiting;

/// What a terminal's input queue holds.
const QUEUE_BYTES: usize = 4096;
/// Only the processes whose terminal it is are told when the agent resizes it.
const SIZE_LOOK_MILLISECONDS: u16 = 100;

/// Gives the agent's terminal its mode back when it is dropped.
pub struct InnerTerminal {
    /// None if the shell goes on reading its own input.
    pub typing: Option<Typing>,
    restored: Option<(OwnedFd, Termios, Pid)>,
}

pub struct Typing {
    outer: File,
    master: File,
}

impl InnerTerminal {
    /// Also returns its master and its slave.
    pub fn open(outer: BorrowedFd) -> io::Result<(Self, OwnedFd, OwnedFd)> {
        let mode = tcgetattr(outer)?;
        let pty = openpty(None, &mode)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        tcsetwinsize(&pty.master, tcgetwinsize(outer)?)?;
        let (session, mut changed) = (tcgetsid(outer).ok(), mode.clone());
        let is_input = fstat(io::stdin())?.st_rdev == fstat(outer)?.st_rdev;
        // Only a session's leader can give it another terminal.
        if !is_input || session.is_some_and(|session| session != Pid::this()) {
            changed.output_flags.remove(OutputFlags::OPOST);
            tcsetattr(&pty.slave, SetArg::TCSANOW, &changed)?;
            let (typing, restored) = (None, None);
            return Ok((Self { typing, restored }, pty.master, pty.slave));
        }
        let mut typing = Typing {
            outer: io::stdin().as_fd().try_clone_to_owned()?.into(),
            master: pty.master.try_clone()?.into(),
        };
        if session.is_some() {
            exchange_controlling(outer, &pty.slave)?;
        }
        typing.move_typed_ahead(&pty.slave, &mode)?;
        cfmakeraw(&mut changed);
        tcsetattr(outer, SetArg::TCSANOW, &changed)?;
        let restored = Some((outer.try_clone_to_owned()?, mode, Pid::this()));
        let typing = Some(typing);
        Ok((Self { typing, restored }, pty.master, pty.slave))
    }
}

impl Drop for InnerTerminal {
    fn drop(&mut self) {
        // A fork drops its copy.
        if let Some((outer, mode, _)) = self.restored.take().filter(|it| it.2 == Pid::this()) {
            tcsetattr(outer, SetArg::TCSANOW, &mode).or_log("restoring the terminal's mode");
        }
    }
}

fn has_input(terminal: impl AsFd) -> bool {
    let mut ready = [PollFd::new(terminal.as_fd(), PollFlags::POLLIN)];
    poll(&mut ready, PollTimeout::ZERO).is_ok() && ready[0].revents() == Some(PollFlags::POLLIN)
}

impl Typing {
    /// Lines that were typed early have been echoed already, and raw mode would lose a Ctrl-D.
    fn move_typed_ahead(&mut self, slave: &OwnedFd, mode: &Termios) -> io::Result<()> {
        let (mut typed, mut line) = (Vec::new(), [0; QUEUE_BYTES]);
        while typed.len() < QUEUE_BYTES && has_input(&self.outer) {
            match self.outer.read(&mut line)? {
                0 => typed.push(mode.control_chars[SpecialCharacterIndices::VEOF as usize]),
                length => typed.extend(&line[..length]),
            }
        }
        let mut silent = mode.clone();
        silent.local_flags.remove(LocalFlags::ECHO);
        tcsetattr(slave, SetArg::TCSANOW, &silent)?;
        self.master.write_all(&typed)?;
        // The kernel takes input in later, unless someone looks for it.
        has_input(slave);
        Ok(tcsetattr(slave, SetArg::TCSANOW, mode)?)
    }

    /// Passes input and the window's size on, until the other end of `link` closes.
    pub fn run(mut self, link: &File) {
        let (mut typed, mut last_size) = ([0; QUEUE_BYTES], None);
        loop {
            let mut ready = [
                PollFd::new(self.outer.as_fd(), PollFlags::POLLIN),
                PollFd::new(link.as_fd(), PollFlags::empty()),
            ];
            poll(&mut ready, SIZE_LOOK_MILLISECONDS).or_log("waiting for input");
            if ready[1].any() == Some(true) {
                return;
            }
            let has_input = ready[0].any() != Some(false);
            if let Ok(size) = tcgetwinsize(&self.outer)
                && last_size.replace((size.ws_row, size.ws_col)) != Some((size.ws_row, size.ws_col))
            {
                tcsetwinsize(&self.master, size).or_log("passing the window's size on");
            }
            if !has_input {
                continue;
            }
            match self.outer.read(&mut typed) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // The agent has hung up. Closing the master does the same to the shell.
                Ok(0) | Err(_) => std::process::exit(0),
                Ok(length) => {
                    write_waiting(&mut self.master, &typed[..length]).or_log("passing input on");
                }
            }
        }
    }
}
