//! Where `exec` takes a command's text and input from.

use execgate_tests::{Cmd, Scratch};

fn from_stdin(s: &Scratch, text: impl AsRef<[u8]>) -> Cmd {
    s.execgate(["exec", "--command-file", "-"]).stdin(text)
}

#[test]
fn a_file_runs_as_its_text_however_it_was_saved() {
    let s = &Scratch::new();
    let clean = "echo $0\ncat <<E\nx\nE\nno-such-program\n";
    let given = s.execgate(["exec", "-c", clean]).output().expect_code(127);
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let long = format!("{clean}# {}", "x".repeat(200_000));
    for text in [clean, &windows, &long] {
        s.write("command", text);
        let file = s.execgate(["exec", "--command-file", "command"]);
        for output in [file.output(), from_stdin(s, text).output()] {
            let output = output.expect_code(127);
            assert_eq!(output.stdout, given.stdout);
            assert_eq!(output.stderr, given.stderr);
        }
    }
    let inner = from_stdin(s, "cat <<E\nx\r\nE").output();
    assert_eq!(inner.stdout, "x\r\n");
}

#[test]
fn long_text_arrives_whole_and_is_judged() {
    let s = &Scratch::new();
    let zap = s.decoy("zap");
    let content = "it's $a \"line\"\n".repeat(20_000);
    let command = format!("export A=1; cat > out <<'E'\n{content}E\nzap");
    let first = from_stdin(s, &command).args(["--session", "s"]);
    first.output().expect_code(0);
    zap.expect_ran();
    assert_eq!(s.read("out"), content);
    let next = from_stdin(s, "echo $A").args(["--session", "s"]);
    assert_eq!(next.output().stdout, "1\n");
    s.block(&["zap"]);
    for options in [&["--json"][..], &["--json", "--session", "s"]] {
        let reply = from_stdin(s, &command).args(options).output().json();
        assert_eq!(reply["status"], "blocked");
    }
    zap.expect_not_run();
}

#[test]
fn what_is_no_command_gets_an_error_with_the_cause() {
    let s = &Scratch::new();
    let file = |path| s.execgate(["exec", "--command-file", path]);
    for (command, cause) in [
        (file("absent"), "No such file"),
        (file("/dev/zero"), "longer than 1 MiB"),
        (from_stdin(s, b"\xff\xfel\0s\0"), "UTF-8"),
        (file("-").arg("--stdin"), "cannot both"),
        (file("-").args(["-c", "true"]), "cannot be used with"),
        (s.execgate(["exec"]), "required"),
    ] {
        command.output().expect_code(125).expect_stderr(cause);
    }
}

#[test]
fn the_command_reads_the_callers_stdin_only_if_asked() {
    let s = &Scratch::new();
    let input = vec![0xff; 1 << 20];
    let count = || s.exec("wc -c").stdin(&input);
    assert_eq!(count().output().json()["stdout"], "0\n");
    for options in [&["--stdin"][..], &["--stdin", "--session", "s"]] {
        assert_eq!(count().args(options).output().json()["stdout"], "1048576\n");
    }
    // Input that never ends holds up no command that has finished with it.
    let mut open = s.exec("head -1").arg("--stdin").open_stdin().start();
    open.send("line\n");
    open.wait_for("completed");
}
