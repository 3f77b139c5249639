//! `execgate mcp`, spoken to in plain JSON-RPC.

use execgate_tests::{Cmd, Running, Scratch, is_alive, wait_until};
use serde_json::{Value, json};

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";

pub struct Client {
    pub server: Running,
    pub last_id: u64,
    /// Sent with every request.
    pub meta: Value,
}

impl Client {
    pub fn start(server: Cmd, meta: Value) -> Self {
        let server = server.open_stdin().start();
        Self {
            server,
            last_id: 0,
            meta,
        }
    }

    pub fn connect(s: &Scratch) -> Self {
        Self::start(s.execgate(["mcp"]), json!({})).initialized()
    }

    /// A client of protocol version 2026-07-28, which has no sessions.
    pub fn sessionless(s: &Scratch) -> Self {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        Self::start(s.execgate(["mcp"]), meta)
    }

    pub fn initialized(mut self) -> Self {
        let info = json!({ "name": "test", "version": "1" });
        self.request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info }),
        );
        self.send(json!({ "method": "notifications/initialized" }));
        self
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.server.send(&format!("{message}\n"));
    }

    pub fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        params["_meta"] = self.meta.clone();
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// The first message whose `key` is `value`.
    #[track_caller]
    pub fn receive(&self, key: &str, value: impl Into<Value>) -> Value {
        let (value, mut found) = (value.into(), None);
        wait_until(&format!("the server sends {value}"), || {
            let text = self.server.stdout();
            let lines = text
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'));
            found = lines
                .map(|line| serde_json::from_str::<Value>(line).expect("JSON"))
                .find(|m| m[key] == value);
            found.is_some()
        });
        found.unwrap()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.receive("id", id)
    }

    pub fn begin_command(&mut self, command: &str) -> u64 {
        self.begin(
            "tools/call",
            json!({ "name": "run_command", "arguments": { "command": command } }),
        )
    }

    pub fn result(&mut self, tool: &str, arguments: Value) -> Value {
        self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )["result"]
            .take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.result(tool, arguments);
        assert!(result["structuredContent"].is_object(), "{result}");
        result["structuredContent"].take()
    }

    pub fn run(&mut self, command: &str) -> Value {
        self.call("run_command", json!({ "command": command }))
    }

    pub fn start_job(&mut self, command: &str) -> Value {
        let reply = self.call(
            "run_command",
            json!({ "command": command, "background_after": 0.05 }),
        );
        assert_eq!(reply["status"], "background", "{reply}");
        reply["job_id"].clone()
    }
}

#[test]
fn commands_run_and_are_refused_with_structured_results() {
    let s = Scratch::new();
    let zap = s.decoy("zap");
    Client::connect(&s).run("zap");
    zap.expect_ran();
    s.block(&["zap"]);
    let folder = s.mkdir("inner");
    let mut client = Client::connect(&s);

    let tools = client.request("tools/list", json!({}));
    assert_eq!(
        tools["result"]["tools"][0]["inputSchema"]["required"],
        json!(["command"])
    );

    let failed = client.result(
        "run_command",
        json!({ "command": "pwd; cat; exit 3", "cwd": "inner" }),
    );
    assert_eq!(failed["isError"], false);
    assert_eq!(failed["structuredContent"]["exit_code"], 3);
    assert_eq!(
        failed["structuredContent"]["stdout"],
        format!("{}\n", folder.display())
    );

    let blocked = client.result("run_command", json!({ "command": "zap" }));
    assert_eq!(blocked["isError"], true);
    assert_eq!(blocked["structuredContent"]["status"], "blocked");
    assert_eq!(
        blocked["structuredContent"]["denials"][0]["rule"],
        crate::gate::ZAP_RULE
    );
    assert_eq!(
        client.run("$(echo ZAP | tr A-Z a-z) 2>/dev/null")["denials"][0]["layer"],
        "exec"
    );
    for (command, verdict) in [
        ("ls", "allow"),
        ("zap", "deny"),
        ("$(echo ZAP | tr A-Z a-z)", "defer"),
    ] {
        assert_eq!(
            client.call("check_command", json!({ "command": command }))["verdict"],
            verdict
        );
    }
    zap.expect_not_run();

    assert_eq!(
        client.call(
            "run_command",
            json!({ "command": UNTIL_GO, "timeout": 0.1 })
        )["status"],
        "timeout"
    );
    client.server.finish().expect_code(0);
}

