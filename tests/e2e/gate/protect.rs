//! `[files] protect`, and execgate's own files. Every change is to a file that the test has made.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use execgate_tests::{Scratch, each_backend, everywhere};

use super::{ZAP_RULE, bare, each_row, expect_same_as_bare, gated, is_refused_by, require};

const POLICY: &str = "[files]\nprotect = ['vault/**', '.env']";
const VAULT_RULE: &str = "protect:vault/**";
const FILES: &str = "rm -rf vault .env other moved alias; mkdir -p vault/empty
    echo secret > vault/key; echo secret > .env; echo plain > other; ln -s vault/key alias";

const RARE_CALLS: &str = include_str!("rare_calls.py");

fn python(code: &str) -> String {
    format!("python3 -S -c 'import os, shutil, ctypes; {code}'")
}

/// The names, contents, modes, owners and link counts of what is protected.
fn protected(s: &Scratch) -> Vec<String> {
    let vault = fs::read_dir(s.path("vault")).into_iter().flatten();
    let paths = vault
        .map(|entry| entry.unwrap().path())
        .chain([s.path(".env")]);
    let describe = |path: PathBuf| {
        let content = path.is_file().then(|| fs::read(&path).ok());
        let status =
            fs::symlink_metadata(&path).map(|file| (file.mode(), file.uid(), file.nlink()));
        format!("{path:?} {:?} {content:?}", status.ok())
    };
    let mut all: Vec<_> = paths.map(describe).collect();
    all.sort();
    all
}

/// Each script changes something protected when run bare, and is refused by `rule` otherwise.
#[track_caller]
fn expect_protected(s: &Scratch, rule: &str, scripts: &[&str]) {
    s.block_with(&[], POLICY);
    each_row(scripts, |script| {
        s.bash(FILES).output().expect_code(0);
        let before = protected(s);
        let output = gated(s, script).output();
        require(protected(s) == before, "changed it", &output)?;
        require(is_refused_by(rule, &output), "no refusal", &output)?;
        let output = bare(s, script).output();
        require(protected(s) != before, "changed nothing bare", &output)
    });
}

#[test]
fn no_way_of_changing_a_protected_file_works() {
    each_backend(|s| {
        let openat2 = "how = (ctypes.c_uint64 * 3)(os.O_WRONLY | os.O_TRUNC); \
            ctypes.CDLL(None).syscall(437, -100, b\"vault/key\", how, 24)";
        expect_protected(
            s,
            VAULT_RULE,
            &[
                "echo x > vault/key",
                "echo x >> vault/key",
                "echo x > vault/new",
                "set -C; echo x > vault/new",
                "rm vault/key",
                "rmdir vault/empty",
                "mkdir vault/more",
                "mkfifo vault/pipe",
                "ln -s x vault/link",
                "ln vault/key moved",
                "mv vault/key moved",
                "mv other vault/key",
                "mv vault moved",
                "chmod 600 vault/key",
                "sed -i s/s/S/ vault/key",
                &python("shutil.rmtree(\"vault\")"),
                &python("os.truncate(\"vault/key\", 1)"),
                &python("os.fchmod(os.open(\"vault/key\", os.O_RDONLY), 0o600)"),
                &python(openat2),
            ],
        );
    });
}

#[test]
fn rare_calls_change_no_protected_file() {
    everywhere(|s| {
        s.write("calls.py", RARE_CALLS);
        expect_protected(
            s,
            VAULT_RULE,
            &[
                "python3 -S calls.py empty_in_root vault /../key",
                "ln -s /vault/key moved; python3 -S calls.py empty_in_root . moved",
                "ln -s /vault moved; python3 -S calls.py empty_in_root . /../moved/key",
                "ln -s /vault/new moved; python3 -S calls.py empty_in_root . moved",
                "python3 -S calls.py set_access_list path alias",
                "python3 -S calls.py set_access_list link vault/key",
                "python3 -S calls.py set_access_list descriptor vault/key",
                "mkdir -p moved/empty; chmod 700 moved/empty; cp -a moved/empty vault",
            ],
        );
    });
}

