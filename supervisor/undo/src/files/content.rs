//! Copying, hashing and comparing the content of files. Holes cost nothing in any of them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, ioctl_ficlone, seek};
use rustix::io::Errno;
use xxhash_rust::xxh3::Xxh3Default;

use crate::model::Digest;

pub(super) const CHUNK_BYTES: usize = 64 << 10;
pub(super) const CHUNK: u64 = CHUNK_BYTES as u64;
/// A larger file is no text to merge or to show.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;

/// The chunks of the first `length` bytes that are not wholly in a hole, each as start and length.
fn chunks(file: &File, length: u64) -> impl Iterator<Item = (u64, usize)> {
    let (mut next, mut data_end) = (0, if length <= CHUNK { length } else { 0 });
    std::iter::from_fn(move || {
        if next >= data_end && next < length {
            let start = match seek(file, SeekFrom::Data(next)) {
                Err(Errno::NXIO) => return None,
                found => found.unwrap_or(next).max(next),
            };
            data_end = seek(file, SeekFrom::Hole(start)).unwrap_or(length);
            next = start - start % CHUNK;
        }
        let start = Some(next).filter(|&start| start < length)?;
        next += CHUNK;
        Some((start, usize::try_from(CHUNK.min(length - start)).ok()?))
    })
}

/// Chunks of zeros count as holes, so that a digest does not depend on how the file is stored.
#[derive(Default)]
pub(super) struct Digester(Xxh3Default);

impl Digester {
    pub fn add(&mut self, start: u64, chunk: &[u8]) {
        if chunk.iter().any(|&byte| byte != 0) {
            self.0.update(&start.to_le_bytes());
            self.0.update(chunk);
        }
    }

    pub fn finish(&self) -> Digest {
        self.0.digest128().to_le_bytes()
    }
}

/// Reads the first `length` bytes, shows `each` the chunks with data, and returns their digest.
fn read(
    file: &File,
    length: u64,
    mut each: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<Digest> {
    if length > CHUNK && file.metadata()?.len() < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let (mut digester, mut buffer) = (Digester::default(), Vec::new());
    for (start, size) in chunks(file, length) {
        buffer.resize(size, 0);
        file.read_exact_at(&mut buffer, start)?;
        each(start, &buffer)?;
        digester.add(start, &buffer);
    }
    Ok(digester.finish())
}

/// The digest that a file with these bytes has.
pub fn digest_of(bytes: &[u8]) -> Digest {
    let mut digester = Digester::default();
    for (start, chunk) in (0..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
        digester.add(start, chunk);
    }
    digester.finish()
}

/// The digest of the first `length` bytes. It is only ever compared with one of the same length.
pub fn digest(file: &File, length: u64) -> io::Result<Digest> {
    read(file, length, |_, _| Ok(()))
}

/// Makes the empty file `to` share the blocks of `from`, where the file system can.
pub fn clone(from: &File, to: &File, length: u64) -> bool {
    length > CHUNK
        && ioctl_ficlone(to, from).is_ok()
        && to.metadata().is_ok_and(|made| made.len() >= length)
        && to.set_len(length).is_ok()
}

/// Copies the first `length` bytes of `from` to the empty file `to`. A clone gives no digest.
pub fn copy(from: &File, to: &File, length: u64) -> io::Result<Option<Digest>> {
    if clone(from, to, length) {
        return Ok(None);
    }
    let digest = read(from, length, |start, data| to.write_all_at(data, start))?;
    if length > CHUNK {
        to.set_len(length)?;
    }
    Ok(Some(digest))
}

/// About how much space a copy of the first `length` bytes takes.
pub fn copy_bytes(file: &File, length: u64) -> u64 {
    chunks(file, length).map(|(_, size)| size as u64).sum()
}

/// The first `length` bytes, if they are text.
pub fn text(file: &File, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![
        0;
        usize::try_from(length)
            .ok()
            .filter(|_| length <= MAX_TEXT_BYTES)?
    ];
    file.read_exact_at(&mut bytes, 0).ok()?;
    (!bytes.contains(&0)).then_some(bytes)
}
