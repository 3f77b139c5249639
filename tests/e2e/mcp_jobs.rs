//! What `exec` and `jobs` can do, through MCP's tools.

use execgate_tests::Scratch;
use serde_json::json;

use crate::mcp::Client;

#[test]
fn a_server_is_awaited_and_read_on_by_cursor() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    let command =
        "echo up; until [ -e go ]; do sleep 0.05; done; echo more; echo bad >&2; sleep 600";
    let first = client.call("run_command", json!({ "command": command, "until": "^up" }));
    assert!(first["matched"] == "up" && first["status"] == "background");
    let (id, since) = (&first["job_id"], &first["cursor"]);
    let call =
        |client: &mut Client, tool| client.call(tool, json!({ "job_id": id, "since": since }));
    assert_eq!(call(&mut client, "job_status")["stdout"], "");

    s.write("go", "");
    let wait = json!({ "job_id": id, "since": since, "until": "bad" });
    let second = client.call("wait_for_job", wait);
    assert!(second["matched"] == "bad" && second["stderr"] == "bad\n");
    let page = call(&mut client, "job_output");
    assert!(
        page["text"] == "more\n" && page["stderr"] == "bad\n",
        "{page}"
    );
    let last = client.call("job_output", json!({ "job_id": id, "tail": 1 }));
    assert!(last["text"] == "more\n" && last["cursor"] == page["cursor"]);
    let ended = call(&mut client, "kill_job");
    assert!(ended["status"] == "killed" && ended["stdout"] == "more\n");
}

#[test]
fn a_command_takes_a_session_input_and_merged_streams() {
    let s = Scratch::new();
    let inner = s.mkdir("inner");
    let mut client = Client::connect(&s);
    let mut run = |arguments| client.call("run_command", arguments);
    run(json!({ "command": "cd inner; export KEPT=yes", "session": "s" }));
    let later = run(json!({ "command": "echo $KEPT", "session": "s" }));
    assert!(later["stdout"] == "yes\n" && later["cwd"] == inner.to_str().unwrap());
    assert_eq!(run(json!({ "command": "echo $KEPT" }))["stdout"], "\n");

    let input = "line\n".repeat(100_000);
    assert_eq!(
        run(json!({ "command": "wc -l", "stdin": input }))["stdout"],
        "100000\n"
    );
    let merged = run(json!({ "command": "echo 1; echo 2 >&2; echo 3", "merge_output": true }));
    assert_eq!(merged["stdout"], "1\n2\n3\n");
}

#[test]
fn keys_and_signals_reach_a_job_and_wrong_arguments_are_named() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    let command =
        "trap 'echo reloaded' HUP; trap 'exit 9' INT; while :; do read -t 0.1 -p ''; done";
    let command = command.replace("while", "echo up; while");
    let started = client.call(
        "run_command",
        json!({ "command": command, "tty": true, "until": "up" }),
    );
    let id = &started["job_id"];
    client.call("kill_job", json!({ "job_id": id, "signal": "HUP" }));
    let wait = json!({ "job_id": id, "until": "reloaded", "since": started["cursor"] });
    execgate_tests::wait_until("it reloads", || {
        client.call("wait_for_job", wait.clone())["matched"] == "reloaded"
    });

    for (tool, arguments, cause) in [
        (
            "wait_for_job",
            json!({ "job_id": id, "until": "(" }),
            "unclosed group",
        ),
        (
            "job_status",
            json!({ "job_id": id, "since": "1" }),
            "no cursor",
        ),
        (
            "send_to_job",
            json!({ "job_id": id, "keys": ["nonsense"] }),
            "nonsense",
        ),
        (
            "run_command",
            json!({ "command": "true", "until": "(" }),
            "unclosed group",
        ),
    ] {
        let failed = client.result(tool, arguments);
        assert!(
            failed["isError"] == true && failed.to_string().contains(cause),
            "{failed}"
        );
    }
    client.call("send_to_job", json!({ "job_id": id, "keys": ["ctrl-c"] }));
    execgate_tests::wait_until("it ends", || {
        client.call("wait_for_job", json!({ "job_id": id }))["exit_code"] == 9
    });
}
