//! What a secret is, and taking secrets out of what is shown or stored.
//!
//! ```text
//! files     finds .env                                       (folders: those of a monorepo)
//! displaced finds it after it has been moved or replaced
//! syntax    reads it as DATABASE_URL = postgres://app:s3cr3t-pw@db/app
//! values    sees that s3cr3t-pw is the secret in that        (known: all that were seen)
//! search    finds it in output, also encoded                 (spellings: the encodings)
//! committed makes sure that the project's own files do not hold it
//! masker    writes postgres://app:[hidden:DATABASE_URL]@db/app
//! landed    tells of a file that could be committed with it  (git: what both ask git)
//! ```
//!
//! Nothing is read before it is needed, and no value is ever stored. `redact` is for the log, which
//! also hides what only looks like a secret, by the patterns in `names`.

mod colours;
mod committed;
mod displaced;
mod files;
mod folders;
mod git;
mod known;
mod landed;
mod masker;
mod names;
pub mod redact;
mod saved;
mod search;
mod sensitive;
mod spellings;
mod syntax;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use execgate_gate::proc::process;
pub use execgate_policy::MASK_START;
use execgate_policy::{Host, MatchedRule, masks_in};
use nix::unistd::Pid;

use crate::config::secret_scope::{self, SecretScope};
use crate::config::setup::{CommonOptions, Setup};
use files::SecretFiles;
pub use git::GitQuery;
use known::Known;
pub use masker::Masker;
use search::Search;
pub use sensitive::is_sensitive_file;

/// The log looks at the files no more often than this, which is about what it takes to start a program.
const LOG_INTERVAL: Duration = Duration::from_millis(2);

static CURRENT: Mutex<Option<Secrets>> = Mutex::new(None);

/// The secrets of one workspace. Clones share what they know.
#[derive(Clone)]
pub struct Secrets(Arc<Shared>);

struct Shared {
    scope: SecretScope,
    files: SecretFiles,
    /// Nothing is logged while this is locked, since the debug log is redacted too.
    known: Mutex<Known>,
}

impl Secrets {
    /// Those of the `Setup` that this process loaded last.
    pub fn current() -> Self {
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = |scope: &SecretScope| current.as_ref().is_none_or(|old| old.0.scope != *scope);
        if let Some(scope) = secret_scope::take().filter(is_new) {
            *current = Some(Self::new(scope));
        }
        current
            .get_or_insert_with(|| Self::new(SecretScope::default()))
            .clone()
    }

    /// For a verb that has no `Setup`. A broken policy or a lost folder leaves the defaults.
    pub fn of_workspace(folder: &Path) -> Self {
        let workspace = Some(folder.to_owned());
        let options = CommonOptions {
            workspace: workspace.clone(),
            ..CommonOptions::default()
        };
        match Setup::load(&options) {
            Ok(_) => Self::current(),
            Err(_) => Self::new(SecretScope {
                workspace,
                ..SecretScope::default()
            }),
        }
    }

    fn new(scope: SecretScope) -> Self {
        let (files, known) = (SecretFiles::new(&scope), Mutex::default());
        Self(Arc::new(Shared {
            scope,
            files,
            known,
        }))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn workspace(&self) -> Option<&Path> {
        self.0.scope.workspace.as_deref()
    }

    pub fn is_on(&self) -> bool {
        !self.0.scope.settings.is_off
    }

    /// Reads what has changed, and gives the search for every value that has been seen.
    fn search(&self) -> Arc<Search> {
        match self.is_on() {
            true => self.known().search(&self.0, Duration::ZERO),
            false => Arc::default(),
        }
    }

    /// `bytes` with masks, and the names in those.
    pub fn mask(&self, bytes: &[u8]) -> (Vec<u8>, BTreeSet<String>) {
        self.known().notice_output(bytes, &self.0);
        masker::mask_whole(&self.search(), bytes, &|secret| self.is_committed(secret))
    }

    /// Like [`Self::mask`] for many texts, with one look at the files.
    pub fn mask_texts<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        let mut search = None;
        for text in texts {
            let search = search.get_or_insert_with(|| self.search());
            let is_shown = |secret: &_| self.is_committed(secret);
            *text = lossy(&masker::mask_whole(search, text.as_bytes(), &is_shown).0);
        }
    }

    /// The log hides a value whatever `mask` says, and does not wait for git.
    fn mask_for_log(&self, texts: &[impl AsRef<str>]) -> Vec<String> {
        let mut search = None;
        let mask = |text: &str| {
            if text.len() < values::MIN_LENGTH {
                return text.to_owned();
            }
            let search = search.get_or_insert_with(|| self.known().search(&self.0, LOG_INTERVAL));
            lossy(&masker::mask_whole(search, text.as_bytes(), &|_| false).0)
        };
        texts.iter().map(AsRef::as_ref).map(mask).collect()
    }

