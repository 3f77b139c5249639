//! `execgate-bash` stands in for bash.

use execgate_tests::{Cmd, Scratch, each_backend, everywhere, quote, with_growing_limit};
use serde_json::{Value, json};

use super::{HOLD, list, release, text, wait};
use crate::gate::{REFUSAL, ZAP_RULE, by_rule, each_row, is_refused_by, require, same};

/// `@` is where the shell's name goes, and `%` a command.
const CALLS: &[&str] = &[
    "@ -c %",
    "@ -lc %",
    "@ -c -l %",
    "@ -euo pipefail -c %",
    "@ --norc --noprofile -c % name",
    "@ -O extglob +O sourcepath -c -- % name 'a b' -c",
    "@ -c 'eval \"$1\"' -- %",
    "echo % > script; @ script one --two",
    "echo % > script; @ -e -- script",
    "echo % | @",
    "echo % | @ -s one two",
];

#[test]
fn it_takes_bashs_arguments() {
    each_backend(|s| {
        let show = r#"'printf "[%s]" "$@" $- $BASHOPTS $SHELLOPTS; echo err >&2; exit 9'"#;
        each_row(CALLS, |call| {
            let with = |shell| {
                s.bash(&call.replace('@', shell).replace('%', show))
                    .output()
            };
            same(&with("bash").expect_code(9), &with("execgate-bash"))
        });
    });
}

#[test]
fn it_behaves_as_bash_does() {
    let lines = [
        "@ --version",
        "@ -c 'echo $0' name",
        "@ -c ''",
        "echo piped | @ -c cat",
        "@ -c 'cat <&3; echo four >&4' 3<<< three 4> file; cat file",
        "@ -c 'echo 1; echo 2 >&2; echo 3' 2>&1",
        r"@ -c $'printf \xff'",
        "@ -c 'seq 300000' | cksum",
        "@ -c 'yes' | head -n 1",
        "@ missing.sh 2>&-",
        "@ -c 2>&-",
        "@ --no-such-option 2>&-",
    ];
    each_backend(|s| {
        for policy in ["", "background_threshold_seconds = 3000"] {
            s.block_with(&[], policy);
            each_row(&lines, |line| {
                let with = |shell| s.bash(&line.replace('@', shell)).output();
                same(&with("bash"), &with("execgate-bash"))
            });
        }
    });
}

#[test]
fn every_call_meets_the_gate() {
    everywhere(|s| {
        let zap = s.decoy("zap");
        s.block(&["zap"]);
        s.write("path", zap.to_string());
        each_row(CALLS, |call| {
            let with = |shell| {
                s.bash(&call.replace('@', shell).replace('%', "'$(cat path)'"))
                    .output()
            };
            let output = with("bash");
            require(zap.ran(), "did not run bare", &output)?;
            let output = with("execgate-bash");
            require(
                !zap.ran() && output.code() == 126 && is_refused_by(ZAP_RULE, &output),
                "not refused",
                &output,
            )
        });
    });
}

#[test]
fn a_command_is_checked_before_any_of_it_runs() {
    let s = Scratch::new();
    s.decoy("zap");
    s.block(&["zap"]);
    for options in [&["-c"][..], &["-lc"], &["-O", "extglob", "-c", "--"]] {
        let output = s
            .command("execgate-bash")
            .args(options)
            .arg("echo effect; zap")
            .output();
        assert_eq!(
            output
                .expect_code(126)
                .expect_stderr(REFUSAL)
                .expect_stderr(&by_rule(ZAP_RULE))
                .stdout,
            ""
        );
    }
}

#[test]
fn it_finds_the_real_bash_when_it_is_on_path_as_bash() {
    for install in ["ln -s \"$shim\"", "cp \"$shim\""] {
        let s = Scratch::new();
        let zap = s.decoy("zap");
        s.block(&["zap"]);
        let setup = format!(
            "shim=$(which execgate-bash); mkdir more; {install} more/bash; {install} ../bin/bash"
        );
        s.bash(&setup).output().expect_code(0);
        s.write_program(
            "script",
            "#!/usr/bin/env bash\necho ${BASH_VERSION:+real}; bash -c zap",
        );
        // Should the shim find itself, the limit on processes ends the loop.
        let with_shim = |command: &str| {
            let script = format!("ulimit -u 2000; PATH=$PWD/more:$PATH; {command}");
            s.command("/bin/bash").args(["-c", &script]).output()
        };
        for command in [
            "bash -c ./script",
            "./script",
            "execgate exec -c ./script",
            "execgate run -- bash script",
        ] {
            with_shim(command).expect_code(126).expect_stdout("real");
            zap.expect_not_run();
        }
    }
}

#[test]
fn an_interactive_shell_has_the_terminal_and_meets_the_gate() {
    each_backend(|s| {
        let zap = s.decoy("zap");
        s.block_with(&["zap"], "background_threshold_seconds = 0.01");
        let mut terminal = s
            .command("execgate-bash")
            .args(["--norc", "-i"])
            .in_terminal();
        terminal.press("sleep 0.2; test -t 0 && zap; exit\n");
        terminal.wait_for(REFUSAL);
        assert_eq!(terminal.finish(), Some(126));
        zap.expect_not_run();
    });
}

