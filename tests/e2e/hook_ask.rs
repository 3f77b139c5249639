//! A hook's command that a rule asks about.

use execgate_tests::{Decoy, Scratch};
use serde_json::Value;

use crate::hook::{denial, event, expect_pass, hook};

/// Sets a policy that asks about `zap`, with these keys of `[approvals]`.
pub fn ask_about_zap(s: &Scratch, approvals: &str) -> Decoy {
    let zap = s.decoy("zap");
    s.bash("zap").output();
    zap.expect_ran();
    s.policy(&format!(
        "version = 1\n[shell]\npacks = []\nblocked_commands = ['zap']\n\
         [actions]\n'*' = 'ask'\n[approvals]\n{approvals}"
    ));
    zap
}

fn zap_event(s: &Scratch, harness: &str) -> Value {
    event(s, harness, "one", "zap now")
}

fn approval_id(reason: &str) -> &str {
    let (_, rest) = reason.split_once(" approve ").expect(reason);
    rest.split('`').next().unwrap()
}

/// Claude Code's reply to a command, which must be its own prompt and a rewrite.
fn prompted(s: &Scratch, command: &str) -> String {
    let call = hook(s, "claude", &event(s, "claude", "one", command));
    let reply = call.arg("--rewrite").output().json()["hookSpecificOutput"].take();
    assert_eq!(reply["permissionDecision"], "ask");
    reply["updatedInput"]["command"]
        .as_str()
        .expect("a command")
        .to_owned()
}

#[test]
fn a_harness_with_a_safe_prompt_asks_by_itself() {
    let s = Scratch::new();
    ask_about_zap(&s, "");
    for (harness, decision, text) in [
        (
            "claude",
            "/hookSpecificOutput/permissionDecision",
            "/hookSpecificOutput/permissionDecisionReason",
        ),
        ("cursor", "/permission", "/user_message"),
        (
            "copilot",
            "/permissionDecision",
            "/permissionDecisionReason",
        ),
    ] {
        let reply = hook(&s, harness, &zap_event(&s, harness)).output().json();
        assert_eq!(reply.pointer(decision).unwrap(), "ask", "{reply}");
        assert!(
            reply
                .pointer(text)
                .unwrap()
                .as_str()
                .unwrap()
                .contains("zap now")
        );
    }
}

#[test]
fn the_others_get_an_id_that_passes_once() {
    let s = Scratch::new();
    ask_about_zap(&s, "");
    for (harness, mode, entry) in [
        ("codex", "default", ""),
        ("gemini", "default", ""),
        ("opencode", "default", ""),
        ("claude", "bypassPermissions", "cli"),
        ("claude", "default", "sdk-cli"),
    ] {
        let mut event = event(&s, harness, entry, &format!("zap {harness} {entry}"));
        event["permission_mode"] = mode.into();
        let call = || {
            hook(&s, harness, &event)
                .env("CLAUDE_CODE_ENTRYPOINT", entry)
                .output()
        };
        // Asking again is no retry.
        let reasons = [(); 5].map(|()| denial(harness, call()));
        s.execgate(["approve", approval_id(&reasons[4])])
            .output()
            .expect_code(0);
        expect_pass(harness, call());
        let again = denial(harness, call());
        s.execgate(["deny", approval_id(&again)])
            .output()
            .expect_code(0);
        assert!(denial(harness, call()).contains("said no"));
    }
}

#[test]
fn an_approver_says_yes_or_no_or_nothing() {
    let s = Scratch::new();
    let call = |approver: &str, wait: &str| {
        ask_about_zap(&s, &format!("command = ['sh', '-c', '{approver}']"));
        hook(&s, "codex", &zap_event(&s, "codex"))
            .arg(wait)
            .output()
    };
    expect_pass("codex", call("true", "--wait=600"));
    assert!(denial("codex", call("sleep 600", "--wait=1")).contains(" approve "));
    assert!(denial("codex", call("echo not today; false", "--wait=600")).contains("not today"));
}

#[test]
fn what_may_run_unanswered_is_asked_only_where_a_person_is_known_to_be() {
    let s = Scratch::new();
    ask_about_zap(&s, "unattended = 'allow'");
    let call = |harness| hook(&s, harness, &zap_event(&s, harness));
    for harness in crate::hook::HARNESSES {
        expect_pass(harness, call(harness).output());
    }
    let reply = call("claude")
        .env("CLAUDE_CODE_ENTRYPOINT", "cli")
        .output()
        .json();
    assert_eq!(reply["hookSpecificOutput"]["permissionDecision"], "ask");
}

