//! `execgate hook install` and `uninstall`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use execgate_tests::{Output, Scratch};
use serde_json::{Value, json};

use crate::hook::{HARNESSES, denial, event};

const FILES: [&str; 5] = [
    ".claude/settings.json",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".cursor/hooks.json",
    ".copilot/hooks/execgate.json",
];
const COMMANDS: [&str; 5] = [
    "/hooks/PreToolUse/0/hooks/0/command",
    "/hooks/PreToolUse/0/hooks/0/command",
    "/hooks/BeforeTool/0/hooks/0/command",
    "/hooks/beforeShellExecution/0/command",
    "/hooks/preToolUse/0/bash",
];

fn edit(s: &Scratch, action: &str) -> Output {
    s.execgate(["hook", action, "claude", "--settings", "settings.json"])
        .output()
}

fn installed_command(s: &Scratch, index: usize) -> String {
    let settings: Value = serde_json::from_str(&s.read(s.home().join(FILES[index]))).unwrap();
    settings
        .pointer(COMMANDS[index])
        .and_then(Value::as_str)
        .expect("a command")
        .to_owned()
}

#[test]
fn the_installed_command_works_from_any_folder_and_with_no_path() {
    let s = Scratch::new();
    s.write(
        "it's $mine.toml",
        "version = 1\nshell.blocked_commands = ['zap']",
    );
    for (index, harness) in HARNESSES.into_iter().enumerate().take(FILES.len()) {
        s.execgate(["hook", "install", harness])
            .output()
            .expect_code(0)
            .expect_stdout(FILES[index]);
        // Installing again replaces the options.
        s.execgate(["hook", "install", harness, "--policy", "it's $mine.toml"])
            .output()
            .expect_code(0);
        let hook = s
            .command("/bin/sh")
            .args(["-c", &installed_command(&s, index)])
            .cwd("/")
            .env("PATH", "");
        let output = hook
            .stdin(event(&s, harness, "one", "zap").to_string())
            .output();
        assert!(denial(harness, output).contains("blocked `zap`"));

        s.execgate(["hook", "uninstall", harness])
            .output()
            .expect_stdout("Removed");
        assert!(!s.read(s.home().join(FILES[index])).contains("execgate"));
    }
}

#[test]
fn a_hook_that_is_killed_or_gone_denies() {
    let s = Scratch::new();
    s.execgate(["hook", "install", "claude"])
        .output()
        .expect_code(0);
    s.execgate(["hook", "install", "cursor"])
        .output()
        .expect_code(0);
    assert!(
        s.read(s.home().join(FILES[3]))
            .contains(r#""failClosed": true"#)
    );

    fs::remove_file(s.bin().join("execgate")).unwrap();
    s.bash(&installed_command(&s, 0))
        .output()
        .expect_code(2)
        .expect_stderr("could not run");
    s.write_program(s.bin().join("execgate"), "#!/bin/sh\nkill -KILL $$\n");
    s.bash(&installed_command(&s, 0))
        .output()
        .expect_code(2)
        .expect_stderr("could not run");
}

#[test]
fn uninstalling_gives_back_the_same_bytes() {
    let s = Scratch::new();
    let others = r#"{
    "z": 1.50, // why
    "hooks": {
        "Stop": [],
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo execgate hook claude"}]}
        ]
    },
    "a": ["\u00e9", 123456789012345678901234567890]
}
"#;
    let windows = format!("\u{feff}{}", others.replace('\n', "\r\n"));
    for before in [others, &windows, "{\n\t\"model\": \"x\"\n}"] {
        s.write("settings.json", before);
        edit(&s, "uninstall").expect_stdout("is not in");
        edit(&s, "install").expect_stdout("Installed");
        let installed = s.read("settings.json");
        assert_eq!(
            installed.matches("/execgate hook claude --wait").count(),
            1,
            "{installed}"
        );
        assert_eq!(
            installed.replace("\r\n", "").contains('\n'),
            before != windows
        );
        edit(&s, "install").expect_stdout("already");
        assert_eq!(s.read("settings.json"), installed);
        edit(&s, "uninstall").expect_code(0);
        assert_eq!(s.read("settings.json"), before);
    }
}

