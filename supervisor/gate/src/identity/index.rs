//! The files of the programs that a policy may refuse, so that links and copies are recognised.
//!
//! Files are compared by size first, so an ordinary exec costs one `stat` and reads nothing.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::iter;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use execgate_policy::Policy;
use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use super::kinds::{self, ProgramKind};
use super::program::plain_name;
use crate::proc::files;
use crate::proc::privileges::with_own_ids;
use crate::proc::view::{self, FoundFile};

const SYSTEM_FOLDERS: [&str; 6] = [
    "/usr/bin",
    "/usr/sbin",
    "/bin",
    "/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
];
const SYSTEM_ROOTS: [&str; 4] = ["/usr", "/bin", "/sbin", "/lib"];
/// This many bytes at each end of a file are compared. The start holds the build id of a large program.
const SAMPLE: u64 = 256 << 10;
/// Files are kept open so that they can still be compared after being deleted.
static MAX_HELD_OPEN: LazyLock<usize> = LazyLock::new(|| files::cache_size(8));
const SETTLED_SECONDS: i64 = 24 * 60 * 60;
/// Bounds each table, whatever the tree runs.
const MAX_REMEMBERED: usize = 16_384;

/// Tells one version of one file from every other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    inode: (u64, u64),
    pub size: u64,
    links: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: files::identity(metadata),
            size: metadata.size(),
            links: metadata.nlink(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn is_at(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|there| Self::of(&there).inode == self.inode)
    }
}

/// A program's file, with the names that one exec gave it.
pub struct CalledFile<'a> {
    pub file: &'a FoundFile,
    pub stamp: Stamp,
    pub called: &'a str,
    pub argv0: &'a str,
}

impl CalledFile<'_> {
    /// Whether it is part of the system, and not something mounted there in the caller's view.
    pub fn is_installed(&self) -> bool {
        is_system_path(&self.file.path) && self.stamp.is_at(&self.file.path)
    }
}

struct Guarded {
    name: String,
    /// The name of the file itself, if that name is a link.
    target: String,
    /// Where it goes by that name.
    path: PathBuf,
    stamp: Stamp,
    held: Option<File>,
}

pub struct ProgramIndex {
    folders: Vec<PathBuf>,
    is_scanned: bool,
    /// The files that need no scan.
    plain: HashSet<Stamp>,
    by_size: HashMap<u64, Vec<Guarded>>,
    count: usize,
    fingerprints: HashMap<Stamp, Option<u64>>,
    kinds: HashMap<Stamp, ProgramKind>,
    started: (i64, i64),
}

impl ProgramIndex {
    /// An index of `search_path` and the system's folders, which are read only by [`Self::scan`].
    pub fn new(search_path: &[PathBuf]) -> Self {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        Self {
            folders: search_path
                .iter()
                .cloned()
                .chain(SYSTEM_FOLDERS.map(PathBuf::from))
                .collect(),
            is_scanned: false,
            plain: HashSet::new(),
            by_size: HashMap::new(),
            count: 0,
            fingerprints: HashMap::new(),
            kinds: HashMap::new(),
            started: (now.as_secs().cast_signed(), now.subsec_nanos().into()),
        }
    }

    /// Indexes the policy's programs. It is due before a program that could be one of them is
    /// judged, and before the tree changes any program.
    pub fn scan(&mut self, policy: &Policy) {
        if std::mem::replace(&mut self.is_scanned, true) {
            return;
        }
        with_own_ids(|| self.add_folders(policy));
    }

    fn add_folders(&mut self, policy: &Policy) {
        let mut seen = HashSet::new();
        self.folders.retain(|folder| {
            fs::metadata(folder).is_ok_and(|metadata| seen.insert(Stamp::of(&metadata).inode))
        });
        for folder in self.folders.clone() {
            // A scan that ran out of descriptors or memory is tried again next time.
            let added = self.add_folder(&folder, policy);
            self.is_scanned &= !matches!(added, Err(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM));
        }
    }

    /// Whether `subject` can be judged without a scan. That is so for an old system program that is
    /// called by its only name. It can only stand for a guarded name that is part of that name, as
    /// `python3` is of `python3.11`, and those are indexed here.
    fn is_what_it_is_called(&mut self, subject: &CalledFile, policy: &Policy) -> bool {
        let name = subject.called;
        let is_plain = subject.stamp.links == 1
            && self.is_settled(subject.stamp)
            && subject.argv0 == name
            && subject.file.path.file_name() == Some(name.as_ref())
            && (self.plain.contains(&subject.stamp) || subject.is_installed());
        if is_plain && self.plain.insert(subject.stamp) {
            let from = |start| (start + 1..=name.len()).filter_map(move |end| name.get(start..end));
            for part in (0..name.len())
                .flat_map(from)
                .filter(|part| policy.guards(part))
            {
                for folder in self.folders.clone() {
                    with_own_ids(|| self.add_found(&folder.join(part), false));
                }
            }
        }
        is_plain
    }

