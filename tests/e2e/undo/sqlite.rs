//! A SQLite file with its `-wal`, `-shm` and `-journal` is kept and restored as one.

use execgate_tests::{Scratch, wait_until};

use super::{prepare, redo, step_in, undo};

/// Holds the database open, and runs each statement that arrives in a FIFO.
const SERVER: &str = "import sqlite3
db = sqlite3.connect('db', isolation_level=None)
while (request := open('../requests').read().strip()) != 'stop':
    db.execute(request).fetchall()
    open('../replies', 'w').close()
db.close()";

/// Changes rows in transactions that outgrow the cache, and kills itself after so much work.
const WRITER: &str = "import itertools, os, signal, sqlite3, sys
mode, limit, work = sys.argv[1], int(sys.argv[2]), itertools.count()
db = sqlite3.connect('db', isolation_level=None)
db.executescript(f'pragma journal_mode={mode}; pragma cache_size=2; pragma synchronous=off')
db.execute('pragma wal_autocheckpoint=40')
db.set_progress_handler(lambda: next(work) == limit and os.kill(os.getpid(), signal.SIGKILL), 100)
for n in range(1000):
    db.execute('update t set text = hex(randomblob(60)) where id % 3 = ?', [n % 3])
    db.execute('insert into t(text) select hex(randomblob(60)) from t limit 50')";

fn with_database(mode: &str) -> Scratch {
    let s = Scratch::new();
    s.block(&[]);
    s.write("../server.py", SERVER);
    s.write("../writer.py", WRITER);
    let fill = format!(
        "pragma journal_mode={mode}; create table t(id integer primary key, text);
        create index by_text on t(text);
        insert into t select value, hex(randomblob(60)) from generate_series(1, 1000)"
    );
    prepare(
        &s,
        &format!("mkfifo ../requests ../replies; sqlite3 db '{fill}'"),
    );
    s
}

/// The verdict of `integrity_check`, the number of rows and their checksum. It reads a copy, since
/// opening a database can change it.
fn contents(s: &Scratch) -> String {
    let script = "cd $(mktemp -d); cp $OLDPWD/db* .; exec 2>&1
        sqlite3 db 'pragma integrity_check' 'select count(*) from t'
        sqlite3 db 'select * from t' | cksum";
    s.bash(script).output().stdout
}

#[track_caller]
fn sound_contents(s: &Scratch) -> String {
    let contents = contents(s);
    assert!(contents.starts_with("ok\n"), "{contents}");
    contents
}

fn request(statement: &str) -> String {
    format!("echo '{statement}' > ../requests; cat ../replies")
}

#[test]
fn a_writer_that_is_killed_at_any_point_is_taken_back_in_every_journal_mode() {
    let mut random = fastrand::Rng::with_seed(1);
    for mode in ["delete", "truncate", "persist", "wal", "memory", "off"] {
        let s = &with_database(mode);
        let start = sound_contents(s);
        let mut crash = || {
            let command = format!("python3 -S ../writer.py {mode} {}", random.u32(150..1500));
            (s.exec(&command).args(["--task", "t"]).output(), command)
        };
        for _ in 0..2 {
            let (killed, command) = crash();
            assert!(killed.expect_code(137).json()["changes"].is_object());
            let crashed = contents(s);
            undo(s, &[]).expect_code(0);
            assert_eq!(contents(s), start, "{command}");
            redo(s).expect_code(0);
            assert_eq!(contents(s), crashed, "{command}");
            undo(s, &["--keep-new"]).expect_code(0);
            assert_eq!(contents(s), start, "{command}");
        }
        // The second writer recovers from the first one's crash, and a person from the second's.
        let commands = [crash().1, crash().1];
        s.bash("sqlite3 db 'select count(*) from t'").output();
        let force = (mode != "wal").then_some("--force");
        undo(s, &Vec::from_iter(["--task", "t"].into_iter().chain(force))).expect_code(0);
        assert_eq!(contents(s), start, "{commands:?}");
    }
}

#[test]
fn an_old_file_never_lies_under_a_new_wal() {
    let writer = "python3 -c \"import os, sqlite3
db = sqlite3.connect('db', isolation_level=None)
db.executescript('''delete from t where id % 2; pragma wal_checkpoint(truncate);
    update t set text = hex(randomblob(200)) where id < 300''')
os.kill(os.getpid(), 15)\"";
    for options in [&[][..], &["db"], &["db-wal"], &["--keep-new"]] {
        let s = &with_database("wal");
        let start = sound_contents(s);
        s.exec(writer).output().expect_code(143);
        undo(s, options).expect_code(0);
        assert_eq!(contents(s), start, "{options:?}");
    }
}

