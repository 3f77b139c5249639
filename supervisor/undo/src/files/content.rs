//! Copying, hashing and comparing the content of files. Holes cost nothing in any of them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, ioctl_ficlone, seek};
use rustix::io::Errno;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::model::Digest;

const CHUNK: u64 = 64 << 10;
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

/// Reads the first `length` bytes, shows `each` the chunks with data, and returns their digest.
fn read(
    file: &File,
    length: u64,
    mut each: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<Digest> {
    if length > CHUNK && file.metadata()?.len() < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let (mut hasher, mut buffer) = (None, Vec::new());
    for (start, size) in chunks(file, length) {
        buffer.resize(size, 0);
        file.read_exact_at(&mut buffer, start)?;
        each(start, &buffer)?;
        if length <= CHUNK {
            break;
        }
        // Zeros count as a hole, so that the digest does not depend on how the file is stored.
        if buffer.iter().any(|&byte| byte != 0) {
            let hasher = hasher.get_or_insert_with(Xxh3Default::new);
            hasher.update(&start.to_le_bytes());
            hasher.update(&buffer);
        }
    }
    let digest = match length {
        ..=CHUNK => xxh3_128(&buffer),
        _ => hasher.map_or(0, |hasher| hasher.digest128()),
    };
    Ok(digest.to_le_bytes())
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
    let mut bytes = vec![0; usize::try_from(length).ok().filter(|_| length <= MAX_TEXT_BYTES)?];
    file.read_exact_at(&mut bytes, 0).ok()?;
    (!bytes.contains(&0)).then_some(bytes)
}
