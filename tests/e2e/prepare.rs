//! `execgate run` prepares a known harness, and `doctor` and `run` mind its version.

use std::path::Path;

use execgate_tests::{Backend, Output, Scratch, User};
use serde_json::{Value, json};

/// A harness that tells its version, or else how it was started, with the hooks that it was given.
const STAND_IN: &str = r#"#!/usr/bin/env python3
import json, os, pathlib, sys
if sys.argv[1:] == ["--version"]:
    sys.exit(print("VERSION"))
env = dict(os.environ)
places = [*env.get("CLAUDE_CODE_PLUGIN_DIRS", "").split(":"), env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "")]
places += [word for word in sys.argv[1:] + env.get("OPENCODE_CONFIG_CONTENT", "").split('"') if "execgate-hooks" in word]
paths = [path for place in places if place for path in [pathlib.Path(place), *pathlib.Path(place).rglob("*")]]
files = {path.name: path.read_text() for path in paths if path.is_file()}
print(json.dumps({"argv": sys.argv[1:], "env": env, "files": files}))
"#;

/// Claude Code with two prompts. It calls its plugin's and its settings' hooks side by side.
pub const CLAUDE: &str = r#"#!/usr/bin/env python3
import json, os, subprocess, sys
if sys.argv[1:] == ["--version"]:
    sys.exit(print("2.1.0 (Claude Code)"))
files = [os.environ.get("CLAUDE_CODE_PLUGIN_DIRS", "") + "/hooks/hooks.json", os.path.expanduser("~/.claude/settings.json")]
settings = [json.load(open(file)) for file in files if os.path.exists(file)]
def fire(name, **event):
    commands = [one["hooks"][name][0]["hooks"][0]["command"] for one in settings]
    hooks = [subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, text=True) for command in commands]
    for hook in hooks:
        hook.stdin.write(json.dumps({"hook_event_name": name, "cwd": os.getcwd(), **event}))
        hook.stdin.close()
    for hook in hooks:
        hook.wait()
for command in ["touch first", "rm -r notes"]:
    fire("UserPromptSubmit", prompt="go on")
    subprocess.run(["bash", "-c", command])
    fire("PostToolUse", tool_name="Bash", tool_input={"command": command})
"#;

pub fn with_harness(s: &Scratch, name: &str, version: &str) {
    s.write_program(s.bin().join(name), STAND_IN.replace("VERSION", version));
}

