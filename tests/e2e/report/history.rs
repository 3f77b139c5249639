//! What is recorded, by whom, and that recording never gets in the way.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use execgate_tests::{Cmd, everywhere};

use super::*;

fn hook_event(s: &Scratch, command: &str) -> String {
    let event = json!({
        "hook_event_name": "PreToolUse",
        "session_id": "s",
        "cwd": s.workspace(),
        "tool_name": "Bash",
        "tool_input": { "command": command },
    });
    event.to_string()
}

fn hook(s: &Scratch, command: &str) -> Cmd {
    s.execgate(["hook", "claude"]).stdin(hook_event(s, command))
}

fn rows(s: &Scratch) -> Value {
    let story = report(s, &[]);
    let commands = story["commands"].as_array().unwrap().iter();
    let row = |one: &Value| json!([one["command"], one["outcome"], one["exit_code"]]);
    commands.map(row).collect()
}

#[test]
fn each_way_in_records_once_however_it_is_nested() {
    everywhere(|s| {
        s.decoy("zap");
        s.block(&["zap"]);
        let script = "execgate exec -c 'exit 3'; execgate-bash -c 'execgate exec -c false'
                      execgate exec -c zap; exit 0";
        let expected = json!([
            ["exit 3", "completed", 3],
            ["execgate exec -c false", "completed", 1],
            ["zap", "refused", 126],
        ]);
        s.write("agent", script);
        s.bash(script).output().expect_code(0);
        assert_eq!(rows(s), expected);
        s.run(["sh", "agent"]).output().expect_code(0);
        assert_eq!(rows(s), expected);
        assert_eq!(
            column(&report(s, &[])["refusals"], "command"),
            json!(["zap"])
        );
    });
}

#[test]
fn exit_codes_under_run_are_known_where_the_kernel_keeps_them() {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let numbers = release
        .split(['.', '-'])
        .map_while(|part| part.parse().ok());
    let expected = match numbers.collect::<Vec<u32>>() >= vec![6, 15] {
        true => json!([0, 3, 143]),
        false => json!([null, null, null]),
    };
    everywhere(|s| {
        s.block(&["zap"]);
        s.run(agent(s, &["true", "exit 3", "kill $$"]))
            .output()
            .expect_code(0);
        assert_eq!(column(&report(s, &[])["commands"], "exit_code"), expected);
    });
}

#[test]
fn a_plain_hook_knows_no_outcome() {
    let s = Scratch::new();
    s.block(&["zap"]);
    hook(&s, "ls").output().expect_code(0);
    hook(&s, "zap").output().expect_stdout("deny");
    let expected = json!([["ls", "unknown", null], ["zap", "refused", null]]);
    assert_eq!(rows(&s), expected);
    assert_eq!(report(&s, &[])["task"], "claude-s");
    let text = printed(&s, &[]);
    assert!(
        text.contains("No loss is recorded") && text.contains("Only a hook saw 1 command"),
        "{text}"
    );
}

#[test]
fn a_hook_inside_a_run_adds_only_what_it_refused() {
    let s = Scratch::new();
    s.block(&["zap"]);
    s.write("allowed", hook_event(&s, "ls"));
    s.write("refused", hook_event(&s, "zap"));
    s.execgate(["hook", "install", "claude"])
        .output()
        .expect_code(0);
    let settings = s.read(s.home().join(".claude/settings.json"));
    let settings: Value = serde_json::from_str(&settings).unwrap();
    let installed = &settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"];
    let call = format!("sh -c {}", quote(installed.as_str().unwrap()));
    s.write(
        "agent",
        format!("{call} <allowed; sh -c ls; {call} <refused; exit 0"),
    );
    s.run(["sh", "agent"]).output().expect_code(0);
    let story = report(&s, &[]);
    assert_eq!(column(&story["commands"], "command"), json!(["ls", "zap"]));
    assert_eq!(column(&story["refusals"], "argv"), json!([["zap"]]));
}

#[test]
fn mcp_commands_are_recorded() {
    let s = Scratch::new();
    let mut server = s.execgate(["mcp"]).open_stdin().start();
    let client = json!({ "name": "test", "version": "1" });
    let start =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let call = json!({ "name": "run_command", "arguments": { "command": "exit 4" } });
    for mut message in [
        json!({ "id": 1, "method": "initialize", "params": start }),
        json!({ "method": "notifications/initialized" }),
        json!({ "id": 2, "method": "tools/call", "params": call }),
    ] {
        message["jsonrpc"] = "2.0".into();
        server.send(&format!("{message}\n"));
    }
    server.wait_for("\"id\":2");
    assert_eq!(rows(&s), json!([["exit 4", "completed", 4]]));
}

