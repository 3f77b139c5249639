//! As much of one stream as a reply holds: all of it, or its head and its tail.

use std::io;
use std::path::Path;

use crate::output::text::{whole_end, whole_start};
use crate::store::jobs::{JobRecord, Log, Piece};

#[derive(Default)]
pub struct Excerpt {
    pub bytes: Vec<u8>,
    /// The length of the whole stream.
    pub total: u64,
    /// Where the next excerpt starts.
    pub end: u64,
    pub is_cut: bool,
}

impl Excerpt {
    /// Of what follows `from` in `log`, which is kept at `path`.
    pub fn of(log: &Log, path: &Path, from: u64, record: &JobRecord) -> io::Result<Self> {
        let total = log.end();
        let end = match record.goes_on() {
            true => log.whole_end(from..total.max(from))?,
            false => total.max(from),
        };
        let gap = from.max(log.dropped.start)..log.dropped.end;
        let is_cut = end - from > record.reply_bytes || !gap.is_empty();
        let bytes = if is_cut {
            let half = record.reply_bytes / 2;
            let (mut head_end, mut tail_start) =
                (from.saturating_add(half), end.saturating_sub(half));
            if !gap.is_empty() {
                (head_end, tail_start) = (head_end.min(gap.start), tail_start.max(gap.end));
            }
            let (head, tail) = (log.read(from..head_end)?, log.read(tail_start..end)?);
            let (head, tail) = (whole_end(&head), whole_start(&tail));
            let omitted = end - from - (head.len() + tail.len()) as u64;
            let note = match (head_end..tail_start) == gap {
                true => Piece::Dropped(omitted).shown(),
                false => format!(
                    "\n[execgate: {omitted} bytes omitted; see {}]\n",
                    path.display()
                )
                .into_bytes(),
            };
            [head, &note, tail].concat()
        } else {
            log.read(from..end)?
        };
        Ok(Self {
            bytes,
            total,
            end,
            is_cut,
        })
    }

    pub fn is_exact_text(&self) -> bool {
        !self.is_cut && str::from_utf8(&self.bytes).is_ok()
    }
}
