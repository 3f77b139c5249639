//! Tells whether a watcher is running, and whether the caller of a question still waits.
//!
//! Each of them holds a write lock on one byte of the `presence` file. The kernel drops the lock when
//! its process ends, even in another pid namespace. A supervised program cannot pose as a watcher,
//! because a write lock needs the file open for writing, and the gate refuses that.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::{FcntlArg, fcntl};

/// A watcher locks a random byte below this offset. A held question locks this offset plus its id.
const WATCHERS: i64 = 1 << 32;

/// Its owner counts as there until it is dropped.
pub struct Presence(#[expect(dead_code, reason = "closing it gives up the lock")] File);

#[derive(Clone, Copy)]
pub(super) enum Party<'a> {
    Watcher,
    CallerOf(&'a str),
}

fn range(kind: i32, l_start: i64, l_len: i64) -> libc::flock {
    libc::flock {
        l_type: kind.try_into().unwrap_or_default(),
        l_whence: 0,
        l_start,
        l_len,
        l_pid: 0,
    }
}

fn byte_of(id: &str) -> i64 {
    let number = id
        .get(1..)
        .and_then(|hex| u32::from_str_radix(hex, 16).ok());
    WATCHERS + i64::from(number.unwrap_or_default())
}

pub(super) fn enter(file: &Path, party: Party) -> io::Result<Presence> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    let file = options
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(file)?;
    let byte = match party {
        Party::Watcher => getrandom::u32()?.into(),
        Party::CallerOf(id) => byte_of(id),
    };
    fcntl(&file, FcntlArg::F_OFD_SETLK(&range(libc::F_WRLCK, byte, 1)))?;
    Ok(Presence(file))
}

pub(super) fn is_there(file: &Path, party: Party) -> bool {
    // Only a write lock stands in the way of a read lock.
    let mut probe = match party {
        Party::Watcher => range(libc::F_RDLCK, 0, WATCHERS),
        Party::CallerOf(id) => range(libc::F_RDLCK, byte_of(id), 1),
    };
    let file = execgate_gate::proc::files::open_regular(file);
    file.is_ok_and(|file| fcntl(&file, FcntlArg::F_OFD_GETLK(&mut probe)).is_ok())
        && i32::from(probe.l_type) == libc::F_WRLCK
}
