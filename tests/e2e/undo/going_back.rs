//! Finding an old version, going back to a moment, and going forward again.

use std::thread;
use std::time::Duration;

use execgate_tests::Scratch;
use serde_json::{Value, json};

use super::{
    all_files, changes, changes_with, differences, expect_as, expect_as_but_for, id_of, picture,
    prepare, redo, step, step_in, undo,
};

/// Takes `f` from 0 to 3 in three steps of task `t`. The second also deletes `d/g`.
fn three_steps(s: &Scratch) -> [Value; 3] {
    prepare(s, "mkdir d; echo 0 | tee f d/g");
    ["echo 1 > f", "echo 2 > f; rm d/g", "echo 3 > f"].map(|command| step_in(s, "t", command))
}

#[test]
fn to_a_step_or_a_mark_takes_back_all_since_then_and_leaves_a_persons_edits() {
    for is_mark in [false, true] {
        let s = &Scratch::new();
        prepare(s, "mkdir d; echo 0 | tee f d/g ~/outside");
        step(s, "echo wanted > f");
        let then = picture(&s.workspace());
        s.execgate(["mark", "good"]).output().expect_code(0);
        let accident = step_in(s, "one", "mv d e; rm ~/outside");
        prepare(s, "echo mine > mine");
        step_in(s, "two", "echo 2 | tee f e/g new");
        step(s, "rm -r e");
        let last = picture(&s.workspace());

        undo(
            s,
            &["--to", if is_mark { "good" } else { id_of(&accident) }],
        )
        .expect_code(0);
        expect_as_but_for(&then, s, &["mine"]);
        assert_eq!(s.read(s.home().join("outside")), "0\n");
        redo(s).expect_code(0);
        expect_as(&last, s);
    }
}

#[test]
fn to_takes_back_undos_too() {
    let s = &Scratch::new();
    three_steps(s);
    let then = picture(&s.workspace());
    s.execgate(["mark", "here"]).output().expect_code(0);
    undo(s, &["--task", "t"]).expect_code(0);
    step(s, "echo 4 > f");
    undo(s, &["--to", "here"]).expect_code(0);
    expect_as(&then, s);
}

#[test]
fn to_is_all_or_nothing() {
    let s = &Scratch::new();
    let [first, ..] = three_steps(s);
    let edited = prepare(s, "echo mine > d/g");
    undo(s, &["--to", id_of(&first)])
        .expect_code(1)
        .expect_stdout("d/g");
    expect_as(&edited, s);
}

#[test]
fn to_reads_local_times_and_ages() {
    let s = &Scratch::new();
    // In this zone it is now about noon, so that no time of day below is yesterday's.
    let zone = s
        .bash("printf ZONE%d:20 $(($(date -u +%-H) - 12))")
        .output()
        .stdout;
    let date = |format: &str| {
        let printed = s.command("date").arg(format).env("TZ", &zone).output();
        printed.stdout.trim().to_owned()
    };
    let let_a_second_pass = || thread::sleep(Duration::from_millis(1100));
    prepare(s, "echo 0 > f");
    let start = date("+%H:%M");
    step(s, "echo 1 > f");
    let_a_second_pass();
    let middle = date("+%F %T");
    step(s, "echo 2 > f");
    let_a_second_pass();

    for (when, code, expected) in [
        ("1s", 1, "2\n"),
        ("no-such-mark", 125, "2\n"),
        (&middle, 0, "1\n"),
        (&start, 0, "0\n"),
        ("90m", 0, "0\n"),
    ] {
        let going = s.execgate(["undo", "--to", when]).env("TZ", &zone);
        going.output().expect_code(code);
        assert_eq!(s.read("f"), expected, "{when}");
        if code == 0 {
            redo(s).expect_code(0);
        }
    }
}

#[test]
fn redo_reverses_undos_from_the_newest_and_the_log_shows_it() {
    let s = &Scratch::new();
    let [.., last] = three_steps(s);
    redo(s).expect_code(1);
    let undone = || changes_with(s, &["--step", id_of(&last)])[0]["undone"].clone();
    undo(s, &[]).expect_code(0).expect_stdout("execgate redo");
    let newest = &changes(s)[0];
    assert_eq!(
        (&newest["actor"], &newest["undoes"]),
        (&json!("undo"), &json!([id_of(&last)]))
    );
    assert_eq!(undone(), true);
    undo(s, &[]).expect_code(0);
    for expected in ["2\n", "3\n"] {
        redo(s).expect_code(0);
        assert_eq!(s.read("f"), expected);
    }
    redo(s).expect_code(1);
    assert_eq!(
        (&changes(s)[0]["actor"], undone()),
        (&json!("redo"), json!(false))
    );
    undo(s, &[]).expect_code(0);
    assert_eq!(s.read("f"), "2\n");
}

#[test]
fn several_steps_go_back_at_once_or_only_some_of_their_paths() {
    for (paths, is_g_back) in [(&[][..], true), (&["--", "f"], false)] {
        let s = &Scratch::new();
        let [_, second, third] = three_steps(s);
        let steps = ["--step", id_of(&second), "--step", id_of(&third)];
        undo(s, &[&steps, paths].concat()).expect_code(0);
        assert_eq!((&*s.read("f"), s.path("d/g").exists()), ("1\n", is_g_back));
    }
}

