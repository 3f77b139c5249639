//! Agent programs, and what they run for themselves. The data is in `data/harnesses.toml`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::catalogue::{self, Role, WordSet};
use super::invocation::Invocation;
use crate::model::{Executable, Process, bytes, data, glob, paths};
use crate::syntax::call::{ShellInput, read_call};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownHarnesses {
    carriers: WordSet,
    carriers_run: Vec<String>,
    shell_users: WordSet,
    shell_users_run: Vec<String>,
    harness: Vec<HarnessHabits>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HarnessHabits {
    programs: WordSet,
    scripts: WordSet,
    applets: BTreeMap<String, String>,
    beside_commands: Vec<String>,
    daemon_argument: Option<String>,
    helper_shell: Option<String>,
    chores: Vec<Chore>,
    wrappers: Vec<Chore>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Chore {
    starts: String,
    runs: Vec<String>,
}

static KNOWN: LazyLock<KnownHarnesses> = LazyLock::new(|| data::read(data::digest!("harnesses")));

/// Whether a process is a known agent program, such as Claude Code or Codex. `path` is its image.
pub fn is_harness(path: &Path, argv: &[String]) -> bool {
    runs_as_harness(path, argv)
}

/// Whether an exec starts a harness under its own name. `called` is the path given to `execve`.
pub fn names_harness(called: &Path, argv: &[impl AsRef<OsStr>]) -> bool {
    runs_as_harness(called, argv) || is_script(&called.to_string_lossy())
}

pub(crate) fn runs_as_harness(path: &Path, argv: &[impl AsRef<OsStr>]) -> bool {
    find(path, argv).is_some() && applet(path, argv).is_none()
}

fn find(path: &Path, argv: &[impl AsRef<OsStr>]) -> Option<&'static HarnessHabits> {
    let name = paths::name_of(path);

    if catalogue::find(name).role != Role::Interpreter {
        return KNOWN
            .harness
            .iter()
            .find(|harness| names_file(&harness.programs, &path.to_string_lossy()));
    }
    // A harness may replace its arguments with its own name.
    let script = argv
        .iter()
        .skip(1)
        .map(bytes::encode)
        .find(|word| !word.starts_with('-'))
        .or(argv.first().map(bytes::encode))?;
    KNOWN
        .harness
        .iter()
        .find(|harness| !script.contains(['\n', '(', ';']) && names_file(&harness.scripts, &script))
}

/// Whether `shell` is how `harness` runs a helper of its own, and never the agent's commands.
pub(crate) fn is_helper_shell(harness: &Process, shell: &Process) -> bool {
    let called = find(&harness.path, &harness.argv).and_then(|it| it.helper_shell.as_ref());
    called.is_some_and(|called| shell.argv.first() == Some(called))
}

/// Whether `harness` starts `shell` for a helper or a chore, and uses the output itself.
pub(crate) fn is_for_itself(harness: &Process, shell: &Process) -> bool {
    let script = match read_call(&shell.argv).input {
        ShellInput::Command(at) => shell.argv[at].trim_start(),
        ShellInput::File(_) | ShellInput::Stdin | ShellInput::Nothing => "",
    };
    let mut chores = find(&harness.path, &harness.argv)
        .into_iter()
        .flat_map(|it| &it.chores);
    is_helper_shell(harness, shell) || chores.any(|chore| script.starts_with(&chore.starts))
}

/// Whether it is the daemon that runs a harness's shells.
pub(crate) fn is_daemon(process: &Process) -> bool {
    of_daemon(process).is_some()
}

/// Whether a script is a known harness, whatever its `#!` line names.
pub(crate) fn is_script(path: &str) -> bool {
    KNOWN
        .harness
        .iter()
        .any(|harness| names_file(&harness.scripts, path))
}

fn names_file(globs: &WordSet, path: &str) -> bool {
    globs.iter().any(|glob| {
        glob::matches(
            glob,
            if glob.contains('/') {
                path
            } else {
                paths::base_name(path)
            },
        )
    })
}

/// The program that a harness's binary acts as when it is run under another name.
pub(crate) fn applet(path: &Path, argv: &[impl AsRef<OsStr>]) -> Option<&'static str> {
    let called = bytes::encode(argv.first()?);
    let name = paths::base_name(&called);
    if name == paths::name_of(path) {
        return None;
    }
    find(path, argv)?.applets.get(name).map(String::as_str)
}

