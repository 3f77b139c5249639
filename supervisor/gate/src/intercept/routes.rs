//! Which system calls reach the supervisor, and what each of them is.

use execgate_policy::WatchedSignals;
use libc::sock_filter;

use super::filter::{ArgumentTest, FilterRule, NO, Numbers, compose};
use crate::nesting::MARKER;
use crate::proc::file_syscall::{CHANGING_FLAGS, FileSyscall, LastLink, PathOperand};
use crate::proc::privileges::Privileges;
use crate::proc::subvolumes;
use crate::sys::{Convention, Syscall, arch};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Routed {
    Exec {
        at_folder: bool,
    },
    /// A request from an execgate inside this one, in the form of an `execveat`.
    Request,
    Kill,
    File(FileSyscall),
    /// After it paths can mean other files.
    ChangeRoot,
    /// The same, and it fails if we hold one of the mount's files or folders.
    Unmount,
    /// After these two, a supervisor without `CAP_SYS_PTRACE` could no longer attach.
    Undumpable,
    ChangeIds,
    /// These two are for `restart.rs`.
    SetHandler,
    Trace,
}

struct Route {
    #[cfg_attr(not(test), expect(dead_code, reason = "the numbers are tested by it"))]
    name: &'static str,
    numbers: Numbers,
    tests: &'static [ArgumentTest],
    routed: Routed,
}

const fn route(name: &'static str, numbers: [i16; 5], routed: Routed) -> Route {
    Route {
        name,
        numbers: Numbers(numbers),
        tests: &[],
        routed,
    }
}

impl Route {
    const fn when(self, tests: &'static [ArgumentTest]) -> Self {
        Self { tests, ..self }
    }
}

