//! That an undo says what it did not do, and does nothing by halves.

use std::fs;

use execgate_tests::Scratch;

use super::{
    damage_kept_file, expect_as, expect_as_but_for, folder_of, let_the_clock_move, newest_files,
    picture, prepare, step, undo,
};

#[test]
fn a_later_file_in_a_folder_that_is_in_the_way_is_a_conflict() {
    for (command, later, code) in [
        ("rm -r d; echo x > d; rm a; mkdir -p a/b", "a/b/mine", 1),
        ("mv d e; mkdir -p d/sub", "d/sub/f", 1),
        ("mv d e; rm e/sub/f; mkdir -p d/sub", "d/sub/f", 1),
        ("mv d e; mkdir -p d/sub", "d/sub/mine", 0),
    ] {
        let s = Scratch::new();
        let before = prepare(&s, "mkdir -p d/sub; echo old | tee a d/sub/f");
        step(&s, command);
        let_the_clock_move(&s);
        let edited = prepare(&s, &format!("echo mine > {later}"));
        undo(&s, &[]).expect_code(code);
        assert_eq!(s.read(later), "mine\n");
        if code == 1 {
            assert_eq!(picture(&s.workspace()), edited);
            undo(&s, &["--force"]).expect_code(0);
            expect_as(&before, &s);
        } else {
            expect_as_but_for(&before, &s, &[later]);
        }
    }
}

#[test]
fn a_named_path_sends_back_what_was_moved_into_its_place() {
    for (command, path) in [("mv d old; mv e d", "old"), ("rm -r d; mv e d", "d/f")] {
        let s = Scratch::new();
        let before = prepare(&s, "mkdir d e; echo d > d/f; echo e | tee e/f e/g");
        step(&s, command);
        undo(&s, &[path]).expect_code(0);
        expect_as(&before, &s);
        assert!(!s.path("d/g").exists());
    }
}

#[test]
fn a_path_that_does_not_come_back_is_named() {
    let s = Scratch::new();
    prepare(&s, "mkdir d; echo old | tee a d/f");
    step(&s, "rm a; mv d e");
    undo(&s, &["a", "typo"])
        .expect_code(0)
        .expect_stdout("/typo is left to undo");
    for path in ["d/f", "e/f"] {
        undo(&s, &[path])
            .expect_code(1)
            .expect_stdout("/e; name the folder to move it back");
    }
}

#[test]
fn a_newer_step_in_a_folder_of_the_workspace_is_pointed_out() {
    let s = Scratch::new();
    prepare(&s, "mkdir d; echo old > d/f");
    let inner = s.path("d");
    let words = ["exec", "--workspace", inner.to_str().unwrap(), "-c"];
    let command = format!("rm {}", s.path("d/f").display());
    s.execgate(words).args([command]).output().expect_code(0);
    undo(&s, &[])
        .expect_code(1)
        .expect_stdout("/d has a newer step");
}

#[test]
fn steps_begun_in_other_folders_of_the_repository_count_unless_those_lie_beside() {
    let s = Scratch::new();
    prepare(&s, "git init -q; mkdir d e; echo old | tee d/f e/f");
    let in_folder = |folder: &str, command: &str| {
        s.bash(&format!("cd {folder} && execgate {command}"))
            .output()
    };
    in_folder("d", "exec -c 'rm f'").expect_code(0);
    in_folder("e", "exec -c 'rm f'").expect_code(0);
    in_folder("d", "undo").expect_code(0);
    assert!(s.path("d/f").exists() && !s.path("e/f").exists());
    in_folder(".", "undo --workspace .").expect_code(1);
    in_folder(".", "undo").expect_code(0);
    assert_eq!(s.read("e/f"), "old\n");
}

#[test]
fn a_damaged_copy_is_not_restored_and_a_damaged_step_is_pointed_out() {
    let s = Scratch::new();
    prepare(&s, "echo old > a");
    let damaged = step(&s, "echo new > a");
    let_the_clock_move(&s);
    let folder = folder_of(&s, &damaged);
    let journal = fs::read(folder.join("journal")).unwrap();
    damage_kept_file(&s, &damaged, "old\n", "bad\n");
    assert_eq!(newest_files(&s), ["unkept modified a"]);

    let header = journal.split_inclusive(|&byte| byte == b'\n').next();
    fs::write(folder.join("journal"), header.unwrap()).unwrap();
    undo(&s, &[])
        .expect_code(1)
        .expect_stdout("may have changed files that cannot be restored");
    assert_eq!(s.read("a"), "new\n");
}

#[test]
fn many_files_at_the_top_of_the_workspace_are_not_shown_as_the_root() {
    let s = &Scratch::new();
    prepare(s, "touch {1..20}");
    step(s, "rm {1..20}");
    s.execgate(["changes"])
        .output()
        .expect_stdout("deleted   ./  20 files");
}

#[test]
fn the_report_counts_no_file_that_is_as_it_began() {
    for (commands, files) in [
        (&["echo x >src/a", "echo a >src/a"][..], &[][..]),
        (&["mv src lib", "rm -r lib; mkdir src; echo a >src/a"], &[]),
        (
            &["mv src lib", "rm lib/a", "mv lib src"],
            &["deleted src/a"],
        ),
        (&["mv src lib", "rm -r lib"], &["deleted src/a"]),
        (&["mv src/a b", "echo b >src/a", "mv b src/a"], &[]),
        (&["mv src old", "cp -a old src", "rm -r old"], &[]),
        (
            &["mv src/a b", "echo b >src/a", "rm b"],
            &["modified src/a"],
        ),
        (&["rm src/a", "mv src lib"], &["moved lib", "deleted src/a"]),
        (&["rm src/a", "echo b >src/a"], &["modified src/a"]),
    ] {
        let s = &Scratch::new();
        super::prepare(s, "mkdir src; echo a >src/a");
        for command in commands {
            super::step_in(s, "t", command);
        }
        let report = s.execgate(["report", "--json"]).output().json();
        let line = |file: &serde_json::Value| {
            let [change, path] = ["change", "path"].map(|key| file[key].as_str().unwrap());
            format!("{change} {}", path.rsplit("/work/").next().unwrap())
        };
        let listed = report["files"].as_array().unwrap().iter().map(line);
        assert_eq!(Vec::from_iter(listed), files, "{commands:?}");
    }
}

#[test]
fn the_reports_command_works_for_a_file_that_another_was_moved_over() {
    for later in ["true", "mv file other"] {
        let s = &Scratch::new();
        super::prepare(s, "echo mine >file");
        for command in ["echo new >new", "mv new file", later] {
            super::step_in(s, "t", command);
        }
        let report = s.execgate(["report", "--json"]).output().json();
        let command = report["lost"][0]["undo"].as_str().unwrap();
        assert_eq!(command.contains("--force"), later != "true", "{command}");
        s.bash(command).output().expect_code(0);
        assert_eq!(s.read("file"), "mine\n");
    }
}
