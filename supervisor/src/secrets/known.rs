//! Every secret that this process has seen. One that has left its file may still be printed, so
//! none is forgotten.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{env, mem};

use execgate_policy::SecretSettings;
use memchr::memmem;

use super::files::{self, Stamp, is_template};
use super::folders::Folders;
use super::names::{KNOWN, is_name_byte};
use super::search::Search;
use super::syntax::{self, Entry};
use super::{Shared, displaced, values};
use crate::config::paths::expand;

const MAX_NAME: usize = 64;
/// Of the paths in one piece of output, only so many are looked at.
const MAX_NOTICED_PATHS: usize = 64;
const MAX_NOTICED_PATH_BYTES: usize = 512;
/// All that `tee` has printed is saved, except for so much.
const TEE_BLOCK: usize = 8 << 10;
const TEE_PATIENCE: Duration = Duration::from_millis(250);
const MAX_TEE_WAITS: u8 = 4;

pub struct Secret {
    pub name: String,
    /// It has no line break. Each line of a private key is a secret of its own.
    pub value: String,
    pub is_committed: OnceLock<bool>,
}

/// The secrets of one source, or why it could not be read.
type Found = Result<Vec<Arc<Secret>>, String>;

#[derive(Default)]
pub struct Known {
    secrets: Vec<Arc<Secret>>,
    by_entry: HashMap<Entry, Arc<Secret>>,
    search: Arc<Search>,
    of_environment: Option<Vec<Arc<Secret>>>,
    of_files: BTreeMap<PathBuf, Source>,
    displaced_list: Option<Stamp>,
    folders: Folders,
    /// The commands whose folders are yet to be looked at, and where the last one runs.
    noticed: Vec<(String, PathBuf)>,
    cwd: Option<PathBuf>,
    /// A secret file that the last command gives to `tee`, which prints each line before it saves it.
    /// With it, how often that was waited for in vain.
    teed: Option<(PathBuf, u8)>,
    refreshed: Option<Instant>,
}

struct Source {
    stamp: Option<Stamp>,
    found: Found,
}

impl Known {
    /// Looks at the files, unless that was done within `interval`.
    pub fn search(&mut self, shared: &Shared, interval: Duration) -> Arc<Search> {
        if self.refreshed.is_none_or(|last| last.elapsed() >= interval) {
            self.refresh(shared);
            self.refreshed = Some(Instant::now());
        }
        if self.search.secrets.len() != self.secrets.len() {
            self.search = Arc::new(Search::new(self.secrets.clone()));
        }
        self.search.clone()
    }

    fn refresh(&mut self, shared: &Shared) {
        self.folders.refresh(shared);
        for (text, cwd) in mem::take(&mut self.noticed) {
            self.folders.notice_command(&text, &cwd, shared);
        }
        let found = self
            .folders
            .files()
            .filter(|path| !is_template(path) || shared.files.is_listed(path));
        for path in found
            .cloned()
            .chain(shared.files.named())
            .collect::<Vec<_>>()
        {
            if !(shared.scope.is_inside_tree && shared.files.is_hidden(&path)) {
                self.read_if_changed(path, &shared.scope.settings);
            }
        }
        for one in displaced::news(shared, &mut self.displaced_list).unwrap_or_default() {
            if !(shared.scope.is_inside_tree && shared.files.is_hidden(&one.was))
                && let Ok(content) = files::read(&one.now)
            {
                let content = without_public_lines(&one.now, content);
                self.learn(
                    &syntax::read(&one.was, &content).entries,
                    &shared.scope.settings,
                );
            }
        }
        if self.of_environment.is_none() {
            let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
            let variables: Vec<_> = env::vars_os()
                .map(|(name, value)| (text(name), text(value)))
                .collect();
            self.of_environment = Some(self.learn(&variables, &shared.scope.settings));
        }
    }

