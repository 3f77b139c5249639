//! `execgate hook HARNESS`: verdicts in each harness's own format.

use execgate_tests::{Cmd, Output, Scratch};
use serde_json::{Value, json};

use crate::gate::by_rule;

pub const HARNESSES: [&str; 6] = ["claude", "codex", "gemini", "cursor", "copilot", "opencode"];

pub fn event(s: &Scratch, harness: &str, conversation: &str, command: &str) -> Value {
    let (name, tool) = match harness {
        "cursor" => {
            return json!({
                "hook_event_name": "beforeShellExecution", "conversation_id": conversation,
                "command": command, "cwd": "", "workspace_roots": [s.workspace()],
            });
        }
        "copilot" | "opencode" => {
            let arguments = json!({ "command": command, "description": "kept" });
            return json!({
                "sessionId": conversation, "cwd": s.workspace(), "toolName": "bash",
                "toolArgs": if harness == "copilot" { arguments.to_string().into() } else { arguments },
            });
        }
        "gemini" => ("BeforeTool", "run_shell_command"),
        _ => ("PreToolUse", "Bash"),
    };
    json!({
        "hook_event_name": name, "session_id": conversation, "cwd": s.workspace(),
        "tool_name": tool, "tool_input": { "command": command, "description": "kept" },
    })
}

/// Cursor's event for any tool.
fn cursor_tool_event(s: &Scratch, command: &str) -> Value {
    json!({
        "hook_event_name": "preToolUse", "conversation_id": "one", "cwd": "",
        "workspace_roots": [s.workspace()], "tool_name": "Shell",
        "tool_input": { "command": command, "description": "kept" },
    })
}

pub fn hook(s: &Scratch, harness: &str, event: &Value) -> Cmd {
    s.execgate(["hook", harness])
        .cwd("/")
        .stdin(event.to_string())
}

fn ask(s: &Scratch, harness: &str, command: &str) -> Output {
    hook(s, harness, &event(s, harness, "one", command)).output()
}

/// The reason, as the harness would read it.
#[track_caller]
pub fn denial(harness: &str, output: Output) -> String {
    let reply = output.expect_code(0).json();
    let specific = &reply["hookSpecificOutput"];
    let (decision, reason) = match harness {
        "gemini" => (&reply["decision"], &reply["reason"]),
        "cursor" => (&reply["permission"], &reply["agent_message"]),
        "copilot" | "opencode" => (
            &reply["permissionDecision"],
            &reply["permissionDecisionReason"],
        ),
        _ => {
            assert_eq!(specific["hookEventName"], "PreToolUse");
            (
                &specific["permissionDecision"],
                &specific["permissionDecisionReason"],
            )
        }
    };
    assert_eq!(decision, "deny", "{reply}");
    reason.as_str().expect("a reason").to_owned()
}

/// Neither a denial nor an approval.
#[track_caller]
pub fn expect_pass(harness: &str, output: Output) {
    // Cursor has no other word for it.
    let silence = if harness == "cursor" {
        "{\"permission\":\"allow\"}\n"
    } else {
        ""
    };
    assert_eq!(output.expect_code(0).stdout, silence);
}

#[test]
fn a_blocked_command_is_denied_and_no_other_is_approved() {
    let s = Scratch::new();
    s.block(&["zap"]);
    for harness in HARNESSES {
        let reason = denial(harness, ask(&s, harness, "ls && zap now"));
        assert!(
            reason.starts_with("execgate: blocked `zap now` by rule blocked_commands:zap:"),
            "{reason}"
        );
        for command in ["echo zap", "$program now", ""] {
            expect_pass(harness, ask(&s, harness, command));
        }
        let with_mark = format!("\u{feff}{}\r\n", event(&s, harness, "one", "ls"));
        expect_pass(
            harness,
            s.execgate(["hook", harness]).stdin(with_mark).output(),
        );
    }
    assert_eq!(
        s.read(s.state().join("audit.jsonl")).lines().count(),
        HARNESSES.len()
    );
}

#[test]
fn a_harness_runs_a_shell_whatever_use_shell_says() {
    let s = Scratch::new();
    s.block_with(&["zap"], "use_shell = false");
    denial("claude", ask(&s, "claude", "echo a; zap"));
}

