//! A caller that has a tracer cannot be confirmed after loading. It is judged beforehand.

use execgate_tests::{Backend, Cmd, NOBODY, Scratch, User, each_user};

use super::{ZAP_RULE, expect_allowed, expect_stopped, expect_unable, gated};

#[test]
fn strace_works_and_its_tracee_is_judged() {
    each_user(Backend::Notify, |s| {
        let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
        s.block(&["zap"]);
        s.write("calls.sh", "okay; zap; ./copy");
        s.bash("cp ../bin/zap copy").output().expect_code(0);
        expect_allowed(
            s,
            &okay,
            &["strace -o trace okay && grep -q exit_group trace"],
        );
        expect_stopped(
            s,
            &zap,
            ZAP_RULE,
            &[
                "strace -o trace zap",
                "strace -o trace ./copy",
                "strace -f -o trace sh calls.sh",
            ],
        );
        let reply = s.exec("strace -f -o trace sh calls.sh").output().json();
        assert!(
            reply["denials"][0]["argv"].to_string().contains("zap"),
            "{reply}"
        );
    });
}

/// The supervisor stays attached to some processes, which must not keep a debugger from their children.
#[test]
fn strace_works_below_any_parent() {
    each_user(Backend::Notify, |s| {
        let okay = s.decoy("okay");
        expect_allowed(
            s,
            &okay,
            &[
                "dash -c 'true & wait; strace -o trace okay; exit $?'",
                "dash -c 'true & wait; exec strace -o trace okay'",
                "strace -f -o trace execgate run -- okay",
            ],
        );
    });
}

#[test]
fn the_log_marks_an_unverified_exec_and_a_policy_can_refuse_it() {
    each_user(Backend::Notify, |s| {
        let okay = s.decoy("okay");
        gated(s, "strace -o trace okay traced")
            .output()
            .expect_code(0);
        okay.expect_ran();
        let log = s.read(s.state().join("audit.jsonl"));
        let marked = |line: &str| line.contains("traced") && line.contains("\"unverified\":true");
        assert!(log.lines().any(marked), "{log}");

        s.block_with(&[], "[gate]\nrefuse_unverified = true");
        expect_stopped(
            s,
            &okay,
            "gate.refuse_unverified",
            &["strace -o trace okay"],
        );
        s.write_program("no-interpreter-line", "okay\n");
        expect_allowed(s, &okay, &["okay", "./no-interpreter-line"]);
    });
}

#[test]
fn a_debugger_fails_without_hanging_on_the_ptrace_back_end() {
    each_user(Backend::Ptrace, |s| {
        let zap = s.decoy("zap");
        s.block(&["zap"]);
        expect_unable(s, &zap, &["strace -o trace zap"]);
    });
}

/// A filter's notification outranks a tracer's stop, so with `--seccomp-bpf` strace misses these.
#[test]
fn plain_strace_sees_the_calls_that_the_gate_routes() {
    each_user(Backend::Notify, |s| {
        let output = gated(s, "strace -f -e trace=mkdir,mkdirat mkdir made").output();
        output.expect_code(0).expect_stderr("\"made\"");
    });
}

mod needs_root {
    use super::*;

    /// `ss -p` reads the same links.
    #[test]
    fn root_sees_another_users_descriptors_as_that_user_or_with_the_capability() {
        let s = Scratch::new();
        let as_nobody = format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups");
        let start = format!("exec {as_nobody} sh -c 'echo up; read line'");
        let server = s.bash(&start).open_stdin().start();
        server.wait_for("up");
        let look = format!("readlink /proc/{}/fd/1", server.pid());
        gated(&s, &format!("{as_nobody} {look}"))
            .output()
            .expect_stdout("pipe:");
        s.policy("version = 1\n[gate]\nkeep_ptrace_capability = true");
        let sees = |call: Cmd| call.output().stdout.contains("pipe:");
        assert_eq!(sees(gated(&s, &look)), sees(s.bash(&look)));
    }
}

mod needs_toolchain {
    use super::*;

    #[test]
    fn a_debugger_attaches_to_a_server_of_an_earlier_command() {
        each_user(Backend::Notify, |s| {
            // Where Yama is on, a process has to allow a debugger that is not its ancestor.
            let allow = "import ctypes, os, sys
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)
os.execvp('node', ['node', 'server.js'])";
            s.write("start.py", allow);
            s.write(
                "server.js",
                "process.on('SIGUSR2', () => process.exit()); setInterval(() => {}, 20);
                require('fs').writeFileSync('pid', String(process.pid))",
            );
            let start = "rm -f pid; python3 start.py & until [ -s pid ]; do sleep 0.05; done";
            for (debugger, proof) in [
                (
                    "strace -f -p $(cat pid) 2>trace & until grep -qs -e epoll -e attach: trace; do sleep 0.05; done; kill $!; wait; cat trace",
                    "epoll",
                ),
                (
                    "gdb -nx -batch -readnever -ex 'info threads' -p $(cat pid)",
                    "detached",
                ),
            ] {
                s.exec(start).output().expect_code(0);
                let status = s.read(format!("/proc/{}/status", s.read("pid")));
                assert!(!status.contains("TracerPid:\t0"), "{status}");
                s.exec(debugger)
                    .output()
                    .expect_code(0)
                    .expect_stdout(proof);
            }
        });
    }

    #[test]
    fn leak_sanitizer_works_on_the_notify_back_end_and_can_be_left_out_on_the_other() {
        let source = "#include <signal.h>\n#include <stdlib.h>\nvoid on(int s) {}
            int main() { sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on}, 0); for (int n = 0; n < 9; n++) malloc(7); }";
        for (backend, script, code, told) in [
            (Backend::Notify, "./leaks", 1, "detected memory leaks"),
            (
                Backend::Ptrace,
                "ASAN_OPTIONS=detect_leaks=0 ./leaks",
                0,
                "",
            ),
        ] {
            let s = Scratch::with(backend, User::Current);
            s.write("leaks.c", source);
            s.bash("cc -w -fno-builtin -fsanitize=address -o leaks leaks.c")
                .output()
                .expect_code(0);
            gated(&s, script)
                .output()
                .expect_code(code)
                .expect_stderr(told);
        }
    }

    #[test]
    fn gdb_works_and_its_tracee_is_judged() {
        each_user(Backend::Notify, |s| {
            let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
            s.block(&["zap"]);
            let session = "gdb -nx -batch -ex 'catch syscall exit_group' -ex run -ex continue okay";
            gated(s, session)
                .output()
                .expect_stdout("call to syscall")
                .expect_stdout("exited normally");
            okay.expect_ran();
            expect_stopped(
                s,
                &zap,
                ZAP_RULE,
                &["gdb -nx -batch -ex 'file ../bin/zap' -ex run"],
            );
        });
    }
}
