//! Every raw system call, behind a safe function. Everything above this module is safe Rust.
//!
//! Only what `nix` lacks is here. For example, `ptrace::resume` exists because `nix` cannot deliver a
//! real-time signal. What differs between processors is in `arch`.

pub mod channel;
pub mod exit;
pub mod inherited;
pub mod maps;
pub mod pidfd;
pub mod process;
pub mod ptrace;
pub mod seccomp;
pub mod signal;
pub mod terminal;
pub mod trace;

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
pub mod arch;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

/// `arch` values of `seccomp_data`, from `linux/audit.h`.
const AUDIT_ARCH_64BIT: u32 = 0x8000_0000;

/// A system call as the filter or a tracer reports it.
#[derive(Clone, Copy, Debug)]
pub struct Syscall {
    pub audit_arch: u32,
    pub number: i32,
    pub args: [u64; 6],
}

impl Syscall {
    /// The size of a pointer in the calling convention that was used.
    pub fn pointer_size(&self) -> usize {
        let narrow = self.audit_arch & AUDIT_ARCH_64BIT == 0 || self.number & X32_BIT != 0;
        if narrow { 4 } else { 8 }
    }

    /// An `int` argument; the kernel ignores the register's upper half.
    pub fn int(&self, index: usize) -> i32 {
        let [a, b, c, d, ..] = self.args[index].to_le_bytes();
        i32::from_le_bytes([a, b, c, d])
    }

    /// The length in an `fallocate`. A 32-bit program passes it in two halves, the lower first.
    pub fn allocated_length(&self) -> u64 {
        let half = |index| u64::from(self.int(index).cast_unsigned());
        match self.audit_arch & AUDIT_ARCH_64BIT {
            0 => half(5) << 32 | half(4),
            _ => self.args[3],
        }
    }
}

/// Marks a system call number as belonging to the x32 ABI.
pub const X32_BIT: i32 = 0x4000_0000;

/// A call with this result is started again by the kernel, once the caller has passed through a
/// signal or a ptrace stop.
pub const ERESTARTNOINTR: i64 = 513;

/// When a call that a signal has cut short fails with EINTR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// If the handler lacks `SA_RESTART`.
    IfHandlerAsks,
    /// Even if the signal is ignored.
    Always,
}

/// A way of making system calls. A 64-bit machine also takes those of its 32-bit programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    X86_64,
    I386,
    X32,
    Aarch64,
    Arm,
}

impl Convention {
    pub fn audit_arch(self) -> u32 {
        match self {
            Self::X86_64 | Self::X32 => 0xc000_003e,
            Self::I386 => 0x4000_0003,
            Self::Aarch64 => 0xc000_00b7,
            Self::Arm => 0x4000_0028,
        }
    }

    pub fn of(audit_arch: u32, number: i32) -> Option<Self> {
        let is_used = |convention: &Self| {
            convention.audit_arch() == audit_arch
                && (*convention == Self::X32) == (number & X32_BIT != 0)
        };
        arch::CONVENTIONS.iter().copied().find(is_used)
    }
}

/// Has all threads share one heap. Setting up a second one would slow the start by more than it saves.
fn share_one_heap() {
    // SAFETY: this only sets an option.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Gives freed memory back to the kernel, which glibc does not do below the top of its heap.
pub fn release_free_memory() {
    // SAFETY: the call takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// # Safety
/// `result` must come from a system call that returns a new descriptor.
unsafe fn new_descriptor(result: libc::c_long) -> io::Result<OwnedFd> {
    let fd = RawFd::try_from(check(result)?).map_err(io::Error::other)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}
