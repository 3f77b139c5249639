//! From inside a supervised tree, and with an agent's limited rights.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use execgate_tests::{Backend, Scratch, User, each_backend, everywhere};
use serde_json::Value;

use super::{all_files, changes, expect_as, prepare, step, undo};

#[test]
fn an_agent_sees_and_undoes_only_its_own_task() {
    everywhere(|s| {
        prepare(s, "echo x | tee mine theirs");
        let in_task = |task: &str, command: &str| {
            s.execgate(["exec", "--task", task, "-c", command]).output()
        };
        in_task("own", "rm mine").expect_code(0);
        in_task("other", "rm theirs").expect_code(0);
        let theirs = changes(s)[0]["step"].as_str().unwrap().to_owned();
        assert_eq!(
            in_task("own", "execgate changes --json")
                .json()
                .as_array()
                .unwrap()
                .len(),
            1
        );
        in_task("own", &format!("execgate undo --step {theirs}")).expect_code(125);
        in_task("own", "execgate undo --task other").expect_code(125);
        in_task("own", "execgate exec --task other -c 'execgate undo'").expect_code(1);
        in_task("own", "execgate undo").expect_code(0);
        assert!(s.path("mine").exists() && !s.path("theirs").exists());
        in_task("own", "rm mine; execgate undo").expect_code(0);
        assert!(s.path("mine").exists());
    });
}

#[test]
fn an_inner_exec_has_its_own_step_and_counts() {
    everywhere(|s| {
        let before = prepare(s, "touch a b c");
        s.write("../agent.sh", "rm a; execgate exec --json -c 'rm b c'");
        for outer in [
            &["run", "--", "bash", "../agent.sh"][..],
            &["exec", "-c", ". ../agent.sh"],
        ] {
            let reply: Value = s.execgate(outer).output().expect_code(0).json();
            assert_eq!(reply["changes"]["deleted"], 2);
            assert_eq!(reply["changes"]["step"], changes(s)[0]["step"]);
            undo(s, &[]).expect_code(0);
            undo(s, &[]).expect_code(0);
            expect_as(&before, s);
        }
    });
}

#[test]
fn an_agent_cannot_undo_onto_a_protected_path() {
    let s = Scratch::new();
    prepare(&s, "echo old > .env");
    step(&s, "echo new > .env");
    s.block_with(&[], "[files]\nprotect = ['.env']");
    s.execgate(["exec", "-c", "execgate undo"])
        .output()
        .expect_code(125)
        .expect_stderr("protect");
    assert_eq!(s.read(".env"), "new\n");
    undo(&s, &[]).expect_code(0);
}

#[test]
fn a_symlink_planted_since_is_not_followed() {
    let s = Scratch::new();
    let before = prepare(
        &s,
        "mkdir d elsewhere; echo old | tee d/f g; echo precious > elsewhere/g",
    );
    step(&s, "rm d/f; echo new > g");
    prepare(&s, "rmdir d; ln -s elsewhere d; ln -sf elsewhere/g g");
    undo(&s, &[]).expect_code(1);
    undo(&s, &["--force"]).expect_code(0);
    expect_as(&before, &s);
}

mod needs_root {
    use super::*;

    #[test]
    fn owners_come_back() {
        let commands = [
            "chown -hR 0:0 d",
            "rm -r d",
            "sed -i s/x/y/ d/f",
            "chgrp 7 d/f",
        ];
        for command in commands {
            let s = &Scratch::new();
            let before = prepare(
                s,
                "mkdir d; echo x > d/f; ln -s f d/link; chown -hR 12:34 d; chmod 4750 d/f",
            );
            step(s, command);
            undo(s, &[]).expect_code(0);
            expect_as(&before, s);
            let owners = s.bash("stat -c %u:%g d d/*").output().stdout;
            assert_eq!(owners, "12:34\n".repeat(3), "{command}");
        }
    }

    fn as_nobody(s: &Scratch, script: &str) -> execgate_tests::Output {
        s.execgate(["run", "--user", "nobody", "--", "bash", "-c", script])
            .output()
    }

    #[test]
    fn a_users_files_come_back_as_its_own_from_inside_and_outside() {
        each_backend(|s| {
            let before = prepare(
                s,
                "mkdir d; echo old | tee d/f g; ln -s g link; chown -hR nobody: .",
            );
            let destroy = "rm -r d link; echo new > g";
            as_nobody(
                s,
                &format!("{destroy}; execgate changes --diff; execgate undo"),
            )
            .expect_code(0)
            .expect_stdout("-old");
            expect_as(&before, s);
            as_nobody(s, destroy).expect_code(0);
            undo(s, &[]).expect_code(0);
            expect_as(&before, s);
            assert_eq!(s.bash("find . ! -user nobody").output().stdout, "");
        });
    }

    #[test]
    fn what_the_user_cannot_read_or_change_is_not_taken() {
        each_backend(|s| {
            prepare(
                s,
                "chown nobody .; mkdir roots; echo hunter2 | tee secret roots/f; chmod 600 secret",
            );
            let script = "rm -f secret roots/f; echo > roots/f; stat -c %h roots/f; execgate changes --diff; execgate undo";
            let output = as_nobody(s, script).expect_code(1);
            assert!(
                output.stdout.starts_with("1\n") && !output.stdout.contains("hunter2"),
                "{output}"
            );
            assert_eq!(all_files(s, &changes(s)), ["unkept deleted secret"]);
            s.bash("grep -r hunter2 ../state").output().expect_code(1);
        });
    }

    #[test]
    fn what_roots_step_has_kept_is_not_shown_to_the_user() {
        let s = &Scratch::new();
        prepare(s, "chown nobody .; echo hunter2 > secret; chmod 600 secret");
        let as_task = |script| {
            s.execgate([
                "run", "--user", "nobody", "--task", "t", "--", "bash", "-c", script,
            ])
            .output()
        };
        as_task("mv secret moved").expect_code(0);
        step(s, "echo rotated > moved");
        let seen = as_task(
            "execgate show secret; execgate undo --into out; cat out/secret; execgate undo",
        );
        let all = format!("{}{}", seen.stdout, seen.stderr);
        assert!(
            all.contains("changed since") && !all.contains("hunter2") && !all.contains("rotated"),
            "{seen}"
        );
    }

    #[test]
    fn root_restores_a_users_step_only_where_the_user_may_write() {
        let s = Scratch::new();
        prepare(&s, "mkdir d; echo old | tee d/f g; chown -R nobody .");
        as_nobody(&s, "rm d/f; echo new > g").expect_code(0);
        prepare(&s, "chown root d; echo roots > ../roots; ln -f ../roots g");
        undo(&s, &["--force"]).expect_code(125);
        assert!(!s.path("d/f").exists());
        assert_eq!(s.read("../roots"), "roots\n");
        assert_eq!(fs::metadata(s.path("../roots")).unwrap().uid(), 0);
    }
}

mod needs_landlock {
    use super::*;

    #[test]
    fn a_confined_agent_undoes_only_where_it_may_write() {
        let s = Scratch::outside_temp(Backend::Auto, User::Current);
        prepare(&s, "echo old | tee ~/outside inside");
        symlink(s.home(), s.path("home")).unwrap();
        step(&s, "rm ~/outside");
        s.block_with(&[], "[confine]");
        s.execgate(["exec", "-c", "rm inside; execgate undo"])
            .output()
            .expect_code(0);
        assert!(s.path("inside").exists());
        s.execgate(["exec", "-c", "execgate undo"])
            .output()
            .expect_code(125)
            .expect_stdout("[confine]");
        assert!(!s.home().join("outside").exists());
    }
}
