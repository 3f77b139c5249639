//! No execgate is found by the words of a command that it carries.

use std::fs;

use execgate_tests::{Scratch, everywhere, wait_until};
use serde_json::json;

use super::{HOLD, jobs, release, start_job};

fn unique_name() -> String {
    format!("no-such-{:016x}", fastrand::u64(..))
}

/// The arguments of each execgate process that runs this verb.
fn arguments_of(s: &Scratch, verb: &str) -> Vec<String> {
    let all = s.processes().into_iter();
    let all = all.filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).ok());
    let start = format!("execgate\0{verb}\0");
    all.filter(|words| words.contains(&start)).collect()
}

#[test]
fn a_search_finds_what_it_would_bare() {
    everywhere(|s| {
        let name = unique_name();
        for search in ["pgrep -f", "cd . && pkill -f"] {
            let text = &format!("{search} {name}");
            s.bash(text).output().expect_code(1);
            s.write("agent", format!("bash -c '{text}'; exit $?"));
            s.write("nests", format!("execgate exec -c '{text}'; exit $?"));
            for command in [
                s.execgate(["exec", "-c", text]),
                s.execgate(["exec", "--session", "s", "-c", text]),
                s.command("execgate-bash").args(["-c", text]),
                s.run(["bash", "-c", text]),
                s.run(["bash", "nests"]),
                s.execgate(["run", "--background-after", "600", "--", "bash", "agent"]),
            ] {
                let output = command.output().expect_code(1);
                assert!(
                    output.stdout.is_empty() && output.stderr.is_empty(),
                    "{output}"
                );
            }
        }
    });
}

#[test]
fn neither_a_job_nor_a_wait_nor_mcp_holds_them() {
    let s = &Scratch::new();
    let id = start_job(s, HOLD);
    let waiting = jobs(s, &["wait", &id]).start();
    let mut server = s.execgate(["mcp"]).open_stdin().start();
    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let command = format!(": > started; {HOLD}");
    let call = json!({ "name": "run_command", "arguments": { "command": command } });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
    ] {
        server.send(&format!("{message}\n"));
    }
    wait_until("the command runs", || s.path("started").exists());
    for (verb, word) in [("exec", "until"), ("mcp", "until"), ("jobs", &id)] {
        wait_until(verb, || {
            let all = arguments_of(s, verb);
            !all.is_empty() && all.iter().all(|words| !words.contains(word))
        });
    }
    release(s);
    waiting.finish().expect_code(0);
}
