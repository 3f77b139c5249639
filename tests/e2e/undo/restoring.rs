//! What comes back, and that an undo never destroys.

use std::fs;
use std::os::unix::fs::MetadataExt;

use execgate_tests::{Backend, Scratch, each_backend, each_user, is_alive, wait_until};

use super::{
    changes, expect_as, expect_as_but_for, expect_undone, let_the_clock_move, newest_files,
    paths_in, pause_like_a_person, picture, prepare, step, undo,
};

#[test]
fn links_holes_odd_names_and_closed_folders() {
    let linked = "echo one > a; ln a b";
    let rows = [
        (linked, "echo new > a"),
        (linked, "rm a && echo new > b"),
        (linked, "echo new > a && rm a"),
        (linked, "ln a c && echo new > c"),
        ("echo one > a", "exec 3<> a && rm a && echo two >&3"),
        ("seq 100000 > log", "echo more >> log"),
        ("seq 100000 > log", "echo more >> log && : > log"),
        ("seq 100000 > log", "echo more >> log && rm log"),
        ("mkfifo -m 640 pipe", "rm pipe"),
        ("echo x > $'\\xff\\n'; echo y > ./-f", "rm ./*"),
        (
            "mkdir -p d/e; echo x > d/e/f; chmod -R a-w d",
            "chmod -R u+w d && rm -r d",
        ),
        ("mkdir -p d/e; echo x > d/e/f", "rm d/e/f && chmod 0 d/e d"),
        (
            "mkdir d; echo x > d/f",
            "mv d e && mkdir d && echo new > d/f",
        ),
    ];
    each_user(Backend::Auto, |s| expect_undone(s, &rows));
}

#[test]
fn two_names_of_a_file_are_one_file_again_and_a_folder_has_its_time() {
    let s = Scratch::new();
    prepare(
        &s,
        "mkdir -p d/e; echo x > d/e/a; ln d/e/a d/b; echo y > d/c; touch -d 2020-01-01 d d/e",
    );
    let facts = || {
        ["d", "d/e", "d/e/a", "d/b", "d/c"].map(|path| {
            let found = fs::metadata(s.path(path)).unwrap();
            (found.mtime(), found.nlink())
        })
    };
    let before = facts();
    step(&s, "rm -r d");
    undo(&s, &[])
        .expect_code(0)
        .expect_stdout("restored 3 files that `rm -r d` deleted or changed");
    assert_eq!(facts(), before);
    s.bash("[ d/e/a -ef d/b ]").output().expect_code(0);
}

#[test]
fn a_sparse_file_stays_sparse() {
    let s = Scratch::new();
    let make = "echo start > disk; truncate -s 20G disk; echo end >> disk";
    s.bash(make).output().expect_code(0);
    let_the_clock_move(&s);
    step(&s, ": > disk");
    undo(&s, &[]).expect_code(0);
    let found = fs::metadata(s.path("disk")).unwrap();
    assert!(found.len() == (20 << 30) + 4 && found.blocks() < 1000);
    s.bash("head -c 5 disk; tail -c 4 disk")
        .output()
        .expect_stdout("startend");
}

#[test]
fn a_path_longer_than_the_kernel_takes_is_restored_or_admitted() {
    let s = Scratch::new();
    let descend = "n=$(printf %0200d 0); for _ in {1..30}; do mkdir -p $n; cd $n; done";
    prepare(&s, &format!("{descend}; echo deep > f"));
    step(&s, "rm -r 0*");
    let is_complete = changes(&s)[0]["complete"] == true;
    undo(&s, &[]).expect_code(0);
    let found = s.bash(&format!("{descend}; cat f")).output();
    assert_eq!(found.stdout == "deep\n", is_complete);
}

#[test]
fn keep_new_leaves_created_files_unless_they_are_in_the_way() {
    let s = Scratch::new();
    let before = prepare(&s, "mkdir d; echo old > d/f; echo old > g");
    step(
        &s,
        "mv d e; mkdir d; echo new | tee d/f d/new new; rm g; mkdir g; echo inner > g/x",
    );
    let own = undo(&s, &["--keep-new", "--json"]).expect_code(0).json()["step"].clone();
    expect_as_but_for(&before, &s, &["d/new", "new"]);
    assert_eq!(s.read("d/new") + &s.read("new"), "new\nnew\n");
    assert_eq!(picture(&s.workspace()).len(), 5);
    undo(&s, &["--step", own.as_str().unwrap()]).expect_code(0);
    assert_eq!(
        s.read("g/x") + &s.read("d/f") + &s.read("e/f"),
        "inner\nnew\nold\n"
    );
}

