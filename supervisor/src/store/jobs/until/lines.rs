//! Looks for a line in a stream that is still being written.

use std::borrow::Cow;
use std::io;
use std::time::{Duration, Instant};

use regex::bytes::Regex;

use crate::output::text::clip;
use crate::store::jobs::{Log, Piece};

/// A line that is longer is searched in parts.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Those parts overlap by so much, and a search starts so far before a cursor within a line.
const OVERLAP_BYTES: u16 = 4 << 10;
const MAX_SHOWN_BYTES: usize = 1024;
/// A line with no end, such as a prompt, counts once its rest has had this long to come.
const REST_OF_LINE: Duration = Duration::from_millis(100);
const ESCAPE: u8 = 0x1b;

pub struct LineSearch {
    /// How far the stream has been read.
    read: u64,
    unfinished: Vec<u8>,
    /// So much of `unfinished` is before the cursor, and is no match by itself.
    old_bytes: usize,
    /// Whether a carriage return has ended text since the last newline.
    has_text: bool,
    /// When `unfinished` counts, if it matches.
    pub ripe_at: Option<Instant>,
}

fn plain(line: &[u8]) -> Cow<'_, [u8]> {
    match line.contains(&ESCAPE) {
        true => anstream::adapter::strip_bytes(line).into_vec().into(),
        false => line.into(),
    }
}

impl LineSearch {
    pub fn new(log: &Log, since: u64) -> io::Result<Self> {
        let mut line = log.read(since.saturating_sub(OVERLAP_BYTES.into())..since)?;
        let has_text = line.last() == Some(&b'\r');
        line.drain(..memchr::memrchr2(b'\n', b'\r', &line).map_or(0, |end| end + 1));
        Ok(Self {
            read: since,
            old_bytes: line.len(),
            unfinished: line,
            has_text,
            ripe_at: None,
        })
    }

    /// The first matching line in what is new. With `is_last` there is no time for a line to end.
    pub fn look(
        &mut self,
        log: &Log,
        pattern: &Regex,
        is_last: bool,
    ) -> io::Result<Option<String>> {
        for piece in log.pieces(self.read..log.end()) {
            let Piece::Bytes(bytes) = piece? else {
                self.start_line();
                continue;
            };
            // After a carriage return a program draws the line anew.
            let mut start = 0;
            for end in memchr::memchr2_iter(b'\n', b'\r', &bytes) {
                self.unfinished.extend_from_slice(&bytes[start..end]);
                let is_newline = bytes[end] == b'\n';
                let is_blank = is_newline && !self.has_text && self.unfinished.is_empty();
                let blank = || (is_blank && pattern.is_match(b"")).then(String::new);
                if let Some(line) = self.matched(pattern).or_else(blank) {
                    return Ok(Some(line));
                }
                self.has_text = !is_newline && (self.has_text || !self.unfinished.is_empty());
                self.start_line();
                start = end + 1;
            }
            self.unfinished.extend_from_slice(&bytes[start..]);
            if self.unfinished.len() > MAX_LINE_BYTES {
                if let Some(line) = self.matched(pattern) {
                    return Ok(Some(line));
                }
                let searched = self.unfinished.len() - usize::from(OVERLAP_BYTES);
                self.unfinished.drain(..searched);
                self.old_bytes = self.unfinished.len();
            }
        }
        self.read = self.read.max(log.end());
        let (line, now) = (self.matched(pattern), Instant::now());
        self.ripe_at = (line.as_ref()).map(|_| self.ripe_at.unwrap_or(now + REST_OF_LINE));
        Ok(line.filter(|_| is_last || self.ripe_at <= Some(now)))
    }

    fn start_line(&mut self) {
        self.unfinished.clear();
        (self.old_bytes, self.ripe_at) = (0, None);
    }

    fn matched(&self, pattern: &Regex) -> Option<String> {
        let line = plain(&self.unfinished);
        let is_match = match plain(&self.unfinished[..self.old_bytes]).len() {
            0 => !line.is_empty() && pattern.is_match(&line),
            old => pattern.find_iter(&line).any(|found| found.end() > old),
        };
        is_match.then(|| clip(&String::from_utf8_lossy(&line), MAX_SHOWN_BYTES).to_owned())
    }
}
