//! One stream's log on disk, under the job's cap.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use execgate_gate::sys::trace::Harmless;
use execgate_undo::files::name_of;
use execgate_undo::log::Space;

/// Room under the cap for the note about dropped output.
const NOTE_BYTES: u64 = 128;
const CHECK_BYTES: u64 = 256 << 10;

/// What all of a job's logs may still store.
pub struct Allowance {
    cap: u64,
    left: u64,
    /// So much of the end of each stream is kept even after the cap is reached.
    tail_bytes: usize,
    /// So much more is written before the disk's free space is looked at again.
    unchecked: u64,
    pub error: Option<String>,
}

impl Allowance {
    pub fn new(cap: u64, reply_bytes: u64) -> Self {
        let tail = (reply_bytes / 2).min(cap / 8);
        Self {
            cap,
            left: cap.saturating_sub(2 * (tail + NOTE_BYTES)),
            tail_bytes: usize::try_from(tail).unwrap_or(0),
            unchecked: CHECK_BYTES,
            error: None,
        }
    }

    /// A log gives way before the disk is so full that undo would have to give up kept files.
    fn has_room(&mut self, log: &File, bytes: u64) -> bool {
        if bytes > self.unchecked {
            let disk = Space::at(&name_of(log));
            let spare = disk.free.saturating_sub(disk.ample() + CHECK_BYTES);
            // On a disk that is always nearly full, a job may still take a little of the rest.
            let share =
                (disk.free.saturating_sub(disk.floor()) / 20).saturating_sub(self.cap - self.left);
            self.unchecked = spare.max(share).min(CHECK_BYTES.max(bytes));
        }
        let rest = self.unchecked.checked_sub(bytes);
        rest.inspect(|&rest| self.unchecked = rest).is_some()
    }
}

pub struct OutputLog {
    file: File,
    dropped: u64,
    tail: VecDeque<u8>,
}

impl OutputLog {
    pub fn new(file: File) -> Self {
        Self {
            file,
            dropped: 0,
            tail: VecDeque::new(),
        }
    }

    pub fn write(&mut self, mut bytes: &[u8], allowance: &mut Allowance) {
        while !bytes.is_empty() && allowance.error.is_none() {
            let room = usize::try_from(allowance.left)
                .unwrap_or(usize::MAX)
                .min(bytes.len());
            let written = match allowance.has_room(&self.file, room as u64) {
                true => self.file.write(&bytes[..room]),
                false => Err(io::Error::other("too little space is left on the disk")),
            };
            let cause = match written {
                Ok(0) => format!("the job's cap of {} bytes was reached", allowance.cap),
                Ok(written) => {
                    allowance.left -= written as u64;
                    bytes = &bytes[written..];
                    continue;
                }
                Err(error) => format!("its log cannot be written: {error}"),
            };
            allowance.error = Some(format!("execgate: some output was dropped because {cause}"));
        }
        self.dropped += bytes.len() as u64;
        self.tail
            .extend(&bytes[bytes.len().saturating_sub(allowance.tail_bytes)..]);
        self.tail
            .drain(..self.tail.len().saturating_sub(allowance.tail_bytes));
    }

    /// Once the stream has ended, adds the end of what was dropped: errors tend to be there.
    pub fn seal(&mut self) {
        let lost = self.dropped - self.tail.len() as u64;
        if lost > 0 {
            write!(self.file, "\n[execgate: {lost} bytes dropped]\n")
                .or_log("noting dropped output");
        }
        self.file
            .write_all(self.tail.make_contiguous())
            .or_log("writing the end of the output");
        (self.dropped, self.tail) = (0, VecDeque::new());
    }
}