#[test]
fn the_agents_own_command_detaches() {
    everywhere(|s| {
        s.block_with(&[], "background_threshold_seconds = 0.05");
        let command =
            format!("bash -c 'execgate-bash -c \"{HOLD}\"; echo inner $?'; echo $1; exit 3");
        let output = s
            .command("execgate-bash")
            .args(["-c", &command, "name", "argument"])
            .output()
            .expect_code(75);
        let id = text(&list(s)[0], "job_id").to_owned();
        assert!(
            format!("{}{}", output.stdout, output.stderr).contains(&id),
            "{output}"
        );
        s.bash("sleep 0.3").output();
        release(s);
        let result = wait(s, &id);
        assert_eq!(result["stdout"], "inner 0\nargument\n");
        assert_eq!(result["exit_code"], 3);
    });
}

#[test]
fn a_script_and_a_builds_inner_shells_never_detach() {
    each_backend(|s| {
        s.block_with(&[], "background_threshold_seconds = 0.05");
        s.write(
            "Makefile",
            "SHELL = execgate-bash\nall:\n\t@sleep 0.3; echo built\n",
        );
        s.write("script", "make");
        for call in [
            "execgate-bash script",
            "execgate-bash < script",
            "execgate exec --background-after 3000 -c make",
        ] {
            assert_eq!(s.bash(call).output().expect_code(0).stdout, "built\n");
        }
    });
}

#[test]
fn a_shim_whose_reader_has_stalled_can_be_ended() {
    let s = Scratch::new();
    s.bash(
        "mkfifo pipe; exec 3<> pipe; execgate-bash -c 'head -c 100000 /dev/zero; : > full; yes' > pipe &
        until [ -e full ]; do sleep 0.01; done; kill $!; wait $!",
    )
    .output()
    .expect_code(143);
}

/// With opencode's usual two minutes, the threshold is 110 seconds. A unit test holds that.
fn in_opencode(s: &Scratch, millis: &str, command: &str) -> Cmd {
    (s.command("execgate-bash").args(["-c", command]))
        .env("OPENCODE", "1")
        .env("OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS", millis)
}

#[test]
fn a_command_and_the_wait_for_it_return_before_the_harness_gives_up() {
    with_growing_limit(|limit| {
        let s = Scratch::new();
        let millis = (limit.parse::<f32>().unwrap() * 1000.0).to_string();
        in_opencode(&s, &millis, "sleep 600")
            .output()
            .expect_code(75);
        let wait = format!("execgate jobs wait {}", text(&list(&s)[0], "job_id"));
        in_opencode(&s, &millis, &wait).output().expect_code(75);
        list(&s).len() == 1
    });
}

#[test]
fn a_written_threshold_wins_over_the_harnesss_time_out() {
    let s = Scratch::new();
    s.block_with(&[], "background_threshold_seconds = 3000");
    in_opencode(&s, "1", "sleep 0.3").output().expect_code(0);
}

/// Claude Code moves a slow command to its own background, and a shell cannot tell when it is there.
#[test]
fn claude_codes_shell_stays_unless_a_threshold_is_written() {
    let s = Scratch::new();
    let call = s.command("execgate-bash").args(["-c", "sleep 0.3; exit 3"]);
    let call = call
        .env("CLAUDECODE", "1")
        .env("BASH_DEFAULT_TIMEOUT_MS", "1");
    call.output().expect_code(3);
}

const SLOW: &str = "sleep 0.5; echo 'a b'; exit 3";

/// Gives Claude Code's hook a call of `SLOW`, and returns the command that is then to run.
fn after_hook(s: &Scratch, options: &[&str], mut arguments: Value) -> String {
    arguments["command"] = SLOW.into();
    let event = json!({
        "hook_event_name": "PreToolUse", "cwd": s.workspace(), "tool_name": "Bash", "tool_input": arguments,
    });
    let hook = s.execgate(["hook", "claude"]).args(options);
    let reply = hook.stdin(event.to_string()).output().expect_code(0);
    match options {
        [] => SLOW.to_owned(),
        _ => text(
            &reply.json()["hookSpecificOutput"]["updatedInput"],
            "command",
        )
        .to_owned(),
    }
}

#[test]
fn a_call_that_the_harness_runs_in_the_background_never_detaches() {
    let s = Scratch::new();
    s.block_with(&[], "background_threshold_seconds = 0.01");
    for (shell, options) in [
        ("bash", &["--rewrite"][..]),
        ("execgate-bash", &["--rewrite"]),
        ("execgate-bash", &[]),
    ] {
        // The note of a call that never ran does not hold for the next.
        for (is_background, code) in [(true, 3), (false, 75)] {
            after_hook(&s, options, json!({"run_in_background": true}));
            let command = after_hook(&s, options, json!({"run_in_background": is_background}));
            let wrapped = format!(
                "true && eval {} < /dev/null && pwd -P >| cwd",
                quote(&command)
            );
            s.command(shell)
                .args(["-c", &wrapped])
                .output()
                .expect_code(code);
        }
    }
}

#[test]
fn the_models_own_time_out_sets_the_threshold() {
    let s = Scratch::new();
    for options in [&["--rewrite"][..], &[]] {
        for (millis, code) in [(10, 75), (600_000, 3)] {
            let command = after_hook(&s, options, json!({"timeout": millis}));
            in_opencode(&s, "1", &command).output().expect_code(code);
        }
    }
    assert!(after_hook(&s, &["--rewrite"], json!({})).contains("--caller-waits=120 "));
}
