//! The execgate processes that do the server's work. None outlives the call that started it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::process::{Output, Stdio};

use anyhow::{Context, anyhow, ensure};
use execgate_gate::sys::trace::Harmless;
use execgate_policy::Source;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::dup2_stdin;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::caller::Caller;
use crate::config::setup::CommonOptions;
use crate::config::this_program;
use crate::output::text::json_line;
use crate::store::sessions::MAX_STRING_BYTES;

/// What the server tells a supervisor on stdin.
#[derive(Serialize, Deserialize)]
struct Handover {
    server: u32,
    policy: Vec<Source>,
    can_ask: bool,
    work: Work,
}

/// What may be too long for an argument.
#[derive(Default, Serialize, Deserialize)]
pub struct Work {
    pub command: String,
    pub stdin: Option<String>,
}

/// What the process that [`supervise`] started has from the server.
pub struct Joined {
    pub policy: Vec<Source>,
    pub command: String,
    /// Where the server takes questions, if its client can put them.
    pub answerer: Option<net::UnixStream>,
}

fn execgate() -> Command {
    // This still works after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("execgate").kill_on_drop(true);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The JSON reply of `execgate WORDS`.
pub async fn ask<T: DeserializeOwned>(words: &[String]) -> anyhow::Result<T> {
    check_arguments(words)?;
    let output = execgate().args(words).output().await;
    reply(&output.context("cannot start execgate")?)
}

/// Runs `execgate WORDS` in the workspace, as a part of the caller's task.
pub async fn run_as_agent(caller: &Caller<'_>, words: &[String]) -> anyhow::Result<Output> {
    let words = [&["verb".to_owned()], words].concat();
    let workspace = &caller.connection.setup.workspace;
    let (child, _) = supervise(caller, workspace, &words, Work::default()).await?;
    Ok(child.wait_with_output().await?)
}

/// Starts a supervisor with the connection's options and policy, for the work that `words` name.
/// The socket is its stdin.
pub async fn supervise(
    caller: &Caller<'_>,
    cwd: &Path,
    words: &[String],
    work: Work,
) -> anyhow::Result<(Child, UnixStream)> {
    check_arguments(words)?;
    let connection = caller.connection;
    let options = CommonOptions {
        task: Some(caller.task.clone()),
        ..connection.options.clone()
    };
    let mut exec = execgate();
    exec.arg("mcp").args(this_program::flags(&options)?);
    exec.arg("--").args(words);
    let (own, theirs) = net::UnixStream::pair()?;
    own.set_nonblocking(true)?;
    let mut socket = UnixStream::from_std(own)?;
    exec.current_dir(cwd).stdin(OwnedFd::from(theirs));
    // A relative one would be another folder from `cwd`.
    exec.env("EXECGATE_STATE_DIR", &connection.setup.state_dir);
    let child = exec.spawn().context("cannot start execgate")?;
    // It holds the other end open, which would hide the child's death.
    drop(exec);
    let handover = Handover {
        server: std::process::id(),
        policy: connection.setup.policy.sources().to_vec(),
        can_ask: caller.can_ask(),
        work,
    };
    // A child that has already failed says why in its output.
    socket
        .write_all(json_line(&handover)?.as_bytes())
        .await
        .or_log("handing the policy to a command");
    Ok((child, socket))
}

/// In the process that [`supervise`] started: ties it to the server.
pub fn join_server() -> anyhow::Result<Joined> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let handover: Handover = serde_json::from_str(&line).context("no policy on stdin")?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    ensure!(parent_id() == handover.server, "the MCP server is gone");
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    if let Some(input) = handover.work.stdin {
        let file = File::from(memfd_create("stdin", MFdFlags::MFD_CLOEXEC)?);
        file.write_all_at(input.as_bytes(), 0)?;
        dup2_stdin(file)?;
    }
    Ok(Joined {
        policy: handover.policy,
        command: handover.work.command,
        answerer: handover.can_ask.then(|| socket.into()),
    })
}

fn check_arguments(words: &[String]) -> anyhow::Result<()> {
    for word in words {
        ensure!(
            word.len() <= MAX_STRING_BYTES,
            "the text is {} bytes long, and Linux limits an argument to 128 KiB; send it in smaller parts",
            word.len()
        );
        check_no_nul("text", word)?;
    }
    Ok(())
}

pub fn check_no_nul(what: &str, text: &str) -> anyhow::Result<()> {
    ensure!(
        !text.contains('\0'),
        "the {what} holds a NUL character, which no argument can"
    );
    Ok(())
}

/// The JSON that an execgate printed, or else its error.
pub fn reply<T: DeserializeOwned>(output: &Output) -> anyhow::Result<T> {
    ensure!(!output.stdout.starts_with(br#"{"error":"#), failure(output));
    serde_json::from_slice(&output.stdout).map_err(|_| failure(output))
}

/// The bytes that an execgate printed if it succeeded, or else its error.
pub fn printed(output: &Output) -> anyhow::Result<&[u8]> {
    ensure!(output.status.success(), failure(output));
    Ok(&output.stdout)
}

fn failure(output: &Output) -> anyhow::Error {
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.trim().trim_start_matches("execgate: ");
    // What follows a wrong option's cause is about the command line, which the model does not have.
    let misuse = said.strip_prefix("error: ");
    match misuse
        .and_then(|it| it.split("\n\n").next())
        .unwrap_or(said)
    {
        "" => anyhow!("no reply ({})", output.status),
        said => anyhow!("{said}"),
    }
}
