//! That an undo which reports success has put the right content under the right name.

use execgate_tests::{Scratch, each_backend, wait_until};

use super::{
    changes, expect_as, id_of, newest_files, paths_in, prepare, redo, step, step_in, undo,
};

#[test]
fn a_file_that_a_move_replaced_comes_back_though_the_moved_one_is_gone() {
    let s = &Scratch::new();
    prepare(s, "echo draft > draft; echo final > final");
    step(s, "mv draft final");
    prepare(s, "rm final");
    for options in [
        &["--force", "--json", "--dry-run"][..],
        &["--force", "--json"],
    ] {
        let result = undo(s, options).expect_code(0).json();
        assert_eq!(paths_in(s, &result["restored"]), ["final"]);
        assert_eq!(paths_in(s, &result["unkept"]), ["draft"]);
    }
    assert_eq!(s.read("final"), "final\n");
    assert!(!s.path("draft").exists());
}

const TWINS: &str = "echo one > prod.env; echo two > dev.env; touch -d 2020-01-01 *.env";

#[test]
fn equal_size_and_time_do_not_make_two_files_the_same() {
    let forms: [&[&[&str]]; 3] = [
        &[&[], &[]],
        &[&["--force"], &["--force"]],
        &[&["--task", "t"]],
    ];
    for first in ["rm prod.env", "mv prod.env old"] {
        for undos in forms {
            let s = &Scratch::new();
            let before = prepare(s, TWINS);
            step_in(s, "t", first);
            step_in(s, "t", "cp -p dev.env prod.env");
            for options in undos {
                undo(s, options).expect_code(0);
            }
            expect_as(&before, s);
        }
    }
}

#[test]
fn a_later_edit_that_keeps_size_and_time_is_still_noticed() {
    let s = &Scratch::new();
    prepare(s, TWINS);
    step(s, "echo new > prod.env; touch -r dev.env prod.env");
    let edited = prepare(s, "cp -p dev.env prod.env");
    undo(s, &[]).expect_code(1).expect_stdout("prod.env");
    expect_as(&edited, s);
}

