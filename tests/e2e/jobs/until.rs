//! Waiting for a line, a port or any output.

use std::net::TcpListener;

use execgate_tests::{Scratch, each_backend, everywhere, is_alive};

use super::{HOLD, job_id, jobs, list, pid_in, release, start_job, text};

/// `python3 server.py HOST PORT`: notes any connection in the file `connected`.
const SERVER: &str = "import socket, sys
family = socket.AF_INET6 if ':' in sys.argv[1] else socket.AF_INET
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=family)
server.accept()
open('connected', 'w')";

fn free_port() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port().to_string()
}

#[test]
fn exec_returns_when_a_line_of_either_stream_matches() {
    everywhere(|s| {
        for stream in [1, 2] {
            let command =
                format!(r"echo no; printf '\e[32mready\e[0m in 3 ms\r\n' >&{stream}; sleep 600");
            let call = s.exec(&command).args(["--until", r"^ready in \d+ ms$"]);
            let reply = call.output().expect_code(75).json();
            assert_eq!(reply["matched"], "ready in 3 ms");
            assert!(reply["status"] == "background" && text(&reply, "stdout").starts_with("no\n"));
        }
    });
}

#[test]
fn a_command_that_ends_first_gives_its_result_and_leaves_no_job() {
    let s = Scratch::new();
    for reason in [["--until", "ready"], ["--until-port", &free_port()]] {
        let reply = s.exec("echo failed; exit 3").args(reason).output();
        let reply = reply.expect_code(3).json();
        assert!(reply["matched"].is_null() && reply["stdout"] == "failed\n");
        assert!(reply["message"].is_null() && list(&s).is_empty());
    }
}

#[test]
fn earlier_output_counts_from_the_cursor_on() {
    let s = Scratch::new();
    let id = start_job(
        &s,
        &format!("echo built 1; {HOLD}; echo built 2; sleep 600"),
    );
    let wait = |options: &[&str]| {
        let call = jobs(&s, &["wait", "--json", &id]).args(options);
        call.output().expect_code(75).json()
    };
    let first = wait(&["--until", "built"]);
    assert_eq!(wait(&["--until", "built"])["matched"], "built 1");
    let since = format!("--since={}", text(&first, "cursor"));
    for reason in ["--until=built", "--until-output"] {
        let quiet = wait(&[reason, &since, "--timeout", "0.2"]);
        assert!(
            quiet["matched"].is_null() && quiet["stdout"] == "",
            "{quiet}"
        );
    }
    let waiters = ["--until=built", "--until-output"]
        .map(|reason| jobs(&s, &["wait", "--json", &id, reason, &since]).start());
    release(&s);
    for (waiter, matched) in waiters.into_iter().zip(["built 2", "output"]) {
        let reply = waiter.finish().expect_code(75).json();
        assert!(reply["matched"] == matched && reply["stdout"] == "built 2\n");
    }
}

#[test]
fn a_prompt_with_no_newline_matches_once() {
    let s = Scratch::new();
    let call = s.exec("printf 'db> '; sleep 600").args(["--until", "> $"]);
    let reply = call.output().expect_code(75).json();
    assert_eq!(reply["matched"], "db> ");
    let again = [
        "wait",
        "--json",
        "--until",
        "> $",
        "--timeout",
        "0.3",
        "--since",
    ];
    let again = jobs(&s, &again).args([text(&reply, "cursor"), text(&reply, "job_id")]);
    assert!(again.output().json()["matched"].is_null());
}

#[test]
fn a_match_is_found_in_a_line_of_any_length() {
    let s = Scratch::new();
    let call = s.exec("head -c 3000000 /dev/zero | tr '\\0' .; printf ready; yes | tr -d '\\n' | head -c 900000; sleep 600");
    let reply = call.args(["--until", "ready"]).output().expect_code(75);
    assert!(reply.json()["matched"].is_string());
}

#[test]
fn a_wait_ends_with_its_job_and_a_bad_pattern_runs_nothing() {
    let s = Scratch::new();
    let id = start_job(&s, &format!("{HOLD}; exit 7"));
    let waiter = jobs(&s, &["wait", &id, "--until", "never"]).start();
    release(&s);
    waiter.finish().expect_code(7);
    let bad = s.exec("touch ran").args(["--until", "("]).output();
    bad.expect_code(125).expect_stderr("unclosed group");
    assert!(!s.path("ran").exists());
}

#[test]
fn exec_returns_when_the_command_listens_and_nothing_connects() {
    everywhere(|s| {
        s.write("server.py", SERVER);
        let port = free_port();
        let command = format!("sleep 0.1; python3 server.py 127.0.0.1 {port}; true");
        let said = s.execgate(["exec", "--until-port", &port, "-c", &command]);
        let said = said.output().expect_code(75).stderr;
        let id = text(&list(s)[0], "job_id").to_owned();
        assert_eq!(
            said,
            format!("execgate: port {port} is open. Still running as job {id}.\n")
        );
        let again = jobs(s, &["wait", "--json", "--until-port", &port, &id]).output();
        assert_eq!(again.json()["matched"], format!("port {port}"));
        assert!(!s.path("connected").exists());
    });
}

#[test]
fn a_server_that_the_command_leaves_running_is_waited_for() {
    each_backend(|s| {
        s.write("server.py", SERVER);
        let port = free_port();
        let command = format!("(sleep 0.5; setsid python3 server.py 127.0.0.1 {port}) &");
        let reply = s.exec(&command).args(["--until-port", &port]).output();
        assert_eq!(
            reply.expect_code(75).json()["matched"],
            format!("port {port}")
        );
    });
}

#[test]
fn a_port_that_another_process_holds_does_not_count_and_is_named() {
    let s = Scratch::new();
    s.write("server.py", SERVER);
    let strangers = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = strangers.local_addr().unwrap().port().to_string();
    let call = s.exec("python3 server.py 127.0.0.1 0");
    let reply = call.args(["--until-port", &port, "--background-after", "1"]);
    let reply = reply.output().expect_code(75).json();
    assert!(reply["matched"].is_null() && text(&reply, "message").contains("not this job's"));
}

#[test]
fn cancelling_a_wait_for_leftovers_leaves_them_as_a_job() {
    let s = Scratch::new();
    let call = s
        .exec("sleep 600 & echo $! > pid")
        .args(["--until", "never"]);
    let call = call.start();
    let pid = pid_in(&s, "pid");
    execgate_tests::wait_until("the call has ended", || {
        if !list(&s).is_empty() {
            call.signal(libc::SIGTERM);
        }
        !is_alive(call.pid())
    });
    assert!(is_alive(pid));
}

#[test]
fn more_waits_than_inotify_allows_all_wake() {
    let s = Scratch::new();
    let call = s.exec(&format!("echo up; {HOLD}; echo now; sleep 600"));
    let id = job_id(call.args(["--until", "up"]).output());
    let waiters: Vec<_> = (0..140)
        .map(|_| jobs(&s, &["wait", "--until", "now", &id]).start())
        .collect();
    release(&s);
    for waiter in waiters {
        waiter.finish().expect_code(75).expect_stdout("now");
    }
}

#[test]
fn an_empty_line_can_be_waited_for() {
    let s = Scratch::new();
    for (printed, matched) in [
        (r"a\n\n", Some("")),
        (r"a\r\n\r\n", Some("")),
        (r"a\r\nb\n", None),
    ] {
        let call = s
            .exec(&format!("printf '{printed}'"))
            .args(["--until", "^$"]);
        assert_eq!(
            call.output().json()["matched"].as_str(),
            matched,
            "{printed}"
        );
    }
}
