//! `jobs kill`, time limits and signals end the whole tree.

use execgate_tests::{
    Scratch, each_backend, everywhere, is_alive, signal, wait_until, with_growing_limit,
};

use super::{
    HOLD, expect_nothing_left, job_id, jobs, pid_in, release, start_job, status, text, wait,
};

/// Starts processes that are hard to end, lists them in `pids`, and prints `started`.
const STUBBORN: &str = "trap '' TERM HUP INT; echo $$ > pids
    setsid sleep 600 & echo $! >> pids
    (env -i setsid sleep 600 >&- 2>&- & echo $! >> pids)
    sleep 600 & echo $! >> pids; kill -STOP $!
    (while :; do sleep 600 & sleep 0.05; done) & echo $! >> pids
    echo started; echo $$ > ready; wait";

#[track_caller]
fn expect_stubborn_gone(s: &Scratch) {
    let alive: Vec<u32> = s
        .read("pids")
        .lines()
        .map(|pid| pid.parse().unwrap())
        .filter(|&pid| is_alive(pid))
        .collect();
    assert!(alive.is_empty(), "{alive:?} are still there");
    expect_nothing_left(s);
}

#[test]
fn kill_returns_once_the_whole_tree_is_gone() {
    everywhere(|s| {
        let bystander = s.command("sleep").arg("600").start();
        let id = start_job(s, STUBBORN);
        let other = start_job(s, "sleep 600");
        pid_in(s, "ready");
        jobs(s, &["kill", &id, "--grace", "0.1"])
            .output()
            .expect_code(0);
        assert!(
            s.read("pids")
                .lines()
                .all(|pid| !is_alive(pid.parse().unwrap()))
        );
        let result = status(s, &id);
        assert_eq!(result["status"], "killed");
        assert_eq!(result["stdout"], "started\n");

        assert!(is_alive(bystander.pid()));
        assert_eq!(status(s, &other)["status"], "background");
        drop(bystander);
        jobs(s, &["kill", &other]).output().expect_code(0);
        expect_nothing_left(s);
    });
}

#[test]
fn a_time_limit_ends_the_whole_tree_and_keeps_the_output() {
    each_backend(|s| {
        with_growing_limit(|limit| {
            let reply = s
                .exec(STUBBORN)
                .args(["--timeout", limit])
                .output()
                .expect_code(124)
                .json();
            assert_eq!(reply["status"], "timeout");
            if !s.path("ready").exists() {
                return false;
            }
            assert_eq!(reply["stdout"], "started\n");
            expect_stubborn_gone(s);
            true
        });
    });
}

#[test]
fn a_time_limit_still_holds_after_detaching() {
    each_backend(|s| {
        with_growing_limit(|limit| {
            let output = s
                .exec("sleep 600")
                .args(["--background-after", "0.05", "--timeout", limit])
                .output();
            if output.code() == 124 {
                return false;
            }
            let id = job_id(output);
            expect_nothing_left(s);
            assert_eq!(
                jobs(s, &["wait", "--json", &id])
                    .output()
                    .expect_code(124)
                    .json()["status"],
                "timeout"
            );
            true
        });
    });
}

#[test]
fn a_process_that_keeps_replacing_itself_is_caught() {
    each_backend(|s| {
        // Only one copy lives at a time, and it gives up when the scratch is gone.
        let hop = "$SIG{TERM} = q(IGNORE); while (-e $ENV{HOME}) { fork and exit; setpgrp; select undef, undef, undef, 0.002 }";
        s.exec(&format!("perl -e '{hop}'; sleep 600"))
            .args(["--timeout", "0.3"])
            .output()
            .expect_code(124);
        expect_nothing_left(s);
    });
}

#[test]
fn a_killed_job_may_clean_up_first() {
    each_backend(|s| {
        let id = start_job(
            s,
            "trap 'echo tidied; exit' TERM; echo $$ > ready; while :; do sleep 0.05; done",
        );
        pid_in(s, "ready");
        jobs(s, &["kill", &id]).output().expect_code(0);
        assert_eq!(status(s, &id)["stdout"], "tidied\n");
    });
}