#[test]
fn a_version_can_be_restored_twice() {
    for later in ["rm f", "echo mine > f"] {
        let s = &Scratch::new();
        let before = prepare(s, "echo old > f");
        let deletion = step(s, "rm f");
        undo(s, &[]).expect_code(0);
        prepare(s, later);
        undo(s, &["--step", id_of(&deletion), "--force"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn force_replaces_a_file_that_stands_where_a_folder_belongs_and_keeps_it() {
    let s = &Scratch::new();
    prepare(s, "mkdir d; echo old > d/f");
    step(s, "rm d/f");
    let edited = prepare(s, "rmdir d; echo mine > d");
    undo(s, &[]).expect_code(1);
    undo(s, &["--force", "--dry-run"]).expect_code(0);
    undo(s, &["--force"]).expect_code(0);
    assert_eq!(s.read("d/f"), "old\n");
    redo(s).expect_code(0);
    expect_as(&edited, s);
}

#[test]
fn a_file_that_a_task_made_and_deleted_does_not_appear() {
    let s = &Scratch::new();
    let before = prepare(s, "echo made-up > .env; echo old > f");
    for command in ["cp .env x.bak", "rm x.bak", "echo new > f"] {
        step_in(s, "t", command);
    }
    undo(s, &["--task", "t"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_deleted_log_that_an_outsider_still_writes_is_restored_and_listed() {
    let s = &Scratch::new();
    prepare(s, "echo old > app.log");
    let writer = "exec >> app.log; while sleep 0.001; do echo later; done";
    let _writer = s.bash(writer).start();
    wait_until("it writes", || s.read("app.log").contains("later"));
    step(s, "rm app.log");
    let result = undo(s, &["--json"]).expect_code(0).json();
    assert_eq!(paths_in(s, &result["restored"]), ["app.log"]);
    assert!(s.read("app.log").starts_with("old\nlater\n"));
}

#[test]
fn a_file_that_is_opened_to_append_and_then_overwritten_is_restored_or_admitted() {
    let overwrite = "python3 -c \"import fcntl, os
f = os.open('log', os.O_WRONLY | os.O_APPEND)
fcntl.fcntl(f, fcntl.F_SETFL, 0)
os.pwrite(f, b'overwritten', 100000)
os.pwrite(f, b'appended', 200000)\"";
    each_backend(|s| {
        let before = prepare(s, "head -c 200000 /dev/urandom > log");
        step(s, overwrite);
        if newest_files(s) == ["unkept modified log"] {
            undo(s, &[]).expect_code(1);
        } else {
            undo(s, &[]).expect_code(0);
            expect_as(&before, s);
        }
    });
}

mod needs_toolchain {
    use super::*;

    #[test]
    fn order_and_age_survive_a_wrong_clock() {
        for shift in ["-1h", "+8d"] {
            let s = &Scratch::new();
            prepare(s, "echo x | tee a b c");
            step(s, "rm a");
            s.command("faketime")
                .args([
                    "--exclude-monotonic",
                    "-f",
                    shift,
                    "execgate",
                    "exec",
                    "-c",
                    "rm b",
                ])
                .env("NO_FAKE_STAT", "1")
                .output()
                .expect_code(0);
            step(s, "rm c");

            let steps = changes(s);
            let commands = Vec::from_iter(steps.iter().map(|step| &step["command"]));
            assert_eq!(commands, ["rm c", "rm b", "rm a"]);
            let times = Vec::from_iter(steps.iter().rev().map(|step| step["time"].as_str()));
            assert!(!times.is_sorted(), "the wrong clock is shown: {times:?}");
            for name in ["c", "b", "a"] {
                let result = undo(s, &["--json"]).expect_code(0).json();
                assert_eq!(paths_in(s, &result["restored"]), [name]);
            }
        }
    }
}

#[test]
fn another_folder_under_a_moved_ones_name_is_not_moved_back() {
    let s = &Scratch::new();
    prepare(s, "mkdir old");
    step_in(s, "t", "mv old new");
    step_in(s, "t", "chmod 700 new");
    let mine = prepare(s, "mkdir other; echo mine > other/f; mv -T other new");
    undo(s, &["--task", "t"])
        .expect_code(1)
        .expect_stdout("new");
    expect_as(&mine, s);
}

#[test]
fn force_makes_no_room_for_a_file_that_is_gone() {
    let s = &Scratch::new();
    prepare(s, "mkdir d");
    step_in(s, "t", "echo new > d/a");
    step_in(s, "t", "mv d/a d/b");
    let mine = prepare(s, "rm -r d; echo mine > d");
    let result = undo(s, &["--task", "t", "--force", "--json"]).json();
    assert!(paths_in(s, &result["unkept"]).is_empty());
    expect_as(&mine, s);
}

#[test]
fn what_is_back_already_in_a_moved_folder_is_no_conflict() {
    for later in [
        "mv e/b e/a",
        "mkdir d; cp -p e/b d/a",
        "mkdir d; cp -p e/c d/c",
    ] {
        let s = &Scratch::new();
        let before = prepare(s, "mkdir d; echo a > d/a; echo c > d/c");
        step(s, "mv d e; mv e/a e/b");
        prepare(s, later);
        undo(s, &[]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn a_folder_that_was_made_anew_and_moved_is_not_the_old_one() {
    let s = &Scratch::new();
    prepare(s, "mkdir d; echo old > d/f");
    step(s, "rm -r d; mkdir d; echo new > d/g; mv d e");
    undo(s, &["--keep-new"]).expect_code(0);
    assert_eq!(s.read("d/f") + &s.read("e/g"), "old\nnew\n");
}

#[test]
fn a_folder_that_the_same_step_made_does_not_stand_for_the_moved_one() {
    let s = &Scratch::new();
    prepare(s, "mkdir old anew");
    step(s, "mv old new; rmdir anew; mkdir anew");
    let swapped = prepare(s, "mv new x; mv anew new; mv x anew");
    undo(s, &[]).expect_code(1).expect_stdout("new");
    expect_as(&swapped, s);
}
