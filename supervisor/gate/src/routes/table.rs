//! The one table of the system calls that reach the supervisor.
//!
//! `build.rs` includes this file too, so it may use nothing else of the crate. The `libc` constants
//! in it have the same values on x86-64 and aarch64, so a cross build gets them right.

/// What a routed call is to the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routed {
    /// `at_folder` marks `execveat`, which also carries the requests of an inner execgate.
    Exec {
        at_folder: bool,
    },
    Signal(SignalSyscall),
    File(FileSyscall),
    /// After this call the caller's paths can mean other files.
    ChangeRoot,
    /// Paths change here too, and the call fails if we hold a file or folder of the mount open.
    Unmount,
    /// After this call a supervisor without `CAP_SYS_PTRACE` can no longer attach to the caller.
    Undumpable,
    /// A change of user or group, which has the same effect.
    ChangeIds,
    /// A new signal handler, which could make routed calls fail with EINTR.
    SetHandler,
    /// A debugger is about to attach, so the gate has to let go of its target.
    Trace,
}

/// How a system call says whom to signal. The signal is in the argument after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalSyscall {
    /// `kill`, which can also name a group. A filter may route only some of these: see `Extras`.
    Kill,
    /// A process's or thread's id, in the argument with this index.
    ToId(usize),
    /// A descriptor, in the first argument.
    ToDescriptor,
}

/// The arguments of a system call that name a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathOperand {
    /// A path, in the argument with this index.
    Path(usize),
    /// A folder's descriptor, and a path in the next argument.
    At(usize),
    /// A descriptor, in the first argument.
    Descriptor,
}

/// Whether a symlink at the end of a path stands for what it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastLink {
    Followed,
    NotFollowed,
    /// As the `AT_` flags in the argument with this index say.
    ByFlags(usize),
}

/// How a system call changes files. Flags are given by the index of their argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSyscall {
    Open(PathOperand, usize),
    /// `openat2`, whose flags are in memory.
    OpenHow,
    Creat,
    Truncate(PathOperand),
    Allocate,
    Remove(PathOperand),
    Rename(PathOperand, PathOperand, Option<usize>),
    Link(PathOperand, PathOperand, Option<usize>),
    /// `mkdir` or `mknod`.
    Make(PathOperand),
    Symlink(PathOperand),
    /// `chmod` or `chown`.
    SetAccess(PathOperand, LastLink),
    /// An extended attribute is set or removed. Its name is in the argument with this index.
    SetAttribute(PathOperand, LastLink, usize),
    /// An ioctl of [`subvolume::REQUESTS`].
    Subvolume,
    /// `io_uring_setup`. The gate does not see what is later done through the ring.
    SetUpRing,
    /// `open_by_handle_at`, which names no path.
    OpenByHandle,
}

pub struct Route {
    pub name: &'static str,
    /// Given only for a call that libseccomp 2.5.4 does not know. Calls as new as that have the same
    /// number on every architecture.
    #[allow(dead_code, reason = "only `build.rs` reads it")]
    pub number: Option<u32>,
    /// The call is routed only if all of these hold.
    pub tests: &'static [ArgumentTest],
    /// In a tree that has files to hide, it is also routed if this holds.
    pub reading: Option<ArgumentTest>,
    pub routed: Routed,
}

/// A test of the argument with the given index. All but `NotNull` look at its lower 32 bits.
#[derive(Clone, Copy)]
pub enum ArgumentTest {
    /// The bits under the mask are one of the values.
    OneOf(u8, u32, &'static [i32]),
    AnyBit(u8, i32),
    /// It is a signal that is in the set, whose lowest bit stands for signal 1.
    SignalIn(u8, u64),
    NotNull(u8),
    /// They are flags of `open` without `O_PATH` and `O_DIRECTORY`, whose value depends on the machine.
    OpensContent(u8),
}

const fn route(name: &'static str, routed: Routed) -> Route {
    Route {
        name,
        number: None,
        tests: &[],
        reading: None,
        routed,
    }
}

impl Route {
    const fn when(self, tests: &'static [ArgumentTest]) -> Self {
        Self { tests, ..self }
    }

    const fn or_reading(self, flags: u8) -> Self {
        Self {
            reading: Some(ArgumentTest::OpensContent(flags)),
            ..self
        }
    }

