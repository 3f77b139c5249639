//! A command that runs long goes on as a job.

use execgate_tests::{Scratch, each_backend, everywhere, is_alive, wait_until, with_growing_limit};

use super::{
    HOLD, expect_nothing_left, job_id, jobs, list, pid_in, release, start_job, status, text, wait,
};

#[test]
fn a_job_goes_on_unrestarted_and_gated() {
    everywhere(|s| {
        let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
        s.block(&["zap"]);
        s.write("call.sh", "zap 2>/dev/null");
        let id = start_job(
            s,
            &format!("okay; echo before; {HOLD}; sh call.sh; echo after $?; echo err >&2; exit 7"),
        );
        assert_eq!(status(s, &id)["status"], "background");
        release(s);
        let result = jobs(s, &["wait", "--json", &id])
            .output()
            .expect_code(7)
            .json();
        assert_eq!(result["status"], "completed");
        assert_eq!(result["exit_code"], 7);
        assert_eq!(result["stdout"], "before\nafter 126\n");
        assert_eq!(result["stderr"], "err\n");
        assert_eq!(result["denials"][0]["argv"][0], "zap");
        assert_eq!(status(s, &id), result);
        assert_eq!(okay.take_runs().len(), 1);
        zap.expect_not_run();
        expect_nothing_left(s);
    });
}

#[test]
fn the_caller_gets_the_output_so_far_and_how_to_follow_the_job() {
    with_growing_limit(|limit| {
        let s = Scratch::new();
        let command = format!("echo ear''ly; {HOLD}");
        let output = s
            .execgate(["exec", "--background-after", limit, "-c", &command])
            .output()
            .expect_code(75);
        let id = text(&list(&s)[0], "job_id").to_owned();
        let all = format!("{}{}", output.stdout, output.stderr);
        assert!(all.contains("jobs wait") && all.contains(&id), "{output}");
        let reply = s
            .exec(&command)
            .args(["--background-after", limit])
            .output()
            .expect_code(75)
            .json();
        assert!(
            reply["exit_code"].is_null() || reply["exit_code"] == 75,
            "{reply}"
        );
        output.stdout.contains("early\n") && reply["stdout"] == "early\n"
    });
}

#[test]
fn the_threshold_comes_from_the_policy_unless_the_option_is_given() {
    let s = Scratch::new();
    s.policy("[shell]\nbackground_threshold_seconds = 0.05");
    job_id(s.exec(HOLD).output());
    s.exec("sleep 0.3")
        .args(["--background-after", "3000"])
        .output()
        .expect_code(0);
}

#[test]
fn a_job_holds_none_of_the_callers_descriptors() {
    each_backend(|s| {
        let script =
            format!("execgate exec --background-after 0.05 -c '{HOLD}' 7>&1 | cat; echo returned");
        s.bash(&script).output().expect_stdout("returned");
    });
}

#[test]
fn a_job_outlives_its_callers_terminal_and_process_group() {
    everywhere(|s| {
        let script = format!(
            "execgate exec --background-after 0.05 -c '{HOLD}; echo finished'; echo returned $?"
        );
        let mut terminal = s.bash(&format!("{script}; sleep 600")).in_terminal();
        terminal.wait_for("returned 75");
        drop(terminal);
        s.bash(&format!("{script}; kill -KILL 0"))
            .output()
            .expect_stdout("returned 75");
        release(s);
        let started = list(s);
        assert_eq!(started.len(), 2);
        for job in started {
            assert_eq!(wait(s, text(&job, "job_id"))["stdout"], "finished\n");
        }
    });
}

#[test]
fn what_a_command_leaves_running_can_be_found_and_ended() {
    for command in [
        "setsid sleep 600 & echo $! > pid; echo launched",
        "(sleep 600 & echo $! > pid); echo launched",
    ] {
        everywhere(|s| {
            let reply = s.exec(command).output().expect_code(0).json();
            assert_eq!(reply["status"], "completed");
            assert_eq!(reply["stdout"], "launched\n");
            let (id, sleeper) = (text(&reply, "job_id"), pid_in(s, "pid"));
            assert!(is_alive(sleeper));
            assert!(
                list(s)
                    .iter()
                    .any(|job| job["job_id"] == id && job["status"] == "background")
            );
            jobs(s, &["kill", id]).output().expect_code(0);
            assert!(!is_alive(sleeper));
            expect_nothing_left(s);
        });
    }
}

#[test]
fn what_a_command_leaves_running_keeps_its_output_and_ends_the_job_by_ending() {
    each_backend(|s| {
        let reply = s
            .exec(&format!("({HOLD}; echo late) & echo early"))
            .output()
            .expect_code(0)
            .json();
        release(s);
        let result = wait(s, text(&reply, "job_id"));
        assert_eq!(result["stdout"], "early\nlate\n");
        assert_eq!(result["status"], "completed");
        expect_nothing_left(s);
    });
}

