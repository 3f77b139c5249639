//! Looking past the codes with which `grep` and its kin colour a part of a value.

use std::borrow::Cow;
use std::ops::Range;

const ESCAPE: u8 = 0x1b;
const MAX_CODE_BYTES: usize = 48;

pub struct Uncoloured<'a> {
    pub original: &'a [u8],
    pub text: Cow<'a, [u8]>,
    /// For each code: its place in `text`, and the length of all codes up to it.
    codes: Vec<(usize, usize)>,
}

/// The codes that set a colour or clear the line's end. One that is cut off counts too.
fn codes(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr_iter(ESCAPE, text).filter_map(|start| {
        let is_parameter = |byte: &&u8| byte.is_ascii_digit() || b";:".contains(byte);
        let rest = text.get(start + 2..).unwrap_or_default();
        let last = start
            + 2
            + rest
                .iter()
                .take(MAX_CODE_BYTES)
                .take_while(is_parameter)
                .count();
        let is_code = matches!(
            (text.get(start + 1), text.get(last)),
            (None | Some(b'['), None | Some(b'm' | b'K'))
        );
        is_code.then(|| start..text.len().min(last + 1))
    })
}

pub fn within(text: &[u8]) -> impl Iterator<Item = &u8> {
    codes(text).flat_map(|code| &text[code])
}

impl<'a> Uncoloured<'a> {
    pub fn of(original: &'a [u8]) -> Self {
        let (mut text, mut found, mut done) = (Vec::new(), Vec::new(), 0);
        for code in codes(original) {
            text.extend_from_slice(&original[done..code.start]);
            found.push((text.len(), code.end - text.len()));
            done = code.end;
        }
        let text = match done {
            0 => original.into(),
            _ => [&text, &original[done..]].concat().into(),
        };
        Self {
            original,
            text,
            codes: found,
        }
    }

    /// Where a byte of `text` is in the original.
    pub fn place_of(&self, at: usize) -> usize {
        let before = &self.codes[..self.codes.partition_point(|code| code.0 <= at)];
        at + before.last().map_or(0, |code| code.1)
    }
}
