//! What a process is about to do.

use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Something that the policy decides on.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// A program is about to start.
    Exec(&'a Executable<'a>),
    /// A shell calls `kill(2)`. Rules see it as `kill -SIGNAL TARGET`, and it needs no allowlist entry.
    Signal {
        /// The signal's number.
        signal: i32,
        /// The pid, as given to `kill(2)`.
        target: i32,
    },
    /// Any program sends a signal that would end or stop processes that are not the agent's.
    HarmfulSignal(&'a HarmfulSignal),
    /// A file is about to be written, moved or removed.
    FileChange(&'a FileChange<'a>),
}

/// A signal, and the processes that it would end or stop although they are not the agent's.
#[derive(Clone, Debug)]
pub struct HarmfulSignal {
    /// The signal's number.
    pub number: i32,
    /// The process, or the negated group, that this call is for.
    pub target: i32,
    /// Those of this call, and those that the same command is likely to signal next.
    pub victims: Vec<Victim>,
    /// Whether they are the supervisor, the harness or what these run under. Nobody can allow that.
    pub hits_guard: bool,
}

/// A process as a question names it.
#[derive(Clone, Debug)]
pub struct Victim {
    /// Its id.
    pub pid: i32,
    /// Its name, and that of the script that it runs.
    pub name: String,
    /// Whether it is named only because it is akin to another victim.
    pub is_guess: bool,
}

/// A program that the kernel has loaded and not yet started, with its words as bytes.
#[derive(Clone, Copy, Debug)]
pub struct Executable<'a> {
    /// The path given to `execve`.
    pub called: &'a OsStr,
    /// The file, with symlinks resolved.
    pub path: &'a Path,
    /// Every plain name that the program answers to: the one it was called by (a multi-call
    /// program's applet) first, then those of its real file and of files with the same content.
    /// The strictest decision under any of them stands.
    pub names: &'a [OsString],
    /// The arguments, `argv[0]` included.
    pub argv: &'a [OsString],
    /// The program that runs this one: a script's interpreter, or the dynamic loader.
    pub interpreter: Option<&'a Executable<'a>>,
    /// Whether this is the process that the operator gave to `execgate run`.
    pub is_agent: bool,
}

/// A change to what a path holds.
#[derive(Clone, Copy, Debug)]
pub struct FileChange<'a> {
    /// Absolute, with its folders resolved.
    pub path: &'a Path,
    /// Whether everything below it goes too, as when a folder is renamed.
    pub with_contents: bool,
}

impl<'a> FileChange<'a> {
    /// A change to `path`.
    pub fn new(path: &'a Path, with_contents: bool) -> Self {
        Self {
            path,
            with_contents,
        }
    }
}
