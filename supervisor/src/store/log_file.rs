//! What the audit log, the history and the debug log share: files to which many processes append
//! whole lines at once.
//!
//! Each has its own rule for starting a new file. The audit log keeps a number of files, the history
//! keeps them for a number of days, and the debug log is for the user to delete.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};

use crate::output::files::create_private_folder;

/// How every JSON record begins. Inside a JSON string the quotes would be escaped.
const RECORD_START: &[u8] = br#"{"version":"#;

/// Opens `path` for appending, with `flags` added. What is missing is made, private to the user.
/// It does not wait if somebody has put a named pipe there.
pub fn open(path: &Path, flags: i32) -> io::Result<File> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o600);
    options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | flags);
    match (options.open(path), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            create_private_folder(folder)?;
            options.open(path)
        }
        (file, _) => file,
    }
}

/// Like [`open`], for a log that must be a regular file and not a symlink.
pub fn open_plain(path: &Path) -> io::Result<File> {
    let file = open(path, libc::O_NOFOLLOW)?;
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

/// Appends `line`, unless that would pass `ulimit -f`, for which the kernel would kill this process.
pub fn append(mut file: &File, line: &str) -> io::Result<()> {
    let (most, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
    if file.metadata()?.len() + line.len() as u64 > most {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    file.write_all(line.as_bytes())
}

/// Reads on into `line`, until it ends or holds `limit` bytes. Returns how many bytes were added.
pub fn read_line(source: impl BufRead, line: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
    source
        .take((limit - line.len()) as u64)
        .read_until(b'\n', line)
}

/// The record that ends `line`. Before it may be a write that a full disk cut short, or the prefix
/// that a container's log adds.
pub fn last_record(line: &[u8]) -> &[u8] {
    &line[memchr::memmem::rfind(line, RECORD_START).unwrap_or(0)..]
}