    /// Whether this is a dotenv or credential file, or one that the policy names.
    pub fn is_secret_file(&self, path: &Path) -> bool {
        self.is_hidden_file(path) || self.is_on() && self.0.files.is_secret(path)
    }

    /// Whether `[files] hide` names it.
    pub fn is_hidden_file(&self, path: &Path) -> bool {
        self.0.files.is_hidden(path)
    }

    /// Takes in what the secret file at `path` once held.
    pub fn learn_version(&self, path: &Path, text: &str) {
        let entries = syntax::read(path, text.as_bytes()).entries;
        self.known().learn(&entries, &self.0.scope.settings);
    }

    /// Whether some secret is masked under this name.
    pub fn has_name(&self, name: &str) -> bool {
        let search = self.search();
        let mut named = search.secrets.iter().filter(|secret| secret.name == name);
        named.any(|secret| !self.is_committed(secret))
    }

    /// For the environment and each file: the names of its secrets, or why it cannot be read.
    pub fn coverage(&self) -> Vec<(String, Result<Vec<String>, String>)> {
        self.known().search_workspace(&self.0);
        self.search();
        let sources = self.known().sources();
        let names = |secrets: Vec<Arc<known::Secret>>| {
            let masked = secrets.iter().filter(|secret| !self.is_committed(secret));
            Vec::from_iter(BTreeSet::from_iter(
                masked.map(|secret| secret.name.clone()),
            ))
        };
        sources
            .into_iter()
            .map(|(source, found)| (source, found.map(names)))
            .collect()
    }

    pub fn knows_any(&self) -> bool {
        self.is_on() && !self.known().search(&self.0, LOG_INTERVAL).is_empty()
    }

    /// A refusal names its arguments as they were expanded.
    pub fn mask_match(&self, matched: &MatchedRule) -> MatchedRule {
        let mut masked = matched.clone();
        self.mask_texts(masked.argv.iter_mut().chain([&mut masked.message]));
        masked
    }

    /// A filter for one stream.
    pub fn masker(&self) -> Masker {
        Masker::new(self.clone())
    }

    /// Reads the files now, so that a value is known even if its file is then moved or emptied.
    pub fn load(&self) {
        self.search();
    }

    /// Also looks in `cwd`, and in the folders that a command's text or a tool's path names.
    /// This only takes a note.
    pub fn notice(&self, text: &str, cwd: &Path) {
        self.known().notice(text, cwd, &self.0);
    }

    /// Takes in variables that only the command has, such as those of `[shell.env]`.
    pub fn learn_variables(&self, variables: impl IntoIterator<Item = (String, String)>) {
        self.known()
            .learn(&Vec::from_iter(variables), &self.0.scope.settings);
    }

    /// Takes in those variables of a process whose value `is_meant`.
    pub fn learn_environment(&self, pid: Pid, is_meant: impl Fn(&str) -> bool) {
        let text = lossy(&process::read(pid, "environ").unwrap_or_default());
        let entries = text.split('\0').filter_map(|entry| entry.split_once('='));
        let meant =
            entries.filter(|(_, value)| value.len() >= values::MIN_LENGTH && is_meant(value));
        self.learn_variables(meant.map(|(name, value)| (name.into(), value.into())));
    }

    /// The name in the first mask in `text` that stands for a current secret.
    pub fn mask_in(&self, text: &str) -> Option<String> {
        let mut names = masks_in(text).map(|(_, name)| name);
        names.find(|name| self.has_name(name)).map(Into::into)
    }
}

/// Whether the mask of `name` is a current one for the command `text`, with its folder and variables.
pub fn is_secret_for(command: &dyn Host, name: &str, text: &str) -> bool {
    let secrets = Secrets::current();
    command.cwd().inspect(|cwd| secrets.notice(text, cwd));
    secrets.learn_variables(command.var(name).map(|value| (name.to_owned(), value)));
    secrets.has_name(name)
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// For the fuzzer: `content` without the secrets that it holds as a file of this name, and those.
pub fn mask_own_secrets(name: &str, content: &[u8]) -> (Vec<u8>, Vec<String>) {
    let entries = syntax::read(name.as_ref(), content).entries;
    let secrets = Known::default().learn(&entries, &Default::default());
    let values = secrets.iter().map(|secret| secret.value.clone()).collect();
    (
        masker::mask_whole(&Search::new(secrets), content, &|_| false).0,
        values,
    )
}
