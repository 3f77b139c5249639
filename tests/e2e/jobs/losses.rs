//! Output, processes and records that could be lost without a word.

use std::fs;

use execgate_tests::{Scratch, bin_dir, each_backend, is_alive, signal, wait_until};

use super::{
    HOLD, expect_nothing_left, job_id, jobs, list, pid_in, release, start_job, status, text, wait,
};

/// Kills the supervisor whose id a command has written, and waits until its job is lost.
fn lose(s: &Scratch, id: &str) {
    assert!(signal(pid_in(s, "supervisor"), libc::SIGKILL));
    wait_until("the job is lost", || status(s, id)["status"] == "lost");
}

/// Waits until the process whose id is in this file has become `sleep`, and returns the id.
fn sleeper(s: &Scratch, file: &str) -> u32 {
    let pid = pid_in(s, file);
    // The gate is attached for a moment at each exec, and would take it along if killed then.
    let signs = ["Name:\tsleep", "TracerPid:\t0"];
    wait_until(file, || {
        let status = s.read(format!("/proc/{pid}/status"));
        signs.iter().all(|sign| status.contains(sign))
    });
    pid
}

#[test]
fn output_that_the_caller_cannot_take_fails_the_call_as_it_does_bare() {
    let s = Scratch::new();
    for (call, cause) in [
        ("SH -c 'echo x' >/dev/full", "No space left"),
        ("SH -c 'yes' >/dev/full", "No space left"),
        ("SH -c 'echo x' 1</dev/null", "Bad file descriptor"),
        ("SH -c 'echo x >&2' 2>/dev/full", ""),
        (
            "trap '' XFSZ; prlimit --fsize=20000 SH -c 'seq 9000' >out",
            "File too large",
        ),
    ] {
        for shell in ["bash", "execgate-bash"] {
            let output = s.bash(&call.replace("SH", shell)).output();
            output.expect_code(1).expect_stderr(cause);
        }
        if !call.contains("yes") {
            let output = s.bash(&call.replace("SH", "execgate exec")).output();
            assert!(
                output.code() != 0 || output.stderr.contains(cause),
                "{output}"
            );
        }
    }
    for call in ["exec -c 'echo x'", "exec --json -c :", "jobs list --json"] {
        let output = s.bash(&format!("execgate {call} 1</dev/null")).output();
        output.expect_code(125).expect_stderr("Bad file descriptor");
    }
    let goes_on = "execgate-bash -c 'echo x; sleep 0.1; echo y; echo > done; exit 7' >/dev/full";
    s.bash(goes_on).output().expect_code(7);
    assert!(s.path("done").exists());
}

#[test]
fn killing_a_lost_job_ends_its_daemons_too() {
    let s = Scratch::new();
    let bystander = s.command("sleep").arg("600").start();
    let daemon =
        |name: &str, launcher: &str| format!("({launcher} sleep 600 >&- 2>&- & echo $! > {name})");
    for end in ["exec sleep 600", "sleep 0.1"] {
        let (detached, bare) = (daemon("one", "setsid"), daemon("two", "env -i"));
        let command = format!("echo $PPID > supervisor; {detached}; {bare}; {end}");
        let reply = s
            .exec(&command)
            .args(["--background-after", "0.5"])
            .output();
        let id = text(&reply.json(), "job_id").to_owned();
        let daemons = [sleeper(&s, "one"), sleeper(&s, "two")];
        lose(&s, &id);
        assert!(daemons.into_iter().all(is_alive));
        jobs(&s, &["kill", &id]).output().expect_code(0);
        assert!(!daemons.into_iter().any(is_alive), "{end}");
        s.bash("rm one two supervisor").output().expect_code(0);
    }
    assert!(is_alive(bystander.pid()));
}

#[test]
fn what_may_be_a_lost_job_s_process_is_named() {
    let s = Scratch::new();
    let late = "(env -i sleep 600 & echo $! > late)";
    let id = start_job(
        &s,
        &format!("echo $PPID > supervisor; {HOLD}; {late}; echo $$ > main; exec sleep 600"),
    );
    release(&s);
    let (late, main) = (sleeper(&s, "late"), sleeper(&s, "main"));
    lose(&s, &id);
    assert!(signal(main, libc::SIGKILL));
    wait_until("the main process is gone", || {
        !s.path(format!("/proc/{main}")).exists()
    });
    let killed = jobs(&s, &["kill", &id]).output();
    assert!(signal(late, libc::SIGKILL));
    killed
        .expect_code(125)
        .expect_stderr(&format!("{late} (sleep)"));
}