#[test]
fn uninstalling_leaves_a_neighbour_in_the_same_group() {
    let s = Scratch::new();
    let group = |hooks: &str| format!(r#"{{"hooks": {{"PreToolUse": [{{"hooks": [{hooks}]}}]}}}}"#);
    s.write(
        "settings.json",
        group(r#"{"command": "lint"}, {"command": "execgate hook claude"}"#),
    );
    edit(&s, "uninstall").expect_code(0);
    assert_eq!(s.read("settings.json"), group(r#"{"command": "lint"}"#));
}

#[test]
fn a_link_and_a_mode_are_kept() {
    let s = Scratch::new();
    let real = s.write("dotfiles/claude.json", "");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("dotfiles/claude.json", s.path("settings.json")).unwrap();
    edit(&s, "install").expect_code(0);
    assert!(s.path("settings.json").is_symlink() && s.read(&real).contains("hook claude"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(s.path("dotfiles")).unwrap().count(), 1);
}

#[test]
fn settings_that_cannot_be_edited_are_left_alone() {
    let s = Scratch::new();
    let deep = "[".repeat(100_000);
    let cases: [(&[u8], &str); 7] = [
        (b"{\n\"a\": 1\n\"b\": 2}", "line 2"),
        (deep.as_bytes(), "not valid JSON"),
        (b"\xff\xfe{\0}\0", "UTF-8"),
        (b"[]", "JSON object"),
        (br#"{"hooks": []}"#, "`hooks` is not an object"),
        (br#"{"hooks": {"PreToolUse": {}}}"#, "not a list"),
        (br#"{"hooks": {}, "hooks": {}}"#, "written twice"),
    ];
    for (before, cause) in cases {
        let file = s.write("settings.json", before);
        edit(&s, "install")
            .expect_code(125)
            .expect_stderr("settings.json")
            .expect_stderr(cause);
        assert_eq!(fs::read(file).unwrap(), before);
    }
}

#[test]
fn a_hook_that_could_only_deny_is_not_installed() {
    let s = Scratch::new();
    s.execgate(["hook", "install", "claude", "--policy=absent.toml"])
        .output()
        .expect_code(125);
    s.execgate(["hook", "uninstall", "claude"])
        .output()
        .expect_code(0);
    assert_eq!(fs::read_dir(s.home()).unwrap().count(), 0);
}

#[test]
fn the_project_and_a_moved_settings_folder_are_found() {
    let s = Scratch::new();
    let reply = s
        .execgate(["hook", "install", "gemini", "--project", "--json"])
        .output()
        .json();
    assert_eq!(reply, json!({ "file": s.path(FILES[2]), "changed": true }));
    s.execgate(["hook", "install", "codex"])
        .env("CODEX_HOME", s.path("moved"))
        .output()
        .expect_stdout("trust");
    assert!(s.read("moved/hooks.json").contains("hook codex"));
}

#[test]
fn installing_again_widens_a_matcher_that_misses_a_shell_tool() {
    let s = Scratch::new();
    let ours = json!({ "type": "command", "command": "execgate hook claude" });
    let theirs = json!({ "type": "command", "command": "lint" });
    let all = "Bash|Monitor|PowerShell|Read|Grep|Glob|Edit|MultiEdit|Write|NotebookEdit";
    for (matcher, hooks, matchers) in [
        ("Bash", json!([ours]), json!([[all, 1]])),
        (
            "Bash",
            json!([theirs, ours]),
            json!([["Bash", 1], [all, 1]]),
        ),
        ("*", json!([theirs, ours]), json!([["*", 2]])),
    ] {
        let before = json!({ "hooks": { "PreToolUse": [{ "matcher": matcher, "hooks": hooks }] } });
        s.write("settings.json", before.to_string());
        edit(&s, "install").expect_stdout("Installed");
        let after: Value = serde_json::from_str(&s.read("settings.json")).unwrap();
        let groups = after["hooks"]["PreToolUse"].as_array().unwrap().iter();
        let groups =
            groups.map(|group| json!([group["matcher"], group["hooks"].as_array().unwrap().len()]));
        assert_eq!(groups.collect::<Value>(), matchers);
    }
}

#[test]
fn cursor_rewrites_through_its_other_event() {
    let s = Scratch::new();
    for (options, event, matcher, events) in [
        (&["--rewrite"][..], "preToolUse", "Shell|Read|Grep|Write", 3),
        (&[], "beforeShellExecution", "Read|Grep|Write", 4),
    ] {
        s.execgate(["hook", "install", "cursor"])
            .args(options)
            .output()
            .expect_code(0);
        let settings: Value = serde_json::from_str(&s.read(s.home().join(FILES[3]))).unwrap();
        let hooks = settings["hooks"].as_object().unwrap();
        assert_eq!(hooks[event][0]["failClosed"], true);
        assert_eq!(hooks["preToolUse"][0]["matcher"], matcher);
        assert_eq!(hooks["beforeSubmitPrompt"][0].get("failClosed"), None);
        assert!(
            hooks.len() == events && hooks.contains_key("postToolUse"),
            "{settings}"
        );
    }
}

#[test]
fn installing_says_what_the_hook_does_not_do() {
    let s = Scratch::new();
    let install = |words: &[&str]| s.execgate(["hook", "install"]).args(words).output();
    install(&["claude"])
        .expect_stdout("keeps nothing")
        .expect_stdout("`discard`");
    assert!(
        !install(&["claude", "--rewrite"])
            .stdout
            .contains("keeps nothing")
    );
    install(&["gemini"]).expect_stdout("not trusted");
    install(&["codex", "--rewrite"]).expect_stderr("sandbox");
}

#[test]
fn a_plugin_replaces_and_removes_only_its_own_file() {
    let s = Scratch::new();
    let file = s.home().join(".config/opencode/plugins/execgate.js");
    let call = |action| s.execgate(["hook", action, "opencode"]).output();
    call("install").expect_stdout("Installed");
    call("install").expect_stdout("already");
    call("uninstall").expect_stdout("Removed");
    assert!(!file.exists());
    s.write(&file, "// mine");
    call("install")
        .expect_code(125)
        .expect_stderr("did not write it");
    call("uninstall").expect_stdout("is not in");
    assert_eq!(s.read(&file), "// mine");
}

mod needs_toolchain {
    use super::*;

    /// Calls the plugin as opencode 1 does, and prints the command that would run.
    const HOST_1: &str = "
        const get = async ({ path }) => ({ data: { parentID: path.id == 'child' ? 'one' : undefined } });
        const host = { directory: process.cwd(), client: { session: { get } } };
        const hooks = await (await import('./plugin.mjs')).default.server(host);
        for (const [sessionID, synthetic] of [['one', false], ['one', true], ['child', false]])
            await hooks['chat.message']({ sessionID }, { parts: [{ synthetic }] });
        const args = { command: process.argv[2] };
        await hooks['tool.execute.before']({ tool: 'bash', sessionID: 'one' }, { args });
        await hooks['tool.execute.after']({ tool: 'bash', sessionID: 'one', args }, { output: '' });
        console.log(args.command);";
    const HOST_2: &str = "
        const hooks = {}, hook = async (name, call) => { hooks[name] = call };
        const get = async ({ sessionID }) => ({ parentID: sessionID == 'child' ? 'one' : undefined });
        const host = { location: { directory: process.cwd() }, tool: { hook }, session: { get, hook } };
        await (await import('./plugin.mjs')).default.setup(host);
        for (const sessionID of ['one', 'child']) await hooks.prompt({ sessionID });
        const use = { tool: 'shell', sessionID: 'one', input: { command: process.argv[2] } };
        await hooks['execute.before'](use);
        await hooks['execute.after']({ ...use, status: 'completed', result: { content: [] } });
        console.log(use.input.command);";

    #[test]
    fn the_plugin_marks_denies_rewrites_and_fails_closed() {
        [HOST_1, HOST_2].into_iter().for_each(try_plugin);
    }

    fn try_plugin(host: &str) {
        let s = Scratch::new();
        s.block(&["zap"]);
        s.write("host.mjs", host);
        let install = [
            "hook",
            "install",
            "opencode",
            "--rewrite",
            "--settings=plugin.mjs",
        ];
        s.execgate(install).output().expect_code(0);
        let call = |command| s.command("node").args(["host.mjs", command]).output();
        call("ls").expect_code(0).expect_stdout("execgate shim");
        call("zap").expect_code(1).expect_stderr("blocked `zap`");
        let newest_mark = s.execgate(["changes"]).output();
        newest_mark.expect_stdout("mark prompt-2 ");
        fs::remove_file(s.bin().join("execgate")).unwrap();
        call("ls").expect_code(1).expect_stderr("could not run");
    }
}

#[test]
fn doctor_names_what_an_older_hook_lacks() {
    let s = Scratch::new();
    let hook = json!({ "type": "command", "command": "execgate hook claude" });
    let older = json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [hook] }] } });
    s.write(FILES[0], older.to_string());
    let doctor = || s.execgate(["doctor"]).output().expect_code(0);
    doctor()
        .expect_stdout("the tool Monitor in PreToolUse")
        .expect_stdout("the event PostToolUse")
        .expect_stdout("hook install claude --project");
    for harness in HARNESSES {
        let install = s.execgate(["hook", "install", harness, "--project"]);
        install.output().expect_code(0);
    }
    let shown = doctor();
    let installed = shown.stdout.matches("installed in").count();
    assert_eq!(installed, HARNESSES.len(), "{shown}");
}

#[test]
fn installing_over_hooks_that_mark_no_prompt_adds_that_one_alone() {
    let s = Scratch::new();
    let events = [
        "UserPromptSubmit",
        "UserPromptSubmit",
        "BeforeAgent",
        "beforeSubmitPrompt",
        "userPromptSubmitted",
    ];
    for ((harness, file), event) in HARNESSES.into_iter().zip(FILES).zip(events) {
        let file = s.home().join(file);
        let install = || {
            s.execgate(["hook", "install", harness, "--rewrite"])
                .output()
        };
        let settings = || serde_json::from_str::<Value>(&s.read(&file)).unwrap();
        install().expect_code(0);
        let (whole, mut older) = (settings(), settings());
        let hooks = older["hooks"].as_object_mut().unwrap();
        assert!(
            hooks
                .remove(event)
                .unwrap()
                .to_string()
                .contains(" --prompt --rewrite")
        );
        s.write(&file, older.to_string());

        s.execgate(["doctor"])
            .output()
            .expect_stdout(&format!("lacks the event {event}."));
        install().expect_stdout("Installed");
        assert_eq!(settings(), whole);
    }
}

#[test]
fn a_line_that_runs_more_than_the_hook_is_left_alone() {
    let s = Scratch::new();
    let text = r#"{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "execgate hook claude && my-audit"}]}]}}"#;
    s.write("settings.json", text);
    for verb in ["install", "uninstall"] {
        s.execgate(["hook", verb, "claude", "--settings", "settings.json"])
            .output()
            .expect_code(0);
        assert!(s.read("settings.json").contains("&& my-audit"));
    }
}

#[test]
fn doctor_notices_a_second_hooks_key_that_hides_the_hook() {
    let s = Scratch::new();
    s.execgate(["hook", "install", "claude", "--project"])
        .output()
        .expect_code(0);
    let installed = s.read(".claude/settings.json");
    let doubled = format!(
        "{}, \"hooks\": {{}}}}",
        installed.trim_end().strip_suffix('}').unwrap()
    );
    s.write(".claude/settings.json", doubled);
    s.execgate(["doctor"])
        .output()
        .expect_stdout("lacks a single `hooks` key");
}