    const fn numbered(self, number: u32) -> Self {
        Self {
            number: Some(number),
            ..self
        }
    }
}

#[rustfmt::skip]
pub static ROUTES: &[Route] = {
    use FileSyscall::*;
    use LastLink::*;
    use PathOperand::*;
    use Routed::*;
    use SignalSyscall::*;
    &[
        route("openat",            File(Open(At(0), 2))).when(CHANGES_BY_THIRD).or_reading(2),
        route("open",              File(Open(Path(0), 1))).when(CHANGES_BY_SECOND).or_reading(1),
        route("open_by_handle_at", File(OpenByHandle)).when(CHANGES_BY_THIRD),
        route("ioctl",             File(Subvolume)).when(ON_SUBVOLUME),
        route("rt_sigaction",      SetHandler).when(UNASKED_SIGNAL),
        route("kill",              Signal(Kill)),
        route("rt_sigqueueinfo",   Signal(ToId(0))).when(HARMFUL_BY_SECOND),
        route("pidfd_send_signal", Signal(ToDescriptor)).when(HARMFUL_BY_SECOND),
        route("tkill",             Signal(ToId(0))).when(ENDING_BY_SECOND),
        route("tgkill",            Signal(ToId(1))).when(ENDING_BY_THIRD),
        route("rt_tgsigqueueinfo", Signal(ToId(1))).when(ENDING_BY_THIRD),
        route("prctl",             Undumpable).when(CLEARS_DUMPABLE),
        route("ptrace",            Trace).when(STARTS_TRACING),
        route("execve",            Exec { at_folder: false }),
        route("execveat",          Exec { at_folder: true }),
        route("openat2",           File(OpenHow)),
        route("creat",             File(Creat)),
        route("truncate",          File(Truncate(Path(0)))),
        route("truncate64",        File(Truncate(Path(0)))),
        route("ftruncate",         File(Truncate(Descriptor))),
        route("ftruncate64",       File(Truncate(Descriptor))),
        route("fallocate",         File(Allocate)),
        route("unlink",            File(Remove(Path(0)))),
        route("unlinkat",          File(Remove(At(0)))),
        route("rmdir",             File(Remove(Path(0)))),
        route("rename",            File(Rename(Path(0), Path(1), None))),
        route("renameat",          File(Rename(At(0), At(2), None))),
        route("renameat2",         File(Rename(At(0), At(2), Some(4)))),
        route("link",              File(Link(Path(0), Path(1), None))),
        route("linkat",            File(Link(At(0), At(2), Some(4)))),
        route("symlink",           File(Symlink(Path(1)))),
        route("symlinkat",         File(Symlink(At(1)))),
        route("mkdir",             File(Make(Path(0)))),
        route("mkdirat",           File(Make(At(0)))),
        route("mknod",             File(Make(Path(0)))),
        route("mknodat",           File(Make(At(0)))),
        route("chmod",             File(SetAccess(Path(0), Followed))),
        route("fchmod",            File(SetAccess(Descriptor, Followed))),
        route("fchmodat",          File(SetAccess(At(0), Followed))),
        route("fchmodat2",         File(SetAccess(At(0), ByFlags(3)))).numbered(452),
        route("chown",             File(SetAccess(Path(0), Followed))),
        route("chown32",           File(SetAccess(Path(0), Followed))),
        route("lchown",            File(SetAccess(Path(0), NotFollowed))),
        route("lchown32",          File(SetAccess(Path(0), NotFollowed))),
        route("fchown",            File(SetAccess(Descriptor, Followed))),
        route("fchown32",          File(SetAccess(Descriptor, Followed))),
        route("fchownat",          File(SetAccess(At(0), ByFlags(4)))),
        route("setxattr",          File(SetAttribute(Path(0), Followed, 1))),
        route("lsetxattr",         File(SetAttribute(Path(0), NotFollowed, 1))),
        route("fsetxattr",         File(SetAttribute(Descriptor, Followed, 1))),
        route("setxattrat",        File(SetAttribute(At(0), ByFlags(2), 3))).numbered(463),
        route("removexattr",       File(SetAttribute(Path(0), Followed, 1))),
        route("lremovexattr",      File(SetAttribute(Path(0), NotFollowed, 1))),
        route("fremovexattr",      File(SetAttribute(Descriptor, Followed, 1))),
        route("removexattrat",     File(SetAttribute(At(0), ByFlags(2), 3))).numbered(466),
        route("io_uring_setup",    File(SetUpRing)),
        route("unshare",           ChangeRoot),
        route("setns",             ChangeRoot),
        route("chroot",            ChangeRoot),
        route("pivot_root",        ChangeRoot),
        route("umount2",           Unmount),
        route("umount",            Unmount),
        route("setuid",            ChangeIds),
        route("setgid",            ChangeIds),
        route("setreuid",          ChangeIds),
        route("setregid",          ChangeIds),
        route("setresuid",         ChangeIds),
        route("setresgid",         ChangeIds),
        route("setfsuid",          ChangeIds),
        route("setfsgid",          ChangeIds),
        route("setuid32",          ChangeIds),
        route("setgid32",          ChangeIds),
        route("setreuid32",        ChangeIds),
        route("setregid32",        ChangeIds),
        route("setresuid32",       ChangeIds),
        route("setresgid32",       ChangeIds),
        route("setfsuid32",        ChangeIds),
        route("setfsgid32",        ChangeIds),
    ]
};

/// An `open` with none of these flags changes nothing.
pub const CHANGING_FLAGS: i32 = WRITING_FLAGS | libc::O_CREAT;
pub const WRITING_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_TRUNC;
pub const ALL_BITS: u32 = u32::MAX;

const CHANGES_BY_SECOND: &[ArgumentTest] = &[ArgumentTest::AnyBit(1, CHANGING_FLAGS)];
const CHANGES_BY_THIRD: &[ArgumentTest] = &[ArgumentTest::AnyBit(2, CHANGING_FLAGS)];
const ON_SUBVOLUME: &[ArgumentTest] = &[ArgumentTest::OneOf(
    1,
    subvolume::REQUEST_BITS,
    subvolume::REQUESTS,
)];
const CLEARS_DUMPABLE: &[ArgumentTest] = &[
    ArgumentTest::OneOf(0, ALL_BITS, &[libc::PR_SET_DUMPABLE]),
    ArgumentTest::OneOf(1, ALL_BITS, &[0]),
];
/// `PTRACE_TRACEME`, `PTRACE_ATTACH` and `PTRACE_SEIZE`.
const STARTS_TRACING: &[ArgumentTest] = &[ArgumentTest::OneOf(0, ALL_BITS, &[0, 16, 0x4206])];
const UNASKED_SIGNAL: &[ArgumentTest] = &[
    ArgumentTest::OneOf(0, ALL_BITS, RECURRING_SIGNALS),
    ArgumentTest::NotNull(1),
];

pub const HARMFUL_BY_SECOND: &[ArgumentTest] = &[ArgumentTest::SignalIn(1, HARMFUL_SIGNALS)];
const ENDING_BY_SECOND: &[ArgumentTest] = &[ArgumentTest::SignalIn(1, ENDING_SIGNALS)];
const ENDING_BY_THIRD: &[ArgumentTest] = &[ArgumentTest::SignalIn(2, ENDING_SIGNALS)];

/// The signals that end or stop a process that has no handler for them.
pub const HARMFUL_SIGNALS: u64 =
    !set_of(&[libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH]);
/// The signals that are sent in order to end or stop. Only these are routed when they are meant for
/// a thread, because runtimes send their own threads the others all the time, to collect garbage.
const ENDING_SIGNALS: u64 = set_of(&[
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGKILL,
    libc::SIGTERM,
    libc::SIGSTOP,
    libc::SIGTSTP,
]);

const fn set_of(signals: &[i32]) -> u64 {
    match signals {
        [] => 0,
        [first, rest @ ..] => 1 << (*first - 1) | set_of(rest),
    }
}

pub const fn is_in_set(signal: i32, set: u64) -> bool {
    matches!(signal, 1..=64) && set >> (signal - 1) & 1 == 1
}

/// The signals that may keep coming: from children, timers, input and other programs.
///
/// The list is short because `posix_spawn` resets every signal, which costs one routed call for each
/// entry. SIGINT, SIGTERM and their kin are left out. They come only once, and nearly every shell and
/// interpreter handles them, so all of those would have to be traced.
const RECURRING_SIGNALS: &[i32] = &[
    libc::SIGCHLD,
    libc::SIGALRM,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGIO,
    libc::SIGURG,
    libc::SIGWINCH,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGHUP,
    FIRST_REAL_TIME,
    FIRST_REAL_TIME + 1,
];
/// The C library's `SIGRTMIN`.
const FIRST_REAL_TIME: i32 = 34;

/// The ioctls that make and delete a subvolume, from `linux/btrfs.h` and `bcachefs_ioctl.h`.
pub mod subvolume {
    /// The bits of a request that hold its driver and its number. The rest is its argument's size.
    pub const REQUEST_BITS: u32 = 0xffff;
    pub const REQUESTS: &[i32] = &[
        BTRFS_SNAP_CREATE,
        BTRFS_SUBVOL_CREATE,
        BTRFS_SNAP_DESTROY,
        BTRFS_SNAP_CREATE_V2,
        BTRFS_SUBVOL_CREATE_V2,
        BTRFS_SNAP_DESTROY_V2,
        BCACHEFS_CREATE,
        BCACHEFS_DESTROY,
        BCACHEFS_CREATE_V2,
        BCACHEFS_DESTROY_V2,
    ];

    pub const BTRFS_SNAP_CREATE: i32 = 0x9401;
    pub const BTRFS_SUBVOL_CREATE: i32 = 0x940e;
    pub const BTRFS_SNAP_DESTROY: i32 = 0x940f;
    pub const BTRFS_SNAP_CREATE_V2: i32 = 0x9417;
    pub const BTRFS_SUBVOL_CREATE_V2: i32 = 0x9418;
    pub const BTRFS_SNAP_DESTROY_V2: i32 = 0x943f;
    pub const BCACHEFS_CREATE: i32 = 0xbc10;
    pub const BCACHEFS_DESTROY: i32 = 0xbc11;
    pub const BCACHEFS_CREATE_V2: i32 = 0xbc1d;
    pub const BCACHEFS_DESTROY_V2: i32 = 0xbc1e;
}
