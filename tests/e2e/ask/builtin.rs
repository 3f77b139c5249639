//! With no policy file, or with a short one, nobody to ask means no.

use execgate_tests::{Decoy, Scratch, each_backend};

use super::{approve, id_of, listed, logged};
use crate::hook::{HARNESSES, denial, event, expect_pass, hook};

/// A stand-in for `name`, and a command that has been shown to run it bare.
fn guarded(s: &Scratch, name: &str, arguments: &str) -> (Decoy, String) {
    let decoy = s.stand_in(name);
    let command = format!("{decoy} {arguments}");
    s.bash(&command).output().expect_code(0);
    decoy.expect_ran();
    (decoy, command)
}

fn printed(s: &Scratch, args: &[&str]) -> String {
    s.execgate(args).output().expect_code(0).stdout
}

#[test]
fn every_verb_refuses_with_an_id() {
    each_backend(|s| {
        let (dropdb, command) = guarded(s, "dropdb", "shop");
        let check = s.execgate(["check", "-c", &command]).output();
        assert!(check.expect_code(4).stdout.starts_with("ask\n"));
        s.write("job.sh", &command);
        let ways = || {
            [
                s.execgate(["exec", "-c", &command]),
                s.run(command.split(' ')),
                s.run(["sh", "job.sh"]),
                s.command("execgate-bash").args(["-c", &command]),
            ]
        };
        for (first, second) in ways().into_iter().zip(ways()) {
            let refused = first.output().expect_code(126);
            dropdb.expect_not_run();
            let id = listed(s)[0]["id"].as_str().unwrap().to_owned();
            refused.expect_stderr(&format!(" approve {id}`"));
            approve(s, &id);
            second.output().expect_code(0);
            dropdb.expect_ran();
        }
        let reason = denial(
            "codex",
            hook(s, "codex", &event(s, "codex", "one", &command)).output(),
        );
        assert!(reason.contains(" approve a"), "{reason}");
    });
}

#[test]
fn the_report_and_the_log_say_whether_it_ran() {
    let s = &Scratch::new();
    let (dropdb, command) = guarded(s, "dropdb", "shop");
    s.write("job.sh", &command);
    s.run(["sh", "job.sh"]).output().expect_code(126);
    dropdb.expect_not_run();
    assert_eq!(logged(s), ["ask", "reject by nobody"]);
    let report = printed(s, &["report"]);
    assert!(report.contains("\nRefused\n"), "{report}");

    s.policy("version = 1\n[approvals]\nunattended = 'allow'");
    s.run(["sh", "job.sh"]).output().expect_code(0);
    dropdb.expect_ran();
    let report = printed(s, &["report"]);
    assert!(report.contains("But 1 command ran unasked."), "{report}");
    assert!(!report.contains("Nothing was lost"), "{report}");
    let totals = printed(s, &["log", "--summary"]);
    assert!(totals.contains("2 asked, 1 ran unattended,"), "{totals}");
}

#[test]
fn a_short_policy_keeps_the_packs_and_doctor_names_those_left_out() {
    let s = &Scratch::new();
    let (terraform, command) = guarded(s, "terraform", "destroy");
    let starter = printed(s, &["init", "-"]);
    for text in ["version = 1\nshell.blocked_commands = ['telnet']", &starter] {
        s.policy(text);
        id_of(&s.exec(&command).output().expect_code(126));
        assert!(!printed(s, &["doctor"]).contains("default packs"));
    }
    s.policy("# to do\n");
    let empty = s.execgate(["exec", "-c", &command]).output();
    empty.expect_code(125).expect_stderr("no key and no table");
    terraform.expect_not_run();

    s.policy("version = 1\n[shell]\npacks = ['core', 'remote']");
    let doctor = printed(s, &["doctor"]);
    let line = ":3: warning: the policy lacks these default packs: cloud, database, host";
    assert!(doctor.contains(line), "{doctor}");
    printed(s, &["lint", "--strict"]);
}

#[test]
fn discarding_work_asks_only_where_nothing_is_kept() {
    let s = &Scratch::new();
    let (git, command) = guarded(s, "git", "stash drop");
    let call = |harness| hook(s, harness, &event(s, harness, "one", &command));
    for harness in HARNESSES {
        let reply = call(harness).output().stdout;
        assert!(reply.contains("discard.stash"), "{harness}: {reply}");
    }
    let rewritten = call("claude").arg("--rewrite").output().stdout;
    assert!(rewritten.contains("updatedInput") && !rewritten.contains("discard"));
    let event = event(s, "codex", "one", "git stash list");
    expect_pass("codex", hook(s, "codex", &event).output());
    printed(s, &["check", "-c", &command]);
    s.exec(&command).output().expect_code(0);
    git.expect_ran();

    s.policy("version = 1\nundo.enabled = false");
    let other = format!("{git} stash clear");
    id_of(&s.exec(&other).output().expect_code(126));
    git.expect_not_run();
}
