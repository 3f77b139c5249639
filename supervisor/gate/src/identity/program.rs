//! One of the programs that an exec starts.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use execgate_policy::{Executable, Process, is_shell};

use crate::proc::view::lossy;

/// Rules look at an ancestor's program and subcommand, so its first words are enough.
const KEPT_ARGUMENTS: usize = 8;
pub const KEPT_ARGUMENT_BYTES: usize = 260;

/// The owner of what an [`Executable`] borrows.
pub struct IdentifiedProgram {
    pub called: OsString,
    pub path: PathBuf,
    pub names: Vec<OsString>,
    pub argv: Vec<OsString>,
}

pub fn plain_name(path: &OsStr) -> String {
    lossy(Path::new(path).file_name().unwrap_or_default())
}

impl IdentifiedProgram {
    pub fn has_name(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let mut names = self.names.iter().filter_map(|name| name.to_str());
        names.any(is_wanted)
    }

    pub fn is_shell(&self) -> bool {
        self.has_name(is_shell)
    }

    /// The arguments as text.
    pub fn words(&self) -> Vec<String> {
        self.argv.iter().map(lossy).collect()
    }

    /// What is remembered of it as the ancestor of later execs.
    pub fn as_ancestor(&self) -> Process {
        let clip = |word: &OsString| {
            let word = word.to_string_lossy();
            word[..word.floor_char_boundary(KEPT_ARGUMENT_BYTES)].to_owned()
        };
        Process {
            path: self.path.clone(),
            argv: self.argv.iter().take(KEPT_ARGUMENTS).map(clip).collect(),
            is_agent: false,
        }
    }

    pub fn executable<'a>(
        &'a self,
        interpreter: Option<&'a Executable<'a>>,
        is_agent: bool,
    ) -> Executable<'a> {
        Executable {
            called: &self.called,
            path: &self.path,
            names: &self.names,
            argv: &self.argv,
            interpreter,
            is_agent,
        }
    }
}

/// Whether a program was called through a descriptor or a process, and so not by a name of its own.
pub fn is_descriptor_path(called: &OsStr) -> bool {
    ["/proc", "/dev/fd"]
        .iter()
        .any(|at| Path::new(called).starts_with(at))
}
