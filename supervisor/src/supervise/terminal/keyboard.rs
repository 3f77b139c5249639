//! Types into a terminal as a person does: a key comes once the program has read the one before.

use std::collections::VecDeque;
use std::io::Write;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use execgate_gate::sys::trace::Harmless;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{LocalFlags, SpecialCharacterIndices, tcgetattr};

use super::Device;
use crate::store::jobs::typing::Stroke;

/// Programs take keys that come in one read for pasted text.
const KEY_GAP: Duration = Duration::from_millis(10);
/// A key that follows Escape sooner is taken for Alt with that key.
const ESCAPE_GAP: Duration = Duration::from_millis(150);
/// After this long a key is typed ahead, so that Ctrl-C reaches a program that does not read.
const READ_PATIENCE: Duration = Duration::from_millis(250);
/// While the kernel edits lines, it drops what a line has over 4,095 bytes.
const MAX_LINE: usize = 4000;

pub struct Keyboard {
    strokes: VecDeque<Stroke>,
    /// The rest of the stroke that is being typed.
    unsent: VecDeque<u8>,
    gap: Duration,
    typed_at: Instant,
    line_bytes: usize,
}

impl Keyboard {
    pub fn new() -> Self {
        Self {
            strokes: VecDeque::new(),
            unsent: VecDeque::new(),
            gap: Duration::ZERO,
            typed_at: Instant::now(),
            line_bytes: 0,
        }
    }

    pub fn add(&mut self, strokes: Vec<Stroke>) {
        self.strokes.extend(strokes);
    }

    /// Types what is due. Returns how soon to come back, if anything is left.
    pub fn press(&mut self, device: &Device) -> Option<Duration> {
        let since = self.typed_at.elapsed();
        let is_due = || since >= self.gap && (since >= READ_PATIENCE || !has_unread(device));
        if self.unsent.is_empty() && !self.strokes.is_empty() && is_due() {
            let stroke = self.strokes.pop_front()?;
            let codes = stroke.codes(device.screen().has_application_keys());
            self.gap = if codes == "\x1b" { ESCAPE_GAP } else { KEY_GAP };
            self.queue(&codes, device);
        }
        if !self.unsent.is_empty()
            && let Ok(written) = (&device.master).write(self.unsent.make_contiguous())
        {
            self.unsent.drain(..written);
            self.typed_at = Instant::now();
        }
        let is_done = self.unsent.is_empty() && self.strokes.is_empty();
        (!is_done).then(|| super::pause_after(self.typed_at.elapsed(), KEY_GAP))
    }

    /// A long line is handed over in parts. The end-of-file key does that, and is not itself read
    /// when it follows a letter.
    fn queue(&mut self, codes: &str, device: &Device) {
        let mode = tcgetattr(&device.slave).ok();
        let hand_over = mode
            .filter(|mode| mode.local_flags.contains(LocalFlags::ICANON))
            .map(|mode| mode.control_chars[SpecialCharacterIndices::VEOF as usize]);
        for c in codes.chars() {
            self.unsent.extend(c.encode_utf8(&mut [0; 4]).as_bytes());
            self.line_bytes += c.len_utf8();
            if c == '\r' || c == '\n' || hand_over.is_none() {
                self.line_bytes = 0;
            } else if self.line_bytes >= MAX_LINE && (c == '\t' || !c.is_control()) {
                self.unsent.extend(hand_over);
                self.line_bytes = 0;
            }
        }
    }
}

fn has_unread(device: &Device) -> bool {
    let mut input = [PollFd::new(device.slave.as_fd(), PollFlags::POLLIN)];
    poll(&mut input, PollTimeout::ZERO).or_log("looking for unread input");
    input[0].any() == Some(true)
}
