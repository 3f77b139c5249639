//! Changes that are made by rare calls, and which calls make a step incomplete.

use execgate_tests::{Scratch, each_backend, everywhere};

use super::{changes, expect_undone, newest_files, prepare, step, undo};

fn add_rare_calls(s: &Scratch) {
    let script = include_str!("../gate/rare_calls.py");
    s.write_program(
        s.bin().join("rare"),
        format!("#!/usr/bin/env python3\n{script}"),
    );
}

/// The command destroys the file `f` and nothing else, and its step is complete.
#[track_caller]
fn expect_no_gap(s: &Scratch, command: &str) {
    prepare(s, "echo old > f");
    step(s, &format!("set -e; rm f; {command}"));
    let newest = &changes(s)[0];
    assert_eq!(newest["complete"], true, "{command}\n{newest}");
    assert_eq!(newest_files(s), ["deleted f"], "{command}");
}

#[test]
fn a_write_to_a_deleted_file_is_named_as_that() {
    let s = &Scratch::new();
    prepare(s, "echo old > f");
    step(s, "exec 3<f; rm f; echo new >/proc/self/fd/3");
    let notes = changes(s)[0]["notes"].to_string();
    assert!(notes.contains("whose name had been deleted"), "{notes}");
}

#[test]
fn what_openat2_empties_comes_back() {
    each_backend(|s| {
        add_rare_calls(s);
        expect_undone(
            s,
            &[
                ("echo old > a", "rare empty_regular a"),
                (
                    "mkdir d; echo old | tee a d/a",
                    "rare empty_in_root d /../a",
                ),
                ("echo old > a; ln -s /a link", "rare empty_in_root . link"),
            ],
        );
    });
}

#[test]
fn a_mode_that_an_access_list_sets_comes_back() {
    each_backend(|s| {
        add_rare_calls(s);
        expect_undone(
            s,
            &[
                ("echo old > a", "rare set_access_list path a"),
                ("echo old > a", "rare set_access_list descriptor a"),
                ("mkdir src dst; chmod 700 src", "cp -a src/. dst"),
            ],
        );
    });
}

#[test]
fn a_file_with_a_hole_punched_in_it_comes_back() {
    let punch = "fallocate --punch-hole --length 4096 a";
    expect_undone(&Scratch::new(), &[("seq 9000 > a", punch)]);
}

#[test]
fn threads_that_are_killed_in_the_middle_of_a_call_leave_no_gap() {
    const DYING: &str = "
import os, threading, time
def call():
    while True:
        try: os.unlink('absent')
        except OSError: pass
for round in range(150):
    if os.fork() == 0:
        for _ in range(4): threading.Thread(target=call).start()
        time.sleep(round % 5 / 2000)
        os._exit(0)
    os.wait()";
    each_backend(|s| {
        s.write("dying.py", DYING);
        expect_no_gap(s, "python3 -S dying.py");
    });
}

#[test]
fn calls_that_destroy_nothing_more_leave_no_gap() {
    everywhere(|s| {
        let undumpable = |call| {
            format!(
                "python3 -S -c 'import ctypes, os; libc = ctypes.CDLL(None); \
                file = os.memfd_create(\"m\"); libc.prctl(4, 0); {call}'"
            )
        };
        for command in [
            "unlink $(printf %0300d 0) || true".to_owned(),
            undumpable("libc.unlink(os.getcwdb() + b\"/absent/file\")"),
            undumpable("os.ftruncate(file, 9); os.posix_fallocate(file, 0, 99)"),
        ] {
            expect_no_gap(s, &command);
        }
    });
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn a_file_system_whose_file_was_overwritten_can_be_unmounted() {
        each_backend(|s| {
            s.bash(
                "mkdir disk; unshare -rm sh -ec 'mount -t tmpfs none disk; head -c 4M /dev/zero > disk/a
                execgate exec -c \"echo new > disk/a && umount disk\"'",
            )
            .output()
            .expect_code(0);
        });
    }

    mod needs_toolchain {
        use super::*;

        const SANDBOX: &str = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc \
            --tmpfs /mnt --bind . \"$PWD\"";

        #[test]
        fn a_sandboxs_own_files_leave_no_gap() {
            everywhere(|s| {
                prepare(s, "mkdir -m 0 closed");
                for script in [
                    "true",
                    "echo 1 > /mnt/a; echo 2 > /mnt/a; mv /mnt/a /mnt/b; chmod 600 /mnt/b; rm /mnt/b",
                    "echo 1 > /dev/shm/a; rm /dev/shm/a; echo name > /proc/self/comm; : > /dev/ptmx",
                    "unlink closed/absent || true",
                ] {
                    expect_no_gap(s, &format!("{SANDBOX} sh -ec '{script}'"));
                }
                s.bash("rmdir closed").output().expect_code(0);
            });
        }
    }
}

