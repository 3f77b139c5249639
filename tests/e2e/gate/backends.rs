//! Choosing a back end on hosts that lack a mechanism.

use execgate_tests::{Backend, Cmd, Scratch, each_user, everywhere};

use super::{REFUSAL, ZAP_RULE, by_rule};

/// A script that runs two decoys and says whether it is being traced. It is for bash, because
/// either back end traces dash, whose signal handler could interrupt a call.
fn run_on_host(s: &Scratch, host: &str, options: &str) -> Cmd {
    s.write(
        "calls.sh",
        "okay; zap; echo $?; grep -q '^TracerPid:.0$' /proc/$$/status || echo traced",
    );
    s.bash(&format!("{host} execgate run {options} -- bash calls.sh"))
}

#[test]
fn ptrace_is_chosen_where_notify_is_missing_or_taken_or_on_request() {
    each_user(Backend::Auto, |s| {
        let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
        s.install_probe();
        for (host, options, policy, stdout) in [
            ("", "", "", "126\n"),
            ("probe hold-listener", "", "", "126\ntraced\n"),
            ("probe no-notify", "", "", "126\ntraced\n"),
            ("probe no-spec-allow", "", "", "126\n"),
            (
                "probe no-spec-allow probe no-notify",
                "",
                "",
                "126\ntraced\n",
            ),
            ("", "--backend ptrace", "", "126\ntraced\n"),
            ("EXECGATE_BACKEND=ptrace", "", "", "126\ntraced\n"),
            ("", "", "[gate]\nbackend = 'ptrace'", "126\ntraced\n"),
        ] {
            s.block_with(&["zap"], policy);
            let output = run_on_host(s, host, options)
                .output()
                .expect_stderr(REFUSAL)
                .expect_stderr(&by_rule(ZAP_RULE));
            assert_eq!(output.stdout, stdout, "{output}");
            okay.expect_ran();
            zap.expect_not_run();
        }
    });
}

#[test]
fn nothing_runs_without_the_mechanism() {
    each_user(Backend::Auto, |s| {
        let okay = s.decoy("okay");
        s.install_probe();
        for (host, options) in [
            ("probe no-notify probe no-ptrace", ""),
            ("probe hold-listener probe no-ptrace", ""),
            ("probe hold-listener", "--backend notify"),
            ("probe no-ptrace", "--backend ptrace"),
            ("probe no-notify probe no-call-info", ""),
            ("", "--backend other"),
        ] {
            let output = run_on_host(s, host, options).output().expect_code(125);
            assert!(
                output.stdout.is_empty() && !output.stderr.is_empty(),
                "{output}"
            );
            okay.expect_not_run();
        }
        s.bash("probe no-notify probe no-ptrace execgate exec -c okay")
            .output()
            .expect_code(125);
        okay.expect_not_run();
    });
}

#[test]
fn a_blocked_program_does_not_run_where_only_notify_is_to_be_had() {
    each_user(Backend::Auto, |s| {
        let zap = s.decoy("zap");
        s.install_probe();
        s.block(&["zap"]);
        // With no tracing, a container lets the gate write only to the user's own pipe.
        run_on_host(s, "exec 2> >(cat >&2); probe no-ptrace", "")
            .output()
            .expect_stderr("execgate: ");
        zap.expect_not_run();
    });
}

/// Under Docker's default profile, the supervisor cannot borrow a process's stderr.
#[test]
fn a_refused_call_gives_its_reason_without_pidfd_getfd() {
    everywhere(|s| {
        s.install_probe();
        s.policy("version = 1\n[shell]\nmax_retries = 0\n[files]\nprotect = ['vault']");
        s.write("vault", "kept");
        s.write(
            "caller.py",
            "import os, signal, socket, sys, threading
ours, theirs = socket.socketpair()
os.dup2(theirs.fileno() if sys.argv[1] == 'socket' else os.open('log', os.O_WRONLY | os.O_CREAT), 2)
def remove():
    try: os.unlink('vault')
    except PermissionError: print('refused', signal.pthread_sigmask(signal.SIG_BLOCK, []))
remove()
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
thread = threading.Thread(target=remove); thread.start(); thread.join()
remove()
signal.signal(signal.SIGALRM, signal.SIG_IGN)
print(ours.recv(9999, socket.MSG_DONTWAIT).decode() if sys.argv[1] == 'socket' else open('log').read())",
        );
        for stderr in ["socket", "file"] {
            let call = format!("probe no-getfd execgate run -- python3 caller.py {stderr}");
            let output = s.bash(&call).output().expect_code(0);
            for told in ["refused set()\n", &by_rule("protect:vault")] {
                assert_eq!(output.stdout.matches(told).count(), 3, "{output}");
            }
            assert_eq!(s.read("vault"), "kept");
        }
        // For an ordinary user, this pipe is root's.
        let call = "probe no-getfd execgate run -- python3 -c 'open(\"vault\", \"w\")'";
        s.bash(call)
            .output()
            .expect_stderr(&by_rule("protect:vault"));
    });
}
