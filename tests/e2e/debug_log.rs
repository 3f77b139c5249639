//! `EXECGATE_LOG=debug`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use execgate_tests::{Scratch, each_backend};

#[test]
fn the_log_tells_what_was_decided_and_holds_no_arguments() {
    each_backend(|s| {
        let zap = s.decoy("zap");
        s.block(&["zap"]);
        s.write("notes\n\x1b[2J", "old");
        s.write("job.sh", "rm notes*; zap made-up-secret; execgate changes");
        let run = s.run(["sh", "job.sh"]).env("EXECGATE_LOG", "debug");
        let output = run.output();
        zap.expect_not_run();

        let file = s.state().join("debug.log");
        let said = output.stderr.matches("debug log").count();
        assert_eq!(said, 1, "{}", output.stderr);
        assert!(output.stderr.contains(file.to_str().unwrap()));
        assert_eq!(
            fs::metadata(&file).unwrap().permissions().mode() & 0o777,
            0o600
        );

        let log = s.read(&file);
        let is_refusal = |line: &str| line.contains("/zap\"") && line.contains("\"deny\"");
        assert!(log.lines().any(is_refusal), "{log}");
        for wanted in ["step begun", "step ended", r"notes\n"] {
            assert!(log.contains(wanted), "no {wanted} in {log}");
        }
        assert!(
            !log.contains("made-up-secret") && !log.contains('\x1b'),
            "{log}"
        );
    });
}

#[test]
fn there_is_no_log_unless_it_is_asked_for() {
    let s = Scratch::new();
    s.run(["true"]).output().expect_code(0);
    for value in ["", "off"] {
        let output = s.run(["true"]).env("EXECGATE_LOG", value).output();
        assert_eq!(output.expect_code(0).stderr, "");
    }
    assert!(!s.state().join("debug.log").exists());
}

#[test]
fn another_value_is_an_error_and_a_hook_then_denies() {
    let s = Scratch::new();
    let okay = s.decoy("okay");
    for (args, code) in [(["run", "okay"], 125), (["hook", "claude"], 2)] {
        let output = s.execgate(args).env("EXECGATE_LOG", "loud").output();
        let stderr = output.expect_code(code).stderr;
        assert!(stderr.contains("set it to debug or off"), "{stderr}");
    }
    okay.expect_not_run();
}

#[test]
fn a_symlink_in_its_place_is_not_followed_and_the_command_still_runs() {
    let s = Scratch::new();
    let victim = s.write("victim", "mine");
    symlink(&victim, s.mkdir(s.state()).join("debug.log")).unwrap();
    let output = s.run(["true"]).env("EXECGATE_LOG", "debug").output();
    let stderr = output.expect_code(0).stderr;
    assert!(stderr.contains("cannot write the debug log"), "{stderr}");
    assert_eq!(s.read(&victim), "mine");
}
