//! The records of a version 1 journal.
//!
//! After the header's line, each record is a 32-bit length and a CRC-32 of the rest, a 64-bit time
//! in nanoseconds, all little-endian, and a postcard value. So the order of the variants and fields
//! below is the format.

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;

use crate::model::{Loss, Nanos, Status, paths};

const MAX_RECORD_BYTES: u32 = 1 << 20;
/// The last record of a finished journal always has this length.
pub const END_BYTES: i64 = 25;

#[derive(Deserialize)]
pub enum Record {
    /// A call is about to change a file. It may still fail.
    Touch(Touch),
    /// A move is about to happen, after a `Touch` of what moves.
    Move(Move),
    /// Whether the move from this path, or the removal of the folder there, took place.
    Outcome(#[serde(with = "paths::raw")] PathBuf, bool),
    /// What the step left at a path.
    After {
        #[serde(with = "paths::raw")]
        path: PathBuf,
        state: Option<State>,
        /// The content differs from the old one although size and time do not.
        is_rewritten: bool,
    },
    /// An undo has put this path back as it was before the step that began at this time.
    Restored(#[serde(with = "paths::raw")] PathBuf, Nanos),
    /// Why more may have changed than the journal lists.
    Incomplete(String),
    End {
        _held_bytes: [u8; 8],
    },
    /// The file with this serial number was not written after all, and its copy is deleted.
    Unwritten(u32),
}

#[derive(Deserialize)]
pub struct Touch {
    #[serde(with = "paths::raw")]
    pub path: PathBuf,
    /// Tells the step's files apart, and names this one's link and copy.
    pub serial: u32,
    pub intent: Intent,
    pub state: State,
    pub is_linked: bool,
    pub saved: Saved,
}

#[derive(Deserialize)]
pub struct Move {
    #[serde(with = "paths::raw")]
    pub from: PathBuf,
    #[serde(with = "paths::raw")]
    pub to: PathBuf,
    pub exchanges: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
pub enum Intent {
    /// Nothing yet: it is about to move, or something in it is about to go.
    Note,
    /// The same, for something that the step made.
    NoteNew,
    Remove,
    Write,
    ChangeMode,
}

/// What the step's folder has of a file's content, besides a link.
#[derive(Deserialize, PartialEq, Eq)]
pub enum Saved {
    Nothing,
    Copy,
    /// It is only appended to, so its length is enough.
    Length,
    SymlinkTarget(#[serde(with = "paths::raw")] PathBuf),
    /// The reasons of version 1 are the first nine of today's, in the same order.
    Lost(Loss),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Fields")]
pub struct State {
    /// Its change time is 0, since version 1 compared files without it.
    pub status: Status,
    /// For git's index, a digest of what is staged. Otherwise it is 0.
    pub staged: u64,
}

type Fields = (u64, u64, Nanos, Nanos, Nanos, u64, u32, u32, u32, u32, u64);

impl From<Fields> for State {
    fn from(fields: Fields) -> Self {
        let (device, inode, born, modified, _changed, size, mode, user, group, links, staged) =
            fields;
        let status = Status {
            device,
            inode,
            born,
            modified,
            changed: 0,
            size,
            mode,
            user,
            group,
            links,
        };
        Self { status, staged }
    }
}

/// The next record and its time. None at the end, and at a damaged record.
pub fn read(journal: &mut impl Read) -> Option<(Nanos, Record)> {
    let (mut length, mut checksum) = ([0; 4], [0; 4]);
    journal.read_exact(&mut length).ok()?;
    journal.read_exact(&mut checksum).ok()?;
    let length = Some(u32::from_le_bytes(length)).filter(|&it| it <= MAX_RECORD_BYTES)?;
    let mut body = vec![0; length as usize];
    journal.read_exact(&mut body).ok()?;
    if crc32fast::hash(&body) != u32::from_le_bytes(checksum) {
        return None;
    }
    let (time, value) = body.split_first_chunk()?;
    let record = postcard::from_bytes(value).ok()?;
    Some((Nanos::from_le_bytes(*time), record))
}