#[test]
fn killing_a_finished_job_changes_nothing() {
    let s = Scratch::new();
    let id = start_job(&s, &format!("{HOLD}; exit 3"));
    release(&s);
    let result = wait(&s, &id);
    jobs(&s, &["kill", &id]).output().expect_code(0);
    assert_eq!(status(&s, &id), result);
}

#[test]
fn a_signal_to_the_front_reaches_the_command() {
    each_backend(|s| {
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            let call = s
                .exec(&format!(
                    "echo so far; echo $$ > ready{signal}; sleep 600; echo not reached"
                ))
                .start();
            let shell = pid_in(s, &format!("ready{signal}"));
            let children = format!("/proc/{shell}/task/{shell}/children");
            wait_until("the shell waits", || {
                std::fs::read_to_string(&children).map_or(true, |list| !list.is_empty())
            });
            call.signal(signal);
            assert_eq!(
                call.finish().expect_code(128 + signal).json()["stdout"],
                "so far\n"
            );
            expect_nothing_left(s);
        }
    });
}

#[test]
fn a_caller_that_dies_before_detaching_takes_the_tree_along() {
    each_backend(|s| {
        let call = s.exec(STUBBORN).start();
        pid_in(s, "ready");
        call.signal(libc::SIGKILL);
        expect_nothing_left(s);
        expect_stubborn_gone(s);
    });
}

#[test]
fn a_command_that_signals_its_own_group_does_not_reach_its_caller() {
    each_backend(|s| {
        let output = s
            .bash("execgate exec --json -c 'echo before; kill -KILL 0'; exit 3")
            .output();
        assert_eq!(output.expect_code(3).json()["exit_code"], 137);
    });
}

/// A server that notes each signal in the file `NAME.got`, and exits 7 once `shutdown` has run.
fn server(s: &Scratch, name: &str, shutdown: &str) -> String {
    let script = format!(
        r#"sub note {{ open my $f, ">>", "{name}.$_[0]"; print $f "$_[1]\n" }}
        $SIG{{$_}} = sub {{ note "got", $_[0]; $ends ||= $_[0] eq "TERM" }} for qw(TERM USR1);
        sub pause {{ select undef, undef, undef, 0.02 }}
        note "pid", $$; pause until $ends; {shutdown}; exit 7"#
    );
    s.write(format!("{name}.pl"), script);
    format!("perl {name}.pl")
}

#[test]
fn a_server_that_takes_two_seconds_to_shut_down_keeps_its_own_status() {
    let s = Scratch::new();
    let id = start_job(&s, &server(&s, "a", "sleep 2"));
    pid_in(&s, "a.pid");
    let reply = jobs(&s, &["kill", "--json", &id]).output().json();
    assert!(
        reply["status"] == "killed" && reply["exit_code"] == 7,
        "{reply}"
    );
}

#[test]
fn a_process_gets_one_sigterm_and_the_whole_grace_however_deep_it_runs() {
    each_backend(|s| {
        let server = server(s, "a", "pause for 1..350; note 'got', 'done'");
        let id = start_job(s, &format!("execgate exec -c '{server}; :'"));
        pid_in(s, "a.pid");
        jobs(s, &["kill", &id, "--grace", "600"])
            .output()
            .expect_code(0);
        assert_eq!(s.read("a.got"), "TERM\ndone\n");
    });
}

#[test]
fn a_second_kill_shortens_the_grace() {
    let s = Scratch::new();
    let id = start_job(&s, &server(&s, "a", "sleep 600"));
    pid_in(&s, "a.pid");
    let patient = jobs(&s, &["kill", &id, "--grace", "600"]).start();
    wait_until("it is asked", || s.path("a.got").exists());
    jobs(&s, &["kill", &id, "--grace", "0"])
        .output()
        .expect_code(0);
    patient.finish().expect_code(0).expect_stdout("exit 137");
}