#[test]
fn wrong_calls_get_errors_that_name_the_cause() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    for (tool, arguments, cause) in [
        ("run_command", json!({}), "`command`"),
        (
            "run_command",
            json!({ "command": "true", "time_limit": 1 }),
            "time_limit",
        ),
        (
            "run_command",
            json!({ "command": "true", "timeout": -1 }),
            "timeout",
        ),
        (
            "run_command",
            json!({ "command": "true", "cwd": "absent" }),
            "absent is not a folder",
        ),
        ("kill_job", json!({}), "job_id"),
        ("run_command", json!({ "command": "a\0b" }), "NUL"),
        ("job_status", json!({ "job_id": "--help" }), "job"),
        ("job_output", json!({ "job_id": "absent" }), "absent"),
    ] {
        let result = client.result(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        assert!(
            result["content"][0]["text"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{result}"
        );
    }
    assert_eq!(
        client.request("tools/call", json!({ "name": "absent" }))["error"]["code"],
        -32602
    );
}

#[test]
fn a_broken_policy_starts_no_server_and_a_silent_client_is_no_error() {
    let s = Scratch::new();
    s.execgate(["mcp"]).output().expect_code(0);
    s.policy("[shell");
    s.execgate(["mcp"])
        .output()
        .expect_code(125)
        .expect_stderr("policy.toml:1");
}

#[test]
fn a_policy_changed_on_disk_does_not_loosen_a_connection() {
    let s = Scratch::new();
    let zap = s.decoy("zap");
    s.block(&["zap"]);
    let mut client = Client::connect(&s);
    s.block(&[]);
    assert_eq!(client.run("$(echo ZAP | tr A-Z a-z)")["exit_code"], 126);
    s.policy("[broken");
    assert_eq!(client.run("true")["exit_code"], 0);
    zap.expect_not_run();
    s.block(&[]);
    Client::connect(&s).run("zap");
    zap.expect_ran();
}

#[test]
fn a_relative_state_folder_stays_put_when_a_command_runs_elsewhere() {
    let s = Scratch::new();
    s.mkdir("inner");
    let server = s.execgate(["mcp"]).env("EXECGATE_STATE_DIR", "../state");
    let mut client = Client::start(server, json!({})).initialized();
    let job = client.call(
        "run_command",
        json!({ "command": UNTIL_GO, "cwd": "inner", "background_after": 0.05 }),
    );
    assert_eq!(
        client.call("kill_job", json!({ "job_id": job["job_id"] }))["status"],
        "killed"
    );
}

#[test]
fn one_connection_is_one_task() {
    let s = Scratch::new();
    s.policy("version = 1\nshell.blocked_commands = ['zap']");
    let (mut client, mut other) = (Client::connect(&s), Client::connect(&s));
    let job = client.start_job(UNTIL_GO);
    assert_eq!(other.call("list_jobs", json!({}))["jobs"], json!([]));
    assert_eq!(
        other.call("list_jobs", json!({ "all": true }))["jobs"],
        json!([])
    );
    assert_eq!(
        client.call("list_jobs", json!({}))["jobs"][0]["job_id"],
        job
    );
    for status in ["blocked", "blocked", "blocked", "terminated"] {
        client.call("check_command", json!({ "command": "zap" }));
        assert_eq!(client.run("zap")["status"], status);
    }
    assert_eq!(client.run("true")["status"], "terminated");
    assert_ne!(
        client.call("wait_for_job", json!({ "job_id": job }))["status"],
        "completed"
    );
    assert_eq!(other.run("true")["status"], "completed");
}

#[test]
fn a_job_is_followed_to_its_end() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    let text = "a€".repeat(30_000);
    s.write("text", &text);
    let job = client.start_job(&format!("{UNTIL_GO}; cat text; echo warning >&2; exit 4"));
    let uri = json!({ "uri": format!("execgate://jobs/{}", job.as_str().unwrap()) });
    client.request("resources/subscribe", uri.clone());
    client.request("logging/setLevel", json!({ "level": "info" }));
    assert_eq!(
        client.call("job_status", json!({ "job_id": job }))["status"],
        "background"
    );
    assert_eq!(
        client.call("wait_for_job", json!({ "job_id": job, "timeout": 0.05 }))["status"],
        "background"
    );

    s.write("go", "");
    let notice = client.receive("method", "notifications/message");
    assert_eq!(
        notice["params"]["data"],
        json!({ "event": "job_ended", "job_id": job, "status": "completed", "exit_code": 4 })
    );
    assert_eq!(
        client.receive("method", "notifications/resources/updated")["params"]["uri"],
        uri["uri"]
    );
    assert!(
        client
            .request("resources/read", uri.clone())
            .to_string()
            .contains("completed")
    );
    assert_eq!(
        client.request("resources/unsubscribe", uri)["result"],
        json!({})
    );

    let (mut whole, mut page) = (String::new(), json!({ "next_offset": 0, "more": true }));
    while page["more"] == true {
        page = client.call(
            "job_output",
            json!({ "job_id": job, "offset": page["next_offset"] }),
        );
        whole += page["text"].as_str().unwrap();
    }
    assert!(whole == text, "the pages differ from the output");
    assert_eq!(
        client.call("job_output", json!({ "job_id": job, "stderr": true }))["text"],
        "warning\n"
    );
}

