//! A hook masks the results of a harness's tools, and keeps masks out of files.

use execgate_tests::{Cmd, Scratch};
use serde_json::{Value, json};

use crate::hook::{HARNESSES, denial, expect_pass, hook};

const KEY: &str = "Zq8vN3kT7wLx2RbY";
const MASK: &str = "[hidden:STRIPE_KEY]";
const EXPLANATION: &str = "stands for a secret";

fn with_secret() -> Scratch {
    let s = Scratch::new();
    s.write(".env", format!("PORT=3000\nSTRIPE_KEY={KEY}\n"));
    s
}

/// The event before a tool's call.
fn call(s: &Scratch, harness: &str, tool: &str, arguments: Value) -> Value {
    let mut event = match harness {
        "copilot" | "opencode" => json!({ "toolName": tool, "toolArgs": arguments }),
        _ => json!({ "tool_name": tool, "tool_input": arguments }),
    };
    (event["session_id"], event["cwd"]) = ("one".into(), json!(s.workspace()));
    if harness == "cursor" {
        event["hook_event_name"] = "preToolUse".into();
    }
    event
}

/// A result with `text` in the shape that the harness gives, and the key that it is under.
fn result(harness: &str, text: &str) -> (&'static str, Value) {
    match harness {
        "claude" => (
            "tool_response",
            json!({ "type": "text", "file": { "content": text, "numLines": 2 } }),
        ),
        "codex" => ("tool_response", json!(text)),
        "gemini" => ("tool_response", json!({ "llmContent": text })),
        "cursor" => ("tool_output", json!(json!({ "text": text }).to_string())),
        _ => (
            "toolResult",
            json!({ "resultType": "success", "textResultForLlm": text }),
        ),
    }
}

fn finished(s: &Scratch, harness: &str, text: &str) -> Value {
    let mut event = call(s, harness, "MCP:peek", json!({}));
    event.as_object_mut().unwrap().remove("hook_event_name");
    let (key, result) = result(harness, text);
    event[key] = result;
    event
}

fn after(s: &Scratch, harness: &str, text: &str) -> Cmd {
    hook(s, harness, &finished(s, harness, text)).arg("--after")
}

/// Checks that the reply has the harness show `text` in place of the result.
#[track_caller]
fn expect_shown(harness: &str, reply: &Value, text: &str) {
    let expected = result(harness, text).1;
    match harness {
        "claude" => assert_eq!(reply["hookSpecificOutput"]["updatedToolOutput"], expected),
        "codex" | "gemini" => {
            assert_eq!(reply["decision"], "block");
            let reason = reply["reason"].as_str().unwrap();
            assert!(reason.ends_with(&format!(":\n{text}")), "{reason}");
        }
        "cursor" => assert_eq!(reply["updated_mcp_tool_output"], json!({ "text": text })),
        _ => assert_eq!(reply["modifiedResult"], expected),
    }
}

#[test]
fn a_result_is_masked_explained_once_and_reported() {
    for harness in HARNESSES {
        let s = with_secret();
        for explanations in [1, 0] {
            let output = after(&s, harness, &format!("é \"a\"\n{KEY}\n")).output();
            assert_eq!(output.stdout.matches(EXPLANATION).count(), explanations);
            assert!(!output.stdout.contains(KEY), "{output}");
            expect_shown(harness, &output.json(), &format!("é \"a\"\n{MASK}\n"));
        }
        let report = s
            .execgate(["report", "--json", "--task", &format!("{harness}-one")])
            .output()
            .json();
        assert_eq!(report["secrets"]["hidden"], json!(["STRIPE_KEY"]));
    }
}

#[test]
fn a_result_is_left_alone_if_it_has_no_secret_or_masking_is_off() {
    let s = with_secret();
    let reply = |harness, text| after(&s, harness, text).output().expect_code(0).stdout;
    for harness in HARNESSES {
        assert_eq!(reply(harness, "PORT=3000 sk-aFixture0123456789"), "");
    }
    s.policy("version = 1\nsecrets.mask = false");
    for harness in HARNESSES {
        assert_eq!(reply(harness, KEY), "");
        let write = json!({ "file_path": ".env", "content": MASK });
        let event = call(&s, harness, "Write", write);
        expect_pass(harness, hook(&s, harness, &event).output());
    }
}

#[test]
fn a_large_result_and_one_with_half_an_emoji_are_masked() {
    let s = with_secret();
    let filler = "a line of no interest\n".repeat(800_000);
    let reply = after(&s, "copilot", &format!("{filler}{KEY}")).output();
    let shown = &reply.json()["modifiedResult"]["textResultForLlm"];
    assert!(*shown == filler + MASK);

    let event = finished(&s, "claude", &format!("{KEY} CUT")).to_string();
    let cut = event.replace("CUT", r"\\ud83d \ud83d\ude00 \ud83d");
    let reply = s.execgate(["hook", "claude", "--after"]).stdin(cut);
    let expected = format!("{MASK} \\ud83d 😀 \u{fffd}");
    expect_shown("claude", &reply.output().json(), &expected);
}

