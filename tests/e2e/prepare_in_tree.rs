//! `execgate run` prepares a harness that something else starts, and hooks its file tools.

use execgate_tests::{Backend, Output, Scratch, User};
use serde_json::{Value, json};

use crate::prepare::{CLAUDE, seen, with_harness};

/// Claude Code, reading each file that it is given. It prints what its hooks say.
const READER: &str = r#"#!/usr/bin/env python3
import json, os, subprocess, sys
if sys.argv[1:] == ["--version"]:
    sys.exit(print("2.1.0 (Claude Code)"))
files = [os.environ["CLAUDE_CODE_PLUGIN_DIRS"] + "/hooks/hooks.json", os.path.expanduser("~/.claude/settings.json")]
groups = [group for file in files if os.path.exists(file) for group in json.load(open(file))["hooks"].get("PreToolUse", [])]
print([group["matcher"] for group in groups], flush=True)
for path in sys.argv[1:]:
    event = {"hook_event_name": "PreToolUse", "cwd": os.getcwd(), "tool_name": "Read", "tool_input": {"file_path": path}}
    for group in groups:
        subprocess.run(group["hooks"][0]["command"], shell=True, input=json.dumps(event), text=True)
"#;

/// What each stand-in saw, in a run that had nothing to say.
#[track_caller]
fn all_seen(output: Output) -> Vec<Value> {
    assert_eq!(output.stderr, "");
    let output = output.expect_code(0);
    let lines = output.stdout.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn count(seen: &Value, option: &str) -> usize {
    let argv = seen["argv"].as_array().unwrap();
    argv.iter().filter(|word| **word == option).count()
}

#[test]
fn each_start_in_a_script_is_prepared_once() {
    let s = Scratch::new();
    with_harness(&s, "codex", "codex-cli 0.177.3");
    let (bin, script) = (s.bin(), s.path("night.sh"));
    let lines = [
        "codex exec one".to_owned(),
        "codex exec two & wait".to_owned(),
        format!("{}/codex go", bin.display()),
        format!("python3 -u {}/codex go", bin.display()),
        format!("(cd {} && ./codex go)", bin.display()),
        "env -i PATH=\"$PATH\" timeout 1h codex go".to_owned(),
        // As npx and npm do it.
        "python3 -c 'import os; os.system(\"codex go\")'".to_owned(),
        "execgate run codex".to_owned(),
        "exec codex go".to_owned(),
    ];
    s.write_program(&script, format!("#!/bin/sh\n{}\n", lines.join("\n")));
    let starts = all_seen(s.run([&script]).output());
    assert_eq!(starts.len(), lines.len());
    for (seen, line) in starts.iter().zip(&lines) {
        assert_eq!(
            (count(seen, "--no-daemon"), count(seen, "-c")),
            (1, 1),
            "{line}"
        );
    }
    for text in ["codex go", "codex go; exit"] {
        let seen = seen(s.run(["bash", "-c", text]).output());
        assert_eq!(count(&seen, "--no-daemon"), 1, "{text}");
    }
    let unprepared = all_seen(s.execgate(["run", "--no-prepare"]).arg(&script).output());
    let times = unprepared.iter().map(|seen| count(seen, "--no-daemon"));
    assert_eq!(times.sum::<usize>(), 1, "only the inner `run` prepares");
}

#[test]
fn a_scripts_harness_has_its_hooks_for_the_run_and_no_longer() {
    let s = Scratch::new();
    s.write_program(s.bin().join("claude"), CLAUDE);
    for number in 0..12 {
        s.write(format!("notes/{number}"), "the only copy");
    }
    let run = s.run(["sh", "-c", "claude; exit"]).output();
    assert_eq!(run.stdout.matches("undo --step").count(), 1, "{run}");
    assert_eq!(run.stderr, "");
    s.execgate(["changes"]).output().expect_stdout("prompt-2");
    assert_eq!(s.root().join("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn the_script_sees_the_harness_itself() {
    let s = Scratch::new();
    let text =
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo 2.1.0\necho $$ \"$@\"; cat; exit 7\n";
    s.write_program(s.bin().join("claude"), text);
    let script = "echo input | claude 'a  b' > out & wait $!; echo $? $!";
    let run = s.run(["bash", "-c", script]).output();
    let pid = run.stdout.trim().strip_prefix("7 ").unwrap();
    assert_eq!(s.read("out"), format!("{pid} a  b\ninput\n"));
}

#[test]
fn an_idle_call_in_a_script_is_left_as_written() {
    let s = Scratch::new();
    with_harness(&s, "codex", "77.0.0");
    let seen = seen(s.run(["sh", "-c", "codex mcp list; exit"]).output());
    assert_eq!(seen["argv"], json!(["mcp", "list"]));
    assert!(seen["env"].get("EXECGATE_PREPARED_RUN").is_none());
}

#[test]
fn a_harness_that_starts_itself_again_is_not_prepared_again() {
    let s = Scratch::new();
    with_harness(&s, "gemini", "0.72.0");
    let inner = s.mkdir("vendor").join("copilot");
    std::fs::rename(s.bin().join("gemini"), &inner).unwrap();
    for how in ["exec", "", "sh -c '\"$@\"' sh"] {
        let text = format!("#!/bin/sh\n{how} {} \"$@\"\n", inner.display());
        s.write_program(s.bin().join("copilot"), text);
        for start in [&["copilot"][..], &["sh", "-c", "copilot; exit"]] {
            let output = s.run(start).output();
            assert_eq!(count(&output.json(), "--plugin-dir"), 1, "{how} {start:?}");
            // The stand-in's version is untried. Only a shell makes it a start of its own.
            let warnings = output.stderr.matches("untried").count();
            assert_eq!(warnings, 1 + usize::from(how.starts_with("sh")), "{output}");
        }
    }
}

#[test]
fn a_harness_in_an_agents_command_is_kept_from_its_server_too() {
    let s = Scratch::new();
    with_harness(&s, "opencode", "2.2.5");
    let text = "#!/usr/bin/env python3\nimport os, sys\n\
                print('2.1.0') if '--version' in sys.argv else os.system('opencode run go')\n";
    s.write_program(s.bin().join("claude"), text);
    assert_eq!(count(&seen(s.run(["claude"]).output()), "--standalone"), 1);
}

#[test]
fn an_allowlist_needs_only_an_entry_for_the_harness_as_the_script_wrote_it() {
    let s = Scratch::outside_temp(Backend::Auto, User::Current);
    let decoy = s.decoy("unlisted");
    let text = "#!/usr/bin/env python3\nimport os, subprocess, sys\n\
                if '--version' in sys.argv: sys.exit(print('0.177.3'))\n\
                subprocess.run(['/bin/echo', *sys.argv[1:]]); os.system('$COMMAND')\n";
    s.write_program(s.bin().join("codex"), text);
    let run = |script, command| s.run(["sh", "-c", script]).env("COMMAND", command).output();
    run("codex exec go; exit", "unlisted").expect_code(0);
    assert_eq!(decoy.take_runs().len(), 1);

    s.policy("version = 1\nshell.mode = 'allowlist'\nshell.allowed_commands = ['sh']\nshell.allowlist_patterns = ['^codex exec']");
    let allowed = run("codex exec go; exit", ":").expect_stdout("--no-daemon");
    assert_eq!(allowed.stderr, "");
    run("codex exec go; exit", "unlisted").expect_stderr("blocked");
    decoy.expect_not_run();
    assert_eq!(run("codex go; exit", ":").expect_code(126).stdout, "");
}

#[test]
fn rules_about_files_bind_the_file_tools_once() {
    for is_installed in [false, true] {
        let s = Scratch::new();
        s.write_program(s.bin().join("claude"), READER);
        s.policy("version = 1\nsecrets.mask = false");
        let plain = s.run(["claude", ".env"]).output();
        assert_eq!(plain.stdout, "[]\n");
        s.write(
            "rules.json",
            r#"{"permissions": {"deny": ["Read(./.env)"]}}"#,
        );
        let import = s.execgate(["import", "claude", "rules.json"]).output();
        s.policy(&import.expect_code(0).stdout);
        if is_installed {
            let install = s.execgate(["hook", "install", "claude"]);
            install.output().expect_code(0);
        }
        for start in [&["claude"][..], &["sh", "-c", "claude \"$@\"; exit", "sh"]] {
            let run = s.run(start).args([".env", "notes.txt"]).output();
            assert!(run.stdout.starts_with("['Read|"), "{run}");
            assert_eq!(run.stdout.matches("\"deny\"").count(), 1, "{run}");
            assert!(!run.stdout.contains("notes.txt"), "{run}");
        }
    }
}

/// Codex kills its trial of bwrap if that is slow, and bwrap's child then runs `true` as an orphan.
#[test]
fn an_orphan_may_run_true_under_an_allowlist_and_nothing_else() {
    let s = Scratch::new();
    let decoy = s.decoy_at("true");
    let text = r#"#!/usr/bin/env python3
import os, sys, time
if "--version" in sys.argv: sys.exit(print("0.177.3"))
done, hold = os.pipe()
os.set_inheritable(hold, True)
if os.fork() == 0:
    parent = os.getpid()
    if os.fork() == 0:
        while os.getppid() == parent: time.sleep(0.01)
        os.execv(sys.argv[-1], [sys.argv[-1]])
    os._exit(0)
os.close(hold)
os.read(done, 1)
"#;
    s.write_program(s.bin().join("codex"), text);
    let own = s.path("true");
    let run = |program: &str| {
        s.execgate(["run", "--fail-on-refusal", "codex", program])
            .output()
    };
    run(own.to_str().unwrap()).expect_code(0);
    assert_eq!(decoy.take_runs().len(), 1);
    s.policy("version = 1\nshell.mode = 'allowlist'\nshell.allowed_commands = ['ls']");
    run("/bin/true").expect_code(0);
    run("/bin/uname").expect_code(126);
    run(own.to_str().unwrap()).expect_code(126);
    decoy.expect_not_run();
}