#[test]
fn a_configured_command_gets_the_result_of_a_finished_job() {
    everywhere(|s| {
        let note = s.path("note");
        let hook = s.write_program(
            "on-finish",
            format!("#!/bin/sh\ncat >> {}\n", note.display()),
        );
        s.block_with(&[], &format!("[jobs]\non_finish = [{hook:?}]"));
        s.exec("echo short").output().expect_code(0);
        let id = start_job(s, &format!("{HOLD}; echo result; exit 4"));
        release(s);
        wait_until("the command has run", || note.exists());
        expect_nothing_left(s);
        let result: serde_json::Value = serde_json::from_str(&s.read(note)).unwrap();
        assert_eq!(
            (text(&result, "job_id"), text(&result, "stdout")),
            (&*id, "result\n")
        );
        assert_eq!(result["exit_code"], 4);
    });
}

#[test]
fn a_broken_finish_command_does_not_hold_up_the_job() {
    for hook in ["['no-such-program']", "['sleep', '600']"] {
        let s = Scratch::new();
        s.block_with(&[], &format!("[jobs]\non_finish = {hook}"));
        let id = start_job(&s, &format!("{HOLD}; seq 100000; seq 100000 >&2"));
        release(&s);
        assert_eq!(wait(&s, &id)["status"], "completed");
    }
}

#[test]
fn how_the_leftovers_ended_is_reported() {
    each_backend(|s| {
        // The status of a process that has its own parent does not count.
        for (leftover, code) in [("exit 3", 3), ("(exit 9); exit 0", 0)] {
            let command = format!("rm -f go; ({HOLD}; {leftover}) & ({HOLD}) &");
            let reply = s.exec(&command).output().expect_code(0).json();
            assert!(reply["leftovers_exit_code"].is_null(), "{reply}");
            release(s);
            let result = wait(s, text(&reply, "job_id"));
            assert!(
                result["status"] == "completed" && result["exit_code"] == 0,
                "{result}"
            );
            assert_eq!(result["leftovers_exit_code"], code);
            let is_said = result["message"].to_string().contains("exit code 3");
            assert_eq!(is_said, code == 3, "{result}");
        }
    });
}

#[test]
fn the_reply_says_when_a_time_limit_will_end_the_leftovers() {
    let s = Scratch::new();
    let reply = s.exec(&format!("({HOLD}) &")).args(["--timeout", "600"]);
    let reply = reply.output().expect_code(0).json();
    let said = "--timeout will end what it left running at ";
    assert!(text(&reply, "message").contains(said), "{reply}");
    release(&s);
    assert!(wait(&s, text(&reply, "job_id"))["message"].is_null());
}

#[test]
fn the_reply_warns_of_a_shared_tmux_server() {
    for (options, is_shared) in [
        ("", true),
        ("-f /dev/null -L own", false),
        ("-Ssocket", false),
    ] {
        let s = Scratch::new();
        let call = s.exec(&format!(
            "tmux {options} new -d 'sleep 600' \\; capture-pane -S 0"
        ));
        let reply = call
            .env("TMUX_TMPDIR", s.mkdir("t"))
            .env("SHELL", "/bin/sh")
            .output()
            .expect_code(0)
            .json();
        let message = text(&reply, "message");
        let warns = message.contains("shared tmux server") && message.contains("private socket");
        assert_eq!(warns, is_shared, "{reply}");
        jobs(&s, &["kill", text(&reply, "job_id")])
            .output()
            .expect_code(0);
    }
}

#[test]
fn a_command_that_waits_for_a_job_returns_at_its_threshold_and_is_no_job() {
    for command in ["wait ID", "wait ID | cat; exit 75", "output -f ID; exit 75"] {
        with_growing_limit(|limit| {
            let s = Scratch::new();
            let server = start_job(&s, "sleep 600");
            let call = s.exec(&format!("execgate jobs {}", command.replace("ID", &server)));
            let reply = call.args(["--background-after", limit]).output();
            let reply = reply.expect_code(75).json();
            reply["job_id"].is_null()
                && text(&reply, "stderr").contains(&server)
                && list(&s).len() == 1
        });
    }
}

#[test]
fn a_job_waits_for_another_as_long_as_it_takes() {
    let s = Scratch::new();
    let first = start_job(
        &s,
        "until [ -e waits ]; do sleep 0.05; done; sleep 1; exit 4",
    );
    let second = start_job(
        &s,
        &format!("{HOLD}; echo > waits; execgate jobs wait {first}"),
    );
    release(&s);
    assert_eq!(wait(&s, &second)["exit_code"], 4);
}