/// The numbers are those of x86-64, i386, x32, aarch64 and arm. Rows with tests come first, which
/// lets the filter share one ending among the rest.
#[rustfmt::skip]
static ROUTES: &[Route] = {
    use FileSyscall::*;
    use LastLink::*;
    use PathOperand::*;
    use Routed::*;
    &[
        route("openat",             [257, 295, 257, 56, 322],   File(Open(At(0), 2))).when(CHANGES_BY_THIRD),
        route("open",               [2, 5, 2, NO, 5],           File(Open(Path(0), 1))).when(CHANGES_BY_SECOND),
        route("open_by_handle_at",  [304, 342, 304, 265, 371],  File(OpenByHandle)).when(CHANGES_BY_THIRD),
        route("ioctl",              [16, 54, 514, 29, 54],      File(Subvolume)).when(ON_SUBVOLUME),
        route("rt_sigaction",       [13, 174, 512, 134, 174],   SetHandler).when(UNASKED_SIGNAL),
        route("kill",               [62, 37, 62, 129, 37],      Kill),
        route("prctl",              [157, 172, 157, 167, 172],  Undumpable).when(CLEARS_DUMPABLE),
        route("ptrace",             [101, 26, 521, 117, 26],    Trace).when(STARTS_TRACING),
        route("execve",             [59, 11, 520, 221, 11],     Exec { at_folder: false }),
        route("execveat",           [322, 358, 545, 281, 387],  Exec { at_folder: true }),
        route("openat2",            [437, 437, 437, 437, 437],  File(OpenHow)),
        route("creat",              [85, 8, 85, NO, 8],         File(Creat)),
        route("truncate",           [76, 92, 76, 45, 92],       File(Truncate(Path(0)))),
        route("truncate64",         [NO, 193, NO, NO, 193],     File(Truncate(Path(0)))),
        route("ftruncate",          [77, 93, 77, 46, 93],       File(Truncate(Descriptor))),
        route("ftruncate64",        [NO, 194, NO, NO, 194],     File(Truncate(Descriptor))),
        route("fallocate",          [285, 324, 285, 47, 352],   File(Allocate)),
        route("unlink",             [87, 10, 87, NO, 10],       File(Remove(Path(0)))),
        route("unlinkat",           [263, 301, 263, 35, 328],   File(Remove(At(0)))),
        route("rmdir",              [84, 40, 84, NO, 40],       File(Remove(Path(0)))),
        route("rename",             [82, 38, 82, NO, 38],       File(Rename(Path(0), Path(1), None))),
        route("renameat",           [264, 302, 264, 38, 329],   File(Rename(At(0), At(2), None))),
        route("renameat2",          [316, 353, 316, 276, 382],  File(Rename(At(0), At(2), Some(4)))),
        route("link",               [86, 9, 86, NO, 9],         File(Link(Path(0), Path(1), None))),
        route("linkat",             [265, 303, 265, 37, 330],   File(Link(At(0), At(2), Some(4)))),
        route("symlink",            [88, 83, 88, NO, 83],       File(Symlink(Path(1)))),
        route("symlinkat",          [266, 304, 266, 36, 331],   File(Symlink(At(1)))),
        route("mkdir",              [83, 39, 83, NO, 39],       File(Make(Path(0)))),
        route("mkdirat",            [258, 296, 258, 34, 323],   File(Make(At(0)))),
        route("mknod",              [133, 14, 133, NO, 14],     File(Make(Path(0)))),
        route("mknodat",            [259, 297, 259, 33, 324],   File(Make(At(0)))),
        route("chmod",              [90, 15, 90, NO, 15],       File(SetAccess(Path(0), Followed))),
        route("fchmod",             [91, 94, 91, 52, 94],       File(SetAccess(Descriptor, Followed))),
        route("fchmodat",           [268, 306, 268, 53, 333],   File(SetAccess(At(0), Followed))),
        route("fchmodat2",          [452, 452, 452, 452, 452],  File(SetAccess(At(0), ByFlags(3)))),
        route("chown",              [92, 182, 92, NO, 182],     File(SetAccess(Path(0), Followed))),
        route("chown32",            [NO, 212, NO, NO, 212],     File(SetAccess(Path(0), Followed))),
        route("lchown",             [94, 16, 94, NO, 16],       File(SetAccess(Path(0), NotFollowed))),
        route("lchown32",           [NO, 198, NO, NO, 198],     File(SetAccess(Path(0), NotFollowed))),
        route("fchown",             [93, 95, 93, 55, 95],       File(SetAccess(Descriptor, Followed))),
        route("fchown32",           [NO, 207, NO, NO, 207],     File(SetAccess(Descriptor, Followed))),
        route("fchownat",           [260, 298, 260, 54, 325],   File(SetAccess(At(0), ByFlags(4)))),
        route("setxattr",           [188, 226, 188, 5, 226],    File(SetAttribute(Path(0), Followed, 1))),
        route("lsetxattr",          [189, 227, 189, 6, 227],    File(SetAttribute(Path(0), NotFollowed, 1))),
        route("fsetxattr",          [190, 228, 190, 7, 228],    File(SetAttribute(Descriptor, Followed, 1))),
        route("setxattrat",         [463, 463, 463, 463, 463],  File(SetAttribute(At(0), ByFlags(2), 3))),
        route("removexattr",        [197, 235, 197, 14, 235],   File(SetAttribute(Path(0), Followed, 1))),
        route("lremovexattr",       [198, 236, 198, 15, 236],   File(SetAttribute(Path(0), NotFollowed, 1))),
        route("fremovexattr",       [199, 237, 199, 16, 237],   File(SetAttribute(Descriptor, Followed, 1))),
        route("removexattrat",      [466, 466, 466, 466, 466],  File(SetAttribute(At(0), ByFlags(2), 3))),
        route("io_uring_setup",     [425, 425, 425, 425, 425],  File(SetUpRing)),
        route("unshare",            [272, 310, 272, 97, 337],   ChangeRoot),
        route("setns",              [308, 346, 308, 268, 375],  ChangeRoot),
        route("chroot",             [161, 61, 161, 51, 61],     ChangeRoot),
        route("pivot_root",         [155, 217, 155, 41, 218],   ChangeRoot),
        route("umount2",            [166, 52, 166, 39, 52],     Unmount),
        route("umount",             [NO, 22, NO, NO, NO],       Unmount),
        route("setuid",             [105, 23, 105, 146, 23],    ChangeIds),
        route("setgid",             [106, 46, 106, 144, 46],    ChangeIds),
        route("setreuid",           [113, 70, 113, 145, 70],    ChangeIds),
        route("setregid",           [114, 71, 114, 143, 71],    ChangeIds),
        route("setresuid",          [117, 164, 117, 147, 164],  ChangeIds),
        route("setresgid",          [119, 170, 119, 149, 170],  ChangeIds),
        route("setfsuid",           [122, 138, 122, 151, 138],  ChangeIds),
        route("setfsgid",           [123, 139, 123, 152, 139],  ChangeIds),
        route("setuid32",           [NO, 213, NO, NO, 213],     ChangeIds),
        route("setgid32",           [NO, 214, NO, NO, 214],     ChangeIds),
        route("setreuid32",         [NO, 203, NO, NO, 203],     ChangeIds),
        route("setregid32",         [NO, 204, NO, NO, 204],     ChangeIds),
        route("setresuid32",        [NO, 208, NO, NO, 208],     ChangeIds),
        route("setresgid32",        [NO, 210, NO, NO, 210],     ChangeIds),
        route("setfsuid32",         [NO, 215, NO, NO, 215],     ChangeIds),
        route("setfsgid32",         [NO, 216, NO, NO, 216],     ChangeIds),
    ]
};

