//! Makes a freshly loaded process do something else before its first instruction.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;

use nix::unistd::Pid;

use crate::decide::shells::{Otherwise, Substitute};
use crate::proc::stderr::ForeignStderr;
use crate::routes::{EXECVE, EXIT_GROUP, Numbers, WRITE};
use crate::sys::ptrace::{self, CodePosition};
use crate::sys::trace::Harmless;
use crate::sys::{Convention, arch, exit, process, signal};

const POINTER: u64 = 8;
/// A program may use this many bytes below its stack pointer, so we write further down.
const RED_ZONE: u64 = 256;
/// With fewer, the shim would fail where the shell need not.
const DESCRIPTORS_OF_SHIM: u64 = 24;

/// Replaces the code at the tracee's next instruction. The pages are private, so no file changes.
fn make_calls(pid: Pid, at: &CodePosition, calls: &[(Numbers, [u64; 3])]) -> io::Result<()> {
    let encode = |(call, args): &(Numbers, _)| {
        let number = call.of(Convention::of(at.audit_arch, 0)?)?;
        arch::encode_call(at.audit_arch, number, *args)
    };
    let code: Option<Vec<_>> = calls.iter().map(encode).collect();
    ptrace::poke(
        pid,
        at.instruction,
        &code.ok_or(io::ErrorKind::Unsupported)?.concat(),
    )
}

/// Puts `bytes` on the stack below `top`, and returns their address.
fn push(pid: Pid, top: u64, bytes: &[u8]) -> io::Result<u64> {
    let address = top.saturating_sub(bytes.len() as u64 + POINTER) & !(POINTER - 1);
    ptrace::poke(pid, address, bytes)?;
    Ok(address)
}

/// Makes the stopped tracee print `line` and exit 126. Where that cannot be done, kills it.
pub fn refuse(pid: Pid, line: &str) {
    let text = format!("{line}\n");
    let injected = ptrace::position(pid).and_then(|at| {
        let address = push(pid, at.stack.saturating_sub(RED_ZONE), text.as_bytes())?;
        // SIGPIPE from a closed stderr must not change the exit status.
        ptrace::set_signal_mask(pid, 1 << (libc::SIGPIPE - 1))?;
        let write = (WRITE, [2, address, text.len() as u64]);
        let exit = (EXIT_GROUP, [exit::BLOCKED.into(), 0, 0]);
        make_calls(pid, &at, &[write, exit])
    });
    if let Err(error) = injected {
        tracing::debug!(%pid, ?error, "cannot make a refused process exit by itself");
        let told = ForeignStderr::of(pid).and_then(|stderr| stderr.tell(line));
        told.or_log("telling a process why it was refused");
        signal::send(pid, libc::SIGKILL).or_log("killing a refused process");
    }
}

/// Makes the tracee, stopped at its exec, exec again. On failure it is left as it was loaded.
pub fn substitute(pid: Pid, to: &Substitute) -> io::Result<()> {
    let at = ptrace::position(pid)?;
    if at.audit_arch != arch::AUDIT_ARCH_NATIVE {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let is_harness = matches!(to.otherwise, Otherwise::RunWarned(..));
    if !is_harness && process::descriptor_limit(pid).is_ok_and(|limit| limit < DESCRIPTORS_OF_SHIM)
    {
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    let own_argv = at.stack + POINTER;
    let environment = own_argv + POINTER * (to.argument_count as u64 + 1);
    // The new pointers go right before the old ones, over argc, and so share their tail.
    let new_argv = own_argv - POINTER * to.argv.len() as u64;
    let mut top = new_argv;
    let mut place = |word: &OsString| {
        top = push(pid, top, &[word.as_bytes(), &[0]].concat())?;
        Ok(top)
    };
    let pointers: Vec<u64> = to.argv.iter().map(&mut place).collect::<io::Result<_>>()?;
    let otherwise = match &to.otherwise {
        Otherwise::Run(name) | Otherwise::RunWarned(name, _) => {
            (EXECVE, [place(name)?, own_argv, environment])
        }
        Otherwise::Refuse(line) => (
            WRITE,
            [
                2,
                place(&format!("{line}\n").into())?,
                line.len() as u64 + 1,
            ],
        ),
    };
    let calls = [
        (EXECVE, [pointers[0], new_argv, environment]),
        otherwise,
        (EXIT_GROUP, [exit::FAILED.into(), 0, 0]),
    ];
    make_calls(pid, &at, &calls)?;
    let pointers: Vec<u8> = pointers.into_iter().flat_map(u64::to_ne_bytes).collect();
    ptrace::poke(pid, new_argv, &pointers)
}
