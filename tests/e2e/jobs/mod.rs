//! `exec` as an agent's shell tool: detachment, jobs, output, prompts and the shim.

mod arguments;
mod budget;
mod cursors;
mod detach;
mod ending;
mod input;
mod listing;
mod load;
mod losses;
mod output;
mod owners;
mod parts;
mod prompts;
mod records;
mod reply;
mod sessions;
mod sessions_gated;
mod shim;
mod under_run;
mod until;
mod unwritable;
mod verbs;

use execgate_tests::{Cmd, Output, Scratch, wait_until};
use serde_json::Value;

/// Shell text that lasts until the test calls [`release`].
const HOLD: &str = "until [ -e go ]; do sleep 0.05; done";

fn release(s: &Scratch) {
    s.write("go", "");
}

/// Starts a command that lasts, and returns its job id.
#[track_caller]
fn start_job(s: &Scratch, command: &str) -> String {
    job_id(
        s.exec(command)
            .args(["--background-after", "0.05"])
            .output(),
    )
}

#[track_caller]
fn job_id(output: Output) -> String {
    let reply = output.expect_code(75).json();
    assert_eq!(reply["status"], "background", "{reply}");
    text(&reply, "job_id").to_owned()
}

fn jobs(s: &Scratch, args: &[&str]) -> Cmd {
    s.execgate(["jobs"]).args(args)
}

#[track_caller]
fn status(s: &Scratch, id: &str) -> Value {
    jobs(s, &["status", "--json", id]).output().json()
}

#[track_caller]
fn wait(s: &Scratch, id: &str) -> Value {
    jobs(s, &["wait", "--json", id]).output().json()
}

#[track_caller]
fn list(s: &Scratch) -> Vec<Value> {
    serde_json::from_value(jobs(s, &["list", "--json"]).output().expect_code(0).json()).unwrap()
}

#[track_caller]
fn text<'a>(reply: &'a Value, key: &str) -> &'a str {
    match reply[key].as_str() {
        Some(text) => text,
        None => panic!("no {key} in {reply}"),
    }
}

/// Waits for a command to write a process id to a file in the workspace.
#[track_caller]
fn pid_in(s: &Scratch, file: &str) -> u32 {
    wait_until(file, || {
        s.path(file).exists() && s.read(file).ends_with('\n')
    });
    s.read(file).trim().parse().unwrap()
}

#[track_caller]
fn expect_nothing_left(s: &Scratch) {
    wait_until("no process is left", || s.processes().is_empty());
}
