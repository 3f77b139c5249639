//! One version of a file, and when two versions count as the same.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::paths;

/// Nanoseconds since 1970.
pub type Nanos = i64;
pub const SECOND: Nanos = 1_000_000_000;

/// Files take their times from a clock that lags by up to so much.
pub const FILE_CLOCK_LAG: Nanos = SECOND / 100;

/// The 128-bit XXH3 of a file's content.
pub type Digest = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    Fifo,
    Socket,
    Device,
}

/// What `statx` says of a file.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub struct Status {
    pub device: u64,
    pub inode: u64,
    /// 0 where the file system does not tell.
    pub born: Nanos,
    pub modified: Nanos,
    /// The inode's change time, which no program can set. If the log does not know it, it is 0,
    /// and size and modification time have to do.
    pub changed: Nanos,
    pub size: u64,
    /// With the file's type.
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub links: u32,
}

impl Status {
    pub fn kind(&self) -> Kind {
        match self.mode & 0o170_000 {
            0o100_000 => Kind::File,
            0o040_000 => Kind::Folder,
            0o120_000 => Kind::Symlink,
            0o010_000 => Kind::Fifo,
            0o140_000 => Kind::Socket,
            _ => Kind::Device,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == Kind::Folder
    }

    pub fn is_file(&self) -> bool {
        self.kind() == Kind::File
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    pub fn access(&self) -> (u32, u32, u32) {
        (self.permissions(), self.user, self.group)
    }

    /// Names a file for as long as it exists. Afterwards the number is given to another.
    pub fn number(&self) -> (u64, u64) {
        (self.device, self.inode)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.inode, self.born, self.kind()) == (other.inode, other.born, other.kind())
    }

    /// Whether it is the same file, and nothing has happened to it. A device's number can change
    /// with a restart, so it is left out.
    pub fn is_untouched_since(&self, earlier: &Self) -> bool {
        let is_unknown = self.changed == 0 || earlier.changed == 0;
        self.looks_like(earlier)
            && (is_unknown || (self.inode, self.changed) == (earlier.inode, earlier.changed))
    }

    /// False proves that the two differ. True proves nothing.
    pub fn looks_like(&self, other: &Self) -> bool {
        (self.kind(), self.size, self.modified) == (other.kind(), other.size, other.modified)
    }
}

/// What a name held at one moment. An absent version is `None`.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Version {
    pub status: Status,
    /// None if the content was never read.
    pub digest: Option<Digest>,
    pub content: Content,
}

/// Where a version's content can be had.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub enum Content {
    /// Only from the file itself: the step did not destroy it, or it has none, like a folder.
    NotStored,
    /// From the first `size` bytes of the file with this name in the step's folder.
    Copy(#[serde(with = "paths::raw")] PathBuf),
    /// The same, but it is the deleted file itself, and so takes no new space.
    Link(#[serde(with = "paths::raw")] PathBuf),
    /// From the first `size` bytes of what the step left, since it only appended.
    Prefix,
    /// It is a symlink to this.
    Target(#[serde(with = "paths::raw")] PathBuf),
    Lost(Loss),
    /// Only from the file itself, which is a `-wal` that a step left. This is a digest of its whole
    /// database, which a checkpoint does not change.
    Wal(Digest),
}

/// Why a version cannot be brought back.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize, thiserror::Error)]
pub enum Loss {
    #[error("it is larger than max_copy_bytes")]
    TooLarge,
    #[error("the step's copies would pass max_bytes")]
    OverBudget,
    #[error("the disk was nearly full")]
    NoSpace,
    #[error("it could not be read")]
    Unreadable,
    #[error("the store could not be written")]
    StoreFailed,
    #[error("its copy is missing from the store, or damaged")]
    Missing,
    #[error("it was written to where execgate could not see")]
    WrittenUnseen,
    #[error("it is a device")]
    Device,
    #[error("it has been deleted or moved since")]
    Vanished,
    #[error("a tool can make it again, and keeping it would need copies")]
    NeedsCopies,
    #[error("it is large, and the task's first version of it is kept instead")]
    CopiedEarlier,
    #[error("it was dropped to keep the store within its budget")]
    Dropped,
    #[error("an undo has moved it out of the store and back to its place")]
    LinkedBack,
    #[error("it was written to after it was deleted, so `undo` has only that later content")]
    WrittenLater,
}

impl Version {
    /// A version of which only the status is known.
    pub fn of(status: Status) -> Self {
        Self {
            status,
            digest: None,
            content: Content::NotStored,
        }
    }

    /// A version that is the same as no other.
    pub fn unknown(status: Status) -> Self {
        Self {
            status: Status {
                changed: -1,
                size: u64::MAX,
                ..status
            },
            digest: None,
            content: Content::Lost(Loss::WrittenUnseen),
        }
    }

    /// For an unknown version: its writer may have had the file up to this time.
    pub fn until(mut self, time: Nanos) -> Self {
        self.status.changed = time;
        self
    }

    pub fn is_unknown(&self) -> bool {
        self.status.size == u64::MAX
    }

    /// The name of its file in the step's folder.
    pub fn stored_as(&self) -> Option<&PathBuf> {
        match &self.content {
            Content::Copy(name) | Content::Link(name) => Some(name),
            Content::NotStored
            | Content::Prefix
            | Content::Target(_)
            | Content::Lost(_)
            | Content::Wal(_) => None,
        }
    }

    pub fn loss(&self) -> Option<Loss> {
        match self.content {
            Content::Lost(loss) => Some(loss),
            Content::NotStored
            | Content::Copy(_)
            | Content::Link(_)
            | Content::Prefix
            | Content::Target(_)
            | Content::Wal(_) => None,
        }
    }

    /// Whether the two hold the same, or None if only reading them can tell.
    pub fn has_content_of(&self, other: &Self) -> Option<bool> {
        let (own, theirs) = (&self.status, &other.status);
        match (own.kind(), &self.content, &other.content) {
            (kind, ..) if kind != theirs.kind() => Some(false),
            (Kind::Folder | Kind::Fifo | Kind::Socket | Kind::Device, ..) => Some(true),
            (_, Content::Target(one), Content::Target(another)) => Some(one == another),
            _ if own.size != theirs.size => Some(false),
            _ => match self.digest.zip(other.digest) {
                Some((one, another)) => Some(one == another),
                None => (own.size == 0 || own.is_untouched_since(theirs)).then_some(true),
            },
        }
    }
}
