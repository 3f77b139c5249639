//! MCP elicitation, in both forms of the protocol.

use execgate_tests::{Cmd, Decoy, Scratch, wait_until};
use serde_json::{Value, json};

use crate::hook_ask::ask_about_zap;
use crate::mcp::Client;

const HIDDEN: &str = "echo once >>runs; $(echo ZAP | tr A-Z a-z) now";

/// What a client may answer, and whether the command then runs.
fn answers() -> [(Value, bool); 6] {
    let accept = |content| json!({ "action": "accept", "content": content });
    [
        (accept(json!({ "approve": true })), true),
        (accept(json!({ "approve": false })), false),
        (accept(json!({ "approve": "true" })), false),
        (json!({ "action": "decline" }), false),
        (json!({ "action": "cancel" }), false),
        (json!({ "nonsense": true }), false),
    ]
}

fn with_sessions(s: &Scratch) -> Client {
    client_named("test", s.execgate(["mcp"]))
}

fn client_named(name: &str, server: Cmd) -> Client {
    let mut client = Client::start(server, json!({}));
    let parameters = json!({
        "protocolVersion": "2025-06-18", "capabilities": { "elicitation": {} },
        "clientInfo": { "name": name, "version": "1" },
    });
    // The server numbers its own requests from 0.
    client.last_id = 100;
    client.request("initialize", parameters);
    client.send(json!({ "method": "notifications/initialized" }));
    client
}

