//! Deciding on the calls that would bring a hidden file's content within reach.
//!
//! A file is known by its path, and also by its inode, which finds it under a hard link or another mount.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use execgate_policy::{Context, Decision, Exposure, HiddenFiles, MatchedRule};
use rustix::fs::{FileType, Statx};

use super::active::ActivePolicy;
use super::files::is_execgate;
use crate::proc::file_call::FileCall;
use crate::proc::place::{self, FileId, Place};
use crate::proc::privileges::with_own_ids;
use crate::proc::view::{OwnView, ProcessView, lossy};
use crate::sys::trace::Harmless;

/// How long a search for the hidden files is believed.
const HOLDS_FOR: Duration = Duration::from_secs(2);
/// A file's times can lag this far behind the clock.
const COARSEST_TIME: Duration = Duration::from_secs(2);
/// A short search that is not complete leaves each read to be worked out in full. After so many, a
/// long one is worth a thread.
const READS_BEFORE_LONG_SEARCH: usize = 100;
const LONG_SEARCH: usize = 200_000;
const KEPT: &str = "This is a version that execgate keeps for undo, and may be that of a hidden file. \
    `execgate show` prints the others.";

/// What one search has found of a policy's hidden files.
pub struct HiddenIndex {
    files: HiddenFiles,
    paths: HashMap<FileId, PathBuf>,
    /// Whether each hidden file has one name, which an entry spells.
    goes_by_names: bool,
    /// Whether a file or folder may have become hidden since the search.
    is_disturbed: AtomicBool,
    /// The reads so far, if the search was short and not complete.
    slow_reads: Option<AtomicUsize>,
    /// What a long search has found since.
    fuller: OnceLock<Arc<Self>>,
    /// In seconds. Making, moving or linking a file sets its `ctime`, so an older file was there to be found.
    searched: i64,
    until: Instant,
}

impl HiddenIndex {
    /// It searches in the supervisor's own view, since a sandbox's may lack the files.
    fn new(active: &ActivePolicy, most: usize) -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let files = active
            .policy
            .hidden_files(most, &active.context(&OwnView { cwd: None }));
        let identified = |path: &PathBuf| Some((place::id_at_own(path)?, path.clone()));
        let has_one_name = |path: &PathBuf| path.metadata().is_ok_and(|file| file.nlink() == 1);
        Self {
            paths: files.found.iter().filter_map(identified).collect(),
            goes_by_names: files.is_complete
                && !files.has_folder
                && files.found.iter().all(has_one_name),
            is_disturbed: AtomicBool::new(false),
            slow_reads: (!files.is_complete && most < LONG_SEARCH).then(AtomicUsize::default),
            fuller: OnceLock::new(),
            files,
            searched: now.saturating_sub(COARSEST_TIME).as_secs().cast_signed(),
            until: Instant::now() + HOLDS_FOR,
        }
    }

    /// Whether what has this name, and is no symlink, can be passed without a look at it.
    pub fn clears_name(&self, name: &OsStr) -> bool {
        self.goes_by_names
            && !self.is_disturbed.load(Ordering::Relaxed)
            && !self.files.may_name(name)
            && !is_name_of_kept_version(name)
    }

    /// Whether what has this name and status is sure not to be hidden, wherever it lies.
    pub fn clears(&self, name: &OsStr, status: Option<&Statx>) -> bool {
        let is_clear = |file: &Statx| match FileType::from_raw_mode(file.stx_mode.into()) {
            FileType::RegularFile => {
                self.files.is_complete
                    && file.stx_ctime.tv_sec < self.searched
                    && !self.paths.contains_key(&place::id_of(file))
                    && !is_name_of_kept_version(name)
            }
            kind => kind != FileType::Symlink,
        };
        !self.files.may_name(name) && status.is_none_or(is_clear)
    }

    /// The path under which `place` is hidden, if it is.
    fn hidden_path<'a>(&'a self, place: &'a Place) -> Option<&'a Path> {
        if self.files.covers(&place.path) {
            return Some(&place.path);
        }
        let id = place::id_of(place.status.as_ref()?);
        // The inode of a removed file is used again.
        let path = self
            .paths
            .get(&id)
            .filter(|path| place::id_at_own(path) == Some(id));
        path.map(PathBuf::as_path)
    }
}

