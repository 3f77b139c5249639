//! The files that make up one SQLite database.

use std::path::{Path, PathBuf};

use super::paths;

pub const MAGIC: &[u8; 16] = b"SQLite format 3\0";
/// The smallest page. A database's size is a multiple of it.
pub const PAGE_BYTES: u64 = 512;
const SUFFIXES: [&str; 4] = ["", "-wal", "-shm", "-journal"];

/// The database that `path` would belong to: itself, unless it is named like a side file.
pub fn main_file(path: &Path) -> &Path {
    let stem = |suffix: &&str| paths::bytes(path).strip_suffix(suffix.as_bytes());
    let stem = SUFFIXES[1..].iter().find_map(stem);
    stem.map_or(path, paths::from_bytes)
}

pub fn members(path: &Path) -> [PathBuf; 4] {
    SUFFIXES.map(|suffix| {
        let mut member = main_file(path).as_os_str().to_owned();
        member.push(suffix);
        member.into()
    })
}

pub fn is_side_file(path: &Path) -> bool {
    main_file(path) != path
}

pub fn wal_of(path: &Path) -> PathBuf {
    let [_, wal, ..] = members(path);
    wal
}

pub fn is_wal(path: &Path) -> bool {
    paths::bytes(path).ends_with(b"-wal")
}

/// Whether it is the index of the write-ahead log, which even readers change, and which SQLite
/// builds anew.
pub fn is_index(path: &Path) -> bool {
    paths::bytes(path).ends_with(b"-shm")
}
