//! Under `run`, an unmodified agent's own shell calls detach.

use execgate_tests::{Cmd, Scratch, each_backend, everywhere, with_growing_limit};

use super::{HOLD, expect_nothing_left, list, text};

/// An agent of the usual shape. It hands each of its arguments to `sh -c`, reads all the output,
/// and prints that with the status. `WAIT` stands for the wait command that it was last shown.
const AGENT: &str = r#"
    for my $command (@ARGV) {
        $command =~ s/WAIT/$wait/;
        open(my $pipe, "-|") or do { open STDERR, ">&STDOUT"; exec $ENV{AGENT_SHELL} // "/bin/sh", "-c", $command };
        my $output = join "", <$pipe>;
        close $pipe;
        $wait = $1 if $output =~ /([^\s`]*execgate jobs wait [\w-]+)/;
        print $output, "status ", $? >> 8, "\n";
    }"#;

fn agent(s: &Scratch, options: &[&str], commands: &[&str]) -> Cmd {
    s.write("agent.pl", AGENT);
    s.execgate(["run"])
        .args(options)
        .args(["--", "perl", "agent.pl"])
        .args(commands)
}

/// A Perl agent whose shell calls go through the shim and never reach the threshold.
fn patient_agent(s: &Scratch, script: &str) -> Cmd {
    s.execgate(["run", "--background-after", "3000", "--"])
        .args(["perl", "-e", script])
}

/// The agent gets a job for its first command, and repeats the wait command until it has the result.
fn expect_a_job_and_its_result(s: &Scratch, options: &[&str], shell: &str) {
    let zap = s.decoy("zap");
    s.write("call.sh", "zap");
    let long = format!("{HOLD}; sh call.sh; echo result $?; exit 3");
    let output = agent(s, options, &[&long, "echo > go; WAIT"])
        .env("AGENT_SHELL", shell)
        .output()
        .expect_code(0);
    let (first, second) = output
        .stdout
        .split_once("status 75\n")
        .unwrap_or_else(|| panic!("no job: {output}"));
    assert!(first.contains("execgate jobs wait"), "{output}");
    // On a slow machine the waiting call reaches the threshold itself.
    if second.ends_with("status 75\n") {
        let results: Vec<_> = list(s)
            .iter()
            .map(|job| super::wait(s, text(job, "job_id")))
            .collect();
        assert!(
            results
                .iter()
                .any(|job| job["exit_code"] == 3 && text(job, "stdout").contains("result 126")),
            "{results:?}"
        );
    } else {
        assert!(
            second.contains("result 126") && second.ends_with("status 3\n"),
            "{output}"
        );
    }
    zap.expect_not_run();
    expect_nothing_left(s);
}

#[test]
fn the_option_makes_a_long_command_a_job() {
    everywhere(|s| {
        s.block(&["zap"]);
        expect_a_job_and_its_result(s, &["--background-after", "0.5"], "/bin/sh");
    });
}

#[test]
fn a_written_threshold_makes_a_long_command_a_job() {
    for shell in ["bash", "execgate-bash"] {
        each_backend(|s| {
            s.block_with(&["zap"], "background_threshold_seconds = 0.5");
            expect_a_job_and_its_result(s, &[], shell);
        });
    }
}

#[test]
fn short_commands_are_as_they_are_bare() {
    let commands = [
        "echo 1; echo 2 >&2; echo 3; exit 4",
        "echo $0 ${BASH_VERSION:+bash}; pwd; umask",
        "read -r line; echo got $line",
        "seq 200000",
        r"printf '\377'",
        "no-such-program",
        "if then",
        "env | grep -v -e ^EXECGATE_ -e ^_= | sort",
        "ls /proc/self/fd",
        "grep -E 'Sig(Ign|Blk)' /proc/self/status",
    ];
    everywhere(|s| {
        s.write("agent.pl", AGENT);
        crate::gate::each_row(&commands, |command| {
            let bare = s
                .command("perl")
                .args(["agent.pl", command])
                .stdin("input\n")
                .output();
            let gated = agent(s, &["--background-after", "3000"], &[command])
                .stdin("input\n")
                .output();
            crate::gate::same(&bare, &gated)
        });
        assert!(list(s).iter().all(|job| job["status"] != "background"));
    });
}

#[test]
fn a_commands_death_by_a_signal_is_seen_as_that() {
    each_backend(|s| {
        let script = r#"system "sh", "-c", "kill -$_ \$\$" and print "$? " for 9, 15"#;
        let output = patient_agent(s, script).output();
        assert_eq!(output.stdout, "9 15 ");
    });
}

/// Bare, the agent would read on until the background process had closed its output.
#[test]
fn the_agent_is_told_where_the_output_of_a_background_process_goes() {
    each_backend(|s| {
        let command = format!("({HOLD}; echo late) & echo early");
        let output = agent(s, &["--background-after", "3000"], &[&command]).output();
        let left = list(s)
            .into_iter()
            .find(|job| text(job, "command") == command)
            .unwrap();
        output
            .expect_stdout("early\n")
            .expect_stdout(text(&left, "job_id"));
        super::release(s);
        assert_eq!(
            super::wait(s, text(&left, "job_id"))["stdout"],
            "early\nlate\n"
        );
    });
}

#[test]
fn a_refusal_still_reaches_the_agent() {
    each_backend(|s| {
        let zap = s.decoy("zap");
        s.block(&["zap"]);
        s.write("name", "zap");
        let output = agent(
            s,
            &["--background-after", "3000"],
            &["echo eff''ect; zap", "$(cat name)"],
        )
        .output();
        assert_eq!(
            output.stdout.matches("execgate: blocked").count(),
            2,
            "{output}"
        );
        assert_eq!(output.stdout.matches("status 126").count(), 2, "{output}");
        assert!(!output.stdout.contains("effect\n"), "{output}");
        zap.expect_not_run();
    });
}

#[test]
fn the_agent_itself_and_a_builds_inner_shells_do_not_detach() {
    each_backend(|s| {
        s.write("Makefile", "all:\n\t@sleep 0.3; echo built\n");
        let script = s.write_program("launcher", "#!/bin/sh\nsleep 0.3; echo launched");
        let output = s
            .execgate(["run", "--background-after", "0.05", "--"])
            .arg(script)
            .output();
        assert_eq!(output.expect_code(0).stdout, "launched\n");

        agent(s, &["--background-after", "0.05"], &["make"])
            .output()
            .expect_stdout("status 75");
        expect_nothing_left(s);
        let outputs: String = list(s)
            .iter()
            .map(|job| {
                super::jobs(s, &["output", text(job, "job_id")])
                    .output()
                    .stdout
            })
            .collect();
        assert_eq!(outputs, "built\n");
    });
}

#[test]
fn a_shell_that_is_started_through_the_loader_runs_its_command() {
    each_backend(|s| {
        let loader = s
            .bash("ldd /bin/bash | grep -o '/[^ ]*/ld-[^ ]*'")
            .output()
            .stdout;
        let script = format!(
            "system '{}', '/bin/bash', '-c', 'echo $0', 'name'",
            loader.trim()
        );
        assert_eq!(patient_agent(s, &script).output().stdout, "name\n");
    });
}

#[test]
fn a_command_that_has_given_up_waiting_for_a_job_still_detaches() {
    each_backend(|s| {
        let commands = ["sleep 600", "timeout 0.3 WAIT; sleep 600"];
        let output = agent(s, &["--background-after", "0.5"], &commands).output();
        assert_eq!(output.stdout.matches("status 75\n").count(), 2, "{output}");
    });
}

/// Such as the shell that `npx` starts for one of the harness's servers.
#[test]
fn a_shell_below_a_helper_of_a_known_harness_does_not_detach() {
    each_backend(|s| {
        s.bash("cp $(which perl) ../bin/opencode")
            .output()
            .expect_code(0);
        s.write("helper.pl", "system 'sleep 0.3; echo served'");
        let harness = format!("{}/opencode", s.bin().display());
        let run = s.execgate([
            "run",
            "--no-prepare",
            "--background-after=0.05",
            "--",
            &harness,
        ]);
        assert_eq!(
            run.args(["-e", "system 'perl', 'helper.pl'"])
                .output()
                .stdout,
            "served\n"
        );
    });
}

#[test]
fn a_job_outlives_the_agent() {
    each_backend(|s| {
        agent(
            s,
            &["--background-after", "0.05"],
            &[&format!("{HOLD}; env echo survived > result")],
        )
        .output()
        .expect_code(0);
        super::release(s);
        expect_nothing_left(s);
        assert_eq!(s.read("result"), "survived\n");
    });
}

/// Harnesses end a command that takes too long by killing its process group.
#[test]
fn an_agent_can_still_kill_its_own_command() {
    each_backend(|s| {
        let script = r#"$child = fork or do { setpgrp; exec "sh", "-c", "echo > ready; sleep 600; :" };
            select undef, undef, undef, 0.02 until -e "ready"; kill -9, $child; wait; print $?"#;
        let output = patient_agent(s, script).output();
        assert_eq!(output.stdout, "9");
        expect_nothing_left(s);
    });
}

/// Where the agent cannot write to the operator's state folder.
fn expect_detachment_out_of_reach(s: &Scratch, options: &[&str]) {
    s.bash("chmod 777 . ../tmp").output().expect_code(0);
    let long = format!("{HOLD}; echo result; exit 3");
    let options = [options, &["--background-after", "0.5"]].concat();
    let output = agent(s, &options, &[&long, "echo > go; WAIT"])
        // Nor can it write coverage counts, and a build that takes them would say so.
        .env("LLVM_PROFILE_FILE", "/dev/null")
        .output()
        .expect_stdout("status 75\n");
    assert!(
        output.stdout.ends_with("result\nstatus 3\n") || output.stdout.ends_with("status 75\n"),
        "{output}"
    );
    expect_nothing_left(s);
}

mod needs_root {
    #[test]
    fn an_agent_under_another_user_gets_jobs() {
        super::each_backend(|s| super::expect_detachment_out_of_reach(s, &["--user", "nobody"]));
    }
}

mod needs_landlock {
    use execgate_tests::{Backend, Scratch, User};

    #[test]
    fn a_confined_agent_gets_jobs() {
        let s = Scratch::outside_temp(Backend::Auto, User::Current);
        s.block_with(&[], "[confine]");
        super::expect_detachment_out_of_reach(&s, &[]);
    }
}

#[test]
fn a_harnesss_background_call_never_detaches() {
    let s = Scratch::new();
    // It calls the hook that `run` has added for its shell tool, as Claude Code does.
    let harness = r#"#!/usr/bin/perl
        use JSON::PP;
        exit print "2.1.0\n" if @ARGV;
        open my $file, "<", "$ENV{CLAUDE_CODE_PLUGIN_DIRS}/hooks/hooks.json" or die;
        ($group) = grep { "Bash" =~ $_->{matcher} } @{decode_json(join "", <$file>)->{hooks}{PreToolUse}};
        for my $background (\1, \0) {
            $input = { command => "sleep $ENV{LIMIT} 1; exit 3", run_in_background => $background };
            open my $hook, "|-", $group->{hooks}[0]{command} or die;
            print $hook encode_json { hook_event_name => "PreToolUse", tool_name => "Bash", tool_input => $input };
            close $hook or die;
            system "bash", "-c", $input->{command};
            print $? >> 8, "\n";
        }"#;
    s.write_program(s.bin().join("claude"), harness);
    with_growing_limit(|limit| {
        let run = s.execgate(["run", "--background-after", limit, "--", "claude"]);
        run.env("LIMIT", limit).output().stdout == "3\n75\n"
    });
}