#[test]
fn a_database_that_an_outsider_holds_is_left_alone_and_later_goes_back_whole() {
    let s = &with_database("wal");
    let server = s.command("python3").arg("../server.py").start();
    prepare(s, &request("update t set text = id where id < 100"));
    let start = sound_contents(s);
    step_in(s, "t", "sqlite3 db 'delete from t where id % 2'");
    let deleted = sound_contents(s);
    for options in [&[][..], &["--force"]] {
        undo(s, options)
            .expect_code(1)
            .expect_stdout(&server.pid().to_string());
        assert_eq!(contents(s), deleted);
    }
    prepare(s, "echo stop > ../requests");
    server.finish().expect_code(0);
    undo(s, &[]).expect_code(0);
    assert_eq!(contents(s), start);
    redo(s).expect_code(0);
    assert_eq!(contents(s), deleted);
}

#[test]
fn a_checkpoint_is_no_later_change_and_a_new_row_is_one() {
    let changes = [
        "delete from t where id % 2",
        "insert into t(text) select randomblob(6000) from t",
        "delete from t where id > 9; vacuum",
        "update t set text = id; pragma wal_checkpoint(restart); delete from t where id = 1",
        "pragma cache_size=2; delete from t where id = 2; begin; update t set text = randomblob(900); rollback",
    ];
    let checkpoint = "pragma wal_checkpoint(truncate)";
    for (first, second) in changes.iter().zip(changes.iter().rev()) {
        for later in ["select 1", checkpoint, "insert into t(text) values (1)"] {
            let s = &with_database("wal");
            let server = s.command("python3").arg("../server.py").start();
            prepare(s, &request("update t set text = id where id < 100"));
            let start = sound_contents(s);
            step_in(s, "t", &format!("sqlite3 db '{first}'"));
            prepare(s, &request(checkpoint));
            step_in(
                s,
                "t",
                &format!("sqlite3 db '{second}; delete from t where id = 4'"),
            );
            prepare(s, &format!("{}; echo stop > ../requests", request(later)));
            server.finish().expect_code(0);
            let (end, is_change) = (sound_contents(s), later.starts_with("insert"));
            undo(s, &["--task", "t"]).expect_code(is_change.into());
            let expected = if is_change { end } else { start };
            assert_eq!(contents(s), expected, "{first}, {second}, {later}");
        }
    }
}

/// As a server that is killed would, it leaves a `-wal`.
const UNCLEAN: &str = "sqlite3 db '.dbconfig no_ckpt_on_close on' 'delete from t where id > 900'";
const LOOK: &str = "sqlite3 db 'select count(*) from t'";

#[test]
fn every_verb_sees_the_rows_and_not_the_checkpoint() {
    let s = &with_database("wal");
    let said = |args: &[&str]| s.execgate(args).output().expect_code(0).stdout;
    let server = s.command("python3").arg("../server.py").start();
    prepare(s, &request("delete from t where id > 900"));
    step_in(s, "t", "sqlite3 db 'delete from t'");
    prepare(s, "echo stop > ../requests");
    server.finish().expect_code(0);

    assert!(said(&["changes", "db"]).contains("delete from t"));
    let old = "execgate show db > ../old; sqlite3 ../old 'pragma integrity_check' 'select count(*) from t'";
    assert_eq!(s.bash(old).output().stdout, "ok\n900\n");
    let report = said(&["report"]);
    assert!(
        report.contains("Lost: 1") && !report.contains("--force"),
        "{report}"
    );
    undo(s, &[]).expect_code(0);
    assert_eq!(s.bash(LOOK).output().stdout, "900\n");
    assert!(!said(&["report"]).contains("Lost: "));
    redo(s).expect_code(0);
    assert_eq!(s.bash(LOOK).output().stdout, "0\n");
}

#[test]
fn a_copy_of_a_database_does_not_make_it_the_tasks_own() {
    let s = &with_database("wal");
    for command in ["cp db copy", "sqlite3 db 'delete from t'", "rm copy"] {
        step_in(s, "t", command);
    }
    s.execgate(["report"]).output().expect_stdout("Lost: 1");
}

