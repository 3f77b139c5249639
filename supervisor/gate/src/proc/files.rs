//! Reading files that the agent may be able to tamper with, in ways that cannot hang.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

pub use execgate_policy::lies_in;
use nix::sys::resource::{Resource, getrlimit};

/// The kernel reads this many bytes of a `#!` line.
const MAX_SHEBANG: u64 = 256;

/// How many entries a cache may hold open: one for so many of our descriptors, and at most 128.
/// With no descriptor free, an exec fails and a changed file is not kept.
pub fn cache_size(descriptors_per_entry: u64) -> usize {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    usize::try_from(limit / descriptors_per_entry).map_or(128, |share| share.min(128))
}

/// What tells one file from another, whatever their names.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The index of a marker that `content` holds. Reads no further than that takes.
pub fn find_marker(mut content: impl Read, markers: &[impl AsRef<[u8]>]) -> Option<usize> {
    const CHUNK: usize = 64 << 10;
    // The end of each chunk is kept, to find a marker that spans two.
    let overlap = markers.iter().map(|marker| marker.as_ref().len()).max()?;
    let mut window = Vec::with_capacity(CHUNK + overlap);
    while content
        .by_ref()
        .take(CHUNK as u64)
        .read_to_end(&mut window)
        .ok()?
        > 0
    {
        let is_there = |marker: &[u8]| memchr::memmem::find(&window, marker).is_some();
        if let Some(index) = markers.iter().map(AsRef::as_ref).position(is_there) {
            return Some(index);
        }
        window.drain(..window.len().saturating_sub(overlap));
    }
    None
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Opens a regular file and nothing else: opening a pipe or a device can block or act.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    open_without_waiting(path)
}

/// The first mebibyte of a regular file.
pub fn short_content(path: &Path) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    let file = open_regular(path).ok()?;
    file.take(1 << 20).read_to_end(&mut content).ok()?;
    Some(content)
}

/// Opens a file that has just been seen to be regular, and may since have been swapped.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
}

pub fn shebang(file: &Path) -> Option<String> {
    let mut head = Vec::new();
    open_regular(file)
        .ok()?
        .take(MAX_SHEBANG)
        .read_to_end(&mut head)
        .ok()?;
    let line = head
        .strip_prefix(b"#!")?
        .split(|&byte| byte == b'\n')
        .next()?;
    Some(String::from_utf8_lossy(line).trim().to_owned())
}
