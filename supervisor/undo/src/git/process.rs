//! Runs git outside the gate, on a repository that the agent controls.
//!
//! Git must therefore start no program that the repository names, do no more than the agent could,
//! and come to an end.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use execgate_gate::launch::confine::ruleset;
use execgate_gate::proc::rights::Rights;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::process::geteuid;

use super::program::GIT;

const TIME_LIMIT: Duration = Duration::from_secs(10);

const ENVIRONMENT: [(&str, &str); 11] = [
    ("PATH", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    // A partial clone would fetch what it lacks. The second is for a git that ignores the first.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    // No command here reads the work tree, but git would fail if a submodule's were gone.
    ("GIT_WORK_TREE", "/"),
    ("GIT_COMMITTER_NAME", "execgate"),
    ("GIT_COMMITTER_EMAIL", "execgate@localhost"),
    // Where SIGCHLD is ignored, git's exit status is lost. With these, its last line on stderr
    // gives that status too, as in `atexit elapsed:0.001 code:0`.
    ("GIT_TRACE2", "2"),
    ("GIT_TRACE2_BRIEF", "1"),
    ("LC_ALL", "C"),
];

/// These win over the repository's own configuration.
const SETTINGS: [(&str, &str); 6] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("log.showSignature", "false"),
    ("i18n.logOutputEncoding", "UTF-8"),
    // The graph still lists commits that have been pruned.
    ("core.commitGraph", "false"),
    // Git would otherwise change the index's flags by what it finds in the work tree.
    ("core.sparseCheckout", "false"),
];

/// One repository, and how git is run on it.
pub struct Git<'a> {
    folder: &'a Path,
    rights: &'a Rights,
    time_limit: Duration,
    settings: Vec<(String, String)>,
    variables: Vec<(&'static str, PathBuf)>,
}

impl<'a> Git<'a> {
    pub fn new(folder: &'a Path, rights: &'a Rights) -> Self {
        Self {
            folder,
            rights,
            time_limit: TIME_LIMIT,
            settings: SETTINGS.map(|(key, to)| (key.into(), to.into())).into(),
            variables: Vec::new(),
        }
    }

    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    pub fn folder(&self) -> &Path {
        self.folder
    }

