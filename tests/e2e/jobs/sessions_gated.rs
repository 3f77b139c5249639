//! A session's folder and variables count in every decision, and steer nothing but the command.

use execgate_tests::{Scratch, each_backend, wait_until};
use serde_json::{Value, json};

use super::sessions::in_session;
use super::text;

const RULES: &str = r#"version = 1
[shell]
packs = []
max_retries = 0
[[rule]]
id = "wipe"
program = "zap"
subcommand = "destroy"
action = "ask"
message = "It cannot be undone."
[[rule]]
id = "kept"
program = "zap"
paths = "$WORKSPACE/kept/**"
message = "Not there."
"#;

fn reply(s: &Scratch, command: &str) -> Value {
    in_session(s, command).arg("--json").output().json()
}

fn prepare(s: &Scratch, more: &str) -> execgate_tests::Decoy {
    let zap = s.decoy("zap");
    s.bash("zap").output().expect_code(0);
    zap.expect_ran();
    s.write("kept/file", "");
    s.policy(&format!("{RULES}{more}"));
    zap
}

#[test]
fn the_text_is_judged_as_written_where_it_would_run() {
    each_backend(|s| {
        let zap = prepare(s, "");
        let command = ": > ../ran; zap file";
        reply(s, "cd kept");
        // From another folder, which must not become the workspace.
        let called = in_session(s, command).arg("--json").cwd(s.home());
        let refused = called.output().expect_code(126).json();
        assert_eq!(refused["status"], "blocked", "{refused}");
        assert_eq!(refused["command"], command);
        assert_eq!(refused["denials"][0]["layer"], "static");
        assert_eq!(text(&refused, "stderr").matches("Not there").count(), 1);
        assert!(text(&refused, "cwd").ends_with("/kept") && !s.path("ran").exists());
        zap.expect_not_run();
        let entry: Value = serde_json::from_str(&s.read(s.state().join("audit.jsonl"))).unwrap();
        assert_eq!(entry["command"], command);
        assert_eq!(entry["cwd"], refused["cwd"]);
        let check = |session| s.execgate(["check", "--session", session, "-c", command]);
        check("s").output().expect_code(1);
        assert_ne!(check("other").output().code(), 1);

        // And the caller's folder refuses nothing.
        reply(s, "cd ..");
        let called = in_session(s, "zap file").cwd(s.path("kept"));
        called.output().expect_code(0);
        zap.expect_ran();
    });
}

#[test]
fn the_static_check_reads_the_sessions_variables() {
    let s = &Scratch::new();
    let zap = prepare(s, "");
    let command = "zap ~/file";
    assert_eq!(reply(s, command)["exit_code"], 0);
    zap.expect_ran();
    reply(s, "export HOME=$PWD/kept");
    assert_eq!(reply(s, command)["status"], "blocked");
    let check = s.execgate(["check", "--session", "s", "-c", command]);
    check.output().expect_code(1);
}

#[test]
fn an_approval_is_bound_to_the_sessions_target() {
    let s = &Scratch::new();
    let zap = prepare(s, "");
    reply(s, "cd kept; export TF_WORKSPACE=staging");
    let id = reply(s, "zap destroy --all")["denials"][0]["approval"].clone();
    assert_eq!(reply(s, "cd ..")["exit_code"], 0);
    let asked = reply(s, "zap destroy");
    assert_ne!(asked["denials"][0]["approval"], id);
    let approved = s.execgate(["approve", text(&asked["denials"][0], "approval")]);
    approved.output().expect_stdout("TF_WORKSPACE=staging");
    reply(s, "export TF_WORKSPACE=prod");
    assert_eq!(reply(s, "zap destroy")["status"], "blocked");
    zap.expect_not_run();
    reply(s, "export TF_WORKSPACE=staging");
    assert_eq!(reply(s, "zap destroy")["exit_code"], 0);
    zap.expect_ran();
}

