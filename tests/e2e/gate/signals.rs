//! Signals pass through `run` as if it were not there.

use execgate_tests::everywhere;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

use super::gated;
use super::transparency::expect_no_difference;

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    everywhere(|s| {
        expect_no_difference(
            s,
            &[
                "@ grep -E 'Sig(Ign|Blk)' /proc/self/status",
                "env --ignore-signal=PIPE @ grep -E 'Sig(Ign|Blk)' /proc/self/status",
                "env --ignore-signal=HUP,INT,QUIT,TTOU,XFSZ @ grep -E 'Sig(Ign|Blk)' /proc/self/status",
                "env --ignore-signal=CHLD @ grep -E 'Sig(Ign|Blk)' /proc/self/status",
                "env --block-signal=USR1,TERM,CHLD @ grep -E 'Sig(Ign|Blk)' /proc/self/status",
            ],
        );
    });
}

#[test]
fn a_signal_to_the_front_reaches_the_program() {
    everywhere(|s| {
        let script = "for n in {1..28}; do trap \"echo got $n.\" $n; done; trap - CHLD
            trap 'exit 9' TERM; echo ready; while :; do read -rt 0.05 line; done";
        let run = gated(s, script).open_stdin().start();
        let mut expected = run.wait_for("ready\n");
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH] {
            run.signal(signal);
            let line = format!("got {signal}.\n");
            run.wait_for(&line);
            expected += &line;
        }
        run.signal(SIGTERM);
        assert_eq!(run.finish().expect_code(9).stdout, expected);
    });
}

#[test]
fn a_signal_to_a_shells_new_fork_is_not_lost() {
    everywhere(|s| {
        // With that trap, bash handles SIGTERM, and each of its forks has to undo that.
        let script = "trap : EXIT; for n in {1..30}; do sleep 5 & kill $!; wait $! && echo survived; done; echo end";
        assert_eq!(gated(s, script).output().stdout, "end\n");
    });
}

/// Real-time signals queue, so each delivery shows. The higher one comes last.
const COUNTER: &str = r#"$| = 1; $SIG{NUM40} = sub { print "got\n" }; $SIG{NUM41} = sub { exit };
    print "ready ", getppid, "\n"; select undef, undef, undef, 0.05 while 1"#;

#[test]
fn a_signal_to_the_whole_group_arrives_once_however_late_the_front_sees_it() {
    everywhere(|s| {
        for script in [
            "kill -40 -- -$front",
            "kill -STOP $front; kill -40 -- -$front; sleep 0.6; kill -CONT $front",
        ] {
            let run = s.run(["perl", "-e", COUNTER]).start();
            let ready = run.wait_for("\n");
            s.bash(&format!("front={}; {script}", run.pid()))
                .output()
                .expect_code(0);
            run.wait_for("got");
            run.signal(41);
            assert_eq!(run.finish().expect_code(0).stdout, ready + "got\n");
        }
    });
}

#[test]
fn a_signal_to_the_supervisor_does_not_swallow_anothers_to_the_front() {
    everywhere(|s| {
        let run = s.run(["perl", "-e", COUNTER]).start();
        let ready = run.wait_for("\n");
        s.bash(&ready.replace("ready", "kill -40"))
            .output()
            .expect_code(0);
        run.signal(40);
        run.wait_for("got");
        run.signal(41);
        assert_eq!(run.finish().expect_code(0).stdout, ready + "got\n");
    });
}

#[test]
fn killing_the_front_kills_the_program() {
    everywhere(|s| {
        let run = gated(s, "echo ready; exec sleep 600").start();
        run.wait_for("ready");
        run.signal(libc::SIGKILL);
        run.finish().expect_code(137);
    });
}

#[test]
fn death_by_a_signal_is_reported() {
    everywhere(|s| {
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            let run = gated(s, "echo ready; exec sleep 600").start();
            run.wait_for("ready");
            run.signal(signal);
            run.finish().expect_code(128 + signal);
        }
        gated(s, "kill -KILL $$").output().expect_code(137);
        gated(s, "ulimit -c 0; kill -SEGV $$")
            .output()
            .expect_code(139);
    });
}

/// Agents clean up with `kill 0`, which also reaches whatever shares their process group.
#[test]
fn a_signal_to_the_programs_own_group_leaves_the_gate_working() {
    everywhere(|s| {
        let script = "trap '' TERM HUP INT USR1; for s in TERM HUP INT USR1; do kill -$s 0; done; env echo alive";
        gated(s, script)
            .output()
            .expect_code(0)
            .expect_stdout("alive");
    });
}

#[test]
fn a_time_limit_ends_a_program_that_has_stopped() {
    everywhere(|s| {
        s.bash("execgate run --timeout 0.3 -- sh -c 'kill -STOP $$'")
            .output()
            .expect_code(124);
    });
}

#[test]
fn the_front_does_not_stay_stopped_once_the_program_goes_on() {
    everywhere(|s| {
        let script = "(for i in {1..200}; do kill -STOP $$; kill -CONT $$; done) & until wait; do :; done; exit 3";
        gated(s, script).output().expect_code(3);
    });
}

#[test]
fn a_time_limit_ends_the_whole_tree() {
    everywhere(|s| {
        let script = "trap '' TERM; setsid sleep 600 & sleep 600";
        s.execgate(["run", "--timeout", "0.3", "--", "bash", "-c", script])
            .output()
            .expect_code(124);
        execgate_tests::wait_until("nothing is left", || s.processes().is_empty());
    });
}