    fn read_if_changed(&mut self, path: PathBuf, settings: &SecretSettings) {
        let stamp = match path.metadata() {
            Ok(status) if status.is_dir() => return,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return;
            }
            status => status.ok().and_then(|status| Stamp::of(&status).settled()),
        };
        if stamp.is_some()
            && self
                .of_files
                .get(&path)
                .is_some_and(|old| old.stamp == stamp)
        {
            return;
        }
        let found = files::read(&path)
            .map_err(|error| error.to_string())
            .and_then(|content| {
                let reading = syntax::read(&path, &without_public_lines(&path, content));
                let secrets = self.learn(&reading.entries, settings);
                reading.fault.map_or(Ok(secrets), Err)
            });
        self.of_files.insert(path, Source { stamp, found });
    }

    /// Returns the secrets among `entries`.
    pub fn learn(&mut self, entries: &[Entry], settings: &SecretSettings) -> Vec<Arc<Secret>> {
        let mut found = Vec::new();
        for (name, value) in entries {
            let is_listed = settings.variables.contains(name);
            for value in secrets_of(name, value, settings) {
                let name = label(name);
                let secret = self
                    .by_entry
                    .entry((name.clone(), value.clone()))
                    .or_insert_with(|| {
                        let is_committed = if is_listed {
                            false.into()
                        } else {
                            OnceLock::new()
                        };
                        let secret = Arc::new(Secret {
                            name,
                            value,
                            is_committed,
                        });
                        self.secrets.push(secret.clone());
                        secret
                    });
                found.push(secret.clone());
            }
        }
        found
    }

    pub fn notice(&mut self, text: &str, cwd: &Path, shared: &Shared) {
        let commands = text.split(['|', ';', '&', '\n', '(', ')']);
        let words = commands.flat_map(|command| {
            let words = command.split_whitespace();
            words.skip_while(|word| word.rsplit('/').next() != Some("tee"))
        });
        let path = |word: &str| {
            let word = word.replace(['"', '\''], "").replace("$HOME/", "~/");
            expand(word.as_ref(), cwd, env::home_dir().as_deref())
        };
        let is_profile = |path: &Path| KNOWN.profiles.iter().any(|name| path.ends_with(name));
        let file = words
            .map(path)
            .find(|path| shared.files.is_secret(path) || is_profile(path));
        self.teed = file.map(|file| (file, 0));
        self.noticed.push((text.to_owned(), cwd.to_owned()));
        self.cwd = Some(cwd.to_owned());
    }

    /// Nothing is learnt from the output itself, since any program of the command may have printed it.
    fn wait_for_tee(&mut self, output: &[u8], settings: &SecretSettings) {
        let Some((file, waits)) = self
            .teed
            .clone()
            .filter(|(_, waits)| *waits < MAX_TEE_WAITS)
        else {
            return;
        };
        let last = &output[output.len().saturating_sub(TEE_BLOCK)..];
        let entries = syntax::read(&file, last).entries.into_iter();
        let values = entries.flat_map(|(name, value)| secrets_of(&name, &value, settings));
        let (mut unknown, start) = (HashSet::<_>::from_iter(values), Instant::now());
        while !unknown.is_empty() {
            self.read_if_changed(file.clone(), settings);
            for known in &self.secrets {
                unknown.remove(&known.value);
            }
            if unknown.is_empty() {
                return;
            } else if start.elapsed() > TEE_PATIENCE {
                return self.teed = Some((file, waits + 1));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// `grep -r` names the file of each line, which may be in a folder that is not watched.
    pub fn notice_output(&mut self, output: &[u8], shared: &Shared) {
        self.wait_for_tee(output, &shared.scope.settings);
        let Some(cwd) = self.cwd.as_ref().or(shared.scope.workspace.as_ref()) else {
            return;
        };
        let is_edge = |byte: &u8| !is_name_byte(*byte) && !b"/@".contains(byte) && byte.is_ascii();
        for at in memmem::find_iter(output, "/.env").take(MAX_NOTICED_PATHS) {
            let before = output[..at].iter().rev().take(MAX_NOTICED_PATH_BYTES);
            let after = output[at..].iter().take(MAX_NOTICED_PATH_BYTES);
            let start = at - before.take_while(|byte| !is_edge(byte)).count();
            let end = at + after.take_while(|byte| !is_edge(byte)).count();
            if self.refreshed.is_none() {
                self.folders.refresh(shared);
            }
            self.folders
                .notice_file(&cwd.join(OsStr::from_bytes(&output[start..end])), shared);
        }
    }

    #[cfg(test)]
    pub fn leave_out_environment(&mut self) {
        self.of_environment = Some(Vec::new());
    }

    pub fn search_workspace(&mut self, shared: &Shared) {
        self.folders.walk_all(shared);
    }

    /// Those of which it is not yet known whether they are committed.
    pub fn unchecked(&self) -> Vec<Arc<Secret>> {
        self.secrets
            .iter()
            .filter(|it| it.is_committed.get().is_none())
            .cloned()
            .collect()
    }

    pub fn templates(&self) -> Vec<PathBuf> {
        self.folders
            .files()
            .filter(|path| is_template(path))
            .cloned()
            .collect()
    }

    pub fn sources(&self) -> Vec<(String, Found)> {
        let environment = Ok(self.of_environment.clone().unwrap_or_default());
        let files = self
            .of_files
            .iter()
            .map(|(path, it)| (path.display().to_string(), it.found.clone()));
        [("the environment".to_owned(), environment)]
            .into_iter()
            .chain(files)
            .collect()
    }
}

/// An SSH key's file has its public key too, in lines that `KEY.pub` may repeat.
fn without_public_lines(path: &Path, content: Vec<u8>) -> Vec<u8> {
    let is_key = memmem::find(&content, b"PRIVATE KEY").is_some();
    let Some(Ok(public)) = is_key.then(|| files::read(&path.with_added_extension("pub"))) else {
        return content;
    };
    let lines = content.split_inclusive(|&byte| byte == b'\n');
    let is_private = |line: &&[u8]| {
        !public.starts_with(b"ssh-") || memmem::find(&public, line.trim_ascii()).is_none()
    };
    lines.filter(is_private).flatten().copied().collect()
}

fn secrets_of(name: &String, value: &str, settings: &SecretSettings) -> Vec<String> {
    let is_listed = settings.variables.contains(name);
    match settings.not_secret.contains(name) && !is_listed {
        true => Vec::new(),
        false => values::secrets_in(name, value, is_listed),
    }
}

/// A name as it can stand in a mask: `_authToken` for `//registry.example/:_authToken`.
fn label(name: &str) -> String {
    let mut words = name.rsplit(|c| !u8::try_from(c).is_ok_and(is_name_byte));
    let last = words.find(|word| !word.is_empty()).unwrap_or("secret");
    last[..last.len().min(MAX_NAME)].to_owned()
}
