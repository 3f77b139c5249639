//! Checks what the build machine's libseccomp has compiled against the table.

use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_TRACE, SECCOMP_RET_USER_NOTIF};

use super::*;
use crate::sys::{X32_BIT, arch};

/// The name that the kernel's own tables give to a call. They come from the `syscalls` crate, which
/// lacks x32. That convention has the numbers of x86-64, except for its own calls from 512 on.
fn name_of(convention: Convention, number: i32) -> Option<&'static str> {
    const X32_OWN: [(usize, &str); 7] = [
        (512, "rt_sigaction"),
        (514, "ioctl"),
        (520, "execve"),
        (521, "ptrace"),
        (524, "rt_sigqueueinfo"),
        (536, "rt_tgsigqueueinfo"),
        (545, "execveat"),
    ];
    let number = usize::try_from(number & !X32_BIT).unwrap();
    let x86_64 = syscalls::x86_64::Sysno::new(number).map(|call| call.name());
    match convention {
        Convention::X86_64 => x86_64,
        Convention::X32 => match X32_OWN.iter().find(|own| own.0 == number) {
            Some(own) => Some(own.1),
            None => x86_64.filter(|&name| X32_OWN.iter().all(|own| own.1 != name)),
        },
        Convention::I386 => syscalls::x86::Sysno::new(number).map(|call| call.name()),
        Convention::Aarch64 => syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
        Convention::Arm => syscalls::arm::Sysno::new(number).map(|call| call.name()),
    }
}

fn every_number() -> impl Iterator<Item = (Convention, i32)> {
    arch::CONVENTIONS.iter().flat_map(|&convention| {
        let first = if convention == Convention::X32 {
            X32_BIT
        } else {
            0
        };
        (first..first + 600).map(move |number| (convention, number))
    })
}

/// Runs a filter as the kernel would. Without arguments it gives None if the filter reads one, which
/// is how the kernel finds the calls that it can allow without running the filter.
fn run(
    program: &[sock_filter],
    audit_arch: u32,
    number: i32,
    args: Option<[u64; 6]>,
) -> Option<u32> {
    let (mut at, mut value) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = program[at];
        let jump = |holds| usize::from(if holds { jt } else { jf });
        at += 1;
        match code {
            0x20 if k == 0 => value = number.cast_unsigned(),
            0x20 if k == 4 => value = audit_arch,
            0x20 => {
                value =
                    u32::try_from(args?[k as usize / 8 - 2] >> (k % 8 * 8) & 0xffff_ffff).unwrap()
            }
            0x54 => value &= k,
            0x05 => at += k as usize,
            0x15 => at += jump(value == k),
            0x25 => at += jump(value > k),
            0x35 => at += jump(value >= k),
            0x06 => return Some(k),
            other => panic!("instruction {other:#x}"),
        }
    }
}

/// What the filter of a tree has to do with a call, where `action` sends it to the supervisor.
fn expected(action: u32, extras: Extras, name: Option<&str>, call: &Syscall) -> u32 {
    let is_traced = action == SECCOMP_RET_TRACE;
    let failure = |errno: i32| SECCOMP_RET_ERRNO | errno.cast_unsigned();
    match (classify(call), name) {
        (Some(Routed::Signal(SignalSyscall::Kill)), _)
            if !extras.every_kill && call.int(0) != -1 && !can_end_or_stop(call.int(1)) =>
        {
            SECCOMP_RET_ALLOW
        }
        (Some(Routed::File(FileSyscall::Open(_, at))), _)
            if !extras.reads && call.int(at) & CHANGING_FLAGS == 0 =>
        {
            SECCOMP_RET_ALLOW
        }
        (Some(Routed::ChangeIds), _) if !extras.id_changes => SECCOMP_RET_ALLOW,
        (Some(Routed::SetHandler | Routed::Trace), _) if is_traced => SECCOMP_RET_ALLOW,
        (Some(_), _) => action,
        (None, Some("seccomp")) if call.args[1] & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 => {
            failure(libc::EBUSY)
        }
        (None, Some("clone")) if is_traced && call.int(0) & libc::CLONE_UNTRACED != 0 => {
            failure(libc::EPERM)
        }
        (None, Some("clone3")) if is_traced => failure(libc::ENOSYS),
        (None, _) => SECCOMP_RET_ALLOW,
    }
}

#[test]
fn the_numbers_are_the_kernels() {
    for (convention, number) in every_number() {
        let name = name_of(convention, number);
        let row = ROUTES.iter().position(|route| Some(route.name) == name);
        assert_eq!(
            row_of(convention, number),
            row,
            "{name:?} in {convention:?}"
        );
        for (own, numbers) in [
            ("execve", EXECVE),
            ("write", WRITE),
            ("exit_group", EXIT_GROUP),
        ] {
            assert_eq!(numbers.of(convention) == Some(number), name == Some(own));
        }
    }
}

#[test]
fn a_filter_routes_what_is_classified_and_reads_no_argument_of_other_calls() {
    let small = (0..40).chain([63, 65, 0o100, 0o1000, 0x4206, 0x80_0000, 0xffff_ffff]);
    let only_finding = [libc::O_PATH, libc::O_DIRECTORY].map(|flag| flag.cast_unsigned().into());
    let ioctls = subvolume::REQUESTS
        .iter()
        .map(|&request| 0x5000_0000 | u64::from(request.cast_unsigned()));
    let values: Vec<u64> = small
        .chain(only_finding)
        .chain(ioctls)
        .chain([1 << 32, 1 << 32 | 17, u64::MAX])
        .collect();
    let pairs = || {
        values
            .iter()
            .flat_map(|&a| values.iter().map(move |&b| (a, b)))
    };
    for variant in 0..8 {
        let [every_kill, id_changes, reads] = [1, 2, 4].map(|bit| variant & bit != 0);
        let extras = Extras {
            every_kill,
            id_changes,
            reads,
        };
        for (program, action) in [
            (notify_filter(extras), SECCOMP_RET_USER_NOTIF),
            (ptrace_filter(extras), SECCOMP_RET_TRACE),
        ] {
            assert_eq!(
                run(program, 7, 0, None),
                Some(libc::SECCOMP_RET_KILL_PROCESS)
            );
            for (convention, number) in every_number() {
                let (audit_arch, name) = (convention.audit_arch(), name_of(convention, number));
                let call = |args| Syscall {
                    audit_arch,
                    number,
                    args,
                };
                let has_tests = matches!(name, Some("kill" | "seccomp" | "clone"))
                    || row_of(convention, number).is_some_and(|row| !ROUTES[row].tests.is_empty());
                if !has_tests {
                    let wanted = expected(action, extras, name, &call([0; 6]));
                    assert_eq!(
                        run(program, audit_arch, number, None),
                        Some(wanted),
                        "{name:?}"
                    );
                    continue;
                }
                for args in pairs().flat_map(|(a, b)| [[a, b, 0, 0, 0, 0], [0, a, b, 0, 0, 0]]) {
                    let wanted = expected(action, extras, name, &call(args));
                    assert_eq!(
                        run(program, audit_arch, number, Some(args)),
                        Some(wanted),
                        "{name:?} {args:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn an_inner_filter_routes_only_kill() {
    for (convention, number) in every_number() {
        let wanted = match name_of(convention, number) {
            Some("kill") => SECCOMP_RET_TRACE,
            _ => SECCOMP_RET_ALLOW,
        };
        assert_eq!(
            run(TRACED_KILLS, convention.audit_arch(), number, None),
            Some(wanted)
        );
    }
}
