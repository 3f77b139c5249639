//! A machine that exists only in memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::host::{Entry, Host, Process, Variables};

/// A [`Host`] for trying a policy out with no real files or processes.
#[derive(Clone, Debug, Default)]
pub struct MemoryHost {
    cwd: PathBuf,
    vars: BTreeMap<String, String>,
    entries: BTreeMap<PathBuf, Entry>,
    shebangs: BTreeMap<PathBuf, String>,
    contents: BTreeMap<PathBuf, Vec<u8>>,
    parents: Vec<Process>,
    secrets: Vec<String>,
}

impl MemoryHost {
    /// A machine with only the working folder on it.
    pub fn new(cwd: impl AsRef<Path>) -> Self {
        Self {
            cwd: cwd.as_ref().to_owned(),
            ..Self::default()
        }
        .with_entry(cwd, Entry::Folder)
    }

    /// Adds an entry, and the folders above it.
    #[must_use]
    pub fn with_entry(mut self, path: impl AsRef<Path>, entry: Entry) -> Self {
        for folder in path.as_ref().ancestors().skip(1) {
            self.entries
                .entry(folder.to_owned())
                .or_insert(Entry::Folder);
        }
        self.entries.insert(path.as_ref().to_owned(), entry);
        self
    }

    /// Adds an executable file whose first line is `#!` and `shebang`.
    #[must_use]
    pub fn with_script(mut self, path: impl AsRef<Path>, shebang: &str) -> Self {
        self.shebangs
            .insert(path.as_ref().to_owned(), shebang.to_owned());
        self.with_entry(path, Entry::File { executable: true })
    }

    /// Adds a file that holds `text`.
    #[must_use]
    pub fn with_file(self, path: impl AsRef<Path>, text: &str) -> Self {
        self.with_bytes(path, text.as_bytes())
    }

    /// Adds a file that holds `bytes`.
    #[must_use]
    pub fn with_bytes(mut self, path: impl AsRef<Path>, bytes: &[u8]) -> Self {
        self.contents
            .insert(path.as_ref().to_owned(), bytes.to_owned());
        self.with_entry(path, Entry::File { executable: false })
    }

    /// Moves to another working folder, and adds it.
    #[must_use]
    pub fn with_cwd(mut self, cwd: impl AsRef<Path>) -> Self {
        cwd.as_ref().clone_into(&mut self.cwd);
        self.with_entry(cwd, Entry::Folder)
    }

    /// Sets an environment variable.
    #[must_use]
    pub fn with_var(mut self, name: &str, value: &str) -> Self {
        self.vars.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Adds the name of a secret that is masked.
    #[must_use]
    pub fn with_secret(mut self, name: &str) -> Self {
        self.secrets.push(name.to_owned());
        self
    }

    /// Adds an ancestor above those that it has.
    #[must_use]
    pub fn with_parent(mut self, parent: Process) -> Self {
        self.parents.push(parent);
        self
    }
}

impl Host for MemoryHost {
    fn cwd(&self) -> Option<PathBuf> {
        Some(self.cwd.clone())
    }

    fn var(&self, name: &str) -> Option<String> {
        self.vars.get(name).cloned()
    }

    fn variables(&self) -> Variables {
        let all = self.vars.iter();
        all.map(|(name, value)| (name.clone(), value.into()))
            .collect()
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        self.entries.get(path).cloned()
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        let names = self.list_names(folder).into_iter();
        names
            .map(|name| name.to_string_lossy().into_owned())
            .collect()
    }

    fn list_names(&self, folder: &Path) -> Vec<OsString> {
        let inside = self
            .entries
            .keys()
            .filter(|path| path.parent() == Some(folder));
        inside
            .filter_map(|path| Some(path.file_name()?.to_owned()))
            .collect()
    }

    fn shebang(&self, file: &Path) -> Option<String> {
        self.shebangs.get(file).cloned()
    }

    fn read_bytes(&self, file: &Path) -> Option<Vec<u8>> {
        self.contents.get(file).cloned()
    }

    fn is_secret(&self, name: &str, _text: &str) -> bool {
        self.secrets.iter().any(|secret| secret == name)
    }

    fn parents(&self) -> Vec<Process> {
        self.parents.clone()
    }
}
