//! What a step did to one file, or to one of git's refs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Status, Tick, Version, paths};

/// One entry of a step's net effect.
///
/// `path` is a name in the tree before the step, and `after_path` one in the tree after it. They
/// differ if the file moved, or a folder above it did. `mv d e; echo new > e/f; touch e/g` gives:
///
/// | `path` | `after_path` | `before` | `after` | `is_move` |
/// |---|---|---|---|---|
/// | d | e | a folder | a folder | yes |
/// | d/f | e/f | old | new | |
/// | e/g | | | empty | |
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Change {
    /// When the step last touched it. This orders the changes of steps that ran side by side.
    pub at: Tick,
    /// For a created file, its name after the step.
    #[serde(with = "paths::raw")]
    pub path: PathBuf,
    #[serde(with = "paths::optional")]
    pub after_path: Option<PathBuf>,
    /// Boxed, since most changes have only one side.
    pub before: Option<Box<Version>>,
    pub after: Option<Box<Version>>,
    /// The file itself went from one name to the other, with all that is in it.
    pub is_move: bool,
    pub role: Role,
}

/// What a file is part of, where that matters to an undo or to the budget.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub enum Role {
    #[default]
    Ordinary,
    /// A tool can make it again.
    Remakeable,
    /// A SQLite file, or its `-wal`, `-shm` or `-journal`.
    Database,
    /// One of those that the step left as it was. It goes back with the others, and is not shown.
    UnchangedDatabase,
    /// Git's index, with a digest of what was staged before and after.
    GitIndex(Option<u64>, Option<u64>),
    /// Git's objects and reflogs. They come back where nothing newer is, and never go.
    GitHistory,
    /// Git's other files, such as `MERGE_HEAD` and `config`.
    GitState,
    /// A git folder that the step made, with a digest of its refs. It stands for all that is in it.
    GitRepository(Option<u64>),
}

impl Role {
    pub fn is_database(self) -> bool {
        matches!(self, Self::Database | Self::UnchangedDatabase)
    }

    pub fn is_gits(self) -> bool {
        match self {
            Self::GitIndex(..) | Self::GitHistory | Self::GitState | Self::GitRepository(_) => true,
            Self::Ordinary | Self::Remakeable | Self::Database | Self::UnchangedDatabase => false,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Deleted,
    Modified,
    Moved,
    Created,
}

impl Change {
    /// Its name in the tree that the step left.
    pub fn left_at(&self) -> &Path {
        self.after_path.as_deref().unwrap_or(&self.path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&*self.path].into_iter().chain(self.after_path.as_deref())
    }

    pub fn moves_folder(&self) -> bool {
        self.is_move
            && self
                .before
                .as_ref()
                .is_some_and(|old| old.status.is_folder())
    }

    /// Its status before and after, if it was a folder both times.
    pub fn folders(&self) -> Option<(&Status, &Status)> {
        let (old, new) = (&self.before.as_ref()?.status, &self.after.as_ref()?.status);
        (old.is_folder() && new.is_folder()).then_some((old, new))
    }

    pub fn kind(&self) -> ChangeKind {
        match (&self.before, &self.after) {
            _ if self.is_move => ChangeKind::Moved,
            (None, _) => ChangeKind::Created,
            (Some(old), Some(new)) if old.status.kind() == new.status.kind() => {
                ChangeKind::Modified
            }
            (Some(_), _) => ChangeKind::Deleted,
        }
    }
}

/// What a ref stands for, however git stores it.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub enum RefValue {
    /// An object's id, in hex.
    Object(String),
    /// The name of another ref.
    Symbolic(String),
    /// The stash: each entry's commit and message, newest first.
    Stack(Vec<(String, String)>),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct RefChange {
    pub at: Tick,
    /// The git folder that stores it, such as `/work/app/.git`.
    #[serde(with = "paths::raw")]
    pub repository: PathBuf,
    /// Such as `refs/heads/main` or `HEAD`.
    pub name: String,
    pub before: Option<RefValue>,
    pub after: Option<RefValue>,
}

/// One number for all the refs of a repository.
pub fn refs_digest(refs: &BTreeMap<String, RefValue>) -> u64 {
    xxh3_64(&postcard::to_stdvec(refs).unwrap_or_default())
}

impl RefChange {
    /// Where it would lie as a loose file, which is how a person names it.
    pub fn path(&self) -> PathBuf {
        self.repository.join(&self.name)
    }
}