fn sessionless(s: &Scratch) -> Client {
    let mut client = Client::sessionless(s);
    client.meta["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "elicitation": { "form": {} } });
    client
}

fn repeat(client: &mut Client, command: &str, state: &Value, answer: &Value) -> Value {
    let parameters = json!({
        "name": "run_command", "arguments": { "command": command },
        "requestState": state, "inputResponses": { "approve": answer },
    });
    client.request("tools/call", parameters)["result"].take()
}

fn state_of(client: &mut Client, command: &str) -> Value {
    let mut result = client.result("run_command", json!({ "command": command }));
    let question = &result["inputRequests"]["approve"]["params"]["message"];
    assert!(
        question
            .as_str()
            .is_some_and(|text| text.contains("zap now")),
        "{result}"
    );
    result["requestState"].take()
}

#[test]
fn with_sessions_the_server_sends_the_question() {
    for (answer, runs) in answers() {
        let s = Scratch::new();
        let zap = ask_about_zap(&s, "");
        let mut client = with_sessions(&s);
        let call = client.begin_command(HIDDEN);
        let question = client.receive("method", "elicitation/create");
        assert!(
            question["params"]["message"]
                .as_str()
                .unwrap()
                .contains("zap now")
        );
        zap.expect_not_run();
        client.send(json!({ "id": question["id"], "result": answer }));
        let reply = client.receive("id", call);
        assert_eq!(
            reply["result"]["structuredContent"]["exit_code"] == 0,
            runs,
            "{reply}"
        );
        assert_eq!(zap.ran(), runs);
    }
}

#[test]
fn without_sessions_the_call_is_repeated_and_the_command_is_not() {
    for (answer, runs) in answers() {
        let s = Scratch::new();
        let zap = ask_about_zap(&s, "");
        let mut client = sessionless(&s);
        let state = state_of(&mut client, HIDDEN);
        zap.expect_not_run();
        let result = repeat(&mut client, HIDDEN, &state, &answer);
        assert_eq!(
            result["structuredContent"]["exit_code"] == 0,
            runs,
            "{result}"
        );
        assert_eq!(zap.ran(), runs);
        assert_eq!(s.read("runs"), "once\n");
    }
}

#[test]
fn a_yes_serves_only_its_own_call_and_only_once() {
    let s = Scratch::new();
    let zap = ask_about_zap(&s, "");
    let (mut client, yes) = (sessionless(&s), &answers()[0].0);
    let [first, second] = [(); 2].map(|()| state_of(&mut client, "zap now"));
    assert_eq!(
        repeat(&mut client, "zap now", &"forged".into(), yes)["isError"],
        true
    );
    assert_eq!(
        repeat(&mut client, "zap other", &first, yes)["isError"],
        true
    );
    assert!(repeat(&mut client, "zap now", &Value::Null, yes)["structuredContent"].is_null());
    zap.expect_not_run();
    assert_eq!(
        repeat(&mut client, "zap now", &second, yes)["isError"],
        false
    );
    zap.expect_ran();
    assert_eq!(
        repeat(&mut client, "zap now", &second, yes)["isError"],
        true
    );
    zap.expect_not_run();
}

#[test]
fn silence_is_a_refusal_with_an_id_and_a_late_yes_changes_nothing() {
    let s = Scratch::new();
    let zap = ask_about_zap(&s, "timeout_seconds = 2");
    let mut client = with_sessions(&s);
    assert!(client.run("zap now")["denials"][0]["approval"].is_string());

    let mut client = sessionless(&s);
    let command = "$(echo ZAP | tr A-Z a-z) now; touch over";
    let state = state_of(&mut client, command);
    wait_until("the question has run out of time", || {
        s.path("over").exists()
    });
    let late = repeat(&mut client, command, &state, &answers()[0].0);
    assert!(
        late["structuredContent"]["denials"][0]["approval"].is_string(),
        "{late}"
    );
    zap.expect_not_run();
}

#[test]
fn a_client_that_cannot_ask_gets_an_id() {
    let s = Scratch::new();
    let zap = ask_about_zap(&s, "");
    let mut client = Client::connect(&s);
    assert_eq!(
        client.call("check_command", json!({ "command": "zap" }))["verdict"],
        "ask"
    );
    let id = client.run("zap")["denials"][0]["approval"].take();
    zap.expect_not_run();
    s.execgate(["approve", id.as_str().expect("an id")])
        .output()
        .expect_code(0);
    assert_eq!(client.run("zap")["exit_code"], 0);
    zap.expect_ran();
}

/// A stand-in for a program that may run when nobody can answer.
fn unattended_terraform(s: &Scratch) -> Decoy {
    s.policy("version = 1\napprovals.unattended = 'allow'");
    s.stand_in("terraform")
}

/// The server, as the child of a process with this argv.
fn server_under(s: &Scratch, program: &str, arguments: &str) -> Cmd {
    let harness = format!("exec -a {program} bash -c 'execgate mcp; :' {arguments}");
    s.command("bash").args(["-c", &harness])
}

#[test]
fn a_headless_harness_is_not_asked_and_runs_what_may_run_unattended() {
    let s = Scratch::new();
    let terraform = unattended_terraform(&s);
    for server in [
        server_under(&s, "/opt/codex", "-m x exec go"),
        server_under(&s, "copilot", "--prompt=go"),
        s.execgate(["mcp"]).env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"),
    ] {
        let reply = client_named("any", server).run(&format!("{terraform} destroy"));
        assert_eq!(reply["exit_code"], 0, "{reply}");
        terraform.expect_ran();
    }
}

#[test]
fn what_may_be_a_person_s_no_never_runs_unattended() {
    let decline = json!({ "result": { "action": "decline" } });
    let error = |code| json!({ "error": { "code": code, "message": "no" } });
    for (name, entry, pause, answer, expected) in [
        ("test", "", 0, &decline, "The user said no"),
        ("codex-mcp-client", "", 400, &decline, "The user said no"),
        ("claude-code", "sdk-py", 400, &decline, "The user said no"),
        ("codex-mcp-client", "", 0, &decline, "execgate approve"),
        ("claude-code", "cli", 0, &decline, "execgate approve"),
        ("test", "", 0, &error(-32603), "execgate approve"),
        ("claude-code", "sdk-py", 0, &decline, "completed"),
        ("test", "", 0, &error(-32601), "completed"),
    ] {
        let s = Scratch::new();
        let terraform = unattended_terraform(&s);
        let server = server_under(&s, "codex", "'exec the plan'");
        let mut client = client_named(name, server.env("CLAUDE_CODE_ENTRYPOINT", entry));
        let call = client.begin_command(&format!("{terraform} destroy"));
        let mut answer = answer.clone();
        answer["id"] = client.receive("method", "elicitation/create")["id"].take();
        std::thread::sleep(std::time::Duration::from_millis(pause));
        client.send(answer);
        let reply = client.receive("id", call).to_string();
        assert!(reply.contains(expected), "{name} {entry}: {reply}");
        assert_eq!(terraform.ran(), expected == "completed");
    }
}

#[test]
fn a_no_holds_where_the_same_command_would_run_unattended() {
    let s = Scratch::new();
    let terraform = unattended_terraform(&s);
    let command = format!("{terraform} destroy");
    for (answer, status) in [(&answers()[3].0, 126), (&answers()[0].0, 0)] {
        let mut client = with_sessions(&s);
        let call = client.begin_command(&command);
        let id = client.receive("method", "elicitation/create")["id"].take();
        client.send(json!({ "id": id, "result": answer }));
        client.receive("id", call);
        s.exec(&command).output().expect_code(status);
        assert_eq!(terraform.ran(), status == 0);
    }
}
