//! Finds the process that waits to read a terminal.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use execgate_gate::proc::memory::Memory;
use execgate_gate::proc::privileges::{Privileges, with_file_ids};
use execgate_gate::proc::process;
use execgate_gate::sys::arch::{EPOLL_CALLS, POLL_CALLS, SELECT_CALLS};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{Pid, tcgetpgrp};

use super::Device;

/// `/dev/tty`, as `makedev(5, 0)`.
const CONTROLLING_TERMINAL: u64 = 5 << 8;
const MAX_POLLED: u64 = 64;
const READ_CALLS: [i64; 3] = [libc::SYS_read, libc::SYS_readv, libc::SYS_splice];

pub struct Reader {
    /// Its only thread waits for the terminal alone.
    pub does_nothing_else: bool,
    /// It also waits for a TCP socket.
    pub uses_network: bool,
}

pub fn find(device: &Device, reach: Privileges) -> Option<Reader> {
    let (group, terminal) = (
        tcgetpgrp(&device.master).ok()?,
        device.slave.metadata().ok()?,
    );
    let echoes =
        tcgetattr(&device.slave).is_ok_and(|mode| mode.local_flags.contains(LocalFlags::ECHO));
    let is_terminal = |path: &PathBuf| {
        fs::metadata(path)
            .is_ok_and(|file| [terminal.rdev(), CONTROLLING_TERMINAL].contains(&file.rdev()))
    };
    let reader = |pid: Pid| {
        let (mut files, mut threads, mut is_hidden) = (Vec::new(), 0, false);
        for thread in process::threads(pid) {
            let fds = awaited(thread);
            (threads, is_hidden) = (threads + 1, is_hidden || fds.is_none());
            files.extend(
                fds.into_iter()
                    .flatten()
                    .map(|fd| process::file(thread, &format!("fd/{fd}"))),
            );
        }
        // A process that cannot be inspected, such as ssh, is taken at its word when it hides typing.
        (is_hidden && !echoes || files.iter().any(is_terminal)).then(|| Reader {
            does_nothing_else: threads == 1 && files.iter().all(is_terminal),
            uses_network: files.iter().any(|file| is_tcp(file)),
        })
    };
    process::descendants(&[])
        .into_iter()
        .filter(|process| process.group == group && !process.is_zombie)
        .filter_map(|process| with_file_ids(reach.foreign_ids(process.pid), || reader(process.pid)))
        .max_by_key(|reader| reader.does_nothing_else)
}

fn is_tcp(file: &Path) -> bool {
    let mut protocol = [0; 32];
    rustix::fs::getxattr(file, "system.sockprotoname", &mut protocol).is_ok()
        && protocol.starts_with(b"TCP")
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
        [fd, ..] if READ_CALLS.contains(&call) => vec![fd],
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