impl ActivePolicy {
    /// None if the policy hides nothing.
    pub(crate) fn hidden(&self) -> Option<Arc<HiddenIndex>> {
        if !self.policy.hides_files() {
            return None;
        }
        let mut index = self.hidden.lock().unwrap_or_else(PoisonError::into_inner);
        index.take_if(|index| index.until < Instant::now());
        let search = || {
            Arc::new(with_own_ids(|| {
                HiddenIndex::new(self, HiddenFiles::SHORT_SEARCH)
            }))
        };
        let index = index.get_or_insert_with(search);
        if let Some(fuller) = index
            .fuller
            .get()
            .filter(|_| !index.is_disturbed.load(Ordering::Relaxed))
        {
            *index = Arc::clone(fuller);
        }
        Some(Arc::clone(index))
    }

    /// The same for a read, which may start a long search.
    pub(crate) fn hidden_for_read(self: &Arc<Self>) -> Option<Arc<HiddenIndex>> {
        let index = self.hidden()?;
        let reads = index
            .slow_reads
            .as_ref()
            .map(|count| count.fetch_add(1, Ordering::Relaxed));
        if reads == Some(READS_BEFORE_LONG_SEARCH) {
            let (active, short) = (Arc::clone(self), Arc::clone(&index));
            let search = move || {
                short
                    .fuller
                    .get_or_init(|| Arc::new(HiddenIndex::new(&active, LONG_SEARCH)));
            };
            with_own_ids(|| thread::Builder::new().spawn(search))
                .map(drop)
                .or_log("searching for hidden files");
        }
        Some(index)
    }

    /// Whether reading `place` needs a decision.
    pub(crate) fn may_hide(&self, place: &Place) -> bool {
        self.hidden()
            .is_some_and(|index| index.hidden_path(place).is_some() || self.keeps(place))
    }

    /// Whether it is one of the versions that undo keeps. Their names do not say whose they are.
    fn keeps(&self, place: &Place) -> bool {
        place.path.file_name().is_some_and(is_name_of_kept_version)
            && self.protected.iter().any(|own| place.path.starts_with(own))
            && (place.path.iter()).any(|folder| folder.as_encoded_bytes().ends_with(b"steps"))
    }
}

/// Undo numbers the versions that it keeps.
fn is_name_of_kept_version(name: &OsStr) -> bool {
    name.as_encoded_bytes()
        .first()
        .is_some_and(u8::is_ascii_digit)
}

pub fn decide(active: &ActivePolicy, call: &FileCall, caller: &ProcessView) -> Decision {
    let Some(index) = active.hidden() else {
        return Decision::Allow;
    };
    let context: &Context = &active.context(caller);
    let exposed = |from: &Place, to: Option<&Place>| {
        let decide = |exposure| {
            active
                .policy
                .decide_exposure(&index.files, exposure, context)
        };
        let is_folder = from.file_type() == Some(FileType::Directory);
        match (index.hidden_path(from), to) {
            _ if active.keeps(from) => {
                let refusal = MatchedRule::new(HiddenFiles::RULE, KEPT, &[lossy(&from.path)]);
                Decision::Deny(refusal.into())
            }
            (Some(path), None) => decide(Exposure::Read(path)),
            (Some(path), Some(to)) => decide(Exposure::Renamed(path, &to.path)),
            (None, Some(to)) if is_folder => decide(Exposure::Renamed(&from.path, &to.path)),
            (None, _) => Decision::Allow,
        }
    };
    let decision = match call {
        FileCall::Read(file) | FileCall::Write { file, .. } if file.is_read => exposed(file, None),
        FileCall::Move {
            from,
            to,
            exchanges: true,
            ..
        } => exposed(from, Some(to)).strictest(exposed(to, Some(from))),
        FileCall::Move { from, to, .. } => exposed(from, Some(to)),
        FileCall::Create {
            name,
            link_to: Some(from),
        } => exposed(from, Some(name)),
        FileCall::Read(_)
        | FileCall::Write { .. }
        | FileCall::Create { .. }
        | FileCall::Remove(_)
        | FileCall::ChangeAccess(_)
        | FileCall::Open(_)
        | FileCall::Unseen(_) => Decision::Allow,
    };
    // What becomes hidden here may be a folder or a second link, so names no longer tell.
    let is_hidden = |(place, _): (&Place, bool)| index.files.covers(&place.path);
    let is_new = matches!(call, FileCall::Create { .. } | FileCall::Move { .. });
    if is_new && (call.moves_folder() || call.places().any(is_hidden)) {
        index.is_disturbed.store(true, Ordering::Relaxed);
    }
    // An execgate in the tree reads secrets in order to mask them, and versions in order to restore them.
    match decision != Decision::Allow && is_execgate(caller) {
        true => Decision::Allow,
        false => decision,
    }
}
