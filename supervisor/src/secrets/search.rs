//! Finding every spelling of every secret in a text.
//!
//! A hundred secrets have some five hundred spellings, too many for the packed searchers of
//! `aho-corasick`, and an automaton for them takes longer to build than execgate takes to start. But
//! each spelling is long. So only every `stride`th group of four bytes is looked up, in a table that
//! has `stride` groups in a row from each spelling. Wherever a spelling lies, one of those is met.

use std::ops::Range;
use std::sync::Arc;

use super::known::Secret;
use super::spellings;
use super::values::{MIN_LENGTH, is_base64};

const GROUP: usize = 4;
const MAX_WINDOW: usize = 12;
const PLACES: usize = 1 << 12;
/// Base64 goes on after a line that ends in so many of its characters.
pub const WRAPPED_LINE: usize = 16;

#[derive(Default)]
pub struct Search {
    pub secrets: Vec<Arc<Secret>>,
    spellings: Vec<Spelling>,
    by_first_byte: Vec<Vec<usize>>,
    longest: usize,
    stride: usize,
    /// Two bits for each group. Most of the text gets no further.
    filter: Vec<u64>,
    chains: Vec<u32>,
    groups: Vec<Group>,
}

struct Spelling {
    text: Vec<u8>,
    secret: usize,
    may_wrap: bool,
}

struct Group {
    bytes: [u8; GROUP],
    spelling: u32,
    offset: u32,
    next: u32,
}

pub struct Found<'a> {
    pub place: Range<usize>,
    pub secret: &'a Secret,
}

/// The start of a spelling, at the end of a text.
pub struct Beginning {
    pub start: usize,
    /// The length of the spelling.
    pub whole: usize,
}

enum Comparison {
    Differs,
    EndsAt(usize),
    RunsOut,
}

/// A group's place in the filter and in the chains, and its two bits in the filter.
fn hash(group: [u8; GROUP]) -> (usize, u64) {
    let hash = u32::from_le_bytes(group).wrapping_mul(0x9e37_79b1);
    (
        (hash >> 20) as usize,
        1 << (hash >> 14 & 63) | 1 << (hash >> 8 & 63),
    )
}