#[test]
fn show_prints_an_old_version_exactly_and_changes_nothing() {
    let s = &Scratch::new();
    let [first, second, _] = three_steps(s);
    s.write("binary", b"\0\xff\x1b");
    step(s, "rm binary");
    let now = picture(&s.workspace());
    for (words, expected) in [
        (&["f"][..], &b"2\n"[..]),
        (&["f", "--step", id_of(&first)], b"0\n"),
        (&["f", "--step", id_of(&second)], b"1\n"),
        (&["d/g"], b"0\n"),
        (&["binary"], b"\0\xff\x1b"),
    ] {
        let shown = s.execgate(["show"]).args(words).output().expect_code(0);
        assert_eq!(shown.stdout_bytes, expected);
    }
    let unknown = s.execgate(["show", "typo"]).output().expect_stderr("typo");
    assert!(
        unknown.code() != 0 && unknown.stdout.is_empty(),
        "{unknown}"
    );
    expect_as(&now, s);
}

#[test]
fn into_writes_old_versions_elsewhere_and_changes_nothing_else() {
    let s = &Scratch::new();
    three_steps(s);
    let edited = prepare(s, "echo mine > f");
    let steps = changes(s);
    undo(s, &["--task", "t", "--into", "../old"]).expect_code(0);
    let written = s.bash("cd ../old; grep -r . | sort").output().stdout;
    assert_eq!(written, "d/g:0\nf:0\n");
    expect_as(&edited, s);
    assert_eq!(changes(s), steps);
}

#[test]
fn a_path_finds_its_steps_from_any_workspace() {
    let s = &Scratch::new();
    prepare(
        s,
        "mkdir -p ~/a ~/b/docs; echo x | tee ~/a/own ~/b/docs/notes",
    );
    let (a, b) = (s.home().join("a"), s.home().join("b"));
    let before = picture(&b);
    for command in ["echo y > ../b/docs/notes", "rm own", "rm ../b/docs/notes"] {
        s.exec(command).cwd(&a).output().expect_code(0);
    }
    for path in ["docs/notes", "docs"] {
        let steps = s.execgate(["changes", "--json", path]).cwd(&b).output();
        assert_eq!(
            all_files(s, steps.expect_code(0).json().as_array().unwrap()),
            ["deleted home/b/docs/notes", "modified home/b/docs/notes"]
        );
    }
    s.execgate(["undo"]).cwd(&b).output().expect_code(1);
    for _ in 0..2 {
        s.execgate(["undo", "docs/notes"])
            .cwd(&b)
            .output()
            .expect_code(0);
    }
    assert_eq!(differences(&before, &b), [""; 0]);
    assert!(!a.join("own").exists());
}

#[test]
fn a_steps_diff_shows_nothing_later() {
    let s = &Scratch::new();
    three_steps(s);
    prepare(s, "echo mine > f");
    let steps = changes_with(s, &["--diff"]);
    assert_eq!(steps.len(), 3);
    for (step, expected) in steps.iter().zip(["-2\n+3\n", "-1\n+2\n", "-0\n+1\n"]) {
        let file = step["files"].as_array().unwrap().last().unwrap();
        assert!(file["diff"].as_str().unwrap().ends_with(expected), "{file}");
    }
}

#[test]
fn last_is_the_newest_task_and_an_unknown_task_is_an_error() {
    let s = &Scratch::new();
    prepare(s, "touch a b");
    step_in(s, "older", "rm a");
    step_in(s, "newer", "rm b");
    for verb in ["changes", "undo"] {
        let unknown = s.execgate([verb, "--task", "typo"]).output();
        unknown.expect_code(125).expect_stderr("typo");
    }
    assert_eq!(
        all_files(s, &changes_with(s, &["--task", "last"])),
        ["deleted b"]
    );
    undo(s, &["--task", "last"]).expect_code(0);
    assert!(s.path("b").exists() && !s.path("a").exists());
}

#[test]
fn going_back_over_undos_finds_a_moved_folder_already_in_place() {
    let s = &Scratch::new();
    let before = prepare(s, "mkdir -p a c/a");
    let first = step(s, "mv a c/a/a");
    step(s, "rmdir c/a/a c/a; ln -s b c/a");
    undo(s, &[]).expect_code(0);
    undo(s, &[]).expect_code(0);
    let again = undo(s, &["--to", id_of(&first), "--json"]).json();
    assert_eq!(again["failed"], json!([]));
    expect_as(&before, s);
}

#[test]
fn into_writes_a_name_that_was_both_a_file_and_a_folder() {
    let s = &Scratch::new();
    prepare(s, "mkdir d; echo inner > d/f");
    step_in(s, "t", "rm d/f");
    prepare(s, "rmdir d; echo outer > d");
    let last = step_in(s, "t", "rm d");
    undo(s, &["--task", "t", "--into", "../old"]).expect_code(0);
    assert_eq!(s.read("../old/d/f"), "inner\n");
    assert_eq!(s.read(format!("../old/d~{}", id_of(&last))), "outer\n");
}
