//! One agent command under `execgate exec`, which makes the calls that it is sent.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use execgate_model::action::Label;
use execgate_model::call::Call;
use execgate_tests::{Cmd, Running, Scratch, hang_timeout, wait_until};

/// Dropping it ends the command.
pub struct Agent(UnixStream);

impl Agent {
    /// The command line that [`Self::start`] runs. More options may follow.
    pub fn command(scratch: &Scratch, label: Label, task: u8) -> Cmd {
        let command = format!("model-agent {label} ../agent.socket");
        scratch.exec(&command).arg(format!("--task=t{task}"))
    }

    pub fn label_in(command: &str) -> Option<Label> {
        command
            .strip_prefix("model-agent ")?
            .split(' ')
            .next()?
            .parse()
            .ok()
    }

    pub fn listen(scratch: &Scratch) -> UnixListener {
        let program = env!("CARGO_BIN_EXE_model-agent");
        std::os::unix::fs::symlink(program, scratch.bin().join("model-agent")).unwrap();
        let listener = UnixListener::bind(scratch.root().join("agent.socket")).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    }

    pub fn start(command: Cmd, listener: &UnixListener) -> (Self, Running) {
        let running = command.start();
        let mut accepted = None;
        wait_until("the agent connects", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        let (stream, _) = accepted.unwrap();
        stream.set_read_timeout(Some(hang_timeout())).unwrap();
        (Self(stream), running)
    }

    /// Returns once the calls are made, with the process id of the supervisor.
    pub fn make(&mut self, calls: &[Call]) -> u32 {
        let line = serde_json::to_string(calls).unwrap() + "\n";
        self.0.write_all(line.as_bytes()).unwrap();
        let mut parent = [0; 4];
        self.0.read_exact(&mut parent).expect("the agent's answer");
        u32::from_ne_bytes(parent)
    }
}
