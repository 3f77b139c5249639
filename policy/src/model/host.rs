//! What the policy may ask about the world. The caller answers in the judged process's own view.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Environment variables by name.
pub type Variables = BTreeMap<String, OsString>;

/// The file system, environment and ancestry of the process being judged.
///
/// Every answer may cost a system call, so the policy asks only when a rule needs it.
pub trait Host {
    /// The working folder.
    fn cwd(&self) -> Option<PathBuf>;
    /// An environment variable.
    fn var(&self, name: &str) -> Option<String>;
    /// What is at an absolute path, without following a final symlink.
    fn entry(&self, path: &Path) -> Option<Entry>;
    /// The names in a folder.
    fn list(&self, folder: &Path) -> Vec<String>;
    /// What follows `#!` on the first line of a regular file.
    fn shebang(&self, file: &Path) -> Option<String>;
    /// The process's ancestors inside the supervised tree, nearest first.
    fn parents(&self) -> Vec<Process>;

    /// The process itself, as it is before the action.
    fn caller(&self) -> Option<Process> {
        None
    }
    /// The process that was first given what is now the judged one's stdout, and then its ancestors
    /// in the tree. None if that stream can be nobody's answer. Empty if it comes from outside.
    fn output_origin(&self) -> Option<Vec<Process>> {
        Some(Vec::new())
    }
    /// [`Self::var`] as bytes. A real machine's host should give this.
    fn var_os(&self, name: &str) -> Option<OsString> {
        self.var(name).map(OsString::from)
    }
    /// The whole environment. A host whose commands a person can approve has to give this.
    fn variables(&self) -> Variables {
        Variables::new()
    }
    /// The text of a short regular file, such as a `.git` file or a tool's settings.
    fn read_text(&self, file: &Path) -> Option<String> {
        String::from_utf8(self.read_bytes(file)?).ok()
    }
    /// The content of a short regular file, or the start of a long one.
    fn read_bytes(&self, _file: &Path) -> Option<Vec<u8>> {
        None
    }
    /// The temp folder that counts beside [`crate::TEMP_FOLDERS`]. A supervisor gives its own,
    /// because the judged process can set any `TMPDIR`.
    fn temp_folder(&self) -> Option<PathBuf> {
        self.var_os("TMPDIR").map(PathBuf::from)
    }
    /// [`Self::list`] as bytes. A real machine's host should give this.
    fn list_names(&self, folder: &Path) -> Vec<OsString> {
        self.list(folder).into_iter().map(OsString::from).collect()
    }
    /// [`Self::list_names`], each with whether it may be a folder.
    fn list_kinds(&self, folder: &Path) -> Vec<(OsString, bool)> {
        self.list_names(folder)
            .into_iter()
            .map(|name| (name, true))
            .collect()
    }
    /// Whether the caller will wait no longer. A long decision asks as it goes, and on true ends at
    /// once with a `limit` refusal. Once true, it has to stay true.
    fn is_out_of_time(&self) -> bool {
        false
    }
    /// False if the command may start in another folder than [`Self::cwd`]. What would be refused
    /// there is still refused, and what depends on the folder is deferred.
    fn is_cwd_certain(&self) -> bool {
        true
    }
    /// Whether `[hidden:NAME]` with this name stands for a secret now. `text` is the command that
    /// holds it, which may name the secret's file.
    fn is_secret(&self, _name: &str, _text: &str) -> bool {
        false
    }
    /// Whether this is the path of the running execgate, which an allowlist trusts wherever it lies.
    fn is_execgate(&self, _file: &Path) -> bool {
        false
    }
}

/// A directory entry's kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A regular file.
    File {
        /// Whether any execute bit is set.
        executable: bool,
    },
    /// A folder.
    Folder,
    /// A symlink, with its target as written.
    Symlink(PathBuf),
    /// A block device.
    BlockDevice,
    /// A pipe, socket or character device.
    Other,
}

/// An ancestor of the judged process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    /// The loaded image, with symlinks resolved.
    pub path: PathBuf,
    /// Its arguments as they are now; a process can rewrite them.
    pub argv: Vec<String>,
    /// Whether this is the program that the operator gave to `execgate run`.
    pub is_agent: bool,
}

/// The places that rules speak of, and the way to look at everything else.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The agent's project folder, with symlinks resolved.
    pub workspace: &'a Path,
    /// The agent's home folder.
    pub home: Option<&'a Path>,
    /// execgate's own policy files, state folder and audit log.
    pub protected: &'a [PathBuf],
    /// The judged process's view of the machine.
    pub host: &'a dyn Host,
}
