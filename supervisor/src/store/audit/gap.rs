//! A sign that a log has lost entries, for when the log itself can never say so.
//!
//! It is an empty file in the state folder, which a full disk or a limit on file size still allows.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;

use crate::config::paths::resolve;
use crate::output::files::{create_private_folder, name_hash};

pub struct GapMarker {
    file: PathBuf,
}

impl GapMarker {
    pub fn of(log: &Path, state_dir: &Path) -> Self {
        let hash = name_hash(resolve(log).as_os_str().as_bytes(), 8);
        let file = state_dir.join(format!("audit.jsonl.gap-{hash}"));
        Self { file }
    }

    pub fn set(&self) -> io::Result<()> {
        self.file.parent().map(create_private_folder).transpose()?;
        let mut options = File::options();
        options.append(true).create(true).mode(0o600);
        let options = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        options.open(&self.file)?.set_modified(SystemTime::now())
    }

    /// When a writer last began to lose entries.
    pub fn time(&self) -> Option<Timestamp> {
        self.file.metadata().ok()?.modified().ok()?.try_into().ok()
    }
}
