//! `--rewrite` hides a command from the harness's own rules, so the hook applies them.

use execgate_tests::{Cmd, Scratch};

use crate::hook::{denial, event, expect_pass, hook};

fn rewriting(s: &Scratch, harness: &str, command: &str) -> Cmd {
    let conversation = command.replace(|c: char| !c.is_alphanumeric(), "");
    hook(s, harness, &event(s, harness, &conversation, command)).arg("--rewrite")
}

#[test]
fn each_harnesss_deny_and_ask_rules_still_hold() {
    for (harness, file, text) in [
        (
            "claude",
            ".claude/settings.local.json",
            r#"{"permissions": {"deny": ["Bash(zap now *)"], "ask": ["Bash(zop:*)"]}}"#,
        ),
        (
            "codex",
            ".codex/rules/a.rules",
            "prefix_rule(['zap', 'now'], 'forbidden')\nprefix_rule(['zop'], 'prompt')",
        ),
        (
            "gemini",
            ".gemini/policies/a.toml",
            "[[rule]]\ncommandPrefix = 'zap now'\ndecision = 'deny'\n[[rule]]\ncommandPrefix = 'zop'\ndecision = 'ask_user'",
        ),
        (
            "opencode",
            "opencode.json",
            r#"{"permission": {"bash": {"zap *": "deny", "zap later": "allow", "zop *": "ask"}}}"#,
        ),
    ] {
        let s = Scratch::new();
        let answer = |command| rewriting(&s, harness, command).output();
        answer("zap now").expect_stdout("shim");
        s.write(file, text);
        assert!(denial(harness, answer("ls && z'a'p now")).contains(&format!("{harness}.zap")));
        answer("zop").expect_stdout("approv");
        answer("zap later").expect_stdout("shim");
        // Without a rewrite the harness sees the command itself.
        let plain = event(&s, harness, "plain", "zap now");
        expect_pass(harness, hook(&s, harness, &plain).output());
    }
}

#[test]
fn claude_code_asks_with_its_own_prompt_and_keeps_its_file_rules() {
    let s = Scratch::new();
    let rules = r#"{"permissions": {"deny": ["Read(./.env)"], "ask": ["Bash(zop:*)"]}}"#;
    s.write(s.home().join(".claude/settings.json"), rules);
    let attended = |command| rewriting(&s, "claude", command).env("CLAUDE_CODE_ENTRYPOINT", "cli");
    let asked = attended("zop").output().expect_stdout("shim").json();
    assert_eq!(asked["hookSpecificOutput"]["permissionDecision"], "ask");
    assert!(denial("claude", attended("cat .env").output()).contains("claude.reads"));
}

#[test]
fn rules_that_the_harness_was_started_with_hold_too() {
    let s = Scratch::new();
    s.write("more.json", r#"{"permissions": {"deny": ["Bash(zap:*)"]}}"#);
    for (harness, arguments) in [
        (
            "claude",
            "--disallowedTools Edit 'Bash(ls -l),Bash(zap now *)' -p",
        ),
        ("claude", "--settings=more.json"),
        ("copilot", "--deny-tool 'shell(zap)'"),
    ] {
        let copy = s.command("cp").arg("/bin/bash").arg(s.bin().join(harness));
        copy.output().expect_code(0);
        let start = format!("{harness} -c 'execgate hook {harness} --rewrite; exit' - {arguments}");
        let input = event(&s, harness, &arguments.len().to_string(), "zap now").to_string();
        assert!(denial(harness, s.bash(&start).stdin(input).output()).contains("zap"));
    }
    let rules = r#"{"bash": {"zap *": "deny"}}"#;
    let given = rewriting(&s, "opencode", "zap").env("OPENCODE_PERMISSION", rules);
    assert!(denial("opencode", given.output()).contains("opencode.zap"));
}

#[test]
fn rules_that_cannot_be_read_stop_the_command_and_name_the_file() {
    let s = Scratch::new();
    s.write(".claude/settings.json", "{\n\"permissions\": }");
    let reason = denial("claude", rewriting(&s, "claude", "ls").output());
    assert!(
        reason.contains("settings.json:2: this is not JSON"),
        "{reason}"
    );
}
