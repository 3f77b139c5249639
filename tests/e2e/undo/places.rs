//! What an agent's command destroys is kept wherever it lies, and a tool's own churn is not.

use execgate_tests::Scratch;

use super::{
    changes, differences, expect_as, files_of, newest_files, on_small_disk, picture, prepare, step,
    step_in, undo,
};

#[test]
fn deleting_caches_and_a_harnesss_memory_is_taken_back() {
    let s = &Scratch::new();
    s.block(&[]);
    prepare(
        s,
        "for d in ~/.claude/projects/p/memory ~/.nvm/lib/node_modules/npm ~/.cache/tool $TMPDIR/old
        do mkdir -p $d; echo x > $d/file; done",
    );
    let before = [s.home(), s.root().join("tmp")].map(|folder| (picture(&folder), folder));
    step(s, "rm -rf ~/.claude ~/.nvm ~/.cache/tool $TMPDIR/old");
    undo(s, &[]).expect_code(0);
    for (picture, folder) in before {
        assert_eq!(differences(&picture, &folder), [""; 0]);
    }
}

#[test]
fn deleting_a_tools_folder_is_a_step_that_shields_the_edit_before_it() {
    for (folder, sign) in [
        (".venv", "pyvenv.cfg"),
        ("node_modules", ".package-lock.json"),
        ("target", "CACHEDIR.TAG"),
        ("__pycache__", "m.pyc"),
    ] {
        let s = &Scratch::new();
        prepare(
            s,
            &format!("mkdir -p {folder}/lib; echo x | tee f {folder}/{{{sign},lib/a}}"),
        );
        step(s, "echo wanted > f");
        let before = picture(&s.workspace());
        step(s, &format!("rm -rf {folder}"));
        undo(s, &[]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn pythons_own_cache_is_no_step() {
    let s = &Scratch::new();
    for source in ["a = 1", "a = 'longer'"] {
        s.write("m.py", source);
        let before = picture(&s.path("__pycache__"));
        assert!(step(s, "python3 -c 'import m'").is_null());
        assert_ne!(picture(&s.path("__pycache__")), before);
    }
    assert!(changes(s).is_empty());
}

#[test]
fn pytests_old_temp_folders_are_its_own_unless_one_holds_the_workspace() {
    let s = &Scratch::new();
    s.write("pytest", "import shutil, sys; shutil.rmtree(sys.argv[1])");
    let make =
        "mkdir -p $TMPDIR/pytest-of-me/{0,1,work}; echo x | tee $TMPDIR/pytest-of-me/{0,1}/f";
    s.bash(make).output().expect_code(0);
    assert!(step(s, "python3 pytest $TMPDIR/pytest-of-me/0").is_null());
    let inside = "cp pytest $TMPDIR/pytest-of-me/work; cd $TMPDIR/pytest-of-me/work
        execgate exec -c 'python3 pytest ../1' && execgate undo && cat ../1/f";
    s.bash(inside).output().expect_code(0);
}

#[test]
fn a_temp_file_counts_only_for_a_task_that_did_not_make_it() {
    let s = &Scratch::new();
    for command in [
        "mkdir $TMPDIR/d; echo 1 | tee $TMPDIR/{a,b,d/c}",
        "echo 2 > $TMPDIR/a",
        "rm -r $TMPDIR/{a,d}",
    ] {
        assert!(step_in(s, "maker", command).is_null(), "{command}");
    }
    assert!(changes(s).is_empty());
    step_in(s, "other", "rm $TMPDIR/b");
    assert_eq!(newest_files(s), ["deleted tmp/b"]);
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn a_tools_folder_that_would_need_copies_is_one_unkept_line() {
        let s = &Scratch::new();
        prepare(
            s,
            "mkdir -p node_modules/{a,b}; echo x | tee f node_modules/{a,b}/{1..9}",
        );
        s.block(&[]);
        let script = "execgate exec -c 'rm -r f node_modules' >&2; execgate changes --json";
        let steps = on_small_disk(s, "../state", script).json();
        assert_eq!(
            files_of(s, &steps[0]),
            ["deleted f", "unkept deleted node_modules"]
        );
    }
}

mod needs_toolchain {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_build_in_target_is_no_step() {
        let s = &Scratch::new();
        let tools = Path::new(env!("CARGO")).parent().unwrap().display();
        let cargo = format!("PATH={tools}:$PATH cargo -q --offline");
        s.write(
            "Cargo.toml",
            "[package]\nname = 'hello'\nedition = '2021'\n[workspace]\n",
        );
        s.write("src/lib.rs", "");
        prepare(s, &format!("{cargo} generate-lockfile"));
        for source in ["pub fn one() {}", "pub fn another() {}"] {
            s.write("src/lib.rs", source);
            let before = picture(&s.path("target"));
            step(s, &format!("{cargo} build"));
            assert_eq!(newest_files(s), [""; 0]);
            assert_ne!(picture(&s.path("target")), before);
        }
        assert!(changes(s).is_empty());
    }
}

#[test]
fn an_old_file_does_not_become_the_tasks_own_in_a_temp_folder() {
    for commands in [
        ["true", "mv f $TMPDIR/x", "rm $TMPDIR/x"],
        ["mkdir $TMPDIR/d", "mv f $TMPDIR/d", "rm -r $TMPDIR/d"],
        ["echo own > $TMPDIR/x", "mv f $TMPDIR/x", "rm $TMPDIR/x"],
        ["true", "ln f $TMPDIR/x", "echo new > $TMPDIR/x"],
    ] {
        for is_under_run in [false, true] {
            let s = &Scratch::new();
            let before = prepare(s, "echo thesis > f");
            if is_under_run {
                let agent = format!(
                    "import subprocess\nfor text in {commands:?}: subprocess.run(['sh', '-c', text])"
                );
                s.run(["python3", "-c", &agent])
                    .env("EXECGATE_TASK", "t")
                    .output()
                    .expect_code(0);
            } else {
                commands
                    .iter()
                    .for_each(|command| drop(step_in(s, "t", command)));
            }
            undo(s, &["--task", "t"]).expect_code(0);
            expect_as(&before, s);
        }
    }
}

mod needs_namespaces_and_needs_toolchain {
    use super::*;

    #[test]
    fn a_sandboxs_placeholders_are_no_step() {
        let agent = "import os, subprocess
mounts = '--ro-bind /dev/null $PWD/.bashrc --tmpfs $PWD/.hooks'
subprocess.run(['sh', '-c', f'bwrap --dev-bind / / {mounts} rm f; true'])
os.remove('.bashrc')
os.rmdir('.hooks')";
        let s = &Scratch::new();
        let before = prepare(s, "touch f");
        s.run(["python3", "-c", agent]).output().expect_code(0);
        assert_eq!(super::super::all_files(s, &changes(s)), ["deleted f"]);
        undo(s, &[]).expect_code(0);
        expect_as(&before, s);
    }
}