/// Whose work an exec is. Each list holds globs of the command lines that may run there.
#[derive(Clone, Copy)]
enum WorkOwner {
    /// The harness's, with no shell or sandbox between.
    Harness,
    /// Its sandbox's. The agent's orphans are adopted here too, so little may run.
    Sandbox,
    /// A script of the harness's own that starts its sandbox.
    Wrapper(&'static [String]),
    /// Another script of its own.
    Chore(&'static [String]),
    /// The agent's.
    Command,
}

/// The harness that was given to `run`, and whose work a child of `parents` is.
fn owner(parents: &[Process]) -> Option<(&'static HarnessHabits, WorkOwner)> {
    let mut line = parents
        .iter()
        .rev()
        .skip_while(|process| !(process.is_agent && is_harness(&process.path, &process.argv)));
    let Some(agent) = line.next() else {
        return Some((of_daemon(parents.last()?)?, WorkOwner::Command));
    };
    let harness = find(&agent.path, &agent.argv)?;
    let mut owner = WorkOwner::Harness;
    // Whether a shell started here can only have been given its script by the harness.
    let mut is_direct = true;
    for process in line {
        let name = paths::name_of(&process.path);
        if !catalogue::is_shell(name) {
            let is_carrier = KNOWN.carriers.has(name);
            match owner {
                WorkOwner::Harness if KNOWN.shell_users.has(name) => {
                    return Some((harness, WorkOwner::Chore(&KNOWN.shell_users_run)));
                }
                WorkOwner::Harness if !is_carrier => {
                    is_direct &= is_harness(&process.path, &process.argv)
                }
                WorkOwner::Wrapper(_) | WorkOwner::Sandbox if is_carrier => {
                    owner = WorkOwner::Sandbox
                }
                WorkOwner::Harness
                | WorkOwner::Sandbox
                | WorkOwner::Wrapper(_)
                | WorkOwner::Chore(_)
                | WorkOwner::Command => (owner, is_direct) = (WorkOwner::Sandbox, false),
            }
            continue;
        }
        match read_call(&process.argv).input {
            ShellInput::File(at) if process.argv[at].starts_with("/usr/bin/") => is_direct = false,
            ShellInput::Command(at) if is_direct => {
                let script = process.argv[at].trim_start();
                let among = |known: &'static [Chore]| {
                    known.iter().find(|chore| script.starts_with(&chore.starts))
                };
                match (among(&harness.wrappers), among(&harness.chores), owner) {
                    (Some(wrapper), ..) => owner = WorkOwner::Wrapper(&wrapper.runs),
                    (_, Some(chore), WorkOwner::Harness) => {
                        return Some((harness, WorkOwner::Chore(&chore.runs)));
                    }
                    _ => return Some((harness, WorkOwner::Command)),
                }
            }
            _ => return Some((harness, WorkOwner::Command)),
        }
    }
    Some((harness, owner))
}

/// The harness that started a daemon, which has it for a parent no longer.
fn of_daemon(daemon: &Process) -> Option<&'static HarnessHabits> {
    let argument = daemon.argv.get(1)?;
    KNOWN.harness.iter().find(|harness| {
        harness
            .daemon_argument
            .as_ref()
            .is_some_and(|start| argument.starts_with(start))
    })
}

/// Whether an invocation is something that the harness runs for itself, and so needs no allowlist entry.
/// `is_named` says whether such an entry would name it.
pub(crate) fn is_housekeeping(
    invocation: &Invocation,
    names: &[&str],
    files: &[&Path],
    parents: &[Process],
    is_named: impl Fn(&str) -> bool,
) -> bool {
    let Some((harness, owner)) = owner(parents) else {
        return false;
    };
    let is_among = |globs: &[String]| {
        let arguments: String = invocation.args[1..]
            .iter()
            .flat_map(|arg| [" ", &arg.text])
            .collect();
        let is_match = |glob: &String| {
            names
                .iter()
                .any(|name| glob::matches(glob, &format!("{name}{arguments}")))
        };
        globs.iter().any(|glob| glob == "*" || is_match(glob))
    };
    let is_own_image = || {
        let mut harnesses = parents
            .iter()
            .filter(|parent| is_harness(&parent.path, &parent.argv));
        harnesses.any(|parent| {
            files.contains(&&*parent.path)
                && catalogue::find(paths::name_of(&parent.path)).role != Role::Interpreter
        })
    };
    let is_its_own = match owner {
        WorkOwner::Harness => true,
        WorkOwner::Sandbox => is_among(&KNOWN.carriers_run) || is_own_image(),
        WorkOwner::Wrapper(runs) => is_among(runs) || is_own_image(),
        WorkOwner::Chore(runs) => is_among(runs),
        WorkOwner::Command => false,
    };
    is_its_own || harness.beside_commands.iter().any(|entry| is_named(entry))
}

/// Whether an exec is what is left of a harness's trial of its sandbox. Codex kills bwrap if that
/// takes half a second, and bwrap's child then goes on with no harness above it.
pub(crate) fn is_orphaned_trial(
    invocation: &Invocation,
    names: &[&str],
    parents: &[Process],
) -> bool {
    let is_carrier = |parent: &Process| KNOWN.carriers.has(paths::name_of(&parent.path));
    invocation.input.is_none()
        && invocation.args.len() == 1
        && parents.iter().all(is_carrier)
        && KNOWN
            .carriers_run
            .iter()
            .any(|name| names.contains(&&**name))
}

/// Whether an exec is the harness or its sandbox, whose arguments only carry the agent's command along.
pub(crate) fn only_carries(exec: &Executable, parents: &[Process]) -> bool {
    let is_plumbing =
        runs_as_harness(exec.path, exec.argv) || KNOWN.carriers.has(paths::name_of(exec.path));
    is_plumbing
        && matches!(
            owner(parents),
            Some((
                _,
                WorkOwner::Harness | WorkOwner::Sandbox | WorkOwner::Wrapper(_)
            ))
        )
}

/// Whether a child of `parents` is the harness's own work and not the agent's.
pub(crate) fn is_own_work(parents: &[Process]) -> bool {
    owner(parents).is_some_and(|(_, owner)| !matches!(owner, WorkOwner::Command))
}

/// Whether the nearest of `parents` is a script that starts the harness's sandbox.
pub(crate) fn is_wrapper(parents: &[Process]) -> bool {
    matches!(owner(parents), Some((_, WorkOwner::Wrapper(_))))
}

/// Whether `path` is the file of the program that was given to `run`.
pub(crate) fn is_agents_image(path: &Path, parents: &[Process]) -> bool {
    parents
        .iter()
        .any(|process| process.is_agent && process.path == path)
}