#[test]
fn a_later_change_is_a_conflict_until_it_is_left_out_or_forced() {
    for later in [
        "echo mine > a",
        "echo mine > gone",
        "echo mine >> to",
        "echo mine > from",
    ] {
        let s = Scratch::new();
        let before = prepare(&s, "for f in a b gone from; do echo $f > $f; done");
        step(&s, "echo new | tee a b; rm gone; mv from to");
        let edited = prepare(&s, later);
        let name = later.rsplit(' ').next().unwrap();
        undo(&s, &[])
            .expect_code(1)
            .expect_stdout(&format!("  {name}: "));
        assert_eq!(picture(&s.workspace()), edited);
        undo(&s, &["b"]).expect_code(0);
        assert_eq!(s.read("b"), "b\n");
        let forced = undo(&s, &["--force", "--json"]).expect_code(0).json();
        let own = &forced["step"];
        if name == "to" {
            assert_eq!(paths_in(&s, &forced["merged"]), ["from"]);
            assert_eq!(s.read("from"), "from\nmine\n");
            continue;
        }
        expect_as(&before, &s);
        undo(&s, &["--step", own.as_str().unwrap()]).expect_code(0);
        assert_eq!(
            picture(&s.workspace())[&s.path(name)],
            edited[&s.path(name)]
        );
    }
}

#[test]
fn repeating_goes_further_back_and_paths_pick_from_the_newest_step() {
    let s = Scratch::new();
    prepare(&s, "mkdir sub; echo 0 | tee sub/f g");
    for command in [
        "echo 1 | tee sub/f g",
        "sed -i s/1/2/ sub/f",
        "rm sub/f",
        "echo 4 > g",
    ] {
        step(&s, command);
    }
    let before = picture(&s.workspace());
    undo(&s, &["--dry-run"])
        .expect_code(0)
        .expect_stdout("would restore 1 file");
    assert_eq!(picture(&s.workspace()), before);
    for expected in ["2\n", "1\n", "0\n"] {
        s.execgate(["undo", "f"])
            .cwd(s.path("sub"))
            .output()
            .expect_code(0);
        assert_eq!(s.read("sub/f") + &s.read("g"), format!("{expected}4\n"));
    }
    undo(&s, &["sub"])
        .expect_code(1)
        .expect_stdout("nothing to undo");
    for expected in ["1\n", "0\n"] {
        undo(&s, &[]).expect_code(0);
        assert_eq!(s.read("g"), expected);
    }
    undo(&s, &[]).expect_code(1);
    undo(&s, &["--step", "nonsense"])
        .expect_code(125)
        .expect_stderr("no step");
}

#[test]
fn a_task_is_undone_whole_or_not_at_all() {
    let s = Scratch::new();
    let before = prepare(&s, "mkdir d; echo 0 | tee d/a b other");
    let in_task = |command| {
        drop(
            s.exec(command)
                .args(["--task", "t"])
                .output()
                .expect_code(0),
        )
    };
    in_task("echo 1 | tee d/a b");
    prepare(&s, "echo mine > b");
    in_task("mv d e; echo 2 > b");
    step(&s, "rm other");
    in_task("rm -r e");
    undo(&s, &["--task", "t"])
        .expect_code(1)
        .expect_stdout("  b: ");
    assert!(!s.path("d").exists());
    undo(&s, &["--task", "t", "--force"]).expect_code(0);
    assert!(!s.path("other").exists());
    undo(&s, &[]).expect_code(0);
    expect_as(&before, &s);
}

#[test]
fn an_interrupted_undo_is_finished_by_the_next() {
    let s = Scratch::new();
    let before = prepare(
        &s,
        "mkdir a b c; for n in {100..399}; do echo $n | tee {a,b,c}/$n; done > /dev/null",
    );
    step(
        &s,
        "for f in a/*; do echo new > $f; done; mv a z; rm -r b; sed -i s/^/x/ c/*",
    );
    for sign in ["a", "b"] {
        let running = s.execgate(["undo"]).start();
        wait_until("the undo gets so far", || {
            s.path(sign).exists() || !is_alive(running.pid())
        });
    }
    assert!(undo(&s, &[]).code() <= 1);
    assert_eq!(picture(&s.workspace()), before);
}

#[test]
fn each_workspace_has_its_own_steps() {
    let s = Scratch::new();
    prepare(&s, "mkdir -p one/sub two; echo x | tee one/f two/f");
    for workspace in ["one", "two"] {
        s.exec("rm f")
            .cwd(s.path(workspace))
            .output()
            .expect_code(0);
    }
    undo(&s, &[]).expect_code(1);
    s.execgate(["undo"])
        .cwd(s.path("one/sub"))
        .output()
        .expect_code(0);
    assert!(s.path("one/f").exists() && !s.path("two/f").exists());
    undo(&s, &["--workspace", "two"]).expect_code(0);
    assert!(s.path("two/f").exists());
}

#[test]
fn a_step_that_still_runs_is_undone_and_goes_on_as_another() {
    each_backend(|s| {
        prepare(s, "echo 0 | tee a b");
        let script = "rm a; echo 1 > b; echo ready; read -r; rm a; echo 2 > b";
        let mut running = s.run(["bash", "-c", script]).open_stdin().start();
        running.wait_for("ready");
        assert_eq!(newest_files(s), ["deleted a", "modified b"]);
        undo(s, &[]).expect_code(0);
        running.send("\n");
        running.finish().expect_code(0);
        undo(s, &[]).expect_code(0);
        assert_eq!(s.read("a") + &s.read("b"), "0\n0\n");
    });
}

