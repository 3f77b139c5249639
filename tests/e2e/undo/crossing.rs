//! Commands that run side by side, and change the same files in turn.

use execgate_tests::{Scratch, wait_until};

use super::{
    all_files, changes, expect_as, expect_undone, id_of, pause_like_a_person, prepare, step, undo,
};

/// Runs `between` while `outer` waits at its word `pause`: under one supervisor, and under two.
fn cross(setup: &str, outer: &str, between: &str, check: impl Fn(&[String])) {
    let outer = format!("pause() {{ : >../paused; read <../go; }}; {outer}");
    let between = format!("until [ -e ../paused ]; do sleep .01; done; sleep .05; {between}");
    let agent = "import subprocess, sys, time
outer = subprocess.Popen(['bash', '-c', sys.argv[1]])
subprocess.check_call(['bash', '-c', sys.argv[2]])
time.sleep(1.5)
open('../go', 'w').write('\\n')
sys.exit(outer.wait())";
    for is_shared in [true, false] {
        let s = &Scratch::new();
        let before = prepare(s, &format!("mkfifo ../go; {setup}"));
        if is_shared {
            s.run(["python3", "-c", agent, &outer, &between])
                .output()
                .expect_code(0);
        } else {
            let running = s.exec(&outer).start();
            s.exec(&between).output().expect_code(0);
            pause_like_a_person();
            s.bash("echo >../go").output().expect_code(0);
            running.finish().expect_code(0);
        }
        wait_until("all has ended", || s.processes().is_empty());
        check(&all_files(s, &changes(s)));
        undo(s, &["--to", "1h"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn work_in_a_moved_folder_goes_back_in_its_order() {
    let setup = "mkdir -p a/deep; for f in other a/1 a/2 a/deep/3; do echo $f >$f; done";
    for (outer, between) in [
        ("mv a z; pause; rm -r z", "echo y >z/1; echo n >z/new"),
        ("mv a z; pause; rm -r z", "rm z/2"),
        ("mv a z; pause; mv y a", "mv z y; rm y/1"),
        ("mkdir b; mv a z; mv b y; pause; rm -r y z", "echo y >z/1"),
        ("mv a z; pause; mv z y", "echo y >z/deep/3"),
        ("mv a z; pause; echo y >a/1", "mv z a"),
        ("mv other a/4; pause; rm -r z", "mv a z"),
        ("mkdir z; pause; mv z y", "mv -T a z"),
        ("mkdir z; pause; mv z y", "cp other z"),
        ("mv other a/4; pause; echo y >a/4", "echo n >other"),
        ("echo y >a/1; pause; mv z a", "mv a z"),
        ("echo y >a/1; pause; mv a y", "mv a z; mkdir a"),
        ("mv a z; mkdir a; pause; echo y >a/1", "mv a y; mkdir a"),
    ] {
        cross(setup, outer, between, |_| {});
    }
}

#[test]
fn a_move_that_failed_is_not_taken_for_a_later_one() {
    let moves = "python3 -c \"import ctypes, threading
rename = ctypes.CDLL(None).rename
for to in b'd', b'e':
    one = threading.Thread(target=rename, args=(b'f', to)); one.start(); one.join()\"";
    let setup = "mkdir d f; echo 1 >d/a; echo 2 >f/a";
    expect_undone(
        &Scratch::new(),
        &[(setup, moves), (setup, "mv -T f d; mv -T f e")],
    );
}

#[test]
fn a_step_takes_no_writes_back_of_one_that_it_outlasted() {
    let s = &Scratch::new();
    let before = prepare(s, "mkfifo ../a ../b; seq 3 >log");
    let [first, second] = ["a", "b"].map(|name| {
        let writer = s
            .exec(&format!(
                "exec 3>>log; echo {name} >&3; read <../{name}; echo {name} >&3"
            ))
            .start();
        wait_until("it has written", || s.read("log").contains(name));
        pause_like_a_person();
        writer
    });
    for (name, writer) in [("a", first), ("b", second)] {
        s.bash(&format!("echo >../{name}")).output().expect_code(0);
        writer.finish().expect_code(0);
        pause_like_a_person();
    }
    undo(s, &[])
        .expect_code(1)
        .expect_stdout("wrote to it meanwhile");
    undo(s, &["--to", "1h"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_shared_log_goes_back_when_its_writer_ends_right_after_its_deletion() {
    let s = &Scratch::new();
    let before = prepare(s, "mkfifo ../go ../end; seq 3 >log");
    let writer = s
        .exec("exec 3>>log; read <../go; echo a >&3; read <../end")
        .start();
    wait_until("the log is kept", || s.state().join("steps").exists());
    pause_like_a_person();
    step(s, "echo b >>log; echo >../go");
    pause_like_a_person();
    step(s, "rm log; echo >../end");
    writer.finish().expect_code(0);
    undo(s, &["--to", "1h"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn two_commands_that_take_turns_at_random_go_back_whole() {
    let agent = "import subprocess, sys
loop = 'while read line; do eval \"$line\"; echo; done'
shells = [subprocess.Popen(['bash', '-c', loop], stdin=-1, stdout=-1, text=True) for _ in 'ab']
for turn in sys.argv[1:]:
    shell = shells[int(turn[0])]
    print(turn[1:], file=shell.stdin, flush=True)
    shell.stdout.readline()
for shell in shells: shell.communicate()";
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let turns = Vec::from_iter((0..12).map(|number| {
            let [file, other] = [(); 2].map(|()| {
                random
                    .choice(["a", "b", "d/a", "d/b", "e/a", "f/a"])
                    .unwrap()
            });
            let [folder, place] = [(); 2].map(|()| random.choice(["d", "e", "f", "d/d"]).unwrap());
            let turn = random.choice([
                format!("echo {number} >{file}"),
                format!("echo {number} >>{file}"),
                format!("sed -i s/^/{number}/ {file}"),
                format!("rm {file}"),
                format!("mv -T {file} {other}"),
                format!("mv -T {folder} {place}"),
                format!("mkdir {folder}"),
                format!("rm -r {folder}"),
            ]);
            format!("{} {}", random.u8(0..2), turn.unwrap())
        }));
        let s = &Scratch::new();
        let before = prepare(
            s,
            "mkdir d e; for f in a b d/a d/b e/a; do echo $f >$f; done",
        );
        let words = ["python3", "-c", agent]
            .into_iter()
            .chain(turns.iter().map(String::as_str));
        s.run(words).output().expect_code(0);
        println!("{turns:?}");
        undo(s, &["--to", "1h"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn steps_that_had_one_file_open_go_back_together() {
    for setup in ["echo x >other", "seq 9 >log", "seq 200000 >log"] {
        for (outer, between) in [
            ("exec 3>>log; echo a >&3; pause; echo a >&3", "echo b >>log"),
            (
                "exec 3>>log; echo a >&3; pause; echo a >>log",
                "echo b >>log",
            ),
            ("echo a >>log; pause", ": >log"),
            ("exec 3>>log; echo a >&3; pause; echo a >&3", ": >log"),
        ] {
            cross(setup, outer, between, |_| {});
        }
    }
}

#[test]
fn a_step_goes_back_after_the_one_that_ran_within_it() {
    for setup in ["true", "seq 9 >log", "seq 200000 >log"] {
        let s = &Scratch::new();
        let before = prepare(s, &format!("mkfifo ../go; {setup}"));
        let outer = s.exec("exec 3>>log; echo a >&3; : >../up; read <../go");
        let outer = outer.args(["--task", "outer"]).start();
        wait_until("it has written", || s.root().join("up").exists());
        super::step_in(s, "inner", "echo b >>log");
        s.bash("echo >../go").output().expect_code(0);
        outer.finish().expect_code(0);
        for task in ["inner", "outer"] {
            undo(s, &["--task", task]).expect_code(0);
        }
        expect_as(&before, s);
    }
}

#[test]
fn a_log_that_is_deleted_under_its_writer_goes_back() {
    for setup in ["echo x >other", "seq 9 | tee log other"] {
        for ending in [
            "rm log other",
            "sed -i 1d log",
            "exec 3>&-; sleep .5; mv log old",
        ] {
            let outer = format!("exec 3>>log; echo a >&3; pause; echo a >&3; {ending}");
            cross(setup, &outer, "echo b >>log", |_| {});
        }
        for between in ["rm log other", "sed -i 1d log"] {
            cross(
                setup,
                "exec 3>>log; echo a >&3; pause; echo a >&3",
                between,
                |_| {},
            );
        }
    }
}

#[test]
fn a_file_that_gets_a_new_name_by_a_link_is_not_new() {
    let s = &Scratch::new();
    let before = prepare(s, "echo old >a");
    pause_like_a_person();
    step(s, "echo new >>a");
    step(s, "ln a b; rm a");
    undo(s, &["--to", "1h"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn steps_that_shared_a_database_go_back_together() {
    let server = "python3 -c \"import sqlite3, sys
db = sqlite3.connect('db', isolation_level=None)
db.execute('insert into t values (2)')
open('../paused', 'w'); open('../go').read()
db.execute('insert into t values (3)'); db.close()\"";
    for mode in ["wal", "delete"] {
        let setup = format!(
            "sqlite3 db 'pragma journal_mode={mode}; create table t(n); insert into t values (1)'"
        );
        let killed = server.replace("db.close()", "import os; os._exit(0)");
        for server in [server, &killed] {
            cross(&setup, server, "sqlite3 db 'delete from t'", |_| {});
        }
    }
}

#[test]
fn a_servers_step_takes_no_earlier_steps_writes_back_with_it() {
    let s = &Scratch::new();
    prepare(
        s,
        "mkfifo ../go; sqlite3 db 'pragma journal_mode=wal; create table t(n)'",
    );
    let server = "import sqlite3
db = sqlite3.connect('db'); db.execute('select * from t'); open('../ready', 'w'); open('../go').read(); db.close()";
    s.write("../server.py", server);
    step(
        s,
        "python3 ../server.py >/dev/null 2>&1 & until [ -e ../ready ]; do sleep .01; done",
    );
    pause_like_a_person();
    let good = step(s, "sqlite3 db 'insert into t values (1)'");
    s.execgate(["mark", "good"]).output().expect_code(0);
    step(s, "sqlite3 db 'insert into t values (2)'");
    s.bash("echo >../go").output().expect_code(0);
    wait_until("all has ended", || s.processes().is_empty());
    let named = format!("step {} wrote to it meanwhile", id_of(&good));
    undo(s, &["--to", "good"])
        .expect_code(1)
        .expect_stdout(&named);
    undo(s, &["--to", "1h"])
        .expect_code(0)
        .expect_stdout("db open, so what anyone else wrote");
    s.bash("sqlite3 db 'select count(*) from t'")
        .output()
        .expect_stdout("0");
}

#[test]
fn another_commands_process_is_not_left_running_by_this_one() {
    let s = &Scratch::new();
    prepare(s, "mkfifo ../go ../ready; echo x | tee log notes");
    let agent = "import subprocess
first = subprocess.Popen(['bash', '-c', 'read <../go; (echo >../ready; read <../go) >>log; :'])
subprocess.run(['bash', '-c', 'echo >../go; read <../ready; rm notes; echo b >>log'])
subprocess.run(['bash', '-c', 'sleep .2; echo >../go'])
first.wait()";
    s.run(["python3", "-c", agent]).output().expect_code(0);
    assert!(changes(s).iter().all(|step| step["actor"] == "command"));
}

#[test]
fn going_back_twice_keeps_a_file_that_was_written_after_its_deletion() {
    let s = &Scratch::new();
    prepare(s, "seq 3 >data");
    s.bash("exec 3>>data; execgate exec -c 'rm data' 3>&-; echo 4 >&3")
        .output()
        .expect_code(0);
    for _ in 0..2 {
        undo(s, &["--to", "1h"]);
        assert_eq!(s.read("data"), "1\n2\n3\n4\n");
    }
}

#[test]
fn a_file_that_is_taken_from_its_writer_is_not_put_down_to_that() {
    let outer = "exec 3>>logs/log; echo a >&3; pause; echo b >&3";
    for lines in [2, 200_000] {
        for between in ["mv logs/log logs/log.1", "mv logs old"] {
            cross(
                &format!("mkdir logs; seq {lines} >logs/log"),
                outer,
                between,
                |files| {
                    let is_lost =
                        |file: &String| file.contains("deleted") || file.contains("unkept");
                    assert!(!files.iter().any(is_lost), "{between}: {files:?}");
                },
            );
        }
    }
    cross(
        "mkdir logs; seq 200000 >logs/log",
        "exec 3>>logs/log; echo a >&3; pause",
        "rm -r logs",
        |files| {
            let deleted = files.iter().filter(|file| file.contains("deleted"));
            assert_eq!(Vec::from_iter(deleted), ["deleted logs/log"]);
        },
    );
}

/// Starts `server` in the background, runs `commands`, stops the server, and takes it all back.
fn around_server(setup: &str, server: &str, commands: &[&str], check: impl Fn(&Scratch)) {
    let s = &Scratch::new();
    let before = prepare(s, setup);
    s.write("../server.py", server);
    let start =
        "python3 ../server.py >>log 2>&1 & echo $! >../pid; until [ -e ../up ]; do sleep .01; done";
    let stop = "p=$(<../pid); kill $p; while kill -0 $p; do sleep .01; done 2>&-";
    let agent = "import subprocess, sys, time
for text in sys.argv[1:]: subprocess.run(['bash', '-c', text]); time.sleep(.5)";
    let words = [&["python3", "-c", agent, start], commands, &[stop]].concat();
    s.run(words).output().expect_code(0);
    check(s);
    undo(s, &["--to", "1h"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_busy_servers_log_goes_back_after_it_was_rotated() {
    let server = "import time
open('../up', 'w').close()
for line in range(9000): print(line, flush=True); time.sleep(.005)";
    for commands in [
        &["mv log log.1"][..],
        &["mv log log.1", "mv log.1 log.2", "gzip -f log.2"],
        &["echo mark >>log; rm log"],
        &["echo mark >>log; mv log log.1"],
    ] {
        around_server("seq 3 >log", server, commands, |_| {});
    }
}

#[test]
fn a_database_that_is_deleted_under_its_server_goes_back() {
    let server = "import signal, sqlite3, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
db = sqlite3.connect('db'); db.execute('insert into t values (2)'); db.commit()
open('../up', 'w').close(); time.sleep(60)";
    let setup = "sqlite3 db 'pragma journal_mode=wal; create table t(n)'";
    for command in [
        "rm db*",
        "rm db",
        "kill $(<../pid); rm db*",
        "rm db*; kill -9 $(<../pid)",
        &format!("rm db*; {setup}"),
    ] {
        around_server(setup, server, &[command], |s| {
            let files = all_files(s, &changes(s));
            assert!(
                !files.iter().any(|it| it.contains("unkept")),
                "{command}: {files:?}"
            );
        });
    }
}

#[test]
fn each_open_file_of_one_deletion_is_looked_at() {
    let outer = "exec 3>>a 4>>b; echo a >&4; pause; rm a b other";
    cross("echo x >other", outer, "echo b >>b", |_| {});
}

#[test]
fn the_start_of_a_file_is_shown_wherever_that_has_gone() {
    let s = &Scratch::new();
    prepare(s, "mkdir d; seq 200000 >d/big");
    let (old, first) = (s.read("d/big"), step(s, "echo x >>d/big"));
    for command in ["mv d/big d/old", "mv d e", "gzip e/old"] {
        step(s, command);
        let shown = s.execgate(["show", "d/big", "--step", id_of(&first)]);
        assert!(shown.output().expect_code(0).stdout == old, "{command}");
    }
}
