//! What happens between a call and its effect, or between a plan and its operations.

use execgate_tests::{Scratch, each_backend, signal, wait_until};

use super::{expect_as, id_of, picture, prepare, step, undo};

#[test]
fn a_write_that_waits_for_a_lease_is_kept() {
    // The holder gives way a moment after the kernel has asked it to, as Samba does.
    let holder = "import fcntl, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
file = open('f')
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
print('ready', flush=True)
signal.sigwait([signal.SIGIO])
time.sleep(0.5)";
    each_backend(|s| {
        let before = prepare(s, "echo old > f");
        let running = s.command("python3").args(["-c", holder]).start();
        running.wait_for("ready");
        step(s, "echo new > f");
        running.finish().expect_code(0);
        undo(s, &[]).expect_code(0);
        expect_as(&before, s);
    });
}

#[test]
fn a_save_during_an_undo_is_not_replaced() {
    for (command, save) in [
        ("echo new > z", "echo mine > y; mv y z"),
        ("sed -i s/old/new/ z", "echo mine > z"),
        ("rm z", "echo mine > z"),
    ] {
        let s = &Scratch::new();
        prepare(s, "echo old > z; mkdir a; touch a/{1..2000}");
        step(s, &format!("rm -r a; {command}"));
        let running = s.execgate(["undo"]).start();
        wait_until("the undo has begun", || s.path("a").exists());
        signal(running.pid(), libc::SIGSTOP);
        prepare(s, save);
        signal(running.pid(), libc::SIGCONT);
        running.finish();
        assert_eq!(s.read("z"), "mine\n", "{command}");
        assert!(picture(&s.workspace()).len() > 2000);
    }
}

#[test]
fn a_mark_in_the_middle_of_a_command_divides_it() {
    let s = &Scratch::new();
    prepare(s, "touch a b");
    step(s, "rm a; execgate mark m; rm b");
    undo(s, &["--to", "m"]).expect_code(0);
    assert!(!s.path("a").exists() && s.path("b").exists());
}