#[test]
fn what_a_busy_step_destroys_during_its_undo_is_not_lost() {
    let s = &Scratch::new();
    let before = prepare(s, "echo x | tee {0..499}");
    let agent = "import os, time\nfor n in range(500): os.remove(str(n)); time.sleep(0.002)";
    let running = s.run(["python3", "-c", agent]).start();
    wait_until("it has begun", || !s.path("0").exists());
    undo(s, &[]).expect_code(0);
    running.finish().expect_code(0);
    undo(s, &[]);
    expect_as(&before, s);
}

#[test]
fn a_path_that_went_part_of_the_way_back_goes_the_rest_with_its_task() {
    for (second, named) in [("echo 2 > f", &["f"][..]), ("rm f", &["f", "h"])] {
        let s = &Scratch::new();
        let before = prepare(s, "echo 0 | tee f g h");
        for command in ["echo 1 | tee f h", &format!("{second}; rm g")] {
            s.exec(command)
                .env("EXECGATE_TASK", "t")
                .output()
                .expect_code(0);
        }
        undo(s, named).expect_code(0);
        assert_eq!(s.read("f"), "1\n");
        undo(s, &["--task", "t"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn what_has_vanished_since_its_move_is_not_called_restored() {
    for setup in ["mkdir notes; echo 1 > notes/a", "echo 1 > notes"] {
        let s = &Scratch::new();
        let before = prepare(s, setup);
        let moved = step(s, "mv notes away");
        step(s, "mv away further");
        let forced = ["--step", moved["step"].as_str().unwrap(), "--force"];
        for more in [&["--json", "--dry-run"][..], &["--json"]] {
            let result = undo(s, &[&forced, more].concat()).expect_code(1).json();
            assert_eq!(
                result["unkept"][0]["reason"],
                "it has been deleted or moved since"
            );
        }
        assert!(!s.path("notes").exists());
        undo(s, &[]).expect_code(0);
        undo(s, &forced).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn a_vanished_folder_that_is_needed_again_gets_its_mode() {
    let s = &Scratch::new();
    let before = prepare(s, "mkdir -m 700 d; echo 1 > d/x");
    step(s, "rm d/x; mv d e");
    prepare(s, "rmdir e");
    undo(s, &["--force"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn another_folder_in_the_place_of_a_moved_one_is_a_conflict() {
    let s = &Scratch::new();
    let before = prepare(s, "mkdir a; echo 1 > a/f");
    step(s, "mv a b");
    prepare(s, "mv b aside; mkdir b");
    undo(s, &[]).expect_code(1).expect_stdout("  b: ");
    prepare(s, "rmdir b; mv aside b");
    step(s, "rm -r b");
    undo(s, &[]).expect_code(0);
    undo(s, &[]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_version_from_the_middle_of_an_undone_task_can_be_had() {
    let s = &Scratch::new();
    let in_task = |command| s.exec(command).env("EXECGATE_TASK", "t").output().json();
    prepare(s, "echo 0 > f");
    in_task("echo 1 > f");
    prepare(s, "echo mine > f");
    let second = in_task("echo 2 > f");
    undo(s, &["--task", "t", "--force"]).expect_code(0);
    assert_eq!(s.read("f"), "0\n");
    let again = [
        "--step",
        second["changes"]["step"].as_str().unwrap(),
        "--force",
    ];
    undo(s, &again).expect_code(0);
    assert_eq!(s.read("f"), "mine\n");
    undo(s, &again).expect_code(1);
    prepare(s, "echo later > f");
    undo(s, &again).expect_code(0);
    assert_eq!(s.read("f"), "mine\n");
}

/// Starts a harness that writes `f`, and `then` after a line of input. Meanwhile a person edits it.
fn edit_while_the_harness_idles(s: &Scratch, then: &str) {
    prepare(s, "echo 0 > f");
    let agent =
        format!("open('f', 'w').write('agent'); print('ready', flush=True); input(); {then}");
    let mut running = s.run(["python3", "-c", &agent]).open_stdin().start();
    running.wait_for("ready");
    pause_like_a_person();
    s.write("f", "mine");
    running.send("\n");
    running.finish().expect_code(0);
}

#[test]
fn an_edit_while_the_harness_idles_is_a_conflict() {
    let s = &Scratch::new();
    edit_while_the_harness_idles(s, "pass");
    undo(s, &[]).expect_code(1).expect_stdout("  f: ");
}

#[test]
fn an_edit_between_two_writes_of_the_harness_is_kept() {
    for write in [
        "open('f', 'w').write('again')",
        "open('draft', 'w').write('again'); import os; os.rename('draft', 'f')",
    ] {
        let s = &Scratch::new();
        edit_while_the_harness_idles(s, write);
        undo(s, &[]).expect_code(0);
        assert_eq!(s.read("f"), "mine");
    }
}
