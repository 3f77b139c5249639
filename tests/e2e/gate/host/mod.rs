//! The `host` pack at the gate.
//!
//! Every signal here goes to a process that the test started, by its id, its group or a name that
//! only this scratch has.

mod asked;
mod guards;
mod passing;

use execgate_tests::{Cmd, Output, Running, Scratch, User, is_root};
use serde_json::Value;

const POLICY: &str = "version = 1\n[shell]\npacks = ['core', 'host']\nmax_retries = 0
[actions]\nhost = 'ask'\n";
const RULE: &str = "host.signal";

/// Sets the policy, and installs a server. Returns its name, which no other process has.
fn prepare(s: &Scratch) -> String {
    s.policy(POLICY);
    let root = s
        .root()
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let name = format!("srv{}", &root[root.len() - 10..]);
    let server = "#!/usr/bin/perl\n$| = 1; $SIG{USR2} = sub { print qq(told\\n) } unless @ARGV;
        open F, '>>', 'held'; print qq(ready\\n); sleep 1 for 1..600";
    s.write_program(s.bin().join(&name), server);
    name
}

/// Has an approver answer with this exit status.
fn answer_with(s: &Scratch, status: u8) {
    let log = s.root().join("marks/asked");
    let text = format!("#!/bin/sh\ncat >> {}\nexit {status}\n", log.display());
    let program = s.write_program(s.root().join("approver"), text);
    s.policy(&format!("{POLICY}[approvals]\ncommand = [{program:?}]\n"));
}

/// What the approver has been asked since the last call.
fn take_asked(s: &Scratch) -> Vec<Value> {
    let log = s.root().join("marks/asked");
    let text = std::fs::read_to_string(&log).unwrap_or_default();
    let _ = std::fs::remove_file(log);
    let parse = |line| serde_json::from_str(line).expect("a line of JSON");
    text.lines().map(parse).collect()
}

/// A launcher for a process that `fuser` in a tree can look into. Root's tree lacks one capability,
/// and the kernel hides from it whatever has that.
fn visible(s: &Scratch) -> Cmd {
    match is_root() && s.user == User::Current {
        true => s.command("setpriv").arg("--bounding-set=-sys_ptrace"),
        false => s.command("env"),
    }
}

/// A server that the person has started, in a session of its own.
fn persons(s: &Scratch, name: &str) -> Running {
    let server = visible(s).arg(name).start();
    server.wait_for("ready");
    server
}

/// Shows that no signal to end or stop it came first.
#[track_caller]
fn expect_untouched(server: Running) {
    server.signal(libc::SIGUSR2);
    server.wait_for("told");
    server.signal(libc::SIGKILL);
    server.finish().expect_code(137);
}

/// The one refusal in the reply of an `exec --json`.
#[track_caller]
fn only_denial(output: &Output) -> Value {
    let denials = output.json()["denials"].clone();
    assert_eq!(denials.as_array().map(Vec::len), Some(1), "{output}");
    assert_eq!(denials[0]["rule"], RULE, "{output}");
    denials[0].clone()
}

#[track_caller]
fn expect_passed(output: &Output) {
    let reply = output.json();
    assert!(
        reply["exit_code"] == 0 && reply["denials"] == serde_json::json!([]),
        "{output}"
    );
}