#[test]
fn a_dotenv_file_outside_the_workspace_counts_once_a_tool_names_it() {
    let s = Scratch::new();
    let file = s.write(s.home().join("my app/.env"), format!("STRIPE_KEY={KEY}"));
    let mut event = finished(&s, "claude", KEY);
    (event["tool_name"], event["tool_input"]) = ("Read".into(), json!({ "file_path": file }));
    let reply = hook(&s, "claude", &event).arg("--after").output();
    expect_shown("claude", &reply.json(), MASK);
}

#[test]
fn a_fault_withholds_the_result() {
    let s = with_secret();
    s.policy("[broken");
    for harness in HARNESSES {
        let output = after(&s, harness, KEY).output().expect_stdout("[withheld]");
        assert!(!output.stdout.contains(KEY), "{output}");
        output.expect_stdout("could not be searched for secrets");
        let unreadable = s.execgate(["hook", harness, "--after"]).stdin("{");
        unreadable.output().expect_code(2).expect_stderr("not JSON");
    }
    let reply = after(&s, "claude", KEY).output().json();
    expect_shown("claude", &reply, "[withheld]");
}

#[test]
fn a_secret_that_the_harness_lets_no_hook_mask_is_warned_of() {
    let s = with_secret();
    let mut failed = call(
        &s,
        "claude",
        "Bash",
        json!({ "command": "cat .env; false" }),
    );
    (failed["hook_event_name"], failed["error"]) = ("PostToolUseFailure".into(), KEY.into());
    let mut shell = finished(&s, "cursor", KEY);
    shell["tool_name"] = "Shell".into();
    for (harness, event, key) in [
        ("claude", failed, "systemMessage"),
        ("cursor", shell, "additional_context"),
    ] {
        let reply = hook(&s, harness, &event).arg("--after").output().json();
        let warning = reply[key].as_str().unwrap();
        assert!(warning.contains("shows the secret STRIPE_KEY"), "{warning}");
    }
}

#[test]
fn cursor_is_sent_to_a_command_that_masks_the_file() {
    let s = with_secret();
    s.write("notes.txt", "plain");
    let read = |harness, path| {
        let event = call(&s, harness, "Read", json!({ "file_path": path }));
        hook(&s, harness, &event).output()
    };
    expect_pass("claude", read("claude", ".env"));
    expect_pass("cursor", read("cursor", "notes.txt"));
    let reason = denial("cursor", read("cursor", ".env"));
    let advice = reason.split('`').nth(3).unwrap();
    s.bash(advice).output().expect_stdout(MASK);
}

#[test]
fn a_mask_is_not_written_and_trying_is_no_retry() {
    let s = with_secret();
    let line = format!("STRIPE_KEY={MASK}");
    let patch = format!("*** Begin Patch\n*** Add File: copy\n+{line}\n*** End Patch");
    let writes = [
        ("Write", json!({ "file_path": ".env", "content": line })),
        ("Edit", json!({ "file_path": "a.js", "new_string": line })),
        ("MultiEdit", json!({ "edits": [{ "new_string": line }] })),
        ("NotebookEdit", json!({ "new_source": line })),
        ("edit", json!({ "filePath": ".env", "newString": line })),
        ("edit", json!({ "path": ".env", "new_str": line })),
        ("create", json!({ "path": "copy", "file_text": line })),
        ("apply_patch", json!({ "command": patch })),
        ("apply_patch", json!(patch)),
        ("patch", json!({ "patchText": patch })),
    ];
    for harness in HARNESSES {
        for (tool, arguments) in &writes {
            let event = call(&s, harness, tool, arguments.clone());
            let reason = denial(harness, hook(&s, harness, &event).output());
            assert!(reason.contains("Edit only the lines"), "{reason}");
        }
        let event = call(&s, harness, "Write", json!({ "content": "fine" }));
        expect_pass(harness, hook(&s, harness, &event).output());
    }
}

