//! The file `tails`: the newest output of each stream, once its log may grow no more.
//!
//! ```text
//! stream   |--- head ---|.... dropped ....|-- tail --|
//!          in its log   Span::head   Span::start   Span::end
//! file     ring size, stdout's span, stderr's span, stdout's ring, stderr's ring
//! ```
//!
//! Its room is set aside when the job starts, so a full disk costs no last lines. Nobody locks it to
//! read: the writer moves `start` on before it overwrites anything, and a reader looks again afterwards.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use execgate_gate::sys::trace::Harmless;
use rustix::fs::{FallocateFlags, fallocate};

use super::Stream;

const WORD: u64 = 8;
const HEADER_BYTES: u64 = 7 * WORD;
pub const MAX_RING_BYTES: u64 = 256 << 10;
/// A flood overwrites the ring while it is read.
const READ_ATTEMPTS: usize = 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Span {
    head: u64,
    start: u64,
    end: u64,
}

fn span_at(stream: Stream) -> u64 {
    WORD + stream as u64 * 3 * WORD
}

fn ring_at(stream: Stream, ring: u64) -> u64 {
    HEADER_BYTES + stream as u64 * ring
}

fn size(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX)
}

fn read_words<const N: usize>(file: &File, at: u64) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    // What has never been written is zero.
    file.read_at(words.as_flattened_mut(), at)?;
    Ok(words.map(u64::from_le_bytes))
}

/// What is kept of a stream that has outgrown its log.
pub struct Tail {
    /// So many bytes of the log are the stream's start.
    pub head: u64,
    /// The place in the stream of the first of `bytes`.
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Tail {
    /// None while the log holds the whole stream.
    pub fn read(file: &File, stream: Stream) -> io::Result<Option<Self>> {
        let span = || {
            read_words(file, span_at(stream)).map(|[head, start, end]| Span { head, start, end })
        };
        let mut tail = None;
        for _ in 0..READ_ATTEMPTS {
            let before = span()?;
            if before.end == 0 {
                break;
            }
            let [ring] = read_words(file, 0)?;
            let is_sound = ring <= MAX_RING_BYTES
                && (before.head..=before.end).contains(&before.start)
                && before.end - before.start <= ring;
            if !is_sound {
                return Err(io::Error::other("the file `tails` is damaged"));
            }
            let mut bytes = vec![0; size(ring)];
            file.read_at(&mut bytes, ring_at(stream, ring))?;
            let start = span()?.start.clamp(before.start, before.end);
            bytes.rotate_left(size(start.checked_rem(ring).unwrap_or(0)));
            bytes.truncate(size(before.end - start));
            let head = before.head;
            tail = Some(Self { head, start, bytes });
            if start == before.start && before.end - start == ring.min(before.end - head) {
                break;
            }
        }
        Ok(tail)
    }
}

pub struct TailWriter {
    pub file: File,
    ring: u64,
    spans: [Option<Span>; 2],
}

impl TailWriter {
    /// Keeps `ring` bytes of each stream.
    pub fn new(file: File, ring: u64) -> Self {
        fallocate(&file, FallocateFlags::empty(), 0, HEADER_BYTES + 2 * ring)
            .or_log("setting room aside for the end of the output");
        Self {
            file,
            ring,
            spans: [None; 2],
        }
    }

    pub fn is_used(&self) -> bool {
        self.spans != [None; 2]
    }

    /// Adds `bytes` to a stream, whose log has ended after `head` bytes.
    pub fn add(&mut self, stream: Stream, head: u64, bytes: &[u8]) -> io::Result<()> {
        let ring = self.ring;
        let known = &mut self.spans[stream as usize];
        let is_first = known.is_none();
        let span = known.get_or_insert(Span {
            head,
            start: head,
            end: head,
        });
        let old_end = span.end;
        span.end += bytes.len() as u64;
        span.start = span.start.max(span.end.saturating_sub(ring));
        let (start, end, first_new) = (span.start, span.end, old_end.max(span.start));
        let publish = |start: u64, end: u64| {
            let words = [head, start, end].map(u64::to_le_bytes);
            self.file
                .write_all_at(words.as_flattened(), span_at(stream))
        };
        let write = || {
            if is_first {
                self.file.write_all_at(&ring.to_le_bytes(), 0)?;
            }
            publish(start, first_new)?;
            let new = &bytes[size(first_new - old_end)..];
            let at = first_new.checked_rem(ring).unwrap_or(0);
            let (to_the_end, wrapped) = new.split_at(new.len().min(size(ring - at)));
            let base = ring_at(stream, ring);
            self.file.write_all_at(to_the_end, base + at)?;
            self.file.write_all_at(wrapped, base)?;
            publish(start, end)
        };
        // What could not be written must never be read.
        write().inspect_err(|_| span.start = end)
    }
}
