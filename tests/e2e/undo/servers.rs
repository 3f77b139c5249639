//! Real PostgreSQL and Redis are sound after every form of undo, running or stopped.

mod needs_toolchain {
    use execgate_tests::{Running, Scratch, quote, wait_until};

    use super::super::{
        Picture, changes_with, id_of, picture, prepare, redo, step_in, undo, unprivileged,
    };

    /// Shell text for one kind of server. Its files are in `data`, and its socket in `$TMPDIR`.
    struct Server {
        /// Makes `data`, with [`FIRST_ROWS`] rows.
        create: &'static str,
        daemon: &'static str,
        foreground: &'static str,
        is_ready: &'static str,
        /// Brings it to [`ALL_ROWS`] rows, and has them written to the disk.
        fill: &'static str,
        stop: &'static str,
        /// Checks the files of a stopped server.
        check_files: &'static str,
        /// Checks a running server, and prints the number of rows.
        check_rows: &'static str,
        /// One in so many forms of undo is tried in each test, so that a slow server takes turns.
        stride: usize,
    }

    const FIRST_ROWS: Option<u32> = Some(1000);
    const ALL_ROWS: Option<u32> = Some(50_000);

    const POSTGRES: Server = Server {
        create: "initdb --no-sync --wal-segsize=1 -A trust data
            printf '%s\\n' \"listen_addresses=''\" fsync=off autovacuum=off >> data/postgresql.conf
            postgres --single -D data postgres <<< 'create extension amcheck
                create table t(id int primary key)
                insert into t select generate_series(1, 1000)'",
        daemon: "pg_ctl -D $PWD/data -o \"-k $TMPDIR\" -l server.log -w start",
        foreground: "postgres -D $PWD/data -k $TMPDIR",
        is_ready: "pg_isready -h $TMPDIR",
        fill: "psql -h $TMPDIR postgres -c 'insert into t select generate_series(1001, 50000)' -c checkpoint",
        stop: "pg_ctl -D data -w stop",
        check_files: "rm -f data/postmaster.pid; pg_controldata data",
        check_rows: "pg_amcheck -h $TMPDIR --heapallindexed postgres >&2
            psql -h $TMPDIR postgres -Atc 'select count(*) from t'",
        stride: 3,
    };

    const REDIS: Server = Server {
        create: "mkdir data
            printf '%s\\n' 'port 0' 'dir data' 'appendonly yes' 'set-proc-title no' > data/conf
            redis-server data/conf --unixsocket $TMPDIR/redis &
            until redis-cli -e -s $TMPDIR/redis ping; do sleep 0.02; done
            redis-cli -s $TMPDIR/redis eval 'for n = 1, 1000 do redis.call(\"set\", n, n) end' 0
            redis-cli -s $TMPDIR/redis shutdown save; wait",
        daemon: "redis-server data/conf --unixsocket $TMPDIR/redis --daemonize yes --pidfile $PWD/pid",
        foreground: "redis-server data/conf --unixsocket $TMPDIR/redis",
        is_ready: "redis-cli -e -s $TMPDIR/redis dbsize",
        fill: "cli=\"redis-cli -s $TMPDIR/redis\"
            $cli eval 'for n = 1001, 50000 do redis.call(\"set\", n, n) end' 0; $cli save; $cli bgrewriteaof
            until $cli info | grep -q aof_rewrite_in_progress:0; do sleep 0.02; done",
        stop: "redis-cli -s $TMPDIR/redis shutdown",
        check_files: "redis-check-rdb data/dump.rdb; redis-check-aof data/appendonlydir/*.manifest",
        check_rows: "redis-cli -s $TMPDIR/redis dbsize",
        stride: 1,
    };

    /// Runs each command that it is sent, as a harness does.
    const HARNESS: &str = "import json, subprocess, sys
for number, line in enumerate(sys.stdin):
    status = subprocess.run(['bash', '-c', json.loads(line)], stdin=subprocess.DEVNULL, stdout=2).returncode
    print(f'{number}: {status}.', flush=True)";

    /// The agent of task `t`.
    enum Agent {
        /// Each command is an `exec` of its own.
        Exec,
        /// All commands are under one `run`.
        Run(Box<Running>),
    }

