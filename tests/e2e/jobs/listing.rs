//! What `jobs list` and `tasks list` show, and failures in JSON.

use execgate_tests::Scratch;
use serde_json::{Value, json};

use super::{HOLD, job_id, jobs, list, release, start_job, text, wait};

fn marks(s: &Scratch) -> Vec<Value> {
    let mark = |job: &Value| job["policy_outdated"].clone();
    list(s).iter().map(mark).collect()
}

#[test]
fn jobs_under_an_older_policy_are_marked() {
    let s = Scratch::new();
    let own = s.write("own.toml", "version = 1");
    let start_own = || {
        let args = ["--background-after", "0.05", "--policy", "own.toml"];
        job_id(s.exec(HOLD).args(args).output())
    };
    let first = start_job(&s, HOLD);
    start_own();
    assert_eq!(marks(&s), [false, false]);

    s.block(&["zap"]);
    start_job(&s, HOLD);
    assert_eq!(marks(&s), [true, false, false]);
    let text = jobs(&s, &["list"]).output().stdout;
    let marked = Vec::from_iter(text.lines().filter(|line| line.contains("older policy")));
    assert!(marked.len() == 1 && marked[0].starts_with(&first), "{text}");
    let against = jobs(&s, &["list", "--json", "--policy", "own.toml"]).output();
    assert_eq!(against.json()[2]["policy_outdated"], true);

    s.write(own, "version = 1\nshell.max_retries = 5");
    assert_eq!(marks(&s), [true, true, false]);
    s.write(".execgate.toml", "version = 1");
    start_own();
    assert_eq!(marks(&s), [true, true, true, false]);

    release(&s);
    wait(&s, &first);
    assert_eq!(marks(&s)[0], false);
}

#[test]
fn every_task_is_listed_with_its_running_jobs_and_its_room() {
    let s = Scratch::new();
    let exec = |task: &str, command: &str| s.exec(command).args(["--task", task]);
    s.write("large", vec![b'x'; 300_000]);
    let part = exec("busy", "execgate exec --task part -c 'rm large'");
    part.output().expect_code(0);
    exec("busy", "seq 100000").output().expect_code(0);
    let job = exec("busy", HOLD).args(["--background-after", "0.05"]);
    let id = job_id(job.output());
    for number in 0..11 {
        exec(&format!("t{number}"), "true").output().expect_code(0);
    }
    let tasks = s.execgate(["tasks", "list", "--json"]).output().json();
    let task = |name| (tasks.as_array().unwrap().iter()).find(|it| it["task"] == name);
    let (busy, idle) = (task("busy").unwrap(), task("t0").unwrap());
    let bytes = |key| busy[key].as_u64().unwrap();
    assert_eq!(busy["running_jobs"], json!([id]));
    assert!((588_895..800_000).contains(&bytes("log_bytes")), "{busy}");
    assert!((300_000..400_000).contains(&bytes("kept_bytes")), "{busy}");
    assert_eq!(
        task("busy::part").unwrap()["kept_bytes"],
        busy["kept_bytes"]
    );
    assert_eq!([&idle["log_bytes"], &idle["kept_bytes"]], [0, 0]);
    (s.execgate(["tasks", "list"]).output())
        .expect_stdout(&format!("1 running job: {id}\n"))
        .expect_stdout("kB of logs, 30")
        .expect_stdout("\nt0\n");

    let inside = exec("t0", "execgate tasks list").output().json();
    assert!(!inside["stdout"].to_string().contains("busy"), "{inside}");
    release(&s);
}

#[test]
fn a_failure_is_json_where_json_was_asked_for() {
    let s = Scratch::new();
    for (words, cause) in [
        ("jobs status nope", "no job \"nope\""),
        ("jobs output nope", "no job"),
        ("jobs wait nope", "no job"),
        ("jobs send nope text", "no job"),
        ("jobs kill nope", "no job"),
        ("jobs status", "<ID>"),
        ("jobs prune --older-than soon", "soon"),
        ("jobs list --policy absent.toml", "absent.toml"),
        ("jobs wait nope --policy absent.toml", "absent.toml"),
        ("jobs kill nope --audit log", "--audit"),
        ("mcp --policy absent.toml", "absent.toml"),
        ("tasks status last", "no task"),
        ("undo --step nope", "no step"),
        ("log absent.jsonl", "absent.jsonl"),
        ("rules --policy absent.toml", "absent.toml"),
        ("lint absent.toml", "absent.toml"),
    ] {
        let call = || s.execgate(words.split(' '));
        assert_eq!(call().output().expect_code(125).stdout, "");
        let output = call().arg("--json").output().expect_code(125);
        let reply = output.expect_stderr(cause).json();
        assert!(reply["error"].as_str().unwrap().contains(cause), "{reply}");
    }
}

#[test]
fn a_bad_option_of_exec_gets_a_reply() {
    let s = Scratch::new();
    let output = s.exec("touch ran").args(["--until", "("]).output();
    let reply = output.expect_code(125).json();
    assert!(reply["status"] == "blocked" && reply["exit_code"] == 125);
    assert!(
        text(&reply, "message").contains("unclosed group"),
        "{reply}"
    );
    assert!(!s.path("ran").exists());
}

#[test]
fn every_verb_compares_a_job_with_the_policy_that_it_is_given() {
    let s = Scratch::new();
    s.write("own.toml", "version = 1");
    s.write("other.toml", "version = 1\nshell.max_retries = 5");
    let args = ["--background-after=0.05", "--policy=own.toml"];
    let id = job_id(s.exec(HOLD).args(args).output());
    for verb in [&["status"][..], &["output"], &["wait", "--timeout=0"]] {
        let is_pointed_out = |policy: &str| {
            let output = jobs(&s, verb).args([&id, policy]).output();
            output.stderr.contains("another policy")
        };
        assert!(is_pointed_out("--policy=other.toml") && !is_pointed_out("--policy=own.toml"));
    }
    let kill = jobs(&s, &["kill", &id, "--policy=absent.toml"]);
    kill.output().expect_code(0);
    let pruned = |policy| jobs(&s, &["prune", "--json", policy]).output().json()["pruned"].clone();
    assert_eq!(pruned("--policy=other.toml"), json!([]));
    assert_eq!(pruned("--policy=own.toml"), json!([id]));
}

#[test]
fn check_and_doctor_say_that_their_task_is_ended() {
    let s = Scratch::new();
    s.policy("version = 1\n[shell]\nmax_retries = 1\nblocked_commands = ['zap']");
    for code in [126, 123] {
        s.exec("zap").arg("--task=t").output().expect_code(code);
    }
    let check = |task| s.execgate(["check", "-c", "true", task]).output();
    check("--task=t").expect_stderr("task t is ended");
    assert_eq!(check("--task=u").stderr, "");
    let doctor = s.execgate(["doctor", "--task=t", "--audit=/dev/null/log"]);
    (doctor.output().expect_stdout("task t is ended")).expect_stdout("cannot open the audit log");
}

#[test]
fn the_trials_of_doctor_are_no_task() {
    let s = Scratch::new();
    s.exec("true").args(["--task", "t"]).output().expect_code(0);
    s.execgate(["doctor"]).output().expect_code(0);
    assert_eq!(
        s.execgate(["report", "--json"]).output().json()["task"],
        "t"
    );
    let tasks = s.execgate(["tasks", "list", "--json"]).output().json();
    assert_eq!(tasks.as_array().unwrap().len(), 1);
}