impl Search {
    pub fn new(secrets: Vec<Arc<Secret>>) -> Self {
        let mut spellings = Vec::new();
        for (secret, Secret { value, .. }) in secrets.iter().map(|it| &**it).enumerate() {
            for (texts, may_wrap) in [
                (spellings::plain(value), false),
                (spellings::base64(value), true),
            ] {
                spellings.extend(texts.into_iter().map(|text| Spelling {
                    text: text.into(),
                    secret,
                    may_wrap,
                }));
            }
        }
        // A line break can spoil one window of base64, so that gets two.
        let room = |it: &Spelling| it.text.len() / if it.may_wrap { 2 } else { 1 };
        let window = spellings
            .iter()
            .map(room)
            .min()
            .unwrap_or(0)
            .clamp(MIN_LENGTH, MAX_WINDOW);
        let mut search = Self {
            secrets,
            by_first_byte: vec![Vec::new(); 256],
            longest: spellings.iter().map(|it| it.text.len()).max().unwrap_or(0),
            stride: window - GROUP + 1,
            filter: vec![0; PLACES],
            chains: vec![u32::MAX; PLACES],
            groups: Vec::with_capacity(2 * window * spellings.len()),
            ..Self::default()
        };
        for (number, spelling) in spellings.iter().enumerate() {
            search.by_first_byte[usize::from(spelling.text[0])].push(number);
            // Tokens of one kind start alike, so the windows are at the end.
            let last = spelling.text.len() - window;
            let earlier = spelling.may_wrap.then(|| last.saturating_sub(window));
            for start in earlier.into_iter().chain([last]) {
                (start..start + search.stride)
                    .for_each(|offset| search.add_group(spelling, number, offset));
            }
        }
        Self {
            spellings,
            ..search
        }
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "the files and values are bounded"
    )]
    fn add_group(&mut self, spelling: &Spelling, number: usize, offset: usize) {
        let bytes = std::array::from_fn(|at| spelling.text[offset + at]);
        let (place, bits) = hash(bytes);
        self.filter[place] |= bits;
        let next = std::mem::replace(&mut self.chains[place], self.groups.len() as u32);
        self.groups.push(Group {
            bytes,
            spelling: number as u32,
            offset: offset as u32,
            next,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// By their start, and the longest first. They may overlap or repeat.
    pub fn find(&self, text: &[u8]) -> Vec<Found<'_>> {
        let (mut found, mut at) = (Vec::new(), 0);
        while let Some(hit) = self.next_hit(text, at) {
            let bytes = std::array::from_fn(|index| text[hit + index]);
            let mut next = self.chains[hash(bytes).0];
            while let Some(group) = self.groups.get(next as usize) {
                next = group.next;
                let spelling = &self.spellings[group.spelling as usize];
                if group.bytes == bytes
                    && let Some(start) = spelling.start(text, hit, group.offset as usize)
                    && let Comparison::EndsAt(end) = spelling.compare(text, start)
                {
                    found.push((start, std::cmp::Reverse(end), spelling.secret));
                }
            }
            at = hit + self.stride;
        }
        found.sort_unstable();
        let describe = |(start, end, secret): (_, std::cmp::Reverse<_>, usize)| Found {
            place: start..end.0,
            secret: &self.secrets[secret],
        };
        found.into_iter().map(describe).collect()
    }

    fn next_hit(&self, text: &[u8], mut at: usize) -> Option<usize> {
        let filter: &[u64; PLACES] = self.filter.first_chunk().filter(|_| !self.is_empty())?;
        loop {
            let (place, bits) = hash(*text.get(at..)?.first_chunk()?);
            if filter[place] & bits == bits {
                return Some(at);
            }
            at += self.stride;
        }
    }

    /// The longest end of `text` that more text could make a secret.
    pub fn beginning(&self, text: &[u8]) -> Option<Beginning> {
        // Line breaks make a spelling longer by at most an eighth.
        let earliest = text
            .len()
            .saturating_sub(self.longest + self.longest / 8 + 2);
        (earliest..text.len()).find_map(|start| {
            let candidates = self.by_first_byte.get(usize::from(text[start]))?.iter();
            let begun = candidates.map(|&number| &self.spellings[number]);
            let begun = begun.filter(|it| matches!(it.compare(text, start), Comparison::RunsOut));
            Some(Beginning {
                start,
                whole: begun.map(|it| it.text.len()).min()?,
            })
        })
    }
}

impl Spelling {
    /// Where it starts, if its byte number `offset` is at `at`.
    fn start(&self, text: &[u8], mut at: usize, offset: usize) -> Option<usize> {
        for expected in self.text[..offset].iter().rev() {
            let before = &text[..at];
            let line = before.strip_suffix(b"\r\n").or(before.strip_suffix(b"\n"));
            at = line
                .filter(|_| self.may_wrap)
                .unwrap_or(before)
                .len()
                .checked_sub(1)?;
            (text[at] == *expected).then_some(())?;
        }
        Some(at)
    }

    fn compare(&self, text: &[u8], start: usize) -> Comparison {
        let mut at = start;
        for expected in &self.text {
            if self.may_wrap
                && matches!(text.get(at), Some(b'\r' | b'\n'))
                && ends_in_base64(&text[..at])
            {
                at += usize::from(text[at] == b'\r');
                at += usize::from(text.get(at) == Some(&b'\n'));
            }
            match text.get(at) {
                Some(byte) if byte == expected => at += 1,
                Some(_) => return Comparison::Differs,
                None => return Comparison::RunsOut,
            }
        }
        Comparison::EndsAt(at)
    }
}

fn ends_in_base64(text: &[u8]) -> bool {
    text.last_chunk::<WRAPPED_LINE>()
        .is_some_and(|end| end.iter().copied().all(is_base64))
}
