//! Reads a job's output as it stood at one moment. The cost depends on what is read, not on what
//! came before.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use execgate_gate::proc::files::open_regular;

use super::tails::Tail;
use super::{Job, Stream};
use crate::output::text::whole_end;

const CHUNK_BYTES: u64 = 256 << 10;
/// No character has more bytes than this.
const CHARACTER_BYTES: u64 = 4;

/// One stream. A place in it counts the bytes before it, dropped ones included.
#[derive(Default)]
pub struct Log {
    file: Option<File>,
    /// What is neither in the file nor in `tail`.
    pub dropped: Range<u64>,
    tail: Vec<u8>,
}

pub enum Piece {
    Bytes(Vec<u8>),
    /// So many bytes were not stored.
    Dropped(u64),
}

impl Piece {
    /// The piece as a reader is shown it.
    pub fn shown(self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Dropped(bytes) => format!("\n[execgate: {bytes} bytes dropped]\n").into_bytes(),
        }
    }
}

/// What outlives `run` has no logs, and the budget takes those of old jobs.
fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    match open_regular(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

impl Job {
    /// Its stdout and stderr.
    pub fn logs(&self) -> io::Result<[Log; 2]> {
        let tails = open_if_there(&self.tails())?;
        let [stdout, stderr] = Stream::BOTH.map(|stream| {
            let Some(file) = open_if_there(&self.log(stream))? else {
                return Ok(Log::default());
            };
            // This comes first: a log that has a tail gets a copy of it in the end.
            let length = file.metadata()?.len();
            let tail = tails.as_ref().map(|tails| Tail::read(tails, stream));
            let (dropped, tail) = (tail.transpose()?.flatten())
                .map_or((length..length, Vec::new()), |it| {
                    (it.head..it.start, it.bytes)
                });
            io::Result::Ok(Log {
                file: Some(file),
                dropped,
                tail,
            })
        });
        Ok([stdout?, stderr?])
    }
}

impl Log {
    pub fn end(&self) -> u64 {
        self.dropped.end + self.tail.len() as u64
    }

    /// The bytes of `range` that were stored.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let size = |bytes| usize::try_from(bytes).map_err(io::Error::other);
        let of_head = range.end.min(self.dropped.start);
        let mut bytes = vec![0; size(of_head.saturating_sub(range.start))?];
        if let Some(file) = &self.file {
            file.read_exact_at(&mut bytes, range.start)?;
        }
        let in_tail = |place: u64| size(place.min(self.end()).saturating_sub(self.dropped.end));
        let of_tail = self.tail.get(in_tail(range.start)?..in_tail(range.end)?);
        bytes.extend(of_tail.unwrap_or_default());
        Ok(bytes)
    }

    /// Where `range` ends without a last character whose end is missing.
    pub fn whole_end(&self, range: Range<u64>) -> io::Result<u64> {
        let from = (range.start).max(range.end.saturating_sub(CHARACTER_BYTES));
        let last = self.read(from..range.end)?;
        Ok(range.end - (last.len() - whole_end(&last).len()) as u64)
    }

    /// Like [`Self::whole_end`], but a range that is shorter than its character grows to hold it.
    pub fn page_end(&self, range: Range<u64>) -> io::Result<u64> {
        for end in range.end..=(range.end + CHARACTER_BYTES).min(self.end()) {
            let whole = self.whole_end(range.start..end)?;
            if whole > range.start || range.is_empty() {
                return Ok(whole);
            }
        }
        Ok(range.start)
    }

    /// All of `range`, with no character cut between two pieces.
    pub fn pieces(&self, mut range: Range<u64>) -> impl Iterator<Item = io::Result<Piece>> {
        let mut next = move || {
            let from = range.start;
            if range.is_empty() {
                return Ok(None);
            }
            if self.dropped.contains(&from) {
                range.start = self.dropped.end.min(range.end);
                return Ok(Some(Piece::Dropped(range.start - from)));
            }
            let is_before_gap = from < self.dropped.start && !self.dropped.is_empty();
            let last = (range.end).min(if is_before_gap {
                self.dropped.start
            } else {
                u64::MAX
            });
            range.start = match last - from > CHUNK_BYTES {
                true => self.whole_end(from..from + CHUNK_BYTES)?,
                false => last,
            };
            Ok(Some(Piece::Bytes(self.read(from..range.start)?)))
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// Where the last `lines` lines after `from` start.
    pub fn start_of_last(&self, lines: u64, from: u64) -> io::Result<u64> {
        let Some(mut to_skip) = lines.checked_sub(1) else {
            return Ok(self.end());
        };
        // Lines before a gap are not the last ones.
        let is_gapped = !self.dropped.is_empty() && from < self.dropped.end;
        let first = if is_gapped { self.dropped.end } else { from };
        // A final newline starts no line.
        let mut end = self.end().saturating_sub(1);
        while end > first {
            let start = first.max(end.saturating_sub(CHUNK_BYTES));
            for at in memchr::memrchr_iter(b'\n', &self.read(start..end)?) {
                if to_skip == 0 {
                    return Ok(start + at as u64 + 1);
                }
                to_skip -= 1;
            }
            end = start;
        }
        Ok(if is_gapped {
            from.max(self.dropped.start)
        } else {
            from
        })
    }
}
