//! Remembers the threads that change files. A thread that makes one such call usually makes many,
//! so its open memory, its policies and its author are kept from one call to the next.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use nix::unistd::Pid;

use crate::decide::{ActivePolicy, Author, Decider, DescribedAction, Judgement};
use crate::proc::file_call::FileCall;
use crate::proc::files;
use crate::proc::place::PathResolver;
use crate::proc::privileges::with_file_ids;
use crate::proc::process::{self, Snapshot};
use crate::routes::FileSyscall;
use crate::sys::Syscall;

/// Each known thread takes three descriptors, and most must stay free for the rest of the gate.
static MAX_KNOWN: LazyLock<usize> = LazyLock::new(|| files::cache_size(16));
/// After a folder's move is allowed, no path is cached for this long. We are not told when the move
/// really takes place.
const MOVING_TIME: Duration = Duration::from_secs(5);
/// Cached folders are closed after this long, so that their file systems can be unmounted.
const HOLDING_TIME: Duration = Duration::from_millis(250);

pub struct FileCaller {
    /// None before its first call, and if the thread cannot be read.
    resolver: Option<PathResolver>,
    decider: Arc<Decider>,
    retained: Option<Arc<File>>,
    /// From a helper, for finding the author.
    lineage: Option<Vec<Snapshot>>,
    author: Option<Arc<Author>>,
    /// Copies of those of [`FileCallers`], from when it was lent.
    era: u64,
    folder_moves_until: Option<Instant>,
}

/// The caller that was remembered has ended, and another thread has its id.
struct Outdated;

#[derive(Default)]
pub struct FileCallers {
    known: HashMap<Pid, Box<FileCaller>>,
    /// Counts the events after which a path can mean another file.
    era: u64,
    /// The memory of processes that have made themselves non-dumpable, opened just before.
    retained: HashMap<Pid, Arc<File>>,
    folder_moves_until: Option<Instant>,
    /// When the resolvers must let go of their folders.
    release_at: Option<Instant>,
}

impl FileCaller {
    fn open(&mut self) {
        let (thread, ids) = (self.decider.pid, self.decider.ids);
        match with_file_ids(ids, || PathResolver::open(thread, self.retained.clone())) {
            Ok(resolver) => self.resolver.insert(resolver).minds_reads = self.decider.hides_files(),
            Err(error) => {
                tracing::debug!(pid = %thread, ?error, "cannot read a process that changes files")
            }
        }
    }

    /// None if the call can change no file, and reads no hidden one.
    fn describe(
        &mut self,
        syscall: FileSyscall,
        arguments: &Syscall,
    ) -> Result<Option<FileCall>, Outdated> {
        let is_new = self.resolver.is_none();
        if is_new {
            self.open();
        }
        let Some(resolver) = &mut self.resolver else {
            return Ok(syscall.unseen(arguments, "a process could not be inspected"));
        };
        resolver.remembers_from = self.folder_moves_until;
        Ok(
            match with_file_ids(self.decider.ids, || syscall.describe(arguments, resolver)) {
                // What is left of an ended thread finds no file, so only then does it need checking.
                None | Some(FileCall::Unseen(_)) if !is_new && !resolver.is_current() => {
                    return Err(Outdated);
                }
                Some(FileCall::Read(file))
                    if !self.decider.in_force().any(|active| active.may_hide(&file)) =>
                {
                    None
                }
                change => change,
            },
        )
    }

    /// The paths of the call that was last described, as the thread gave them.
    pub fn take_written(&mut self) -> Vec<PathBuf> {
        let written = self
            .resolver
            .as_mut()
            .map(|it| std::mem::take(&mut it.written));
        written.unwrap_or_default()
    }

    /// A helper's part of a call. None leaves the call to the gate's own thread.
    pub fn judge(&mut self, syscall: FileSyscall, arguments: &Syscall) -> Option<Box<Judgement>> {
        let change = self.describe(syscall, arguments).ok()?.filter(|it| {
            !it.moves_folder() && !it.is_out_of_reach() && !matches!(it, FileCall::Read(_))
        })?;
        if self.author.is_none() && !matches!(change, FileCall::Open(_)) {
            self.lineage = process::lineage(self.decider.pid);
        }
        Some(self.decider.decide(DescribedAction::File(change)).into())
    }

    /// Whether a read is of no hidden file, as far as its name or one look at it can tell.
    fn clears(&self, (start, address, flags): (RawFd, u64, i32)) -> Option<bool> {
        let resolver = self.resolver.as_ref()?;
        let mut room = [0; 256];
        let length = resolver.memory.read_at(&mut room, address).ok()?;
        let path = CStr::from_bytes_until_nul(&room[..length]).ok()?;
        let name = OsStr::from_bytes(path.to_bytes().rsplit(|&byte| byte == b'/').next()?);
        let indexes = || {
            self.decider
                .in_force()
                .filter_map(ActivePolicy::hidden_for_read)
        };
        // Programs that walk a tree, and so open the most files, follow no symlinks.
        if flags & libc::O_NOFOLLOW != 0 && indexes().all(|index| index.clears_name(name)) {
            return Some(true);
        }
        let status = with_file_ids(self.decider.ids, || resolver.glance(start, path))?.ok();
        Some(indexes().all(|index| index.clears(name, status.as_ref())))
    }
}

