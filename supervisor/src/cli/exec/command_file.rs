//! Reads the text of `--command-file`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The static check reads no more.
const MAX_BYTES: u64 = 1 << 20;

/// `-` stands for stdin.
pub fn read(path: &Path) -> Result<OsString> {
    let text = match path == Path::new("-") {
        true => text_of(io::stdin().lock()),
        false => File::open(path).map_err(Into::into).and_then(text_of),
    };
    text.with_context(|| format!("cannot use {} as the command", path.display()))
}

fn text_of(source: impl Read) -> Result<OsString> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is longer than 1 MiB");
    ensure!(!bytes.contains(&0), "it has a NUL byte; save it as UTF-8");
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let lines = || text.split_inclusive(|&byte| byte == b'\n');
    // In a file whose own lines end in LF, a CR is part of the text, as in a here-document.
    let is_crlf = lines().next().is_some_and(|line| line.ends_with(b"\r\n"));
    let pieces = lines().flat_map(|line| match line.strip_suffix(b"\r\n") {
        Some(start) if is_crlf => [start, b"\n"],
        Some(_) | None => [line, b""],
    });
    Ok(OsString::from_vec(pieces.flatten().copied().collect()))
}