pub const EXECVE: Numbers = Numbers([59, 11, 520, 221, 11]);
pub const WRITE: Numbers = Numbers([1, 4, 1, 64, 4]);
pub const EXIT_GROUP: Numbers = Numbers([231, 252, 231, 94, 248]);
const SECCOMP: Numbers = Numbers([317, 354, 317, 277, 383]);
const CLONE: Numbers = Numbers([56, 120, 56, 220, 120]);
const CLONE3: Numbers = Numbers([435, 435, 435, 435, 435]);

const fn one_of(argument: usize, values: &'static [i32]) -> ArgumentTest {
    ArgumentTest {
        argument,
        mask: u32::MAX,
        values,
        is_among: true,
    }
}

const fn none_of(argument: usize, values: &'static [i32]) -> ArgumentTest {
    ArgumentTest {
        is_among: false,
        ..one_of(argument, values)
    }
}

const fn any_bit(argument: usize, bits: i32) -> ArgumentTest {
    ArgumentTest {
        mask: bits.cast_unsigned(),
        ..none_of(argument, &[0])
    }
}

const CHANGES_BY_SECOND: &[ArgumentTest] = &[any_bit(1, CHANGING_FLAGS)];
const CHANGES_BY_THIRD: &[ArgumentTest] = &[any_bit(2, CHANGING_FLAGS)];
const ON_SUBVOLUME: &[ArgumentTest] = &[ArgumentTest {
    mask: subvolumes::REQUEST_BITS,
    ..one_of(1, subvolumes::REQUESTS)
}];
const TO_EVERYONE: &[ArgumentTest] = &[one_of(0, &[-1])];
const CLEARS_DUMPABLE: &[ArgumentTest] = &[one_of(0, &[libc::PR_SET_DUMPABLE]), one_of(1, &[0])];
/// `PTRACE_TRACEME`, `PTRACE_ATTACH` and `PTRACE_SEIZE`.
const STARTS_TRACING: &[ArgumentTest] = &[one_of(0, &[0, 16, 0x4206])];
/// `SECCOMP_FILTER_FLAG_NEW_LISTENER`.
const NEW_LISTENER: &[ArgumentTest] = &[any_bit(1, 1 << 3)];
const UNTRACED: &[ArgumentTest] = &[any_bit(0, libc::CLONE_UNTRACED)];
/// The C library's `SIGRTMIN`.
const FIRST_REAL_TIME: i32 = 34;
/// A new action for a signal that may keep coming: from children, timers, input and other programs.
/// Each costs a routed call in every `posix_spawn`, which resets them all. Those that ask a program
/// to end or stop come once, and nearly every shell and interpreter would be traced for them.
const UNASKED_SIGNAL: &[ArgumentTest] = &[
    none_of(1, &[0]),
    one_of(
        0,
        &[
            libc::SIGCHLD,
            libc::SIGALRM,
            libc::SIGVTALRM,
            libc::SIGPROF,
            libc::SIGIO,
            libc::SIGURG,
            libc::SIGWINCH,
            libc::SIGUSR1,
            libc::SIGUSR2,
            FIRST_REAL_TIME,
            FIRST_REAL_TIME + 1,
        ],
    ),
];

