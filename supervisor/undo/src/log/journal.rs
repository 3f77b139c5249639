//! A step's journal: one line of JSON, then checksummed records. `docs/undo.md` has the format.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use execgate_gate::sys::trace::Harmless;
use serde::{Deserialize, Serialize};

use crate::model::{
    Change, Content, Digest, Header, Process, RefChange, Role, StepId, Tick, Version, paths,
};

pub const FILE: &str = "journal";
pub const VERSION: u32 = 2;
const MAX_RECORD_BYTES: u32 = 1 << 20;
const BATCH_BYTES: usize = 64 << 10;
/// A length and a checksum.
const FRAME_BYTES: usize = 8;
/// An `End` with its frame.
const END_BYTES: usize = FRAME_BYTES + 1 + 2 * 8 + 1;

/// A name that a step has touched, numbered in the order of the records.
pub type SlotId = u32;

/// The order of variants and fields is part of the format.
#[derive(Debug, Deserialize, Serialize)]
pub enum Record {
    // What a running step writes. Paths are as they were at that moment.
    /// A call is about to change a name for the first time.
    Found {
        at: Tick,
        #[serde(with = "paths::raw")]
        path: PathBuf,
        before: Option<Version>,
        role: Role,
    },
    /// A call is about to change it again, after a `Left`.
    Touched(SlotId, Tick),
    /// The content that a name first had is now stored, or lost.
    Kept(SlotId, Content, Option<Digest>),
    /// The file that a name first had is about to be renamed.
    Leaving(SlotId),
    /// A folder is about to move. It has this inode.
    Moving {
        from: SlotId,
        to: SlotId,
        exchanges: bool,
        inode: u64,
    },
    /// Whether the oldest move from this name that is still open took place.
    Moved(SlotId, bool),
    /// What the step has left at a name, for now.
    Left(SlotId, Option<Version>),
    /// The name now belongs to another step.
    HandedOver(SlotId),

    // What it writes again when it ends.
    /// Something may have changed that is not listed.
    Gap(String),
    /// The step is a job's or a background process's.
    Leader(Process, Option<String>),

    // What it writes only when it ends.
    Change(Box<Change>),
    Ref(Box<RefChange>),
    /// Items that this undo took back. Only an undo that came to its end has any.
    TookBack(StepId, Vec<u32>),
    End(Summary),

    /// A running step's folder is gone, and a call is about to make something under its name.
    Remaking(SlotId),
}

/// The last record. It has one length, so that it can be read from the journal's end.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Summary {
    /// Where in the journal the net effect starts.
    #[serde(with = "postcard::fixint::le")]
    pub start: u64,
    /// The tick of the last change.
    #[serde(with = "postcard::fixint::le")]
    pub last: Tick,
    pub has_leader: bool,
}

#[derive(Serialize)]
struct FirstLine<'a> {
    version: u32,
    #[serde(flatten)]
    header: &'a Header,
}

pub struct JournalWriter {
    file: File,
    length: u64,
    unwritten: Vec<u8>,
}

impl JournalWriter {
    pub fn new(mut file: File, header: &Header) -> io::Result<Self> {
        let version = VERSION;
        let mut line = serde_json::to_vec(&FirstLine { version, header })?;
        line.push(b'\n');
        file.write_all(&line)?;
        Ok(Self::resume(file, line.len() as u64))
    }

    /// Goes on after the first `length` bytes.
    pub fn resume(file: File, length: u64) -> Self {
        let unwritten = Vec::new();
        Self {
            file,
            length,
            unwritten,
        }
    }

    pub fn length(&self) -> u64 {
        self.length + self.unwritten.len() as u64
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Adds a record to the next `flush`.
    pub fn push(&mut self, record: &Record) {
        frame(&mut self.unwritten, |body| {
            postcard::to_io(record, body).expect("a record fits in memory");
        });
    }

    /// Pushes one of many records, which are written in batches.
    pub fn push_batched(&mut self, record: &Record) -> io::Result<()> {
        self.push(record);
        match self.unwritten.len() > BATCH_BYTES {
            true => self.flush(),
            false => Ok(()),
        }
    }

    /// Writes the pushed records. After a failure they are tried again with the next ones.
    pub fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.unwritten, self.length)?;
        self.length = self.length();
        self.unwritten.clear();
        Ok(())
    }
}

impl Drop for JournalWriter {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile shares the lock.
        self.file.unlock().or_log("unlocking a journal");
    }
}

/// Adds one record to `journal`, with the value that `encode` appends.
pub fn frame(journal: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    let start = journal.len();
    journal.extend([0; FRAME_BYTES]);
    encode(journal);
    let (head, body) = journal[start..].split_at_mut(FRAME_BYTES);
    let length = u32::try_from(body.len()).unwrap_or(u32::MAX);
    head[..4].copy_from_slice(&length.to_le_bytes());
    head[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

/// The records up to the end or the first damage, each with the bytes that it takes.
pub fn records(mut journal: impl Read) -> impl Iterator<Item = (Record, u64)> {
    let mut body = Vec::new();
    std::iter::from_fn(move || {
        let mut head = [[0; 4]; 2];
        journal.read_exact(head.as_flattened_mut()).ok()?;
        let [length, checksum] = head.map(u32::from_le_bytes);
        body.resize(
            Some(length).filter(|&length| length <= MAX_RECORD_BYTES)? as usize,
            0,
        );
        journal.read_exact(&mut body).ok()?;
        (crc32fast::hash(&body) == checksum).then_some(())?;
        Some((
            postcard::from_bytes(&body).ok()?,
            (FRAME_BYTES + body.len()) as u64,
        ))
    })
}

/// None unless the step has ended.
pub fn read_summary(journal: &File, length: u64) -> Option<Summary> {
    let mut tail = [0; END_BYTES];
    let start = length.checked_sub(END_BYTES as u64)?;
    journal.read_exact_at(&mut tail, start).ok()?;
    // The end of another record would give any length, and have that much memory taken.
    (usize::from(tail[0]) + FRAME_BYTES == END_BYTES && tail[1..4] == [0; 3]).then_some(())?;
    let (Record::End(summary), _) = records(&tail[..]).next()? else {
        return None;
    };
    Some(summary)
}