#[test]
fn broken_input_is_denied() {
    let s = Scratch::new();
    let (deep, huge) = ("[".repeat(100_000), " ".repeat(17 << 20));
    let inputs: [(&[u8], &str); 8] = [
        (b"", "not JSON"),
        (b"{\"command\": \"\xff\"}", "not JSON"),
        (deep.as_bytes(), "not JSON"),
        (huge.as_bytes(), "16 MiB"),
        (b"[]", "no command"),
        (
            br#"{"tool_name": "Bash", "tool_input": "ls"}"#,
            "no command",
        ),
        (
            br#"{"command": 1, "tool_input": {"command": ["ls"]}}"#,
            "no command",
        ),
        (br#"{"hook_event_name": "Stop"}"#, "not Stop"),
    ];
    for harness in HARNESSES {
        for (input, cause) in inputs {
            let reason = denial(harness, s.execgate(["hook", harness]).stdin(input).output());
            assert!(reason.contains(cause), "{reason}");
        }
    }
}

#[test]
fn a_broken_or_missing_policy_is_denied() {
    let s = Scratch::new();
    s.policy("version = 1\n[shell");
    for harness in HARNESSES {
        assert!(denial(harness, ask(&s, harness, "ls")).contains("policy.toml:2"));
        let missing =
            hook(&s, harness, &event(&s, harness, "one", "ls")).arg("--policy=absent.toml");
        assert!(denial(harness, missing.output()).contains("absent.toml"));
    }
}

#[test]
fn what_cannot_be_answered_exits_2_with_a_reason() {
    let s = Scratch::new();
    for (command, cause) in [
        ("execgate hook claude --bogus", "--bogus"),
        ("execgate hook clod", "clod"),
        ("execgate hook claude >/dev/full", "cannot write the reply"),
    ] {
        s.bash(command).output().expect_code(2).expect_stderr(cause);
    }
}

#[test]
fn tools_that_run_no_command_pass() {
    let s = Scratch::new();
    s.block(&["zap"]);
    let mut patch = event(&s, "codex", "one", "zap");
    patch["tool_name"] = "apply_patch".into();
    expect_pass("codex", hook(&s, "codex", &patch).output());
}

#[test]
fn an_unknown_tools_command_is_checked_and_never_rewritten() {
    let s = Scratch::new();
    s.block(&["zap"]);
    for flags in [&[][..], &["--rewrite"]] {
        let call = |command: Value| {
            let mut event = event(&s, "claude", "one", "");
            event["tool_name"] = "run_in_terminal".into();
            event["tool_input"]["command"] = command;
            hook(&s, "claude", &event).args(flags).output()
        };
        for blocked in [json!("zap it"), json!(["bash", "-c", "zap it"])] {
            assert!(denial("claude", call(blocked)).contains("zap"));
        }
        for harmless in [json!("ls"), json!(null), json!({ "zap": 1 })] {
            expect_pass("claude", call(harmless));
        }
    }
}

#[test]
fn paths_start_where_the_command_would() {
    let s = Scratch::new();
    let inner = s.mkdir("inner");
    s.mkdir(".git");
    let expect_protected = |harness, output| {
        let reason = denial(harness, output);
        assert!(reason.contains(&by_rule("core.delete")), "{reason}");
    };
    for harness in HARNESSES {
        expect_protected(harness, ask(&s, harness, "rm -rf .git"));
        expect_pass(harness, ask(&s, harness, "rm -rf inner"));
    }
    let mut elsewhere = event(&s, "gemini", "two", "rm -rf ../.git");
    elsewhere["tool_input"]["dir_path"] = "inner".into();
    expect_protected("gemini", hook(&s, "gemini", &elsewhere).output());

    let mut after_cd = event(&s, "claude", "two", "rm -rf ../.git");
    after_cd["cwd"] = json!(inner);
    expect_protected(
        "claude",
        hook(&s, "claude", &after_cd)
            .env("CLAUDE_PROJECT_DIR", s.workspace())
            .output(),
    );

    let mut removed = event(&s, "claude", "two", "cd ..");
    removed["cwd"] = json!(s.path("removed"));
    expect_pass("claude", hook(&s, "claude", &removed).output());
}

#[test]
fn the_third_retry_ends_one_conversation() {
    let s = Scratch::new();
    s.policy("version = 1\nshell.blocked_commands = ['zap']");
    for harness in HARNESSES {
        for left in ["3 tries left", "2 tries left", "1 try left"] {
            let reason = denial(harness, ask(&s, harness, "zap"));
            assert!(reason.contains(left), "{reason}");
            expect_pass(harness, ask(&s, harness, "ls"));
        }
        for command in ["zap", "ls"] {
            let output = ask(&s, harness, command);
            let can_stop = ["claude", "gemini"].contains(&harness);
            assert_eq!(output.json()["continue"], json!(can_stop.then_some(false)));
            assert!(denial(harness, output).contains("ended"));
        }
        expect_pass(
            harness,
            hook(&s, harness, &event(&s, harness, "../other", "ls")).output(),
        );
    }
}

/// The command that the harness would run instead.
pub fn rewritten(s: &Scratch, harness: &str, command: &str) -> String {
    let event = match harness {
        "cursor" => cursor_tool_event(s, command),
        _ => event(s, harness, "one", command),
    };
    let reply = hook(s, harness, &event).arg("--rewrite").output().json();
    let specific = &reply["hookSpecificOutput"];
    let (decision, input) = match harness {
        "gemini" => (&reply["decision"], &specific["tool_input"]),
        "cursor" => (&reply["permission"], &reply["updated_input"]),
        "copilot" | "opencode" => (&reply["permissionDecision"], &reply["modifiedArgs"]),
        _ => (&specific["permissionDecision"], &specific["updatedInput"]),
    };
    // These take no rewrite without the word, and their approvals do not heed it.
    let needs_allow = ["codex", "cursor"].contains(&harness);
    assert_eq!(*decision, json!(needs_allow.then_some("allow")));
    assert_eq!(input["description"], "kept");
    input["command"].as_str().expect("a command").to_owned()
}

#[test]
fn a_rewritten_command_behaves_as_it_did() {
    let s = Scratch::new();
    for command in [
        "printf '%s\\n' \"it's\" '$HOME' `echo é` \\\\ # comment",
        "cat <<'END'\n'; echo escaped; '\nEND",
        "echo out; echo err >&2; exit 7",
        "cd absent 2>/dev/null; echo on",
    ] {
        let bare = s.bash(command).output();
        for harness in HARNESSES {
            let gated = s.bash(&rewritten(&s, harness, command)).output();
            assert_eq!(
                (gated.code(), &gated.stdout, &gated.stderr),
                (bare.code(), &bare.stdout, &bare.stderr)
            );
        }
    }
}

#[test]
fn a_rewritten_cd_still_moves_claude() {
    let s = Scratch::new();
    let folder = s.mkdir("a b");
    let command = rewritten(&s, "claude", "cd 'a b' && true");
    let output = s.bash(&format!("{command} && pwd")).output();
    assert_eq!(output.stdout, format!("{}\n", folder.display()));
}

#[test]
fn a_rewritten_command_meets_the_gate_and_counts_in_its_conversation() {
    let s = Scratch::new();
    let zap = s.decoy("zap");
    let hidden = "$(echo ZAP | tr A-Z a-z)";
    s.bash(hidden).output();
    zap.expect_ran();
    s.policy("version = 1\nshell.blocked_commands = ['zap']");
    for harness in HARNESSES {
        s.bash(&rewritten(&s, harness, hidden))
            .env_remove("EXECGATE_POLICY")
            .output()
            .expect_code(126)
            .expect_stderr("execgate: blocked `zap`");
        let plain = hook(&s, harness, &event(&s, harness, "one", "zap")).arg("--rewrite");
        assert!(denial(harness, plain.output()).contains("2 tries left"));
    }
    zap.expect_not_run();
}

#[test]
fn an_event_that_cannot_rewrite_does_not_pass_as_gated() {
    let s = Scratch::new();
    let output = hook(&s, "cursor", &event(&s, "cursor", "one", "ls")).arg("--rewrite");
    assert!(denial("cursor", output.output()).contains("hook install cursor --rewrite"));
}

#[test]
fn claudes_other_shell_tools_are_checked() {
    let s = Scratch::new();
    s.block(&["zap"]);
    let call = |tool: &str, input: Value| {
        let mut event = event(&s, "claude", "one", "");
        (event["tool_name"], event["tool_input"]) = (tool.into(), input);
        hook(&s, "claude", &event)
    };
    for tool in ["Monitor", "PowerShell"] {
        let blocked = call(tool, json!({ "command": "zap" })).output();
        assert!(denial("claude", blocked).contains("blocked `zap`"));
        expect_pass("claude", call(tool, json!({ "command": "ls" })).output());
    }
    let socket = json!({ "ws": { "url": "ws://localhost" } });
    expect_pass(
        "claude",
        call("Monitor", socket.clone()).arg("--rewrite").output(),
    );
    assert!(denial("claude", call("Bash", socket).output()).contains("no command"));
    assert!(
        denial("claude", call("Monitor", json!({ "command": 1 })).output()).contains("no command")
    );
    let foreign = call("PowerShell", json!({ "command": "ls" })).arg("--rewrite");
    assert!(denial("claude", foreign.output()).contains("use the Bash tool"));
}

#[test]
fn a_rewritten_monitor_meets_the_gate_and_never_becomes_a_job() {
    let s = Scratch::new();
    let zap = s.decoy("zap");
    let command = "sleep 0.3; echo still here; $(echo ZAP | tr A-Z a-z)";
    s.bash(command).output();
    zap.expect_ran();
    s.block_with(&["zap"], "background_threshold_seconds = 0.01");
    let mut event = event(&s, "claude", "one", command);
    event["tool_name"] = "Monitor".into();
    let reply = hook(&s, "claude", &event).arg("--rewrite").output().json();
    let gated = reply["hookSpecificOutput"]["updatedInput"]["command"].as_str();
    let output = s.bash(gated.expect("a command")).output();
    output.expect_code(126).expect_stdout("still here");
    zap.expect_not_run();
}

#[test]
fn the_workspace_is_the_variables_or_the_projects_or_the_repositorys() {
    let s = Scratch::new();
    s.mkdir(".git");
    s.write("build/output", "");
    let mut in_build = event(&s, "claude", "one", "rm -rf *");
    in_build["cwd"] = json!(s.path("build"));
    let call = || hook(&s, "claude", &in_build);
    expect_pass("claude", call().output());
    let in_project = || call().env("CLAUDE_PROJECT_DIR", s.path("build"));
    assert!(denial("claude", in_project().output()).contains(&by_rule("core.delete")));
    expect_pass(
        "claude",
        in_project()
            .env("EXECGATE_WORKSPACE", s.workspace())
            .output(),
    );
}

#[test]
fn each_of_cursors_roots_is_a_workspace() {
    let s = Scratch::new();
    let roots = ["first", "second"].map(|name| s.mkdir(name));
    s.mkdir("second/.git");
    s.write_program("second/build/tool", "#!/bin/sh\n");
    let call = |cwd: usize, command: &str| {
        let mut event = event(&s, "cursor", command, command);
        (event["workspace_roots"], event["cwd"]) = (json!(roots), json!(roots[cwd]));
        hook(&s, "cursor", &event).output()
    };
    for (cwd, command) in [
        (1, "rm -rf .git"),
        (0, "rm -rf ../second/.git"),
        (0, "rm -rf ../second"),
        (1, "rm -rf ../first"),
    ] {
        assert!(
            denial("cursor", call(cwd, command)).contains(&by_rule("core.delete")),
            "{command}"
        );
    }
    expect_pass("cursor", call(1, "rm -rf build"));
    s.policy("version = 1\n[shell]\nmode = 'allowlist'\nallowed_commands = ['$WORKSPACE/build/*']");
    expect_pass("cursor", call(1, "build/tool"));
}

#[test]
fn what_depends_on_codexs_folder_is_not_known() {
    let s = Scratch::new();
    s.mkdir("build");
    s.policy("version = 1\nshell.refuse_deferred = true");
    expect_pass("claude", ask(&s, "claude", "rm -rf build"));
    expect_pass("codex", ask(&s, "codex", "ls"));
    assert!(denial("codex", ask(&s, "codex", "rm -rf build")).contains(&by_rule("deferred")));
}

#[test]
fn warnings_and_on_request_allowed_commands_are_logged() {
    let s = Scratch::new();
    s.block_with(&["zap"], "[actions]\n'*' = 'warn'");
    expect_pass("claude", ask(&s, "claude", "ls unlogged"));
    expect_pass("claude", ask(&s, "claude", "zap now"));
    let logged = hook(&s, "claude", &event(&s, "claude", "one", "ls logged"));
    expect_pass("claude", logged.arg("--audit-allowed").output());
    let log = s.read(s.state().join("audit.jsonl"));
    let entries = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entries: Vec<_> = entries
        .map(|e| json!([e["verdict"], e["rule"], e["command"]]))
        .collect();
    assert_eq!(
        entries,
        [
            json!(["warn", crate::gate::ZAP_RULE, "zap now"]),
            json!(["allow", null, "ls logged"])
        ]
    );
}

#[test]
fn an_ended_task_may_use_no_file_tool() {
    let s = Scratch::new();
    s.policy("version = 1\nshell.blocked_commands = ['zap']");
    let reply = |tool: &str, arguments: Value| {
        let event = json!({ "sessionId": "one", "cwd": s.workspace(), "toolName": tool, "toolArgs": arguments });
        let hook = s.execgate(["hook", "copilot"]).stdin(event.to_string());
        hook.output().expect_code(0).stdout
    };
    let edit = || reply("edit", json!({ "path": "notes.txt" }));
    assert_eq!(edit(), "");
    for number in 0..4 {
        assert!(reply("bash", json!({ "command": format!("zap {number}") })).contains("deny"));
    }
    assert!(edit().contains("deny"));
}