#[test]
fn the_report_knows_whose_rows_were_in_the_wal() {
    let make = "sqlite3 new 'pragma journal_mode=wal; create table t(id)'";
    let add = "sqlite3 new '.dbconfig no_ckpt_on_close on' 'insert into t values (1)'";
    let restore = "rm db*; cp copy db; rm copy";
    // A person runs what follows a `!`.
    for (commands, is_lost) in [
        (&[make, &format!("!{add}"), "rm new*"][..], true),
        (
            &[make, add, "!sqlite3 new 'select * from t'", "rm new*"],
            false,
        ),
        (&[UNCLEAN, "!execgate undo", "rm db"], true),
        (&["cp db copy", UNCLEAN, restore], false),
    ] {
        let s = &with_database("wal");
        for command in commands {
            match command.strip_prefix('!') {
                Some(own) => drop(prepare(s, own)),
                None => drop(step_in(s, "t", command)),
            }
        }
        let report = s.execgate(["report"]).output().expect_code(0);
        assert_eq!(
            report.stdout.contains("Lost: "),
            is_lost,
            "{commands:?}: {report}"
        );
    }
}

#[test]
fn going_back_passes_a_write_that_was_undone() {
    let s = &with_database("wal");
    let start = sound_contents(s);
    step_in(s, "t", UNCLEAN);
    undo(s, &[]).expect_code(0);
    step_in(s, "t", &UNCLEAN.replace("900", "800"));
    undo(s, &["--to", "1h"]).expect_code(0);
    assert_eq!(contents(s), start);
}

#[test]
fn a_long_step_does_not_bring_back_damage_from_before_its_own_write() {
    for (file, damage, write) in [
        (
            "db",
            "sqlite3 db 'delete from t'",
            "sqlite3 db 'insert into t(text) values (1)'",
        ),
        ("text", "echo damaged >text", "echo more >>text"),
    ] {
        let s = &with_database("wal");
        prepare(s, &format!("seq 9 >text; cp {file} ../good; mkfifo ../go"));
        let long = s.exec(&format!("echo >log; : >../up; read <../go; {write}"));
        let long = long.args(["--task", "long"]).start();
        wait_until("it has begun", || s.root().join("up").exists());
        step_in(s, "t", damage);
        prepare(s, "echo >../go");
        long.finish().expect_code(0);
        prepare(s, &format!("cp ../good {file}"));
        undo(s, &["--task", "long"]).expect_code(1);
        s.bash(&format!("cmp ../good {file}"))
            .output()
            .expect_code(0);
    }
}

#[test]
fn a_query_loses_nothing() {
    let s = &with_database("wal");
    prepare(s, UNCLEAN);
    step_in(s, "t", LOOK);
    let report = s.execgate(["report"]).output().expect_code(0);
    assert!(
        !report.stdout.contains("Lost: ") && !report.stdout.contains("Made and changed"),
        "{report}"
    );
}

#[test]
fn a_moved_database_goes_back_after_someone_has_opened_it() {
    for then in ["true", "sqlite3 db 'create table other(x)'"] {
        for (statement, options, rows) in [
            ("select 1 from t", &[][..], "900\n"),
            ("delete from t where id > 7", &["--force"], "7\n"),
        ] {
            let s = &with_database("wal");
            prepare(s, UNCLEAN);
            step_in(s, "t", &format!("mkdir old; mv db* old; {then}"));
            prepare(s, &format!("sqlite3 old/db '{statement}'"));
            undo(s, options).expect_code(0);
            assert_eq!(s.bash(LOOK).output().stdout, rows, "{then}");
        }
    }
}

#[test]
fn a_job_goes_back_after_the_command_that_shared_its_database() {
    for mode in ["wal", "delete"] {
        let s = &with_database(mode);
        let start = sound_contents(s);
        let job = s.exec("python3 ../server.py &").args(["--task", "t"]);
        job.output().expect_code(0);
        prepare(s, &request("delete from t where id > 900"));
        step_in(s, "t", "sqlite3 db 'update t set text = 9'");
        s.execgate(["jobs", "kill", "--task", "t"])
            .output()
            .expect_code(0);
        wait_until("the job has ended", || s.processes().is_empty());
        undo(s, &[]).expect_code(0);
        assert!(contents(s).starts_with("ok\n900\n"), "{mode}");
        undo(s, &["--task", "t"]).expect_code(0);
        assert_eq!(contents(s), start, "{mode}");
    }
}

