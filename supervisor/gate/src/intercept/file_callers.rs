//! Remembers the threads that change files. A thread that makes one such call usually makes many,
//! so its open memory, its policies and its author are kept from one call to the next.

use std::collections::HashMap;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::decide::{ActivePolicy, Author, Decider};
use crate::proc::file_call::FileCall;
use crate::proc::place::PathResolver;
use crate::proc::privileges::with_file_ids;
use crate::proc::{files, process};
use crate::routes::FileSyscall;
use crate::sys::Syscall;

/// Each known thread takes three descriptors, and most must stay free for the rest of the gate.
static MAX_KNOWN: LazyLock<usize> = LazyLock::new(|| files::cache_size(16));
/// After a folder's move is allowed, no path is cached for this long. We are not told when the move
/// really takes place.
const MOVING_TIME: Duration = Duration::from_secs(5);
/// Cached folders are closed after this long, so that their file systems can be unmounted.
const HOLDING_TIME: Duration = Duration::from_millis(250);

struct FileCaller {
    /// None if the thread cannot be read.
    resolver: Option<PathResolver>,
    decider: Decider,
    author: Option<Arc<Author>>,
}

#[derive(Default)]
pub struct FileCallers {
    known: HashMap<Pid, FileCaller>,
    /// The memory of processes that have made themselves non-dumpable, opened just before.
    retained: HashMap<Pid, Arc<File>>,
    folder_moves_until: Option<Instant>,
    /// When the resolvers must let go of their folders.
    release_at: Option<Instant>,
}

impl FileCaller {
    fn describe(
        &mut self,
        syscall: FileSyscall,
        arguments: &Syscall,
    ) -> Option<(FileCall, Decider)> {
        let change = match &mut self.resolver {
            Some(resolver) => {
                with_file_ids(self.decider.ids, || syscall.describe(arguments, resolver))?
            }
            None => syscall.unseen(arguments, "a process could not be inspected")?,
        };
        Some((change, self.decider.clone()))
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

    /// None if the call can change no file, and reads no hidden one.
    pub fn describe(
        &mut self,
        thread: Pid,
        syscall: FileSyscall,
        arguments: &Syscall,
        decider: impl FnOnce() -> Decider,
    ) -> Option<(FileCall, Decider)> {
        self.release_at
            .get_or_insert_with(|| Instant::now() + HOLDING_TIME);
        let (change, decider) = self.read(thread, syscall, arguments, decider)?;
        if let FileCall::Read(file) = &change
            && !decider.in_force().any(|active| active.may_hide(file))
        {
            return None;
        }
        if change.moves_folder() {
            let until = *self.folder_moves_until.insert(Instant::now() + MOVING_TIME);
            let resolvers = self
                .known
                .values_mut()
                .filter_map(|caller| caller.resolver.as_mut());
            resolvers.for_each(|resolver| resolver.distrust_folders_until(until));
        }
        Some((change, decider))
    }

    fn read(
        &mut self,
        thread: Pid,
        syscall: FileSyscall,
        arguments: &Syscall,
        decider: impl FnOnce() -> Decider,
    ) -> Option<(FileCall, Decider)> {
        if let Some(caller) = self
            .known
            .get_mut(&thread)
            .filter(|caller| caller.resolver.is_some())
        {
            // The entry may be that of an ended thread with the same id. Such an entry finds no file,
            // so it needs checking only if none was found.
            let described = caller.describe(syscall, arguments);
            let is_found = described
                .as_ref()
                .is_some_and(|(change, _)| !matches!(change, FileCall::Unseen(_)));
            if is_found
                || caller
                    .resolver
                    .as_ref()
                    .is_some_and(PathResolver::is_current)
            {
                return described;
            }
        }
        if self.known.len() >= *MAX_KNOWN {
            self.known.clear();
        }
        let decider = decider();
        let retained = (!self.retained.is_empty())
            .then(|| self.retained.get(&process::of_thread(thread)).cloned());
        let mut resolver = with_file_ids(decider.ids, || {
            PathResolver::open(thread, retained.flatten())
        });
        if let Ok(resolver) = &mut resolver {
            resolver.minds_reads = decider.hides_files();
        }
        if let (Ok(resolver), Some(until)) = (&mut resolver, self.folder_moves_until) {
            resolver.distrust_folders_until(until);
        }
        if let Err(error) = &resolver {
            tracing::debug!(pid = %thread, ?error, "cannot read a process that changes files");
        }
        let caller = FileCaller {
            resolver: resolver.ok(),
            decider,
            author: None,
        };
        self.known
            .entry(thread)
            .insert_entry(caller)
            .get_mut()
            .describe(syscall, arguments)
    }

    /// Closes the cached folders if it is time. Otherwise returns how long that is away.
    pub fn release_folders(&mut self) -> Option<Duration> {
        let left = self.release_at?.checked_duration_since(Instant::now());
        if left.is_none() {
            self.release_at = None;
            let resolvers = self
                .known
                .values_mut()
                .filter_map(|caller| caller.resolver.as_mut());
            resolvers.for_each(PathResolver::forget_folder);
        }
        left
    }

    pub fn author(&mut self, thread: Pid, find: impl FnOnce() -> Author) -> Arc<Author> {
        match self.known.get_mut(&thread) {
            Some(caller) => Arc::clone(caller.author.get_or_insert_with(|| find().into())),
            None => find().into(),
        }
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
        self.known.clear();
    }

    /// For a process that has exec'd or ended.
    pub fn forget(&mut self, pid: Pid) {
        self.known.remove(&pid);
        self.retained.remove(&pid);
    }
}
