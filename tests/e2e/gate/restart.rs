//! Signals interrupt what they would interrupt bare, and nothing else.

use execgate_tests::{Backend, each_backend, each_user};

use super::{bare, expect_same_as_bare, gated};

#[test]
fn a_handler_interrupts_no_file_call_and_no_exec() {
    each_user(Backend::Notify, |s| {
        s.install_probe();
        bare(s, "probe storm 14 self")
            .output()
            .expect_stdout("0 interrupted");
        expect_same_as_bare(
            s,
            &[
                "probe storm 14 self",
                "probe storm 17 child",
                "probe storm 10 thread",
                "probe storm 28 self",
                "probe storm 35 child",
                "probe storm 1 self",
            ],
        );
    });
}

#[test]
fn opening_a_fifo_can_still_be_interrupted() {
    each_backend(|s| {
        s.install_probe();
        bare(s, "mkfifo pipe; probe open-fifo pipe")
            .output()
            .expect_stdout("interrupted");
        expect_same_as_bare(s, &["probe open-fifo pipe"]);
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_ignored_signal_neither_fails_a_wait_nor_keeps_it_from_timing_out() {
    execgate_tests::everywhere(|s| {
        s.install_probe();
        bare(s, "probe wait-among-exits")
            .output()
            .expect_stdout("timed out");
        bare(s, "probe wait-among-exits handled")
            .output()
            .expect_stdout("interrupted");
        expect_same_as_bare(
            s,
            &[
                "probe wait-among-exits",
                "probe wait-among-exits traced",
                "probe wait-among-exits handled",
            ],
        );
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_ignored_signal_cuts_no_transfer_short() {
    execgate_tests::everywhere(|s| {
        s.install_probe();
        for call in ["write", "writev", "sendmsg", "sendfile", "recv", "recvmsg"] {
            for start in [bare, gated] {
                let output = start(s, &format!("probe among-exits {call}")).output();
                assert_eq!(output.stdout, "1048576 moved, right\n", "{call}: {output}");
            }
        }
        for start in [bare, gated] {
            let output = start(s, "probe short-reads").output();
            output.expect_stdout("0 short, 20000 datagrams");
        }
    });
}

#[test]
fn a_write_ends_when_its_reader_leaves() {
    each_backend(|s| {
        let writer = r#"$SIG{PIPE} = "IGNORE"; $SIG{ALRM} = sub {};
            warn syswrite(STDOUT, "x" x 4e6) < 4e6 ? "cut short\n" : "whole\n""#;
        let script = format!("perl -e '{writer}' | head -c 1");
        gated(s, &script).output().expect_stderr("cut short");
    });
}

#[test]
fn a_process_with_a_handler_can_be_debugged() {
    each_user(Backend::Notify, |s| {
        s.install_probe();
        bare(s, "probe trace-handler attach")
            .output()
            .expect_stdout("traced");
        expect_same_as_bare(
            s,
            &[
                "probe trace-handler attach",
                "probe trace-handler traceme",
                "strace -f -o /dev/null dash -c 'echo a | cat'",
            ],
        );
    });
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn a_debugger_can_attach_in_another_pid_namespace() {
        each_user(Backend::Notify, |s| {
            s.install_probe();
            let script = "unshare -rpf probe trace-handler attach";
            bare(s, script).output().expect_stdout("traced");
            expect_same_as_bare(s, &[script]);
        });
    }
}
