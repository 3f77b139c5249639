//! `execgate hook HARNESS --prompt`: a mark at each of the user's prompts.

use execgate_tests::{Output, Scratch};
use serde_json::{Value, json};

use crate::hook::{HARNESSES, hook, rewritten};

fn prompt_event(s: &Scratch, harness: &str, conversation: &str) -> Value {
    let (folder, prompt) = (s.workspace(), "go on");
    match harness {
        "cursor" => json!({
            "hook_event_name": "beforeSubmitPrompt", "conversation_id": conversation,
            "workspace_roots": [folder], "prompt": prompt,
        }),
        "copilot" | "opencode" => {
            json!({ "sessionId": conversation, "cwd": folder, "prompt": prompt })
        }
        _ => json!({
            "hook_event_name": if harness == "gemini" { "BeforeAgent" } else { "UserPromptSubmit" },
            "session_id": conversation, "cwd": folder, "prompt": prompt,
        }),
    }
}

#[track_caller]
fn expect_silence(output: &Output) {
    assert_eq!(
        (output.code(), &*output.stdout, &*output.stderr),
        (0, "", "")
    );
}

fn submit(s: &Scratch, harness: &str, event: &Value) {
    expect_silence(
        &hook(s, harness, event)
            .args(["--prompt", "--rewrite"])
            .output(),
    );
}

/// The task and the mark of each step, oldest first.
fn marks_of_steps(s: &Scratch) -> Value {
    let steps = s.execgate(["changes", "--json"]).output().json();
    let steps = steps.as_array().expect("steps").iter().rev();
    steps
        .map(|step| json!([step["task"], step["mark"]]))
        .collect()
}

#[test]
fn a_rewriting_hook_lets_a_person_go_back_to_a_prompt() {
    for harness in HARNESSES {
        let s = Scratch::new();
        for number in 1..=3 {
            submit(&s, harness, &prompt_event(&s, harness, "one"));
            let command = rewritten(&s, harness, &format!("echo {number} > file"));
            s.bash(&command).output().expect_code(0);
        }
        // Another conversation counts its own prompts.
        for _ in 0..2 {
            submit(&s, harness, &prompt_event(&s, harness, "other"));
        }
        s.execgate(["undo", "--to", "prompt-3"])
            .output()
            .expect_code(0);
        assert_eq!(s.read("file"), "2\n");
        let task = format!("--task={harness}-one");
        s.execgate(["undo", "--to", "prompt-2", &task])
            .output()
            .expect_code(0);
        assert_eq!(s.read("file"), "1\n");
    }
}

#[test]
fn under_run_a_plain_hook_marks_the_runs_task_and_parts_the_harnesss_edits() {
    let s = Scratch::new();
    s.write("event.json", prompt_event(&s, "claude", "one").to_string());
    let agent = "import pathlib, subprocess
for text in ['first', 'second']:
    subprocess.run(['execgate', 'hook', 'claude', '--prompt'], stdin=open('event.json'), check=True)
    pathlib.Path('file').write_text(text)";
    let run = s.execgate(["run", "--task=job", "--", "python3", "-c", agent]);
    assert_eq!(run.output().expect_code(0).stdout, "");
    assert_eq!(
        marks_of_steps(&s),
        json!([["job", "prompt-1"], ["job", "prompt-2"]])
    );
    s.execgate(["undo", "--to", "prompt-2", "--task=job"])
        .output()
        .expect_code(0);
    assert_eq!(s.read("file"), "first");
}

#[test]
fn what_the_harness_sends_to_itself_or_a_subagent_is_no_prompt() {
    let s = Scratch::new();
    let users = prompt_event(&s, "claude", "one");
    submit(&s, "claude", &users);
    for (key, value) in [
        ("prompt", "<task-notification>done</task-notification>"),
        ("agent_id", "a1"),
        // Cursor runs Claude Code's hooks beside its own.
        ("hook_event_name", "beforeSubmitPrompt"),
    ] {
        let mut event = users.clone();
        event[key] = value.into();
        submit(&s, "claude", &event);
    }
    s.bash(&rewritten(&s, "claude", "touch file"))
        .output()
        .expect_code(0);
    assert_eq!(marks_of_steps(&s), json!([["claude-one", "prompt-1"]]));
}

#[test]
fn where_nothing_is_kept_nothing_is_left() {
    let s = Scratch::new();
    let event = prompt_event(&s, "claude", "one");
    expect_silence(&hook(&s, "claude", &event).arg("--prompt").output());
    s.policy("version = 1\nundo.enabled = false");
    submit(&s, "claude", &event);
    assert_eq!(s.state().read_dir().map_or(0, Iterator::count), 0);
}

#[test]
fn no_fault_is_heard_or_stops_a_prompt() {
    let s = Scratch::new();
    s.execgate(["hook", "install", "claude", "--rewrite"])
        .output()
        .expect_code(0);
    let settings: Value =
        serde_json::from_str(&s.read(s.home().join(".claude/settings.json"))).unwrap();
    let group = &settings["hooks"]["UserPromptSubmit"][0];
    assert_eq!(group.get("matcher"), None);
    let command = group["hooks"][0]["command"].as_str().expect("a hook");
    let event = prompt_event(&s, "claude", "one").to_string();

    for input in ["", "[]", "{", &event] {
        expect_silence(&s.bash(command).stdin(input).output());
    }
    let listed = s.execgate(["changes"]).output().stdout;
    assert!(
        listed.contains("prompt-1") && !listed.contains("prompt-2"),
        "{listed}"
    );

    std::fs::rename(s.state().join("steps"), s.root().join("moved")).unwrap();
    s.write(s.state().join("steps"), "not a folder");
    expect_silence(&s.bash(command).stdin(&event).output());
    s.policy("[broken");
    expect_silence(&s.bash(command).stdin(&event).output());
    let missing = s.bash(&command.replace("/execgate ", "/absent ")).output();
    assert_eq!(missing.expect_code(0).stdout, "");
}