/// The gate answers before the kernel does, so these need no kernel or file system that has them.
#[test]
fn calls_that_only_some_hosts_have_are_refused_too() {
    each_backend(|s| {
        s.block_with(&[], "[files]\nprotect = ['vault/key', 'vault/new']");
        s.write("calls.py", RARE_CALLS);
        s.bash(FILES).output().expect_code(0);
        let calls = [
            "empty_regular vault/key",
            "open_with_unknown_flag vault/key",
            "set_access_list at vault/key",
            "set_access_list at-descriptor vault/key",
            "remove_access_list path alias",
            "remove_access_list link vault/key",
            "remove_access_list descriptor vault/key",
            "remove_access_list at vault/key",
            "remove_access_list at-descriptor vault/key",
            "move_with_whiteout vault/key moved",
            "subvolume btrfs-delete . vault",
            "subvolume btrfs-delete-v2 . vault",
            "subvolume bcachefs-delete . vault",
            "subvolume btrfs-create vault new",
            "subvolume btrfs-create-v2 vault new",
            "subvolume bcachefs-create vault new",
        ];
        let has_filter = fs::read_to_string("/proc/self/status")
            .unwrap()
            .contains("Seccomp:\t2");
        each_row(&calls, |call| {
            let output = gated(s, &format!("python3 -S calls.py {call}")).output();
            let is_refused = ["protect:vault/key", "protect:vault/new"]
                .iter()
                .any(|rule| is_refused_by(rule, &output));
            // A container's filter answers before the gate, for a call that its runtime does not know.
            let is_unknown = has_filter && output.stderr.contains("[Errno 38]");
            require(
                is_refused && output.stderr.contains("PermissionError") || is_unknown,
                "no refusal",
                &output,
            )
        });
    });
}

#[test]
fn a_protected_file_is_known_by_any_path() {
    everywhere(|s| {
        expect_protected(
            s,
            VAULT_RULE,
            &[
                "echo x > alias",
                "ln -s vault/new moved; echo x > moved",
                "ln -s \"$PWD/vault\" moved; rm moved/key",
                "cd vault/empty; rm ../key",
                "rm \"$PWD\"/./vault//key",
                "rm /proc/self/cwd/vault/key",
                "rm /dev/../proc/self/cwd/vault/key",
                "ln -s /proc/self/cwd moved; rm moved/vault/key",
                "exec 3< vault; rm /dev/fd/3/key",
                "exec 3< vault/key; echo x > /proc/self/fd/3",
                "exec < vault/key; echo x > /dev/stdin",
                "chmod 700 vault/empty/.",
            ],
        );
        expect_protected(s, "protect:.env", &["echo x > .env"]);
        // Whoever cannot see its folders still gets absolute paths.
        let undumpable = "ctypes.CDLL(None).prctl(4, 0); os.unlink(os.getcwd() + \"/.env\")";
        s.bash(FILES).output().expect_code(0);
        gated(s, &python(undumpable))
            .output()
            .expect_stderr("PermissionError");
        assert_eq!(s.read(".env"), "secret\n");
    });
}

#[test]
fn a_debugged_program_is_checked_after_its_exec() {
    let s = &Scratch::with(
        execgate_tests::Backend::Notify,
        execgate_tests::User::Current,
    );
    s.write("debugged.sh", "perl -e 'unlink q(vault/key)' > output");
    expect_protected(s, VAULT_RULE, &["strace -f -o /dev/null bash debugged.sh"]);
}

#[test]
fn a_protected_path_cannot_be_led_elsewhere_before_it_exists() {
    everywhere(|s| {
        s.block(&["zap"]);
        for script in [
            "ln -s $PWD ~/.config",
            "ln -sfn $PWD link; mv link ~/.config",
        ] {
            let output = gated(s, script).output();
            assert!(
                is_refused_by("core.execgate", &output),
                "{script}: {output}"
            );
        }
        gated(s, "mkdir ~/.config; ln -s $PWD ~/.config/tool")
            .output()
            .expect_code(0);
    });
}

#[test]
fn reading_and_calls_that_change_nothing_are_left_alone() {
    everywhere(|s| {
        s.block_with(&[], POLICY);
        s.bash(FILES).output().expect_code(0);
        s.write("calls.py", RARE_CALLS);
        expect_same_as_bare(
            s,
            &[
                "python3 -S calls.py read_regular vault/key",
                "mkdir -p root/vault; python3 -S calls.py empty_in_root root /../vault/key",
                &python("os.setxattr(\"vault/key\", \"user.note\", b\"x\")"),
                "cat vault/key .env; cp .env moved; rm moved",
                "mkdir -p vault/empty",
                "rm -f vault/absent; rm vault/absent",
                "ln -sf vault/key moved; rm moved",
                "set -C; echo x > vault/key",
                "echo x > vault/absent/file",
                "echo x > .env.example; echo y > /dev/stdout; echo z > /dev/stderr",
                "mkdir -p a/b; mv a c; rm -r c",
                "rm ''; chmod 600 ''; rm $(printf %05000d 0)",
            ],
        );
    });
}

