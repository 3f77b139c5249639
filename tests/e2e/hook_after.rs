//! `execgate hook HARNESS --after`: a word for the agent about what its command destroyed.

use execgate_tests::{Backend, Scratch, User, signal};
use serde_json::{Value, json};

use crate::hook::{HARNESSES, event, hook, rewritten};

fn after_event(s: &Scratch, harness: &str, conversation: &str) -> Value {
    let mut event = event(s, harness, conversation, "true");
    match harness {
        "claude" | "codex" => event["hook_event_name"] = "PostToolUse".into(),
        "gemini" => event["hook_event_name"] = "AfterTool".into(),
        "cursor" => {
            event["hook_event_name"] = "postToolUse".into();
            (event["tool_name"], event["tool_input"]) =
                ("Shell".into(), json!({ "command": "true" }));
        }
        _ => {}
    }
    event
}

/// The text for the model, or an empty one.
fn told(s: &Scratch, harness: &str, conversation: &str) -> String {
    let output = hook(s, harness, &after_event(s, harness, conversation))
        .arg("--after")
        .output();
    let output = output.expect_code(0);
    if output.stdout.is_empty() {
        return String::new();
    }
    let at = match harness {
        "cursor" => "/additional_context",
        "copilot" | "opencode" => "/additionalContext",
        _ => "/hookSpecificOutput/additionalContext",
    };
    let reply = output.json();
    reply
        .pointer(at)
        .and_then(Value::as_str)
        .expect("text")
        .to_owned()
}

fn write_notes(s: &Scratch) {
    for number in 0..12 {
        s.write(format!("notes/{number}.md"), "old");
    }
}

fn run_rewritten(s: &Scratch, harness: &str, command: &str) {
    s.bash(&rewritten(s, harness, command))
        .output()
        .expect_code(0);
}

#[test]
fn a_large_loss_is_told_once_to_its_own_conversation_with_the_way_back() {
    let s = Scratch::new();
    for harness in HARNESSES {
        write_notes(&s);
        run_rewritten(&s, harness, "rm -r notes");
        assert_eq!(told(&s, harness, "other"), "");
        let text = told(&s, harness, "one");
        assert!(
            text.contains("`rm -r notes`") && text.contains("notes/0.md"),
            "{text}"
        );
        assert_eq!(told(&s, harness, "one"), "");

        let undo = text
            .split('`')
            .find(|code| code.contains(" undo "))
            .expect("an undo");
        run_rewritten(&s, harness, undo);
        assert_eq!(s.read("notes/11.md"), "old");
        assert_eq!(told(&s, harness, "one"), "");
    }
}

#[test]
fn a_small_change_is_told_only_outside_the_workspace() {
    let s = Scratch::outside_temp(Backend::Auto, User::Current);
    write_notes(&s);
    s.write(s.home().join("diary"), "old");
    run_rewritten(
        &s,
        "claude",
        "rm notes/0.md; echo new > notes/1.md; mv notes moved",
    );
    assert_eq!(told(&s, "claude", "one"), "");
    run_rewritten(&s, "claude", "echo new > ~/diary");
    let text = told(&s, "claude", "one");
    assert!(
        text.contains("Outside the workspace") && text.contains("home/diary"),
        "{text}"
    );
}

#[test]
fn created_files_are_no_loss() {
    let s = Scratch::outside_temp(Backend::Auto, User::Current);
    run_rewritten(
        &s,
        "claude",
        "touch new-{1..20} ~/new; head -c 11M /dev/zero > large",
    );
    assert_eq!(told(&s, "claude", "one"), "");
    write_notes(&s);
    run_rewritten(&s, "claude", "rm -r notes; touch more");
    let text = told(&s, "claude", "one");
    assert!(text.contains("existing files: 12 deleted."), "{text}");
}

#[test]
fn what_a_background_process_changes_is_no_loss() {
    let s = Scratch::new();
    write_notes(&s);
    s.write("event.json", after_event(&s, "claude", "one").to_string());
    let agent = "import os, subprocess, time
def run(command): subprocess.run(['bash', '-c', command], check=True)
run('(until [ -e go ]; do sleep 0.01; done; rm -r notes) >/dev/null 2>&1 &')
run('touch go')
while os.path.exists('notes'): time.sleep(0.01)
run('execgate hook claude --after <event.json')";
    let output = s.run(["python3", "-c", agent]).output().expect_code(0);
    assert_eq!(output.stdout, "");
    s.execgate(["changes", "--json", "notes"])
        .output()
        .expect_stdout(r#""actor":"background""#);
}

#[test]
fn what_was_not_kept_or_seen_is_told_however_small() {
    let s = Scratch::new();
    s.policy("version = 1\nundo.max_copy_bytes = 1");
    s.write("data", "the only copy");
    run_rewritten(&s, "claude", "echo new > data");
    let text = told(&s, "claude", "one");
    assert!(
        text.contains("Not kept: data (") && text.contains("cannot be undone"),
        "{text}"
    );

    let script = "bash -c \"echo > made; echo $PPID; read -r\"; :";
    let run = s.execgate(["run", "--task=claude-one", "--", "bash", "-c", script]);
    let running = run.open_stdin().start();
    let supervisor = running.wait_for("\n").trim().parse().unwrap();
    assert!(signal(supervisor, libc::SIGKILL));
    running.finish();
    let text = told(&s, "claude", "one");
    assert!(
        text.contains("Not all of its changes could be seen"),
        "{text}"
    );
}

#[test]
fn under_run_the_supervisor_is_asked() {
    let s = Scratch::new();
    write_notes(&s);
    s.write("event.json", after_event(&s, "claude", "one").to_string());
    let agent = "import subprocess
after = 'execgate hook claude --after <event.json'
for command in ['rm -r notes', after, 'true', after]:
    subprocess.run(['bash', '-c', command], check=True)";
    let output = s.run(["python3", "-c", agent]).output().expect_code(0);
    assert_eq!(output.stdout.lines().count(), 1, "{}", output.stdout);
    output
        .expect_stdout("rm -r notes")
        .expect_stdout("PostToolUse");
}

#[test]
fn a_fault_in_the_news_is_not_heard_but_a_missing_hook_is() {
    let s = Scratch::new();
    s.execgate(["hook", "install", "claude"])
        .output()
        .expect_code(0);
    let settings: Value =
        serde_json::from_str(&s.read(s.home().join(".claude/settings.json"))).unwrap();
    s.policy("[broken");
    s.write(s.state().join("steps"), "not a folder");
    let event = after_event(&s, "claude", "one").to_string();
    for name in ["PostToolUse", "PostToolUseFailure"] {
        let command = settings["hooks"][name][0]["hooks"][0]["command"]
            .as_str()
            .expect("a hook");
        let output = s.bash(command).stdin(&*event).output();
        assert_eq!(
            (output.code(), &*output.stdout, &*output.stderr),
            (0, "", "")
        );
        let missing = command.replace("/execgate ", "/absent ");
        s.bash(&missing).output().expect_code(2);
    }
}
