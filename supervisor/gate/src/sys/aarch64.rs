//! Registers and machine code on aarch64.

use std::io;

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::{Convention, Interruption, Syscall, check};

pub const CONVENTIONS: &[Convention] = &[Convention::Aarch64, Convention::Arm];
pub const AUDIT_ARCH_NATIVE: u32 = 0xc000_00b7;

/// The calls that wait on several descriptors.
pub const SELECT_CALLS: &[libc::c_long] = &[libc::SYS_pselect6];
pub const POLL_CALLS: &[libc::c_long] = &[libc::SYS_ppoll];
pub const EPOLL_CALLS: &[libc::c_long] = &[libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2];

pub const TIMED_WAITS: &[libc::c_long] = &[libc::SYS_epoll_pwait];

const NT_ARM_SYSTEM_CALL: usize = 0x404;
/// The instruction that makes a system call.
const SVC: u32 = 0xd400_0001;

/// The result of the system call that a stopped tracee is returning from.
pub fn result(pid: Pid) -> io::Result<i32> {
    let [a, b, c, d, ..] = wide_result(pid)?.to_le_bytes();
    Ok(i32::from_le_bytes([a, b, c, d]))
}

/// The same for a native call, whose result can be an address.
pub fn wide_result(pid: Pid) -> io::Result<i64> {
    Ok(ptrace::getregs(pid)?.regs[0].cast_signed())
}

fn set_call_number(pid: Pid, mut number: i32) -> io::Result<()> {
    let set = libc::iovec {
        iov_base: (&raw mut number).cast(),
        iov_len: size_of::<i32>(),
    };
    // SAFETY: `set` describes `number`, which the kernel only reads.
    check(unsafe {
        libc::ptrace(
            libc::PTRACE_SETREGSET,
            pid.as_raw(),
            NT_ARM_SYSTEM_CALL,
            &set,
        )
    })?;
    Ok(())
}

/// Sets that result. At a seccomp stop, the call itself is skipped.
pub fn set_result(pid: Pid, result: i64) -> io::Result<()> {
    let mut registers = ptrace::getregs(pid)?;
    registers.regs[0] = result.cast_unsigned();
    ptrace::setregs(pid, registers)?;
    set_call_number(pid, -1)
}

/// At a signal's stop, the call that the tracee makes next if no handler runs. The kernel has wound a
/// call back like this if the signal has cut it short.
pub fn wound_back(pid: Pid) -> Option<Syscall> {
    let at = super::ptrace::position(pid).ok()?;
    let word = ptrace::read(pid, at.instruction as ptrace::AddressType).ok()?;
    if at.audit_arch != AUDIT_ARCH_NATIVE || !word.to_le_bytes().starts_with(&SVC.to_le_bytes()) {
        return None;
    }
    let registers = ptrace::getregs(pid).ok()?.regs;
    Some(Syscall {
        audit_arch: at.audit_arch,
        number: i32::try_from(registers[8]).ok()?,
        args: *registers.first_chunk()?,
    })
}

/// Always None. A call that has failed with EINTR has lost its first argument to that result.
pub fn interrupted(_pid: Pid) -> Option<(Syscall, Interruption)> {
    None
}

pub fn restart(_pid: Pid, _even_if_handled: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn set_fourth_argument(_pid: Pid, _value: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// This type has no values. A call cannot be repeated on aarch64, because its result overwrites its
/// first argument.
#[derive(Clone, Copy)]
pub enum Returned {}

impl Returned {
    pub fn with_count(_pid: Pid) -> Option<(Self, u64)> {
        None
    }

    pub fn call(&self) -> Syscall {
        match *self {}
    }

    pub fn call_again(&self, _pid: Pid, _number: libc::c_long, _args: [u64; 6]) -> io::Result<()> {
        match *self {}
    }

    pub fn end(&self, _pid: Pid, _result: u64) -> io::Result<()> {
        match *self {}
    }
}

/// Machine code that makes one system call, or None for a convention that has no encoder.
pub fn encode_call(audit_arch: u32, number: i32, args: [u64; 3]) -> Option<Vec<u8>> {
    const MOVZ: u32 = 0xd280_0000;
    const MOVK: u32 = 0xf280_0000;
    if audit_arch != AUDIT_ARCH_NATIVE {
        return None;
    }
    let values = (0..).zip(args).chain([(8, u64::try_from(number).ok()?)]);
    let loads = values.flat_map(|(register, value): (u32, u64)| {
        (0..4).filter_map(move |part: u32| {
            let bits = u32::try_from((value >> (16 * part)) & 0xffff).ok()?;
            let opcode = if part == 0 { MOVZ } else { MOVK };
            (part == 0 || bits != 0).then_some(opcode | part << 21 | bits << 5 | register)
        })
    });
    Some(loads.chain([SVC]).flat_map(u32::to_le_bytes).collect())
}

/// The registers of a tracee that is about to make a system call.
pub struct Interposed(libc::user_regs_struct);

impl Interposed {
    /// At an entry stop, makes the tracee call `number` in place of its own call.
    pub fn begin(pid: Pid, number: libc::c_long, args: [u64; 6]) -> io::Result<Self> {
        let own = ptrace::getregs(pid)?;
        let mut registers = own;
        registers.regs[..6].copy_from_slice(&args);
        ptrace::setregs(pid, registers)?;
        set_call_number(pid, i32::try_from(number).map_err(io::Error::other)?)?;
        Ok(Self(own))
    }

    /// At the exit stop, winds the tracee back so that its own call comes next.
    pub fn end(&self, pid: Pid) -> io::Result<()> {
        let mut registers = self.0;
        registers.pc -= 4;
        Ok(ptrace::setregs(pid, registers)?)
    }

    /// At the exit stop, has the tracee's own call return `result` without being made.
    pub fn skip(&self, pid: Pid, result: i64) -> io::Result<()> {
        let mut registers = self.0;
        registers.regs[0] = result.cast_unsigned();
        Ok(ptrace::setregs(pid, registers)?)
    }
}
