//! Keeping what commands destroy, and `changes`, `show`, `undo` and `redo`.

mod background;
mod budget;
mod created;
mod crossing;
mod disturbance;
mod exactness;
mod git;
mod going_back;
mod keeping;
mod losses;
mod merging;
mod places;
mod reporting;
mod restoring;
mod rights;
mod servers;
mod sqlite;
mod store;
mod timing;
mod tools;
mod unseen;

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use execgate_tests::{Backend, Output, Scratch, User, is_root, wait_until};
use serde_json::Value;

/// What an undo promises to bring back of one name.
#[derive(Debug, PartialEq, Eq)]
struct Item {
    mode: u32,
    /// None for a folder, whose time moves with what is created in it.
    modified: Option<(i64, i64)>,
    content: Vec<u8>,
}

type Picture = BTreeMap<PathBuf, Item>;

fn picture(folder: &Path) -> Picture {
    let mut all = Picture::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        let Ok(status) = fs::symlink_metadata(&path) else {
            continue;
        };
        let content = match status.file_type() {
            kind if kind.is_file() => fs::read(&path).unwrap_or_default(),
            kind if kind.is_symlink() => fs::read_link(&path).unwrap().into_os_string().into_vec(),
            _ => Vec::new(),
        };
        if status.is_dir() {
            all.extend(picture(&path));
        }
        let modified = (!status.is_dir()).then(|| (status.mtime(), status.mtime_nsec()));
        all.insert(
            path,
            Item {
                mode: status.mode(),
                modified,
                content,
            },
        );
    }
    all
}

/// The names that are not as in `before`, and those that are new.
fn differences(before: &Picture, folder: &Path) -> Vec<String> {
    let now = picture(folder);
    let differing = before
        .iter()
        .filter(|(path, item)| now.get(*path) != Some(item));
    let brief = |item: &Item| {
        format!(
            "{:o} {:?} {:.40?}",
            item.mode,
            item.modified,
            item.content
                .escape_ascii()
                .to_string()
                .chars()
                .take(40)
                .collect::<String>()
        )
    };
    let strays = now.keys().filter(|path| !before.contains_key(*path));
    differing
        .map(|(path, item)| {
            format!(
                "{path:?} was {}, is {:?}",
                brief(item),
                now.get(path).map(brief)
            )
        })
        .chain(strays.map(|path| format!("{path:?} is new")))
        .collect()
}

#[track_caller]
fn expect_as(before: &Picture, s: &Scratch) {
    expect_as_but_for(before, s, &[]);
}

/// The workspace is as before, except that it also has exactly these new names.
#[track_caller]
fn expect_as_but_for(before: &Picture, s: &Scratch, new: &[&str]) {
    let expected = new.iter().map(|name| format!("{:?} is new", s.path(name)));
    assert_eq!(
        differences(before, &s.workspace()),
        Vec::from_iter(expected)
    );
}

/// A scratch whose user is not root, whoever runs the suite.
fn unprivileged() -> Scratch {
    let user = if is_root() {
        User::Nobody
    } else {
        User::Current
    };
    Scratch::with(Backend::Auto, user)
}

/// Leaves the gap that lies between a program's write and a person's save of the same file.
fn pause_like_a_person() {
    thread::sleep(Duration::from_millis(1500));
}

/// Waits until new files are born later than those made so far.
fn let_the_clock_move(s: &Scratch) {
    let probe = s.root().join("marks/clock");
    let stamp = || {
        fs::write(&probe, "x")
            .and_then(|()| fs::metadata(&probe)?.modified())
            .unwrap()
    };
    let start = stamp();
    wait_until("the clock moves", || stamp() > start);
}

/// Runs shell text bare, to make the files of a test.
#[track_caller]
fn prepare(s: &Scratch, script: &str) -> Picture {
    let identity = "export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=a@example.com";
    s.bash(&format!("set -e; {identity}\n{script}"))
        .output()
        .expect_code(0);
    let_the_clock_move(s);
    picture(&s.workspace())
}

/// Runs one command that has to succeed, and returns the reply's `changes`.
#[track_caller]
fn step(s: &Scratch, command: &str) -> Value {
    s.exec(command).output().expect_code(0).json()["changes"].clone()
}

/// Like [`step`], in a task.
#[track_caller]
fn step_in(s: &Scratch, task: &str, command: &str) -> Value {
    let reply = s.exec(command).args(["--task", task]).output();
    reply.expect_code(0).json()["changes"].clone()
}

/// The step's id in a reply's `changes`, in a listed step or in the result of an undo.
#[track_caller]
fn id_of(step: &Value) -> &str {
    step["step"].as_str().expect("a step")
}