#[test]
fn a_call_that_puts_no_current_mask_into_a_file_passes() {
    let s = with_secret();
    let manual = format!("You will see {MASK}.\n");
    s.write("manual.md", &manual);
    let patch = format!("*** Update File: a\n {MASK}\n-{MASK}\n+PORT=1");
    for (tool, arguments) in [
        ("Grep", json!({ "pattern": MASK })),
        ("TodoWrite", json!({ "content": MASK })),
        ("Edit", json!({ "file_path": ".env", "new_string": "4000" })),
        ("Edit", json!({ "old_string": MASK, "new_string": "key" })),
        ("Write", json!({ "content": "See [hidden:NAME]." })),
        (
            "Write",
            json!({ "file_path": "manual.md", "content": manual + "More." }),
        ),
        ("apply_patch", json!({ "command": patch })),
    ] {
        let event = call(&s, "claude", tool, arguments);
        expect_pass("claude", hook(&s, "claude", &event).output());
    }

    // Here the same words are in a comment, and the real value would be lost.
    s.write(".env", format!("# STRIPE_KEY={MASK}\nSTRIPE_KEY={KEY}\n"));
    let write = json!({ "file_path": ".env", "content": format!("STRIPE_KEY={MASK}") });
    let event = call(&s, "claude", "Write", write);
    denial("claude", hook(&s, "claude", &event).output());
}

#[test]
fn a_lone_patch_is_not_rewritten_so_that_codex_still_takes_it_for_its_tool() {
    let s = Scratch::new();
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** End Patch\nEND\n";
    for (harness, command, is_rewritten) in [
        ("codex", patch.to_owned(), false),
        ("claude", patch.to_owned(), true),
        ("codex", format!("{patch}ls\nEND"), true),
        ("codex", patch.replace("'END'", "END"), true),
        ("codex", patch.replace("'END'", "'END'; ls 'END'"), true),
    ] {
        let event = call(&s, harness, "Bash", json!({ "command": command }));
        let reply = hook(&s, harness, &event).arg("--rewrite").output();
        assert_eq!(reply.stdout.contains(" shim "), is_rewritten, "{reply}");
    }
}

#[test]
fn a_search_is_checked_in_each_of_its_paths_or_else_in_its_folder() {
    let s = Scratch::new();
    s.policy("version = 1\n[[rule]]\nid = 'vault'\nreads = ['vault']\nmessage = 'No.'");
    s.write("vault/key", "");
    let mut inside = call(&s, "copilot", "grep", json!({ "pattern": "a" }));
    expect_pass("copilot", hook(&s, "copilot", &inside).output());
    inside["cwd"] = json!(s.path("vault"));
    let listed = call(&s, "copilot", "grep", json!({ "paths": ["src", "vault"] }));
    for event in [inside, listed] {
        let asked = hook(&s, "copilot", &event).env("EXECGATE_WORKSPACE", s.workspace());
        assert!(denial("copilot", asked.output()).contains("rule vault"));
    }
}

#[test]
fn an_older_hook_is_noticed_and_mended() {
    let s = Scratch::new();
    let file = s.home().join(".claude/settings.json");
    let install = || s.execgate(["hook", "install", "claude"]).output();
    install().expect_code(0);
    let current = s.read(&file);
    s.write(&file, current.replace(".*", "Bash|Monitor|PowerShell"));
    let doctor = s.execgate(["doctor"]).output();
    doctor.expect_stdout("lacks the masking of all tools' results in PostToolUse");
    install().expect_stdout("Installed");
    assert_eq!(s.read(&file), current);
}

mod needs_toolchain {
    use super::*;

    /// Gives the plugin results as opencode 1 and 2 do, and prints what becomes of them.
    const HOST: &str = "
        const plugin = (await import('./plugin.mjs')).default, text = process.argv[2];
        const one = await plugin.server({ directory: process.cwd() });
        for (const result of [{ output: text }, { content: [{ type: 'text', text }] }])
            await one['tool.execute.after']({ tool: 'peek', sessionID: 'one' }, result)
                .then(() => console.log(JSON.stringify(result)), (error) => console.log(error.message));
        const two = {}, hook = async (name, call) => { two[name] = call };
        await plugin.setup({ location: { directory: process.cwd() }, tool: { hook }, session: { hook } });
        const use = { tool: 'peek', sessionID: 'one' };
        const done = { ...use, status: 'completed', result: { output: { text }, content: text } };
        const failed = { ...use, status: 'error', error: new Error(text) };
        for (const use of [done, failed]) await two['execute.after'](use);
        console.log(`${JSON.stringify(done.result)}\\n${failed.error.message}`);";

    #[test]
    fn the_plugin_masks_each_kind_of_result_or_withholds_it() {
        let s = with_secret();
        s.write("host.mjs", HOST);
        let install = s.execgate(["hook", "install", "opencode", "--settings=plugin.mjs"]);
        install.output().expect_code(0);
        let expect_in_each = |text| {
            let output = s.command("node").args(["host.mjs", KEY]).output();
            let lines = output.stdout.lines().filter(|line| line.contains(text));
            assert!(
                lines.count() == 4 && !output.stdout.contains(KEY),
                "{output}"
            );
        };
        expect_in_each(MASK);
        std::fs::remove_file(s.bin().join("execgate")).unwrap();
        expect_in_each("withheld");
    }
}
