//! Files that a step created go with its undo, unless they may be the only copy.

use execgate_tests::{Scratch, everywhere, signal};
use serde_json::json;

use super::{
    changes, expect_as, expect_as_but_for, expect_undone, newest_files, paths_in, picture, prepare,
    redo, step, undo,
};

#[test]
fn a_command_that_only_creates_is_a_step_and_redo_finds_its_files() {
    everywhere(|s| {
        let before = prepare(s, "echo old > f");
        let counts = step(s, "mkdir -p d/e empty; echo 1 > d/e/a; cp f copy");
        let after = picture(&s.workspace());
        assert_eq!(
            counts,
            json!({"step": changes(s)[0]["step"], "deleted": 0, "modified": 0, "moved": 0, "created": 3, "unkept": 0})
        );
        assert_eq!(
            newest_files(s),
            ["created copy", "created d/e/a", "created empty"]
        );
        let removed = paths_in(s, &undo(s, &["--json"]).expect_code(0).json()["removed"]);
        assert!(
            ["copy", "d/e/a"]
                .iter()
                .all(|name| removed.contains(&(*name).into()))
        );
        expect_as(&before, s);
        redo(s).expect_code(0);
        expect_as(&after, s);
    });
}

#[test]
fn every_way_to_create_is_taken_back() {
    let commands = [
        "touch new",
        "echo x >> new",
        "set -C && echo x > new",
        "ln f new",
        "ln -s f new",
        "mkfifo new",
        "mkdir -p new/a/b",
        "cp -a d new",
        "echo x > draft && mv draft new",
        "echo x > dangling",
        "mkdir $TMPDIR/$$ && echo x > $TMPDIR/$$/a && mv $TMPDIR/$$ new",
        "mkdir new && mv f new",
        "mkdir new && echo x > new/a && chmod a-w new",
    ];
    let setup = "mkdir d; echo old | tee f d/g; ln -s new dangling";
    everywhere(|s| expect_undone(s, &commands.map(|command| (setup, command))));
}

#[test]
fn a_created_file_that_someone_has_changed_is_a_conflict() {
    let s = &Scratch::new();
    let before = prepare(s, "echo old > f");
    step(s, "seq 9 > new; rm f");
    let edited = prepare(s, "echo mine >> new");
    let refused = undo(s, &["--json"]).expect_code(1).json();
    assert_eq!(paths_in(s, &refused["conflicts"]), ["new"]);
    expect_as(&edited, s);
    undo(s, &["--force"]).expect_code(0);
    expect_as(&before, s);
    redo(s).expect_code(0);
    expect_as(&edited, s);
}

#[test]
fn a_created_folder_stays_while_it_holds_someone_elses_file() {
    let s = &Scratch::new();
    let before = prepare(s, "true");
    step(s, "mkdir -p d/e d/own; touch d/e/a d/own/a");
    prepare(s, "echo mine > d/e/mine");
    undo(s, &[]).expect_code(0);
    expect_as_but_for(&before, s, &["d", "d/e", "d/e/mine"]);
}

#[test]
fn an_archive_goes_only_if_all_that_it_holds_comes_back() {
    for (limit, stays) in [(1_000_000, false), (100, true)] {
        let s = &Scratch::new();
        s.block_with(&[], &format!("[undo]\nmax_copy_bytes = {limit}"));
        // A file that has another name can only be kept as a copy.
        let before = prepare(
            s,
            "mkdir big; seq 9999 > big/data; ln big/data ~; echo x > big/note",
        );
        let counts = step(s, "tar czf a.tgz big && rm -r big");
        assert_eq!(counts["unkept"], u8::from(stays));
        undo(s, &[]).expect_code(0);
        if stays {
            assert_eq!(s.read("big/note"), "x\n");
            s.bash("tar xzOf a.tgz big/data | cmp - ~/data")
                .output()
                .expect_code(0);
        } else {
            expect_as(&before, s);
        }
    }
}

#[test]
fn the_created_files_of_an_incomplete_step_stay() {
    let s = &Scratch::new();
    let before = prepare(s, "echo old > f");
    let script = "rm f; echo x > new; echo $PPID; read -r";
    let running = s.run(["bash", "-c", script]).open_stdin().start();
    let supervisor = running.wait_for("\n").trim().parse().unwrap();
    assert!(signal(supervisor, libc::SIGKILL));
    let killed = running.finish();
    assert_eq!(changes(s)[0]["complete"], false, "{killed}");
    undo(s, &[]).expect_code(0);
    expect_as_but_for(&before, s, &["new"]);
}
