//! What a file call depends on, and whether it can change what another call's path means.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use execgate_policy::lies_in;
use rustix::fs::FileType;

use crate::proc::file_call::FileCall;

pub struct Claim {
    /// The paths that it changes, resolved.
    pub found: Vec<PathBuf>,
    /// Its paths as the caller gave them.
    written: Vec<PathBuf>,
    effect: Effect,
    /// Whether it takes a symlink away from one of its paths.
    moves_symlink: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// It is expected to fail, or to change no file. Any new or freed name on its way can alter that.
    Nothing,
    OnFile,
    Makes,
    Removes,
    /// An old file, or a way to one, comes to one of its paths.
    Brings,
}

impl Claim {
    pub fn new(call: Option<&FileCall>, written: Vec<PathBuf>) -> Self {
        let places = || call.into_iter().flat_map(FileCall::places);
        let effect = match call {
            None => Effect::Nothing,
            Some(FileCall::Remove(_)) => Effect::Removes,
            Some(FileCall::Create {
                name,
                link_to: None,
            }) if !name.becomes_symlink => Effect::Makes,
            Some(FileCall::Create { .. } | FileCall::Move { .. }) => Effect::Brings,
            Some(FileCall::Write { .. } | FileCall::ChangeAccess(_)) => Effect::OnFile,
            // Opening a FIFO waits for the other end, which must not wait in turn.
            Some(FileCall::Open(_) | FileCall::Read(_) | FileCall::Unseen(_)) => {
                return Self::new(None, Vec::new());
            }
        };
        Self {
            found: places().map(|(place, _)| place.path.clone()).collect(),
            written,
            effect,
            moves_symlink: matches!(effect, Effect::Removes | Effect::Brings)
                && places().any(|(place, _)| place.file_type() == Some(FileType::Symlink)),
        }
    }

    /// Whether a symlink may lie on the way to one of its files.
    pub fn is_indirect(&self) -> bool {
        let leads_to = |written: &Path, found: &Path| {
            let names = written
                .components()
                .rev()
                .take_while(|it| matches!(it, Component::Normal(_)));
            names
                .zip(found.components().rev())
                .all(|(one, other)| one == other)
        };
        let is_direct = |written: &PathBuf| self.found.iter().any(|found| leads_to(written, found));
        !self.written.iter().all(is_direct)
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.disturbs(other) || other.disturbs(self)
    }

    fn disturbs(&self, other: &Self) -> bool {
        use Effect::{Brings, Makes, Nothing, OnFile, Removes};
        let is_on_the_way = |name: &OsStr| other.written.iter().flatten().any(|it| it == name);
        let any = |meets: fn(&Path, &Path) -> bool| {
            (self.found.iter()).any(|own| other.found.iter().any(|theirs| meets(theirs, own)))
        };
        match (self.effect, other.effect) {
            (Nothing | OnFile, _) => false,
            (_, Nothing) => self
                .found
                .iter()
                .filter_map(|it| it.file_name())
                .any(is_on_the_way),
            _ if self.moves_symlink && other.is_indirect() => true,
            (Makes, _) => false,
            (Removes, _) => any(|theirs, own| theirs.as_os_str() == own.as_os_str()),
            (Brings, _) => any(lies_in),
        }
    }
}
