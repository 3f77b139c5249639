//! Output that a program uses itself stays exact.

use std::os::unix::fs::symlink;

use execgate_tests::{Scratch, bin_dir};

use super::{KEY, PRELUDE, agent, planted};

fn expect_copied(s: &Scratch) {
    assert_eq!(s.read("copy"), s.read(".env"));
    s.write("copy", "");
}

#[test]
fn the_terminal_that_run_inherited_is_a_persons() {
    let s = planted();
    let mut terminal = agent(
        &s,
        "os.system('cat .env; cat .env >&2 < /dev/null; echo done')",
    )
    .in_terminal();
    assert_eq!(terminal.wait_for("done").matches(KEY).count(), 2);
    assert_eq!(terminal.finish(), Some(0));
}

#[test]
fn a_script_and_a_build_tool_get_their_shells_output() {
    let s = planted();
    s.write("night.sh", "bash -c 'cat .env' > copy; true");
    s.write(
        "Makefile",
        "SHELL = /bin/bash\nall:\n\t@printf '%s\\n' $(shell cat .env) > copy\n",
    );
    for threshold in [&[][..], &["--background-after", "600"]] {
        for argv in [&["bash", "night.sh"][..], &["make"]] {
            s.execgate(["run"])
                .args(threshold)
                .args(argv)
                .output()
                .expect_code(0);
            expect_copied(&s);
        }
    }
}

#[test]
fn a_script_copies_a_secret_file_with_the_shim_as_its_bash() {
    let s = planted();
    symlink(bin_dir().join("execgate-bash"), s.bin().join("bash")).unwrap();
    s.write_program(
        "with-bash",
        "#!/usr/bin/env bash\nbash -c 'cat .env' | cat > copy\n",
    );
    s.write_program("with-sh", "#!/bin/sh\nbash -c 'cat .env' > copy; true\n");
    for script in ["./with-bash", "./with-sh"] {
        let by_agent = agent(&s, &format!("start('{script}').wait()"));
        for start in [
            s.command(s.path(script)),
            s.exec(script),
            s.run([script]),
            by_agent,
        ] {
            start.output().expect_code(0);
            expect_copied(&s);
        }
    }
}

#[test]
fn git_gets_a_password_from_its_helper() {
    let s = planted();
    s.write("ask", "protocol=https\nhost=example.invalid\nusername=u\n");
    let code = "
helper = 'credential.helper=!f() { . ./.env; echo password=$API_KEY; }; f'
sp.run(['git', '-c', helper, 'credential', 'fill'], stdin=open('ask'), stdout=open('answer', 'w'))";
    s.policy("version = 1\n");
    agent(&s, code).output().expect_code(0);
    assert!(s.read("answer").contains(&format!("password={KEY}")));
}

#[test]
fn a_harness_gets_its_own_key_from_its_helper() {
    let s = planted();
    let code = "for shell in '/bin/sh', 'bash': print(sp.run([shell, '-c', 'tail -1 .env'], capture_output=True, text=True).stdout, end='')";
    let claude = s.write("claude", format!("{PRELUDE}{code}"));
    let run = s.execgate(["run", "--no-prepare", "python3"]).arg(claude);
    assert_eq!(
        run.output().stdout,
        format!("API_KEY={KEY}\nAPI_KEY=[hidden:API_KEY]\n")
    );
}
