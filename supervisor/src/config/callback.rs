//! Starts the commands that an operator configures: alerts, approvers and `on_finish`.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::{Command, Stdio};

use execgate_gate::sys;
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::Serialize;

use crate::output::text::json_line;

/// Starts `argv` with `input` on its stdin and returns its pid, without waiting for it.
pub fn start(argv: &[String], input: &impl Serialize) -> io::Result<u32> {
    sys::process::spawn_apart(&mut prepare(argv, input)?)
}

/// The command that [`start`] starts.
pub fn prepare(argv: &[String], input: &impl Serialize) -> io::Result<Command> {
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // A file rather than a pipe, so that a command that never reads cannot block the writer.
    let mut stdin = File::from(memfd_create("event", MFdFlags::MFD_CLOEXEC)?);
    stdin.write_all(json_line(input)?.as_bytes())?;
    stdin.rewind()?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(stdin);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}