impl FileCallers {
    /// Whether the call is a read that needs no decision. False only means that it has to be described.
    pub fn is_harmless_read(&self, thread: Pid, syscall: FileSyscall, arguments: &Syscall) -> bool {
        let clears = |read| self.known.get(&thread)?.clears(read);
        syscall.plain_read(arguments).and_then(clears) == Some(true)
    }

    /// While they are, a path that was found a moment ago may be wrong by now.
    pub fn are_folders_moving(&self) -> bool {
        self.folder_moves_until > Some(Instant::now())
    }

    /// Takes out what is known of a thread, for one call.
    pub fn lend(&mut self, thread: Pid, decider: impl FnOnce() -> Decider) -> Box<FileCaller> {
        let mut caller = self.known.remove(&thread).unwrap_or_else(|| {
            let retained = (!self.retained.is_empty())
                .then(|| self.retained.get(&process::of_thread(thread)).cloned());
            Box::new(FileCaller {
                resolver: None,
                decider: decider().into(),
                retained: retained.flatten(),
                lineage: None,
                author: None,
                era: 0,
                folder_moves_until: None,
            })
        });
        (caller.era, caller.folder_moves_until) = (self.era, self.folder_moves_until);
        caller
    }

    /// Returns whether paths still mean what they did when it was lent.
    pub fn take_back(&mut self, caller: Box<FileCaller>) -> bool {
        let is_fresh = caller.era == self.era;
        if self.known.len() >= *MAX_KNOWN {
            self.known.clear();
        }
        if is_fresh && caller.resolver.is_some() {
            self.release_at
                .get_or_insert_with(|| Instant::now() + HOLDING_TIME);
            self.known.insert(caller.decider.pid, caller);
        }
        is_fresh
    }

    /// The change, unless the call can make none and reads no hidden file; its paths as written; and
    /// who decides on it.
    pub fn describe(
        &mut self,
        thread: Pid,
        syscall: FileSyscall,
        arguments: &Syscall,
        mut decider: impl FnMut() -> Decider,
    ) -> (Option<FileCall>, Vec<PathBuf>, Arc<Decider>) {
        let mut caller = self.lend(thread, &mut decider);
        let Ok(change) = caller.describe(syscall, arguments) else {
            return self.describe(thread, syscall, arguments, decider);
        };
        let (written, decider) = (caller.take_written(), Arc::clone(&caller.decider));
        self.take_back(caller);
        if change.as_ref().is_some_and(FileCall::moves_folder) {
            self.era += 1;
            self.folder_moves_until = Some(Instant::now() + MOVING_TIME);
            self.forget_folders();
        }
        (change, written, decider)
    }

    fn forget_folders(&mut self) {
        let resolvers = self
            .known
            .values_mut()
            .filter_map(|caller| caller.resolver.as_mut());
        resolvers.for_each(PathResolver::forget_folder);
    }

    /// Closes the cached folders, and forgets ended threads, if it is time. Otherwise returns how long that is away.
    pub fn release_folders(&mut self) -> Option<Duration> {
        let left = self.release_at?.checked_duration_since(Instant::now());
        if left.is_none() {
            self.release_at = None;
            self.known.retain(|_, caller| {
                caller
                    .resolver
                    .as_ref()
                    .is_some_and(PathResolver::is_current)
            });
            self.forget_folders();
        }
        left
    }

    /// `find` is given the thread's lineage, if that is known already.
    pub fn author(
        &mut self,
        thread: Pid,
        find: impl FnOnce(Option<Vec<Snapshot>>) -> Author,
    ) -> Arc<Author> {
        let Some(caller) = self.known.get_mut(&thread) else {
            return find(None).into();
        };
        Arc::clone(
            caller
                .author
                .get_or_insert_with(|| find(caller.lineage.take()).into()),
        )
    }

    /// A process is about to change its ids or to become non-dumpable.
    pub fn on_losing_sight(&mut self, process: Pid) {
        self.forget_all();
        if let Ok(memory) = File::open(process::file(process, "mem")) {
            self.retained.insert(process, memory.into());
        }
    }

    /// For when some thread's mounts, root, ids or policies change.
    pub fn forget_all(&mut self) {
        self.era += 1;
        self.known.clear();
    }

    /// For a process that has exec'd or ended.
    pub fn forget(&mut self, pid: Pid) {
        self.known.remove(&pid);
        self.retained.remove(&pid);
    }
}
