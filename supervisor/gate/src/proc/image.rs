//! What an exec loads: read from the new image, or predicted from the call's arguments.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use nix::errno::Errno;
use nix::unistd::Pid;

use super::memory::{self, Memory};
use super::view::{FoundFile, ProcessView};
use super::{files, process};
use crate::sys::Syscall;

/// The kernel follows at most this many `#!` lines.
const MAX_INTERPRETERS: usize = 5;

/// An exec that has been asked for.
#[derive(Clone, Copy)]
pub struct ExecCall {
    pub call: Syscall,
    /// Whether it is `execveat`.
    pub at_folder: bool,
}

pub struct LoadedImage {
    /// The path given to `execve`.
    pub called: PathBuf,
    /// The binary; for a script, its interpreter.
    pub file: FoundFile,
    /// The image's arguments, with what `#!` lines put in front.
    pub argv: Vec<OsString>,
    /// NUL-separated.
    pub environment: Vec<u8>,
    /// Whether the image is known to be dynamically linked.
    pub has_loader: bool,
    /// False for a prediction, which another thread can still make wrong.
    pub verified: bool,
    /// The kernel has found it to be no program, so at most a shell will read it.
    pub is_rejected: bool,
}

impl LoadedImage {
    /// Reads the image that the kernel has just loaded. The process has one thread, which is
    /// stopped, so nothing in it can change the answer.
    pub fn confirmed(pid: Pid, stack_pointer: u64) -> io::Result<Self> {
        let access = process::file(pid, "exe");
        let path = match fs::read_link(&access) {
            // If the file's path is too long to read, the file is identified by its content alone, and is
            // trusted no more than a temp file.
            Err(error) if error.raw_os_error() == Some(libc::ENAMETOOLONG) => "/tmp/...".into(),
            path => path?,
        };
        let image = FoundFile { path, access };
        let stack = memory::read_stack(pid, stack_pointer)?;
        Self::from_stack(&stack, stack_pointer, image).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// A new stack holds argc, argv, envp and the auxiliary vector, and their strings above them.
    fn from_stack(stack: &[u8], base: u64, image: FoundFile) -> Option<Self> {
        let is_wide = memory::word(stack.get(4..8)?) == 0;
        let mut words = stack
            .chunks_exact(if is_wide { 8 } else { 4 })
            .map(memory::word);
        let offset = |address: u64| usize::try_from(address.checked_sub(base)?).ok();
        let string = |address: u64| {
            let text = CStr::from_bytes_until_nul(stack.get(offset(address)?..)?).ok()?;
            Some(OsStr::from_bytes(text.to_bytes()).to_owned())
        };
        let count = usize::try_from(words.next()?).ok()?;
        let argv = words
            .by_ref()
            .take(count)
            .map(string)
            .collect::<Option<_>>()?;
        words.next();
        let first_variable = words.by_ref().take_while(|&address| address != 0).min();
        let (mut called, mut loader) = (0, 0);
        loop {
            match (words.next()?, words.next()?) {
                (libc::AT_NULL, _) => break,
                (libc::AT_EXECFN, address) => called = address,
                (libc::AT_BASE, address) => loader = address,
                _ => {}
            }
        }
        let environment = stack.get(offset(first_variable.unwrap_or(called))?..offset(called)?)?;
        Some(Self {
            called: string(called)?.into(),
            file: image,
            argv,
            environment: environment.to_vec(),
            has_loader: loader != 0,
            verified: true,
            is_rejected: false,
        })
    }

    /// What the call would load, or the error that it would fail with.
    pub fn predicted(pid: Pid, memory: &mut Memory, exec: &ExecCall) -> Result<Self, Errno> {
        let &ExecCall { call, at_folder } = exec;
        let args = &call.args[usize::from(at_folder)..];
        let mut called = PathBuf::from(memory.string(args[0])?);
        if at_folder && called.is_relative() && call.int(0) != libc::AT_FDCWD {
            let folder = PathBuf::from(format!("/proc/self/fd/{}", call.int(0)));
            called = folder.iter().chain(&called).collect();
        }
        let mut argv = memory.strings(args[1], call.pointer_size())?;
        let environment = memory
            .strings(args[2], call.pointer_size())?
            .join(OsStr::new("\0"));

        let caller = ProcessView::of(pid);
        let mut path = called.clone();
        for _ in 0..=MAX_INTERPRETERS {
            let image = caller.locate(&path).ok_or(Errno::ENOENT)?;
            if !files::is_executable(&image.access) {
                return Err(Errno::EACCES);
            }
            let Some(line) = files::shebang(&image.access).filter(|line| !line.is_empty()) else {
                return Ok(Self {
                    called,
                    file: image,
                    argv,
                    environment: environment.into_encoded_bytes(),
                    has_loader: false,
                    verified: false,
                    is_rejected: false,
                });
            };
            let words: Vec<_> = line
                .splitn(2, [' ', '\t'])
                .map(|w| w.trim().into())
                .collect();
            let script = std::mem::replace(&mut path, PathBuf::from(&words[0]));
            argv.splice(
                ..argv.len().min(1),
                words.into_iter().chain([script.into()]),
            );
        }
        Err(Errno::ELOOP)
    }

    pub fn argument_bytes(&self) -> usize {
        self.argv.iter().map(|word| word.len() + 8).sum()
    }
}
