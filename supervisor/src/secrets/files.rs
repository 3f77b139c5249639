//! Which files hold secrets, and reading one without ever waiting for it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs};

use execgate_gate::proc::files::open_regular;
use glob::{MatchOptions, Pattern};
use memchr::memchr_iter;
use serde::{Deserialize, Serialize};

use super::names::{KNOWN, is_in};
use crate::config::paths::{expand, path_var, resolve};
use crate::config::secret_scope::SecretScope;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES_OF_GLOB: usize = 256;
/// A file that changed so lately may change again and keep its time.
const CLOCK_TICK_NANOS: i128 = 20_000_000;

static DOTENV: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    KNOWN
        .dotenv_files
        .iter()
        .flat_map(|glob| Pattern::new(glob))
        .collect()
});

/// Whether this is the name of a dotenv file or of a template for one.
pub fn is_dotenv(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let ending = name.rsplit('.').next().unwrap_or_default();
    DOTENV.iter().any(|glob| glob.matches(&name)) && !is_in(&KNOWN.source_endings, ending)
}

pub fn is_template(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let text = name.to_string_lossy();
    let parts = || text.split(['.', '-', '_']);
    // `.env.default.local` has real values, and `.env.local.example` does not.
    is_dotenv(name)
        && parts().any(|part| is_in(&KNOWN.template_words, part))
        && parts().next_back() != Some("local")
}

fn is_public(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').any(|part| is_in(&KNOWN.public_files, part))
}

pub fn is_skipped_folder(name: &OsStr) -> bool {
    KNOWN
        .skipped_folders
        .iter()
        .any(|skipped| name == &**skipped)
}

/// An absolute path, which may have wildcards.
enum Place {
    Exact(PathBuf),
    Glob(Pattern),
}

impl Place {
    fn new(glob: &str, base: &Path, home: Option<&Path>) -> Self {
        let escaped = |path: &Path| PathBuf::from(Pattern::escape(&path.to_string_lossy()));
        let pattern = glob.contains(['*', '?', '[']).then(|| {
            let whole = expand(glob.as_ref(), &escaped(base), home.map(escaped).as_deref());
            Pattern::new(&PathBuf::from_iter(whole.components()).to_string_lossy()).ok()
        });
        pattern.flatten().map_or_else(
            || Self::Exact(expand(glob.as_ref(), base, home)),
            Self::Glob,
        )
    }

    fn covers(&self, path: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        match self {
            Self::Exact(place) => path.starts_with(place),
            Self::Glob(glob) => path
                .ancestors()
                .any(|at| glob.matches_path_with(at, options)),
        }
    }

    /// What `**` matches is left to the search of the workspace.
    fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Exact(path) => vec![path.clone()],
            Self::Glob(glob) => {
                let shallow = glob.as_str().replace("**/", "").replace("**", "*");
                let found = glob::glob(&shallow).into_iter().flatten().flatten();
                found
                    .take(MAX_FILES_OF_GLOB)
                    .filter(|path| path.is_file())
                    .collect()
            }
        }
    }
}

pub struct SecretFiles {
    scope: SecretScope,
    places: OnceLock<Places>,
}

struct Places {
    built_in: Vec<Place>,
    profiles: Vec<Place>,
    listed: Vec<Place>,
    hidden: Vec<Place>,
    /// Whether a secret file may lie outside dot folders, and have an ordinary name.
    has_undotted: bool,
}

impl SecretFiles {
    pub fn new(scope: &SecretScope) -> Self {
        Self {
            scope: scope.clone(),
            places: OnceLock::new(),
        }
    }