#[test]
fn a_yes_at_the_prompt_serves_the_rewritten_command_once_and_no_other() {
    let s = Scratch::new();
    let zap = ask_about_zap(&s, "");
    let command = prompted(&s, "zap now");
    s.bash(&command.replace("zap now", "zap other"))
        .output()
        .expect_code(126);
    // After a no, the agent's own call of it is under a gate.
    s.exec(&command).output().expect_code(126);
    zap.expect_not_run();
    s.bash(&command).output().expect_code(0);
    zap.expect_ran();
    s.bash(&command).output().expect_code(126);
    zap.expect_not_run();
}

#[test]
fn a_rewritten_command_with_open_words_is_asked_about_once() {
    let s = Scratch::new();
    let zap = ask_about_zap(&s, "");
    let call = hook(&s, "claude", &event(&s, "claude", "one", "zap $(echo now)"));
    let reply = call.arg("--rewrite").output().json()["hookSpecificOutput"].take();
    assert_ne!(reply["permissionDecision"], "ask");
    let command = reply["updatedInput"]["command"].as_str().unwrap();
    let refusal = s.bash(command).output().expect_code(126).stderr;
    zap.expect_not_run();
    s.execgate(["approve", approval_id(&refusal)])
        .output()
        .expect_code(0);
    s.bash(command).output().expect_code(0);
    zap.expect_ran();
}

#[test]
fn a_yes_at_the_prompt_covers_the_target_that_it_showed() {
    let s = Scratch::new();
    let zap = ask_about_zap(&s, "");
    s.write("idle.sh", "A=1");
    s.write("plain.sh", "export PGHOST=a");
    s.write("prod.sh", "true && export PGHOST=prod");
    for command in [
        "PGHOST=a zap",
        "export PGHOST=a; zap",
        ". ./idle.sh; zap",
        ". ./plain.sh; zap",
    ] {
        s.bash(&prompted(&s, command)).output().expect_code(0);
        zap.expect_ran();
    }
    let unseen_by_hook = s.bash(&prompted(&s, "zap")).env("PGHOST", "prod");
    unseen_by_hook.output().expect_code(126);
    let sourced = s.bash(&prompted(&s, ". ./prod.sh; zap"));
    sourced.output().expect_code(126);
    zap.expect_not_run();
}

#[test]
fn a_plain_hook_shows_the_target_and_binds_a_yes_to_it() {
    let s = Scratch::new();
    ask_about_zap(&s, "");
    let prompt = hook(&s, "claude", &zap_event(&s, "claude")).env("PGHOST", "staging");
    prompt.output().expect_stdout("PGHOST=staging");
    for way in [
        "PGHOST=@ zap",
        "env PGHOST=@ zap",
        "export PGHOST=@; zap",
        ". ./@.env; zap",
        "aws-vault exec @ -- zap",
        "PGHOST=$WHERE zap",
        "zap $WHERE",
    ] {
        let call = |target| {
            let event = event(&s, "codex", "one", &way.replace('@', target));
            hook(&s, "codex", &event).env("WHERE", target).output()
        };
        let reason = denial("codex", call("staging"));
        let approve = s.execgate(["approve", approval_id(&reason)]);
        approve.output().expect_code(0);
        assert_ne!(
            approval_id(&denial("codex", call("prod"))),
            approval_id(&reason)
        );
        expect_pass("codex", call("staging"));
    }
}

#[test]
fn under_run_the_gate_alone_asks_whatever_a_hook_is_told() {
    let s = Scratch::new();
    let questions = s.root().join("marks/questions");
    let agent = "import json, subprocess, sys
hook = ['execgate', 'hook', 'claude', *sys.argv[1:]]
reply = json.loads(subprocess.check_output(hook, stdin=open('event.json')) or '{}')
reply = reply.get('hookSpecificOutput', {})
assert 'permissionDecision' not in reply, reply
sys.exit(subprocess.call(['bash', '-c', reply.get('updatedInput', {}).get('command', 'zap now')]))";
    s.write("event.json", zap_event(&s, "claude").to_string());
    for options in [&[][..], &["--rewrite"]] {
        for (answer, status) in [("true", 0), ("false", 126)] {
            let approver = format!("echo >>{}; {answer}", questions.display());
            let zap = ask_about_zap(&s, &format!("command = ['sh', '-c', '{approver}']"));
            s.write(&questions, "");
            let run = s.run(["python3", "-c", agent]).args(options);
            run.env("CLAUDE_CODE_ENTRYPOINT", "cli")
                .output()
                .expect_code(status);
            assert_eq!(s.read(&questions), "\n");
            match status {
                0 => zap.expect_ran(),
                _ => zap.expect_not_run(),
            }
        }
    }
}
