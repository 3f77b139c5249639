//! Commands that run side by side, and change the same files in turn.

use execgate_tests::{Scratch, wait_until};

use super::{all_files, changes, expect_as, pause_like_a_person, prepare, undo};

/// Runs `between` while `outer` waits at its word `pause`: under one supervisor, and under two.
fn cross(setup: &str, outer: &str, between: &str, check: impl Fn(&[String])) {
    let outer = format!("pause() {{ : >../paused; read <../go; }}; {outer}");
    let between = format!("until [ -e ../paused ]; do sleep .01; done; sleep .05; {between}");
    let agent = "import subprocess, sys, time
outer = subprocess.Popen(['bash', '-c', sys.argv[1]])
subprocess.check_call(['bash', '-c', sys.argv[2]])
time.sleep(1.5)
open('../go', 'w').write('\\n')
sys.exit(outer.wait())";
    for is_shared in [true, false] {
        let s = &Scratch::new();
        let before = prepare(s, &format!("mkfifo ../go; {setup}"));
        if is_shared {
            s.run(["python3", "-c", agent, &outer, &between])
                .output()
                .expect_code(0);
        } else {
            let running = s.exec(&outer).start();
            s.exec(&between).output().expect_code(0);
            pause_like_a_person();
            s.bash("echo >../go").output().expect_code(0);
            running.finish().expect_code(0);
        }
        wait_until("all has ended", || s.processes().is_empty());
        check(&all_files(s, &changes(s)));
        undo(s, &["--to", "1h"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn work_in_a_moved_folder_goes_back_in_its_order() {
    let setup = "mkdir -p a/deep; for f in other a/1 a/2 a/deep/3; do echo $f >$f; done";
    for (outer, between) in [
        ("mv a z; pause; rm -r z", "echo y >z/1; echo n >z/new"),
        ("mv a z; pause; rm -r z", "rm z/2"),
        ("mv a z; pause; mv y a", "mv z y; rm y/1"),
        ("mkdir b; mv a z; mv b y; pause; rm -r y z", "echo y >z/1"),
        ("mv a z; pause; mv z y", "echo y >z/deep/3"),
    ] {
        cross(setup, outer, between, |_| {});
    }
}

#[test]
fn a_file_that_is_taken_from_its_writer_is_not_put_down_to_that() {
    let outer = "exec 3>>logs/log; echo a >&3; pause; echo b >&3";
    for lines in [2, 200_000] {
        for between in ["mv logs/log logs/log.1", "mv logs old"] {
            cross(
                &format!("mkdir logs; seq {lines} >logs/log"),
                outer,
                between,
                |files| {
                    let is_lost =
                        |file: &String| file.contains("deleted") || file.contains("unkept");
                    assert!(!files.iter().any(is_lost), "{between}: {files:?}");
                },
            );
        }
    }
    cross(
        "mkdir logs; seq 200000 >logs/log",
        "exec 3>>logs/log; echo a >&3; pause",
        "rm -r logs",
        |files| {
            let deleted = files.iter().filter(|file| file.contains("deleted"));
            assert_eq!(Vec::from_iter(deleted), ["deleted logs/log"]);
        },
    );
}
