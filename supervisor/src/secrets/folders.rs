//! Finding the dotenv files in a workspace's folders, without walking the tree at each start.
//!
//! One bounded walk gives a list of the shallowest folders and of those with such files. The list is
//! saved, and from then on only a folder whose time has changed is read again. The folders that a
//! command or its output names are added to it.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{self, Stamp, is_dotenv, is_skipped_folder, now, settled_until};
use super::{Shared, saved};
use crate::config::paths::{expand, resolve};
use crate::config::workspace::{holds_shared_folder, repository_root};

/// So many folders are watched though they have no dotenv file.
const SHALLOW_FOLDERS: usize = 48;
const MAX_WATCHED_FOLDERS: usize = 1024;
/// A walk ends after so many names.
const MAX_WALKED_NAMES: usize = 50_000;
/// A walk of fewer folders and names is as quick as reading a saved list.
const MIN_SAVED_FOLDERS: usize = 12;
const MIN_SAVED_NAMES: usize = 500;
const LIST_LIFE_NANOS: i128 = 300 * 1_000_000_000;
const MAX_NOTICED_WORDS: usize = 256;

#[derive(Default, Deserialize, Serialize)]
pub struct Folders {
    workspace: PathBuf,
    /// The policy's globs, which the list depends on.
    globs: Vec<String>,
    walked: i128,
    watched: BTreeMap<PathBuf, Folder>,
}

#[derive(Default, Deserialize, Serialize)]
struct Folder {
    stamp: Option<Stamp>,
    /// A subfolder that is no newer than this has been walked, or is not to be.
    listed: i128,
    files: Vec<PathBuf>,
}

