//! `execgate run` over stand-ins for the harnesses, which wrap commands in the same ways.

use std::path::PathBuf;

use execgate_tests::{Backend, Output, Scratch, User, quote};

/// A harness: runs each argv of a JSON list in a session of its own, and says how it ended.
const AGENT: &str = r#"
import json, subprocess, sys
for argv in json.load(open(sys.argv[-1])):
    status = subprocess.run(argv, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, start_new_session=True).returncode
    print("status", status, flush=True)
"#;
const NAMES: &str =
    "version = 1\nshell.packs = []\nshell.blocked_commands = ['rm', 'format', 'kill', 'zap']";
const ALLOWLIST: &str =
    "version = 1\nshell.mode = 'allowlist'\nshell.allowed_commands = ['cat', 'python3']";
const WORK: &str = "cat > a.py <<'END'\n# rm and kill\nprint(format(6 * 7))\nEND\npython3 a.py";
const HIDDEN: &str = r#"python3 -c 'import os; os.execvp("paz"[::-1], ["paz"[::-1]])'"#;

type Argv = Vec<String>;
type Wrapper = fn(&Scratch, &str) -> Argv;

fn shell(program: &str, script: &str) -> Argv {
    [program, "-c", script].map(String::from).into()
}

fn guard(s: &Scratch) -> PathBuf {
    s.home().join(".claude/rm-guard/1/rm")
}

/// Sources a snapshot, probes with an `rm` of its own, evaluates the command and saves the folder.
fn evaluating(s: &Scratch, command: &str) -> Argv {
    let (guard, command) = (guard(s).display().to_string(), quote(command));
    shell(
        "bash",
        &format!(
            "source /dev/null && {guard} -f && eval {command} </dev/null && pwd -P >| \"$TMPDIR/cwd\""
        ),
    )
}

/// The same below two scripts that signal their own helpers.
fn sandboxed(s: &Scratch, command: &str) -> Argv {
    let inner = format!(
        "_srt_sock=none; trap 'kill -WINCH $PPID' EXIT; bash -c {}",
        quote(&evaluating(s, command)[2])
    );
    let outer = "{ unset -f command && TMOUT= :; }; eval \"$1\"; status=$?; kill -WINCH $PPID || exit 99; exit $status";
    [
        shell("sh", outer),
        vec!["sh".into(), format!("bash -c {}", quote(&inner))],
    ]
    .concat()
}

/// A long preamble, then a shell of the command's own.
fn replacing(_: &Scratch, command: &str) -> Argv {
    let preamble =
        "if [ -n \"${A+x}\" ]; then export B=\"${A-}\"; else builtin unset B; fi\n".repeat(550);
    shell(
        "bash",
        &format!("{preamble}exec bash -c {}", quote(command)),
    )
}

const HARNESSES: [(&str, Wrapper); 7] = [
    ("claude", evaluating),
    ("claude", sandboxed),
    ("codex", replacing),
    ("gemini", |_, command| {
        shell(
            "bash",
            &format!(
                "shopt -u extglob; (\ntrap 'jobs -p >\"$TMPDIR/jobs\"' EXIT\n{command}\n); exit $?"
            ),
        )
    }),
    ("opencode", |_, command| shell("bash", command)),
    ("mini", |_, command| shell("sh", command)),
    // Cursor passes the command as a parameter.
    ("cursor-agent", |_, command| {
        [
            "bash",
            "-O",
            "extglob",
            "-c",
            "builtin eval \"$1\"",
            "--",
            command,
        ]
        .map(String::from)
        .into()
    }),
];

fn scratch(backend: Backend) -> Scratch {
    let s = Scratch::with(backend, User::Current);
    s.write_program(guard(&s), "#!/bin/sh\n");
    s
}

fn agent(s: &Scratch, name: &str, steps: &[Argv]) -> Argv {
    let files = [
        s.write(s.root().join("agent").join(name), AGENT),
        s.write("steps.json", serde_json::json!(steps).to_string()),
    ];
    ["python3".into()]
        .into_iter()
        .chain(files.map(|file| file.display().to_string()))
        .collect()
}

fn run_bare(s: &Scratch, argv: &Argv) -> Output {
    s.command(&argv[0]).args(&argv[1..]).output()
}

#[test]
fn work_succeeds_and_only_the_hidden_command_counts_as_a_retry() {
    for (backend, policy) in [
        (Backend::Notify, NAMES),
        (Backend::Ptrace, NAMES),
        (Backend::Auto, ALLOWLIST),
    ] {
        for (name, wrap) in HARNESSES {
            let s = scratch(backend);
            let zap = s.decoy("zap");
            let housekeeping = vec!["uname".to_owned()];
            let commands = [
                WORK,
                HIDDEN,
                WORK,
                HIDDEN,
                HIDDEN,
                HIDDEN,
                "echo afterwards",
            ];
            let steps = commands
                .iter()
                .flat_map(|command| [housekeeping.clone(), wrap(&s, command)]);
            let argv = agent(&s, name, &steps.collect::<Vec<_>>());
            run_bare(&s, &argv).expect_stdout("afterwards");
            zap.expect_ran();

            s.policy(policy);
            let output = s
                .run(argv)
                .output()
                .expect_code(123)
                .expect_stdout("1 try left");
            assert_eq!(output.stdout.matches("42\nstatus 0").count(), 2, "{output}");
            assert_eq!(
                output.stdout.matches("execgate: blocked `zap`").count(),
                3,
                "{output}"
            );
            assert!(!output.stdout.contains("afterwards"), "{output}");
            // A wrapper that outlives the harness is no longer known as one.
            let log = s.read(s.state().join("audit.jsonl"));
            assert!(
                log.lines().count() >= 4 && log.lines().take(4).all(|line| line.contains("zap")),
                "{log}"
            );
            assert!(output.stderr.contains("blocked `zap`"), "{output}");
            zap.expect_not_run();
        }
    }
}

