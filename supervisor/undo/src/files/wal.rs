//! What a SQLite database holds, whether or not its `-wal` has been moved into the main file yet.
//! The layout is at <https://sqlite.org/fileformat2.html#walformat>.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::content::{CHUNK, CHUNK_BYTES, Digester};
use crate::model::{Digest, database};

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// A file, and how much of it counts.
pub type Part<'a> = (&'a File, u64);

/// The transactions of a `-wal` that are complete.
#[derive(Default)]
struct Commits {
    page_bytes: usize,
    /// Where the newest content of each page lies, by its place in the main file.
    pages: BTreeMap<u64, u64>,
    database_bytes: Option<u64>,
}

fn number_at(bytes: &[u8], start: usize) -> u32 {
    let number = bytes[start..].first_chunk().copied();
    number.map_or(0, u32::from_be_bytes)
}

impl Commits {
    fn read((wal, length): Part) -> io::Result<Self> {
        let (mut header, mut all) = ([0; HEADER_BYTES], Self::default());
        if length < HEADER_BYTES as u64 {
            return Ok(all);
        }
        wal.read_exact_at(&mut header, 0)?;
        let page_bytes = u64::from(number_at(&header, 8));
        if !page_bytes.is_power_of_two() || !(database::PAGE_BYTES..=CHUNK).contains(&page_bytes) {
            return Ok(all);
        }
        all.page_bytes = size(page_bytes);
        let word = match header[3] & 1 {
            0 => u32::from_le_bytes,
            _ => u32::from_be_bytes,
        };
        let add = |(first, second): (u32, u32), pair: &[[u8; 4]]| {
            let first = first.wrapping_add(word(pair[0])).wrapping_add(second);
            (
                first,
                second.wrapping_add(word(pair[1])).wrapping_add(first),
            )
        };
        let mut sums = (number_at(&header, 24), number_at(&header, 28));
        let (mut frame, mut pending) = (vec![0; FRAME_HEADER_BYTES + all.page_bytes], Vec::new());
        let mut start = HEADER_BYTES as u64;
        while start + frame.len() as u64 <= length {
            wal.read_exact_at(&mut frame, start)?;
            for summed in [&frame[..8], &frame[FRAME_HEADER_BYTES..]] {
                sums = summed.as_chunks().0.chunks_exact(2).fold(sums, add);
            }
            // The rest is torn, or left from before the log began again.
            let is_valid = frame[8..16] == header[16..24]
                && sums == (number_at(&frame, 16), number_at(&frame, 20));
            let Some(page) = number_at(&frame, 0).checked_sub(1).filter(|_| is_valid) else {
                break;
            };
            start += frame.len() as u64;
            pending.push((u64::from(page) * page_bytes, start - page_bytes));
            if let count @ 1.. = number_at(&frame, 4) {
                all.pages.extend(pending.drain(..));
                all.database_bytes = Some(u64::from(count) * page_bytes);
            }
        }
        Ok(all)
    }
}

fn size(bytes: u64) -> usize {
    usize::try_from(bytes).map_or(CHUNK_BYTES, |bytes| bytes.min(CHUNK_BYTES))
}

/// Shows `each` the main file as a checkpoint would leave it, and returns the digest of that.
pub fn checkpointed(
    (main, length): Part,
    wal: Option<Part>,
    mut each: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<Digest> {
    let commits = wal.map(Commits::read).transpose()?.unwrap_or_default();
    let end = commits.database_bytes.unwrap_or(length);
    // SQLite takes such a size for damage too.
    if end > length + wal.map_or(0, |(_, length)| length) + CHUNK {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut digester = Digester::default();
    for start in (0..end).step_by(CHUNK_BYTES) {
        let mut chunk = vec![0; size(end - start)];
        let present = size(length.saturating_sub(start)).min(chunk.len());
        main.read_exact_at(&mut chunk[..present], start)?;
        let pages = commits.pages.range(start..start + chunk.len() as u64);
        for ((place, &newest), (wal, _)) in pages.zip(wal.iter().cycle()) {
            wal.read_exact_at(
                &mut chunk[size(place - start)..][..commits.page_bytes],
                newest,
            )?;
        }
        each(&chunk)?;
        digester.add(start, &chunk);
    }
    Ok(digester.finish())
}