    pub fn with_variable(mut self, name: &'static str, value: impl Into<PathBuf>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Needed before a write. Since git 2.54 the configuration can name hooks too, and an empty
    /// `hook.NAME.event` takes one off all its events.
    pub fn without_configured_hooks(mut self) -> io::Result<Self> {
        let keys = self.output(&["config", "--list", "--name-only", "-z"], "")?;
        let is_event = |key: &&str| key.starts_with("hook.") && key.ends_with(".event");
        let events = keys.split('\0').filter(is_event);
        let cleared = events.map(|key| (key.to_owned(), String::new()));
        self.settings.extend(cleared);
        Ok(self)
    }

    pub fn output(&self, arguments: &[&str], input: &str) -> io::Result<String> {
        self.stream(arguments, input, |output| io::read_to_string(output))
    }

    /// Gives git's output to `read`, which must take all of it. Fails unless git then succeeds.
    pub fn stream<T>(
        &self,
        arguments: &[&str],
        input: &str,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> io::Result<T> {
        // Files rather than pipes, so that neither side can wait for the other.
        let (stdin, mut stderr) = (file_in_memory(input)?, file_in_memory("")?);
        let mut command = self.command()?;
        command.args(arguments).stdin(stdin);
        command.stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let (child, _parent) = spawn_confined(command, &self.rights.writable)?;
        let mut running = Running {
            child,
            deadline: Instant::now() + self.time_limit,
            has_ended: false,
        };
        let result = read(&mut BufReader::new(&mut running))?;
        drop(running);
        let mut said = Vec::new();
        stderr.rewind()?;
        stderr.read_to_end(&mut said)?;
        check_success(&String::from_utf8_lossy(&said)).map(|()| result)
    }

    fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(&*GIT);
        command.env_clear().envs(ENVIRONMENT);
        command.envs(self.variables.iter().cloned());
        command.env("GIT_DIR", self.folder).current_dir("/");
        command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (number, (key, value)) in self.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{number}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        if let Some((user, group)) = self.ids()? {
            command.uid(user).gid(group);
        }
        // In a group of its own, git is not hit by a Ctrl-C that is meant for the agent.
        command.process_group(0).arg("--no-pager");
        Ok(command)
    }

    /// The user and the group that git runs as, if they are not ours.
    fn ids(&self) -> io::Result<Option<(u32, u32)>> {
        let owner = self.folder.metadata()?;
        let ids = match &self.rights.user {
            // A child can be given only one group, so it gets the one that matters here.
            Some(user) if user.groups.contains(&owner.gid()) => Some((user.uid, owner.gid())),
            Some(user) => Some((user.uid, user.gid)),
            None => geteuid().is_root().then(|| (owner.uid(), owner.gid())),
        };
        Ok(ids.filter(|&(user, _)| user != geteuid().as_raw()))
    }
}

fn file_in_memory(content: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("git", MemfdFlags::CLOEXEC)?);
    file.write_all(content.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

/// Git follows symlinks in its folder, so only Landlock can hold it to `[confine]`. Landlock binds
/// a thread for good, along with its children, so git is started from a thread made for that.
///
/// That thread stays until the sender is dropped. Otherwise git would pass to the process's first
/// thread, and count as part of a supervisor's tree.
fn spawn_confined(
    mut command: Command,
    limits: &[Vec<PathBuf>],
) -> io::Result<(Child, Sender<()>)> {
    let (needed, needless) = mpsc::channel();
    if limits.is_empty() {
        return Ok((command.spawn()?, needed));
    }
    let (limits, (sender, started)) = (limits.to_vec(), mpsc::channel());
    let confine_and_spawn = move || {
        for writable in limits {
            let rules = ruleset(&[writable, vec!["/dev/null".into()]].concat());
            let rules = rules.map_err(io::Error::other)?;
            rules.restrict_self().map_err(io::Error::other)?;
        }
        command.spawn()
    };
    thread::Builder::new().spawn(move || {
        sender.send(confine_and_spawn()).ok()?;
        needless.recv().ok()
    })?;
    Ok((started.recv().map_err(io::Error::other)??, needed))
}

fn check_success(stderr: &str) -> io::Result<()> {
    let last = stderr.lines().last().unwrap_or_default();
    if last.starts_with("atexit ") && last.ends_with(" code:0") {
        return Ok(());
    }
    let is_complaint = |line: &&str| line.starts_with("fatal: ") || line.starts_with("error: ");
    let complaint = stderr.lines().find(is_complaint).unwrap_or("it failed");
    Err(io::Error::other(format!("git: {complaint}")))
}

/// Reads git's output until the deadline. Dropping it ends git.
struct Running {
    child: Child,
    deadline: Instant,
    has_ended: bool,
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdout = self.child.stdout.as_mut();
        let stdout = stdout.ok_or(io::ErrorKind::BrokenPipe)?;
        wait_for_output(stdout, self.deadline)?;
        let length = stdout.read(buffer)?;
        self.has_ended = length == 0;
        Ok(length)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if git has been reaped already.
        if !self.has_ended {
            self.child.kill().ok();
        }
        self.child.wait().ok();
    }
}

fn wait_for_output(stdout: &ChildStdout, deadline: Instant) -> io::Result<()> {
    let left = deadline.saturating_duration_since(Instant::now());
    let limit = Timespec::try_from(left).map_err(io::Error::other)?;
    let wait = || poll(&mut [PollFd::new(stdout, PollFlags::IN)], Some(&limit));
    if left.is_zero() || retry_on_intr(wait)? == 0 {
        return Err(io::Error::new(io::ErrorKind::TimedOut, "git took too long"));
    }
    Ok(())
}
