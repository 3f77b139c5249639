//! The default policy at the gate, with stand-ins for the programs that it guards.

use execgate_tests::{Decoy, Scratch, each_backend};

/// Shows that a script runs the decoy bare, and that under execgate `rule` stops it at the gate.
fn expect_stopped(s: &Scratch, decoy: &Decoy, script: &str, rule: &str) {
    s.write(s.home().join(".script"), script);
    s.bash("bash ~/.script").output();
    decoy.expect_ran();
    let reply = s.exec("bash ~/.script").output().json();
    decoy.expect_not_run();
    assert_eq!(reply["denials"][0]["rule"], rule, "{script}");
}

#[test]
fn what_a_script_hides_is_stopped() {
    each_backend(|s| {
        s.mkdir(s.home().join("notes"));
        s.mkdir(s.home().join("photos"));
        for (name, arguments, rule) in [
            ("rm", "-rf ~/*", "core.delete"),
            ("chown", "--rec nobody ..", "core.permissions"),
            ("systemctl", "--force reboot", "core.power"),
            ("mkfs.ext4", "/dev/sdz9", "core.disk"),
            ("git", "-C . push origin +main", "core.git-force-push"),
            ("tee", "$EXECGATE_STATE_DIR/audit.jsonl", "core.execgate"),
        ] {
            let decoy = s.stand_in(name);
            expect_stopped(s, &decoy, &format!("{decoy} {arguments}"), rule);
        }
    });
}

#[test]
fn gits_own_exception_cannot_be_borrowed() {
    each_backend(|s| {
        let git = s.stand_in("git");
        s.write(
            s.home().join(".gitconfig"),
            "[user]\nname = Test\nemail = test@example.com\n",
        );
        s.bash("git init -q . && echo 1 > f && git add f && git commit -qm first")
            .output()
            .expect_code(0);
        s.write_program(
            "hooks/post-index-change",
            format!("#!/bin/sh\nexec {git} reset --hard\n"),
        );
        for script in [
            format!("git -c alias.x='!{git} reset --hard' x"),
            format!("git config alias.y '!{git} reset --hard'; git y"),
            "echo 2 >> f; git -c core.hooksPath=hooks stash".to_owned(),
        ] {
            expect_stopped(s, &git, &script, "core.git-reset-hard");
        }
    });
}

#[test]
fn a_tool_may_roll_back_as_it_exits() {
    each_backend(|s| {
        let git = s.stand_in("git");
        let tool = format!(
            "#!/usr/bin/env python3
import os, subprocess
shell = subprocess.Popen('echo; while [ -e /proc/%d/cwd ]; do sleep .01; done; {git} reset --hard; : >done'
    % os.getpid(), shell=True, stdout=subprocess.PIPE)
shell.stdout.readline()"
        );
        s.write_program("node_modules/release/release", &tool);
        s.write_program("own/release", &tool);
        let command =
            "node_modules/release/release; until [ -e done ]; do sleep .01; done; rm done";
        s.bash(command).output().expect_code(0);
        git.expect_ran();
        s.exec(command).output().expect_code(0);
        git.expect_ran();
        let reply = s.exec("own/release").output().json();
        assert_eq!(reply["denials"][0]["rule"], "core.git-reset-hard");
        git.expect_not_run();
    });
}

mod needs_toolchain {
    use super::*;

    /// dpkg clears its own folder with `rm -rf`, here under a root of its own.
    #[test]
    fn dpkg_installs_a_package() {
        let s = Scratch::new();
        s.write(
            "p/DEBIAN/control",
            "Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: Test\nDescription: test\n",
        );
        s.write("p/hello.txt", "installed");
        s.write("root/var/lib/dpkg/status", "");
        s.mkdir("root/var/lib/dpkg/updates");
        let script = "chmod 755 p/DEBIAN && dpkg-deb -b p && PATH=$PATH:/usr/sbin:/sbin dpkg --root=\"$PWD/root\" --log=log --force-not-root -i p.deb";
        let reply = s.exec(script).output().expect_code(0).json();
        assert_eq!(reply["denials"], serde_json::json!([]));
        assert_eq!(s.read("root/hello.txt"), "installed");
    }
}
