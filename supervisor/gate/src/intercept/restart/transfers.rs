//! The calls that move all of their bytes unless a signal comes, and the call that moves the rest.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::PathBuf;

use nix::unistd::Pid;

use crate::proc::{memory, process};
use crate::sys::Syscall;

const MAX_VECTORS: u64 = 1024;
/// The kernel's names for the sockets that have no message boundaries.
const STREAMS: [&[u8]; 5] = [
    b"TCP\0",
    b"TCPv6\0",
    b"MPTCP\0",
    b"MPTCPv6\0",
    b"UNIX-STREAM\0",
];
/// `/dev/zero`, `/dev/random` and `/dev/urandom`.
const ENDLESS_DEVICES: [u64; 3] = [
    libc::makedev(1, 5),
    libc::makedev(1, 8),
    libc::makedev(1, 9),
];

pub struct NextCall {
    pub number: libc::c_long,
    pub args: [u64; 6],
    /// How many bytes it is to move.
    pub length: u64,
}

/// The next call that `call` needs, once `done` of its bytes are moved.
pub fn rest(pid: Pid, call: &Syscall, done: u64) -> Option<NextCall> {
    let [fd, address, count, fourth, ..] = call.args;
    let left = |total: u64| total.checked_sub(done).filter(|&left| left > 0);
    let buffer = || Some((address.wrapping_add(done), left(count)?));
    let next = |number, (address, length), flags| {
        let args = [fd, address, length, flags, 0, 0];
        Some(NextCall {
            number,
            args,
            length,
        })
    };
    let file = || process::file(pid, &format!("fd/{}", call.int(0)));
    match call.number.into() {
        libc::SYS_write => next(libc::SYS_write, buffer()?, 0),
        libc::SYS_sendto => next(libc::SYS_sendto, buffer()?, fourth),
        libc::SYS_writev => next(libc::SYS_write, in_vectors(pid, address, count, done)?, 0),
        libc::SYS_sendmsg => next(libc::SYS_sendto, in_message(pid, address, done)?, count),
        libc::SYS_recvfrom if waits_for_all(call.int(3), file) => {
            next(libc::SYS_recvfrom, buffer()?, fourth)
        }
        libc::SYS_recvmsg if waits_for_all(call.int(2), file) && !has_control(pid, address)? => {
            next(libc::SYS_recvfrom, in_message(pid, address, done)?, count)
        }
        libc::SYS_read if is_endless(file()) => next(libc::SYS_read, buffer()?, 0),
        // Into a pipe, it returns whenever that is full. The kernel has moved its offset on.
        libc::SYS_sendfile if is_stream(file()) => left(fourth).map(|length| NextCall {
            number: libc::SYS_sendfile,
            args: [fd, address, count, length, 0, 0],
            length,
        }),
        libc::SYS_getrandom => left(call.args[1]).map(|length| NextCall {
            number: libc::SYS_getrandom,
            args: [
                call.args[0].wrapping_add(done),
                length,
                call.args[2],
                0,
                0,
                0,
            ],
            length,
        }),
        _ => None,
    }
}

fn waits_for_all(flags: i32, file: impl FnOnce() -> PathBuf) -> bool {
    let others = libc::MSG_PEEK | libc::MSG_OOB | libc::MSG_ERRQUEUE;
    flags & (libc::MSG_WAITALL | others) == libc::MSG_WAITALL && is_stream(file())
}

fn is_stream(file: PathBuf) -> bool {
    let mut name = [0; 32];
    let length = rustix::fs::getxattr(file, "system.sockprotoname", &mut name);
    length.is_ok_and(|length| STREAMS.contains(&&name[..length]))
}

fn is_endless(file: PathBuf) -> bool {
    fs::metadata(file)
        .is_ok_and(|it| it.file_type().is_char_device() && ENDLESS_DEVICES.contains(&it.rdev()))
}

fn read_words(pid: Pid, address: u64, count: u64) -> Option<Vec<u64>> {
    let mut bytes = vec![0; usize::try_from(count * 8).ok()?];
    let memory = File::open(process::file(pid, "mem")).ok()?;
    memory.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes.chunks(8).map(memory::word).collect())
}

/// The address and length of what is left of the first unfinished `iovec`.
fn in_vectors(pid: Pid, address: u64, count: u64, mut done: u64) -> Option<(u64, u64)> {
    let words = read_words(pid, address, count.min(MAX_VECTORS) * 2)?;
    words.as_chunks().0.iter().find_map(|&[start, length]| {
        let left = (done < length).then(|| (start.wrapping_add(done), length - done));
        done = done.saturating_sub(length);
        left
    })
}

/// The same for a `msghdr`, whose third and fourth words give its vectors.
fn in_message(pid: Pid, header: u64, done: u64) -> Option<(u64, u64)> {
    let words = read_words(pid, header, 4)?;
    in_vectors(pid, words[2], words[3], done)
}

/// Whether a `msghdr` has room for descriptors, which a plain read of the rest would lose.
fn has_control(pid: Pid, header: u64) -> Option<bool> {
    Some(read_words(pid, header, 5)?[4] != 0)
}