mod needs_toolchain {
    use super::*;

    #[test]
    fn node_makes_a_step_incomplete_only_with_io_uring() {
        const UNLINK: &str = "node -e 'fs.promises.unlink(\"g\")'";
        each_backend(|s| {
            expect_no_gap(s, "node -e 'fs.promises.stat(\".\")'");
            prepare(s, "echo old > g");
            let output = s.exec(&format!("UV_USE_IO_URING=1 {UNLINK}")).output();
            let reply = output.expect_code(0).json();
            assert_eq!(changes(s)[0]["complete"], false);
            let message = reply["message"].as_str().unwrap_or_default();
            assert!(
                reply["changes"].is_object() && message.contains("io_uring"),
                "{reply}"
            );
        });
    }
}

mod needs_root {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn owners_come_back() {
        each_backend(|s| {
            let owners = || {
                ["d", "d/a", "d/link"].map(|name| {
                    let file = fs::symlink_metadata(s.path(name)).unwrap();
                    (file.uid(), file.gid(), file.mode())
                })
            };
            prepare(s, "mkdir d; echo old > d/a; chmod 4755 d/a; ln -s a d/link");
            let before = owners();
            for command in [
                "chown -R 1:1 d",
                "python3 -S -c 'import os; os.fchown(os.open(\"d/a\", os.O_RDONLY), 1, 1)'",
            ] {
                step(s, command);
                assert_ne!(owners(), before);
                undo(s, &[]).expect_code(0);
                assert_eq!(owners(), before, "{command}");
            }
        });
    }

    #[test]
    fn a_move_that_leaves_a_whiteout_is_undone() {
        each_backend(|s| {
            add_rare_calls(s);
            expect_undone(
                s,
                &[
                    ("echo old > a", "rare move_with_whiteout a b"),
                    ("echo 1 > a; echo 2 > b", "rare move_with_whiteout a b"),
                ],
            );
        });
    }

    mod needs_toolchain {
        use super::*;

        #[test]
        fn a_subvolumes_deletion_is_refused_or_makes_the_step_incomplete() {
            let s = &Scratch::new();
            s.block_with(&[], "[files]\nprotect = ['disk/guarded/key']");
            s.write("delete.sh", "btrfs subvolume delete \"$@\"");
            let script = "truncate -s 128M image; mkfs.btrfs -q image; mkdir disk; mount -o loop image disk
                for name in guarded named numbered; do btrfs -q subvolume create disk/$name; done
                echo old | tee disk/{guarded,named,numbered}/key
                execgate exec -c 'sh delete.sh disk/guarded' || cat disk/guarded/key >&2
                execgate exec -c 'sh delete.sh disk/named'
                execgate exec -c \"sh delete.sh -i $(btrfs inspect-internal rootid disk/numbered) disk\"
                test \"$(ls disk)\" = guarded";
            let output = s
                .command("unshare")
                .args(["-m", "bash", "-ec", script])
                .output();
            output
                .expect_code(0)
                .expect_stderr("protect:disk/guarded/key")
                .expect_stderr("old\n");
            let complete: Vec<_> = changes(s)
                .iter()
                .map(|step| step["complete"].clone())
                .collect();
            assert_eq!(complete, [false, false]);
        }
    }
}
