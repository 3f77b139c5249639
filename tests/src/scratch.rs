//! A private world for one test.

use std::ffi::OsStr;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

use crate::programs::{PROGRAMS, install};
use crate::{Cmd, bin_dir, is_alive, is_root, signal};

/// The user and group id of `nobody`.
pub const NOBODY: u32 = 65534;
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The value of `EXECGATE_BACKEND`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The variable is unset.
    Auto,
    Notify,
    Ptrace,
}

/// Who runs a scratch's commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// Whoever runs the suite.
    Current,
    /// Only root can choose this.
    Nobody,
}

/// Runs a test on both back ends; under root, both as root and as `nobody`.
pub fn everywhere(test: impl Fn(&Scratch)) {
    for backend in [Backend::Notify, Backend::Ptrace] {
        each_user(backend, &test);
    }
}

/// Runs a test on both back ends, as whoever runs the suite.
pub fn each_backend(test: impl Fn(&Scratch)) {
    for backend in [Backend::Notify, Backend::Ptrace] {
        test(&Scratch::with(backend, User::Current));
    }
}

/// Runs a test on one back end; under root, both as root and as `nobody`.
pub fn each_user(backend: Backend, test: impl Fn(&Scratch)) {
    test(&Scratch::with(backend, User::Current));
    if is_root() {
        test(&Scratch::with(backend, User::Nobody));
    }
}

/// A folder with `home`, `state`, `work`, `bin` and `tmp`, and the environment that points there.
/// Dropping it ends whatever its commands left running.
pub struct Scratch {
    pub backend: Backend,
    pub user: User,
    root: PathBuf,
    _folder: TempDir,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    /// A scratch with the built-in policy and the default back end.
    pub fn new() -> Self {
        Self::with(Backend::Auto, User::Current)
    }

    pub fn with(backend: Backend, user: User) -> Self {
        Self::under(&env::temp_dir(), backend, user)
    }

    /// A scratch that is in no temp folder, which `[confine]` and allowlists treat specially.
    pub fn outside_temp(backend: Backend, user: User) -> Self {
        let parent = if is_root() {
            "/var/cache".into()
        } else {
            env::home_dir().expect("HOME")
        };
        Self::under(&parent, backend, user)
    }

