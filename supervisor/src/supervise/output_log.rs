//! Stores a job's two streams: each one's head in its log and, past the cap, its rolling tail.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use execgate_gate::sys::trace::Harmless;
use execgate_policy::JobSettings;
use execgate_undo::files::name_of;
use execgate_undo::log::Space;

use crate::store::jobs::{Bell, JobWriter, MAX_RING_BYTES, Piece, Stream, Tail, TailWriter};

/// Room under the cap for the note about dropped output, and for the header of the tails.
const NOTE_BYTES: u64 = 128;
const CHECK_BYTES: u64 = 256 << 10;

pub struct OutputLogs {
    files: [File; 2],
    /// How much each file holds.
    lengths: [u64; 2],
    tails: TailWriter,
    tails_path: PathBuf,
    bell: Bell,
    cap: u64,
    /// The most that both files may hold together while the job runs.
    for_heads: u64,
    /// So much more is written before the disk's free space is looked at again.
    unchecked: u64,
    /// Why the files grow no more.
    pub error: Option<String>,
}

impl OutputLogs {
    pub fn create(job: &mut JobWriter, settings: &JobSettings) -> io::Result<Self> {
        let cap = job.output_cap(settings.max_output_bytes);
        let ring = settings.reply_bytes.min(cap / 16).min(MAX_RING_BYTES);
        let [stdout, stderr, tails] = job.create_logs()?;
        Ok(Self {
            files: [stdout, stderr],
            lengths: [0; 2],
            bell: Bell::hang(&tails),
            tails: TailWriter::new(tails, ring),
            tails_path: job.job.tails(),
            cap,
            // In the end each tail is stored twice.
            for_heads: cap.saturating_sub(2 * (2 * ring + NOTE_BYTES)),
            unchecked: CHECK_BYTES,
            error: None,
        })
    }

    /// A log gives way before the disk is so full that undo would have to give up kept files.
    fn has_room(&mut self, bytes: u64) -> bool {
        if bytes > self.unchecked {
            let disk = Space::at(&name_of(&self.files[0]));
            let spare = disk.free.saturating_sub(disk.ample() + CHECK_BYTES);
            // On a disk that is always nearly full, a job may still take a little of the rest.
            let share = (disk.free.saturating_sub(disk.floor()) / 20)
                .saturating_sub(self.lengths.iter().sum());
            self.unchecked = spare.max(share).min(CHECK_BYTES.max(bytes));
        }
        let rest = self.unchecked.checked_sub(bytes);
        rest.inspect(|&rest| self.unchecked = rest).is_some()
    }

    pub fn write(&mut self, stream: Stream, mut bytes: &[u8]) {
        let at = stream as usize;
        while !bytes.is_empty() && self.error.is_none() {
            let left = self.for_heads - self.lengths.iter().sum::<u64>();
            let room = usize::try_from(left).map_or(bytes.len(), |left| left.min(bytes.len()));
            let written = match self.has_room(room as u64) {
                true => self.files[at].write(&bytes[..room]),
                false => Err(io::Error::other("too little space is left on the disk")),
            };
            let cause = match written {
                Ok(0) => format!("the job's cap of {} bytes was reached", self.cap),
                Ok(written) => {
                    self.lengths[at] += written as u64;
                    bytes = &bytes[written..];
                    continue;
                }
                Err(error) => format!("its log cannot be written: {error}"),
            };
            self.error = Some(format!(
                "execgate: only the start and the end of the output are kept, because {cause}"
            ));
        }
        if !bytes.is_empty() {
            (self.tails.add(stream, self.lengths[at], bytes)).or_log("keeping the newest output");
        }
        self.bell.ring(&self.tails.file);
    }

    /// Once the streams have ended, adds each one's tail to its log: errors tend to be there, and a
    /// reply points its reader to that file.
    pub fn seal(&mut self) {
        if !self.tails.is_used() {
            return fs::remove_file(&self.tails_path).or_log("freeing the room for the tails");
        }
        for (stream, file) in Stream::BOTH.into_iter().zip(&mut self.files) {
            if let Ok(Some(Tail { head, start, bytes })) = Tail::read(&self.tails.file, stream) {
                let note = (start > head).then(|| Piece::Dropped(start - head).shown());
                file.write_all(&[note.unwrap_or_default(), bytes].concat())
                    .or_log("writing the end of the output");
            }
        }
    }
}
