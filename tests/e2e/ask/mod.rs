//! Asking a person. The policy here asks about `zap destroy`, and `zap` is a decoy.

mod approver;
mod builtin;
mod by_id;
mod examples;
mod held;
mod inside;
mod locked;
mod one_question;
mod target;
mod watch;

use execgate_tests::{Decoy, Output, Scratch, Terminal, wait_until};
use serde_json::Value;

const RULES: &str = r#"version = 1
[shell]
packs = []
[[rule]]
id = "wipe"
program = ["zap", "zap-real"]
subcommand = "destroy"
action = "ask"
message = "It cannot be undone."
"#;

/// Sets the policy, with `approvals` as the keys of that table, and shows that the decoy runs bare.
fn asking(s: &Scratch, approvals: &str) -> Decoy {
    let zap = s.decoy("zap");
    s.bash("zap destroy").output().expect_code(0);
    zap.expect_ran();
    s.policy(&format!("{RULES}[approvals]\n{approvals}\n"));
    zap
}

/// The key for an approver that appends its input to a file, and then runs `script`.
fn approver(s: &Scratch, script: &str) -> String {
    let log = s.root().join("marks/asked");
    let text = format!("#!/bin/sh\ncat >> {}\n{script}\n", log.display());
    let program = s.write_program(s.root().join("approver"), text);
    format!("command = [{program:?}]")
}

/// What the approver has been asked since the last call.
fn take_asked(s: &Scratch) -> Vec<Value> {
    let log = s.root().join("marks/asked");
    let text = std::fs::read_to_string(&log).unwrap_or_default();
    let _ = std::fs::remove_file(log);
    json_lines(&text)
}

fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).expect("a line of JSON");
    text.lines().map(parse).collect()
}

fn listed(s: &Scratch) -> Vec<Value> {
    let list = s.execgate(["approvals", "list", "--json"]).output();
    list.expect_code(0).json().as_array().unwrap().clone()
}

/// Waits until one caller is held, and returns its question's id.
fn held_id(s: &Scratch) -> String {
    let mut found = None;
    wait_until("a caller is held", || {
        found = listed(s).into_iter().find(|asked| asked["held"] == true);
        found.is_some()
    });
    found.unwrap()["id"].as_str().unwrap().to_owned()
}

/// The id in the first denial of an `exec --json`.
#[track_caller]
fn id_of(output: &Output) -> String {
    let id = output.json()["denials"][0]["approval"].clone();
    let id = id.as_str().map(str::to_owned);
    id.unwrap_or_else(|| panic!("no approval id: {output}"))
}

fn approve(s: &Scratch, id: &str) {
    s.execgate(["approve", id]).output().expect_code(0);
}

fn watcher(s: &Scratch) -> Terminal {
    let mut terminal = s.execgate(["approvals", "watch"]).in_terminal();
    terminal.wait_for("Ctrl-C stops.");
    terminal
}

/// The log's questions and answers, as `VERDICT by WHOM`.
fn logged(s: &Scratch) -> Vec<String> {
    let entries = json_lines(&s.read(s.state().join("audit.jsonl")));
    let describe = |entry: &Value| {
        let (verdict, by) = (entry["verdict"].as_str().unwrap(), entry["by"].as_str());
        let by = by.map(|by| format!(" by {by}"));
        format!("{verdict}{}", by.unwrap_or_default())
    };
    let of_questions = entries.iter().filter(|entry| entry["id"].is_string());
    of_questions.map(describe).collect()
}