    /// Whether a file is a day old, or older than execgate's own. A newer one in the system's
    /// folders can be a copy that an earlier command has put there.
    fn is_settled(&self, file: Stamp) -> bool {
        static OWN: LazyLock<Option<Stamp>> =
            LazyLock::new(|| program_stamp(Path::new("/proc/self/exe")));
        file.changed.0 < self.started.0 - SETTLED_SECONDS
            || OWN.is_some_and(|own| file.changed < own.changed)
    }

    /// Unlike `read_dir`, `Dir` allocates nothing for a name.
    fn add_folder(&mut self, folder: &Path, policy: &Policy) -> nix::Result<()> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        for entry in Dir::open(folder, flags, Mode::empty())? {
            let entry = entry?;
            if let Ok(name) = entry.file_name().to_str()
                && policy.guards(name)
            {
                self.add_found(&folder.join(name), entry.file_type() == Some(Type::File));
            }
        }
        Ok(())
    }

    fn add_found(&mut self, path: &Path, is_regular: bool) {
        let Some(stamp) = program_stamp(path) else {
            return;
        };
        let mut same_size = self.by_size.get(&stamp.size).into_iter().flatten();
        if same_size.any(|known| known.stamp == stamp && known.path == path) {
            return;
        }
        let held = (self.count < *MAX_HELD_OPEN).then(|| files::open_without_waiting(path).ok());
        let target = (!is_regular).then(|| last_link(path));
        self.insert(
            path,
            target.as_deref().unwrap_or(path),
            stamp,
            held.flatten(),
        );
    }

    /// Adds a program that the tree has named by `path`, before the tree can copy or move it.
    pub fn learn(&mut self, path: &Path, file: &FoundFile) {
        let Some(stamp) = program_stamp(&file.access) else {
            return;
        };
        if self.count < MAX_REMEMBERED && !self.knows(stamp, path) {
            // Holding it open would keep its file system from being unmounted.
            self.fingerprint(stamp, &file.access);
            self.insert(path, &file.path, stamp, None);
        }
    }

    /// Closes the indexed files, so that they can be unmounted. Their fingerprints are kept instead.
    pub fn close_files(&mut self) {
        for guarded in self.by_size.values_mut().flatten() {
            if let Some(file) = guarded.held.take() {
                let read = || fingerprint(&file, guarded.stamp.size);
                self.fingerprints.entry(guarded.stamp).or_insert_with(read);
            }
        }
    }

    /// Whether this file is in the index under the name that ends `path`.
    pub fn knows(&self, stamp: Stamp, path: &Path) -> bool {
        let mut same_size = self.by_size.get(&stamp.size).into_iter().flatten();
        same_size
            .any(|guarded| guarded.stamp == stamp && guarded.path.file_name() == path.file_name())
    }

    fn insert(&mut self, path: &Path, target: &Path, stamp: Stamp, held: Option<File>) {
        if self.count < MAX_REMEMBERED {
            self.count += 1;
            self.by_size.entry(stamp.size).or_default().push(Guarded {
                name: plain_name(path.as_os_str()),
                target: plain_name(target.as_os_str()),
                path: path.to_owned(),
                stamp,
                held,
            });
        }
    }

    fn fingerprint(&mut self, stamp: Stamp, access: &Path) -> Option<u64> {
        let read = || fingerprint_at(access, stamp.size);
        *self.fingerprints.entry(stamp).or_insert_with(read)
    }

    pub fn kind(&mut self, subject: &CalledFile) -> ProgramKind {
        if self.kinds.len() >= MAX_REMEMBERED {
            self.kinds.clear();
        }
        let sniff = || kinds::sniff(&subject.file.access, subject.stamp.size);
        match *self.kinds.entry(subject.stamp).or_insert_with(sniff) {
            ProgramKind::Plain => self.kind_by_name(subject).unwrap_or(ProgramKind::Plain),
            kind @ (ProgramKind::Unreadable
            | ProgramKind::MultiCall(_)
            | ProgramKind::Proxy
            | ProgramKind::Loader(_)) => kind,
        }
    }

    /// A multi-call program can be built without its marker. Its name is believed only where that
    /// cannot be a disguise: anyone can copy or link `rm` and call it `busybox`.
    fn kind_by_name(&self, subject: &CalledFile) -> Option<ProgramKind> {
        let is_named = |name: &str| subject.stamp.is_at(&subject.file.path.with_file_name(name));
        let kind = kinds::named(is_named).filter(|_| subject.stamp.changed < self.started)?;
        let is_applet = |guarded: &Guarded| {
            guarded.stamp == subject.stamp
                && is_system_path(&guarded.path) == subject.is_installed()
        };
        let mut same_size = self.by_size.get(&subject.stamp.size).into_iter().flatten();
        same_size.all(is_applet).then_some(kind)
    }

    /// The guarded names, other than the one it was called by, that `subject` also answers to.
    pub fn aliases(&mut self, subject: &CalledFile, policy: &Policy) -> Vec<String> {
        if !self.is_scanned && !self.is_what_it_is_called(subject, policy) {
            self.scan(policy);
        }
        let Some(candidates) = self.by_size.remove(&subject.stamp.size) else {
            return Vec::new();
        };
        let is_alias = |guarded: &&Guarded| {
            guarded.name != subject.called
                && self.has_content_of(guarded, subject)
                && self.acts_as(guarded, subject)
        };
        let names = candidates
            .iter()
            .filter(is_alias)
            .map(|g| g.name.clone())
            .collect();
        self.by_size.insert(subject.stamp.size, candidates);
        names
    }

    fn has_content_of(&mut self, guarded: &Guarded, subject: &CalledFile) -> bool {
        if guarded.stamp == subject.stamp {
            return true;
        }
        let theirs = match &guarded.held {
            Some(file) => {
                let read = || fingerprint(file, guarded.stamp.size);
                *self.fingerprints.entry(guarded.stamp).or_insert_with(read)
            }
            None => self.fingerprint(guarded.stamp, &guarded.path),
        };
        // A write through a shared mapping can leave the stamp as it was, so only the system's
        // files are remembered.
        let own = match subject.is_installed() {
            true => self.fingerprint(subject.stamp, &subject.file.access),
            false => fingerprint_at(&subject.file.access, subject.stamp.size),
        };
        // Taking away the right to read a copy must not hide it.
        match own {
            None => theirs.is_some() || guarded.stamp.inode == subject.stamp.inode,
            Some(_) => own == theirs,
        }
    }

    /// Whether the same content means the same behaviour. Many programs act on their name.
    fn acts_as(&self, guarded: &Guarded, subject: &CalledFile) -> bool {
        if guarded.name == subject.argv0 {
            return true;
        }
        // `cp /bin/ls ./rm` must not turn the system's `ls` into `rm`.
        let came_with_system = subject.stamp.changed < self.started && subject.is_installed();
        if came_with_system && !is_system_path(&guarded.path) {
            return false;
        }
        // `python3` links to `python3.11`, which is one program. `reboot` links to `systemctl`,
        // which is another under its own names.
        let is_own_name = |name: &&str| *name == guarded.target || self.is_listed_as(name, guarded);
        guarded.target.contains(&guarded.name)
            || ![subject.called, subject.argv0].iter().any(is_own_name)
    }

    fn is_listed_as(&self, name: &str, guarded: &Guarded) -> bool {
        let folders = self
            .folders
            .iter()
            .map(PathBuf::as_path)
            .chain(guarded.path.parent());
        folders.map(|folder| folder.join(name)).any(|link| {
            // A link to the guarded name is that program, not a sibling of it.
            let leads_to = fs::read_link(&link).map(|target| plain_name(target.as_os_str()));
            guarded.stamp.is_at(&link) && leads_to.ok().as_ref() != Some(&guarded.name)
        })
    }
}

fn is_system_path(path: &Path) -> bool {
    SYSTEM_ROOTS.iter().any(|root| path.starts_with(root))
}

/// A path that ends in the name of the file itself. Unlike `canonicalize`, it leaves folders be.
fn last_link(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    let chain = iter::successors(Some(path.to_owned()), next);
    chain.take(view::MAX_SYMLINKS).last().unwrap_or_default()
}

fn program_stamp(path: &Path) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok()?;
    let is_program = metadata.is_file() && metadata.mode() & 0o111 != 0 && metadata.size() > 0;
    is_program.then(|| Stamp::of(&metadata))
}

fn fingerprint_at(path: &Path, size: u64) -> Option<u64> {
    fingerprint(&files::open_regular(path).ok()?, size)
}

fn fingerprint(file: &File, size: u64) -> Option<u64> {
    let mut sample = vec![0; usize::try_from(size.min(SAMPLE)).ok()?];
    let mut hasher = DefaultHasher::new();
    for offset in [Some(0), size.checked_sub(SAMPLE)].into_iter().flatten() {
        file.read_exact_at(&mut sample, offset).ok()?;
        hasher.write(&sample);
    }
    Some(hasher.finish())
}