#[test]
fn a_damaged_tally_is_counted_anew() {
    let s = &Scratch::new();
    let before = prepare(s, "touch a b");
    step(s, "rm a");
    let tally = s.read(s.state().join("steps/tally"));
    let (start, rest) = tally.split_once("\"last\":").unwrap();
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    s.write(
        s.state().join("steps/tally"),
        format!("{start}\"last\":{}{rest}", u64::MAX),
    );
    step(s, "rm b");
    undo(s, &[]).expect_code(0);
    assert!(s.path("b").exists() && !s.path("a").exists());
    undo(s, &[]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn the_next_command_does_not_get_into_a_step_that_is_being_sealed() {
    // Nothing here waits for the seal, as the shim would. `z` is open to the end, and read last.
    let agent = "sh -c 'exec 3>> z; touch $(seq -f a/%g 3000); echo one >&3'
        sh -c 'echo two > z; rm a/3000'";
    each_backend(|s| {
        let before = prepare(s, "mkdir a");
        s.run(["sh", "-c", agent]).output().expect_code(0);
        undo(s, &[]).expect_code(0);
        assert_eq!(s.read("z"), "one\n");
        assert!(s.path("a/3000").exists());
        undo(s, &[]).expect_code(0);
        expect_as(&before, s);
    });
}

#[test]
fn a_step_that_is_sealed_late_still_ends_before_the_next_begins() {
    let s = &Scratch::new();
    prepare(s, "git init -q; git commit -q --allow-empty -m first");
    let agent = "import subprocess
for n in range(20): subprocess.run(['bash', '-c', f'git branch b{n}']); open(f'f{n}', 'w').close()";
    s.run(["python3", "-c", agent]).output().expect_code(0);
    let listed = s.execgate(["changes", "--json", "--limit", "99"]).output();
    let steps = listed.json().as_array().unwrap().clone();
    let writes = Vec::from_iter(steps.iter().filter(|step| step["actor"] == "harness"));
    assert_eq!(writes.len(), 20);
    for (later_branches, write) in writes.into_iter().enumerate() {
        let plan = undo(s, &["--json", "--dry-run", "--to", id_of(write)]).json();
        assert_eq!(plan["refs"].as_array().unwrap().len(), later_branches);
    }
}

#[test]
fn the_git_that_seals_a_step_is_no_leftover() {
    let s = &Scratch::new();
    prepare(
        s,
        "git init -q; git commit -q --allow-empty -m first; id=$(git rev-parse HEAD)
        for n in {1..12000}; do echo $id > .git/refs/tags/$n; done",
    );
    let agent = "import os; os.system('git branch x'); os.system('true')";
    s.run(["python3", "-c", agent]).output().expect_code(0);
    let jobs = s.execgate(["jobs", "list", "--json"]).output().json();
    assert_eq!(jobs.as_array().map(Vec::len), Some(0), "{jobs}");
}

#[test]
fn a_rename_is_noted_before_another_step_deletes_the_file() {
    // The open log keeps the harness's step from ending, and the loop from pausing for a look.
    let agent = "import os, subprocess
log = open('log', 'w')
for n in range(40):
    remover = subprocess.Popen(['bash', '-c', f'echo; read; : >made; exec rm b{n}'], stdin=-1, stdout=-1)
    remover.stdout.readline()
    os.rename(f'a{n}', f'b{n}')
    remover.stdin.close()
    while remover.poll() is None: open('log', 'a')";
    let s = &Scratch::new();
    let before = prepare(s, "touch log made; for n in {0..39}; do echo $n >a$n; done");
    s.run(["python3", "-c", agent]).output().expect_code(0);
    assert!(!s.path("a39").exists() && !s.path("b39").exists());
    undo(s, &["--to", "1h"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_file_that_is_open_stays_kept_when_another_step_fails_to_take_it_away() {
    for command in [
        "mv f x; mv x f",
        "mv f x; sleep .003; mv x f",
        "mv f x; sleep .3; mv x f",
        "rmdir f",
    ] {
        let s = &Scratch::new();
        let before = prepare(s, "echo old > f");
        let agent = format!(
            "import subprocess, time
file = open('f', 'r+')
subprocess.call(['bash', '-c', '{command}'])
time.sleep(1.5)
file.write('new')"
        );
        s.run(["python3", "-c", &agent]).output().expect_code(0);
        assert_eq!(s.read("f"), "new\n");
        undo(s, &["--to", "1h"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn helpers_lose_nothing_to_a_crowd_or_to_a_folder_that_moves() {
    let crowd = "import os, threading
start = threading.Barrier(300)
def remove(n):
    start.wait()
    for m in range(4): os.remove(f'd{n % 25}/{n // 25 * 4 + m}')
for n in range(300): threading.Thread(target=remove, args=[n]).start()";
    let moves = "import os
for n in range(25):
    folder = os.open(f'd{n}', os.O_RDONLY)
    for part in range(4):
        if not os.fork():
            for m in range(part, 48, 4): os.open(str(m), os.O_WRONLY | os.O_TRUNC, dir_fd=folder)
            os._exit(0)
    os.rename(f'd{n}', f'e{n}')
    for part in range(4): os.wait()";
    for agent in [crowd, moves] {
        let s = &Scratch::new();
        let before = prepare(
            s,
            "mkdir d{0..24}; for f in d{0..24}/{0..47}; do echo $f >$f; done",
        );
        let run = s.bash(r#"ulimit -n 256; execgate run -- python3 -c "$AGENT""#);
        let run = run.env("AGENT", agent).env("EXECGATE_HELPERS", "2");
        run.output().expect_code(0);
        assert!(!s.path("d0/0").exists());
        undo(s, &["--to", "1h"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn calls_that_race_a_rename_are_kept_as_what_they_do() {
    let threads = |one: &str, other: &str| {
        format!(
            "python3 -c 'import contextlib, os, threading
def attempt(work, *arguments):
    with contextlib.suppress(OSError): return work(*arguments) or True
def write(path, flags):
    with open(os.open(path, os.O_WRONLY | os.O_TRUNC | flags), \"w\") as file: file.write(\"new\")
def one():
    for n in range(60): {one}
def other():
    for n in range(60): {other}
for work in [one, other]: threading.Thread(target=work).start()'"
        )
    };
    let rename = r#"attempt(os.rename, f"d/f{n}", f"d/g{n}")"#;
    let commands = [
        "ls d/* | xargs -P3 -n9 rm -f & for n in {1..8}; do mv d e; mv e d; done; wait; rm -f d/f0"
            .into(),
        threads(
            r#"any(attempt(write, f"d/g{n}", 0) for _ in range(2000))"#,
            rename,
        ),
        threads(r#"write(f"d/g{n}", os.O_CREAT)"#, rename),
        threads(r#"write(f"d/f{n}", os.O_CREAT)"#, rename),
        threads(r#"write(f"d/f{n}", os.O_CREAT)"#, r#"os.remove(f"d/f{n}")"#),
        threads(
            r#"any(attempt(write, f"link{n}", 0) for _ in range(2000))"#,
            r#"os.symlink(f"d/f{n}", f"link{n}")"#,
        ),
        threads(
            r#"any(attempt(os.rename, f"new{n}", f"d/f{n}") for _ in range(2000))"#,
            r#"write(f"new{n}", os.O_CREAT)"#,
        ),
        format!(
            "for n in {{0..59}}; do mkdir v$n; ln -s v$n way$n; ln -s d next$n; done; {}",
            threads(
                r#"write(f"way{n}/f{n}", os.O_CREAT)"#,
                r#"os.rename(f"next{n}", f"way{n}")"#
            )
        ),
    ];
    let setup = "mkdir d; for n in {0..59}; do echo old $n >d/f$n; done";
    let rows = commands
        .each_ref()
        .map(|command: &String| (setup, &**command));
    each_backend(|s| super::expect_undone(s, &rows));
}

#[test]
fn a_move_stays_whole_when_its_file_is_left_open() {
    let s = &Scratch::new();
    let before = prepare(s, "seq 200000 >log; mkfifo ../end");
    let changes = step(
        s,
        "(exec 3>>log; : >../ready; read <../end) & until [ -e ../ready ]; do :; done; mv log moved",
    );
    assert_eq!(
        (&changes["moved"], &changes["unkept"]),
        (&1.into(), &0.into())
    );
    s.bash("echo >../end").output().expect_code(0);
    wait_until("the job has ended", || s.processes().is_empty());
    undo(s, &["--to", "1h"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_call_that_waited_for_a_yes_keeps_what_has_come_meanwhile() {
    let s = &Scratch::new();
    let approver = s.write_program(
        "../approver",
        format!(
            "#!/bin/sh\ncd {}\n: >asked\nuntil [ -e moved ]; do sleep .01; done",
            s.root().display()
        ),
    );
    s.policy(&format!(
        "version = 1
files.protect = ['**/a']
actions.'protect:*' = 'ask'
approvals.command = [{approver:?}]"
    ));
    let before = prepare(s, "echo a >a; echo c >c");
    let other = "until [ -e ../asked ]; do sleep .01; done; mv c b; : >../moved";
    step(
        s,
        &format!("python3 -c 'import os; os.rename(chr(97), \"b\")' & {other}; wait"),
    );
    assert_eq!(s.read("b"), "a\n");
    undo(s, &[]).expect_code(0);
    expect_as(&before, s);
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn a_write_on_an_overlay_is_the_steps_own_though_the_inode_changes() {
        let s = &Scratch::new();
        prepare(
            s,
            "mkdir lower upper work over; echo old >lower/f; ln lower/f lower/g",
        );
        let script = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr none over; cd over
        execgate exec -c 'echo new >f'; cat f; execgate undo >&2; cat f";
        s.command("unshare")
            .args(["-rm", "bash", "-c", script])
            .output()
            .expect_stdout("new\nold\n");
    }
}