    impl Agent {
        fn under_run(s: &Scratch) -> Self {
            let run = s.execgate(["run", "--task", "t", "--", "python3", "-c", HARNESS]);
            Self::Run(Box::new(run.open_stdin().start()))
        }

        #[track_caller]
        fn command(&mut self, s: &Scratch, command: &str) {
            let command = format!("set -e; {command}");
            match self {
                Self::Exec => drop(step_in(s, "t", &command)),
                Self::Run(harness) => {
                    let number = harness.stdout().lines().count();
                    harness.send(&format!("{}\n", serde_json::json!(command)));
                    let statuses = harness.wait_for(&format!("{number}: "));
                    assert!(statuses.contains(&format!("{number}: 0.")), "{command}");
                }
            }
        }

        #[track_caller]
        fn job(&mut self, s: &Scratch, command: &str) {
            let start = format!(
                "execgate exec --task t --background-after 0.1 -c {} || [ $? = 75 ]",
                quote(command)
            );
            match self {
                Self::Exec => drop(s.bash(&start).output().expect_code(0)),
                Self::Run(_) => self.command(s, &start),
            }
        }

        /// Waits until all that it started has ended.
        fn finish(self, s: &Scratch) {
            match self {
                Self::Exec => {}
                Self::Run(harness) => drop(harness.finish().expect_code(0)),
            }
            wait_until("the server has ended", || s.processes().is_empty());
        }
    }