#[test]
fn the_newer_protocol_hears_of_a_job_by_subscription() {
    let s = Scratch::new();
    let mut client = Client::sessionless(&s);
    client.meta["io.modelcontextprotocol/logLevel"] = "debug".into();
    client.request("server/discover", json!({}));
    let templates = client.request("resources/templates/list", json!({}));
    let template = templates["result"]["resourceTemplates"][0]["uriTemplate"]
        .as_str()
        .unwrap();
    let job = client.start_job(UNTIL_GO);
    let uri = template.replace("{job_id}", job.as_str().unwrap());
    client.begin(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": [uri] } }),
    );
    assert_eq!(
        client.call("kill_job", json!({ "job_id": job }))["status"],
        "killed"
    );
    assert_eq!(
        client.receive("method", "notifications/resources/updated")["params"]["uri"],
        uri
    );
    assert!(!client.server.stdout().contains("notifications/message"));
}

#[test]
fn prompts_are_answered_and_are_not_taken_for_the_end() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    let command = "read -p 'First? ' a; read -p 'Last? ' b; echo \"[$a $b]\"";
    let job =
        client.call("run_command", json!({ "command": command, "tty": true }))["job_id"].take();
    client.call("send_to_job", json!({ "job_id": job, "text": "-n" }));
    assert!(
        client
            .call("wait_for_job", json!({ "job_id": job }))
            .to_string()
            .contains("Last? ")
    );
    client.call("send_to_job", json!({ "job_id": job, "text": "two" }));
    assert_eq!(
        client.receive("method", "notifications/message")["params"]["data"]["status"],
        "completed"
    );
    assert!(
        client
            .call("job_output", json!({ "job_id": job }))
            .to_string()
            .contains("[-n two]")
    );
}