#[test]
fn what_is_stored_is_private_and_has_no_wrapper_or_secret() {
    let s = Scratch::new();
    s.decoy("zap");
    s.block(&["zap"]);
    let wrapped = "true && eval 'API_TOKEN=hunter2 true' < /dev/null && pwd -P >| /dev/null";
    let refused = "sh -c 'z=za; ${z}p --password hunter2'; :";
    s.run(agent(&s, &[wrapped, refused]))
        .output()
        .expect_code(0);
    let story = report(&s, &[]);
    assert_eq!(story["commands"][0]["command"], "API_TOKEN=[REDACTED] true");
    assert_eq!(story["refusals"][0]["argv"][2], "[REDACTED]");
    let file = s.state().join("history/current.jsonl");
    assert!(!s.read(&file).contains("hunter2"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn the_agent_can_read_its_story_and_cannot_erase_it() {
    let s = Scratch::new();
    let erase = "f=$EXECGATE_STATE_DIR/history/current.jsonl; : > $f";
    let agent = agent(&s, &["true", erase, "execgate report --json"]);
    let inside = s.run(agent).output().expect_code(0).json();
    assert_eq!(inside["commands"][0]["command"], "true");
    assert_eq!(inside["commands"][2]["outcome"], "running");
}

#[test]
fn a_history_that_cannot_be_written_stops_nothing() {
    for spoil in [
        ": > history",
        "mkdir history; mkfifo history/current.jsonl",
        "mkdir history; ln -s /dev/full history/current.jsonl",
    ] {
        let s = Scratch::new();
        let okay = s.decoy("okay");
        s.bash(spoil)
            .cwd(s.mkdir(s.state()))
            .output()
            .expect_code(0);
        for start in [s.exec("okay"), s.run(agent(&s, &["okay"]))] {
            assert_eq!(start.output().expect_code(0).stderr, "");
            okay.expect_ran();
        }
        assert_eq!(hook(&s, "okay").output().expect_code(0).stdout, "");
        s.execgate(["report"])
            .output()
            .expect_code(125)
            .expect_stderr("history");
    }
    let s = Scratch::new();
    // A build for coverage writes a file as it exits.
    let limited = s.bash("ulimit -f 0; LLVM_PROFILE_FILE=/dev/null execgate hook claude");
    limited.stdin(hook_event(&s, "ls")).output().expect_code(0);
}

#[test]
fn the_first_format_stays_readable() {
    let s = Scratch::new();
    let lines = [
        r#""key":"k","start":{"command":"make","pid":null}"#,
        r#""key":"k","match":{"is_refusal":true,"layer":"exec","rule":"r","message":"m","argv":["zap"],"command":null,"callers":[["sh","-c","make"],["make"]]}"#,
        r#""key":null,"question":{"verdict":"ask","id":"a1","by":null,"rule":"q","message":"m","argv":["ship"],"cwd":"/w"}"#,
        r#""key":null,"question":{"verdict":"approve","id":"a1","by":"root","rule":"q","message":"fine","argv":["ship"],"cwd":"/w"}"#,
        r#""key":"k","end":{"status":"completed","exit_code":2}"#,
    ];
    let line = |(second, rest)| {
        format!(
            r#"{{"version":1,"time":"2026-01-01T00:00:0{second}Z","task":"t","workspace":"/w",{rest}}}"#
        ) + "\n"
    };
    let text: String = lines.iter().enumerate().map(line).collect();
    s.write(s.state().join("history/current.jsonl"), text);
    let story = report(&s, &["--task", "t"]);
    let command = json!({
        "command": "make",
        "time": "2026-01-01T00:00:00Z",
        "seconds": 4.0,
        "exit_code": 2,
        "outcome": "completed",
        "step": null,
    });
    assert_eq!(story["commands"], json!([command]));
    assert_eq!(story["refusals"][0]["chain"], json!(["make"]));
    assert_eq!(column(&story["approvals"], "by"), json!(["root"]));
}

#[test]
fn a_command_that_writes_a_dotenv_is_shown_without_its_values_only() {
    let s = Scratch::new();
    let command = s.exec("echo SITE=made-up > .env && touch $(echo next)");
    command.args(["--task", "t"]).output().expect_code(0);
    for verb in ["report", "changes"] {
        let shown = s.execgate([verb, "--task", "t", "--json"]).output();
        let shown = shown.expect_stdout("echo SITE=[REDACTED] > .env && touch $(echo next)");
        assert!(!shown.stdout.contains("made-up"), "{shown}");
    }
}