    /// A server's files in a scratch. Dropping it stops the server, which frees its shared memory.
    struct Site<'a> {
        s: &'a Scratch,
        server: &'a Server,
        /// The files that have passed the slow check, with their rows.
        sound: Vec<(Picture, u32)>,
    }

    impl Site<'_> {
        fn wait_until_ready(&self) {
            let is_ready = || self.s.bash(self.server.is_ready).output().code() == 0;
            wait_until("the server answers", is_ready);
        }

        /// Starts another server on a copy of the files, and checks it. None if no file is left.
        #[track_caller]
        fn rows(&mut self, after: &str) -> Option<u32> {
            let files = picture(&self.s.path("data"));
            if files.is_empty() {
                return None;
            }
            if let Some((_, rows)) = self.sound.iter().find(|(known, _)| *known == files) {
                return Some(*rows);
            }
            let Server {
                check_files,
                foreground,
                is_ready,
                check_rows,
                ..
            } = self.server;
            let script = format!(
                "set -e; export TMPDIR=$(mktemp -d); cp -a data $TMPDIR; cd $TMPDIR
                {{ {check_files}; }} >&2
                {foreground} >&2 & trap 'kill $!; wait; rm -r data' EXIT
                until {is_ready} >&2; do kill -0 $!; sleep 0.02; done
                {check_rows}"
            );
            let checked = self.s.bash(&script).output();
            assert!(checked.code() == 0, "damaged after {after}: {checked}");
            let rows = checked.stdout.trim().parse().unwrap();
            self.sound.push((files, rows));
            Some(rows)
        }

        /// Tries the forms of undo, each followed by a redo, and expects one of these row counts.
        #[track_caller]
        fn try_undos(&mut self, turn: usize, allowed: &[Option<u32>]) {
            let mut steps = changes_with(self.s, &["--task", "t"]);
            steps.retain(|step| step["actor"] != "undo" && step["actor"] != "redo");
            let mut choices = vec![vec![], vec!["--task", "t"]];
            for step in &steps {
                choices.extend(["--step", "--to"].map(|option| vec![option, id_of(step)]));
            }
            let options = [
                &[][..],
                &["--force"],
                &["--skip-conflicts"],
                &["--keep-new"],
            ];
            let forms = choices
                .iter()
                .flat_map(|choice| options.map(|option| [choice, option].concat()));
            for form in forms
                .skip(turn % self.server.stride)
                .step_by(self.server.stride)
            {
                let undone = undo(self.s, &form);
                assert!(undone.code() <= 1, "{undone}");
                if undone.code() == 0 {
                    let rows = self.rows(&undone.to_string());
                    assert!(allowed.contains(&rows), "{rows:?} rows after {undone}");
                    let redone = redo(self.s).expect_code(0);
                    assert_eq!(self.rows(&redone.to_string()), ALL_ROWS, "{form:?}");
                }
            }
        }
    }

    impl Drop for Site<'_> {
        fn drop(&mut self) {
            self.s.bash(self.server.stop).output();
        }
    }

    #[derive(Clone, Copy)]
    enum Start {
        Daemon,
        Ampersand,
        Job,
    }

    fn scratch() -> Scratch {
        // PostgreSQL refuses to run as root, and Debian keeps its programs off the PATH.
        let s = unprivileged();
        s.block(&[]);
        prepare(
            &s,
            "for bin in /usr/lib/postgresql/*/bin; do ln -sf $bin/* ../bin; done",
        );
        s
    }

    fn expect_sound(server: &Server, start: Start, is_under_run: bool, is_made_by_agent: bool) {
        let s = &scratch();
        let mut agent = if is_under_run {
            Agent::under_run(s)
        } else {
            Agent::Exec
        };
        let mut site = Site {
            s,
            server,
            sound: Vec::new(),
        };
        let first_rows = if is_made_by_agent {
            agent.command(s, server.create);
            None
        } else {
            prepare(s, server.create);
            FIRST_ROWS
        };
        match start {
            Start::Daemon => agent.command(s, server.daemon),
            Start::Ampersand => agent.command(s, &format!("{} &> server.log &", server.foreground)),
            Start::Job => agent.job(s, server.foreground),
        }
        site.wait_until_ready();
        agent.command(s, server.fill);

        let turn = start as usize + usize::from(is_under_run);
        site.try_undos(turn, &[ALL_ROWS]);
        s.bash(server.stop).output().expect_code(0);
        agent.finish(s);
        assert_eq!(site.rows("the stop"), ALL_ROWS);

        site.try_undos(turn + 1, &[first_rows, FIRST_ROWS, ALL_ROWS]);
        let undone = undo(s, &["--task", "t"]).expect_code(0);
        assert_eq!(site.rows(&undone.to_string()), first_rows, "{undone}");
    }

    /// Makes a test of each row for each server. Any two choices meet in some row.
    macro_rules! cases {
        ($($name:ident: $start:ident, $is_under_run:literal, $is_made_by_agent:literal;)*) => {$(
            mod $name {
                use super::*;

                #[test]
                fn postgres() {
                    expect_sound(&POSTGRES, Start::$start, $is_under_run, $is_made_by_agent);
                }

                #[test]
                fn redis() {
                    expect_sound(&REDIS, Start::$start, $is_under_run, $is_made_by_agent);
                }
            }
        )*};
    }

    cases! {
        a_daemon_under_exec_on_old_files: Daemon, false, false;
        a_daemon_under_run_on_new_files: Daemon, true, true;
        a_leftover_under_exec_on_new_files: Ampersand, false, true;
        a_leftover_under_run_on_old_files: Ampersand, true, false;
        a_job_under_exec_on_new_files: Job, false, true;
        a_job_under_run_on_old_files: Job, true, false;
    }

    #[test]
    fn a_servers_dump_is_not_kept_again_at_each_save() {
        let s = &scratch();
        let site = Site {
            s,
            server: &REDIS,
            sound: Vec::new(),
        };
        prepare(s, REDIS.create);
        let mut agent = Agent::under_run(s);
        agent.command(s, &format!("{} --appendonly no", REDIS.daemon));
        site.wait_until_ready();
        let cli = "redis-cli -s $TMPDIR/redis";
        agent.command(s, &format!("head -c 2M /dev/urandom | {cli} -x set large"));
        let save = format!(
            "{cli} incr saves; {cli} bgsave
            until {cli} info | grep -q rdb_bgsave_in_progress:0; do sleep 0.02; done"
        );
        for _ in 0..10 {
            agent.command(s, &save);
        }
        drop(site);
        agent.finish(s);
        let stored = picture(&s.state().join("steps"));
        let dumps = stored
            .values()
            .filter(|item| item.content.len() > 2 << 20)
            .count();
        assert!(dumps <= 1, "{dumps} dumps are kept");
    }
}