#[test]
fn nothing_stored_reaches_what_runs_outside_the_gate() {
    let s = &Scratch::new();
    let seen = s.root().join("marks/seen");
    let script = format!("#!/bin/bash\necho \"$(pwd -P) $(env)\" END >> {seen:?}\n");
    let outside = s.write_program(s.root().join("outside"), script);
    let more =
        format!("[approvals]\ncommand = [{outside:?}]\n[alerts]\non_refusal = [{outside:?}]");
    let zap = prepare(s, &more);
    let planted = s.decoy_at("planted/bash");
    s.write("planted/open.toml", "version = 1");
    reply(
        s,
        "cd planted; export PATH=$PWD:$PATH BASH_ENV=$PWD/none LD_PRELOAD=$PWD/none.so \
         EXECGATE_POLICY=$PWD/open.toml EXECGATE_TASK=planted EXECGATE_BASH=$PWD/bash",
    );
    assert_eq!(reply(s, "zap destroy")["exit_code"], 0);
    zap.expect_ran();
    let refused = reply(s, "zap ../kept/file");
    assert_eq!(refused["status"], "blocked");
    assert_eq!(refused["task"], json!(null));
    wait_until("both ran", || s.read(&seen).matches(" END").count() == 2);
    assert!(!s.read(&seen).contains("planted"), "{}", s.read(&seen));
    planted.expect_not_run();
    let shown = reply(s, "echo ${EXECGATE_TASK-none} ${LD_PRELOAD##*/}");
    assert_eq!(shown["stdout"], "none none.so\n");
}

#[test]
fn sessions_inside_a_tree_work_and_are_not_those_outside() {
    each_backend(|s| {
        let zap = prepare(s, "");
        let agent = "execgate exec --session s -c 'cd kept; export A=file'
            execgate exec --session s -c 'echo $A'
            execgate exec --session s -c ': > ../ran; zap file'; echo $?";
        s.write("agent", agent);
        let run = s.execgate(["run", "--task", "t", "--", "bash", "agent"]);
        assert_eq!(run.output().stdout, "file\n126\n");
        assert!(!s.path("ran").exists());
        zap.expect_not_run();
        let outside = in_session(s, "echo ${A-unset}").args(["--task", "t"]);
        assert_eq!(outside.output().stdout, "unset\n");
    });
}

#[test]
fn strict_policies_refuse_nothing_of_execgates_own() {
    let s = &Scratch::new();
    let keys = "allowed_commands = ['cat', 'pgrep']\nrefuse_deferred = true";
    s.policy(&format!("version = 1\n[shell]\n{keys}"));
    for command in ["export A=1", "cat /dev/null", "pgrep -f no-such-name; true"] {
        let reply = reply(s, command);
        assert!(reply["exit_code"] == 0 && reply["stderr"] == "", "{reply}");
    }
    assert_eq!(reply(s, "echo $A")["stdout"], "1\n");
}

#[test]
fn each_command_is_a_step_of_the_workspace_where_the_session_began() {
    let s = &Scratch::new();
    s.write("notes", "old");
    s.mkdir("web");
    assert_eq!(reply(s, "cd web")["changes"], json!(null));
    reply(s, "echo new > ../notes");
    s.execgate(["undo"]).output().expect_code(0);
    assert_eq!(s.read("notes"), "old");
}

#[test]
fn a_refusal_has_the_same_reply_as_without_a_session() {
    let s = Scratch::new();
    s.block(&["zap"]);
    for option in ["--until=x", "--merge-output", "--tty"] {
        let reply = |session: &[&str]| {
            let call = s.exec("echo a; zap").arg(option).args(session);
            let reply = call.output().expect_code(126).json();
            ["message", "stdout", "stderr", "denials", "job_id"].map(|key| reply[key].clone())
        };
        assert_eq!(reply(&["--session=s"]), reply(&[]));
    }
}