#[test]
fn rows_that_an_earlier_commands_server_deleted_come_back_once_it_has_stopped() {
    for mode in ["wal", "delete"] {
        let s = &with_database(mode);
        let start = sound_contents(s);
        let started = s
            .exec("python3 ../server.py &")
            .args(["--task", "t"])
            .output()
            .json();
        let job = started["job_id"].as_str().unwrap();
        step_in(s, "t", &request("delete from t"));
        let deleted = sound_contents(s);
        for options in [&[][..], &["--task", "t"], &["--task", "t", "--force"]] {
            let refused = undo(s, options).expect_code(1);
            let names = |name| refused.stdout.contains(name);
            assert!(names(job) || names("server.py"), "{refused}");
            assert_eq!(contents(s), deleted);
        }
        s.execgate(["jobs", "kill", job]).output().expect_code(0);
        wait_until("the job has ended", || s.processes().is_empty());
        undo(s, &["--task", "t"]).expect_code(0);
        assert_eq!(contents(s), start);
    }
}

#[test]
fn a_database_that_is_deleted_under_a_busy_server_comes_back_sound() {
    let server = "import os, sqlite3
db = sqlite3.connect('db', isolation_level=None)
db.executescript('pragma synchronous=off; pragma wal_autocheckpoint=100')
add = lambda: [db.execute('insert into t(text) values (hex(randomblob(60)))') for _ in range(300)]
add(); open('../up', 'w').close()
while os.path.exists('db'): add()
add(); db.close()";
    for limit in ["", "max_copy_bytes = 1000"] {
        for order in ["db db-shm db-wal", "db-wal db-shm db"] {
            let s = &with_database("wal");
            s.policy(&format!("version = 1\n[undo]\n{limit}"));
            prepare(
                s,
                "sqlite3 db 'create table large as select randomblob(9000000)'",
            );
            let running = s.command("python3").args(["-c", server]).start();
            wait_until("the server works", || s.root().join("up").exists());
            step_in(s, "t", &format!("rm {order}"));
            running.finish().expect_code(0);
            undo(s, &["--task", "t", "--force"]).expect_code(0);
            assert!(
                contents(s).starts_with("ok\n"),
                "{limit}, {order}: {}",
                contents(s)
            );
        }
    }
}

#[test]
fn a_database_that_is_deleted_in_a_transaction_comes_back_sound() {
    let s = &with_database("delete");
    let (before, writer) = (
        contents(s),
        "import os, sqlite3, time
db = sqlite3.connect('db'); db.execute('update t set text = hex(randomblob(60))')
open('../up', 'w').close()
while os.path.exists('db-journal'): time.sleep(.01)
try: db.execute('insert into t(text) select text from t'); db.commit()
except sqlite3.OperationalError: pass",
    );
    let running = s.command("python3").args(["-c", writer]).start();
    wait_until("it has begun", || s.root().join("up").exists());
    step_in(s, "t", "rm db db-journal");
    running.finish().expect_code(0);
    undo(s, &[]).expect_code(0);
    assert_eq!(contents(s), before);
}

#[test]
fn a_busy_database_is_sound_after_a_write_or_a_move_is_forced_back() {
    let server = "import os, sqlite3, time
db = sqlite3.connect('db', isolation_level=None, timeout=60); db.execute('pragma synchronous=off')
while not os.path.exists('../stop'):
    db.executescript('begin; insert into t(text) select text from t limit 20; update t set text = random() where id % 50 = 1; commit')
    open('../up', 'w').close(); time.sleep(.002)";
    for (mode, command) in [
        ("delete", "exec 3<>db"),
        ("wal", "exec 3<>db"),
        ("wal", "mv db old"),
    ] {
        let s = &with_database(mode);
        prepare(
            s,
            "sqlite3 db 'create table large as select randomblob(9000000)'",
        );
        let running = s.command("python3").args(["-c", server]).start();
        wait_until("the server works", || s.root().join("up").exists());
        step_in(s, "t", &format!("{command}; sleep .3"));
        s.write("../stop", "");
        running.finish().expect_code(0);
        undo(s, &["--force"]).expect_code(0);
        assert!(
            contents(s).starts_with("ok\n"),
            "{mode}, {command}: {}",
            contents(s)
        );
    }
}

#[test]
fn rows_stay_when_only_a_mode_goes_back() {
    for mode in ["delete", "wal"] {
        let s = &with_database(mode);
        step_in(s, "t", "chmod 600 db");
        prepare(
            s,
            "sqlite3 db '.dbconfig no_ckpt_on_close on' 'delete from t where id > 7'",
        );
        undo(s, &[]).expect_code(0);
        assert!(contents(s).starts_with("ok\n7\n"), "{}", contents(s));
    }
}