/// What the stand-in saw, in a run that had nothing to say.
#[track_caller]
pub fn seen(output: Output) -> Value {
    assert_eq!(output.stderr, "");
    output.expect_code(0).json()
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn prompts_are_marked_and_losses_told_once_whether_or_not_a_hook_is_installed() {
    for (is_installed, flags) in [(false, &[][..]), (true, &[]), (true, &["--no-prepare"])] {
        let s = Scratch::new();
        s.write_program(s.bin().join("claude"), CLAUDE);
        for number in 0..12 {
            s.write(format!("notes/{number}"), "the only copy");
        }
        if is_installed {
            let install = s.execgate(["hook", "install", "claude"]);
            install.output().expect_code(0);
        }
        let run = s.execgate(["run"]).args(flags).arg("claude").output();
        assert_eq!(run.stdout.matches("undo --step").count(), 1, "{run}");
        assert_eq!(run.stderr, "");
        let steps = s.execgate(["changes", "--json"]).output().json();
        let marks = steps.as_array().unwrap().iter().map(|step| &step["mark"]);
        assert_eq!(Vec::from_iter(marks), ["prompt-2", "prompt-1"]);
        assert_eq!(
            s.home().read_dir().unwrap().count(),
            usize::from(is_installed)
        );
        assert_eq!(s.root().join("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn an_allowlist_needs_no_entry_for_the_added_hooks() {
    let s = Scratch::new();
    s.write_program(s.bin().join("claude"), CLAUDE);
    s.write("notes/one", "the only copy");
    s.policy("version = 1\nshell.mode = 'allowlist'\nshell.allowed_commands = ['touch', 'rm']");
    let run = s.execgate(["run", "--fail-on-refusal", "claude"]).output();
    assert_eq!(run.expect_code(0).stderr, "");
    let listed = s.execgate(["changes"]).output();
    listed.expect_stdout("prompt-2");
}

#[test]
fn a_shared_server_is_kept_out_wherever_the_option_is_valid() {
    let s = Scratch::new();
    with_harness(&s, "codex", "codex-cli 0.177.3");
    with_harness(&s, "opencode", "1.19.5");
    with_harness(&s, "opencode2", "opencode v2.2.5");
    for (line, times) in [
        ("codex", 1),
        ("codex resume --last", 1),
        ("codex -p debug", 1),
        ("codex -- --help", 1),
        ("codex resume --no-daemon", 1),
        ("env A=b timeout -s INT 1h codex go", 1),
        ("execgate run codex", 1),
        ("codex app-server", 0),
        ("opencode2 run go", 1),
        ("opencode2 --prompt mcp", 1),
        ("opencode2 run --standalone go", 1),
        ("opencode2 service start", 0),
        ("opencode run go", 0),
    ] {
        let seen = seen(s.run(words(line)).output());
        let is_option = |word: &&Value| **word == "--no-daemon" || **word == "--standalone";
        let argv = seen["argv"].as_array().unwrap();
        assert_eq!(argv.iter().filter(is_option).count(), times, "{line}");
    }
}

#[test]
fn what_starts_no_agent_is_left_as_written() {
    let s = Scratch::new();
    for name in ["claude", "codex", "gemini", "opencode", "copilot", "other"] {
        with_harness(&s, name, "77.0.0");
    }
    for line in [
        "claude mcp list",
        "codex -c a=b mcp list",
        "codex exec --help",
        "gemini extensions list",
        "opencode --log-level info auth login",
        "copilot login",
        "other codex",
        "env other codex",
        "--no-prepare codex",
    ] {
        let seen = seen(s.execgate(["run"]).args(words(line)).output());
        let argv = seen["argv"].as_array().unwrap().iter().rev();
        assert!(argv.len() < words(line).len(), "{line}");
        assert!(argv.zip(words(line).iter().rev()).all(|(a, b)| a == b));
        assert!(seen["env"].get("EXECGATE_PREPARED_RUN").is_none(), "{line}");
    }
    let version = s.run(["codex", "--version"]).output();
    assert_eq!((&*version.stdout, &*version.stderr), ("77.0.0\n", ""));
    let missing = s.run(["./codex"]).output().expect_code(127);
    assert!(!missing.stderr.contains("version"), "{missing}");
}

#[test]
fn a_server_that_the_user_chooses_is_warned_of() {
    let s = Scratch::new();
    for line in [
        "codex --remote ws://there",
        "opencode run --server=there go",
        "claude --bg go",
    ] {
        let argv = words(line);
        with_harness(&s, argv[0], "2.0.0");
        let output = s.run(&argv).output().expect_stderr("outside the gate");
        assert_eq!(output.json()["argv"], json!(argv[1..]));
    }
}

#[test]
fn the_users_own_plugins_and_settings_stay() {
    let s = Scratch::new();
    with_harness(&s, "claude", "2.1.0");
    let run = s.run(["claude", "--settings", "mine.json"]);
    let claude = seen(run.env("CLAUDE_CODE_PLUGIN_DIRS", "/mine").output());
    assert_eq!(claude["argv"], json!(["--settings", "mine.json"]));
    let folders = claude["env"]["CLAUDE_CODE_PLUGIN_DIRS"].as_str().unwrap();
    assert!(folders.starts_with("/mine:/"), "{folders}");

    with_harness(&s, "copilot", "GitHub Copilot CLI 1.0.102.");
    let copilot = seen(s.run(["copilot", "--plugin-dir=mine"]).output());
    assert_eq!(copilot["argv"][2], "--plugin-dir=mine");
    let hooks = copilot["files"]["hooks.json"].as_str().unwrap();
    assert!(hooks.contains("postToolUse") && hooks.contains(r#""matcher": "view|"#));

    with_harness(&s, "opencode", "2.2.5");
    let opencode = |config| {
        let run = s.run(["opencode"]).env("OPENCODE_CONFIG_CONTENT", config);
        run.output()
    };
    let started = seen(opencode(
        "\u{feff}{\"model\": \"m\", // why\r\n\"plugin\": [\"mine\"],}",
    ));
    let config = started["env"]["OPENCODE_CONFIG_CONTENT"].as_str().unwrap();
    assert!(config.starts_with(r#"{"model":"m","plugin":["mine","/"#));
    assert!(started["files"]["index.js"].is_string());
    let broken = opencode("{")
        .expect_stderr("OPENCODE_CONFIG_CONTENT")
        .json();
    assert_eq!(broken["env"]["OPENCODE_CONFIG_CONTENT"], "{");
    assert_eq!(broken["argv"], json!(["--standalone"]));
}

#[test]
fn codex_trusts_the_added_hooks_and_no_others() {
    let s = Scratch::new();
    with_harness(&s, "codex", "0.177.3");
    let own = r#"-chooks.PostToolUse=[{hooks=[{type="command", command="mine"}]}]"#;
    let seen = seen(s.run(["codex", "exec", own, "go"]).output());
    let argv = Vec::from_iter(
        seen["argv"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(Value::as_str),
    );
    let ["--no-daemon", "exec", kept, "-c", hooks, "go"] = argv[..] else {
        panic!("{argv:?}");
    };
    assert_eq!(kept, own);
    assert!(hooks.find("\"mine\"").unwrap() < hooks.find("--after").unwrap());
    assert!(hooks.contains(":post_tool_use:1:0") && hooks.contains(":user_prompt_submit:0:0"));
    assert_eq!(hooks.matches("trusted_hash").count(), 3, "{hooks}");
}

#[test]
fn run_and_doctor_tell_of_an_untried_version() {
    let s = Scratch::new();
    let install = s.execgate(["hook", "install", "opencode"]);
    install.output().expect_code(0);
    let hook = || {
        let report = s.execgate(["doctor", "--json"]).output().json();
        report["checks"].as_array().unwrap().last().unwrap().clone()
    };
    for (version, doubt) in [("3.0.1", "3.0.1 is untried"), ("dev", "did not tell")] {
        with_harness(&s, "opencode", version);
        let output = s.run(["opencode"]).output().expect_stderr(doubt);
        assert_eq!(output.json()["argv"], json!(["--standalone"]));
        assert_eq!(hook()["state"], "limited");
        assert!(hook()["detail"].as_str().unwrap().contains(doubt));
    }
    with_harness(&s, "opencode", "opencode v2.2.5");
    assert_eq!(hook()["state"], "ok");

    // Version 2 does not load a plugin without this.
    let plugin = s.home().join(".config/opencode/plugins/execgate.js");
    s.write(&plugin, s.read(&plugin).replace("export default", "//"));
    assert_eq!(hook()["state"], "limited");
}

#[test]
fn a_version_is_read_from_the_harnesss_files_where_they_tell_it() {
    let s = Scratch::new();
    let program = STAND_IN.replace("VERSION", "2.0.0");
    let package = json!({ "name": "@anthropic-ai/claude-code", "version": "8.1.0" });
    s.write("package/package.json", package.to_string());
    for (file, version) in [("package/bin/cli", "8.1.0"), ("versions/9.2.1", "9.2.1")] {
        let link = s.mkdir(version).join("claude");
        std::os::unix::fs::symlink(s.write_program(file, &program), &link).unwrap();
        s.run([link]).output().expect_stderr(version);
    }
}

#[test]
fn a_blocked_harness_does_not_run_to_tell_its_version() {
    let s = Scratch::new();
    let codex = s.decoy("codex");
    s.command("codex").output().expect_code(0);
    assert_eq!(codex.take_runs().len(), 1);
    s.block(&["codex"]);
    s.run(["codex"]).output().expect_code(126);
    codex.expect_not_run();
}

#[test]
fn doctor_tells_of_a_hook_that_its_harness_skips() {
    let s = Scratch::new();
    let doctor = || s.execgate(["doctor"]).output();
    let install = |harness| s.execgate(["hook", "install", harness]).output();
    s.write(
        s.home().join(".claude/settings.json"),
        r#"{"disableAllHooks": true}"#,
    );
    install("claude").expect_code(0);
    doctor().expect_stdout("`disableAllHooks` is true");

    with_harness(&s, "codex", "0.177.3");
    s.write(s.home().join(".codex/config.toml"), "model = 'm'");
    install("codex").expect_code(0);
    doctor().expect_stdout("until you trust it");
}

mod needs_root {
    use super::*;

    #[test]
    fn gemini_gets_a_copy_of_the_systems_defaults_with_the_hooks() {
        let s = Scratch::outside_temp(Backend::Auto, User::Current);
        with_harness(&s, "gemini", "0.72.0");
        let text =
            r#"{"hooks": {"BeforeTool": [{"hooks": [{"command": "execgate hook gemini"}]}]}}"#;
        let systems = s.write("system-defaults.json", text);
        let run = s.execgate(["run", "--user=nobody", "gemini"]);
        let seen = seen(
            run.env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", s.path("settings.json"))
                .output(),
        );
        let copy = seen["files"]["system-defaults.json"].as_str().unwrap();
        assert!(copy.contains("BeforeTool") && copy.contains("AfterTool"));
        assert_eq!(s.read(systems), text);
        let given = seen["env"]["GEMINI_CLI_SYSTEM_DEFAULTS_PATH"].as_str();
        assert!(!Path::new(given.unwrap()).exists());
    }

    #[test]
    fn for_an_ordinary_user_gemini_gets_the_packaged_hooks_or_there_is_a_word() {
        let s = Scratch::with(Backend::Auto, User::Nobody);
        with_harness(&s, "gemini", "0.72.0");
        let output = s.run(["gemini"]).output().expect_code(0);
        output.expect_stderr("execgate hook install gemini");

        let prefix = Scratch::outside_temp(Backend::Auto, User::Current);
        let program = prefix.mkdir("bin").join("execgate");
        std::fs::copy(s.bin().join("execgate"), &program).unwrap();
        let packaged = include_str!("../../deploy/gemini-hooks.json");
        prefix.write("share/execgate/gemini-hooks.json", packaged);
        let by_user = seen(s.command(program).args(["run", "gemini"]).output());
        assert_eq!(by_user["files"]["gemini-hooks.json"], packaged);

        // The packaged file must hold what root's copy gets.
        with_harness(&prefix, "gemini", "0.72.0");
        let by_root = seen(prefix.run(["gemini"]).output());
        let made = by_root["files"]["system-defaults.json"].as_str().unwrap();
        let made = made.replace(&format!("{}/", prefix.bin().display()), "");
        let parse = |text| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(parse(&made), parse(packaged));

        let install = s.execgate(["hook", "install", "gemini"]);
        install.output().expect_code(0);
        seen(s.run(["gemini"]).output());
    }
}
