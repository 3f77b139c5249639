//! Sleeps until a job has printed something or changed its record.
//!
//! The supervisor holds a lock on the bytes of `tails` from some number on, and gives up one more
//! after each piece of output. A waiter asks for the first byte that is still held. So it misses
//! nothing, wakes also when the supervisor dies, and is under no limit such as inotify's 128.

use std::fs::File;
use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use execgate_gate::proc::files::open_regular;
use execgate_gate::sys::trace::Harmless;
use nix::fcntl::{FcntlArg, fcntl};

use super::Job;

const PAUSE_WITHOUT_BELL: Duration = Duration::from_millis(100);

/// A length of 0 reaches to the end of all files.
#[expect(clippy::cast_possible_truncation, reason = "these constants are small")]
fn range(kind: i32, start: i64, length: i64) -> libc::flock {
    libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: start,
        l_len: length,
        l_pid: 0,
    }
}

/// The supervisor's side.
#[derive(Default)]
pub struct Bell {
    rings: i64,
}

impl Bell {
    pub fn hang(tails: &File) -> Self {
        fcntl(tails, FcntlArg::F_OFD_SETLK(&range(libc::F_WRLCK, 0, 0)))
            .or_log("locking a job's output");
        Self::default()
    }

    pub fn ring(&mut self, tails: &File) {
        self.rings += 1;
        let rung = range(libc::F_UNLCK, 0, self.rings);
        fcntl(tails, FcntlArg::F_OFD_SETLK(&rung)).or_log("waking a job's waiters");
    }
}

/// The waiter's side. A lock cannot be awaited with a time limit, so each has a thread.
pub struct Changes {
    wakes: Receiver<()>,
}

impl Changes {
    /// Whatever happens after this returns makes [`Self::sleep`] return.
    pub fn of(job: &Job) -> io::Result<Self> {
        // Each thread notes how things stand, then wakes the waiter, and then sleeps.
        let (sender, wakes) = mpsc::sync_channel(1);
        let (own, wake) = (job.clone(), sender.clone());
        thread::Builder::new().spawn(move || {
            loop {
                let held = own.read_or_salvage().ok().and_then(|seen| seen.locked);
                if wake.send(()).is_err() || held.is_none_or(|it| it.lock_shared().is_err()) {
                    break;
                }
            }
        })?;
        let (tails, wake) = (open_regular(&job.tails()), sender);
        thread::Builder::new().spawn(move || {
            tails.ok().and_then(|tails| follow_bell(&tails, &wake));
            // Not every job has a bell, and not every file system such locks.
            while wake.send(()).is_ok() {
                thread::sleep(PAUSE_WITHOUT_BELL);
            }
        })?;
        Ok(Self { wakes })
    }

    /// Returns at `limit`, or once something may have changed.
    pub fn sleep(&self, limit: Option<Instant>) {
        match limit.map(|limit| limit.saturating_duration_since(Instant::now())) {
            Some(time) => drop(self.wakes.recv_timeout(time)),
            None => drop(self.wakes.recv()),
        }
    }
}

fn follow_bell(tails: &File, wake: &SyncSender<()>) -> Option<()> {
    loop {
        let mut held = range(libc::F_RDLCK, 0, 0);
        fcntl(tails, FcntlArg::F_OFD_GETLK(&mut held)).ok()?;
        wake.send(()).ok()?;
        if i32::from(held.l_type) == libc::F_UNLCK {
            return None;
        }
        // From byte 0, so that the kernel keeps one lock for this waiter and not one for each ring.
        let next = range(libc::F_RDLCK, 0, held.l_start + 1);
        fcntl(tails, FcntlArg::F_OFD_SETLKW(&next)).ok()?;
    }
}
