//! Registers and machine code on x86-64, and for the 32-bit programs that run there.

use std::io;

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::{Convention, ERESTARTNOINTR, Interruption, Syscall};

pub const CONVENTIONS: &[Convention] = &[Convention::X86_64, Convention::X32, Convention::I386];
pub const AUDIT_ARCH_NATIVE: u32 = 0xc000_003e;

/// The calls that wait on several descriptors.
pub const SELECT_CALLS: &[libc::c_long] = &[libc::SYS_select, libc::SYS_pselect6];
pub const POLL_CALLS: &[libc::c_long] = &[libc::SYS_poll, libc::SYS_ppoll];
pub const EPOLL_CALLS: &[libc::c_long] = &[
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
];

/// The waits whose fourth argument is a time-out in milliseconds.
pub const TIMED_WAITS: &[libc::c_long] = &[libc::SYS_epoll_wait, libc::SYS_epoll_pwait];

/// Kernel-internal results, visible only to a tracer: restart unless a handler without
/// `SA_RESTART` runs, and restart unless any handler runs.
const ERESTARTSYS: i64 = 512;
const ERESTARTNOHAND: i64 = 514;

/// The result of the system call that a stopped tracee is returning from.
pub fn result(pid: Pid) -> io::Result<i32> {
    let [a, b, c, d, ..] = wide_result(pid)?.to_le_bytes();
    Ok(i32::from_le_bytes([a, b, c, d]))
}

/// The same for a native call, whose result can be an address.
pub fn wide_result(pid: Pid) -> io::Result<i64> {
    Ok(ptrace::getregs(pid)?.rax.cast_signed())
}

/// Sets that result. At a seccomp stop, the call itself is skipped.
pub fn set_result(pid: Pid, result: i64) -> io::Result<()> {
    let mut registers = ptrace::getregs(pid)?;
    registers.orig_rax = u64::MAX;
    registers.rax = result.cast_unsigned();
    Ok(ptrace::setregs(pid, registers)?)
}

/// At a signal's stop, the call that the signal has cut short, if any.
pub fn interrupted(pid: Pid) -> Option<(Syscall, Interruption)> {
    let r = ptrace::getregs(pid).ok()?;
    let how = match r.rax.cast_signed().wrapping_neg() {
        ERESTARTSYS => Interruption::IfHandlerAsks,
        result if result == i64::from(libc::EINTR) => Interruption::Always,
        _ => return None,
    };
    let audit_arch = super::ptrace::position(pid).ok()?.audit_arch;
    let call = Syscall {
        audit_arch,
        number: i32::try_from(r.orig_rax).ok()?,
        args: match audit_arch {
            AUDIT_ARCH_NATIVE => [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9],
            _ => [r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp].map(|arg| arg & 0xffff_ffff),
        },
    };
    Some((call, how))
}

/// Always None, since this kernel winds a call back only after the tracer's stop.
pub fn wound_back(_pid: Pid) -> Option<Syscall> {
    None
}

/// Makes that call start again: after any handler, or with `even_if_handled` false only if none runs.
pub fn restart(pid: Pid, even_if_handled: bool) -> io::Result<()> {
    let mut registers = ptrace::getregs(pid)?;
    let result = if even_if_handled {
        ERESTARTNOINTR
    } else {
        ERESTARTNOHAND
    };
    registers.rax = (-result).cast_unsigned();
    Ok(ptrace::setregs(pid, registers)?)
}

/// Sets the fourth argument of the call that a tracee is entering or leaving.
pub fn set_fourth_argument(pid: Pid, value: u64) -> io::Result<()> {
    let mut registers = ptrace::getregs(pid)?;
    registers.r10 = value;
    Ok(ptrace::setregs(pid, registers)?)
}

fn set_arguments(r: &mut libc::user_regs_struct, args: [u64; 6]) {
    [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9] = args;
}

/// The registers of a tracee that has just returned from a native system call.
#[derive(Clone, Copy)]
pub struct Returned(libc::user_regs_struct);

impl Returned {
    /// With the call's result, if that is above zero.
    pub fn with_count(pid: Pid) -> Option<(Self, u64)> {
        let r = ptrace::getregs(pid).ok()?;
        let is_counted = r.rax.cast_signed() > 0 && r.orig_rax.cast_signed() >= 0;
        let is_native =
            || super::ptrace::position(pid).is_ok_and(|at| at.audit_arch == AUDIT_ARCH_NATIVE);
        (is_counted && is_native()).then_some((Self(r), r.rax))
    }

    pub fn call(&self) -> Syscall {
        let r = &self.0;
        Syscall {
            audit_arch: AUDIT_ARCH_NATIVE,
            number: i32::try_from(r.orig_rax).unwrap_or(-1),
            args: [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9],
        }
    }

    /// Winds the tracee back to make the call `number`, with these arguments.
    pub fn call_again(&self, pid: Pid, number: libc::c_long, args: [u64; 6]) -> io::Result<()> {
        let mut registers = self.0;
        (registers.rip, registers.rax) = (registers.rip - 2, number.cast_unsigned());
        set_arguments(&mut registers, args);
        Ok(ptrace::setregs(pid, registers)?)
    }

    /// Has the first call return `result`.
    pub fn end(&self, pid: Pid, result: u64) -> io::Result<()> {
        Ok(ptrace::setregs(
            pid,
            libc::user_regs_struct {
                rax: result,
                ..self.0
            },
        )?)
    }
}

/// Machine code that makes one system call, or None for a convention that has no encoder.
pub fn encode_call(audit_arch: u32, number: i32, args: [u64; 3]) -> Option<Vec<u8>> {
    let mut code = vec![0xb8]; // mov eax
    code.extend(number.to_le_bytes());
    if audit_arch == Convention::I386.audit_arch() {
        // mov ebx, ecx, edx; int 0x80
        for (opcode, value) in [0xbb, 0xb9, 0xba].into_iter().zip(args) {
            code.push(opcode);
            code.extend(u32::try_from(value).ok()?.to_le_bytes());
        }
        code.extend([0xcd, 0x80]);
    } else {
        // movabs rdi, rsi, rdx; syscall
        for (opcode, value) in [0xbf, 0xbe, 0xba].into_iter().zip(args) {
            code.extend([0x48, opcode]);
            code.extend(value.to_le_bytes());
        }
        code.extend([0x0f, 0x05]);
    }
    Some(code)
}

/// The registers of a tracee that is about to make a system call.
pub struct Interposed(libc::user_regs_struct);

impl Interposed {
    /// At an entry stop, makes the tracee call `number` in place of its own call.
    pub fn begin(pid: Pid, number: libc::c_long, args: [u64; 6]) -> io::Result<Self> {
        let own = ptrace::getregs(pid)?;
        let mut registers = own;
        registers.orig_rax = number.cast_unsigned();
        set_arguments(&mut registers, args);
        ptrace::setregs(pid, registers)?;
        Ok(Self(own))
    }

    /// At the exit stop, winds the tracee back so that its own call comes next.
    pub fn end(&self, pid: Pid) -> io::Result<()> {
        let mut registers = self.0;
        registers.rip -= 2;
        registers.rax = registers.orig_rax;
        Ok(ptrace::setregs(pid, registers)?)
    }

    /// At the exit stop, has the tracee's own call return `result` without being made.
    pub fn skip(&self, pid: Pid, result: i64) -> io::Result<()> {
        let mut registers = self.0;
        registers.rax = result.cast_unsigned();
        Ok(ptrace::setregs(pid, registers)?)
    }
}