impl Folders {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.watched.values().flat_map(|folder| &folder.files)
    }

    pub fn refresh(&mut self, shared: &Shared) {
        let Some(workspace) = &shared.scope.workspace else {
            return;
        };
        if self.walked == 0 {
            let saved = saved_list(shared).and_then(|file| files::read(&file).ok());
            let saved = saved.and_then(|list| serde_json::from_slice::<Self>(&list).ok());
            let is_ours =
                |it: &Self| it.workspace == *workspace && it.globs == shared.scope.settings.files;
            *self = saved.filter(is_ours).unwrap_or_default();
        }
        if !(0..LIST_LIFE_NANOS).contains(&(now() - self.walked)) {
            return self.walk_all(shared);
        }
        let has_changed = |(path, folder): &(&PathBuf, &Folder)| {
            path.metadata()
                .is_ok_and(|status| Some(Stamp::of(&status)) != folder.stamp)
        };
        let changed = self.watched.iter().filter(has_changed);
        self.walk(
            changed
                .map(|(path, folder)| (path.clone(), folder.listed))
                .collect(),
            shared,
        );
    }

    pub fn walk_all(&mut self, shared: &Shared) {
        let Some(workspace) = &shared.scope.workspace else {
            return;
        };
        (self.workspace, self.walked) = (workspace.clone(), now());
        self.globs.clone_from(&shared.scope.settings.files);
        self.watched.retain(|_, folder| !folder.files.is_empty());
        // An app in a monorepo may load the `.env` of a folder above it.
        let top = repository_root(workspace).unwrap_or_else(|| workspace.clone());
        let above = workspace
            .ancestors()
            .skip(1)
            .take_while(|at| at.starts_with(&top));
        let known = self.watched.keys().map(PathBuf::as_path).chain(above);
        let mut starts: VecDeque<_> = known.map(|path| (path.to_owned(), i128::MAX)).collect();
        // The home folder is no project.
        starts.push_back((
            workspace.clone(),
            if holds_shared_folder(workspace) {
                i128::MAX
            } else {
                0
            },
        ));
        self.walk(starts, shared);
    }

    /// Lists each folder, and goes into the subfolders that have changed since the time beside it.
    fn walk(&mut self, mut queue: VecDeque<(PathBuf, i128)>, shared: &Shared) {
        let (starts, mut done, mut names_left) = (queue.len(), 0, MAX_WALKED_NAMES);
        let files_before = self.files().count();
        while let Some((path, since)) = queue.pop_front().filter(|_| names_left > 0) {
            let mut folder = Folder {
                listed: settled_until().max(since),
                stamp: path
                    .metadata()
                    .ok()
                    .and_then(|status| Stamp::of(&status).settled()),
                files: Vec::new(),
            };
            for entry in fs::read_dir(&path)
                .into_iter()
                .flatten()
                .flatten()
                .take(names_left)
            {
                names_left -= 1;
                let name = entry.file_name();
                let is_newer = || {
                    entry
                        .metadata()
                        .is_ok_and(|it| Stamp::of(&it).changed >= since)
                };
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let is_listed =
                        || !self.globs.is_empty() && shared.files.is_listed(&entry.path());
                    folder
                        .files
                        .extend((is_dotenv(&name) || is_listed()).then(|| entry.path()));
                } else if !is_skipped_folder(&name)
                    && (since == 0
                        || since < i128::MAX
                            && !self.watched.contains_key(&entry.path())
                            && is_newer())
                {
                    queue.push_back((entry.path(), 0));
                }
            }
            done += 1;
            let room = match done <= starts || !folder.files.is_empty() {
                true => MAX_WATCHED_FOLDERS,
                false => SHALLOW_FOLDERS,
            };
            if self.watched.len() < room || self.watched.contains_key(&path) {
                self.watched.insert(path, folder);
            }
        }
        let has_news = done > starts || self.files().count() != files_before;
        let is_worth_saving = has_news && self.watched.len() >= MIN_SAVED_FOLDERS
            || MAX_WALKED_NAMES - names_left >= MIN_SAVED_NAMES;
        if is_worth_saving && !shared.scope.is_inside_tree {
            // Without the list, the next start only takes longer.
            saved_list(shared).map(|file| saved::write(&file, self));
        }
    }

    /// Watches the folders that the words of a command name, from `cwd` or from each other.
    pub fn notice_command(&mut self, text: &str, cwd: &Path, shared: &Shared) {
        let (mut bases, mut is_sought) = (vec![cwd.to_owned()], false);
        let words = text.split(|c: char| c.is_whitespace() || "'\"`;&|<>()=".contains(c));
        let quoted = text.split(['\'', '"']).filter(|part| part.contains(' '));
        let words = words.filter(|word| !word.is_empty()).chain(quoted);
        for word in words.take(MAX_NOTICED_WORDS) {
            let home = std::env::home_dir();
            let mut paths = bases
                .iter()
                .rev()
                .map(|base| expand(word.as_ref(), base, home.as_deref()));
            match paths.find(|path| path.exists()) {
                Some(path) if path.is_dir() => bases.push(resolve(&path)),
                Some(path) => self.notice_file(&path, shared),
                // As in `find . -name .env` and `cat apps/*/.env`, and not in `grep process.env`.
                None => {
                    let is_name = |name: &OsStr| {
                        let is_code = name == word && !word.contains('*') && !word.starts_with('.');
                        is_dotenv(name) && !is_code
                    };
                    is_sought |= Path::new(word).file_name().is_some_and(is_name);
                }
            }
        }
        if is_sought {
            self.walk_all(shared);
        }
        let is_inside = |at: &&Path| at.starts_with(&self.workspace);
        let folders = bases
            .iter()
            .flat_map(|base| base.ancestors().take_while(is_inside));
        self.watch(folders.chain([cwd]).map(Into::into).collect(), shared);
    }

    /// A dotenv file counts wherever it is, once it has been named.
    pub fn notice_file(&mut self, path: &Path, shared: &Shared) {
        if shared.files.is_secret(path) && path.is_file() {
            self.watch(Vec::from_iter(path.parent().map(resolve)), shared);
        }
    }

    fn watch(&mut self, folders: Vec<PathBuf>, shared: &Shared) {
        let new = folders
            .into_iter()
            .filter(|path| !self.watched.contains_key(path));
        self.walk(new.map(|path| (path, i128::MAX)).collect(), shared);
    }
}

fn saved_list(shared: &Shared) -> Option<PathBuf> {
    saved::file(shared, "dotenv-folders", shared.scope.workspace.as_ref()?)
}