#[test]
fn a_job_with_a_damaged_record_is_read_killed_and_pruned() {
    for (damage, is_lost) in [("", false), ("{\"version\":1,\"job", true), ("[]", true)] {
        let s = Scratch::new();
        let id = start_job(&s, "echo $PPID > supervisor; echo so far; exec sleep 600");
        wait_until("it has printed", || status(&s, &id)["stdout"] == "so far\n");
        if is_lost {
            lose(&s, &id);
        }
        s.write(s.state().join(format!("jobs/{id}/record.json")), damage);
        (jobs(&s, &["output", &id]).output().expect_code(0)).expect_stdout("so far");
        assert_eq!(list(&s)[0]["job_id"], id.as_str());
        jobs(&s, &["kill", &id]).output().expect_code(0);
        expect_nothing_left(&s);
        jobs(&s, &["prune"]).output().expect_stdout("deleted 1 ");
        assert!(!s.state().join("jobs").join(&id).exists());
    }
}

#[test]
fn a_killed_leftover_is_reported_with_its_own_status() {
    each_backend(|s| {
        for (trap, expected) in [("'exit 0'", 0), ("'exit 5'", 5), ("-", 143), ("''", 137)] {
            let _ = fs::remove_file(s.path("ready"));
            let command = format!("(trap {trap} TERM; echo 1 > ready; {HOLD}) &");
            let id = text(&s.exec(&command).output().json(), "job_id").to_owned();
            pid_in(s, "ready");
            let grace = if expected == 137 { "0.1" } else { "600" };
            jobs(s, &["kill", &id, "--grace", grace])
                .output()
                .expect_code(0);
            let result = wait(s, &id);
            assert!(
                result["status"] == "killed" && result["exit_code"] == expected,
                "{result}"
            );
        }
    });
}

#[test]
fn no_verb_shows_a_job_s_secrets() {
    let s = Scratch::new();
    s.decoy("zap");
    s.block(&["zap"]);
    let command = format!(
        "$(echo paz | rev) --password hunter2 2>&-; echo 1 > ready; API_TOKEN=hunter2; {HOLD}"
    );
    let id = start_job(&s, &command);
    pid_in(&s, "ready");
    for verb in [
        &["list"][..],
        &["status", &id],
        &["kill", &id],
        &["wait", "--json", &id],
        &["list", "--json"],
    ] {
        let shown = jobs(&s, verb).output().expect_stdout("[REDACTED]");
        assert!(!shown.stdout.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_prompt_is_plain_text() {
    let s = Scratch::new();
    for drawn in [
        r"\033[1;32mName?\033[0m ",
        r"\033]0;title\007Name? \n\033[?25h",
        r"Loading\r\033[2KName? \a",
    ] {
        let call = s.exec(&format!("printf '{drawn}'; read x")).arg("--tty");
        let reply = call.output().json();
        assert_eq!(super::text(&reply, "prompt").trim_end(), "Name?", "{drawn}");
    }
}

/// Starts a copy of execgate as the parent of an agent that makes one call after `change`.
fn call_after(s: &Scratch, change: &str, command: &str) -> execgate_tests::Output {
    let program = fs::read(bin_dir().join("execgate")).unwrap();
    let installed = s.write_program("../opt/execgate", program);
    let agent = r#"open F, ">started"; select undef, undef, undef, 0.02 until -e "changed";
        system "sh", "-c", $ARGV[0]; exit $? >> 8"#;
    let options = [
        "run",
        "--background-after",
        "0.3",
        "--",
        "perl",
        "-e",
        agent,
        command,
    ];
    let run = s.command(installed).args(options).start();
    wait_until("the agent runs", || s.path("started").exists());
    s.bash(&format!("(cd ../opt; {change}); echo > changed"))
        .output()
        .expect_code(0);
    run.finish()
}

#[test]
fn commands_still_detach_after_an_upgrade() {
    let upgrade = "cp execgate new; mv new execgate";
    each_backend(|s| {
        let output = call_after(s, upgrade, &format!("{HOLD}; echo result"));
        let said = output.expect_code(75).stderr;
        release(s);
        let advice = said.split('`').nth(1).unwrap();
        s.bash(advice)
            .output()
            .expect_code(0)
            .expect_stdout("result");
    });
}

#[test]
fn a_call_that_is_upgraded_under_names_a_program_that_exists() {
    let s = Scratch::new();
    s.write_program(
        "../opt/execgate",
        fs::read(bin_dir().join("execgate")).unwrap(),
    );
    let command = "cd ../opt; cp execgate new; mv new execgate; read x";
    let call = s
        .command("../opt/execgate")
        .args(["exec", "--json", "--tty", "-c", command]);
    let output = call.output();
    assert!(
        text(&output.json(), "message").contains("/opt/execgate jobs send"),
        "{output}"
    );
    job_id(output);
}

#[test]
fn commands_still_run_when_the_program_has_been_removed() {
    let s = Scratch::new();
    let output = call_after(&s, "rm execgate", "echo result; exit 3");
    output.expect_code(3).expect_stdout("result");
}
