//! What a system call is about to do to files.

use rustix::fs::FileType;

use super::place::Place;

/// A change that has been asked for. It has not happened yet, and may still fail.
pub enum FileCall {
    /// `unlink` or `rmdir` of something that exists.
    Remove(Place),
    Move {
        from: Place,
        to: Box<Place>,
        exchanges: bool,
        /// Whether a device that overlayfs reads as "deleted" takes the place of `from`.
        leaves_whiteout: bool,
    },
    /// A regular file is opened for writing, or has its length changed.
    Write { file: Place, how: Writing },
    /// Its mode, owner or access list.
    ChangeAccess(Place),
    /// A new name, where nothing is. `link_to` is the file that a hard link is made to.
    Create {
        name: Place,
        link_to: Option<Box<Place>>,
    },
    /// A regular file is opened for reading alone. Only a policy that hides files is told.
    Read(Place),
    /// A pipe or device is opened.
    Open(Place),
    /// Files may change without our knowing which, for this reason.
    Unseen(&'static str),
}

/// What a [`FileCall::Write`] does to the file's content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    /// It is opened for appending alone.
    Appends,
    /// It is opened in a way that lets any part be written later.
    MayWrite,
    /// The call itself cuts content away: `O_TRUNC`, `creat`, `truncate`, or a hole that is punched.
    Truncates,
    /// `fallocate` takes this many bytes of the disk.
    Allocates(u64),
}

/// Deleting a subvolume removes all that is in it in one call, so none of it can be kept.
pub(crate) const SUBVOLUME_DELETED: FileCall = FileCall::Unseen("a subvolume was deleted");

impl FileCall {
    pub(crate) fn deletes_subvolume(&self) -> bool {
        matches!(self, Self::Remove(place) if place.is_subvolume)
    }

    /// Whether we cannot reach the file, and so cannot keep it. That is also how a call looks if its
    /// caller was killed while we read it.
    pub(crate) fn is_out_of_reach(&self) -> bool {
        matches!(self, Self::Unseen(_)) || self.places().any(|(place, _)| !place.is_shared)
    }

    pub fn moves_folder(&self) -> bool {
        let is_folder = |place: &Place| place.file_type() == Some(FileType::Directory);
        matches!(self, Self::Move { from, to, exchanges, .. } if is_folder(from) || *exchanges && is_folder(to))
    }

    /// Each place that it changes, and whether all that is below it goes along.
    pub fn places(&self) -> impl Iterator<Item = (&Place, bool)> + Clone {
        let both = match self {
            Self::Remove(place) => [Some((place, place.is_subvolume)), None],
            Self::Write { file: place, .. } | Self::ChangeAccess(place) | Self::Open(place) => {
                [Some((place, false)), None]
            }
            Self::Move { from, to, .. } => [
                Some((from, self.moves_folder())),
                Some((&**to, self.moves_folder() || to.becomes_symlink)),
            ],
            // A link's source counts too, or a protected file could be written by its new name.
            Self::Create { name, link_to } => [
                Some((name, name.becomes_symlink || name.is_subvolume)),
                link_to.as_deref().map(|source| (source, false)),
            ],
            Self::Read(_) | Self::Unseen(_) => [None, None],
        };
        both.into_iter().flatten()
    }

    /// Whether its places still hold what they did when it was read.
    pub(crate) fn is_as_found(&self) -> bool {
        self.places().all(|(place, _)| place.is_as_found())
    }
}
