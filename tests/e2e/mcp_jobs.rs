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
        assert!(!failed.to_string().contains("--help"), "{failed}");
    }
    client.call("send_to_job", json!({ "job_id": id, "keys": ["ctrl-c"] }));
    execgate_tests::wait_until("it ends", || {
        client.call("wait_for_job", json!({ "job_id": id }))["exit_code"] == 9
    });
}

#[test]
fn a_command_may_be_longer_than_an_argument() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    let text = "it's a line\n".repeat(30_000);
    let command = format!("cat > long <<'END'\n{text}END\nwc -c");
    for session in [None, Some("s")] {
        let call = json!({ "command": command, "stdin": "abc", "session": session });
        assert_eq!(client.call("run_command", call)["stdout"], "3\n");
        assert!(s.read("long") == text);
        s.write("long", "");
    }
    let too_long = client.run(&format!("touch ran #{}", "x".repeat(1 << 20)));
    assert_eq!(too_long["denials"][0]["rule"], "limit");
    assert!(!s.path("ran").exists());
}

#[test]
fn a_client_ends_all_its_jobs_and_no_others() {
    let s = Scratch::new();
    let other = s.exec("sleep 600").args(["--background-after", "0"]);
    let other = other.output().json();
    let mut client = Client::connect(&s);
    let all = || json!({ "all": true });
    assert_eq!(client.call("kill_job", all())["jobs"], json!([]));
    let server = json!({ "command": "echo up; sleep 600", "until": "up" });
    client.call("run_command", server.clone());
    let id = &client.call("run_command", server)["job_id"];
    let page = client.call("job_output", json!({ "job_id": id, "limit": 1 }));
    assert!(page["text"] == "u" && page["more"] == true, "{page}");

    client.call("kill_job", all());
    let listed = s.execgate(["jobs", "list", "--json"]).output().json();
    let statuses = [0, 1, 2].map(|at| &listed[at]["status"]);
    assert_eq!(statuses, ["background", "killed", "killed"]);
    let kill = ["jobs", "kill", other["job_id"].as_str().unwrap()];
    s.execgate(kill).output().expect_code(0);
}

#[test]
fn a_command_and_the_wait_for_it_return_before_the_client_gives_up() {
    let s = Scratch::new();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "claude-code", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let mut client = Client::start(s.execgate(["mcp"]).env("MCP_TOOL_TIMEOUT", "600"), meta);
    let started = client.run("until [ -e go ]; do sleep 0.05; done; exit 3");
    let job = json!({ "job_id": started["job_id"] });
    assert_eq!(started["status"], "background");
    assert_eq!(client.call("wait_for_job", job)["status"], "background");
    s.write("go", "");
    let patient = json!({ "job_id": started["job_id"], "timeout": 60 });
    assert_eq!(client.call("wait_for_job", patient)["exit_code"], 3);
}
