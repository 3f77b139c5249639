//! Registers and machine code on x86-64, and for the 32-bit programs that run there.

use std::io;

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::X32_BIT;

const AUDIT_ARCH_I386: u32 = 0x4000_0003;
pub const AUDIT_ARCH_NATIVE: u32 = 0xc000_003e;

/// The calls that wait on several descriptors.
pub const SELECT_CALLS: &[libc::c_long] = &[libc::SYS_select, libc::SYS_pselect6];
pub const POLL_CALLS: &[libc::c_long] = &[libc::SYS_poll, libc::SYS_ppoll];
pub const EPOLL_CALLS: &[libc::c_long] = &[
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
];

/// Kernel-internal results, visible only to a tracer: restart unless a handler without
/// `SA_RESTART` runs, and restart in any case.
const ERESTARTSYS: i32 = 512;
const ERESTARTNOINTR: i32 = 513;

/// The calling conventions that a process can use, named as libseccomp names them.
pub enum Convention {
    X8664,
    X86,
    X32,
}

pub fn convention(audit_arch: u32, number: i32) -> Convention {
    match audit_arch {
        AUDIT_ARCH_I386 => Convention::X86,
        _ if number & X32_BIT != 0 => Convention::X32,
        _ => Convention::X8664,
    }
}

/// The result of the system call that a stopped tracee is returning from.
pub fn result(pid: Pid) -> io::Result<i32> {
    let [a, b, c, d, ..] = ptrace::getregs(pid)?.rax.to_le_bytes();
    Ok(i32::from_le_bytes([a, b, c, d]))
}

/// Sets that result. At a seccomp stop, the call itself is skipped.
pub fn set_result(pid: Pid, result: i64) -> io::Result<()> {
    let mut registers = ptrace::getregs(pid)?;
    registers.orig_rax = u64::MAX;
    registers.rax = result.cast_unsigned();
    Ok(ptrace::setregs(pid, registers)?)
}

/// At a signal's stop, makes an interrupted exec start again instead of failing with EINTR.
pub fn restart_interrupted_exec(pid: Pid) -> io::Result<()> {
    let mut registers = ptrace::getregs(pid)?;
    let is_exec =
        [libc::SYS_execve, libc::SYS_execveat].contains(&registers.orig_rax.cast_signed());
    if is_exec && registers.rax.cast_signed() == i64::from(-ERESTARTSYS) {
        registers.rax = i64::from(-ERESTARTNOINTR).cast_unsigned();
        ptrace::setregs(pid, registers)?;
    }
    Ok(())
}

/// Machine code that makes one system call, or None for a convention that has no encoder.
pub fn encode_call(audit_arch: u32, number: i32, args: [u64; 3]) -> Option<Vec<u8>> {
    let mut code = vec![0xb8]; // mov eax
    code.extend(number.to_le_bytes());
    if audit_arch == AUDIT_ARCH_I386 {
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
    pub fn begin(pid: Pid, number: libc::c_long, args: [u64; 2]) -> io::Result<Self> {
        let own = ptrace::getregs(pid)?;
        let mut registers = own;
        registers.orig_rax = number.cast_unsigned();
        [registers.rdi, registers.rsi] = args;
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
}
