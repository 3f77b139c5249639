//! Follows a process's stdout to the process that was first given it.
//!
//! In `./token.sh | head`, the script writes to a pipe that `head` reads. `head` writes to the stream
//! with which the command's shell began, so that shell is where the output comes from.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::thread;
use std::time::{Duration, Instant};

use execgate_policy::{Process, prints_input};
use nix::unistd::Pid;

use super::process::{self, Snapshot, Stream, runs_shell};
use super::view::{ProcessView, execgate_file};

/// A shell starts a pipeline from the left, so a pipe's reader may not be there yet.
const READER_PATIENCE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(2);
const MAX_RELAYS: usize = 16;

/// See [`execgate_policy::Host::output_origin`].
pub fn origin(view: &ProcessView) -> Option<Vec<Process>> {
    let Some((lineage, roles)) = process::lineage(view.pid).zip(view.roles) else {
        return Some(Vec::new());
    };
    let mut first = 0;
    // An execgate submits text for a command whose output it will pass on.
    if execgate_file(view.pid).is_none() {
        let mut writer = view.pid;
        for _ in 0..MAX_RELAYS {
            match reader_in_pipeline(writer, view) {
                Some(reader) if prints_input(process::argv(reader).into_iter()) => writer = reader,
                Some(_) => return None,
                None => break,
            }
        }
        let stream = process::stream(writer, 1)?;
        let began_with = |it: &Snapshot| roles.lock().began_with(it, stream);
        let highest = lineage.iter().rposition(|it| began_with(it) == Some(true));
        first = highest.or(began_with(&lineage[0]).is_none().then_some(0))?;
    }
    let as_it_began = |it: &Snapshot| {
        let shell = roles.lock().shell(it).cloned();
        let (path, argv) = match shell {
            Some(shell) if !process::is_harness(it.pid) => (shell.path, shell.argv),
            _ => (
                process::image(it.pid).unwrap_or_default(),
                process::argv(it.pid),
            ),
        };
        Process {
            path,
            argv,
            is_agent: view.agent == Some(it.pid),
        }
    };
    Some(lineage[first..].iter().map(as_it_began).collect())
}

/// The next command, if a shell above `writer` has put its output into a pipeline.
fn reader_in_pipeline(writer: Pid, view: &ProcessView) -> Option<Pid> {
    let open = fs::metadata(process::file(writer, "fd/1")).ok();
    let pipe =
        process::stream(writer, 1).filter(|_| open.is_some_and(|it| it.file_type().is_fifo()))?;
    let ancestors = process::lineage(writer)?.split_off(1);
    let highest_writer = ancestors
        .iter()
        .rposition(|it| has(it.pid, 1, pipe) || has(it.pid, 2, pipe));
    let maker = ancestors.get(highest_writer.map_or(0, |at| at + 1))?.pid;
    let deadline = Instant::now() + READER_PATIENCE;
    // In `$(...)` the shell reads the pipe itself.
    while runs_shell(maker) && !is_reading(maker) && Instant::now() < deadline {
        let mut children = process::children(maker).map(|child| child.pid);
        let reader = children.find(|&child| has(child, 0, pipe));
        // Until it execs, a command is a copy of its shell. Its words come a moment after its image.
        let has_started =
            |&it: &Pid| is_reading(it) || !runs_shell(it) && !process::argv(it).is_empty();
        if let Some(reader) = reader.filter(has_started) {
            return Some(reader);
        }
        if let Some(limit) = view.limit {
            limit.give_up();
            break;
        }
        thread::sleep(PAUSE);
    }
    None
}

fn has(pid: Pid, fd: i32, stream: Stream) -> bool {
    process::stream(pid, fd) == Some(stream)
}

fn is_reading(pid: Pid) -> bool {
    process::read(pid, "wchan").is_ok_and(|waits_in| waits_in.ends_with(b"pipe_read"))
}