/// None for a call that no filter of ours routes.
pub fn classify(call: &Syscall) -> Option<Routed> {
    let convention = Convention::of(call.audit_arch, call.number)?;
    let route = ROUTES
        .iter()
        .find(|route| route.numbers.of(convention) == Some(call.number))?;
    if route.routed == (Routed::Exec { at_folder: true })
        && call.int(0) == MARKER
        && call.args[1] == 0
    {
        return Some(Routed::Request);
    }
    route
        .tests
        .iter()
        .all(|test| test.holds(call))
        .then_some(route.routed)
}

/// What decides which calls a tree's filter routes.
#[derive(Clone, Copy)]
pub struct Routing {
    pub signals: WatchedSignals,
    pub privileges: Privileges,
}

impl Routing {
    pub fn for_notify(self) -> Vec<sock_filter> {
        compose(&self.rules(libc::SECCOMP_RET_USER_NOTIF))
    }

    pub fn for_ptrace(self) -> Vec<sock_filter> {
        let mut rules = self.rules(libc::SECCOMP_RET_TRACE);
        // An untraced child could get a tracer of its own. A filter cannot read clone3's flags, and
        // callers fall back to clone when it is missing.
        rules.push(failing(CLONE, UNTRACED, libc::EPERM));
        rules.push(failing(CLONE3, &[], libc::ENOSYS));
        compose(&rules)
    }

    fn rules(self, action: u32) -> Vec<FilterRule> {
        let is_wanted = |route: &&Route| match route.routed {
            Routed::Exec { .. }
            | Routed::Request
            | Routed::File(_)
            | Routed::ChangeRoot
            | Routed::Unmount => true,
            Routed::Kill => self.signals != WatchedSignals::None,
            Routed::Undumpable => self.privileges.loses_undumpable(),
            Routed::ChangeIds => self.privileges.loses_other_users(),
            Routed::SetHandler | Routed::Trace => {
                arch::CAN_RESTART && action == libc::SECCOMP_RET_USER_NOTIF
            }
        };
        let routed = ROUTES
            .iter()
            .filter(is_wanted)
            .map(|route| route.rule(self.signals, action));
        // A later listener would outrank this one, and could approve execs once it is gone.
        routed
            .chain([failing(SECCOMP, NEW_LISTENER, libc::EBUSY)])
            .collect()
    }
}

/// The filter for a subtree whose policy watches more signals than the enclosing filter routes.
pub fn for_traced_signals(signals: WatchedSignals) -> Vec<sock_filter> {
    let kill = ROUTES.iter().filter(|route| route.routed == Routed::Kill);
    compose(
        &kill
            .map(|route| route.rule(signals, libc::SECCOMP_RET_TRACE))
            .collect::<Vec<_>>(),
    )
}

impl Route {
    fn rule(&self, signals: WatchedSignals, action: u32) -> FilterRule {
        let is_narrowed = self.routed == Routed::Kill && signals == WatchedSignals::ToEveryone;
        FilterRule {
            numbers: self.numbers,
            tests: if is_narrowed { TO_EVERYONE } else { self.tests },
            action,
        }
    }
}

fn failing(numbers: Numbers, tests: &'static [ArgumentTest], errno: i32) -> FilterRule {
    FilterRule {
        numbers,
        tests,
        action: libc::SECCOMP_RET_ERRNO | errno.cast_unsigned(),
    }
}

#[cfg(test)]
mod tests;