fn undo(s: &Scratch, options: &[&str]) -> Output {
    s.execgate(["undo"]).args(options).output()
}

fn redo(s: &Scratch) -> Output {
    s.execgate(["redo"]).output()
}

/// The paths in one list of `undo --json`, sorted, and from the workspace.
#[track_caller]
fn paths_in(s: &Scratch, list: &Value) -> Vec<String> {
    let relative = |entry: &Value| {
        let path = Path::new(entry.get("path").unwrap_or(entry).as_str().unwrap());
        let inside = path.strip_prefix(s.workspace()).unwrap();
        inside.display().to_string()
    };
    let mut paths = Vec::from_iter(list.as_array().expect("a list").iter().map(relative));
    paths.sort();
    paths
}

/// Runs shell text that may mount, with a `/dev/shm` of its own. All of it has to succeed.
#[track_caller]
fn with_own_mounts(s: &Scratch, script: &str) -> Output {
    let script = format!("set -e; mount -t tmpfs none /dev/shm\n{script}");
    let call = s.command("unshare").args(["-rm", "bash", "-c", &script]);
    call.output().expect_code(0)
}

/// Like [`with_own_mounts`], with a disk of 20 MiB at `folder`.
#[track_caller]
fn on_small_disk(s: &Scratch, folder: &str, script: &str) -> Output {
    let mount = format!("mkdir -p {folder}; mount -t tmpfs -o size=20m none {folder}");
    with_own_mounts(s, &format!("{mount}\n{script}"))
}

/// Like [`on_small_disk`], with the current folder `disk/work` and the store both on it.
#[track_caller]
fn sharing_a_small_disk(s: &Scratch, script: &str) -> Output {
    let enter = "cd disk; export EXECGATE_STATE_DIR=$PWD/state; mkdir work; cd work";
    on_small_disk(s, "disk", &format!("{enter}\n{script}"))
}

fn folder_of(s: &Scratch, step: &Value) -> PathBuf {
    s.state().join("steps").join(id_of(step))
}

/// Overwrites the file in which a step keeps this content.
#[track_caller]
fn damage_kept_file(s: &Scratch, step: &Value, content: &str, damaged: &str) {
    let files = picture(&folder_of(s, step));
    let kept = files
        .iter()
        .find(|(_, item)| item.content == content.as_bytes());
    fs::write(kept.expect("a kept file").0, damaged).unwrap();
}

#[track_caller]
fn changes(s: &Scratch) -> Vec<Value> {
    changes_with(s, &[])
}

#[track_caller]
fn changes_with(s: &Scratch, options: &[&str]) -> Vec<Value> {
    let listed = s
        .execgate(["changes", "--json"])
        .args(options)
        .output()
        .expect_code(0)
        .json();
    listed.as_array().unwrap().clone()
}

/// A step's files as "deleted a/b", with "unkept" before those that are.
fn files_of(s: &Scratch, step: &Value) -> Vec<String> {
    let describe = |file: &Value| {
        let path = Path::new(file["path"].as_str().unwrap());
        assert!(path.is_absolute());
        let path = path
            .strip_prefix(s.workspace())
            .or(path.strip_prefix(s.root()))
            .unwrap_or(path);
        let unkept = if file["kept"] == true { "" } else { "unkept " };
        format!(
            "{unkept}{} {}",
            file["change"].as_str().unwrap(),
            path.display()
        )
    };
    step["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

/// The files of all these steps, as in [`files_of`].
fn all_files(s: &Scratch, steps: &[Value]) -> Vec<String> {
    steps.iter().flat_map(|step| files_of(s, step)).collect()
}

#[track_caller]
fn newest_files(s: &Scratch) -> Vec<String> {
    changes(s)
        .first()
        .map(|step| files_of(s, step))
        .unwrap_or_default()
}

/// For each row of setup and command: the command changes the files, and one undo restores them.
#[track_caller]
fn expect_undone(s: &Scratch, rows: &[(&str, &str)]) {
    for (number, (setup, command)) in rows.iter().enumerate() {
        let before = prepare(s, &format!("mkdir row{number}; cd row{number}\n{setup}"));
        step(s, &format!("cd row{number} && {command}"));
        assert!(
            !differences(&before, &s.workspace()).is_empty(),
            "{command} changed nothing"
        );
        let undone = undo(s, &[]);
        let left = differences(&before, &s.workspace());
        assert!(
            undone.code() == 0 && left.is_empty(),
            "{command}\n{}\n{undone}",
            left.join("\n")
        );
    }
}