    fn under(parent: &Path, backend: Backend, user: User) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("eg-")
            .rand_bytes(10)
            .tempdir_in(parent)
            .unwrap_or_else(|error| panic!("cannot make a scratch in {parent:?}: {error}"));
        let root = folder.path().canonicalize().expect("the scratch's path");
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).expect("chmod");
        let scratch = Self {
            backend,
            user,
            root,
            _folder: folder,
        };
        scratch.own(&scratch.root);
        for name in ["home", "work", "bin", "tmp", "marks"] {
            scratch.mkdir(scratch.root.join(name));
        }
        // A decoy must be able to leave its mark whichever user it runs as.
        fs::set_permissions(
            scratch.root.join("marks"),
            fs::Permissions::from_mode(0o777),
        )
        .expect("chmod");
        for program in PROGRAMS {
            symlink(bin_dir().join(program), scratch.bin().join(program)).expect("symlink");
        }
        scratch
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `HOME`.
    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// `EXECGATE_STATE_DIR`, which execgate has to make.
    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    /// The current folder of every command.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("work")
    }

    /// The first folder on `PATH`. It has links to `execgate` and `execgate-bash`.
    pub fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// A path from the workspace; an absolute one stays as it is. So for every method below.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace().join(path)
    }

    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.workspace().join(path);
        if !path.exists() {
            self.mkdir(path.parent().expect("a parent folder"));
            fs::create_dir(&path).expect("mkdir");
            self.own(&path);
        }
        path
    }

    /// Writes a file, and the folders that lead to it.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().expect("a parent folder"));
        fs::write(&path, content).unwrap_or_else(|error| panic!("cannot write {path:?}: {error}"));
        self.own(&path);
        path
    }

    /// Writes a file that can be run.
    pub fn write_program(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().expect("a parent folder"));
        let draft = tempfile::NamedTempFile::new_in(&self.root).expect("a temporary file");
        fs::write(&draft, content).expect("write");
        install(draft.path(), &path);
        self.own(&path);
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {path:?}: {error}"),
        }
    }

    /// Sets the policy that `EXECGATE_POLICY` names in commands made from now on.
    pub fn policy(&self, text: &str) -> PathBuf {
        self.write(self.policy_file(), text)
    }

    /// Sets a policy that blocks these programs, with no packs and no retry limit.
    pub fn block(&self, names: &[&str]) -> PathBuf {
        self.block_with(names, "")
    }

    /// Like [`Self::block`], with more `[shell]` keys or more tables.
    pub fn block_with(&self, names: &[&str], more: &str) -> PathBuf {
        self.policy(&format!(
            "version = 1\n[shell]\npacks = []\nmax_retries = 0\nblocked_commands = {names:?}\n{more}\n"
        ))
    }

    /// Any program, with the scratch's user, folder and environment and nothing else.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        let mut command = Cmd::new(program.as_ref(), self.user)
            .cwd(self.workspace())
            .env("HOME", self.home())
            .env("PATH", format!("{}:{SYSTEM_PATH}", self.bin().display()))
            .env("TMPDIR", self.root.join("tmp"))
            .env("LANG", "C.UTF-8")
            .env("EXECGATE_STATE_DIR", self.state());
        if self.policy_file().exists() {
            command = command.env("EXECGATE_POLICY", self.policy_file());
        }
        if let Some(count) = env::var_os("EXECGATE_HELPERS") {
            command = command.env("EXECGATE_HELPERS", count);
        }
        if let Some(coverage) = env::var_os("LLVM_PROFILE_FILE") {
            // Another user could not write there, and would say so on stderr.
            let file = if self.user == User::Current {
                coverage
            } else {
                "/dev/null".into()
            };
            // The coverage runtime adds this to the environment, so a bare run needs it to compare.
            let marker = "__LLVM_PROFILE_RT_INIT_ONCE";
            command = command.env("LLVM_PROFILE_FILE", file).env(marker, marker);
        }
        match self.backend {
            Backend::Auto => command,
            Backend::Notify => command.env("EXECGATE_BACKEND", "notify"),
            Backend::Ptrace => command.env("EXECGATE_BACKEND", "ptrace"),
        }
    }

    /// `bash -c SCRIPT`, with no execgate.
    pub fn bash(&self, script: &str) -> Cmd {
        self.command("bash").args(["-c", script])
    }

    /// `execgate ARGS`.
    pub fn execgate(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Cmd {
        self.command(self.bin().join("execgate")).args(args)
    }

    /// `execgate run -- ARGV`.
    pub fn run(&self, argv: impl IntoIterator<Item: AsRef<OsStr>>) -> Cmd {
        self.execgate(["run", "--"]).args(argv)
    }

    /// `execgate exec --json -c COMMAND`. More options may follow.
    pub fn exec(&self, command: &str) -> Cmd {
        self.execgate(["exec", "--json", "-c", command])
    }

    /// The live processes that this scratch's commands started, known by its random name in
    /// their environment or arguments.
    pub fn processes(&self) -> Vec<u32> {
        let name = self.root.to_string_lossy();
        let mentions = |pid: u32, file: &str| {
            fs::read(format!("/proc/{pid}/{file}"))
                .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&*name))
        };
        fs::read_dir("/proc")
            .expect("/proc")
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(|&pid| (mentions(pid, "environ") || mentions(pid, "cmdline")) && is_alive(pid))
            .collect()
    }

    fn policy_file(&self) -> PathBuf {
        self.root.join("policy.toml")
    }

    fn own(&self, path: &Path) {
        if self.user == User::Nobody {
            lchown(path, Some(NOBODY), Some(NOBODY)).expect("chown");
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "failed with back end {:?} as user {:?}",
                self.backend, self.user
            );
        }
        crate::wait::holds_in_time(|| {
            let signalled = self
                .processes()
                .into_iter()
                .filter(|&pid| signal(pid, libc::SIGKILL));
            signalled.count() == 0
        });
    }
}
