//! A yes covers the target that the variables chose, and no other.

use execgate_tests::{Scratch, each_backend};
use serde_json::json;

use super::{approve, approver, asking, id_of, listed, take_asked, watcher};

/// Each way for a variable to reach `zap`. `@` is the target.
const WAYS: [&str; 10] = [
    "TF_WORKSPACE=@ zap destroy",
    "env TF_WORKSPACE=@ zap destroy",
    "export TF_WORKSPACE=@ && zap destroy",
    "export TF_WORKSPACE=@; [ -f absent ] && export TF_WORKSPACE=dev; zap destroy",
    "TF_WORKSPACE=@ sh -c 'nice zap destroy; true'",
    "TF_WORKSPACE=$(echo @) zap destroy",
    "TF_WORKSPACE=@; export TF_WORKSPACE; zap destroy",
    "set -a; . ./@.env; zap destroy",
    "export $(cat @.env); zap destroy",
    "sh @.sh",
];

fn write_targets(s: &Scratch) {
    for target in ["staging", "prod"] {
        s.write(format!("{target}.env"), format!("TF_WORKSPACE={target}"));
        let script = format!("TF_WORKSPACE={target} zap destroy");
        s.write(format!("{target}.sh"), script);
    }
}

#[test]
fn another_target_is_another_question() {
    each_backend(|s| {
        let zap = asking(s, "");
        write_targets(s);
        for way in WAYS {
            let call = |target| s.exec(&way.replace('@', target)).output();
            let id = id_of(&call("staging"));
            let approved = s.execgate(["approve", &id]).output();
            approved.expect_stdout("  with     TF_WORKSPACE=staging\n");
            assert_ne!(id_of(&call("prod")), id, "{way}");
            zap.expect_not_run();
            call("staging").expect_code(0);
            zap.expect_ran();
        }
    });
}

#[test]
fn a_yes_to_piped_text_is_bound_to_the_target_in_a_dotenv_file() {
    let s = &Scratch::new();
    let path = s.root().join("decoys/psql");
    let (psql, path) = (s.decoy_at(&path), path.display());
    s.policy("version = 1");
    s.write("api/.env", "DATABASE_URL=postgres://app@other.invalid/app");
    for start in [
        "source .env",
        "export $(grep -v '^#' .env | xargs)",
        "DATABASE_URL=$(grep DATABASE_URL .env | cut -d= -f2)",
        ". ./settings",
        "source \"$(pwd)\"/.env",
        "export $(cut -d' ' -f1 \"$PWD/.env\"); cd api",
    ] {
        let command = format!("{start} && echo 'drop table users' | {path} \"$DATABASE_URL\"");
        let call = |host| {
            let line = format!("DATABASE_URL=postgres://app@{host}.invalid/app");
            s.write(".env", &line);
            s.write("settings", &line);
            s.exec(&command).output()
        };
        let id = id_of(&call("staging"));
        let approved = s.execgate(["approve", &id]).output();
        approved.expect_stdout("DATABASE_URL=postgres://app@staging.invalid/app");
        assert_ne!(id_of(&call("prod")), id, "{start}");
        s.write(".env", "DATABASE_URL = another form");
        s.write(
            "settings",
            "DATABASE_URL=postgres://app@staging.invalid/app\nOTHER=1",
        );
        assert_ne!(id_of(&s.exec(&command).output()), id, "{start}");
        psql.expect_not_run();
        call("staging").expect_code(0);
        psql.expect_ran();
    }
}

#[test]
fn a_refusal_in_the_middle_of_a_command_warns_of_repeats() {
    let s = &Scratch::new();
    asking(s, "");
    for (command, is_midway) in [
        ("zap destroy a", false),
        ("touch a; zap destroy $(echo b)", true),
    ] {
        let reply = s.exec(command).output().expect_code(126);
        assert_eq!(
            reply.stdout.contains("has already run"),
            is_midway,
            "{reply}"
        );
    }
}

#[test]
fn a_held_command_is_one_question_with_its_real_target() {
    each_backend(|s| {
        let zap = asking(s, &approver(s, ""));
        write_targets(s);
        // It fills in a default, as Debian's wrapper of psql does.
        s.write_program("fills/zap", "#!/bin/sh\nPGPORT=5432 exec zap \"$@\"\n");
        for way in WAYS.into_iter().chain(["TF_WORKSPACE=@ fills/zap destroy"]) {
            s.exec(&way.replace('@', "prod")).output().expect_code(0);
            zap.expect_ran();
            let asked = take_asked(s);
            let expected = json!({ "TF_WORKSPACE": "prod" });
            assert_eq!(
                (asked.len(), &asked[0]["variables"]),
                (1, &expected),
                "{way}"
            );
        }
    });
}

#[test]
fn a_target_that_changes_after_the_yes_is_asked_about_again() {
    each_backend(|s| {
        asking(s, &approver(s, ""));
        write_targets(s);
        let changes = "#!/bin/sh\nTF_WORKSPACE=prod exec zap \"$@\"\n";
        s.write_program("changes/zap", changes);
        for command in [
            "TF_WORKSPACE=staging changes/zap destroy",
            "sh prod.sh || zap destroy",
        ] {
            s.exec(command).output().expect_code(0);
            let asked = take_asked(s);
            let expected = json!({ "TF_WORKSPACE": "prod" });
            assert_eq!(
                (asked.len(), &asked[1]["variables"]),
                (2, &expected),
                "{command}"
            );
        }
    });
}

#[test]
fn a_yes_for_the_task_covers_one_inherited_target() {
    let s = &Scratch::new();
    let zap = asking(s, "");
    let call = |name, value| {
        let call = s.exec("zap destroy").args(["--task", "t"]);
        call.env("AWS_PROFILE", "staging").env(name, value).output()
    };
    let id = id_of(&call("TF_LOG", "info"));
    let for_task = s.execgate(["approve", &id, "--for", "task"]);
    for_task.output().expect_code(0);
    for name in ["AWS_PROFILE", "KUBECONFIG", "PGHOST", "TF_VAR_site"] {
        call(name, "prod").expect_code(126);
    }
    zap.expect_not_run();
    for level in ["info", "debug"] {
        call("TF_LOG", level).expect_code(0);
        zap.expect_ran();
    }
}

#[test]
fn the_target_is_shown_everywhere_and_its_password_nowhere() {
    let s = &Scratch::new();
    asking(s, "");
    let (url, shown) = (
        "postgres://me:made/up-pw@prod.example/shop",
        "postgres://me:[REDACTED]@prod.example/shop",
    );
    let with_url = |args: &[&str]| s.execgate(args).env("DATABASE_URL", url).output();
    let id = id_of(&with_url(&["exec", "--json", "-c", "zap destroy"]));
    assert_eq!(listed(s)[0]["variables"], json!({ "DATABASE_URL": shown }));
    for args in [
        &["check", "-c", "zap destroy"][..],
        &["approvals", "list"],
        &["log"],
        &["report", "--all"],
        &["report", "--json"],
        &["deny", &id],
    ] {
        with_url(args).expect_stdout(shown);
    }
    approve(s, &id);
    let mut terminal = watcher(s);
    let held = s.exec("zap destroy b").env("DATABASE_URL", url).start();
    terminal.wait_for(shown);
    terminal.wait_for("n for no: ");
    terminal.press("n");
    held.finish().expect_code(126);
    let stored = s.command("grep").args(["-r", "up-pw"]).arg(s.state());
    stored.output().expect_code(1);
}