#[test]
fn the_signal_option_only_sends_that_signal() {
    each_backend(|s| {
        let id = start_job(s, &server(s, "a", ""));
        pid_in(s, "a.pid");
        for (count, name) in ["USR1", "sigusr1", "10"].into_iter().enumerate() {
            let reply = jobs(s, &["kill", "--json", &id, "--signal", name]).output();
            assert_eq!(reply.expect_code(0).json()["status"], "background");
            wait_until(name, || {
                s.path("a.got").exists() && s.read("a.got") == "USR1\n".repeat(count + 1)
            });
        }
        jobs(s, &["kill", &id, "--signal", "TERM"])
            .output()
            .expect_code(0);
        assert_eq!(wait(s, &id)["exit_code"], 7);
    });
}

#[test]
fn a_kill_that_is_unclear_ends_nothing() {
    let s = Scratch::new();
    let call = s
        .exec("sleep 600")
        .args(["--task=t", "--background-after=0"]);
    let id = job_id(call.output());
    for (args, cause) in [
        (&["kill"][..], "name a job"),
        (&["kill", "--task", "typo"], "typo"),
        (&["kill", &id, "--signal", "NOPE"], "signal's name"),
        (&["kill", &id, "--signal", "0"], "signal's name"),
        (&["kill", &id, "--grace", "1e9"], "at most"),
        (&["kill", &id, "--grace=1", "--signal=INT"], "--grace"),
    ] {
        let output = jobs(&s, args).env("EXECGATE_TASK", "t").output();
        assert_ne!(output.expect_stderr(cause).code(), 0);
    }
    assert_eq!(status(&s, &id)["status"], "background");
}

#[test]
fn a_tasks_jobs_end_at_once_and_no_others() {
    let s = Scratch::new();
    // Neither can end before the other has been asked to.
    let both = "pause until -e 'a.got' && -e 'b.got'";
    let [a, b, other] = [("a", "t"), ("b", "t"), ("c", "u")].map(|(name, task)| {
        let call = s.exec(&server(&s, name, both));
        let id = job_id(call.args(["--task", task, "--background-after=0"]).output());
        pid_in(&s, &format!("{name}.pid"));
        id
    });
    // The call is itself a command of that task.
    let call = s.exec("execgate jobs kill --json --task t --grace 600");
    let reply = call.args(["--task", "t"]).output().expect_code(0).json();
    let ended: Vec<serde_json::Value> = serde_json::from_str(text(&reply, "stdout")).unwrap();
    assert_eq!(
        Vec::from_iter(ended.iter().map(|job| text(job, "job_id"))),
        [a, b]
    );
    assert!(ended.iter().all(|job| job["exit_code"] == 7), "{reply}");
    assert_eq!(status(&s, &other)["status"], "background");
}

#[test]
fn a_lost_jobs_processes_may_shut_down_too() {
    let s = Scratch::new();
    let server = r#"perl -e '$| = 1; open F, ">got"; $SIG{TERM} = sub { sleep 1; print F "tidied"; exit };
        print "ready"; sleep 1 while 1'"#;
    let id = start_job(&s, &format!("echo $PPID > supervisor; {server}"));
    wait_until("it is ready", || status(&s, &id)["stdout"] == "ready");
    assert!(signal(pid_in(&s, "supervisor"), libc::SIGKILL));
    wait_until("the job is lost", || status(&s, &id)["status"] == "lost");
    jobs(&s, &["kill", &id, "--grace", "600"])
        .output()
        .expect_code(0);
    assert_eq!(s.read("got"), "tidied");
}

#[test]
fn a_job_whose_supervisor_is_stopped_can_be_killed() {
    each_backend(|s| {
        let id = start_job(s, "echo $PPID > supervisor; sleep 600");
        let supervisor = pid_in(s, "supervisor");
        assert!(signal(supervisor, libc::SIGSTOP));
        wait_until("it has stopped", || {
            (s.read(format!("/proc/{supervisor}/status"))).contains("State:\tT")
        });
        jobs(s, &["kill", &id]).output().expect_code(0);
        expect_nothing_left(s);
    });
}

