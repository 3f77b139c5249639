//! An imported rule binds the agent's own commands and file tools, and nothing else.

use execgate_tests::{Scratch, each_backend, quote};
use serde_json::json;

use crate::hook::{denial, event, expect_pass, hook};

fn import(s: &Scratch, permissions: &serde_json::Value) {
    let text = json!({ "permissions": permissions }).to_string();
    let imported = s.execgate(["import", "claude", "-"]).stdin(text).output();
    s.policy(&imported.expect_code(0).stdout);
}

#[test]
fn scripts_recipes_and_a_wrapper_keep_working() {
    each_backend(|s| {
        let zap = s.decoy("zap");
        let deny = [
            "Bash(zap:*)",
            "Bash(eval:*)",
            "Bash(sh:*)",
            "Bash(bash:*)",
            "Bash(env:*)",
        ];
        import(s, &json!({"deny": deny, "ask": ["Bash(cd *)"]}));
        s.write_program("job", "#!/usr/bin/env sh\nsh -c 'cd / && zap script'\n");
        s.write("Makefile", "all:\n\tcd / && zap recipe\n");
        s.write("setup", "zap sourced\n");
        s.write("snapshot", "");
        s.write_program(s.bin().join("agent"), "#!/bin/sh\nbash -c \"$1\"\n");
        let wrapped = |command: &str| {
            let command = quote(command);
            let text = format!("source ./snapshot && eval {command} < /dev/null && pwd -P >| cwd");
            s.run(["agent", &text]).output()
        };
        wrapped("./job && make && . ./setup").expect_code(0);
        assert_eq!(zap.take_runs(), ["script", "recipe", "sourced"]);
        for own in [
            "zap",
            "$(echo paz | rev)",
            "echo | xargs zap",
            "eval true",
            "sh job",
            "cd /",
        ] {
            assert_ne!(wrapped(own).code(), 0, "{own}");
            zap.expect_not_run();
        }
    });
}

#[test]
fn a_question_is_put_even_where_the_gate_would_not_see_the_agents_hand() {
    let s = Scratch::new();
    let zap = s.decoy("zap");
    s.write_program(s.bin().join("npx"), "#!/bin/sh\n\"$@\"\n");
    s.bash("npx zap").output();
    zap.expect_ran();
    import(&s, &json!({"ask": ["Bash(zap:*)"]}));
    let reply = s.exec("npx zap").output().json();
    assert_eq!(reply["denials"][0]["rule"], "claude.zap");
    zap.expect_not_run();
}

#[test]
fn a_file_entry_stops_the_agent_and_not_the_app() {
    each_backend(|s| {
        import(s, &json!({"deny": ["Read(./.env)", "Edit(lock)"]}));
        s.write(".env", "KEY=made-up\n");
        s.write("lock", "old\n");
        s.write_program("app", "#!/bin/sh\ncat .env\necho new > lock\n");
        for own in [
            "cat .env",
            "for f in .e*; do cat $f; done",
            "echo own > $(echo kcol | rev)",
            "rm $(echo kcol | rev)",
        ] {
            let reply = s.exec(own).output().json();
            let rule = reply["denials"][0]["rule"].as_str().unwrap_or_default();
            assert!(rule.starts_with("claude."), "{own}: {reply}");
            assert!(!reply.to_string().contains("made-up"));
            assert_eq!(s.read("lock"), "old\n");
        }
        s.exec("./app").output().expect_stdout("made-up");
        assert_eq!(s.read("lock"), "new\n");
    });
}

#[test]
fn the_gate_refuses_a_harnesss_edit_and_leaves_it_its_own_files() {
    let s = Scratch::new();
    import(&s, &json!({"deny": ["Edit(lock)", "Edit(~/.claude/**)"]}));
    s.write("lock", "old\n");
    let own = s.write(s.home().join(".claude/history"), "old\n");
    let harness = s.bin().join("claude");
    let copy = s.command("cp").arg("/usr/bin/tee").arg(&harness);
    copy.output().expect_code(0);
    let write = |file: &std::path::Path| s.run([&*harness, file]).stdin("new\n").output();
    write(&own).expect_code(0);
    assert_eq!(s.read(&own), "new\n");
    write(&s.path("lock")).expect_stderr("claude.edits");
    assert_eq!(s.read("lock"), "old\n");
}

#[test]
fn a_hook_holds_file_tools_to_the_rules() {
    let s = Scratch::new();
    import(
        &s,
        &json!({"deny": ["Read(./.env)", "Edit(~/.ssh/**)"], "ask": ["Edit(lock)"]}),
    );
    for (harness, read, edit, key) in [
        ("claude", "Read", "Write", "file_path"),
        ("gemini", "read_file", "replace", "file_path"),
        ("copilot", "view", "create", "path"),
        ("opencode", "read", "edit", "filePath"),
    ] {
        let call = |tool: &str, path: &str| {
            let mut event = event(
                &s,
                harness,
                &format!("{tool}{path}").replace(['/', '~'], ""),
                "",
            );
            let fields = match event.get("toolName") {
                Some(_) => ["toolName", "toolArgs"],
                None => ["tool_name", "tool_input"],
            };
            (event[fields[0]], event[fields[1]]) = (json!(tool), json!({ key: path }));
            hook(&s, harness, &event).output()
        };
        assert!(denial(harness, call(read, ".env")).contains("claude.reads"));
        assert!(denial(harness, call(edit, "~/.ssh/config")).contains("claude.edits"));
        call(edit, "lock").expect_stdout("approv");
        expect_pass(harness, call(read, "lock"));
        expect_pass(harness, call(edit, "notes"));
    }
}
