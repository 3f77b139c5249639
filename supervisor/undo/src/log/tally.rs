//! One small file that sums up the store, so that a step need not list the others. If it is lost
//! or damaged, it is counted anew.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use execgate_gate::sys::trace::Harmless;
use serde::{Deserialize, Serialize};

use super::clock::MAX_TICK;
use crate::model::{StepId, Tick};

const FILE: &str = "tally";
/// It is written in whole blocks and in place, which still works on a full disk.
const BLOCK_BYTES: usize = 4096;
const MAX_BYTES: u64 = 1 << 20;
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct Tally {
    /// The boot that `offset` is for.
    pub boot: String,
    pub offset: i64,
    pub last: Tick,
    pub held: Held,
    /// The steps that have begun and not ended.
    pub open: Vec<StepId>,
}

/// What ended steps hold.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
pub struct Held {
    pub copied: u64,
    pub linked: u64,
    /// No single version takes more.
    pub largest: u64,
    pub oldest: Option<StepId>,
}

impl Held {
    pub fn add(&mut self, more: Self) {
        self.copied = self.copied.saturating_add(more.copied);
        self.linked = self.linked.saturating_add(more.linked);
        self.largest = self.largest.max(more.largest);
        self.oldest = self.oldest.into_iter().chain(more.oldest).min();
    }
}

fn parse(file: &File) -> Option<Tally> {
    let mut text = Vec::with_capacity(2 * BLOCK_BYTES);
    file.take(MAX_BYTES).read_to_end(&mut text).ok()?;
    let tally: Tally = serde_json::Deserializer::from_slice(&text)
        .into_iter()
        .next()?
        .ok()?;
    (tally.last.max(tally.offset.unsigned_abs()) < MAX_TICK).then_some(tally)
}

pub fn read(store: &Path) -> Option<Tally> {
    parse(&crate::files::open_to_read(rustix::fs::CWD, &store.join(FILE)).ok()?)
}

/// Replaces the tally with what `change` makes of it. That is called even if it cannot be written.
pub fn update(store: &Path, change: impl FnOnce(Option<Tally>) -> Tally) -> Tally {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    let Ok(file) = options.open(store.join(FILE)) else {
        return change(read(store));
    };
    // It is only a summary, so whoever holds the lock for ever must not stop the work.
    lock(&file, LOCK_PATIENCE).or_log("locking the tally");
    let tally = change(parse(&file));
    let mut text = serde_json::to_vec(&tally).unwrap_or_default();
    text.resize(text.len().next_multiple_of(BLOCK_BYTES), b' ');
    file.write_all_at(&text, 0).or_log("writing the tally");
    file.unlock().or_log("unlocking the tally");
    tally
}

/// Waits for the lock for at most `patience`.
pub fn lock(file: &File, patience: Duration) -> io::Result<()> {
    let (start, mut pause) = (Instant::now(), Duration::from_micros(50));
    loop {
        match file.try_lock().map_err(io::Error::from) {
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && start.elapsed() < patience =>
            {
                std::thread::sleep(pause);
                pause = Duration::from_millis(10).min(pause * 2);
            }
            done => return done,
        }
    }
}