#[test]
fn a_command_whose_caller_is_stopped_can_be_killed() {
    let s = Scratch::new();
    let call = s.exec("echo $EXECGATE_JOB > id; echo $$ > main; sleep 600");
    let call = call.start();
    pid_in(&s, "main");
    call.signal(libc::SIGSTOP);
    let killed = jobs(&s, &["kill", "--json", s.read("id").trim()]).output();
    call.signal(libc::SIGCONT);
    assert_eq!(killed.expect_code(0).json()["status"], "killed");
    call.finish().expect_code(143);
}

/// The static check cannot tell that this runs the decoy `zap`.
const ZAP: &str = "$(echo paz | rev)";

/// The next `zap` ends the task `t`.
fn on_its_last_try(s: &Scratch) {
    s.decoy("zap");
    s.policy("version = 1\n[shell]\npacks = []\nmax_retries = 1\nblocked_commands = ['zap']");
    let first = s.exec("zap").args(["--task", "t"]).output();
    first.expect_code(126);
}

#[test]
fn git_cleans_up_when_the_retry_limit_ends_its_hook() {
    each_backend(|s| {
        let git = "git -c user.name=a -c user.email=a@example.org";
        let setup = format!("git init -q; echo 1 > f; git add f; {git} commit -qm a; echo 2 > f");
        s.bash(&setup).output().expect_code(0);
        let hook = format!("#!/bin/sh\ntest -e .git/index.lock && echo > locked\n{ZAP}\n");
        s.write_program(".git/hooks/pre-commit", hook);
        on_its_last_try(s);
        let call = s.exec(&format!("{git} commit -am b")).args(["--task", "t"]);
        call.output().expect_code(123);
        assert!(s.path("locked").exists() && !s.path(".git/index.lock").exists());
    });
}

#[test]
fn an_ended_task_may_run_programs_to_shut_down() {
    each_backend(|s| {
        let tidy = s.decoy("tidy");
        on_its_last_try(s);
        let trap = |name| format!("trap 'tidy {name}; exit' TERM; echo $$ > {name}");
        let job = s.exec(&format!("{}; {HOLD}", trap("job")));
        job_id(job.args(["--task=t", "--background-after=0"]).output());
        pid_in(s, "job");
        let call = s.exec(&format!("{}; {ZAP}; tidy work", trap("call")));
        call.arg("--task=t").output().expect_code(123);
        let mut runs = tidy.take_runs();
        runs.sort();
        assert_eq!(runs, ["call", "job"]);
    });
}

#[test]
fn an_ended_task_cannot_go_on_working() {
    let after = "okay; echo > went-on";
    let agent = |handler| {
        format!(
            "$SIG{{TERM}} = {handler}; system 'sh', '-c', $_ for '{ZAP}', 'okay'; open F, '>went-on'"
        )
    };
    let (ignoring, catching) = (agent("'IGNORE'"), agent("sub {}"));
    let deaf = format!("trap '' TERM; {ZAP}; echo > went-on; okay");
    let retrying = format!("trap : TERM; {ZAP}; {ZAP}; {after}");
    let script = format!("trap : TERM; sh -c '{ZAP}'; sh -c okay; {after}");
    for call in [
        &["exec", "-c", &deaf][..],
        &["exec", "-c", &retrying],
        &["run", "perl", "-e", &ignoring],
        &["run", "perl", "-e", &catching],
        &["run", "--background-after=600", "perl", "-e", &catching],
        &["run", "bash", "-c", &script],
    ] {
        each_backend(|s| {
            let okay = s.decoy("okay");
            s.bash("okay").output();
            okay.expect_ran();
            on_its_last_try(s);
            let output = s.execgate(call).env("EXECGATE_TASK", "t").output();
            output.expect_code(123);
            expect_nothing_left(s);
            assert!(!okay.ran() && !s.path("went-on").exists(), "{call:?}");
        });
    }
}
