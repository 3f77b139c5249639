//! What a SQLite database holds, whether or not its `-wal` has been moved into the main file yet.
//! The layout is at <https://sqlite.org/fileformat2.html#walformat>.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::Xxh3Default;

use crate::model::{Digest, database};

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
const MAX_PAGE_BYTES: u64 = 64 << 10;

/// The transactions of a `-wal` that are complete.
struct Commits {
    page_bytes: u64,
    /// Where the newest content of each page lies, by its place in the main file.
    pages: HashMap<u64, u64>,
    database_bytes: u64,
}

fn number_at(bytes: &[u8], start: usize) -> u64 {
    let number = bytes[start..].first_chunk().copied();
    number.map_or(0, u32::from_be_bytes).into()
}

impl Commits {
    /// Checksums are not looked at. A torn frame gives a digest that matches nothing, which is safe.
    fn read((wal, length): (&File, u64)) -> Option<Self> {
        let (mut header, mut frame) = ([0; HEADER_BYTES], [0; FRAME_HEADER_BYTES]);
        wal.read_exact_at(&mut header, 0).ok()?;
        let page_bytes = Some(number_at(&header, 8))
            .filter(|size| (database::PAGE_BYTES..=MAX_PAGE_BYTES).contains(size))?;
        let (mut pages, mut pending, mut database_bytes) = (HashMap::new(), Vec::new(), None);
        let mut start = HEADER_BYTES as u64;
        while start + FRAME_HEADER_BYTES as u64 + page_bytes <= length {
            wal.read_exact_at(&mut frame, start).ok()?;
            // Frames with another salt are left from before the log began again.
            if frame[8..16] != header[16..24] {
                break;
            }
            start += FRAME_HEADER_BYTES as u64;
            pending.push((number_at(&frame, 0).checked_sub(1)? * page_bytes, start));
            start += page_bytes;
            if let count @ 1.. = number_at(&frame, 4) {
                pages.extend(pending.drain(..));
                database_bytes = Some(count * page_bytes);
            }
        }
        Some(Self {
            page_bytes,
            pages,
            database_bytes: database_bytes?,
        })
    }
}

/// A digest of the main file as a checkpoint would leave it. Each file comes with its length.
pub fn checkpointed_digest(
    (main, length): (&File, u64),
    wal: Option<(&File, u64)>,
) -> io::Result<Digest> {
    let commits = wal.and_then(Commits::read).unwrap_or(Commits {
        page_bytes: MAX_PAGE_BYTES,
        pages: HashMap::new(),
        database_bytes: length,
    });
    // A damaged size must not keep us busy.
    if commits.database_bytes > 2 * (length + wal.map_or(0, |(_, length)| length)) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let (mut digester, mut page) = (Xxh3Default::new(), Vec::new());
    let size = |bytes: u64| usize::try_from(bytes).map_err(io::Error::other);
    for start in (0..commits.database_bytes).step_by(size(commits.page_bytes)?) {
        let wanted = commits.page_bytes.min(commits.database_bytes - start);
        page.clear();
        page.resize(size(wanted)?, 0);
        match wal.zip(commits.pages.get(&start)) {
            Some(((wal, _), &newest)) => wal.read_exact_at(&mut page, newest)?,
            None => {
                let present = size(wanted.min(length.saturating_sub(start)))?;
                main.read_exact_at(&mut page[..present], start)?;
            }
        }
        digester.update(&page);
    }
    Ok(digester.digest128().to_le_bytes())
}
