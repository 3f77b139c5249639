//! Notices that a command on a terminal waits for input, and types the answers.

use std::collections::VecDeque;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

use execgate_gate::proc::memory::Memory;
use execgate_gate::proc::privileges::{Privileges, with_file_ids};
use execgate_gate::proc::process;
use execgate_gate::sys::arch::{EPOLL_CALLS, POLL_CALLS, SELECT_CALLS};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{Pid, tcgetpgrp};

use super::capture::Terminal;

const FIRST_LOOK: Duration = Duration::from_millis(50);
const SLOWEST_LOOK: Duration = Duration::from_millis(500);
/// `/dev/tty`, as `makedev(5, 0)`.
const CONTROLLING_TERMINAL: u64 = 5 << 8;
const MAX_POLLED: u64 = 64;

pub struct Prompter {
    pub next_look: Instant,
    pause: Duration,
    /// The amount of output at the last look, unless input has come since.
    output_seen: Option<u64>,
    /// Whether the last look found a reader. It takes two in a row, as programs also poll in passing.
    found_reader: bool,
    unsent: VecDeque<u8>,
}

impl Prompter {
    pub fn new() -> Self {
        Self {
            next_look: Instant::now() + FIRST_LOOK,
            pause: FIRST_LOOK,
            output_seen: None,
            found_reader: false,
            unsent: VecDeque::new(),
        }
    }

    pub fn type_in(&mut self, terminal: &Terminal, text: &str) {
        self.unsent.extend(text.as_bytes());
        self.output_seen = None;
        self.look(terminal, 0, None);
    }

    /// Returns whether the command waits for input.
    pub fn look(&mut self, terminal: &Terminal, output: u64, reach: Option<Privileges>) -> bool {
        if let Ok(written) = (&terminal.master).write(self.unsent.make_contiguous()) {
            self.unsent.drain(..written);
        }
        let is_quiet = self.output_seen.replace(output) == Some(output) && self.unsent.is_empty();
        let has_reader = is_quiet && reach.is_some_and(|reach| has_reader(terminal, reach));
        let is_waiting = std::mem::replace(&mut self.found_reader, has_reader) && has_reader;
        let is_settled = is_quiet && has_reader == is_waiting;
        self.pause = if is_settled {
            SLOWEST_LOOK.min(self.pause * 2)
        } else {
            FIRST_LOOK
        };
        self.next_look = Instant::now() + self.pause;
        is_waiting
    }
}

fn has_reader(terminal: &Terminal, reach: Privileges) -> bool {
    let (Ok(group), Ok(device)) = (tcgetpgrp(&terminal.master), terminal.slave.metadata()) else {
        return false;
    };
    // A process that cannot be inspected, such as ssh, is taken at its word when it hides typing.
    let echoes =
        tcgetattr(&terminal.slave).is_ok_and(|mode| mode.local_flags.contains(LocalFlags::ECHO));
    let foreground = process::descendants(&[])
        .into_iter()
        .filter(|process| process.group == group && !process.is_zombie);
    foreground
        .flat_map(|process| process::threads(process.pid))
        .any(|thread| {
            with_file_ids(reach.foreign_ids(thread), || {
                let is_terminal = |fd: u64| {
                    let file = fs::metadata(process::file(thread, &format!("fd/{fd}")));
                    file.is_ok_and(|file| {
                        [device.rdev(), CONTROLLING_TERMINAL].contains(&file.rdev())
                    })
                };
                awaited(thread).map_or(!echoes, |fds| fds.into_iter().any(is_terminal))
            })
        })
}

/// The descriptors that a thread is blocked reading from. None if that cannot be seen.
fn awaited(thread: Pid) -> Option<Vec<u64>> {
    let text = fs::read_to_string(process::file(thread, "syscall")).ok()?;
    let mut fields = text.split_whitespace();
    let call = fields.next()?.parse().unwrap_or(-1);
    let args: Vec<_> = fields
        .filter_map(|f| u64::from_str_radix(f.strip_prefix("0x")?, 16).ok())
        .collect();
    let read = |address: u64, length: u64| {
        let mut bytes = vec![0; usize::try_from(length).ok()?];
        Memory::open(thread)
            .ok()?
            .file
            .read_exact_at(&mut bytes, address)
            .ok()
            .map(|()| bytes)
    };
    let fds = match args[..] {
        [fd, ..] if [libc::SYS_read, libc::SYS_readv, libc::SYS_splice].contains(&call) => vec![fd],
        [count, set, ..] if SELECT_CALLS.contains(&call) => {
            let bits = u64::from_le_bytes(
                read(set, 8)
                    .and_then(|b| b.try_into().ok())
                    .unwrap_or_default(),
            );
            (0..count.min(64))
                .filter(|fd| bits >> fd & 1 == 1)
                .collect()
        }
        [list, count, ..] if POLL_CALLS.contains(&call) => {
            let entries = read(list, 8 * count.min(MAX_POLLED)).unwrap_or_default();
            let reads =
                |entry: &&[u8; 8]| i16::from_le_bytes([entry[4], entry[5]]) & libc::POLLIN != 0;
            let fd = |e: &[u8; 8]| u32::from_le_bytes([e[0], e[1], e[2], e[3]]).into();
            entries.as_chunks().0.iter().filter(reads).map(fd).collect()
        }
        [epoll, ..] if EPOLL_CALLS.contains(&call) => {
            let info =
                fs::read_to_string(process::file(thread, &format!("fdinfo/{epoll}"))).ok()?;
            info.lines().filter_map(epoll_reader).collect()
        }
        _ => Vec::new(),
    };
    Some(fds)
}

fn epoll_reader(line: &str) -> Option<u64> {
    let ["tfd:", fd, "events:", events, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let reads = u32::from_str_radix(events, 16).ok()? & libc::EPOLLIN.unsigned_abs() != 0;
    fd.parse().ok().filter(|_| reads)
}
