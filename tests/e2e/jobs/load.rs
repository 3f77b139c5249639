//! Many jobs and many callers.

use std::collections::BTreeSet;
use std::thread;

use execgate_tests::{Backend, Scratch, User, wait_until};

use super::{HOLD, expect_nothing_left, job_id, jobs, list, release, text, wait};

#[test]
fn a_hundred_calls_at_once() {
    let s = Scratch::new();
    let start = |n| {
        s.exec(&format!("read -r line < fifo; echo job {n}"))
            .args(["--background-after", "0.05"])
            .start()
    };
    s.bash("mkfifo fifo").output().expect_code(0);
    // While this end is open, each job waits in its read without using the processor.
    let hold = std::fs::File::options()
        .read(true)
        .write(true)
        .open(s.path("fifo"))
        .unwrap();
    let calls: Vec<_> = (0..100).map(start).collect();
    let mut ids = Vec::new();
    for call in calls {
        ids.push(job_id(call.finish()));
        if ids.len() % 10 == 0 {
            assert!(list(&s).len() >= ids.len());
        }
    }
    assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), 100);
    let short_of_descriptors = s.bash("ulimit -n 32; execgate jobs list --json").output();
    let listed = short_of_descriptors.expect_code(0).json();
    assert_eq!(listed.as_array().map(Vec::len), Some(100));

    let waiters: Vec<_> = ids
        .iter()
        .map(|id| jobs(&s, &["wait", "--json", id]).start())
        .collect();
    std::io::Write::write_all(&mut &hold, &[b'\n'; 100]).unwrap();
    for (n, waiter) in waiters.into_iter().enumerate() {
        assert_eq!(
            waiter.finish().expect_code(0).json()["stdout"],
            format!("job {n}\n")
        );
    }
    assert_eq!(list(&s).len(), 100);
    expect_nothing_left(&s);
}

/// Starts one job and lets it finish, time out or be killed, at a random moment.
fn random_job(s: &Scratch, rng: &mut fastrand::Rng) {
    let commands = [
        "sleep 0.05",
        "sleep 600",
        "setsid sleep 600 & echo $! >> pids",
        "while :; do env true; done",
        "sleep 600 | cat",
    ];
    let command = format!("echo $$ >> pids; {}", rng.choice(commands).unwrap());
    let mut seconds = |most: u32| format!("0.{:03}", rng.u32(1..most));
    let mut call = s.exec(&command).args(["--background-after", &seconds(80)]);
    let (limit, pause) = (seconds(150), seconds(80));
    let limited = rng.bool();
    if limited {
        call = call.args(["--timeout", &limit]);
    }
    let output = call.output();
    assert!([0, 75, 124].contains(&output.code()), "{output}");
    let Some(id) = output.json()["job_id"].as_str().map(str::to_owned) else {
        return;
    };
    if !limited || rng.bool() {
        jobs(s, &["wait", "--timeout", &pause, &id]).output();
        jobs(s, &["kill", &id]).output().expect_code(0);
    }
    assert_ne!(wait(s, &id)["status"], "background");
}

#[test]
fn two_hundred_random_jobs_leave_no_process_zombie_or_unreadable_record() {
    let scratches =
        [Backend::Notify, Backend::Ptrace].map(|backend| Scratch::with(backend, User::Current));
    thread::scope(|scope| {
        for (seed, s) in (0..4).zip(scratches.iter().cycle()) {
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                (0..50).for_each(|_| random_job(s, &mut rng));
            });
        }
    });
    for s in &scratches {
        expect_nothing_left(s);
        let is_zombie = |pid: &str| {
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .is_ok_and(|stat| stat.contains(") Z "))
        };
        wait_until("no zombie is left", || {
            !s.read("pids").lines().any(is_zombie)
        });
        assert_eq!(jobs(s, &["list"]).output().expect_code(0).stderr, "");
        let records = list(s);
        assert!(records.len() > 10, "only {} became jobs", records.len());
        for job in records {
            assert!(
                ["completed", "killed", "timeout"].contains(&text(&job, "status")),
                "{job}"
            );
        }
    }
}

#[test]
fn pruning_while_jobs_start_and_end_loses_no_result() {
    let s = Scratch::new();
    let pruner = s
        .bash("until [ -e go ]; do execgate jobs prune --older-than 0 > /dev/null || exit; done")
        .start();
    let id = super::start_job(&s, &format!("{HOLD}; sleep 600"));
    for _ in 0..40 {
        assert_eq!(
            s.exec("echo result").output().expect_code(0).json()["stdout"],
            "result\n"
        );
    }
    release(&s);
    assert_eq!(pruner.finish().expect_code(0).stderr, "");
    assert_eq!(super::status(&s, &id)["status"], "background");
}
