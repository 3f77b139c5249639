//! A verb's standard output.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use execgate_gate::sys::trace::Harmless;
use execgate_policy::printable;
use nix::sys::stat::{FileStat, fstat, stat};
use serde::Serialize;

use crate::output::text::json_line;

/// A standard stream that reports EBADF, which the standard library's own take for success.
pub struct StrictStream<Stream>(pub Stream);

impl<Stream: AsFd> Write for StrictStream<Stream> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(nix::unistd::write(&self.0, bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Buffered stdout, on which a reader that has left is no error.
pub struct Printer {
    out: BufWriter<StrictStream<StdoutLock<'static>>>,
    closed: bool,
}

impl Printer {
    pub fn new() -> Self {
        Self {
            out: BufWriter::with_capacity(64 << 10, StrictStream(io::stdout().lock())),
            closed: false,
        }
    }

    /// Whether the reader has left, so that there is no point in going on.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        self.bytes(text.as_bytes())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let result = self.out.write_all(bytes);
        self.settle(result)
    }

    /// Prints one line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.text(&json_line(value)?)
    }

    pub fn flush(&mut self) -> Result<()> {
        let result = self.out.flush();
        self.settle(result)
    }

    /// Takes the result of a write, to this stream or to one that counts as part of it.
    pub fn settle(&mut self, result: io::Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.closed = true,
            result => result.context("cannot write to stdout")?,
        }
        Ok(())
    }
}

/// Whether stdout and stderr are one file, so that a reader can tell the order of what they carry.
pub fn has_one_output() -> bool {
    let identity = |file: nix::Result<FileStat>| file.ok().map(|file| (file.st_dev, file.st_ino));
    let stdout = identity(fstat(io::stdout()));
    stdout == identity(fstat(io::stderr())) && stdout != identity(stat("/dev/null"))
}

/// Says something on stderr, which may have been closed too.
pub fn warn(text: &str) {
    writeln!(io::stderr(), "execgate: {}", printable(text)).or_log("printing a warning");
}

/// Prints a verb's whole output.
pub fn print(text: &str) -> Result<()> {
    let mut out = Printer::new();
    out.text(text)?;
    out.flush()
}
