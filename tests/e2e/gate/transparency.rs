//! What is allowed behaves as it does bare.

use execgate_tests::{Scratch, each_backend, everywhere, wait_until};

use super::{each_row, expect_same_as_bare, gated, same};

/// Each line has `@` where `execgate run --` may stand, and does the same with and without it.
#[track_caller]
pub fn expect_no_difference(s: &Scratch, lines: &[&str]) {
    each_row(lines, |line| {
        let with = |prefix| s.bash(&line.replace('@', prefix)).output();
        same(&with("env"), &with("execgate run --"))
    });
}

#[test]
fn stdio_and_exit_status() {
    everywhere(|s| {
        s.write("input", "one\ntwo\nthree\n");
        expect_no_difference(
            s,
            &[
                "@ sh -c 'echo out; echo err >&2; exit 42'",
                "@ sh -c 'exit 255'",
                "for code in 75 123 124 125 126; do @ sh -c \"exit $code\"; echo $?; done",
                r"printf 'a\0\377b' | @ cat",
                "seq 200000 | @ cat | cksum",
                "{ @ sh -c 'read line'; cat; } < input",
                "cat input | { @ true; cat; }",
                "@ sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1",
                "@ yes | head -n 1; echo ${PIPESTATUS[0]}",
                "@ readlink /proc/self/fd/0 /proc/self/fd/2 < input 2> /dev/null",
            ],
        );
    });
}

#[test]
fn arguments_environment_and_process_settings() {
    everywhere(|s| {
        expect_no_difference(
            s,
            &[
                r"@ printf '[%s]' '' 'a b' -- --json --help $'\xff\n'",
                "@ cat /proc/self/cmdline /proc/self/comm",
                r"ODD=$'\xff\n=' @ env | grep -av -e ^_= -e ^EXECGATE_ | sort",
                "umask 027; @ sh -c umask",
                "ulimit -Sn 200; ulimit -Ss 4000; ulimit -Sc 0; @ cat /proc/self/limits",
                "nice -n 3 @ nice",
                "mkdir -p real; ln -sfn real link; cd link; @ sh -c 'pwd; pwd -P'",
                "@ id",
                "@ grep -e Cpus_allowed: -e Umask /proc/self/status",
            ],
        );
    });
}

#[test]
fn descriptors_are_inherited_and_none_is_added() {
    everywhere(|s| {
        s.write("input", "text\n");
        s.write(
            "open.sh",
            "for n in {0..254}; do [ -e /proc/$$/fd/$n ] && open+=\" $n\"; done; echo $open > open",
        );
        expect_no_difference(
            s,
            &[
                "@ ls /proc/self/fd",
                "@ bash -c 'cat <&3; echo four >&4; cat <&200' 3< input 4>&1 200< input",
                "@ cat <(echo substituted)",
                "@ bash open.sh 5< input 9< input; cat open",
                "@ bash open.sh <&-; cat open",
                "@ bash open.sh >&- 2>&-; cat open",
            ],
        );
    });
}

#[test]
fn a_reader_sees_the_end_when_the_program_closes_its_output() {
    each_backend(|s| {
        s.write(
            "close.sh",
            "exec >&- 5>&-; until [ -e seen ]; do sleep 0.05; done",
        );
        s.bash("execgate run -- bash close.sh 5>&1 | { cat; echo > seen; }")
            .output()
            .expect_code(0);
    });
}

#[test]
fn programs_that_cannot_be_run() {
    everywhere(|s| {
        s.install_probe();
        s.write("plain", "echo plain\n");
        s.write("first/tool", "not executable");
        s.write_program("second/tool", "#!/bin/sh\necho second\n");
        s.write_program("no-line", "echo no line\n");
        s.write_program("no-interpreter", "#!/no/such/interpreter\n");
        s.write_program("garbage", "\x7fELF\0\0\0garbage");
        expect_same_as_bare(
            s,
            &[
                "no-such-program",
                "./no/such/program",
                "./plain",
                "./first",
                "./plain/below",
                "./no-line",
                "./no-interpreter",
                "probe execv ./garbage",
                "probe posix-spawn ./missing",
                "probe vfork ./missing",
                "probe thread ./missing",
                "env PATH=none:first:second tool",
                "shopt -s execfail; exec ./missing; exec echo still here",
            ],
        );
        s.run(["no-such-program"])
            .output()
            .expect_code(127)
            .expect_stderr("no-such-program");
        s.run(["./plain"])
            .output()
            .expect_code(126)
            .expect_stderr("plain");
        s.run(["./no-line"])
            .output()
            .expect_code(0)
            .expect_stdout("no line");
    });
}

#[test]
fn a_blocked_name_that_is_not_installed_is_just_missing() {
    everywhere(|s| {
        s.block(&["zap"]);
        expect_same_as_bare(s, &["zap", "./zap"]);
    });
}

#[test]
fn processes_inside_the_tree() {
    everywhere(|s| {
        s.install_probe();
        expect_same_as_bare(
            s,
            &[
                "probe vfork /bin/sh -c 'exit 3'",
                "probe posix-spawn /bin/sh -c 'exit 4'",
                "probe thread /bin/sh -c 'exit 5'",
                "probe last-thread /bin/sh -c 'exit 6'",
                "sh -c 'test $PPID = '$$; echo $?",
                "for i in 1 2 3; do sh -c \"exit $i\" & pids+=($!); done; for p in ${pids[@]}; do wait $p; echo $?; done",
                "ulimit -c 0; for signal in SEGV TRAP ABRT SYS 40; do perl -e 'system @ARGV; print $?' sh -c \"kill -$signal \\$\\$\"; done",
                "perl -e '$p = fork or do { kill STOP, $$; exec q(true) }; waitpid $p, 2; \
                print ${^CHILD_ERROR_NATIVE}; kill CONT, $p; wait; print $?'",
                "python3 -c 'import subprocess, threading
ts = [threading.Thread(target=subprocess.run, args=([\"echo\", \"x\"],)) for _ in range(16)]
[t.start() for t in ts]'",
            ],
        );
    });
}

#[test]
fn what_outlives_the_program_goes_on_and_stays_gated() {
    everywhere(|s| {
        let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
        s.block(&["zap"]);
        s.write(
            "daemon.sh",
            "until [ -e go ]; do sleep 0.05; done; okay; zap; echo $? > status",
        );
        gated(s, "setsid bash daemon.sh > /dev/null 2>&1 & exit 7")
            .output()
            .expect_code(7);
        s.execgate(["jobs", "list", "--json"])
            .output()
            .expect_stdout("\"background\"");
        s.write("go", "");
        wait_until("the daemon and its supervisor are gone", || {
            s.processes().is_empty()
        });
        assert_eq!(s.read("status"), "126\n");
        okay.expect_ran();
        zap.expect_not_run();
    });
}

#[test]
fn orphans_are_reaped() {
    everywhere(|s| {
        let script =
            "orphan=$(sh -c 'true & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.02; done";
        gated(s, script).output().expect_code(0);
    });
}
