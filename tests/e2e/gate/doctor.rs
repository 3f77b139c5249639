//! `doctor` tries each mechanism, so its report follows what the host withholds.

use execgate_tests::{Backend, Scratch, each_user};

/// The report's lines on one topic.
fn lines_on(s: &Scratch, host: &str, topic: &str) -> Vec<String> {
    let report = s
        .bash(&format!("{host} execgate doctor"))
        .output()
        .stdout
        .to_lowercase();
    let lines: Vec<_> = report
        .lines()
        .filter(|line| line.contains(topic))
        .map(str::to_owned)
        .collect();
    assert!(!lines.is_empty(), "nothing on {topic} in {report}");
    lines
}

#[test]
fn it_reports_on_every_mechanism() {
    each_user(Backend::Auto, |s| {
        let report = s
            .execgate(["doctor"])
            .output()
            .expect_code(0)
            .stdout
            .to_lowercase();
        for topic in ["notify", "ptrace", "yama", "landlock", "setuid"] {
            assert!(report.contains(topic), "nothing on {topic} in {report}");
        }
    });
}

#[test]
fn its_trials_are_no_tasks() {
    let s = Scratch::new();
    s.execgate(["doctor"]).output().expect_code(0);
    (s.execgate(["tasks", "list"]).output()).expect_stdout("no tasks are recorded");
}

#[test]
fn it_notices_a_missing_back_end() {
    each_user(Backend::Auto, |s| {
        s.install_probe();
        for (host, topic) in [
            ("probe hold-listener", "notify"),
            ("probe no-notify", "notify"),
            ("probe no-ptrace", "ptrace"),
        ] {
            assert_ne!(lines_on(s, host, topic), lines_on(s, "", topic));
        }
        s.bash("probe hold-listener execgate doctor")
            .output()
            .expect_code(0);
        let output = s
            .bash("probe no-notify probe no-ptrace execgate doctor")
            .output();
        assert_ne!(output.code(), 0, "{output}");
    });
}

#[test]
fn it_names_what_the_kernel_lacks_and_does_not_blame_yama() {
    let s = Scratch::new();
    s.install_probe();
    let line = &lines_on(
        &s,
        "probe no-notify probe no-call-info",
        "ptrace      missing",
    )[0];
    assert!(
        line.contains("ptrace_get_syscall_info") && !line.contains("yama"),
        "{line}"
    );
}

#[test]
fn it_works_inside_a_supervised_tree() {
    execgate_tests::each_backend(|s| {
        s.run(["execgate", "doctor"]).output().expect_code(0);
    });
}

mod needs_landlock {
    use super::*;

    #[test]
    fn it_notices_missing_landlock() {
        let s = Scratch::new();
        s.install_probe();
        assert_ne!(
            lines_on(&s, "probe no-landlock", "landlock"),
            lines_on(&s, "", "landlock")
        );
    }
}

#[test]
fn a_confinement_that_cannot_be_set_up_is_not_usable() {
    let s = Scratch::new();
    s.block_with(
        &[],
        "[confine]\nlimit_writes = true\nwritable = ['missing']",
    );
    s.run(["true"]).output().expect_code(125);
    let report = s.execgate(["doctor", "--json"]).output().expect_code(125);
    assert_eq!(report.json()["usable"], false);
}
