//! Has a refused caller print the reason itself, where the supervisor cannot reach its stderr.
//!
//! That is so for a socket, a file or another user's pipe in a container that withholds `pidfd_getfd`.
//! The caller is stopped as it enters its call, and makes three others in its place: `mmap` for the
//! text, a write, and `munmap`. Then its own call fails. Its stack is not used, because Go's have no
//! room to spare. Its signals are blocked meanwhile, so that no handler makes calls in between.

use std::fs::{self, FileType};
use std::io;
use std::os::unix::fs::FileTypeExt;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::tracees::{Tracee, TraceeState};
use crate::proc::process;
use crate::proc::stderr::whole_line;
use crate::sys::{arch, ptrace};

/// The text follows an `iovec` that points to it.
const VECTOR_BYTES: u64 = 16;

pub struct Telling {
    text: String,
    errno: Errno,
    kind: FileType,
    next: Step,
    /// The caller's own call, while it makes one of ours.
    own_call: Option<arch::Interposed>,
}

/// The later two have the mapping's address.
#[derive(Clone, Copy)]
enum Step {
    Map,
    Write(u64),
    Unmap(u64),
}

impl Telling {
    /// None if a write to the caller's stderr could keep it waiting.
    pub fn new(thread: Pid, line: &str, errno: Errno) -> Option<Self> {
        let kind = fs::metadata(process::file(thread, "fd/2"))
            .ok()?
            .file_type();
        (kind.is_socket() || kind.is_file() || kind.is_fifo()).then(|| Self {
            text: whole_line(line),
            errno,
            kind,
            next: Step::Map,
            own_call: None,
        })
    }

    fn call(&self) -> (libc::c_long, [u64; 6]) {
        let (length, bits) = (self.text.len() as u64, |bits: i32| {
            bits.cast_unsigned().into()
        });
        let private = bits(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let gently = bits(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
        match self.next {
            Step::Map => (
                libc::SYS_mmap,
                [
                    0,
                    VECTOR_BYTES + length,
                    bits(libc::PROT_READ | libc::PROT_WRITE),
                    private,
                    u64::MAX,
                    0,
                ],
            ),
            Step::Write(at) if self.kind.is_socket() => (
                libc::SYS_sendto,
                [2, at + VECTOR_BYTES, length, gently, 0, 0],
            ),
            // On older kernels, no other write to a pipe can be told not to wait.
            Step::Write(at) if self.kind.is_fifo() => (
                libc::SYS_vmsplice,
                [2, at, 1, libc::SPLICE_F_NONBLOCK.into(), 0, 0],
            ),
            Step::Write(at) => (libc::SYS_write, [2, at + VECTOR_BYTES, length, 0, 0, 0]),
            Step::Unmap(at) => (libc::SYS_munmap, [at, VECTOR_BYTES + length, 0, 0, 0, 0]),
        }
    }

    fn content(&self, at: u64) -> Vec<u8> {
        let vector = [at + VECTOR_BYTES, self.text.len() as u64].map(u64::to_ne_bytes);
        [vector.as_flattened(), self.text.as_bytes()].concat()
    }

    /// Returns whether more calls follow.
    fn advance(&mut self, pid: Pid) -> io::Result<bool> {
        let failure = -i64::from(self.errno as i32);
        let Some(own_call) = self.own_call.take() else {
            if ptrace::position(pid)?.audit_arch != arch::AUDIT_ARCH_NATIVE {
                return arch::set_result(pid, failure).map(|()| false);
            }
            let (number, args) = self.call();
            self.own_call = Some(arch::Interposed::begin(pid, number, args)?);
            return Ok(true);
        };
        self.next = match (self.next, u64::try_from(arch::wide_result(pid)?)) {
            (Step::Map, Ok(at)) if ptrace::poke(pid, at, &self.content(at)).is_ok() => {
                Step::Write(at)
            }
            (Step::Map, Ok(at)) | (Step::Write(at), _) => Step::Unmap(at),
            (Step::Map, Err(_)) | (Step::Unmap(_), _) => {
                return own_call.skip(pid, failure).map(|()| false);
            }
        };
        own_call.end(pid).map(|()| true)
    }
}

/// At the stops before and after each call. These requests fail only for a tracee that has been killed.
pub fn on_syscall_stop(tracee: &mut Tracee, pid: Pid) {
    tracee.block_signals(pid, u64::MAX);
    if let TraceeState::Telling(telling) = &mut tracee.state
        && !telling.advance(pid).unwrap_or(false)
    {
        tracee.unblock_signals(pid);
        tracee.state = TraceeState::Running;
    }
}
