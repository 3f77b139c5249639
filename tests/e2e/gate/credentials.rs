//! The `secrets` pack at the gate. `gh` is a decoy.

use execgate_tests::{Scratch, each_backend};

use super::{each_row, expect_allowed, expect_stopped, is_refused_by, require};

const RULE: &str = "secrets.token";
const HELPER: &str = "git -c credential.helper='!f() { gh auth token; echo username=a; echo password=b; }; f' \
    credential fill > filled <<< url=https://example.com";

#[test]
fn a_script_may_capture_a_credential_and_not_print_it() {
    each_backend(|s| {
        let gh = s.decoy("gh");
        s.policy("version = 1");
        let printing = [
            "gh auth token",
            "gh auth token >&2",
            "gh auth token | cat",
            "(gh auth token; true) 2>&1 | cat | tr a b",
            "sh -c 'gh auth token | cat'",
            "python3 -S -c 'import os; os.system(\"gh auth token\")'",
        ];
        expect_stopped(s, &gh, RULE, &printing);
        let capturing = [
            "token=$(gh auth token)",
            "gh auth token > token",
            "gh auth token > /dev/null 2>&1",
            "gh auth token | wc -c",
            "gh auth token | cat > token",
            "gh auth token | while read token; do :; done",
            "token=$(gh auth token | cat)",
            "token=$(sh -c 'gh auth token | cat')",
            "python3 -S -c 'import subprocess; subprocess.check_output(\"gh auth token\", shell=True)'",
            HELPER,
        ];
        expect_allowed(s, &gh, &capturing);
    });
}

#[test]
fn a_submitted_command_is_judged_alike_by_its_text_and_by_the_gate() {
    let s = Scratch::new();
    let gh = s.decoy("gh");
    s.policy("version = 1");
    s.write("print.sh", "gh auth token");
    let printing = [
        "gh auth token",
        "gh auth token | head",
        "sh print.sh",
        "sh print.sh 2>&1 | tail",
        "echo $(gh auth token)",
        "$(echo gh) auth token",
    ];
    each_row(&printing, |command| {
        let output = s.exec(command).output();
        require(
            !gh.ran() && output.to_string().contains(RULE),
            "not asked about",
            &output,
        )
    });
    let capturing = [
        "gh auth token > token",
        "exec gh auth token > token",
        "x=$(sh print.sh)",
        "sh print.sh > token",
        HELPER,
    ];
    each_row(&capturing, |command| {
        let output = s.exec(command).output();
        require(gh.ran() && output.code() == 0, "did not run", &output)
    });
}

#[test]
fn a_harness_may_run_its_key_helper_and_not_the_agent() {
    let s = Scratch::new();
    let gh = s.decoy("gh");
    s.policy("version = 1");
    let harness = "import subprocess, sys\n\
        subprocess.run([sys.argv[1], '-c', 'gh auth token'], stdout=subprocess.PIPE)";
    s.write("claude", harness);
    for flags in [&["run"][..], &["run", "--background-after", "600"]] {
        let run = |shell| {
            s.execgate(flags)
                .args(["--", "python3", "-S", "claude", shell])
                .output()
        };
        let output = run("/bin/sh");
        assert!(gh.ran(), "{output}");
        let output = run("/bin/bash");
        assert!(!gh.ran() && is_refused_by(RULE, &output), "{output}");
    }
}

#[test]
fn one_yes_covers_a_piped_command_at_both_layers() {
    let s = Scratch::new();
    let gh = s.decoy("gh");
    let asked = s.root().join("asked");
    let approver = s.write_program(
        s.bin().join("approver"),
        format!("#!/bin/sh\necho >> {}", asked.display()),
    );
    s.policy(&format!(
        "version = 1\n[approvals]\ncommand = ['{}']",
        approver.display()
    ));
    for (earlier, command) in ["gh auth token | cat", "echo $(gh auth token)"]
        .into_iter()
        .enumerate()
    {
        s.exec(command).output().expect_code(0);
        gh.expect_ran();
        assert_eq!(s.read(&asked).len(), earlier + 1, "{command}");
    }
}
