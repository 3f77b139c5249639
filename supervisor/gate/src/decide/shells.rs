//! What the gate does about shells besides judging them.

use std::ffi::OsString;
use std::fs;
use std::os::fd::RawFd;
use std::path::Path;

use execgate_policy::is_shell;
use nix::unistd::Pid;

use super::Sink;
use crate::identity::{IdentifiedProgram, is_descriptor_path, is_multi_call_name, plain_name};
use crate::proc::process::{self, Snapshot};
use crate::proc::view;

const UNMASKED: &str = "execgate: this command did not run, because secrets could not be masked in \
    its output: execgate cannot trace it, or cannot be started where it runs. Tell the user, who can \
    see `execgate doctor` or set `[secrets] mask = false`.";
/// Shells that ask after their own jobs with signal 0, and hang if that is refused.
const PROBING: [&str; 4] = ["zsh", "ksh", "mksh", "fish"];
const PASSED_ON: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGALRM,
    libc::SIGTSTP,
    libc::SIGTTOU,
    libc::SIGWINCH,
];

/// A program to run in place of the loaded one, with the loaded one's argv after its own.
pub struct Substitute {
    pub argv: Vec<OsString>,
    pub argument_count: usize,
    pub otherwise: Otherwise,
}

/// What happens if a substitute cannot start.
pub enum Otherwise {
    /// The loaded program runs after all, by this name.
    Run(OsString),
    /// The same, with this warning where the caller cannot be traced.
    RunWarned(OsString, &'static str),
    Refuse(&'static str),
}

pub fn is_terminal(pid: Pid, fd: i32) -> bool {
    let target = fs::read_link(process::file(pid, &format!("fd/{fd}"))).unwrap_or_default();
    let prefixes = ["/dev/pts/", "/dev/tty", "/dev/console"];
    prefixes
        .iter()
        .any(|prefix| target.to_string_lossy().starts_with(prefix))
}

/// Whether a shell's command could go on as a job.
pub fn can_be_job(pid: Pid) -> bool {
    // A job could not outlive a pid namespace that ends with the command.
    let namespace = |pid| fs::read_link(process::file(pid, "ns/pid")).ok();
    namespace(pid) == namespace(Pid::this()) && !is_terminal(pid, 1)
}

/// Why an agent's shell goes through the shim.
#[derive(Default)]
pub struct Detour {
    pub may_detach: bool,
    /// The outputs that a model reads.
    pub masked: Vec<RawFd>,
}

impl Detour {
    pub fn is_needed(&self) -> bool {
        self.may_detach || !self.masked.is_empty()
    }

    pub fn substitute(
        &self,
        shell: &IdentifiedProgram,
        argument_count: usize,
        sink: &dyn Sink,
    ) -> Substitute {
        let own = view::own_path().unwrap_or(Path::new(""));
        let mut argv = vec![own.into(), "shim".into()];
        argv.extend(self.masked.iter().map(|fd| format!("--mask={fd}").into()));
        argv.extend((!self.may_detach).then(|| "--attached".into()));
        // These names mean something else after one more exec. BusyBox starts its shell as `/proc/self/exe`.
        let called = match is_descriptor_path(&shell.called) && shell.path.exists() {
            true => shell.path.clone().into(),
            false => shell.called.clone(),
        };
        argv.extend(["--redirected".into(), called.clone(), "--".into()]);
        let otherwise = match !self.masked.is_empty() && sink.knows_secrets() {
            true => Otherwise::Refuse(UNMASKED),
            false => Otherwise::Run(called),
        };
        Substitute {
            argv,
            argument_count,
            otherwise,
        }
    }
}

/// Whether this `kill` call is a shell's builtin, rather than another program's business or the
/// shell's own job control.
pub fn is_builtin_kill(pid: Pid, target: i32, signal: i32) -> bool {
    let image = process::image(pid).unwrap_or_default();
    let argv = process::argv(pid);
    let names = argv.iter().map(|word| plain_name(word.as_ref()));
    let applet = names.take(2).find(|name| !is_multi_call_name(name));
    let names = applet.into_iter().chain([plain_name(image.as_os_str())]);
    let mut names = names.map(|name| name.trim_start_matches('-').to_owned());
    names
        .find(|name| is_shell(name))
        .is_some_and(|shell| !is_housekeeping(pid, &shell, target, signal))
}

fn is_housekeeping(pid: Pid, shell: &str, target: i32, signal: i32) -> bool {
    let status = process::status(pid);
    let own_pid = status
        .as_ref()
        .and_then(|status| status.nstgid.as_ref()?.last().copied());
    let is_trapped = || {
        status
            .as_ref()
            .is_some_and(|s| (1..=64).contains(&signal) && s.sigcgt >> (signal - 1) & 1 == 1)
    };
    // A shell whose terminal was closed has lost it, but not its descriptors.
    let has_terminal = || Snapshot::of(pid).is_some_and(|shell| shell.has_terminal);
    let is_job = target < -1 && (has_terminal() || is_terminal(pid, 2));
    let is_stopped = || process::all().any(|job| -job.group.as_raw() == target && job.is_stopped);
    match signal {
        0 => PROBING.contains(&shell),
        libc::SIGKILL => false,
        libc::SIGCONT | libc::SIGTTIN => target != -1,
        // A shell raises a signal again to die of it, and its line editor to pass it on.
        _ if Some(target) == own_pid => PASSED_ON.contains(&signal) || !is_trapped(),
        // A shell that exits hangs up its jobs, and terminates the stopped ones.
        libc::SIGHUP => is_job,
        libc::SIGTERM => is_job && is_stopped(),
        _ => false,
    }
}
