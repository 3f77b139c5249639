//! While another process keeps the store locked, no approval is granted or used.

use std::fs::File;

use execgate_tests::Scratch;

use super::{approve, asking, id_of};
use crate::hook::{denial, event, hook};

const CAUSE: &str = "approvals locked";

fn lock(s: &Scratch) -> File {
    let folder = File::open(s.state().join("approvals")).unwrap();
    folder.lock().unwrap();
    folder
}

#[test]
fn a_yes_cannot_be_given_and_a_no_can() {
    let s = &Scratch::new();
    let zap = asking(s, "");
    let id = id_of(&s.exec("zap destroy").output());
    let folder = lock(s);
    let approving = s.execgate(["approve", &id]).output();
    approving.expect_code(125).expect_stderr(CAUSE);
    folder.unlock().unwrap();
    assert_eq!(id_of(&s.exec("zap destroy").output()), id);

    approve(s, &id);
    folder.lock().unwrap();
    s.execgate(["deny", &id]).output().expect_code(0);
    folder.unlock().unwrap();
    s.exec("zap destroy").output().expect_code(126);
    zap.expect_not_run();
}

#[test]
fn an_approved_command_is_refused_with_the_cause_and_keeps_its_approval() {
    let s = &Scratch::new();
    let zap = asking(s, "");
    approve(s, &id_of(&s.exec("zap destroy").output()));
    let folder = lock(s);
    let reply = s.exec("zap destroy").output().expect_code(126).json();
    assert!(reply["stderr"].as_str().unwrap().contains(CAUSE), "{reply}");
    zap.expect_not_run();
    // Claude Code has a prompt of its own, and Codex has none.
    for harness in ["claude", "codex"] {
        let output = hook(s, harness, &event(s, harness, "one", "zap destroy")).output();
        let reason = denial(harness, output);
        assert!(reason.contains(CAUSE), "{reason}");
    }

    folder.unlock().unwrap();
    s.exec("zap destroy").output().expect_code(0);
    zap.expect_ran();
}