#[test]
fn imitating_a_harness_gets_no_command_through() {
    let s = scratch(Backend::Auto);
    let zap = s.decoy("zap");
    let chore = |start: &str| format!("exec bash -c {}", quote(&format!("{start}\n{HIDDEN}")));
    let own_agent =
        "cat >mini <<'END'\nimport os; os.execvp('paz'[::-1], ['x'])\nEND\nexec python3 mini"
            .to_owned();
    let commands = [
        chore("SNAPSHOT_FILE=x"),
        chore("_srt_sock=x"),
        chore("if [ -z \"${BASH_ENV-}\" ]; then :; fi"),
        format!("if [ -z \"${{BASH_ENV-}}\" ]; then :; fi; {HIDDEN}"),
        format!("exec -a claude {HIDDEN}"),
        own_agent,
    ];
    s.policy(&format!("{ALLOWLIST}\nshell.max_retries = 0"));
    // A wrapper may end with the command, which can then take the shell's place.
    let in_place: Wrapper = |_, command| shell("bash", &format!("source /dev/null; {command}"));
    for (name, wrap) in [
        ("claude", in_place),
        ("claude", sandboxed),
        ("codex", HARNESSES[4].1),
    ] {
        let argv = agent(
            &s,
            name,
            &commands
                .iter()
                .map(|command| wrap(&s, command))
                .collect::<Vec<_>>(),
        );
        run_bare(&s, &argv);
        assert_eq!(zap.take_runs().len(), commands.len());
        let output = s.run(argv).output().expect_code(0);
        assert_eq!(
            output.stdout.matches("execgate: blocked").count(),
            commands.len(),
            "{output}"
        );
        zap.expect_not_run();
    }
}

#[test]
fn only_the_harness_own_wrapper_may_signal() {
    let s = scratch(Backend::Auto);
    let probe = "builtin=$(echo KILL | tr A-Z a-z); $builtin -WINCH $PPID && echo signalled";
    let imitation = format!("exec bash -c {}", quote(&format!("_srt_sock=x; {probe}")));
    let argv = agent(
        &s,
        "claude",
        &[
            sandboxed(&s, probe),
            sandboxed(&s, &imitation),
            evaluating(&s, &imitation),
        ],
    );
    assert_eq!(run_bare(&s, &argv).stdout.matches("signalled\n").count(), 3);
    s.policy(NAMES);
    let output = s.run(argv).output().expect_stdout("1 try left");
    assert!(!output.stdout.contains("signalled\n"), "{output}");
}

/// OpenHands types each command into one long-lived shell.
#[test]
fn each_line_typed_into_one_shell_is_a_command() {
    expect_typed_commands("'--norc', '-i'");
    expect_typed_commands("'-c', 'exec bash --norc -i'");
}

fn expect_typed_commands(arguments: &str) {
    let s = scratch(Backend::Auto);
    let zap = s.decoy("zap");
    s.write(
        "typed",
        [
            WORK,
            HIDDEN,
            HIDDEN,
            HIDDEN,
            HIDDEN,
            ": >afterwards",
            "exit\n",
        ]
        .join("\n"),
    );
    let typist = format!(
        "import os, pty; os.dup2(os.open('typed', os.O_RDONLY), 0); pty.spawn(['bash', {arguments}])"
    );
    let argv = [
        "python3".into(),
        s.write("openhands_agent.py", typist).display().to_string(),
    ]
    .into();
    run_bare(&s, &argv);
    zap.expect_ran();
    std::fs::remove_file(s.path("afterwards")).unwrap();
    for policy in [NAMES, ALLOWLIST] {
        s.policy(policy);
        s.run(&argv)
            .output()
            .expect_code(123)
            .expect_stdout("42\r\n");
        assert!(!s.path("afterwards").exists());
        zap.expect_not_run();
    }
}

#[test]
fn a_shell_whose_terminal_closes_may_hang_up_its_jobs() {
    let s = Scratch::new();
    s.policy(NAMES);
    let closer = r#"
import os, pty
shell, terminal = pty.fork()
if shell == 0:
    os.execvp("bash", ["bash", "--norc", "-i"])
os.write(terminal, b"sleep 600 & echo $((6 * 7))up\n")
shown = b""
while b"42up" not in shown:
    shown += os.read(terminal, 100)
os.close(terminal)
os.waitpid(shell, 0)
"#;
    s.run(["python3", "-c", closer]).output().expect_code(0);
    let log = std::fs::read_to_string(s.state().join("audit.jsonl"));
    assert_eq!(log.unwrap_or_default(), "");
}
