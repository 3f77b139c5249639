use super::*;

/// The `syscalls` crate has the kernel's tables. x32 differs from x86-64 only from 512 on.
#[test]
fn the_numbers_are_the_kernels() {
    let routed = ROUTES.iter().map(|route| (route.name, route.numbers));
    let others = [
        ("execve", EXECVE),
        ("write", WRITE),
        ("exit_group", EXIT_GROUP),
        ("seccomp", SECCOMP),
        ("clone", CLONE),
        ("clone3", CLONE3),
    ];
    for (name, numbers) in routed.chain(others) {
        let known = [
            (
                Convention::X86_64,
                name.parse().map(|call: syscalls::x86_64::Sysno| call.id()),
            ),
            (
                Convention::I386,
                name.parse().map(|call: syscalls::x86::Sysno| call.id()),
            ),
            (
                Convention::Aarch64,
                name.parse().map(|call: syscalls::aarch64::Sysno| call.id()),
            ),
            (
                Convention::Arm,
                name.parse().map(|call: syscalls::arm::Sysno| call.id()),
            ),
        ];
        for (convention, number) in known {
            assert_eq!(
                numbers.of(convention),
                number.ok(),
                "{name} in {convention:?}"
            );
        }
        let [native, _, x32, ..] = numbers.0;
        assert!(x32 == native || x32 >= 512, "{name} in x32");
    }
}

/// Runs a filter as the kernel would.
fn action(program: &[sock_filter], call: &Syscall) -> u32 {
    let (mut at, mut value) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = program[at];
        at += 1;
        match u32::from(code) {
            0x20 if k == 0 => value = call.number.cast_unsigned(),
            0x20 if k == 4 => value = call.audit_arch,
            0x20 => value = call.int((k as usize - 16) / 8).cast_unsigned(),
            0x54 => value &= k,
            0x05 => at += k as usize,
            0x15 => at += usize::from(if value == k { jt } else { jf }),
            0x35 => at += usize::from(if value >= k { jt } else { jf }),
            0x06 => return k,
            other => panic!("instruction {other:#x}"),
        }
    }
}

/// Composing panics at a jump that is too long.
#[test]
fn the_largest_ptrace_filter_can_be_loaded() {
    let routing = Routing {
        signals: WatchedSignals::ToEveryone,
        privileges: Privileges::ROOT_IN_A_CONTAINER,
    };
    assert!(routing.for_ptrace().len() <= libc::BPF_MAXINSNS as usize);
}

#[test]
fn a_filter_routes_exactly_what_is_classified() {
    let routing = Routing {
        signals: WatchedSignals::All,
        privileges: Privileges::ROOT_IN_A_CONTAINER,
    };
    let program = routing.for_notify();
    let values = [
        0,
        1,
        2,
        4,
        8,
        16,
        17,
        0o100,
        0o1000,
        0x4206,
        0x5000_940f,
        0x4004_9409,
        u64::MAX,
    ];
    let mut routed = 0;
    for &convention in arch::CONVENTIONS {
        let numbers = (0..600).filter_map(|number| Numbers([number; 5]).of(convention));
        for (number, (first, rest)) in numbers.flat_map(|number| {
            values
                .into_iter()
                .flat_map(move |a| values.map(|b| (number, (a, b))))
        }) {
            let call = Syscall {
                audit_arch: convention.audit_arch(),
                number,
                args: [first, rest, rest, 0, 0, 0],
            };
            let is_wanted = classify(&call).is_some_and(|routed| {
                arch::CAN_RESTART || !matches!(routed, Routed::SetHandler | Routed::Trace)
            });
            let expected = match is_wanted {
                true => libc::SECCOMP_RET_USER_NOTIF,
                false if SECCOMP.of(convention) == Some(number) && rest & 8 != 0 => {
                    libc::SECCOMP_RET_ERRNO | libc::EBUSY.cast_unsigned()
                }
                false => libc::SECCOMP_RET_ALLOW,
            };
            assert_eq!(action(&program, &call), expected, "{call:?}");
            routed += usize::from(is_wanted);
        }
    }
    assert!(routed > ROUTES.len());
    let foreign = Syscall {
        audit_arch: 7,
        number: 0,
        args: [0; 6],
    };
    assert_eq!(action(&program, &foreign), libc::SECCOMP_RET_KILL_PROCESS);
}