    fn places(&self) -> &Places {
        self.places.get_or_init(|| {
            // A unit test must not read its user's credentials.
            let home = env::home_dir()
                .filter(|_| !cfg!(test))
                .map(|home| resolve(&home));
            let workspace = self.scope.workspace.as_deref().unwrap_or("/".as_ref());
            let written = |globs: &[String]| {
                let place = |glob: &String| Place::new(glob, workspace, home.as_deref());
                globs.iter().map(place).collect()
            };
            let mut variables = KNOWN
                .path_variables
                .iter()
                .map(String::as_str)
                .chain(["XDG_CONFIG_HOME"]);
            Places {
                has_undotted: !self.scope.settings.files.is_empty()
                    || variables.any(|name| env::var_os(name).is_some()),
                built_in: home.as_deref().map(credential_files).unwrap_or_default(),
                profiles: (home.iter())
                    .flat_map(|home| KNOWN.profiles.iter().map(|it| Place::Exact(home.join(it))))
                    .collect(),
                listed: written(&self.scope.settings.files),
                hidden: written(&self.scope.settings.hidden_files),
            }
        })
    }

    /// The files that are found without a search of the workspace. They need not exist.
    pub fn named(&self) -> Vec<PathBuf> {
        let Places {
            built_in,
            profiles,
            listed,
            hidden,
            ..
        } = self.places();
        // Inside a tree, to open a hidden file would be a refusal.
        let hidden = hidden.iter().filter(|_| !self.scope.is_inside_tree);
        built_in
            .iter()
            .chain(profiles)
            .chain(listed)
            .chain(hidden)
            .flat_map(Place::files)
            .filter(|path| !is_public(path))
            .collect()
    }

    pub fn is_listed(&self, path: &Path) -> bool {
        self.places().listed.iter().any(|place| place.covers(path))
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        self.places().hidden.iter().any(|place| place.covers(path))
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        // Each file of a step is asked about, and nearly all are ruled out like this.
        let bytes = path.as_os_str().as_bytes();
        let is_dotted = |at: usize| {
            bytes[..at].ends_with(b"/") || at == 0 || bytes[at + 1..].eq_ignore_ascii_case(b"env")
        };
        if !memchr_iter(b'.', bytes).any(is_dotted) && !self.places().has_undotted {
            return false;
        }
        path.file_name().is_some_and(is_dotenv) && !is_template(path)
            || self.is_listed(path)
            || !is_public(path)
                && self
                    .places()
                    .built_in
                    .iter()
                    .any(|place| place.covers(path))
    }

    /// Whether it lies in the workspace, where it could be committed, and is no place for a secret.
    pub fn is_ordinary(&self, path: &Path) -> bool {
        let inside = (self.scope.workspace.as_ref()).and_then(|top| path.strip_prefix(top).ok());
        inside.is_some_and(|inside| !inside.iter().any(is_skipped_folder))
            && !self.is_secret(path)
            && !self.is_hidden(path)
    }
}

fn credential_files(home: &Path) -> Vec<Place> {
    let config = path_var("XDG_CONFIG_HOME").filter(|folder| *folder != home.join(".config"));
    let mut places = Vec::new();
    for file in &KNOWN.home_files {
        places.push(Place::new(file, home, None));
        let moved = config.as_ref().zip(file.strip_prefix(".config/"));
        places.extend(moved.map(|(config, file)| Place::new(file, config, None)));
    }
    for paths in KNOWN.path_variables.iter().filter_map(env::var_os) {
        let files = env::split_paths(&paths).filter(|path| path.is_file());
        places.extend(files.map(|path| Place::Exact(resolve(&path))));
    }
    places
}

/// What tells one state of a file or folder from the next.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub struct Stamp {
    pub changed: i128,
    inode: u64,
    size: u64,
}

impl Stamp {
    pub fn of(status: &fs::Metadata) -> Self {
        let changed = i128::from(status.ctime()) * 1_000_000_000 + i128::from(status.ctime_nsec());
        Self {
            changed,
            inode: status.ino(),
            size: status.size(),
        }
    }

    /// None if a change could follow and leave the same stamp.
    pub fn settled(self) -> Option<Self> {
        (!(settled_until()..now()).contains(&self.changed)).then_some(self)
    }
}

pub fn now() -> i128 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_nanos().cast_signed()
}

/// Whatever changes from now on gets a later time than this.
pub fn settled_until() -> i128 {
    now() - CLOCK_TICK_NANOS
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    let mut content = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut content)?;
    Ok(content)
}