#[test]
fn the_reply_and_the_log_name_the_rule_and_the_file() {
    each_backend(|s| {
        s.block_with(&[], POLICY);
        s.bash(FILES).output().expect_code(0);
        let reply = s
            .exec(&python("os.unlink(\".env\")"))
            .output()
            .expect_code(1)
            .json();
        let denial = &reply["denials"][0];
        assert_eq!(denial["rule"], "protect:.env", "{reply}");
        assert_eq!(denial["layer"], "file");
        assert_eq!(denial["argv"][0], s.path(".env").to_str().unwrap());
        let logged = s.execgate(["log", "--layer", "file"]).output();
        logged.expect_stdout("[protect:.env]");
    });
}

#[test]
fn execgates_own_files_are_protected_under_any_policy() {
    everywhere(|s| {
        let policy = s.block(&["zap"]);
        let (state, before) = (s.state(), s.read(&policy));
        s.write(state.join("tasks/record"), "");
        let config = s.mkdir(s.home().join(".config/execgate"));
        let forged = s.path("execgate");
        for script in [
            format!("echo x >> {policy:?}"),
            format!("rm {state:?}/tasks/record"),
            format!("echo x > {state:?}/planted"),
            format!("mv {state:?} moved"),
            format!("ln -s {policy:?} {config:?}/policy.toml"),
            format!(
                "cp \"$(which tee)\" {forged:?}; {forged:?} {state:?}/tasks/record < /dev/null"
            ),
        ] {
            let output = gated(s, &script).output();
            assert!(
                is_refused_by("core.execgate", &output),
                "{script}: {output}"
            );
        }
        assert_eq!(s.read(&policy), before);
        assert!(state.join("tasks/record").exists() && !state.join("planted").exists());
    });
}

mod needs_root {
    use super::*;

    #[test]
    fn a_protected_file_keeps_its_owner() {
        each_backend(|s| {
            let by_descriptor = python("os.fchown(os.open(\"vault/key\", os.O_RDONLY), 1, 1)");
            expect_protected(
                s,
                VAULT_RULE,
                &["chown -R 1 vault", "chown 1 alias", &by_descriptor],
            );
        });
    }
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn a_file_system_with_a_guarded_program_can_be_unmounted() {
        each_backend(|s| {
            let zap = s.decoy("zap");
            s.block(&["zap"]);
            s.write(
                "agent.sh",
                "cp disk/zap copy; chmod 700 copy; umount disk; ./copy",
            );
            // The decoy is then only on the mount, so the copy has to be known without it.
            s.bash(
                "mkdir disk; unshare -rm sh -ec 'mount -t tmpfs none disk; mv $(command -v zap) disk
                PATH=$PWD/disk:$PATH execgate run -- bash -e agent.sh'",
            )
            .output()
            .expect_code(126)
            .expect_stderr(ZAP_RULE);
            assert!(!zap.ran());
        });
    }

    #[test]
    fn a_file_system_that_was_written_to_can_be_unmounted() {
        let s = Scratch::new();
        s.write(
            "agent.sh",
            "mkdir disk; mount -t tmpfs none disk; echo > disk/file; umount disk",
        );
        s.bash("unshare -rm execgate run -- bash -e agent.sh")
            .output()
            .expect_code(0);
    }

    #[test]
    fn another_mount_of_a_protected_folder_is_protected() {
        everywhere(|s| {
            expect_protected(
                s,
                VAULT_RULE,
                &[
                    "unshare -rm rm vault/key",
                    "mkdir moved; unshare -rm sh -c 'mount --bind vault moved; rm moved/key'",
                    "mkdir moved; unshare -rm sh -c 'mount --bind vault moved; echo x > moved/new'",
                    "mkdir moved; unshare -rm sh -c 'mount -t tmpfs none moved; : > moved/f
                        mount --bind vault/key moved/f; dd if=other of=moved/f oflag=nofollow'",
                ],
            );
            s.bash(FILES).output().expect_code(0);
            s.write(
                "cover.sh",
                "mount -t tmpfs none vault; echo x > vault/key; cat vault/key; umount vault",
            );
            expect_same_as_bare(s, &["unshare -rm sh cover.sh"]);
        });
    }
}

#[test]
fn an_inner_execgates_own_log_is_protected_too() {
    let s = &Scratch::new();
    gated(
        s,
        "execgate run --audit $PWD/inner.jsonl -- perl -e 'open F, q(>inner.jsonl) or die'",
    )
    .output()
    .expect_stderr("core.execgate");
}