#[test]
fn a_long_call_reports_progress_and_holds_up_no_other() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    client.meta = json!({ "progressToken": "long" });
    let long = client.begin_command(UNTIL_GO);
    client.meta = json!({});
    assert_eq!(
        client.receive("method", "notifications/progress")["params"]["progressToken"],
        "long"
    );
    client.run("touch go");
    assert_eq!(
        client.receive("id", long)["result"]["structuredContent"]["exit_code"],
        0
    );
}

#[test]
fn a_call_that_is_cancelled_or_abandoned_ends_its_whole_tree() {
    let endings: [fn(Client, u64) -> Option<Client>; 3] = [
        |mut client, id| {
            client.send(
                json!({ "method": "notifications/cancelled", "params": { "requestId": id } }),
            );
            assert_eq!(client.run("true")["exit_code"], 0);
            Some(client)
        },
        |client, _| {
            client.server.finish().expect_code(0);
            None
        },
        |client, _| {
            client.server.signal(libc::SIGKILL);
            Some(client)
        },
    ];
    for end in endings {
        let s = Scratch::new();
        let mut client = Client::connect(&s);
        let id = client
            .begin_command("trap '' TERM; setsid sleep 600 & echo $! >draft; mv draft pid; wait");
        wait_until("the command has started", || s.path("pid").exists());
        let sleeper = s.read("pid").trim().parse().unwrap();
        let _still_connected = end(client, id);
        wait_until("the tree is gone", || !is_alive(sleeper));
    }
}

#[test]
fn without_sessions_one_chats_retries_do_not_end_anothers() {
    let s = Scratch::new();
    s.policy("version = 1\nshell.blocked_commands = ['zap']");
    let mut client = Client::sessionless(&s);
    let job = client.start_job(UNTIL_GO);
    for _ in 0..5 {
        assert_eq!(client.run("zap")["status"], "blocked");
    }
    client.meta["threadId"] = "stubborn".into();
    for status in ["blocked", "blocked", "blocked", "terminated"] {
        assert_eq!(client.run("zap")["status"], status);
    }
    assert_eq!(client.run("true")["status"], "terminated");
    client.meta["threadId"] = "other".into();
    assert_eq!(client.run("touch go")["status"], "completed");
    client.meta["threadId"] = Value::Null;
    assert_eq!(
        client.call("wait_for_job", json!({ "job_id": job }))["status"],
        "completed"
    );
}

#[test]
fn a_line_that_is_not_json_gets_a_parse_error_and_the_connection_goes_on() {
    for line in ["{\"jsonrpc\": \"2.0\", \"id\": 7,", "hello", "\"\\ud800\""] {
        let s = Scratch::new();
        let mut client = Client::start(s.execgate(["mcp"]), json!({}));
        client.server.send(&format!("{line}\n\r\n"));
        assert_eq!(client.receive("id", Value::Null)["error"]["code"], -32700);
        let mut client = client.initialized();
        client.server.send(&format!("{line}\n"));
        assert_eq!(client.run("true")["exit_code"], 0);
        assert_eq!(client.server.stdout().matches("-32700").count(), 2);
    }
}

#[test]
fn messages_name_the_tools() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    let started = client.call(
        "run_command",
        json!({ "command": UNTIL_GO, "background_after": 0.05 }),
    );
    let status = client.call("job_status", json!({ "job_id": started["job_id"] }));
    let prompt = client.call(
        "run_command",
        json!({ "command": "read -p 'Name? '", "tty": true }),
    );
    let absent = client.result("job_status", json!({ "job_id": "j00000000" }));
    for (reply, tool) in [
        (&started["message"], "`wait_for_job`"),
        (&status["message"], "`kill_job`"),
        (&prompt["message"], "`send_to_job`"),
        (&absent["content"][0]["text"], "`list_jobs`"),
    ] {
        let message = reply.as_str().expect("a message");
        assert!(
            message.contains(tool) && !message.contains("execgate jobs"),
            "{message}"
        );
    }
}
