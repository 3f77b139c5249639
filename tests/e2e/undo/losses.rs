//! Large files are kept while the disk has room, and what is lost is said.

use std::fs;

use execgate_tests::Scratch;

use super::{changes, expect_as, id_of, let_the_clock_move, picture, prepare, step, undo};

/// Makes a file that takes this much room on the disk, without the time of writing it.
#[track_caller]
fn allocate(s: &Scratch, name: &str, size: &str) {
    let script = format!("echo start > {name} && fallocate -l {size} {name} && echo end >> {name}");
    s.bash(&script).output().expect_code(0);
    let_the_clock_move(s);
}

#[test]
fn when_nothing_of_the_newest_step_was_kept_undo_does_not_take_the_one_before() {
    let s = &Scratch::new();
    s.block_with(&[], "[undo]\nmax_copy_bytes = 100");
    prepare(s, "echo old > f; seq 9999 > data.bin");
    let wanted = step(s, "echo wanted > f");
    s.run(["truncate", "-s0", "data.bin"])
        .output()
        .expect_stderr("kept");
    let now = picture(&s.workspace());
    for _ in 0..2 {
        undo(s, &[])
            .expect_code(1)
            .expect_stdout("data.bin")
            .expect_stdout("max_copy_bytes")
            .expect_stdout(&format!("--step {}", id_of(&wanted)));
        expect_as(&now, s);
    }
}

/// These need 17 GiB of free disk, which a small guest does not have.
mod needs_toolchain {
    use super::*;

    #[test]
    fn an_emptied_file_of_300_mib_comes_back() {
        let s = &Scratch::new();
        let content = "yes 'not a hole' | head -c 300M";
        s.bash(&format!("{content} > data.bin"))
            .output()
            .expect_code(0);
        assert_eq!(step(s, ": > data.bin")["unkept"], 0);
        undo(s, &[]).expect_code(0);
        s.bash(&format!("{content} | cmp - data.bin"))
            .output()
            .expect_code(0);
    }

    #[test]
    fn a_deleted_file_of_6_gib_stays_and_pushes_nothing_out() {
        let s = &Scratch::new();
        prepare(s, "echo x | tee older notes.md");
        allocate(s, "data.db", "6G");
        for command in ["rm older", "rm data.db", "echo x >> notes.md"] {
            step(s, command);
        }
        assert_eq!(changes(s).len(), 3);
        undo(s, &["data.db", "older"]).expect_code(0);
        assert_eq!(
            fs::metadata(s.path("data.db")).unwrap().len(),
            (6 << 30) + 4
        );
        s.bash("head -c 5 data.db; tail -c 4 data.db")
            .output()
            .expect_stdout("startend");
        assert_eq!(s.read("older"), "x\n");
    }

    #[test]
    fn the_reply_to_a_large_deletion_says_how_much_is_held_and_how_to_free_it() {
        let s = &Scratch::new();
        allocate(s, "data.db", "2G");
        let reply = s.exec("rm data.db").output().expect_code(0);
        reply
            .expect_stdout("2.1 GB")
            .expect_stdout("execgate changes prune");
    }
}
