//! `execgate import` and `execgate rules`.

use execgate_tests::Scratch;
use serde_json::json;

#[test]
fn each_harness_is_read_from_its_usual_place_and_enforced() {
    let rows = [
        (
            "claude",
            ".claude/settings.json",
            r#"{"permissions": {"deny": ["Bash(zap now *)"]}}"#,
        ),
        (
            "codex",
            ".codex/rules/a.rules",
            "prefix_rule(['zap', 'now'], 'forbidden')",
        ),
        (
            "gemini",
            ".gemini/policies/a.toml",
            "[[rule]]\ncommandPrefix = 'zap now'\ndecision = 'deny'",
        ),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            r#"{"permission": {"bash": {"zap now *": "deny"}}}"#,
        ),
    ];
    for (harness, file, text) in rows {
        let s = Scratch::new();
        let zap = s.decoy("zap");
        let import = || s.execgate(["import", harness]).output();
        import().expect_code(125).expect_stderr("name the file");
        s.write(s.home().join(file), text);
        let imported = import().expect_code(0).expect_stderr("carried over 1 rule");
        let hidden = "$(echo paz | rev) -v now; zap later";
        s.bash(hidden).output();
        assert_eq!(zap.take_runs(), ["-v now", "later"]);

        s.policy(&imported.stdout);
        s.execgate(["lint", "--strict"]).output().expect_code(0);
        let reply = s.exec(hidden).output().json();
        assert_eq!(reply["denials"][0]["rule"], format!("{harness}.zap-now"));
        assert_eq!(zap.take_runs(), ["later"]);
    }
}

#[test]
fn what_is_skipped_is_listed_and_stays_out_of_the_policy() {
    let s = Scratch::new();
    let text = "{\"permissions\": {\n\"allow\": [\"Bash(login hunter2)\"],\n\"deny\": [\"Skill(\\u001b[2J)\"]}}";
    s.write("theirs.json", text);
    let output = s.execgate(["import", "claude", "theirs.json"]).output();
    let output = output.expect_stderr(r"theirs.json:3: skipped `Skill(\u{1b}[2J)`");
    assert!(!output.stdout.contains("hunter2"));
    let piped = s.execgate(["import", "claude", "-", "--json"]).stdin(text);
    let result = piped.output().expect_code(0).json();
    assert_eq!(result["policy"], output.stdout);
    assert_eq!(result["allows"], 1);
    assert_eq!(result["skipped"][0]["line"], 3);
}

#[test]
fn rules_gives_each_ones_file_action_exceptions_and_examples() {
    let s = Scratch::new();
    let own = s.policy(
        "version = 1\n[actions]\n'core.git-*' = 'ask'\n[[except]]\nrule = 'core.git-clean'\nparent = 'make'",
    );
    let project = s.write(
        ".execgate.toml",
        "version = 1\n[shell]\nblocked_commands = ['zap']",
    );
    let rules = |args: &[&str]| s.execgate(["rules"]).args(args).output();
    let clean = &rules(&["core.git-clean", "--json"]).json()[0];
    assert_eq!(
        (&clean["action"], &clean["file"]),
        (&json!("ask"), &json!(own))
    );
    assert_eq!(clean["refuses"][0], "git clean -xdf");
    assert_eq!(
        clean["exceptions"].as_array().unwrap().last().unwrap(),
        &json!({"conditions": "{ parent = \"make\" }", "file": own, "line": 4})
    );
    rules(&[])
        .expect_stdout(&format!(
            "{}\n  deny  blocked_commands:zap\n",
            project.display()
        ))
        .expect_stdout("except { parent = \"make\" }");
    rules(&["core"]).expect_stdout("refuses  git clean -xdf");
    rules(&["privilege"])
        .expect_code(1)
        .expect_stderr("`privilege`");
}
