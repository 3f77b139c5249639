//! Reading the audit log, oldest entry first, through its rotated files and on into new ones.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use execgate_gate::proc::files::{identity, open_regular};
use serde::Deserialize;

use super::entry::{AuditEntry, MAX_LINE, VERSION};
use super::rotated;
use crate::output::printer::warn;
use crate::store::log_file;

/// Leaves room for a log that another tool has reformatted.
const LIMIT: usize = 8 * MAX_LINE;

/// A position in the log.
pub struct AuditReader {
    /// The log's name; none for a pipe.
    path: Option<PathBuf>,
    /// What is still to be read, oldest first. The last stays, since it may grow.
    sources: VecDeque<Box<dyn BufRead>>,
    /// The newest file opened, and held so that its identity is not reused.
    newest: Option<File>,
    line: Vec<u8>,
    skipped: u64,
}

impl AuditReader {
    /// Starts at the oldest entry of the log at `path`, which need not exist yet. `-` is stdin.
    pub fn open(path: &Path) -> Result<Self> {
        let mut reader = Self {
            path: None,
            sources: VecDeque::new(),
            newest: None,
            line: Vec::new(),
            skipped: 0,
        };
        if path == "-" || path == "/dev/stdin" {
            reader.sources.push_back(Box::new(io::stdin().lock()));
        } else if path.starts_with("/dev/fd") {
            let pipe = File::open(path).with_context(|| unreadable(path))?;
            reader.sources.push_back(Box::new(BufReader::new(pipe)));
        } else {
            reader.path = Some(path.to_owned());
        }
        reader.refresh()?;
        Ok(reader)
    }

    /// Whether there is any file to read.
    pub fn exists(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether the end of the input is final.
    pub fn is_pipe(&self) -> bool {
        self.path.is_none()
    }

    /// Takes up the files that have appeared since the last look.
    pub fn refresh(&mut self) -> Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        let context = || unreadable(path);
        let files = newer_files(path, self.newest.as_ref()).with_context(context)?;
        for file in files.into_iter().rev() {
            self.newest = Some(file.try_clone().with_context(context)?);
            self.sources.push_back(Box::new(BufReader::new(file)));
        }
        Ok(())
    }

    /// The next entry, if one has been written.
    pub fn next_entry(&mut self) -> Result<Option<AuditEntry>> {
        loop {
            let is_last = self.sources.len() == 1;
            let Some(source) = self.sources.front_mut() else {
                return Ok(None);
            };
            log_file::read_line(source, &mut self.line, LIMIT)
                .context("cannot read the audit log")?;
            if !self.line.ends_with(b"\n") && self.line.len() < LIMIT {
                if !is_last {
                    self.sources.pop_front();
                } else if parse(&self.line)?.is_none() {
                    // Its writer may not have finished.
                    return Ok(None);
                }
            }
            let line = std::mem::take(&mut self.line);
            match parse(&line)? {
                Some(entry) => return Ok(Some(entry)),
                None => self.skipped += u64::from(!line.trim_ascii().is_empty()),
            }
        }
    }

    /// Says on stderr how many lines were not entries, if any were.
    pub fn report_skipped(&self) {
        let skipped = self.skipped + u64::from(!self.line.is_empty());
        if skipped > 0 {
            warn(&format!(
                "skipped {skipped} line(s) that are not audit entries"
            ));
        }
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read the audit log {}", path.display())
}

/// The entry that ends `line`, if one does.
fn parse(line: &[u8]) -> Result<Option<AuditEntry>> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let line = log_file::last_record(line);
    let entry = serde_json::from_slice::<AuditEntry>(line).ok();
    let version = entry.as_ref().map(|entry| entry.version).or_else(|| {
        let header = serde_json::from_slice::<Header>(line);
        header.ok().map(|header| header.version)
    });
    if let Some(version) = version.filter(|&version| version > VERSION) {
        bail!(
            "the audit log has an entry of version {version}, \
             newer than this execgate reads ({VERSION}); upgrade execgate"
        );
    }
    Ok(entry)
}

/// The log's files that came after `known`, newest first.
///
/// Rotation moves files the way this walks, so one may be met twice but none is missed.
fn newer_files(log: &Path, known: Option<&File>) -> io::Result<Vec<File>> {
    let log = log.canonicalize().unwrap_or_else(|_| log.to_owned());
    let known = known.map(File::metadata).transpose()?;
    let (mut files, mut seen, mut gaps) = (Vec::new(), Vec::new(), 0);
    for age in 0.. {
        match open_regular(&rotated(&log, age)) {
            Ok(file) => {
                let id = identity(&file.metadata()?);
                if known.as_ref().map(identity) == Some(id) {
                    break;
                }
                if !seen.contains(&id) {
                    seen.push(id);
                    files.push(file);
                }
                gaps = 0;
            }
            // A rotation under way leaves a gap.
            Err(error) if error.kind() == io::ErrorKind::NotFound && gaps < 2 => gaps += 1,
            Err(error) if error.kind() == io::ErrorKind::NotFound => break,
            Err(error) => return Err(error),
        }
    }
    Ok(files)
}
